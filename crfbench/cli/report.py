"""`crfbench report`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from crfbench.caches import writable_cache
from crfbench.cli.groups import with_groups
from crfbench.cli.options import Baseline, Metrics, listed
from crfbench.cli.output import say
from crfbench.cli.stored import Stored
from crfbench.errors import UserError, unknown
from crfbench.files import require_writable_file, require_writable_folder, write_atomically

_PLOT_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class Destination:
    output: Annotated[Path, Option(metavar="FILE.html", help="Write the page here.")]
    plots: Annotated[Path | None, Option(metavar="DIR", help="Also write each plot to a file here.")] = None
    plot_format: Annotated[
        list[str] | None, Option(metavar="A,B", help="For --plots: png (the default), svg or pdf.")
    ] = None

    def __post_init__(self) -> None:
        if self.output.suffix.lower() not in ("", ".html", ".htm"):
            raise UserError(f"The report is HTML, which {self.output} is not. End --output with .html.")
        if self.plot_format and not self.plots:
            raise UserError("--plot-format needs --plots, the folder for the files.")
        for format in self.formats:
            if format not in _PLOT_FORMATS:
                raise unknown("plot format", format, _PLOT_FORMATS)
        if self.plots:
            require_writable_folder(self.plots, "Choose another --plots.")
        require_writable_file(self.output, "--output")

    @property
    def formats(self) -> list[str]:
        return listed(self.plot_format) or ["png"]


@with_groups
def report(stored: Stored, to: Destination, metric: Metrics = None, baseline: Baseline = None) -> None:
    """Write one HTML page of tables and plots from records. It needs no network."""
    if cache := writable_cache():  # Without a home, matplotlib would warn and list the fonts anew each time.
        os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
    from crfbench.analysis.comparison import compare
    from crfbench.report.page import make_page
    from crfbench.report.plots import export

    page = make_page(compare(stored.records(baseline), listed(metric), baseline))
    write_atomically(to.output, page.html())
    say(f"Wrote {to.output}.")
    if to.plots:
        export(page.plots, to.plots, to.formats)
        say(f"Wrote {len(page.plots) * len(to.formats)} plot files to {to.plots}.")
