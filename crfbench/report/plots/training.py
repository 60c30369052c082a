"""Plots of a network's training: its losses by epoch, and t-SNE pictures of its layers."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison
from crfbench.analysis.rows import Row
from crfbench.report.answers import merit_of
from crfbench.report.document import printable, significant
from crfbench.report.plots.canvas import (
    PALETTE,
    Plot,
    PointLabel,
    choose_scale,
    label_of,
    label_points,
    series_style,
    shortened,
    stacked_panels,
)
from crfbench.store.records import Embedding

Curve = dict[str, list[float]]
"""Series of equal length by name, one of which is `epoch`."""

# Sizes in inches.
_PICTURE_SIDE = 2.6
_TITLE_HEIGHT = 0.5
_LEGEND_LINE_HEIGHT = 0.22

_LEGEND_COLUMNS = 5
_MOST_CLASSES_IN_LEGEND = 20


def curve_plots(comparison: Comparison) -> Iterator[Plot]:
    """The training curves of the best rows, as many as there are colours."""
    metric = comparison.headline
    best_first = sorted(comparison.lines, key=lambda line: merit_of(line.row, metric), reverse=True)
    curves = []
    for line in best_first:
        curve = _first_curve(line.row)
        if curve:
            curves.append((label_of(line), curve))
    shown = dict(curves[: len(PALETTE)])
    if shown:
        which = "each row" if len(shown) == len(curves) else f"the {len(shown)} best of {len(curves)} rows"
        caption = f"The first run of {which}."
        yield Plot(comparison.title, "Training curves", caption, partial(_draw_curves, shown))


def _first_curve(row: Row) -> Curve | None:
    """The first curve that has a series besides the epochs, and more than one point."""
    for record in row.succeeded:
        if len(record.curve) > 1 and len(record.curve["epoch"]) > 1:
            return record.curve
    return None


def _draw_curves(curves: dict[str, Curve], figure: Figure) -> None:
    names = dict.fromkeys(name for curve in curves.values() for name in curve if name != "epoch")
    panels = stacked_panels(figure, list(curves), len(names))
    for panel, name in zip(panels, names, strict=True):
        labels = []
        for colour, (label, curve) in zip(PALETTE, curves.items(), strict=False):
            if name in curve:
                panel.plot(curve["epoch"], curve[name], color=colour, linewidth=1.1)
                style = {"color": colour, "marker": "s"}
                labels.append(PointLabel(label, curve["epoch"][-1], curve[name][-1], style))
        choose_scale(panel, "y", [value for curve in curves.values() for value in curve.get(name, ())])
        panel.locator_params(axis="x", integer=True)
        panel.set(xlabel="epoch", ylabel=printable(name).replace("_", " "))
        label_points(panel, labels)


def embedding_plots(comparison: Comparison) -> Iterator[Plot]:
    """The layers of each row for which `embed` has made pictures."""
    for line in comparison.lines:
        record = next((record for record in line.row.records if record.embeddings), None)
        if record:
            yield Plot(
                comparison.title,
                f"Layers of {line.label}",
                f"t-SNE of the scored nodes at seed {record.seed}, by true class. A higher silhouette means tighter "
                "classes, and a lower edge spread closer neighbours. Both are measured before t-SNE.",
                partial(_draw_layers, record.embeddings),
            )


def _draw_layers(layers: Mapping[str, Embedding], figure: Figure) -> None:
    first_layer = next(iter(layers.values()))
    classes = list(first_layer.points)[:_MOST_CLASSES_IN_LEGEND]
    legend_height = _LEGEND_LINE_HEIGHT * math.ceil(len(classes) / _LEGEND_COLUMNS) + 0.1
    height = legend_height + _PICTURE_SIDE + _TITLE_HEIGHT
    figure.set_size_inches(_PICTURE_SIDE * max(len(layers), 2), height)
    margins = {
        "left": 0.01,
        "right": 0.99,
        "bottom": legend_height / height,
        "top": 1 - _TITLE_HEIGHT / height,
        "wspace": 0.04,
    }
    (panels,) = figure.subplots(1, len(layers), squeeze=False, gridspec_kw=margins)
    for panel, (name, layer) in zip(panels, layers.items(), strict=True):
        for index, points in enumerate(layer.points.values()):
            x, y = zip(*points, strict=True)
            panel.plot(x, y, linestyle="", markersize=2.5, markeredgewidth=0, **series_style(index))
        numbers = f"silhouette {significant(layer.silhouette)}, edge spread {significant(layer.edge_spread)}"
        panel.set_title(f"{name}\n{numbers}", fontsize="small")
        panel.set_aspect("equal", adjustable="datalim")
        panel.set_axis_off()

    # The names are set afterwards, since matplotlib would drop a label that starts with an underscore.
    legend = figure.legend(
        panels[-1].get_lines()[: len(classes)],
        ["class"] * len(classes),
        loc="lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
        markerscale=2.5,
    )
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set_text(shortened(name, 12))
