"""The commands that fit many models: `run`, `sweep` and `timing`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from crfbench.cli import Exit
from crfbench.cli.groups import with_groups
from crfbench.cli.options import (
    Baseline,
    Engine,
    Execution,
    Machine,
    Metrics,
    Selection,
    Sources,
    assignments,
    request_of,
)
from crfbench.cli.output import Output, describe
from crfbench.errors import UserError
from crfbench.support.spelling import names_in

if TYPE_CHECKING:
    from crfbench.engine.executors.runner import Runner
    from crfbench.engine.jobs import Job
    from crfbench.engine.planning.request import Request
    from crfbench.engine.planning.studies import Study
    from crfbench.report.document import Document
    from crfbench.settings import Range


@with_groups
def run(
    sources: Sources,
    selection: Selection,
    execution: Execution,
    machine: Machine,
    output: Output,
    engine: Engine = "native",
    metric: Metrics = None,
    baseline: Baseline = None,
) -> None:
    """Fit and score models, store their records, and print a table."""
    from crfbench.engine.jobs import plan_jobs

    request = request_of(sources, selection, machine, engine=engine, metric=metric, baseline=baseline)
    jobs = list(plan_jobs(_studies(request), request.runtime))
    with execution.runner() as runner:
        if execution.dry_run:
            output.show(_forecast(jobs, runner))
            return
        records = runner.complete(jobs)
    output.show_records(records, request.metrics, request.baseline)


def _studies(request: "Request") -> "list[Study]":
    """Plan the work, and say how each data set was read."""
    studies = request.studies()
    for data, split in {study.data: study.splits[-1] for study in studies}.items():
        describe(data, split)
    return studies


def _forecast(jobs: "Sequence[Job]", runner: "Runner") -> "Document":
    from crfbench.engine.jobs import LIBRARIES_BYTES
    from crfbench.report.listings import listing

    stored, missing = runner.stored_and_missing(jobs)
    groups: dict[tuple[str, str, str], dict[str, Job]] = defaultdict(dict)
    for alone in (alone for job in jobs for alone in job.one_by_one()):
        (one,) = alone.runs
        groups[one.dataset, one.split, one.model][one.key] = alone
    entries = [
        {
            "dataset": dataset,
            "split": split,
            "model": model,
            "runs": len(by_key),
            "stored": sum(key in stored for key in by_key),
            "memory_mb": math.ceil(max(job.memory_needed() for job in by_key.values()) / 1e6),
        }
        for (dataset, split, model), by_key in groups.items()
    ]
    note = f"Memory is an estimate for one job, beside about {LIBRARIES_BYTES // 10**6} MB of libraries in each worker."
    return listing(f"{len(missing):,} jobs to run; {len(stored):,} runs are stored", entries, [note])


@with_groups
def sweep(
    sources: Sources,
    selection: Selection,
    execution: Execution,
    machine: Machine,
    output: Output,
    trials: Annotated[
        int | None, Option(min=1, metavar="N", help="Search with Optuna, N trials a model.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        Option("--range", metavar="KEY=LOW:HIGH[:log]", help="Search here, not the model's space."),
    ] = None,
    validation_only: Annotated[
        bool, Option("--validation-only", help="Print every trial's validation score, and score no test row.")
    ] = False,
    engine: Engine = "native",
    metric: Metrics = None,
    baseline: Baseline = None,
) -> None:
    """Tune each model on validation data, and score only the winners on test data."""
    from crfbench.engine.tuning import Budget, Sweep
    from crfbench.report.listings import listing
    from crfbench.report.trials import trials_document

    request = request_of(sources, selection, machine, engine=engine, metric=metric, baseline=baseline)
    metrics = request.metrics
    budget = Budget(trials, {key: _range(key, text) for key, text in assignments("--range", ranges).items()})
    tuning = Sweep(_studies(request), request.runtime, budget, metrics[0] if metrics else None)
    if execution.dry_run:
        output.show(listing(f"{tuning.trial_runs:,} validation runs", tuning.forecast()))
        return
    with execution.runner() as runner:
        tried = tuning.search(runner)
        winners = [] if validation_only else tuning.score_winners(runner)
    if validation_only:
        output.show(trials_document(tried, metrics))
    else:
        output.show_records(winners, metrics, request.baseline)


def _range(key: str, text: str) -> "Range":
    from crfbench.settings import Range

    log = text.endswith(":log")
    try:
        low, high = map(float, text.removesuffix(":log").split(":"))
    except ValueError:
        raise UserError(f"--range takes {key}=LOW:HIGH or {key}=LOW:HIGH:log, not '{text}'.") from None
    if not -math.inf < low < high < math.inf or (log and low <= 0):
        raise UserError(f"The range of {key} needs LOW under HIGH, and both above 0 for log: '{text}'.")
    return Range(low, high, log)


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
    from crfbench.engine.executors.timing import measure
    from crfbench.report.timings import timings_document

    sources = _at_sizes(sources, sizes) if sizes else sources
    requests = [
        request_of(sources, selection, machine, engine=name, baseline=baseline)
        for name in names_in(engine) or ["native"]
    ]
    runtimes = [request.runtime for request in requests]
    studies = _studies(requests[0])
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
    output.show(timings_document(timings, requests[0].baseline))
    if any(each.row.errors for each in timings):
        raise typer.Exit(Exit.UNMEASURED)


def _at_sizes(sources: Sources, sizes: str) -> Sources:
    ((key, values),) = assignments("--sizes", [sizes]).items()
    if not (sources.data and names_in([values])):
        raise UserError("--sizes needs a generator and its sizes, as in: timing sbm --sizes nodes=1000,10000")
    sized = [
        f"{name}{',' if ':' in name else ':'}{key}={size}"
        for name in sources.data
        for size in names_in([values])
    ]
    return replace(sources, data=sized)
