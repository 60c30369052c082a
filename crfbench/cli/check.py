"""`crfbench check`."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import assignments, listed
from crfbench.cli.output import Output, say
from crfbench.cli.status import Exit
from crfbench.errors import UserError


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
        key: _tolerance(key, text) for key, text in assignments("--tolerance", listed(tolerance)).items()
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
