"""Intervals and tests for means over runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

LEVEL = 0.05
_TIED = 1e-9


class StandardError(NamedTuple):
    """A standard error, or one part of it, and the degrees of freedom with which it was estimated."""

    size: float
    degrees: float

    @property
    def whole_degrees(self) -> int:
        """Rounded down, which errs on the safe side."""
        return max(1, math.floor(self.degrees + _TIED))


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` runs, with the standard deviation of the values behind it and its 95% interval.

    Attributes:
        sd: None for one value.
        error: None where nothing measures it. There is then no interval and no test.
        limits: the values that are possible, to which the interval is cut.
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
        return None if self.error is None else max(self.limits[0], self.mean - _half_width(self.error))

    @property
    def ci_high(self) -> float | None:
        return None if self.error is None else min(self.limits[1], self.mean + _half_width(self.error))

    @property
    def p_value(self) -> float | None:
        """Two-sided, against a true mean of 0."""
        if self.error is None:
            return None
        degrees = self.error.whole_degrees
        if self.error.size <= _TIED * abs(self.mean):
            # Counts of right answers tie by chance, and a t-test would call that certainty: use the sign test.
            return 2.0**-degrees if self.mean else 1.0
        return two_tails(abs(self.mean) / self.error.size, degrees)


def estimate(values: Sequence[float], overlap: float = 0.0) -> Estimate:
    """Student's t, widened where the runs' training sets overlap (Nadeau and Bengio, 2003).

        variance of the mean = (1/n + overlap) · s²

    Args:
        overlap: test rows per training row where splits are redrawn from one data set, else 0.
    """
    count, mean = len(values), average(values)
    if count == 1:
        return Estimate(mean, None, count, None)
    sd = math.hypot(*(value - mean for value in values)) / math.sqrt(count - 1)
    return Estimate(mean, sd, count, StandardError(sd * math.sqrt(1 / count + overlap), count - 1))


def average(values: Sequence[float]) -> float:
    """A mean that is exact where all the values are equal."""
    return values[0] + math.fsum(value - values[0] for value in values) / len(values)


def combined(parts: Sequence[StandardError]) -> StandardError:
    """The standard error of a sum of independent terms, with Satterthwaite's degrees of freedom."""
    size = math.hypot(*(part.size for part in parts))
    if not size:
        return StandardError(0.0, min(part.degrees for part in parts))
    return StandardError(size, 1 / sum((part.size / size) ** 4 / part.degrees for part in parts))


def _half_width(error: StandardError) -> float:
    return _critical_value(error.whole_degrees) * error.size


def two_tails(t: float, degrees: int) -> float:
    """P(|T| > t) for Student's T, by its finite series. Importing SciPy's would be a third of `compare`."""
    angle, odd = math.atan(t / math.sqrt(degrees)), degrees % 2
    total, term = 0.0, math.cos(angle) ** odd
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return max(0.0, 1 - (2 / math.pi * (angle + within) if odd else within))


@cache
def _critical_value(degrees: int) -> float:
    """By bisection. It is largest, under 13, at one degree of freedom."""
    low, high = 0.0, 13.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if two_tails(middle, degrees) > LEVEL else (low, middle)
    return low


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false claim among them stays under the level."""
    adjusted = [0.0] * len(p_values)
    running = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running = adjusted[index] = min(1.0, max(running, (len(p_values) - rank) * p_values[index]))
    return adjusted
