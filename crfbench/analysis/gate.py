"""The accuracy gate: whether new records are as good as a baseline's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from crfbench.analysis.comparison import require_metrics
from crfbench.analysis.rows import Row, RowLookup, SettingValues, default_metrics, group_by, make_rows
from crfbench.analysis.statistics import estimate
from crfbench.registry import TASKS, merit
from crfbench.store.records import Record

DEFAULT_TOLERANCE = 0.01
_STANDARD_ERRORS = 2
_ROUNDING = 1e-12


class Status(StrEnum):
    """The outcome for one row. Those in `UNMEASURED` say why it could not be compared with the baseline."""

    OK = "ok"
    NEW = "new"
    REGRESSED = "regressed"
    FAILED = "failed"
    MISSING = "missing"
    INCOMPLETE = "incomplete"
    INCOMPARABLE = "incomparable"
    AMBIGUOUS = "ambiguous"


UNMEASURED = frozenset(Status) - {Status.OK, Status.NEW, Status.REGRESSED}


@dataclass(frozen=True)
class Finding:
    """The verdict on one metric of one row.

    Attributes:
        allowed: the largest drop that passes.
        changed: the settings that differ from the baseline's, each as (before, after).
    """

    row: Row
    status: Status
    reason: str = ""
    metric: str | None = None
    before: float | None = None
    after: float | None = None
    allowed: float | None = None
    changed: dict[str, tuple[object, object]] = field(default_factory=dict)


def check(
    records: Iterable[Record], baseline: Iterable[Record], tolerances: Mapping[str, float]
) -> list[Finding]:
    """Judge new records against a baseline's. `tolerances` gives the largest drop that passes, by metric."""
    new_rows = make_rows(records)
    old_rows = make_rows(baseline)
    require_metrics(tolerances, {row.first.task for row in new_rows + old_rows})
    old = group_by(old_rows, _data_and_model)
    new = group_by(new_rows, _data_and_model)
    findings: list[Finding] = []
    for key in old | new:
        findings += _match_rows(old.get(key, []), new.get(key, []), tolerances)
    return findings


def _data_and_model(row: Row) -> tuple[str, ...]:
    return row.first.dataset, row.first.task, row.first.split, row.model


def _match_rows(old: list[Row], new: list[Row], tolerances: Mapping[str, float]) -> Iterator[Finding]:
    """Judge the rows of one data set, split and model. Their settings must match only if there are several."""
    if len(old) == len(new) == 1:
        yield from _judge(old[0], new[0], tolerances)
        return
    old_lookup = RowLookup(old, _settings_to_match)
    new_lookup = RowLookup(new, _settings_to_match)
    for row in old:
        old_matches = old_lookup.matches(row)
        new_matches = new_lookup.matches(row)
        if not new_matches:
            reason = "no new row has these settings" if new else "there is no new row"
            yield Finding(row, Status.MISSING, reason)
        elif len(old_matches) > 1 or len(new_matches) > 1:
            side = "the baseline" if len(old_matches) > 1 else "the new results"
            reason = f"two rows of {side} have these settings; use an empty --out"
            yield Finding(row, Status.AMBIGUOUS, reason)
        else:
            yield from _judge(row, new_matches[0], tolerances)
    for row in new:
        if old_lookup.matches(row):
            continue
        if len(new_lookup.matches(row)) > 1:
            yield Finding(row, Status.AMBIGUOUS, "two rows of the new results have these settings")
        else:
            yield _unfinished(row) or _without_baseline(row)


def _settings_to_match(row: Row) -> SettingValues:
    """A setting that only one version of the model has does not count, since a lookup passes over it."""
    return row.settings | {"is tuned": row.is_tuned, "split options": row.first.split_options}


def _unfinished(row: Row) -> Finding | None:
    if row.errors:
        return Finding(row, Status.FAILED, next(iter(row.errors)))
    if row.incomplete:
        return Finding(row, Status.INCOMPLETE, f"it has {row.incomplete}")
    return None


