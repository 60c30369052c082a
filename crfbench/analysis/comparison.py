"""The rows of each data set and split, each tested against its baseline and told apart from the others."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from crfbench.analysis.published import Published, published_for
from crfbench.analysis.rows import (
    Row,
    RowLookup,
    SettingValues,
    by_data_and_split,
    by_model,
    default_metrics,
    group_by,
    hashable,
    make_rows,
)
from crfbench.analysis.statistics import SIGNIFICANCE_LEVEL, Estimate, holm
from crfbench.analysis.uncertainty import Coverage, coverage, mean_over_runs, run_scores
from crfbench.errors import unknown
from crfbench.registry import TASKS, merit
from crfbench.spec import TaskName
from crfbench.store.records import Record
from crfbench.support.spelling import with_settings

_SHORT_HASH = 6
_SMALLEST_GAIN = 5e-5
"""Two models that differ only by their optimisers' tolerance can do so on every fold, which is no real gain."""
_TESTS_WITHOUT_JACKKNIFE = {
    Coverage.SEEDS_ONLY: "paired t",
    Coverage.SPLITS_ONLY: "corrected resampled t",
    Coverage.NOTHING: "none",
}


@dataclass(frozen=True)
class Difference:
    """A row's metric minus its baseline's, paired by seed and fold.

    Attributes:
        gain: the same difference on a scale where above 0 is better.
        coverage: the sources of chance that its interval and test allow for.
        p_value: Holm-corrected within one data set and split. None where nothing measures the error.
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


@dataclass(frozen=True, eq=False)
class Line:
    """A row as it stands in a comparison.

    Attributes:
        shown_settings: what a reader needs to tell it from the model's defaults and from rows that look alike.
    """

    row: Row
    shown_settings: SettingValues
    difference: Difference | None
    published: Published | None

    @cached_property
    def label(self) -> str:
        """Its name across data sets: the model, and the shown settings that are not defaults."""
        defaults = self.row.defaults.items()
        unusual = {key: value for key, value in self.shown_settings.items() if (key, value) not in defaults}
        return with_settings(self.row.model, unusual)


@dataclass(frozen=True)
class Comparison:
    """The lines of one data set and split, and the metrics to show for them."""

    title: str
    metrics: tuple[str, ...]
    lines: list[Line]

    @property
    def headline(self) -> str:
        """The metric in which differences are taken."""
        return self.metrics[0]

    @property
    def rows(self) -> list[Row]:
        return [line.row for line in self.lines]

    @property
    def first(self) -> Record:
        """A record from which to read the data set and the split."""
        return self.lines[0].row.first

    @cached_property
    def common_settings(self) -> SettingValues:
        """The shown settings on which all the rows that have them agree, so that they need no column."""
        shown = {key: value for line in self.lines for key, value in line.shown_settings.items()}
        common = {}
        for key, value in shown.items():
            values = [row.settings[key] for row in self.rows if key in row.settings]
            all_agree = len(values) > 1 and all(other == value for other in values)
            if all_agree and key != "tuned":
                common[key] = value
        return common


def compare(
    records: Iterable[Record], metrics: Sequence[str] = (), baseline: str | None = None
) -> list[Comparison]:
    """A comparison for each data set and split. Rows are tested against `baseline`, or else their controls."""
    rows = make_rows(records)
    require_metrics(metrics, dict.fromkeys(row.first.task for row in rows))
    models = by_model(rows)
    if baseline and baseline not in models:
        raise unknown("baseline", baseline, models)

    groups = by_data_and_split(rows)
    uses_of_title = Counter(split_title(group[0].first) for group in groups)
    comparisons = []
    for group in groups:
        first = group[0].first
        title = split_title(first)
        if uses_of_title[title] > 1:
            title += f", {first.task}, data {first.data_hash[:_SHORT_HASH]}"
        shown = metrics_to_show(group, metrics)
        differences = _differences(group, shown[0], baseline)
        settings = settings_to_show(group)
        lines = [Line(row, settings[row], differences.get(row), published_for(row)) for row in group]
        comparisons.append(Comparison(title, shown, lines))
    return comparisons


def require_metrics(metrics: Iterable[str], tasks: Iterable[TaskName]) -> None:
    """Refuse a metric that none of these tasks has."""
    known = dict.fromkeys(metric for task in tasks for metric in TASKS[task].metrics)
    for metric in metrics:
        if metric not in known:
            raise unknown("metric", metric, known)


def metrics_to_show(rows: Sequence[Row], wanted: Iterable[str]) -> tuple[str, ...]:
    """Those of the wanted metrics that the rows' task has, or else its default ones."""
    task = TASKS[rows[0].first.task]
    available = tuple(metric for metric in wanted if metric in task.metrics)
    return available or default_metrics(rows)


def split_title(record: Record) -> str:
    title = f"{record.dataset}, {record.split} split"
    options = ", ".join(f"{key}={value:g}" for key, value in record.split_options.items())
    return f"{title} ({options})" if options else title


def settings_to_show(rows: Iterable[Row]) -> dict[Row, SettingValues]:
    """For each row, what tells it from its model's defaults and from that model's other rows."""
    groups = group_by(rows, lambda row: (row.data_and_split, row.model, row.is_tuned))
    shown: dict[Row, SettingValues] = {}
    for same_model in groups.values():
        varying = _varying_keys(same_model)
        rows_with_identity = Counter(hashable(row.identity) for row in same_model)
        for row in same_model:
            shown[row] = _unusual_or_varying(row, varying)
            if rows_with_identity[hashable(row.identity)] > 1:
                shown[row]["split_hash"] = row.first.split_hash[:_SHORT_HASH]
    return shown


