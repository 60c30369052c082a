"""The plots of a report. Each kind yields a plot only where it has something to show."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from crfbench.analysis.comparison import Comparison
from crfbench.report.plots.canvas import Plot
from crfbench.report.plots.scores import cost_plots, forest_plots, grid_plots, published_plots
from crfbench.report.plots.training import curve_plots, embedding_plots
from crfbench.support.files import write_atomically

__all__ = ["Plot", "comparison_plots", "export", "published_plots"]

_LONGEST_NAME = 60


def comparison_plots(comparison: Comparison) -> list[Plot]:
    """The plots of one data set and split."""
    return [
        *forest_plots(comparison),
        *cost_plots(comparison),
        *grid_plots(comparison),
        *curve_plots(comparison),
        *embedding_plots(comparison),
    ]


def export(plots: Iterable[Plot], folder: Path, formats: Sequence[str]) -> None:
    """Write each plot in each format, under a name made of its subject and title."""
    uses: Counter[str] = Counter()
    for plot in plots:
        name = f"{_slug(plot.subject)}_{_slug(plot.title)}"
        uses[name] += 1
        unique_name = name if uses[name] == 1 else f"{name}_{uses[name]}"
        for format in formats:
            write_atomically(folder / f"{unique_name}.{format}", plot.render(format))


def _slug(text: str) -> str:
    without_accents = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", without_accents.lower())
    return "-".join(words)[:_LONGEST_NAME]
