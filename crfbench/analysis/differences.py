"""Whether one model beats another: differences paired by seed or fold, and tested."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from crfbench.analysis.lookup import RowLookup
from crfbench.analysis.rows import Row, by_model, overlap
from crfbench.analysis.statistics import LEVEL, Estimate, estimate, holm
from crfbench.registry import TASKS, merit

_SMALLEST_GAIN = 5e-5
"""Models that differ only by their optimisers' tolerance can do so on every fold. That is no win."""


@dataclass(frozen=True)
class Difference:
    """A row's metric less its baseline's.

    Attributes:
        gain: the same difference in merit, so that above 0 is better.
        corrected: whether the test allowed for training sets that overlap.
        p_value: Holm-corrected over the comparisons on one data set and split; None from a single pair.
        verdict: `better` or `worse` where the test supports it, else empty.
    """

    baseline: Row
    metric: str
    estimate: Estimate
    gain: float
    corrected: bool
    p_value: float | None = None
    verdict: str = ""


def differences(block: Sequence[Row], metric: str, baseline: str | None) -> dict[Row, Difference]:
    """Compare each row of one block with the model `baseline`, or else with its own control."""
    untested = {
        row: difference
        for row, reference in _references(block, baseline)
        if (difference := _paired(row, reference, metric))
    }
    p_values = {row: p for row, each in untested.items() if (p := each.estimate.p_value) is not None}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    return {row: _judged(row, each, adjusted.get(row)) for row, each in untested.items()}


def _references(block: Sequence[Row], baseline: str | None) -> Iterator[tuple[Row, Row]]:
    """Each row that has one to be compared with, and that one."""
    models = by_model(block)
    lookups = {name: RowLookup(rows, attrgetter("identity")) for name, rows in models.items()}
    for row in block:
        task = TASKS[row.first.task]
        entry = task.find(row.first.model)
        name = baseline or (entry.control if entry else task.plugin_control)
        if name and name in models and name != row.first.model:
            exact = [other for other in lookups[name].matches(row) if other.is_tuned == row.is_tuned]
            if reference := _most_alike(row, exact or models[name]):
                yield row, reference


def _most_alike(row: Row, candidates: Sequence[Row]) -> Row | None:
    """Of several rows of the baseline, the one that shares most with `row`, and then with its own defaults."""

    def distance(other: Row) -> tuple[bool, int, int]:
        unlike = [key for key, value in other.identity.items() if row.identity.get(key, value) != value]
        unusual = sum(other.defaults.get(key) != other.identity[key] for key in unlike)
        return row.is_tuned != other.is_tuned, len(unlike), unusual

    nearest, *others = sorted(candidates, key=distance)
    return None if others and distance(others[0]) == distance(nearest) else nearest


def _paired(row: Row, reference: Row, metric: str) -> Difference | None:
    """The difference on the runs that saw the same rows, as yet with no p-value or verdict."""
    theirs = {
        (record.repeat, record.split_hash): record.metrics.get(metric) for record in reference.succeeded
    }
    pairs = [
        (record, value, other)
        for record in row.succeeded
        if (value := record.metrics.get(metric)) is not None
        and (other := theirs.get((record.repeat, record.split_hash))) is not None
    ]
    if not pairs:
        return None
    records, values, others = zip(*pairs, strict=True)
    gain = merit(metric, sum(values) / len(pairs)) - merit(metric, sum(others) / len(pairs))
    correction = overlap(records)
    gap = estimate([value - other for _, value, other in pairs], correction)
    return Difference(reference, metric, gap, gain, corrected=correction > 0)


def _judged(row: Row, difference: Difference, p_value: float | None) -> Difference:
    significant = p_value is not None and p_value < LEVEL and abs(difference.gain) >= _SMALLEST_GAIN
    if not significant or row.errors or difference.baseline.errors:
        return replace(difference, p_value=p_value)
    return replace(difference, p_value=p_value, verdict="better" if difference.gain > 0 else "worse")
