"""The sampling error of one set of test rows, from how a score shifts when each block of them is left out."""

import math
from collections.abc import Sequence
from itertools import pairwise

from crfbench.analysis.statistics import StandardError

_FEWEST_EFFECTIVE_BLOCKS = 2


def error_of_blocks(shifts: Sequence[float], blocks: int) -> StandardError:
    """The delete-a-block jackknife, for independent blocks of any sizes.

        variance = Σ shift²

    The usual factor of (g − 1)/g is left out, which errs on the safe side where blocks are few or unequal.
    It has g − 1 degrees of freedom, or fewer where a few blocks carry most of it, as when a class is rare.
    They are Satterthwaite's for a sum of squares that have one degree each, corrected for their bias:

        degrees = 3 (Σ shift²)² / Σ shift⁴ − 2
    """
    norm = math.hypot(*shifts)
    if not norm:
        return StandardError(0.0, blocks - 1)
    concentration = sum((shift / norm) ** 4 for shift in shifts)
    return StandardError(norm, min(blocks - 1, 3 / concentration - 2))


def error_in_time(shifts: Sequence[float], blocks: int) -> StandardError:
    """The same for consecutive stretches of time, which say less the more each resembles the one before.

    With an autocorrelation of ρ, g blocks are worth g (1 − ρ)/(1 + ρ) independent ones.
    """
    independent = error_of_blocks(shifts, blocks)
    correlation = _autocorrelation(shifts[:blocks])
    effective_blocks = max(_FEWEST_EFFECTIVE_BLOCKS, blocks * (1 - correlation) / (1 + correlation))
    inflation = math.sqrt((blocks - 1) / (effective_blocks - 1))
    return StandardError(independent.size * inflation, min(independent.degrees, effective_blocks - 1))


def _autocorrelation(series: Sequence[float]) -> float:
    """A cautious estimate at lag one, from 0 to 1.

    A short series understates it by about (1 + 4ρ)/n. That is added back, and one standard error besides.
    """
    mean = sum(series) / len(series)
    norm = math.hypot(*(value - mean for value in series))
    if not norm:
        return 0.0
    standardised = [(value - mean) / norm for value in series]
    observed = sum(earlier * later for earlier, later in pairwise(standardised))
    bias = (1 + 4 * observed) / len(series)
    standard_error = 1 / math.sqrt(len(series))
    return min(1.0, max(0.0, observed + bias + standard_error))
