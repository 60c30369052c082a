"""Measured figures beside published ones, with a panel for each data set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison
from crfbench.analysis.statistics import Estimate
from crfbench.report.plots.canvas import SKY, label_of, reach, row_panels, shortened
from crfbench.report.plots.plot import Plot

Pairs = dict[str, dict[str, tuple[Estimate, float | None]]]
"""For each data set and label, the measured figure and the published one."""

_BAR = 0.4
_FEW_ROWS = 12
"""In a table this short, the rows with no published figure are drawn too."""


def published_plots(blocks: Sequence[Comparison]) -> Iterator[Plot]:
    pairs: dict[tuple[str, str], Pairs] = defaultdict(lambda: defaultdict(dict))
    sources: dict[tuple[str, str], set[str]] = defaultdict(set)
    for block in blocks:
        for figure in (line.published for line in block.lines if line.published):
            sources[block.first.split, figure.metric].add(figure.source)
        for metric in dict.fromkeys(line.published.metric for line in block.lines if line.published):
            for line in block.lines:
                value = line.published.value if line.published and line.published.metric == metric else None
                if (score := line.row.metrics.get(metric)) and (value or len(block.lines) <= _FEW_ROWS):
                    pairs[block.first.split, metric][block.title][label_of(line)] = score, value
    for (split, metric), found in pairs.items():
        yield Plot(
            f"{split} split",
            f"Measured and published {metric}",
            f"Blue bars are measured on the {split} split, with 95% intervals. "
            f"Grey bars are published, not measured here: {'; '.join(sorted(sources[split, metric]))}.",
            partial(_draw, found, metric),
        )


def _draw(pairs: Pairs, metric: str, figure: Figure) -> None:
    labels = list(dict.fromkeys(label for by_label in pairs.values() for label in by_label))
    panels = row_panels(figure, labels, len(pairs), spacing=2.0)
    for panel, (title, by_label) in zip(panels, pairs.items(), strict=True):
        for label, (score, published) in by_label.items():
            above, below = labels.index(label) - _BAR / 2, labels.index(label) + _BAR / 2
            panel.barh(above, score.mean, _BAR, xerr=reach(score), color=SKY, error_kw={"linewidth": 1})
            panel.text(0.02, above, f"{score.mean:.3f} measured", size=8, va="center_baseline")
            if published is not None:
                panel.barh(below, published, _BAR, color="#d8d8d8")
                panel.text(0.02, below, f"{published:.3f} published", size=8, va="center_baseline")
        panel.set(title=shortened(title, 30), xlabel=metric, xlim=(min(0, panel.dataLim.xmin), 1))
        panel.locator_params(axis="x", prune="upper")  # It would touch the next panel's first tick.
