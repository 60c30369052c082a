"""t-SNE pictures of a network's layers."""

from collections.abc import Iterator, Mapping
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison
from crfbench.report.document import significant
from crfbench.report.plots.canvas import look, shortened
from crfbench.report.plots.plot import Plot
from crfbench.store.records import Embedding

_SIDE, _ABOVE, _LEGEND_LINE = 2.6, 0.5, 0.22
_LEGEND_COLUMNS = 5
_MOST_NAMED = 20


def embedding_plots(block: Comparison) -> Iterator[Plot]:
    for line in block.lines:
        if record := next((record for record in line.row.records if record.embeddings), None):
            yield Plot(
                block.title,
                f"Layers of {line.label}",
                f"t-SNE of the scored nodes at seed {record.seed}, by true class. A higher silhouette means tighter "
                "classes, and a lower edge spread closer neighbours. Both are measured before t-SNE.",
                partial(_draw, record.embeddings),
            )


def _draw(layers: Mapping[str, Embedding], figure: Figure) -> None:
    classes = list(next(iter(layers.values())).points)[:_MOST_NAMED]
    below = _LEGEND_LINE * (1 + (len(classes) - 1) // _LEGEND_COLUMNS) + 0.1
    height = below + _SIDE + _ABOVE
    figure.set_size_inches(_SIDE * max(len(layers), 2), height)
    margins = {
        "left": 0.01,
        "right": 0.99,
        "bottom": below / height,
        "top": 1 - _ABOVE / height,
        "wspace": 0.04,
    }
    panels = figure.subplots(1, len(layers), squeeze=False, gridspec_kw=margins)[0]
    for panel, (name, layer) in zip(panels, layers.items(), strict=True):
        marks = [
            panel.plot(*zip(*points, strict=True), ls="", ms=2.5, mew=0, **look(index))[0]
            for index, points in enumerate(layer.points.values())
        ]
        numbers = f"silhouette {significant(layer.silhouette)}, edge spread {significant(layer.edge_spread)}"
        panel.set_title(f"{name}\n{numbers}", fontsize="small")
        panel.set_aspect("equal", adjustable="datalim")
        panel.set_axis_off()
    legend = figure.legend(
        marks[: len(classes)],
        ["class"] * len(classes),
        loc="lower center",
        ncols=_LEGEND_COLUMNS,
        frameon=False,
        markerscale=2.5,
    )
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set_text(shortened(name, 12))  # given as a label, a name that starts with _ would be dropped
