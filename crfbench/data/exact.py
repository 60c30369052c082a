"""Matrix products that are the same to the last bit on any processor and with any BLAS.

Libraries differ in the order of a sum and in whether they fuse it with the products. Neither matters
where no step has to round.
"""

import numpy as np

from crfbench.problem import Matrix

_BITS = 25
_HEADROOM = 1.5


def on_exact_grid(vectors: Matrix) -> Matrix:
    """The rows of a float64 matrix, rounded to about seven digits of the longest.

    Each value becomes a multiple of one power of two, and no row is longer than 1.5·2²⁵ of those. So every
    partial sum of a dot product of such rows is a whole number of units under 2⁵², which float64 holds.
    """
    longest = np.sqrt((vectors * vectors).sum(axis=1).max())
    _, exponent = np.frexp(longest / _HEADROOM)
    unit = np.ldexp(1.0, exponent - _BITS)
    return np.rint(vectors / unit) * unit
