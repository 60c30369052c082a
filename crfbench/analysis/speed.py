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
    """The time by which to compare rows. For networks it is the epoch, since they stop after different numbers."""
    return "epoch" if all("epoch" in row.seconds for row in rows) else "fit"


def time_ratio(row: Row, reference: Row) -> Ratio | None:
    """How many times as long `row` takes, pairing the repeats that ran side by side."""
    if row.errors or reference.errors:
        return None
    clock = shared_clock(row, reference)
    log_ratios = []
    for ours, theirs in zip(row.records, reference.records, strict=True):
        if ours.seconds[clock] <= 0 or theirs.seconds[clock] <= 0:
            return None
        log_ratios.append(math.log(ours.seconds[clock] / theirs.seconds[clock]))
    logs = estimate(log_ratios)
    if logs.ci_low is None or logs.ci_high is None:
        return Ratio(math.exp(logs.mean), None, None)
    return Ratio(math.exp(logs.mean), math.exp(logs.ci_low), math.exp(logs.ci_high))


def reference_for(timing: Timing, timings: Sequence[Timing], baseline: str | None) -> Timing | None:
    """The timing that this one is measured against, or None if that would be itself.

    It is the model `baseline`, on the same engine if it ran there. With no baseline it is the same model
    on the first of several engines, or else the first model.
    """
    row = timing.row
    candidates = [other for other in timings if other.row.data_and_split == row.data_and_split]
    engines = {other.row.first.engine for other in candidates}
    if baseline:
        candidates = [other for other in candidates if other.row.model == baseline]
        on_same_engine = [other for other in candidates if other.row.first.engine == row.first.engine]
        candidates = on_same_engine or candidates
    elif len(engines) > 1:
        same_model = [other for other in candidates if other.row.model == row.model]
        candidates = [other for other in same_model if other.row.settings == row.settings]
    if not candidates or candidates[0] is timing:
        return None
    return candidates[0]


def growth_exponent(sizes: Sequence[float], costs: Sequence[float]) -> float | None:
    """The p of the best fit cost ∝ size^p, so that 1 is linear."""
    if len(set(sizes)) < 2 or min(costs) <= 0:
        return None
    log_sizes = [math.log(size) for size in sizes]
    log_costs = [math.log(cost) for cost in costs]
    return linear_regression(log_sizes, log_costs).slope
