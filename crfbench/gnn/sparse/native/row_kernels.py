"""The loops over nodes, for work that torch does slowly on tall, narrow arrays."""

import numpy as np
from numpy import ndarray

from crfbench.gnn.sparse.native.arithmetic import by_sign, exp
from crfbench.gnn.sparse.native.simd import fill, load, store
from crfbench.jit import kernel

STRIDE = 0x9E3779B1  # from the hashed number of one position to the next

_RUN = (True,) * 16


@kernel
def elu(x: ndarray) -> None:
    """In place: x where that is positive, and e^x − 1 elsewhere."""
    one = fill(x.dtype.type(1), _RUN)
    for start in range(0, x.size, len(_RUN)):
        values = load(x, 0, start, x.size - start, _RUN)
        store(x, 0, start, x.size - start, by_sign(values, values, exp(values) - one))


@kernel
def elu_slopes(y: ndarray, by_y: ndarray, out: ndarray) -> None:
    one = fill(y.dtype.type(1), _RUN)
    for start in range(0, y.size, len(_RUN)):
        left = y.size - start
        values = load(y, 0, start, left, _RUN)
        store(out, 0, start, left, load(by_y, 0, start, left, _RUN) * by_sign(values, one, values + one))


@kernel
def drop(seed: int, rate: float, x: ndarray, out: ndarray) -> None:
    """Dropout of a flat array, with a mask that is a hash of the seed and the position.

    Hashing vectorises where a generator's state does not, and the backward pass needs only the seed.
    """
    word = np.uint32
    threshold, scale, zero = word(rate * 2**32), x.dtype.type(1 / (1 - rate)), x.dtype.type(0)
    for position in range(len(x)):
        bits = word(word(position) * word(STRIDE) + word(seed))
        bits = word(word(bits ^ (bits >> word(16))) * word(0x85EBCA6B))  # MurmurHash3's finaliser
        bits = word(word(bits ^ (bits >> word(13))) * word(0xC2B2AE35))
        out[position] = x[position] * (scale if bits >= threshold else zero)


@kernel
def adam(
    lr: float, decay: float, step: int, slopes: ndarray, means: ndarray, squares: ndarray, values: ndarray
) -> None:
    """Kingma and Ba's algorithm 1 on flat arrays, with their β₁, β₂ and ε, and an L2 penalty."""
    number = values.dtype.type
    stride, unbiasing = number(lr / (1 - 0.9**step)), number(1 / np.sqrt(1 - 0.999**step))
    for place in range(len(values)):
        slope = slopes[place] + number(decay) * values[place]
        means[place] += number(0.1) * (slope - means[place])
        squares[place] += number(0.001) * (slope * slope - squares[place])
        values[place] -= stride * means[place] / (unbiasing * np.sqrt(squares[place]) + number(1e-8))
