"""A plot, and the panels, labels and styles that the plots share.

A figure grows to fit its labels, so none overlap. Margins are worked out here, in inches,
because matplotlib's layout engines would draw every figure twice.
"""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, NullLocator

from crfbench.analysis.comparison import Line
from crfbench.report.document import printable

# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
BLUE = "#0072b2"
VERMILION = "#d55e00"
SKY = "#56b4e9"
PALETTE = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", SKY, "#000000")
GREY = "#707070"
LIGHT_GREY = "#d8d8d8"

_MARKERS = "osD^vP"
_LONGEST_LABEL = 80

# Sizes in inches.
_LINE_HEIGHT = 0.19
_PANEL_WIDTH = 4.6
_PANEL_HEIGHT = 2.5
_LEFT_MARGIN = 0.95
_TOP_MARGIN = 0.3
_BOTTOM_MARGIN = 0.5
_PADDING = 0.25

# Where a leader line ends and where its label starts, in panel widths.
_LEADER_END = 1.08
_LABEL_START = 1.105

LineStyle = dict[str, Any]
"""Keyword arguments of a matplotlib line."""

_RC_PARAMS: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#888888",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "grid.color": "#eeeeee",
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "crfbench",
    "text.parse_math": False,
}
_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@dataclass(frozen=True, eq=False)
class Plot:
    """A drawing that has not been made yet.

    Attributes:
        subject: the data that it is about.
        caption: how to read it.
    """

    subject: str
    title: str
    caption: str
    draw: Callable[[Figure], None]

    def render(self, format: str) -> bytes:
        """Draw it. The same plot always gives the same bytes, whatever a user's matplotlibrc says."""
        content = io.BytesIO()
        with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has fonts of its own.
            figure = Figure()
            self.draw(figure)
            figure.savefig(content, format=format, metadata=_UNDATED[format])
        return content.getvalue()


@dataclass(frozen=True)
class PointLabel:
    """A label for the point (x, y), with the style of its marker."""

    text: str
    x: float
    y: float
    style: LineStyle


def series_style(index: int) -> LineStyle:
    """The colour and marker of a series. A pair comes round again only after 42."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": _MARKERS[index % len(_MARKERS)]}


def label_of(line: Line) -> str:
    failed = line.row.errors.total()
    return f"{line.label} ({failed} failed)" if failed else line.label


def shortened(text: str, longest: int = _LONGEST_LABEL) -> str:
    """The text, with its middle left out if it is too long."""
    text = printable(text)
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}…{text[1 - half :]}"


def side_by_side_panels(
    figure: Figure, labels: Sequence[str], count: int = 1, spacing: float = 1.2
) -> list[Axes]:
    """Panels side by side, with `labels` down the left at y = 0, 1, ..."""
    left = _text_width(labels) + _PADDING
    y_span = len(labels) + 0.4
    panel_width = max(_PANEL_WIDTH / count, 2.0)
    panel_height = y_span * _LINE_HEIGHT * spacing
    step = panel_width + _PADDING
    figure.set_size_inches(left + count * step, _TOP_MARGIN + panel_height + _BOTTOM_MARGIN)

    panels = []
    for index in range(count):
        panel = _add_panel(figure, left + index * step, _BOTTOM_MARGIN, panel_width, panel_height)
        panel.set(yticks=[], ylim=(len(labels) - 0.3, -0.7))
        panel.locator_params(axis="x", nbins=6)
        panels.append(panel)
    for y, label in enumerate(labels):
        _write_beside(panels[0], label, -0.02, 1 - (y + 0.7) / y_span, "right")
    return panels


def stacked_panels(figure: Figure, labels: Sequence[str], count: int = 1) -> list[Axes]:
    """Panels one above another, each with room on its right for `labels`, which `label_points` writes."""
    panel_height = max(_PANEL_HEIGHT, len(labels) * _LINE_HEIGHT)
    step = _BOTTOM_MARGIN + panel_height + _TOP_MARGIN / 2
    width = _LEFT_MARGIN + _PANEL_WIDTH * _LABEL_START + _text_width(labels) + _PADDING
    figure.set_size_inches(width, count * step)
    bottoms = [index * step + _BOTTOM_MARGIN for index in reversed(range(count))]
    return [_add_panel(figure, _LEFT_MARGIN, bottom, _PANEL_WIDTH, panel_height) for bottom in bottoms]


def label_points(panel: Axes, labels: Sequence[PointLabel]) -> None:
    """Write labels beside a finished panel, each as near to its point's height as the others allow."""
    panel.autoscale_view()
    data_to_panel = panel.transData + panel.transAxes.inverted()
    labels = sorted(labels, key=lambda label: label.y)
    points = data_to_panel.transform([(label.x, label.y) for label in labels])
    line_height = _LINE_HEIGHT * panel.figure.dpi / panel.bbox.height
    heights = spread(points[:, 1].tolist(), line_height)
    for label, (x, y), height in zip(labels, points, heights, strict=True):
        leader = Line2D([x, 1, _LEADER_END], [y, y, height], markevery=[2], **label.style)
        leader.set(linewidth=0.7, linestyle=":", transform=panel.transAxes, clip_on=False, zorder=1)
        panel.add_artist(leader)
        _write_beside(panel, label.text, _LABEL_START, height, "left")


def spread(heights: Sequence[float], gap: float) -> list[float]:
    """Move ascending heights apart until they differ by `gap`, without passing 1."""
    moved = list(heights)
    for index in range(1, len(moved)):
        moved[index] = max(moved[index], moved[index - 1] + gap)
    ceiling = 1.0
    for index in reversed(range(len(moved))):
        moved[index] = min(moved[index], ceiling)
        ceiling = moved[index] - gap
    return moved


def choose_scale(
    panel: Axes, name: Literal["x", "y"], values: Sequence[float], from_zero: bool = False
) -> None:
    """Make an axis logarithmic if its values span a factor of ten. `from_zero` is for one that stays linear."""
    axis = panel.xaxis if name == "x" else panel.yaxis
    low = min(values)
    high = max(values)
    if low > 0 and high >= 10 * low:
        panel.set(**{f"{name}scale": "log"})
        ticks_per_decade = (1, 2, 5) if high < 300 * low else (1,)
        axis.set_major_locator(LogLocator(subs=ticks_per_decade))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    elif from_zero and high > 0:
        panel.set(**{f"{name}lim": (0, 1.05 * high)})


def _add_panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """A panel whose position and size are given in inches."""
    full_width, full_height = figure.get_size_inches()
    return figure.add_axes(
        (left / full_width, bottom / full_height, width / full_width, height / full_height)
    )


def _write_beside(panel: Axes, label: str, x: float, y: float, align: str) -> None:
    panel.text(x, y, shortened(label), transform=panel.transAxes, ha=align, va="center")


def _text_width(labels: Iterable[str]) -> float:
    """The width of the widest label, in inches."""
    font = FontProperties()
    widest_in_points = 0.0
    for label in labels:
        width, _, _ = text_to_path.get_text_width_height_descent(shortened(label), font, ismath=False)
        widest_in_points = max(widest_in_points, width)
    return 1.04 * widest_in_points / 72  # A browser may set text a little wider.
