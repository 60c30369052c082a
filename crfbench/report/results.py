"""The tables of `run`, `sweep` and `compare`."""

from collections.abc import Iterator, Sequence

from crfbench.analysis.comparison import Comparison, Difference, Line, mean_ranks
from crfbench.analysis.rows import Row, SettingValues, by_model, group_by
from crfbench.analysis.statistics import Estimate
from crfbench.registry import TASKS
from crfbench.report.data_rows import line_data
from crfbench.report.document import ABSENT, Cells, Document, TextTable, join_parts, score, significant
from crfbench.report.notes import comparison_notes, wide_notes
from crfbench.support.spelling import setting, settings, with_settings

MOST_SETTING_COLUMNS = 4


def results_document(comparisons: Sequence[Comparison], wide: bool = False) -> Document:
    """The tables of each data set and split, or with `wide` one table for each task."""
    by_task = group_by(comparisons, lambda comparison: comparison.first.task)
    tables = []
    if wide:
        for same_task in by_task.values():
            tables.append(_wide_table(same_task))
    else:
        for comparison in comparisons:
            tables.append(score_table(comparison))
            tables += learned_tables(comparison)
        for same_task in by_task.values():
            tables += _rank_tables(same_task)

    ranks = {task: mean_ranks(same_task) for task, same_task in by_task.items()}
    data = []
    for comparison in comparisons:
        for line in comparison.lines:
            rank = ranks[comparison.first.task].get(line.label)
            data.append(line_data(line, comparison) | {"mean_rank": rank})
    return Document(tables, data)


def key_cells(shown_settings: dict[Row, SettingValues]) -> dict[Row, Cells]:
    """The leading cells of each row: its model, and its settings, in columns of their own if they are few."""
    keys = dict.fromkeys(key for shown in shown_settings.values() for key in shown)
    cells = {}
    for row, shown in shown_settings.items():
        if len(keys) > MOST_SETTING_COLUMNS:
            of_settings = {"settings": settings(shown)}
        else:
            of_settings = {key: setting(shown.get(key, "")) for key in keys}
        cells[row] = {"model": row.model} | of_settings
    return cells


def _key_cells_of_lines(comparison: Comparison, lines: Sequence[Line]) -> dict[Row, Cells]:
    common = comparison.common_settings
    shown_settings = {
        line.row: {key: value for key, value in line.shown_settings.items() if key not in common}
        for line in lines
    }
    # Between two rows of a control, a CRF's empty cell would not say which is its own. So it is filled.
    shared_with_controls = dict.fromkeys(key for line in lines for key in line.row.entry.shared_with_control)
    for key in shared_with_controls:
        has_column = any(key in shown for shown in shown_settings.values())
        for row, shown in shown_settings.items():
            if has_column and key in row.settings:
                shown[key] = row.settings[key]
    return key_cells(shown_settings)


def score_table(comparison: Comparison) -> TextTable:
    """The headline metric with its interval and test, and then the other metrics that some row has measured."""
    headline, *others = comparison.metrics
    others = [metric for metric in others if any(metric in row.metrics for row in comparison.rows)]
    difference_column = f"difference in {headline}" if others else "difference"
    keys = _key_cells_of_lines(comparison, comparison.lines)
    distinguishing = _distinguishing_settings(comparison)

    lines = []
    for line in comparison.lines:
        row = line.row
        cells = keys[row] | _headline_cells(line, comparison)
        cells |= _test_cells(line, difference_column, distinguishing)
        cells["validation"] = "" if row.validation is None else score(row.validation)
        cells["selected"] = _selected_cell(row)
        cells |= {metric: _score_cell(row, metric) for metric in others}
        lines.append(cells)
    return TextTable(
        comparison.title,
        lines,
        keys=list(keys[comparison.rows[0]]),
        prose=["against", "selected"],
        notes=comparison_notes(comparison),
        breaks=["against", *others[:1]],
    )


def _headline_cells(line: Line, comparison: Comparison) -> Cells:
    row = line.row
    headline = row.metrics.get(comparison.headline)
    return {
        comparison.headline: _score_cell(row, comparison.headline),
        "95% interval": _interval(headline) if headline else "",
        "runs": join_parts([str(len(row.succeeded)), _missing_runs(row)]),
        "published": _published_cell(line, comparison.metrics),
        "fit (s)": significant(row.seconds.get("fit")),
        "base (s)": significant(row.seconds["base"]) if "base" in row.seconds else "",
    }


def _test_cells(line: Line, difference_column: str, distinguishing: dict[Row, SettingValues]) -> Cells:
    difference = line.difference
    if difference is None:
        # The cells are there though empty, since the first line sets the order of the columns.
        return {"against": "", difference_column: "", "p": "", "verdict": ""}
    return {
        "against": _baseline_cell(line.row, difference.baseline, distinguishing[difference.baseline]),
        difference_column: _difference_cell(line.row, difference),
        "p": _p_value_cell(difference.p_value),
        "verdict": difference.verdict,
    }


def _score_cell(row: Row, metric: str) -> str:
    if not row.succeeded:
        return "failed"
    estimate = row.metrics.get(metric)
    if estimate is None:
        return "n/a"
    if estimate.sd is None:
        return score(estimate.mean)
    return f"{score(estimate.mean)} ± {score(estimate.sd)}"


def _difference_cell(row: Row, difference: Difference) -> str:
    """It counts the pairs if the rows share only some runs, as it then need not be the gap between their means."""
    gap = difference.estimate
    most_runs = max(len(row.succeeded), len(difference.baseline.succeeded))
    pairs = f"on {gap.count} pairs" if gap.count < most_runs else ""
    return join_parts([score(gap.mean, "+"), _interval(gap, "+"), pairs])


