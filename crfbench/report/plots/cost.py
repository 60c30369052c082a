"""The headline metric against the time to fit."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison, Line
from crfbench.analysis.statistics import Estimate
from crfbench.report.answers import is_crf, total_fit_seconds
from crfbench.report.plots.canvas import Tag, label_of, look, reach, scale, tag, tagged_panels
from crfbench.report.plots.plot import Plot

_CONSTANT_MODELS = ("prior", "mean")
"""Their scores are so far below the rest that they would flatten the plot."""


def cost_plots(block: Comparison) -> Iterator[Plot]:
    metric = block.metrics[0]
    scored = [
        (line, score)
        for line in block.lines
        if (score := line.row.metrics.get(metric)) and line.row.first.model not in _CONSTANT_MODELS
    ]
    if len(scored) > 1:
        yield Plot(
            block.title,
            f"{metric} against fit time",
            "Means with 95% intervals. A filled mark has a CRF and a hollow one has none. "
            "Time includes any base predictors. Models that predict a constant are left out.",
            partial(_draw, scored, metric),
        )


def _draw(scored: Sequence[tuple[Line, Estimate]], metric: str, figure: Figure) -> None:
    (panel,) = tagged_panels(figure, [label_of(line) for line, _ in scored])
    tags = []
    for index, (line, score) in enumerate(scored):
        mark = look(index)
        mark["markerfacecolor"] = mark["color"] if is_crf(line.row) else "white"
        seconds, half = total_fit_seconds(line.row), reach(score)
        panel.plot([seconds] * 2, [score.mean - half, score.mean + half], color=mark["color"], alpha=0.35)
        panel.plot(seconds, score.mean, zorder=3, **mark)
        tags.append(Tag(label_of(line), seconds, score.mean, mark))
    scale(panel.xaxis, [each.x for each in tags], from_zero=True)
    panel.set(xlabel="fit time (s)", ylabel=metric)
    tag(panel, tags)
