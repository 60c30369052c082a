"""Plots of scores: against baselines, against the time to fit, over a grid, and beside published figures."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison, Difference, Line
from crfbench.analysis.rows import Row
from crfbench.analysis.statistics import Estimate
from crfbench.report.answers import total_fit_seconds
from crfbench.report.plots.canvas import (
    BLUE,
    GREY,
    LIGHT_GREY,
    SKY,
    VERMILION,
    Plot,
    PointLabel,
    choose_scale,
    label_of,
    label_points,
    series_style,
    shortened,
    side_by_side_panels,
    stacked_panels,
)
from crfbench.support.spelling import with_settings

GridSeries = dict[str, dict[float, Row]]
"""For each label, the rows that differ in one setting alone, by its value."""

Quantity = Callable[[Row], tuple[float, float]]
"""Gives a row's value on a vertical axis, and half the width of its interval."""

Bars = dict[str, dict[str, tuple[Estimate, float | None]]]
"""For each data set and label, the measured figure and the published one."""

_VERDICT_STYLES = {"better": (BLUE, "^"), "worse": (VERMILION, "v"), "": (GREY, "o")}
_MOST_TICKS = 8
_BAR_HEIGHT = 0.4
_FEW_ROWS = 12
"""In a table this short, the rows with no published figure get a bar too."""


def forest_plots(comparison: Comparison) -> Iterator[Plot]:
    """Each row's difference from its baseline, with its interval."""
    differences = {
        f"{label_of(line)} vs {line.difference.baseline.model}": line.difference
        for line in comparison.lines
        if line.difference
    }
    if differences:
        yield Plot(
            comparison.title,
            f"Differences in {comparison.headline}",
            "Paired differences with 95% intervals. A blue ▲ is better and an orange ▼ worse. A grey ● has no "
            "verdict: its interval may miss 0, since only the test is corrected for the number of comparisons.",
            partial(_draw_forest, differences, comparison.headline),
        )


def _draw_forest(differences: dict[str, Difference], metric: str, figure: Figure) -> None:
    (panel,) = side_by_side_panels(figure, list(differences))
    panel.axvline(0, color="black", linewidth=0.8)
    for y, difference in enumerate(differences.values()):
        colour, marker = _VERDICT_STYLES[difference.verdict]
        mean = difference.estimate.mean
        margin = _margin(difference.estimate)
        panel.plot([mean - margin, mean, mean + margin], [y] * 3, color=colour, marker=marker, markevery=[1])
    panel.set_xlabel(f"difference in {metric}")


def cost_plots(comparison: Comparison) -> Iterator[Plot]:
    """The headline metric against the time to fit."""
    metric = comparison.headline
    scores = {}
    for line in comparison.lines:
        score = line.row.metrics.get(metric)
        # A constant model scores so far below the rest that it would flatten the plot.
        if score and not line.row.entry.is_constant:
            scores[line] = score
    if len(scores) > 1:
        yield Plot(
            comparison.title,
            f"{metric} against fit time",
            "Means with 95% intervals. A filled mark has a CRF and a hollow one has none. "
            "Time includes any base predictors. Models that predict a constant are left out.",
            partial(_draw_cost, scores, metric),
        )


def _draw_cost(scores: dict[Line, Estimate], metric: str, figure: Figure) -> None:
    (panel,) = stacked_panels(figure, [label_of(line) for line in scores])
    labels = []
    for index, (line, score) in enumerate(scores.items()):
        style = series_style(index)
        style["markerfacecolor"] = style["color"] if line.row.entry.is_crf else "white"
        seconds = total_fit_seconds(line.row)
        interval = [score.mean - _margin(score), score.mean + _margin(score)]
        panel.plot([seconds, seconds], interval, color=style["color"], alpha=0.35)
        panel.plot(seconds, score.mean, zorder=3, **style)
        labels.append(PointLabel(label_of(line), seconds, score.mean, style))
    choose_scale(panel, "x", [label.x for label in labels], from_zero=True)
    panel.set(xlabel="fit time (s)", ylabel=metric)
    label_points(panel, labels)


def grid_plots(comparison: Comparison) -> Iterator[Plot]:
    """The headline metric against each numeric setting that a grid varies.

    A setting that trades accuracy for time gets a panel of times too, and the models that do without it.
    """
    metric = comparison.headline
    lines = [line for line in comparison.lines if line.row.metrics.get(metric)]
    for key in dict.fromkeys(key for line in lines for key in line.shown_settings):
        series = _grid_series(lines, key)
        if not series:
            continue
        quantities: dict[str, Quantity] = {metric: partial(_score, metric)}
        title = f"{metric} against {key}"
        caption = f"Means with 95% intervals. A line joins rows that differ only in {key}."
        exact_models = {model for line in lines for model in line.row.entry.approximates.get(key, ())}
        if exact_models:
            quantities["fit time (s)"] = _fit_seconds
            title = f"{metric} and fit time against {key}"
            caption += f" A dashed line is a model with no {key}. Time leaves out the base predictors."
        references = [line for line in lines if line.row.model in exact_models]
        yield Plot(comparison.title, title, caption, partial(_draw_grid, key, series, references, quantities))


