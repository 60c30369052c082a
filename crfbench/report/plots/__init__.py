"""The plots of a report. Each kind yields a plot only where it has something to show."""

from crfbench.analysis.comparison import Comparison
from crfbench.report.plots.cost import cost_plots
from crfbench.report.plots.curves import curve_plots
from crfbench.report.plots.embeddings import embedding_plots
from crfbench.report.plots.forest import forest_plots
from crfbench.report.plots.grids import grid_plots
from crfbench.report.plots.plot import Plot, export
from crfbench.report.plots.published import published_plots

__all__ = ["Plot", "block_plots", "export", "published_plots"]


def block_plots(block: Comparison) -> list[Plot]:
    return [
        plot
        for kind in (forest_plots, cost_plots, grid_plots, curve_plots, embedding_plots)
        for plot in kind(block)
    ]
