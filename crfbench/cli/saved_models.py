"""The commands for one saved model: `train`, `eval`, `predict` and `embed`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import (
    DEFAULT_OUT,
    Engine,
    Machine,
    Metrics,
    Out,
    SavedModel,
    Selection,
    Sources,
    request_of,
)
from crfbench.cli.output import Output, Results, describe, say, say_notes
from crfbench.errors import UserError
from crfbench.support.files import require_writable_file, require_writable_folder, write_atomically
from crfbench.support.spelling import names_in


@with_groups
def train(
    sources: Sources,
    selection: Selection,
    save: Annotated[Path, Option(metavar="PATH", help="The file to write.")],
    machine: Machine,
    output: Output,
    fold: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The fold to test on, from 0. Default: the first, or the latest."),
    ] = None,
    engine: Engine = "native",
    metric: Metrics = None,
) -> None:
    """Fit one model once, and save it. With --split all, no row is kept for testing."""
    from crfbench.engine.saved import trained

    request = request_of(sources, selection, machine, engine=engine, metric=metric)
    require_writable_file(save, "--save")
    if output.output and output.output.resolve() == save.resolve():
        raise UserError(f"--save and --output both name {save}. Give one of them another name.")
    job = request.one_fit(fold)
    describe(job.data, job.split)
    model, record = trained.train(job, request.experiment.data[0].spec, request.objects)
    if model:
        model.save(save)
        say(f"Saved {save}.")
    output.show_records([record.changed(source="train")], names_in(metric))


@with_groups
def evaluate(saved: SavedModel, sources: Sources, output: Output, metric: Metrics = None) -> None:
    """Score a saved model on its own test rows, or on every labelled row of other data."""
    output.show_records([saved.apply(sources).evaluate()], names_in(metric))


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
        list[str] | None,
        Option(metavar="ROLE", help="Rows of these roles: train, validation, test, unlabelled, unused, new."),
    ] = None,
    use_known: Annotated[
        bool, Option("--use-known", help="Predict each row's missing outputs given those that it has.")
    ] = False,
) -> None:
    """Write a saved model's prediction for each row, with probabilities or an interval."""
    from crfbench.report.predictions import SUFFIXES, encode_frame, without_escape_codes

    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in SUFFIXES:
        raise UserError(f"--output must end in one of {', '.join(SUFFIXES)}, which {output} does not.")
    applied = saved.apply(sources)
    if output:
        require_writable_file(output, "--output")
    frame, notes = applied.predictions(keep or [], names_in(only), use_known)
    say_notes(notes)
    content = encode_frame(frame, suffix)
    if output:
        write_atomically(output, content)
        say(f"Wrote {len(frame):,} rows to {output}.")
    else:
        results.write(without_escape_codes(content.decode()))


@with_groups
def embed(saved: SavedModel, sources: Sources, output: Output, out: Out = DEFAULT_OUT) -> None:
    """Lay out a saved network's layers with t-SNE, and store them as a record for `report`."""
    from crfbench.engine.saved import embedding
    from crfbench.report.listings import listing
    from crfbench.store.folder import RecordFolder

    applied = saved.apply(sources)
    require_writable_folder(out, "Choose another --out.")
    record = RecordFolder(out).put(embedding.embed(applied))
    entries = [
        {"layer": name} | each.model_dump(exclude={"points"}) for name, each in record.embeddings.items()
    ]
    notes = [
        "Both are measured before t-SNE. A higher silhouette means tighter classes; a lower edge_spread, "
        "neighbours that lie closer than other nodes do.",
        f"To see the pictures: crfbench report {out} --output report.html",
    ]
    output.show(listing(f"{record.model} on {record.dataset}", entries, notes))
