"""Standard errors, Student's intervals and tests, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05

_ROUNDING = 1e-9
_FEWEST_EFFECTIVE_BLOCKS = 2


class StandardError(NamedTuple):
    """A standard error, or one part of it, and the degrees of freedom with which it was estimated."""

    size: float
    degrees: float

    @property
    def whole_degrees(self) -> int:
        """The degrees of freedom rounded down, which errs on the safe side."""
        return max(1, math.floor(self.degrees + _ROUNDING))

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return critical_value(self.whole_degrees) * self.size


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` runs, with the standard deviation of the values behind it and its 95% interval.

    Attributes:
        sd: None for one value.
        error: None where nothing measures it. There is then no interval and no test.
        limits: the lowest and highest values that are possible, to which the interval is cut.
    """

    mean: float
    sd: float | None
    count: int
    error: StandardError | None
    limits: tuple[float, float] = (-math.inf, math.inf)

    def within(self, lowest: float, highest: float) -> "Estimate":
        return replace(self, limits=(lowest, highest))

    @property
    def standard_error(self) -> float | None:
        return None if self.error is None else self.error.size

    @property
    def ci_low(self) -> float | None:
        return None if self.error is None else max(self.limits[0], self.mean - self.error.margin)

    @property
    def ci_high(self) -> float | None:
        return None if self.error is None else min(self.limits[1], self.mean + self.error.margin)

    @property
    def p_value(self) -> float | None:
        """The two-sided p-value against a true mean of 0."""
        if self.error is None:
            return None
        degrees = self.error.whole_degrees
        values_are_tied = self.error.size <= _ROUNDING * abs(self.mean)
        if values_are_tied:
            # Counts of right answers tie by chance, and a t-test would call that certainty. Use the sign test.
            return 2.0**-degrees if self.mean else 1.0
        return two_tails(abs(self.mean) / self.error.size, degrees)


def estimate(values: Sequence[float], overlap: float = 0.0) -> Estimate:
    """The mean of `values`, with an error that is wider where training sets overlap (Nadeau and Bengio, 2003).

        variance of the mean = (1/n + overlap) · s²

    Args:
        overlap: test rows per training row where splits are redrawn from one data set, else 0.
    """
    count = len(values)
    mean = average(values)
    if count == 1:
        return Estimate(mean, sd=None, count=1, error=None)
    deviations = [value - mean for value in values]
    sd = math.hypot(*deviations) / math.sqrt(count - 1)
    error = StandardError(sd * math.sqrt(1 / count + overlap), count - 1)
    return Estimate(mean, sd, count, error)


def average(values: Sequence[float]) -> float:
    """A mean that is exact where all the values are equal."""
    first = values[0]
    return first + math.fsum(value - first for value in values) / len(values)


def combined_error(parts: Sequence[StandardError]) -> StandardError:
    """The standard error of a sum of independent terms, with Satterthwaite's degrees of freedom."""
    size = math.hypot(*(part.size for part in parts))
    if not size:
        return StandardError(0.0, min(part.degrees for part in parts))
    degrees = 1 / sum((part.size / size) ** 4 / part.degrees for part in parts)
    return StandardError(size, degrees)


def jackknife_error(shifts: Sequence[float], blocks: int) -> StandardError:
    """The delete-a-block jackknife, for g independent blocks of any sizes.

    A shift is the change in a score when one block of the test rows is left out.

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


def jackknife_error_in_time(shifts: Sequence[float], blocks: int) -> StandardError:
    """The jackknife for blocks that are consecutive stretches of time, and so may be autocorrelated.

    With an autocorrelation of ρ, g blocks are worth g (1 − ρ)/(1 + ρ) independent ones.
    """
    independent = jackknife_error(shifts, blocks)
    correlation = _autocorrelation(shifts[:blocks])
    effective_blocks = max(_FEWEST_EFFECTIVE_BLOCKS, blocks * (1 - correlation) / (1 + correlation))
    inflation = math.sqrt((blocks - 1) / (effective_blocks - 1))
    return StandardError(independent.size * inflation, min(independent.degrees, effective_blocks - 1))


def _autocorrelation(series: Sequence[float]) -> float:
    """A cautious estimate of the autocorrelation at lag one, from 0 to 1.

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


def two_tails(t: float, degrees: int) -> float:
    """P(|T| > t) for Student's T."""
    from scipy.special import stdtr  # SciPy is slow to import, and `check` needs no t.

    return 2 * float(stdtr(degrees, -t))


def critical_value(degrees: int) -> float:
    """The t at which `two_tails` equals the significance level."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - SIGNIFICANCE_LEVEL / 2))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false claim among them stays under the significance level."""
    count = len(p_values)
    smallest_first = sorted(range(count), key=lambda index: p_values[index])
    adjusted = [0.0] * count
    largest_so_far = 0.0
    for rank, index in enumerate(smallest_first):
        largest_so_far = max(largest_so_far, (count - rank) * p_values[index])
        adjusted[index] = min(1.0, largest_so_far)
    return adjusted