def _without_baseline(row: Row) -> Finding:
    headline = default_metrics([row])[0]
    score = row.metrics.get(headline)
    if score is None:
        return Finding(row, Status.INCOMPARABLE, f"{headline} is undefined", headline)
    return Finding(row, Status.NEW, metric=headline, after=score.mean)


def _judge(old: Row, new: Row, tolerances: Mapping[str, float]) -> Iterator[Finding]:
    """Pair each of the baseline's runs with the new run of its seed and fold, and judge each metric."""
    new_runs = {record.repeat: record for record in new.records}
    pairs = [(record, new_runs[record.repeat]) for record in old.records if record.repeat in new_runs]
    missing = len(old.records) - len(pairs)
    unfinished = _unfinished(new)
    if unfinished:
        yield unfinished
    elif missing:
        yield Finding(new, Status.MISSING, f"{missing} of the baseline's {len(old.records)} runs are missing")
    elif old.errors:
        yield Finding(new, Status.INCOMPARABLE, "the baseline holds a failed run")
    elif old.incomplete:
        yield Finding(new, Status.INCOMPLETE, f"the baseline has {old.incomplete}")
    elif old.first.data_hash != new.first.data_hash:
        yield Finding(new, Status.INCOMPARABLE, "the data changed")
    elif any(before.split_hash != after.split_hash for before, after in pairs):
        yield Finding(new, Status.INCOMPARABLE, "the split changed")
    else:
        headline = default_metrics([old, new])[0]
        with_tolerance = [metric for metric in tolerances if metric in TASKS[new.first.task].metrics]
        for metric in dict.fromkeys([headline, *with_tolerance]):
            yield _judge_metric(old, new, pairs, metric, tolerances.get(metric))


class _PairedScores(NamedTuple):
    """One metric in a run of the baseline, and in the new run of the same seed and fold."""

    seed: int
    before: float
    after: float


def _judge_metric(
    old: Row, new: Row, pairs: Sequence[tuple[Record, Record]], metric: str, tolerance: float | None
) -> Finding:
    scores = _paired_scores(pairs, metric)
    if not scores:
        return Finding(new, Status.INCOMPARABLE, f"{metric} is undefined", metric)
    before = fmean(pair.before for pair in scores)
    after = fmean(pair.after for pair in scores)
    allowed = max(DEFAULT_TOLERANCE, _seed_noise(scores)) if tolerance is None else tolerance
    drop = merit(metric, before) - merit(metric, after)
    status = Status.REGRESSED if drop > allowed + _ROUNDING else Status.OK
    changed = {
        key: (old.settings.get(key), new.settings.get(key))
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    }
    return Finding(new, status, "", metric, before, after, allowed, changed)


def _paired_scores(pairs: Sequence[tuple[Record, Record]], metric: str) -> list[_PairedScores]:
    """The scores of the pairs in which the baseline defines the metric. It is empty if a new run does not."""
    scores = []
    for old, new in pairs:
        before = old.metrics.get(metric)
        after = new.metrics.get(metric)
        if before is None:
            continue
        if after is None:
            return []
        scores.append(_PairedScores(old.seed, before, after))
    return scores


def _seed_noise(scores: Sequence[_PairedScores]) -> float:
    """The change that other random numbers could explain: two standard errors of the paired difference.

    A seed's folds are averaged first, since both sides have the same folds. The baseline's own standard
    error is a cap, so that erratic new runs do not widen their own tolerance.
    """
    by_seed = group_by(scores, lambda pair: pair.seed).values()
    baseline = estimate([fmean(pair.before for pair in folds) for folds in by_seed])
    change = estimate([fmean(pair.after - pair.before for pair in folds) for folds in by_seed])
    return _STANDARD_ERRORS * min(change.standard_error or 0.0, baseline.standard_error or 0.0)
