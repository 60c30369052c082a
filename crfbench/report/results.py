"""The tables of `run`, `sweep` and `compare`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from crfbench.analysis.comparison import Comparison, Line, mean_ranks
from crfbench.analysis.differences import Difference
from crfbench.analysis.published import Published
from crfbench.analysis.rows import Row, by_model
from crfbench.analysis.statistics import Estimate
from crfbench.registry import TASKS
from crfbench.registry.tables import STACK_MATCHES
from crfbench.report.data_rows import line_data
from crfbench.report.document import ABSENT, Document, TextTable, score, significant
from crfbench.report.notes import block_notes, wide_notes
from crfbench.spelling import setting, settings, with_settings

MOST_SETTING_COLUMNS = 4


def results_document(blocks: Sequence[Comparison], wide: bool = False) -> Document:
    by_task: dict[str, list[Comparison]] = defaultdict(list)
    for block in blocks:
        by_task[block.first.task].append(block)
    if wide:
        tables = [_wide_table(same_task) for same_task in by_task.values()]
    else:
        tables = [table for block in blocks for table in (score_table(block), *_learned_tables(block))]
        tables += [table for same_task in by_task.values() for table in _rank_table(same_task)]
    ranks = {task: mean_ranks(same_task) for task, same_task in by_task.items()}
    data = [
        line_data(line, block) | {"mean_rank": ranks[block.first.task].get(line.label)}
        for block in blocks
        for line in block.lines
    ]
    return Document(tables, data)


def identify(models: Sequence[str], marks: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """The leading cells of each line: its model, and its marks in columns of their own if they are few."""
    keys = dict.fromkeys(key for each in marks for key in each)
    if len(keys) > MOST_SETTING_COLUMNS:
        cells = [{"settings": settings(each)} for each in marks]
    else:
        cells = [{key: setting(each.get(key, "")) for key in keys} for each in marks]
    return [{"model": model, **rest} for model, rest in zip(models, cells, strict=True)]


def _identify(block: Comparison, lines: Sequence[Line]) -> list[dict[str, str]]:
    common = block.common_marks
    marks = [{key: value for key, value in line.marks.items() if key not in common} for line in lines]
    for key in STACK_MATCHES:  # Between two stacks, a CRF's empty cell would not say which is its own.
        if any(key in each for each in marks):
            for line, each in zip(lines, marks, strict=True):
                each |= {key: line.row.settings[key]} if key in line.row.settings else {}
    return identify([line.row.first.model for line in lines], marks)


def score_table(block: Comparison) -> TextTable:
    """The headline metric with all that is about it, and then the other metrics that some row has measured."""
    headline = block.metrics[0]
    others = [name for name in block.metrics[1:] if any(name in line.row.metrics for line in block.lines)]
    names, telling = _identify(block, block.lines), _telling_marks(block)
    lines = [
        name
        | _headline_cells(line, block)
        | _test_cells(line, f"difference in {headline}" if others else "difference", telling)
        | {"validation": "" if line.row.validation is None else score(line.row.validation)}
        | {"selected": _selection(line)}
        | {metric: _score_cell(line.row, metric) for metric in others}
        for name, line in zip(names, block.lines, strict=True)
    ]
    return TextTable(
        block.title,
        lines,
        keys=list(names[0]),
        prose=["against", "selected"],
        notes=block_notes(block),
        folds=["against", *others[:1]],
    )


def _headline_cells(line: Line, block: Comparison) -> dict[str, str]:
    row, metric = line.row, block.metrics[0]
    measured, failed = row.metrics.get(metric), row.errors.total()
    published = line.published if line.published and line.published.metric in block.metrics else None
    runs = f"{len(row.succeeded)}" + (f" ({failed} failed)" if failed else "")
    return {
        metric: _score_cell(row, metric),
        "95% interval": _interval(measured) if measured else "",
        "runs": f"{runs} (incomplete)" if row.incomplete else runs,
        "published": _published(published, block) if published else "",
        "fit (s)": significant(row.seconds.get("fit")),
        "base (s)": significant(row.seconds["base"]) if "base" in row.seconds else "",
    }


def _test_cells(line: Line, heading: str, telling: dict[Row, dict[str, Any]]) -> dict[str, str]:
    """Empty cells where there is no test, since the first line sets the order of the columns."""
    row, difference = line.row, line.difference
    return {
        "against": _name_of(difference.baseline, telling[difference.baseline], row) if difference else "",
        heading: _difference(difference, row) if difference else "",
        "p": _p_value(difference.p_value) if difference else "",
        "verdict": difference.verdict if difference else "",
    }


def _score_cell(row: Row, metric: str) -> str:
    return _spread(row.metrics.get(metric)) if row.succeeded else "failed"


def _difference(difference: Difference, row: Row) -> str:
    """Where the rows share only some of their runs, it need not be the gap between their means."""
    gap, most = difference.estimate, max(len(row.succeeded), len(difference.baseline.succeeded))
    pairs = f"on {gap.count} pairs" if gap.count < most else ""
    return " ".join(filter(None, [score(gap.mean, "+"), _interval(gap, "+"), pairs]))


def _telling_marks(block: Comparison) -> dict[Row, dict[str, Any]]:
    """The marks that tell each row from the other rows of its model."""
    marks = {line.row: line.marks for line in block.lines}
    telling: dict[Row, dict[str, Any]] = {}
    for rows in by_model(marks).values():
        first = marks[rows[0]]
        alike = {key for key in first if all(marks[row].get(key) == first[key] for row in rows)}
        telling |= {row: {key: marks[row][key] for key in marks[row] if key not in alike} for row in rows}
    return telling


def _name_of(row: Row, telling: dict[str, Any], tested: Row) -> str:
    """With its telling marks. A stack that matches the `tested` row needs none."""
    if telling and all(key in STACK_MATCHES and tested.settings.get(key) == telling[key] for key in telling):
        return f"its {row.first.model}"
    return with_settings(row.first.model, telling)


def _published(figure: Published, block: Comparison) -> str:
    """Named, where the table has several metrics that it could be."""
    return f"{figure.value:.3f}" + (f" {figure.metric}" if len(block.metrics) > 1 else "")


def _spread(value: Estimate | None) -> str:
    if value is None:
        return "n/a"
    return score(value.mean) if value.sd is None else f"{score(value.mean)} ± {score(value.sd)}"


def _interval(value: Estimate, sign: str = "") -> str:
    return "" if value.error is None else f"[{score(value.ci_low, sign)}, {score(value.ci_high, sign)}]"


def _p_value(p: float | None) -> str:
    return ABSENT if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _selection(line: Line) -> str:
    if not (selections := line.row.selections):
        return ""
    commonest, count = selections[0]
    return settings(commonest) + (
        f" (in {count} of {len(line.row.succeeded)})" if len(selections) > 1 else ""
    )


def _learned_tables(block: Comparison) -> Iterator[TextTable]:
    if not (lines := [line for line in block.lines if line.row.learned]):
        return
    names = _identify(block, lines)
    cells = [
        {
            f"learned {key}" if key in names[0] else key: significant(value)
            for key, value in line.row.learned.items()
        }
        for line in lines
    ]
    words = {name.partition(" ")[0] for line in lines for name in line.row.learned}
    legend = [sentence for word, sentence in TASKS[block.first.task].learned_legend.items() if word in words]
    yield TextTable(
        f"{block.title}: learned values, mean over runs",
        [name | rest for name, rest in zip(names, cells, strict=True)],
        keys=list(names[0]),
        notes=[" ".join(legend)] if legend else [],
    )


def _rank_table(blocks: Sequence[Comparison]) -> Iterator[TextTable]:
    if len(ranks := mean_ranks(blocks)) > 1:
        lines = [
            {"model": label, "mean rank": f"{ranks[label]:.2f}"}
            for label in sorted(ranks, key=ranks.__getitem__)
        ]
        yield TextTable(
            f"Mean rank by {_headlines(blocks)} over {len(blocks)} data sets and splits",
            lines,
            keys=["model"],
            notes=["Only models with a score on every one are ranked. A rank is no test of a difference."],
        )


def _wide_table(blocks: Sequence[Comparison]) -> TextTable:
    """Models down and data sets across, as papers print them."""
    datasets = [block.first.dataset for block in blocks]
    names = [
        name if datasets.count(name) == 1 else block.title
        for name, block in zip(datasets, blocks, strict=True)
    ]
    metrics_differ = len({block.metrics[0] for block in blocks}) > 1
    headings = [
        f"{name} ({block.metrics[0]})" if metrics_differ else name
        for name, block in zip(names, blocks, strict=True)
    ]
    labels = dict.fromkeys(line.label for block in blocks for line in block.lines)
    cells = {label: {"model": label} | dict.fromkeys(headings, ABSENT) for label in labels}
    for heading, block in zip(headings, blocks, strict=True):
        for line in block.lines:
            cells[line.label][heading] = _wide_cell(line, block.metrics[0])
    for label, rank in mean_ranks(blocks).items():
        cells[label]["mean rank"] = f"{rank:.2f}"
    splits = " and ".join(dict.fromkeys(block.first.split for block in blocks))
    title = f"{_headlines(blocks)}, {splits} split"
    return TextTable(title, list(cells.values()), ["model"], headings, wide_notes(blocks, names))


def _headlines(blocks: Sequence[Comparison]) -> str:
    return " or ".join(dict.fromkeys(block.metrics[0] for block in blocks))


def _wide_cell(line: Line, metric: str) -> str:
    parts = [
        _spread(line.row.metrics.get(metric)) if line.row.succeeded else "",
        f"({line.row.errors.total()} failed)" if line.row.errors else "",
        "(incomplete)" if line.row.incomplete else "",
        line.difference.verdict if line.difference else "",
        f"({line.published.value:.3f})" if line.published and line.published.metric == metric else "",
    ]
    return " ".join(filter(None, parts))
