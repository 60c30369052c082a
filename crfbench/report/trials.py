"""The table of `sweep --validation-only`."""

from collections.abc import Sequence
from statistics import mode

from crfbench.analysis.comparison import metrics_to_show, settings_to_show, split_title
from crfbench.analysis.rows import Row, SettingValues, by_data_and_split, make_rows
from crfbench.report.data_rows import row_data
from crfbench.report.document import Cells, Document, TextTable, score, significant
from crfbench.report.notes import data_notes
from crfbench.report.results import MOST_SETTING_COLUMNS, key_cells
from crfbench.store.records import Record
from crfbench.support.spelling import settings


def trials_document(trials: Sequence[Record], metrics: Sequence[str]) -> Document:
    # Inner folds share their outer seed and fold, so here each gets a number of its own.
    inner_folds = dict.fromkeys((trial.split_hash, trial.seed) for trial in trials)
    numbers = {inner_fold: number for number, inner_fold in enumerate(inner_folds)}
    rows = make_rows(trial.changed(fold=numbers[trial.split_hash, trial.seed]) for trial in trials)
    tables = [_trials_table(comparable, metrics) for comparable in by_data_and_split(rows)]
    data = [row_data(row) | {"metrics": {}, "validation": _means(row), "varied": None} for row in rows]
    return Document(tables, data)


def _trials_table(rows: Sequence[Row], wanted_metrics: Sequence[str]) -> TextTable:
    metrics = metrics_to_show(rows, wanted_metrics)
    shown = settings_to_show(rows)
    usual = _usual_settings(list(shown.values()))
    unusual = {
        row: {key: value for key, value in shown[row].items() if (key, value) not in usual.items()}
        for row in rows
    }
    keys = key_cells(unusual)
    lines = [keys[row] | _trial_cells(row, metrics) for row in rows]

    notes = data_notes(rows)
    if usual:
        notes.append(f"Unless a row gives another value: {settings(usual)}.")
    notes.append("Means on validation rows. No test row was scored.")
    notes += dict.fromkeys(f"{row.model} FAILED: {reason}" for row in rows for reason in row.errors)
    title = f"{split_title(rows[0].first)}: validation"
    return TextTable(title, lines, keys=list(keys[rows[0]]), notes=notes)


def _trial_cells(row: Row, metrics: Sequence[str]) -> Cells:
    means = _means(row)
    cells = {metric: "failed" if row.errors else score(means.get(metric)) for metric in metrics}
    cells["runs"] = str(len(row.succeeded))
    cells["fit (s)"] = significant(row.seconds.get("fit"))
    return cells


def _means(row: Row) -> dict[str, float | None]:
    return {name: estimate.mean if estimate else None for name, estimate in row.metrics.items()}


def _usual_settings(by_row: Sequence[SettingValues]) -> SettingValues:
    """Where settings are too many for columns, those that every row has, at a value that most rows have."""
    if len(by_row) < 2 or len(by_row[0]) <= MOST_SETTING_COLUMNS:
        return {}
    usual = {}
    for key in by_row[0]:
        values = [shown[key] for shown in by_row if key in shown]
        if len(values) < len(by_row):
            continue
        commonest = mode(values)
        if values.count(commonest) > len(by_row) / 2:
            usual[key] = commonest
    return usual