def _varying_keys(rows: Iterable[Row]) -> set[str]:
    values_of_key: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for key, value in row.identity.items():
            values_of_key[key].add(str(value))
    return {key for key, values in values_of_key.items() if len(values) > 1}


def _unusual_or_varying(row: Row, varying: set[str]) -> SettingValues:
    searched = row.first.tuning.space if row.first.tuning else {}
    defaults = row.defaults
    shown = {}
    for key, value in row.identity.items():
        is_unusual = key in defaults and value != defaults[key] and key not in searched
        if is_unusual or key in varying or key == "tuned":
            shown[key] = value
    if "code" in shown:
        shown["code"] = "+".join(part[:_SHORT_HASH] for part in row.first.code.split("+"))
    return shown


def unshared_settings(line: Line) -> list[str]:
    """The settings that a row must share with its control, but in which it differs from the one that it met."""
    entry = line.row.entry
    if not line.difference or line.difference.baseline.model != entry.control:
        return []
    ours = line.row.settings
    theirs = line.difference.baseline.settings
    return [key for key in entry.shared_with_control if ours.get(key) != theirs.get(key)]


def _differences(rows: Sequence[Row], metric: str, baseline: str | None) -> dict[Row, Difference]:
    """The tested difference of each row that has a baseline among these."""
    differences = {}
    p_values = {}
    for row, baseline_row in _with_baselines(rows, baseline):
        difference = _paired_difference(row, baseline_row, metric)
        if difference is None:
            continue
        differences[row] = difference
        p_value = difference.estimate.p_value
        if p_value is not None:
            p_values[row] = p_value

    corrected = holm(list(p_values.values()))
    for row, p_value in zip(p_values, corrected, strict=True):
        verdict = _verdict(row, differences[row], p_value)
        differences[row] = replace(differences[row], p_value=p_value, verdict=verdict)
    return differences


def _with_baselines(rows: Sequence[Row], baseline: str | None) -> Iterator[tuple[Row, Row]]:
    """Each row that has a baseline, with the row of that model which it is to be tested against."""
    rows_of_model = by_model(rows)
    lookups = {model: RowLookup(own, lambda row: row.identity) for model, own in rows_of_model.items()}
    for row in rows:
        model = baseline or row.entry.control
        if model not in rows_of_model or model == row.model:
            continue
        exact = [other for other in lookups[model].matches(row) if other.is_tuned == row.is_tuned]
        nearest = _nearest(row, exact or rows_of_model[model])
        if nearest:
            yield row, nearest


def _nearest(row: Row, candidates: Sequence[Row]) -> Row | None:
    """The candidate that shares most settings with `row`, and then with its own defaults. None if two tie."""

    def distance(other: Row) -> tuple[bool, int, int]:
        differing = [key for key, value in other.identity.items() if row.identity.get(key, value) != value]
        unusual = [key for key in differing if other.defaults.get(key) != other.identity[key]]
        return row.is_tuned != other.is_tuned, len(differing), len(unusual)

    nearest, *others = sorted(candidates, key=distance)
    is_tied = bool(others) and distance(others[0]) == distance(nearest)
    return None if is_tied else nearest


def _paired_difference(row: Row, baseline: Row, metric: str) -> Difference | None:
    """The difference on the runs that saw the same split, as yet with no p-value or verdict."""
    baseline_runs = {
        (run.record.repeat, run.record.split_hash): run for run in run_scores(baseline.succeeded, metric)
    }
    gaps = []
    partners = []
    for run in run_scores(row.succeeded, metric):
        partner = baseline_runs.get((run.record.repeat, run.record.split_hash))
        if partner:
            gaps.append(run.minus(partner))
            partners.append(partner)
    if not gaps:
        return None
    gap = mean_over_runs(gaps)
    baseline_mean = mean_over_runs(partners).mean
    gain = merit(metric, baseline_mean + gap.mean) - merit(metric, baseline_mean)
    return Difference(baseline, metric, gap, gain, coverage(gaps))


def _verdict(row: Row, difference: Difference, p_value: float) -> str:
    is_significant = p_value < SIGNIFICANCE_LEVEL and abs(difference.gain) >= _SMALLEST_GAIN
    some_run_failed = row.errors or difference.baseline.errors
    if not is_significant or some_run_failed:
        return ""
    return "better" if difference.gain > 0 else "worse"


def mean_ranks(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """The mean rank of each label that has a score in every one of several comparisons."""
    if len(comparisons) < 2:
        return {}
    all_merits = [_merits(comparison) for comparison in comparisons]
    labels = [label for label in all_merits[0] if all(label in merits for merits in all_merits)]
    all_ranks = [_ranks({label: merits[label] for label in labels}) for merits in all_merits]
    return {label: fmean(ranks[label] for ranks in all_ranks) for label in labels}


def _merits(comparison: Comparison) -> dict[str, float]:
    """The headline score of each label with no failed run, on a scale where more is better."""
    merits = {}
    for line in comparison.lines:
        score = line.row.metrics.get(comparison.headline)
        if score and not line.row.errors:
            merits[line.label] = merit(comparison.headline, score.mean)
    return merits


def _ranks(merits: dict[str, float]) -> dict[str, float]:
    """Ranks from 1 for the highest. Ties get the mean of the places that they take."""
    best_first = sorted(-value for value in merits.values())
    ranks = {}
    for label, value in merits.items():
        first_place = bisect_left(best_first, -value) + 1
        last_place = bisect_right(best_first, -value)
        ranks[label] = (first_place + last_place) / 2
    return ranks
