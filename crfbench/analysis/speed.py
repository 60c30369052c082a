"""Ratios of times, with intervals, and how cost grows with size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import linear_regression

from crfbench.analysis.rows import Row
from crfbench.analysis.statistics import estimate


@dataclass(frozen=True)
class Ratio:
    """A geometric mean over the repeats, with its 95% interval."""

    mean: float
    ci_low: float | None
    ci_high: float | None


@dataclass(frozen=True, eq=False)
class Timing:
    """The repeats of one model on one engine.

    Attributes:
        gpu_mb: the most that its tensors held on the GPU, if it ran on one.
        size: the number of values in the data set, against which growth is measured.
    """

    row: Row
    peak_mb: float
    gpu_mb: float | None
    load_seconds: float
    size: int


def shared_clock(*rows: Row) -> str:
    """Networks are compared by the epoch, since they stop after different numbers of them."""
    return "epoch" if all("epoch" in row.seconds for row in rows) else "fit"


def time_ratio(row: Row, reference: Row) -> Ratio | None:
    """How many times as long `row` takes, pairing the repeats that ran side by side."""
    if row.errors or reference.errors:
        return None
    clock = shared_clock(row, reference)
    pairs = [
        (a.seconds[clock], b.seconds[clock]) for a, b in zip(row.records, reference.records, strict=True)
    ]
    if min(map(min, pairs)) <= 0:
        return None
    logs = estimate([math.log(own / other) for own, other in pairs])
    low, high = (None if bound is None else math.exp(bound) for bound in (logs.ci_low, logs.ci_high))
    return Ratio(math.exp(logs.mean), low, high)


def reference_for(timing: Timing, timings: Sequence[Timing], baseline: str | None) -> Timing | None:
    """The model `baseline` on the same engine; else the same model on the first engine; else the first model."""
    first = timing.row.first
    peers = [other for other in timings if other.row.block == timing.row.block]
    if baseline:
        named = [other for other in peers if other.row.first.model == baseline]
        candidates = [other for other in named if other.row.first.engine == first.engine] or named
    elif len({other.row.first.engine for other in peers}) > 1:
        candidates = [
            o for o in peers if (o.row.first.model, o.row.settings) == (first.model, timing.row.settings)
        ]
    else:
        candidates = peers
    return candidates[0] if candidates and candidates[0] is not timing else None


def growth_exponent(sizes: Sequence[float], costs: Sequence[float]) -> float | None:
    """The p of the best fit cost ∝ size^p: 1 is linear."""
    if len(set(sizes)) < 2 or min(costs) <= 0:
        return None
    return linear_regression([math.log(size) for size in sizes], [math.log(cost) for cost in costs]).slope
