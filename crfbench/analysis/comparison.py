"""Everything that a table says about a set of records, before any of it is text."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from crfbench.analysis.differences import Difference, differences
from crfbench.analysis.lookup import hashable
from crfbench.analysis.published import Published, published_for
from crfbench.analysis.rows import Row, by_block, by_model, default_metrics, make_rows
from crfbench.errors import unknown
from crfbench.registry import TASKS, merit
from crfbench.spec import TaskName
from crfbench.spelling import with_settings
from crfbench.store.records import Record


@dataclass(frozen=True, eq=False)
class Line:
    """A row in its context.

    Attributes:
        marks: what a reader needs to tell it from the model's defaults and from rows that look alike.
    """

    row: Row
    marks: dict[str, Any]
    difference: Difference | None
    published: Published | None

    @cached_property
    def label(self) -> str:
        """Its name across data sets, which leaves out a mark that only repeats a default."""
        usual = self.row.defaults
        unusual = {key: value for key, value in self.marks.items() if key not in usual or usual[key] != value}
        return with_settings(self.row.first.model, unusual)


@dataclass(frozen=True)
class Comparison:
    """The lines of one data set and split. Differences are in the first of `metrics`."""

    title: str
    metrics: tuple[str, ...]
    lines: list[Line]

    @property
    def first(self) -> Record:
        return self.lines[0].row.first

    @cached_property
    def common_marks(self) -> dict[str, Any]:
        """The marks on which every row that has the setting agrees, so that they need no column."""
        marks = {key: value for line in self.lines for key, value in line.marks.items()}
        holders = {
            key: [line.row.identity[key] for line in self.lines if key in line.row.settings] for key in marks
        }
        return {
            key: marks[key]
            for key, values in holders.items()
            if key != "tuned" and len(values) > 1 and values.count(marks[key]) == len(values)
        }


def compare(
    records: Iterable[Record], metrics: Sequence[str] = (), baseline: str | None = None
) -> list[Comparison]:
    rows = make_rows(records)
    tasks = dict.fromkeys(row.first.task for row in rows)
    require_metrics(metrics, tasks)
    if baseline and baseline not in (models := dict.fromkeys(row.first.model for row in rows)):
        raise unknown("baseline", baseline, models)
    groups = by_block(rows)
    titles = [split_title(group[0].first) for group in groups]
    blocks = []
    for group, title in zip(groups, titles, strict=True):
        first = group[0].first
        task = TASKS[first.task]
        shown = tuple(metric for metric in metrics if metric in task.metrics) or default_metrics(group)
        found = differences(group, shown[0], baseline)
        marks = marks_of(group)
        lines = [Line(row, marks[row], found.get(row), published_for(row)) for row in group]
        unique = title if titles.count(title) == 1 else f"{title}, {first.task}, data {first.data_hash[:6]}"
        blocks.append(Comparison(unique, shown, lines))
    return blocks


def require_metrics(metrics: Iterable[str], tasks: Iterable[TaskName]) -> None:
    known = dict.fromkeys(metric for task in tasks for metric in TASKS[task].metrics)
    for metric in metrics:
        if metric not in known:
            raise unknown("metric", metric, known)


def split_title(record: Record) -> str:
    options = ", ".join(f"{key}={value:g}" for key, value in record.split_options.items())
    return f"{record.dataset}, {record.split} split" + (f" ({options})" if options else "")


def marks_of(block: Sequence[Row]) -> dict[Row, dict[str, Any]]:
    """The marks of each row of one data set and split, as `Line` describes them."""
    marks: dict[Row, dict[str, Any]] = {}
    for rows in by_model(block).values():
        for tuned in (False, True):
            marks |= _marks_among([row for row in rows if row.is_tuned == tuned])
    return marks


def _marks_among(peers: Sequence[Row]) -> dict[Row, dict[str, Any]]:
    spellings: dict[str, set[str]] = defaultdict(set)
    for row in peers:
        for key, value in row.identity.items():
            spellings[key].add(str(value))
    twins = Counter(hashable(row.identity) for row in peers)
    marks: dict[Row, dict[str, Any]] = {row: {} for row in peers}
    for row, own in marks.items():
        usual, searched = row.defaults, row.first.tuning.space if row.first.tuning else {}
        for key, value in row.identity.items():
            is_unusual = key not in searched and usual.get(key, value) != value
            if is_unusual or key == "tuned" or len(spellings[key]) > 1:
                own[key] = "+".join(part[:6] for part in value.split("+")) if key == "code" else value
        if twins[hashable(row.identity)] > 1:
            own["split_hash"] = row.first.split_hash[:6]
    return marks


def mean_ranks(blocks: Sequence[Comparison]) -> dict[str, float]:
    """The mean rank of each label that has a score in every one of several blocks. Ties share their ranks."""
    if len(blocks) < 2:
        return {}
    merits = [
        {
            line.label: merit(block.metrics[0], score.mean)
            for line in block.lines
            if (score := line.row.metrics.get(block.metrics[0])) and not line.row.errors
        }
        for block in blocks
    ]
    everywhere = [label for label in merits[0] if all(label in scores for scores in merits)]
    ranks = [_ranks({label: scores[label] for label in everywhere}) for scores in merits]
    return {label: fmean(each[label] for each in ranks) for label in everywhere}


def _ranks(merits: dict[str, float]) -> dict[str, float]:
    """From 1 for the highest. Equal merits get the middle of the first and last places that they take."""
    best_first = sorted(-value for value in merits.values())
    return {
        label: (bisect_left(best_first, -value) + 1 + bisect_right(best_first, -value)) / 2
        for label, value in merits.items()
    }
