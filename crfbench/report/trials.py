"""The table of `sweep --validation-only`."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import Any

from crfbench.analysis.comparison import marks_of, split_title
from crfbench.analysis.rows import Row, by_block, default_metrics, make_rows
from crfbench.registry import TASKS
from crfbench.report.data_rows import row_data
from crfbench.report.document import Document, TextTable, score, significant
from crfbench.report.notes import data_notes
from crfbench.report.results import MOST_SETTING_COLUMNS, identify
from crfbench.spelling import settings
from crfbench.store.records import Record


def trials_document(trials: Sequence[Record], metrics: Sequence[str]) -> Document:
    # Inner folds share their outer seed and fold, so here each gets a number of its own.
    numbers: dict[tuple[str, int], int] = defaultdict(lambda: len(numbers))
    rows = make_rows(trial.changed(fold=numbers[trial.split_hash, trial.seed]) for trial in trials)
    data = [row_data(row) | {"metrics": {}, "validation": _means(row), "varied": None} for row in rows]
    return Document([_table(block, metrics) for block in by_block(rows)], data)


def _means(row: Row) -> dict[str, float | None]:
    return {name: value.mean if value else None for name, value in row.metrics.items()}


def _usual(marks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Of settings too many for columns, those that every row has, at a value that most rows have."""
    if len(marks[0]) <= MOST_SETTING_COLUMNS or len(marks) < 2:
        return {}
    columns = {key: [each[key] for each in marks] for key in marks[0] if all(key in each for each in marks)}
    commonest = {key: mode(values) for key, values in columns.items()}
    return {key: value for key, value in commonest.items() if 2 * columns[key].count(value) > len(marks)}


def _table(block: Sequence[Row], metrics: Sequence[str]) -> TextTable:
    task, marks = TASKS[block[0].first.task], marks_of(block)
    shown = [metric for metric in metrics if metric in task.metrics] or default_metrics(block)
    usual = _usual(list(marks.values()))
    own = [
        {key: value for key, value in marks[row].items() if (key, value) not in usual.items()}
        for row in block
    ]
    names = identify([row.first.model for row in block], own)
    lines = [
        name
        | {metric: "failed" if row.errors else score(_means(row).get(metric)) for metric in shown}
        | {"runs": str(len(row.succeeded)), "fit (s)": significant(row.seconds.get("fit"))}
        for name, row in zip(names, block, strict=True)
    ]
    failures = dict.fromkeys(f"{row.first.model} FAILED: {reason}" for row in block for reason in row.errors)
    notes = data_notes(block)
    notes += [f"Unless a row gives another value: {settings(usual)}."] if usual else []
    notes += ["Means on validation rows. No test row was scored.", *failures]
    return TextTable(f"{split_title(block[0].first)}: validation", lines, list(names[0]), notes=notes)
