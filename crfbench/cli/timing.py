"""`crfbench timing`."""

from dataclasses import replace
from typing import Annotated

import typer
from typer import Option

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Baseline, Machine, Selection, Sources, assignments, listed
from crfbench.cli.output import Output
from crfbench.cli.status import Exit
from crfbench.errors import UserError


@with_groups
def timing(
    sources: Sources,
    selection: Selection,
    machine: Machine,
    output: Output,
    engine: Annotated[
        list[str] | None, Option(metavar="A,B", help="For networks: native (the default), pyg, pyg-sparse.")
    ] = None,
    repeats: Annotated[int, Option(min=1, max=1000, metavar="N", help="Fits of each model.")] = 3,
    sizes: Annotated[
        str | None, Option(metavar="KEY=N1,N2", help="Time a generator at these sizes, and fit the growth.")
    ] = None,
    baseline: Baseline = None,
) -> None:
    """Measure time and peak memory, with the repeats interleaved."""
    from crfbench.analysis.rows import Row
    from crfbench.analysis.speed import Timing
    from crfbench.cli.progress import terminal_progress
    from crfbench.engine.plan import require_metrics_and_baseline
    from crfbench.engine.timing import measure
    from crfbench.report.timings import timings_document

    runtimes = [machine.runtime(name) for name in listed(engine) or ["native"]]
    studies = selection.studies(_at_sizes(sources, sizes) if sizes else sources)
    require_metrics_and_baseline(studies, [], baseline)
    with terminal_progress() as progress:
        timings = [
            Timing(
                Row(measured.records),
                measured.peak_bytes / 1e6,
                measured.gpu_bytes and measured.gpu_bytes / 1e6,
                study.load_seconds,
                study.data.size,
            )
            for study in studies
            for measured in measure(study, runtimes, repeats, progress)
        ]
    output.show(timings_document(timings, baseline))
    if any(each.row.errors for each in timings):
        raise typer.Exit(Exit.UNMEASURED)


def _at_sizes(sources: Sources, sizes: str) -> Sources:
    ((key, values),) = assignments("--sizes", [sizes]).items()
    if not (sources.data and listed([values])):
        raise UserError("--sizes needs a generator and its sizes, as in: timing sbm --sizes nodes=1000,10000")
    sized = [
        f"{name}{',' if ':' in name else ':'}{key}={size}"
        for name in sources.data
        for size in listed([values])
    ]
    return replace(sources, data=sized)