def _grid_series(lines: Sequence[Line], key: str) -> GridSeries:
    series: GridSeries = defaultdict(dict)
    for line in lines:
        value = line.row.settings.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool):
            other_settings = {name: shown for name, shown in line.shown_settings.items() if name != key}
            label = with_settings(line.row.model, other_settings)
            series[label][value] = line.row
    return {label: dict(sorted(rows.items())) for label, rows in series.items() if len(rows) > 1}


def _score(metric: str, row: Row) -> tuple[float, float]:
    score = row.metrics[metric]
    assert score, "only rows with a score are plotted"
    return score.mean, _margin(score)


def _fit_seconds(row: Row) -> tuple[float, float]:
    return row.seconds.get("fit", 0.0), 0.0


def _draw_grid(
    key: str, series: GridSeries, references: Sequence[Line], quantities: dict[str, Quantity], figure: Figure
) -> None:
    panels = stacked_panels(figure, [*series, *map(label_of, references)], len(quantities))
    values = sorted({value for rows in series.values() for value in rows})
    all_rows = [row for rows in series.values() for row in rows.values()]
    all_rows += [line.row for line in references]
    for panel, (name, quantity) in zip(panels, quantities.items(), strict=True):
        labels = []
        for index, (label, rows) in enumerate(series.items()):
            style = series_style(index)
            means, margins = zip(*map(quantity, rows.values()), strict=True)
            panel.errorbar(list(rows), means, margins, ecolor=(style["color"], 0.35), **style)
            labels.append(PointLabel(label, max(rows), means[-1], style))
        for line in references:
            level, _ = quantity(line.row)
            panel.plot([values[0], values[-1]], [level, level], "--", color=GREY, linewidth=1)
            labels.append(PointLabel(label_of(line), values[-1], level, {"color": GREY}))
        choose_scale(panel, "x", values)
        if quantity is _fit_seconds:
            choose_scale(panel, "y", [quantity(row)[0] for row in all_rows], from_zero=True)
        _tick_at(panel, values)
        panel.set(xlabel=key, ylabel=name)
        label_points(panel, labels)


def _tick_at(panel: Axes, values: Sequence[float]) -> None:
    """Put the ticks at the grid's own values, if they are far enough apart to be read."""
    positions = panel.xaxis.get_transform().transform(values)
    smallest_gap = min(positions[1:] - positions[:-1])
    span = positions[-1] - positions[0]
    if smallest_gap * _MOST_TICKS >= span:
        panel.set_xticks(values, [f"{value:g}" for value in values])


def published_plots(comparisons: Sequence[Comparison]) -> Iterator[Plot]:
    """Measured figures beside published ones: a plot for each split and metric, and a panel for each data set."""
    bars: dict[tuple[str, str], Bars] = defaultdict(dict)
    sources: dict[tuple[str, str], set[str]] = defaultdict(set)
    for comparison in comparisons:
        split: str = comparison.first.split
        figures = [line.published for line in comparison.lines if line.published]
        for figure in figures:
            sources[split, figure.metric].add(figure.source)
        for metric in dict.fromkeys(figure.metric for figure in figures):
            by_label = _measured_and_published(comparison, metric)
            if by_label:
                bars[split, metric][comparison.title] = by_label
    for (split, metric), by_data_set in bars.items():
        yield Plot(
            f"{split} split",
            f"Measured and published {metric}",
            f"Blue bars are measured on the {split} split, with 95% intervals. "
            f"Grey bars are published, not measured here: {'; '.join(sorted(sources[split, metric]))}.",
            partial(_draw_published, by_data_set, metric),
        )


def _measured_and_published(comparison: Comparison, metric: str) -> dict[str, tuple[Estimate, float | None]]:
    has_few_rows = len(comparison.lines) <= _FEW_ROWS
    by_label = {}
    for line in comparison.lines:
        measured = line.row.metrics.get(metric)
        published = line.published.value if line.published and line.published.metric == metric else None
        if measured and (published or has_few_rows):
            by_label[label_of(line)] = measured, published
    return by_label


def _draw_published(bars: Bars, metric: str, figure: Figure) -> None:
    labels = list(dict.fromkeys(label for by_label in bars.values() for label in by_label))
    panels = side_by_side_panels(figure, labels, len(bars), spacing=2.0)
    for panel, (title, by_label) in zip(panels, bars.items(), strict=True):
        for label, (measured, published) in by_label.items():
            above = labels.index(label) - _BAR_HEIGHT / 2
            below = labels.index(label) + _BAR_HEIGHT / 2
            margin = _margin(measured)
            panel.barh(above, measured.mean, _BAR_HEIGHT, xerr=margin, color=SKY, error_kw={"linewidth": 1})
            panel.text(0.02, above, f"{measured.mean:.3f} measured", size=8, va="center_baseline")
            if published is not None:
                panel.barh(below, published, _BAR_HEIGHT, color=LIGHT_GREY)
                panel.text(0.02, below, f"{published:.3f} published", size=8, va="center_baseline")
        panel.set(title=shortened(title, 30), xlabel=metric, xlim=(min(0, panel.dataLim.xmin), 1))
        panel.locator_params(axis="x", prune="upper")  # The last tick would touch the next panel's first.


def _margin(estimate: Estimate) -> float:
    """The longer side of the interval, or 0 if there is none. The other may be cut to the metric's range."""
    if estimate.ci_low is None or estimate.ci_high is None:
        return 0.0
    return max(estimate.ci_high - estimate.mean, estimate.mean - estimate.ci_low)
