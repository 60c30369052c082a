"""`crfbench train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Engine, Machine, Metrics, Selection, Sources, listed
from crfbench.cli.output import Output, say
from crfbench.errors import UserError
from crfbench.files import require_writable_file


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
    from crfbench.engine.jobs import plan_jobs
    from crfbench.engine.plan import require_metrics_and_baseline
    from crfbench.engine.trained import train_and_save
    from crfbench.spec import DataSpec

    choices = sources.choices()
    if (
        len(choices) != 1
        or len(listed(selection.model)) != 1
        or selection.grid
        or selection.suite
        or selection.seeds not in (None, 1)
    ):
        raise UserError(
            "train makes one fit. Give one data set and one --model, and no --grid, --suite or --seeds."
        )
    source = DataSpec.parse(choices[0])
    require_writable_file(save, "--save")
    if output.output and output.output.resolve() == save.resolve():
        raise UserError(f"--save and --output both name {save}. Give one of them another name.")
    (study,) = replace(selection, seeds=1).studies(sources, tested=False)
    require_metrics_and_baseline([study], listed(metric), None)
    if fold is None:
        fold = len(study.splits) - 1 if study.splits[0].name == "time" else 0
    if fold >= len(study.splits):
        raise UserError(
            f"--fold {fold} is past the last fold of this split, which is {len(study.splits) - 1}."
        )
    (job,) = plan_jobs([replace(study, splits=[study.splits[fold]])], machine.runtime(engine))
    record = train_and_save(job, source, save)
    if not record.error:
        say(f"Saved {save}.")
    output.show_records([record.changed(source="train")], listed(metric))
