"""The regression gate: whether new records are as good as a baseline's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from crfbench.analysis.comparison import require_metrics
from crfbench.analysis.lookup import RowLookup
from crfbench.analysis.rows import Row, make_rows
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
    INCOMPARABLE = "incomparable"
    AMBIGUOUS = "ambiguous"


UNMEASURED = frozenset({Status.FAILED, Status.MISSING, Status.INCOMPARABLE, Status.AMBIGUOUS})


@dataclass(frozen=True)
class Finding:
    """The verdict on one metric of one row.

    Attributes:
        allowed: the largest drop that passes: the tolerance or the baseline's noise, whichever is more.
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
        if len(rivals) > 1 or len(matches) > 1:
            side = "the baseline" if len(rivals) > 1 else "the new results"
            yield Finding(
                row, Status.AMBIGUOUS, f"two rows of {side} have these settings; use an empty --out"
            )
        elif matches:
            yield from _judge(row, matches[0], tolerances)
        else:
            yield Finding(
                row, Status.MISSING, "no new row has these settings" if new else "there is no new row"
            )
    for row in new:
        if among_old.matches(row):
            continue
        if len(among_new.matches(row)) > 1:
            yield Finding(row, Status.AMBIGUOUS, "two rows of the new results have these settings")
        else:
            yield _failure(row) or _unopposed(row)


def _what_must_match(row: Row) -> dict[str, Any]:
    """A setting that only one version of the model has does not count, since a lookup passes over it."""
    return row.settings | {"is tuned": row.is_tuned, "split options": row.first.split_options}


def _failure(row: Row) -> Finding | None:
    return Finding(row, Status.FAILED, next(iter(row.errors))) if row.errors else None


def _unopposed(row: Row) -> Finding:
    metric = TASKS[row.first.task].metrics[0]
    if score := row.metrics.get(metric):
        return Finding(row, Status.NEW, metric=metric, after=score.mean)
    return Finding(row, Status.INCOMPARABLE, f"{metric} is undefined", metric)


def _judge(old: Row, new: Row, tolerances: Mapping[str, float]) -> Iterator[Finding]:
    """On the baseline's own seeds and folds, and by the baseline's own spread."""
    runs = {record.repeat: record for record in new.records}
    absent = [record for record in old.records if record.repeat not in runs]
    if failure := _failure(new):
        yield failure
    elif old.errors:
        yield Finding(new, Status.INCOMPARABLE, "the baseline holds a failed run")
    elif old.first.data_hash != new.first.data_hash:
        yield Finding(new, Status.INCOMPARABLE, "the data changed")
    elif any(r.split_hash != runs[r.repeat].split_hash for r in old.records if r.repeat in runs):
        yield Finding(new, Status.INCOMPARABLE, "the split changed")
    elif absent:
        yield Finding(
            new, Status.MISSING, f"{len(absent)} of the baseline's {len(old.records)} runs are missing"
        )
    else:
        known = TASKS[new.first.task].metrics
        gated = {known[0]: DEFAULT_TOLERANCE} | {name: t for name, t in tolerances.items() if name in known}
        for metric, tolerance in gated.items():
            yield _judge_metric(old, new, [runs[record.repeat] for record in old.records], metric, tolerance)


def _judge_metric(old: Row, new: Row, partners: Sequence[Record], metric: str, tolerance: float) -> Finding:
    pairs = [
        (a.metrics.get(metric), b.metrics.get(metric)) for a, b in zip(old.records, partners, strict=True)
    ]
    defined = [(a, b) for a, b in pairs if a is not None and b is not None]
    if not defined or any(a is not None and b is None for a, b in pairs):
        return Finding(new, Status.INCOMPARABLE, f"{metric} is undefined", metric)
    before, after = (estimate(values) for values in zip(*defined, strict=True))
    allowed = max(tolerance, _STANDARD_ERRORS * (before.standard_error or 0.0))
    drop = merit(metric, before.mean) - merit(metric, after.mean)
    changed = {
        key: (old.settings.get(key), new.settings.get(key))
        for key in old.settings | new.settings
        if old.settings.get(key) != new.settings.get(key)
    }
    status = Status.REGRESSED if drop > allowed + _ROUNDING else Status.OK
    return Finding(new, status, "", metric, before.mean, after.mean, allowed, changed)
