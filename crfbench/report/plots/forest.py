"""Each row's difference from its baseline, with its interval."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from crfbench.analysis.comparison import Comparison
from crfbench.analysis.differences import Difference
from crfbench.report.plots.canvas import BLUE, GREY, VERMILION, label_of, reach, row_panels
from crfbench.report.plots.plot import Plot

_VERDICTS = {"better": (BLUE, "^"), "worse": (VERMILION, "v"), "": (GREY, "o")}


def forest_plots(block: Comparison) -> Iterator[Plot]:
    differences = {
        f"{label_of(line)} vs {line.difference.baseline.first.model}": line.difference
        for line in block.lines
        if line.difference
    }
    if differences:
        yield Plot(
            block.title,
            f"Differences in {block.metrics[0]}",
            "Paired differences with 95% intervals. A blue ▲ is better and an orange ▼ worse. A grey ● has no "
            "verdict: its interval may miss 0, since only the test is corrected for the number of comparisons.",
            partial(_draw, differences, block.metrics[0]),
        )


def _draw(differences: dict[str, Difference], metric: str, figure: Figure) -> None:
    (panel,) = row_panels(figure, list(differences))
    panel.axvline(0, color="black", linewidth=0.8)
    for place, difference in enumerate(differences.values()):
        colour, marker = _VERDICTS[difference.verdict]
        mean, half = difference.estimate.mean, reach(difference.estimate)
        panel.plot([mean - half, mean, mean + half], [place] * 3, color=colour, marker=marker, markevery=[1])
    panel.set_xlabel(f"difference in {metric}")
