"""The commands that read records: `compare`, `check` and `report`."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crfbench.cli import Exit
from crfbench.cli.groups import with_groups
from crfbench.cli.options import Baseline, Metrics, Stored, assignments
from crfbench.cli.output import Output, say
from crfbench.errors import UserError, unknown
from crfbench.support.files import (
    require_writable_file,
    require_writable_folder,
    writable_cache,
    write_atomically,
)
from crfbench.support.spelling import names_in

if TYPE_CHECKING:
    from crfbench.store.records import Record

_PLOT_FORMATS = ("png", "svg", "pdf")


@with_groups
def compare(
    stored: Stored,
    output: Output,
    metric: Metrics = None,
    baseline: Baseline = None,
    wide: Annotated[bool, Option("--wide", help="Models down, data sets across.")] = False,
    merged: Annotated[
        Path | None, Option("--save", metavar="FILE.jsonl", help="Pack the records in one file.")
    ] = None,
) -> None:
    """Print tables from records, with paired differences and published figures."""
    from crfbench.analysis import comparison
    from crfbench.report.results import results_document
    from crfbench.store.folder import pack_records

    records = stored.records(baseline)
    document = results_document(comparison.compare(records, names_in(metric), baseline), wide)
    if merged:
        _spare_unselected(merged, stored.paths, records)
        pack_records(records, merged)
        say(f"Packed {len(records):,} records in {merged}.")
    output.show(document)


def _spare_unselected(save: Path, paths: list[Path], records: "list[Record]") -> None:
    """Packing into one of the inputs is a merge, unless a filter would drop some of its records."""
    from crfbench.store.folder import read_records

    if save.is_file() and any(save.resolve().is_relative_to(path.resolve()) for path in paths):
        lost = {record.key for record in read_records([save])} - {record.key for record in records}
        if lost:
            raise UserError(
                f"The filters leave out {len(lost):,} records of {save}. Give --save another name."
            )


@with_groups
def check(
    path: Annotated[Path, Argument(help="The new records: a folder or a .jsonl file.")],
    against: Annotated[Path, Option(metavar="PATH", help="The baseline's records.")],
    output: Output,
    tolerance: Annotated[
        list[str] | None,
        Option(metavar="METRIC=VALUE", help="The largest drop that passes. Default: 0.01 of the headline."),
    ] = None,
    update: Annotated[
        bool, Option("--update", help="Show the differences, and replace the baseline.")
    ] = False,
) -> None:
    """Fail when a metric is worse than a baseline's: the gate for CI."""
    from crfbench.analysis import gate
    from crfbench.report.verdicts import verdicts_document
    from crfbench.store.folder import DamagedRecord, pack_records, read_records

    tolerances = {
        key: _tolerance(key, text) for key, text in assignments("--tolerance", names_in(tolerance)).items()
    }
    if update and against.suffix != ".jsonl":
        raise UserError(f"--update rewrites one .jsonl file, which {against} is not.")
    if against.resolve().is_relative_to(path.resolve()) and path.is_dir() and against.is_file():
        raise UserError(
            f"{path} holds the baseline itself, which would hide a missing run. Name the folder of new runs."
        )
    try:
        records = read_records([path]) if path.exists() else []
        baseline = [] if update and not against.exists() else read_records([against])
    except DamagedRecord as error:
        raise _unmeasured(str(error)) from error
    if not records or not (baseline or update):
        raise _unmeasured(f"There are no records in {against if records else path}.")

    findings = gate.check(records, baseline, tolerances)
    output.show(verdicts_document(findings))
    if update:
        if any(finding.status in gate.UNMEASURED for finding in gate.check(records, [], {})):
            raise _unmeasured(
                "The new records hold a failed, incomplete, undefined or ambiguous row, "
                f"so {against} stays as it is."
            )
        if any(finding.status is gate.Status.MISSING for finding in findings):
            raise _unmeasured(
                f"The new records lack rows or runs of {against}, so it stays as it is. Run those too. "
                f"To drop them on purpose, delete {against} and give this command again."
            )
        pack_records(records, against)
        say(f"{against} now holds these {len(records):,} records.")
    elif any(finding.status in gate.UNMEASURED for finding in findings):
        raise typer.Exit(Exit.UNMEASURED)
    elif any(finding.status is gate.Status.REGRESSED for finding in findings):
        raise typer.Exit(Exit.REGRESSION)


def _unmeasured(message: str) -> typer.Exit:
    say(f"Error: {message}")
    return typer.Exit(Exit.UNMEASURED)


def _tolerance(metric: str, text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise UserError(f"The tolerance of {metric} must be a number that is not negative, not '{text}'.")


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
        return names_in(self.plot_format) or ["png"]


@with_groups
def report(stored: Stored, to: Destination, metric: Metrics = None, baseline: Baseline = None) -> None:
    """Write one HTML page of tables and plots from records. It needs no network."""
    if cache := writable_cache():  # Without a home, matplotlib would warn and list the fonts anew each time.
        os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
    from crfbench.analysis.comparison import compare
    from crfbench.report.page import make_page
    from crfbench.report.plots import export

    page = make_page(compare(stored.records(baseline), names_in(metric), baseline))
    write_atomically(to.output, page.html())
    say(f"Wrote {to.output}.")
    if to.plots:
        export(page.plots, to.plots, to.formats)
        say(f"Wrote {len(page.plots) * len(to.formats)} plot files to {to.plots}.")