def _distinguishing_settings(comparison: Comparison) -> dict[Row, SettingValues]:
    """For each row, the shown settings that tell it from the other rows of its model."""
    shown = {line.row: line.shown_settings for line in comparison.lines}
    distinguishing = {}
    for rows in by_model(comparison.rows).values():
        first = shown[rows[0]]
        alike = {key for key in first if all(shown[row].get(key) == first[key] for row in rows)}
        for row in rows:
            distinguishing[row] = {key: value for key, value in shown[row].items() if key not in alike}
    return distinguishing


def _baseline_cell(row: Row, baseline: Row, distinguishing: SettingValues) -> str:
    """The baseline with its distinguishing settings, or such as "its stack" if they are the row's own."""
    shared = {key: row.settings.get(key) for key in row.entry.shared_with_control}
    is_own_control = bool(distinguishing) and all(item in shared.items() for item in distinguishing.items())
    if is_own_control:
        return f"its {baseline.model}"
    return with_settings(baseline.model, distinguishing)


def _published_cell(line: Line, metrics: Sequence[str]) -> str:
    """The published figure, with the name of its metric if the table has several."""
    figure = line.published
    if figure is None or figure.metric not in metrics:
        return ""
    return f"{figure.value:.3f} {figure.metric}" if len(metrics) > 1 else f"{figure.value:.3f}"


def _p_value_cell(p_value: float | None) -> str:
    if p_value is None:
        return ABSENT
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _selected_cell(row: Row) -> str:
    """The settings that a sweep chose most often."""
    selections = row.selections
    if not selections:
        return ""
    commonest, count = selections[0]
    if len(selections) == 1:
        return settings(commonest)
    return f"{settings(commonest)} (in {count} of {len(row.succeeded)})"


def _interval(estimate: Estimate, sign: str = "") -> str:
    if estimate.error is None:
        return ""
    return f"[{score(estimate.ci_low, sign)}, {score(estimate.ci_high, sign)}]"


def _missing_runs(row: Row) -> str:
    failed = f"({row.errors.total()} failed)" if row.errors else ""
    incomplete = "(incomplete)" if row.incomplete else ""
    return join_parts([failed, incomplete])


def learned_tables(comparison: Comparison) -> Iterator[TextTable]:
    """The table of learned values, if some row has any."""
    lines = [line for line in comparison.lines if line.row.learned]
    if not lines:
        return
    keys = _key_cells_of_lines(comparison, lines)
    key_columns = list(keys[lines[0].row])
    table_lines = []
    for row, leading in keys.items():
        cells = dict(leading)
        for name, value in row.learned.items():
            column = f"learned {name}" if name in key_columns else name
            cells[column] = significant(value)
        table_lines.append(cells)

    first_words = {name.partition(" ")[0] for row in keys for name in row.learned}
    legend = TASKS[comparison.first.task].learned_legend
    sentences = [sentence for word, sentence in legend.items() if word in first_words]
    yield TextTable(
        f"{comparison.title}: learned values, mean over runs",
        table_lines,
        keys=key_columns,
        notes=[" ".join(sentences)] if sentences else [],
    )


def _rank_tables(comparisons: Sequence[Comparison]) -> Iterator[TextTable]:
    """The table of mean ranks, if there are several models to rank."""
    ranks = mean_ranks(comparisons)
    if len(ranks) < 2:
        return
    best_first = sorted(ranks, key=lambda label: ranks[label])
    yield TextTable(
        f"Mean rank by {_headlines(comparisons)} over {len(comparisons)} data sets and splits",
        [{"model": label, "mean rank": f"{ranks[label]:.2f}"} for label in best_first],
        keys=["model"],
        notes=["Only models with a score on every one are ranked. A rank is no test of a difference."],
    )


def _wide_table(comparisons: Sequence[Comparison]) -> TextTable:
    """Models down and data sets across, as papers print them."""
    datasets = [comparison.first.dataset for comparison in comparisons]
    headlines_differ = len({comparison.headline for comparison in comparisons}) > 1
    names = []
    columns = []
    for comparison in comparisons:
        dataset = comparison.first.dataset
        name = dataset if datasets.count(dataset) == 1 else comparison.title
        names.append(name)
        columns.append(f"{name} ({comparison.headline})" if headlines_differ else name)

    labels = dict.fromkeys(line.label for comparison in comparisons for line in comparison.lines)
    cells = {label: {"model": label} | dict.fromkeys(columns, ABSENT) for label in labels}
    for column, comparison in zip(columns, comparisons, strict=True):
        for line in comparison.lines:
            cells[line.label][column] = _wide_cell(line, comparison.headline)
    for label, rank in mean_ranks(comparisons).items():
        cells[label]["mean rank"] = f"{rank:.2f}"

    splits = " and ".join(dict.fromkeys(comparison.first.split for comparison in comparisons))
    return TextTable(
        f"{_headlines(comparisons)}, {splits} split",
        list(cells.values()),
        keys=["model"],
        prose=columns,
        notes=wide_notes(comparisons, names),
    )


def _headlines(comparisons: Sequence[Comparison]) -> str:
    return " or ".join(dict.fromkeys(comparison.headline for comparison in comparisons))


def _wide_cell(line: Line, metric: str) -> str:
    measured = _score_cell(line.row, metric) if line.row.succeeded else ""
    verdict = line.difference.verdict if line.difference else ""
    published = _published_cell(line, [metric])
    return join_parts([measured, _missing_runs(line.row), verdict, f"({published})" if published else ""])
