"""The headline metric against each numeric setting that a grid varies."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison, Line
from crfbench.analysis.rows import Row
from crfbench.report.plots.canvas import GREY, Tag, label_of, look, reach, scale, tag, tagged_panels
from crfbench.report.plots.plot import Plot
from crfbench.spelling import with_settings

Series = dict[str, dict[float, Row]]
"""For each label, the rows that differ in one setting alone, by its value."""

Measure = Callable[[Row], tuple[float, float]]
"""A row's value, and half the width of its interval."""

_UNCLUSTERED = ("gcrfbc-b", "gcrfbc-nb")
_MOST_TICKS = 8


def grid_plots(block: Comparison) -> Iterator[Plot]:
    metric = block.metrics[0]
    lines = [line for line in block.lines if line.row.metrics.get(metric)]
    score = partial(_score, metric)
    for key in dict.fromkeys(key for line in lines for key in line.marks):
        if not (series := _series(lines, key)):
            continue
        caption = f"Means with 95% intervals. A line joins rows that differ only in {key}."
        if key == "clusters":
            references = [line for line in lines if line.row.first.model in _UNCLUSTERED]
            yield Plot(
                block.title,
                f"{metric} and fit time against clusters",
                f"{caption} A dashed line is a model with no clusters. Time leaves out the base predictors.",
                partial(_draw, key, series, references, {metric: score, "fit time (s)": _seconds}),
            )
        else:
            yield Plot(
                block.title,
                f"{metric} against {key}",
                caption,
                partial(_draw, key, series, [], {metric: score}),
            )


def _series(lines: Sequence[Line], key: str) -> Series:
    series: Series = defaultdict(dict)
    for line in lines:
        value = line.row.settings.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool):
            others = {name: mark for name, mark in line.marks.items() if name != key}
            series[with_settings(line.row.first.model, others)][value] = line.row
    return {label: dict(sorted(rows.items())) for label, rows in series.items() if len(rows) > 1}


def _score(metric: str, row: Row) -> tuple[float, float]:
    score = row.metrics[metric]
    assert score, "only rows with a score are plotted"
    return score.mean, reach(score)


def _seconds(row: Row) -> tuple[float, float]:
    return row.seconds.get("fit", 0.0), 0.0


def _draw(
    key: str, series: Series, references: Sequence[Line], measures: dict[str, Measure], figure: Figure
) -> None:
    panels = tagged_panels(figure, [*series, *map(label_of, references)], len(measures))
    values = sorted({value for rows in series.values() for value in rows})
    every_row = [row for rows in series.values() for row in rows.values()] + [line.row for line in references]
    for panel, (name, measure) in zip(panels, measures.items(), strict=True):
        tags = [_draw_series(panel, index, *each, measure) for index, each in enumerate(series.items())]
        for line in references:
            level, _ = measure(line.row)
            panel.plot([values[0], values[-1]], [level] * 2, "--", color=GREY, linewidth=1)
            tags.append(Tag(label_of(line), values[-1], level, {"color": GREY}))
        scale(panel.xaxis, values)
        if measure is _seconds:
            scale(panel.yaxis, [measure(row)[0] for row in every_row], from_zero=True)
        _tick(panel, values)
        panel.set(xlabel=key, ylabel=name)
        tag(panel, tags)


def _draw_series(panel: Axes, index: int, label: str, rows: dict[float, Row], measure: Measure) -> Tag:
    mark = look(index)
    means, halves = zip(*map(measure, rows.values()), strict=True)
    panel.errorbar(list(rows), means, halves, ecolor=(mark["color"], 0.35), **mark)
    return Tag(label, max(rows), means[-1], mark)


def _tick(panel: Axes, values: Sequence[float]) -> None:
    """Put the ticks at the grid's own values, if they are far enough apart to be read."""
    places = panel.xaxis.get_transform().transform(values)
    if min(places[1:] - places[:-1]) * _MOST_TICKS >= places[-1] - places[0]:
        panel.set_xticks(values, [f"{value:g}" for value in values])
