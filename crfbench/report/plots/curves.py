"""Losses by epoch."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison, Line
from crfbench.registry import merit
from crfbench.report.document import printable
from crfbench.report.plots.canvas import PALETTE, Tag, label_of, scale, tag, tagged_panels
from crfbench.report.plots.plot import Plot

Curve = dict[str, list[float]]


def curve_plots(block: Comparison) -> Iterator[Plot]:
    metric = block.metrics[0]

    def standing(line: Line) -> float:
        score = line.row.metrics.get(metric)
        return -merit(metric, score.mean) if score else float("inf")

    curves = [
        (label_of(line), curve) for line in sorted(block.lines, key=standing) if (curve := _curve(line))
    ]
    if shown := dict(curves[: len(PALETTE)]):
        which = "each row" if len(shown) == len(curves) else f"the {len(shown)} best of {len(curves)} rows"
        yield Plot(block.title, "Training curves", f"The first run of {which}.", partial(_draw, shown))


def _curve(line: Line) -> Curve | None:
    curves = (record.curve for record in line.row.succeeded)
    return next((curve for curve in curves if len(curve) > 1 and len(curve.get("epoch", ())) > 1), None)


def _draw(curves: dict[str, Curve], figure: Figure) -> None:
    names = dict.fromkeys(name for curve in curves.values() for name in curve if name != "epoch")
    for panel, name in zip(tagged_panels(figure, list(curves), len(names)), names, strict=True):
        tags = []
        for colour, (label, curve) in zip(PALETTE, curves.items(), strict=False):
            if name in curve:
                panel.plot(curve["epoch"], curve[name], color=colour, linewidth=1.1)
                tags.append(Tag(label, curve["epoch"][-1], curve[name][-1], {"color": colour, "marker": "s"}))
        scale(panel.yaxis, [value for curve in curves.values() for value in curve.get(name, ())])
        panel.locator_params(axis="x", integer=True)
        panel.set(xlabel="epoch", ylabel=printable(name).replace("_", " "))
        tag(panel, tags)
