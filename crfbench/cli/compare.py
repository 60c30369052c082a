"""`crfbench compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Baseline, Metrics, listed
from crfbench.cli.output import Output, say
from crfbench.cli.stored import Stored
from crfbench.errors import UserError

if TYPE_CHECKING:
    from crfbench.store.records import Record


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
    document = results_document(comparison.compare(records, listed(metric), baseline), wide)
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
