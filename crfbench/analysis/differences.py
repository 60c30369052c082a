"""Whether one model beats another: differences paired by seed or fold, and tested."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from crfbench.analysis.lookup import RowLookup
from crfbench.analysis.rows import Row, by_model
from crfbench.analysis.statistics import LEVEL, Estimate, holm
from crfbench.analysis.uncertainty import Coverage, coverage, mean_over_runs
from crfbench.registry import TASKS, merit

_SMALLEST_GAIN = 5e-5
"""Models that differ only by their optimisers' tolerance can do so on every fold. That is no win."""
_TESTS_WITHOUT_JACKKNIFE = {
    Coverage.SEEDS_ONLY: "paired t",
    Coverage.SPLITS_ONLY: "corrected resampled t",
    Coverage.NOTHING: "none",
}


@dataclass(frozen=True)
class Difference:
    """A row's metric less its baseline's.

    Attributes:
        gain: the same difference in merit, so that above 0 is better.
        coverage: the sources of chance that its interval and test allow for.
        p_value: Holm-corrected over the comparisons on one data set and split; None where nothing measures the error.
        verdict: `better` or `worse` where the test supports it, else empty.
    """

    baseline: Row
    metric: str
    estimate: Estimate
    gain: float
    coverage: Coverage
    p_value: float | None = None
    verdict: str = ""

    @property
    def test(self) -> str:
        return _TESTS_WITHOUT_JACKKNIFE.get(self.coverage, "jackknife t")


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
    theirs = {(run.record.repeat, run.record.split_hash): run for run in reference.measurements(metric)}
    pairs = [
        (run, theirs[key])
        for run in row.measurements(metric)
        if (key := (run.record.repeat, run.record.split_hash)) in theirs
    ]
    if not pairs:
        return None
    gaps = [ours.less(other) for ours, other in pairs]
    gap = mean_over_runs(gaps)
    reference_mean = mean_over_runs([other for _, other in pairs]).mean
    gain = merit(metric, reference_mean + gap.mean) - merit(metric, reference_mean)
    return Difference(reference, metric, gap, gain, coverage(gaps))


def _judged(row: Row, difference: Difference, p_value: float | None) -> Difference:
    significant = p_value is not None and p_value < LEVEL and abs(difference.gain) >= _SMALLEST_GAIN
    if not significant or row.errors or difference.baseline.errors:
        return replace(difference, p_value=p_value)
    return replace(difference, p_value=p_value, verdict="better" if difference.gain > 0 else "worse")
