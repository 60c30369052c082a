"""The regression gate: whether new records are as good as a baseline's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean
from typing import Any, NamedTuple

from crfbench.analysis.comparison import require_metrics
from crfbench.analysis.lookup import RowLookup
from crfbench.analysis.rows import Row, headline, make_rows
from crfbench.analysis.statistics import estimate
from crfbench.registry import TASKS, merit
from crfbench.store.records import Record

DEFAULT_TOLERANCE = 0.01
_STANDARD_ERRORS = 2
_ROUNDING = 1e-12


class Status(StrEnum):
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
    """Rows match by data set, split and model, and by settings only where several rows share those."""
    new, old = make_rows(records), make_rows(baseline)
    require_metrics(tolerances, {row.first.task for row in new + old})
    namesakes: dict[tuple[str, ...], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((old, new)):
        for row in rows:
            namesakes[row.first.dataset, row.first.task, row.first.split, row.first.model][side].append(row)
    return [finding for pair in namesakes.values() for finding in _match(*pair, tolerances)]


def _match(old: list[Row], new: list[Row], tolerances: Mapping[str, float]) -> Iterator[Finding]:
    if len(old) == len(new) == 1:
        yield from _judge(old[0], new[0], tolerances)
        return
    among_old, among_new = RowLookup(old, _what_must_match), RowLookup(new, _what_must_match)
    for row in old:
        rivals, matches = among_old.matches(row), among_new.matches(row)
        if not matches:
            reason = "no new row has these settings" if new else "there is no new row"
            yield Finding(row, Status.MISSING, reason)
        elif len(rivals) > 1 or len(matches) > 1:
            side = "the baseline" if len(rivals) > 1 else "the new results"
            yield Finding(
                row, Status.AMBIGUOUS, f"two rows of {side} have these settings; use an empty --out"
            )
        else:
            yield from _judge(row, matches[0], tolerances)
    for row in new:
        if among_old.matches(row):
            continue
        if len(among_new.matches(row)) > 1:
            yield Finding(row, Status.AMBIGUOUS, "two rows of the new results have these settings")
        else:
            yield _unfinished(row) or _unopposed(row)


def _what_must_match(row: Row) -> dict[str, Any]:
    """A setting that only one version of the model has does not count, since a lookup passes over it."""
    return row.settings | {"is tuned": row.is_tuned, "split options": row.first.split_options}


def _unfinished(row: Row) -> Finding | None:
    if row.errors:
        return Finding(row, Status.FAILED, next(iter(row.errors)))
    if row.incomplete:
        return Finding(row, Status.INCOMPLETE, f"it has {row.incomplete}")
    return None


def _unopposed(row: Row) -> Finding:
    metric = headline(row)
    if score := row.metrics.get(metric):
        return Finding(row, Status.NEW, metric=metric, after=score.mean)
    return Finding(row, Status.INCOMPARABLE, f"{metric} is undefined", metric)


def _judge(old: Row, new: Row, tolerances: Mapping[str, float]) -> Iterator[Finding]:
    """Each of the baseline's runs is paired with the new run of its seed and fold."""
    runs = {record.repeat: record for record in new.records}
    pairs = [(record, runs[record.repeat]) for record in old.records if record.repeat in runs]
    if unfinished := _unfinished(new):
        yield unfinished
    elif absent := len(old.records) - len(pairs):
        yield Finding(new, Status.MISSING, f"{absent} of the baseline's {len(old.records)} runs are missing")
    elif old.errors:
        yield Finding(new, Status.INCOMPARABLE, "the baseline holds a failed run")
    elif old.incomplete:
        yield Finding(new, Status.INCOMPLETE, f"the baseline has {old.incomplete}")
    elif old.first.data_hash != new.first.data_hash:
        yield Finding(new, Status.INCOMPARABLE, "the data changed")
    elif any(before.split_hash != after.split_hash for before, after in pairs):
        yield Finding(new, Status.INCOMPARABLE, "the split changed")
    else:
        stated = [metric for metric in tolerances if metric in TASKS[new.first.task].metrics]
        for metric in dict.fromkeys([headline(old, new), *stated]):
            yield _judge_metric(old, new, pairs, metric, tolerances.get(metric))


class _Scores(NamedTuple):
    """One metric of a baseline's run and of its new partner."""

    seed: int
    before: float
    after: float


def _judge_metric(
    old: Row, new: Row, pairs: Sequence[tuple[Record, Record]], metric: str, tolerance: float | None
) -> Finding:
    values = [(a.seed, a.metrics.get(metric), b.metrics.get(metric)) for a, b in pairs]
    scores = [_Scores(seed, a, b) for seed, a, b in values if a is not None and b is not None]
    became_undefined = any(a is not None and b is None for _, a, b in values)
    if became_undefined or not scores:
        return Finding(new, Status.INCOMPARABLE, f"{metric} is undefined", metric)
    before = fmean(each.before for each in scores)
    after = fmean(each.after for each in scores)
    allowed = max(DEFAULT_TOLERANCE, _seed_noise(scores)) if tolerance is None else tolerance
    drop = merit(metric, before) - merit(metric, after)
    changed = {
        key: (old.settings.get(key), new.settings.get(key))
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    }
    status = Status.REGRESSED if drop > allowed + _ROUNDING else Status.OK
    return Finding(new, status, "", metric, before, after, allowed, changed)


def _seed_noise(scores: Sequence[_Scores]) -> float:
    """The change that other random numbers could explain: two standard errors of the paired difference.

    A seed's folds are averaged first, since both sides have the same folds. The baseline's own standard
    error is a cap, so that erratic new runs cannot excuse themselves.
    """
    by_seed: dict[int, list[_Scores]] = defaultdict(list)
    for each in scores:
        by_seed[each.seed].append(each)
    baseline = estimate([fmean(each.before for each in folds) for folds in by_seed.values()])
    change = estimate([fmean(each.after - each.before for each in folds) for folds in by_seed.values()])
    return _STANDARD_ERRORS * min(change.standard_error or 0.0, baseline.standard_error or 0.0)
