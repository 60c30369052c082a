"""`crfbench predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Sources, listed
from crfbench.cli.output import Results, say
from crfbench.cli.saved import SavedModel
from crfbench.errors import UserError, unknown
from crfbench.files import require_writable_file, write_atomically

_ROLES = ("train", "validation", "test", "unlabelled", "unused", "new")


@with_groups
def predict(
    saved: SavedModel,
    sources: Sources,
    results: Results,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .tsv, .parquet, .xlsx or .json. Default: CSV, printed."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns to copy from the data.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="ROLE", help=f"Rows of these roles: {', '.join(_ROLES)}.")
    ] = None,
    use_known: Annotated[
        bool, Option("--use-known", help="Predict each row's missing outputs given those that it has.")
    ] = False,
) -> None:
    """Write a saved model's prediction for each row, with probabilities or an interval."""
    import numpy as np

    from crfbench.data.loading import read_columns
    from crfbench.problem import Table
    from crfbench.report.predictions import (
        SUFFIXES,
        encode_frame,
        on_known,
        prediction_frame,
        without_escape_codes,
    )

    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in SUFFIXES:
        raise UserError(f"--output must end in one of {', '.join(SUFFIXES)}, which {output} does not.")
    if strange := [role for role in listed(only) if role not in _ROLES]:
        raise unknown("role", strange[0], _ROLES)
    trained = saved.open(sources)
    if output:
        require_writable_file(output, "--output")
    roles = trained.role_of_each_row()
    rows = np.flatnonzero(np.isin(roles, listed(only) or _ROLES))
    if not len(rows):
        raise UserError(f"No row has that role. The rows here are: {', '.join(dict.fromkeys(roles))}.")
    for name, (_, true) in trained.data.schema.words.items():
        say(f"  '{name}_probability' is the chance of '{true}'.")
    kept = read_columns(trained.spec, keep, trained.data.schema) if keep else {}
    prediction = trained.predict_given_known(rows) if use_known else trained.predict(rows)
    if use_known and isinstance(trained.data, Table):
        say(f"  {on_known(trained.data, rows)}")
    content = encode_frame(prediction_frame(trained.data, rows, roles[rows], prediction, kept), suffix)
    if output:
        write_atomically(output, content)
        say(f"Wrote {len(rows):,} rows to {output}.")
    else:
        results.write(without_escape_codes(content.decode()))
