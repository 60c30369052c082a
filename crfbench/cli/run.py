"""`crfbench run`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Baseline, Engine, Execution, Machine, Metrics, Selection, Sources, listed
from crfbench.cli.output import Output

if TYPE_CHECKING:
    from crfbench.engine.jobs import Job
    from crfbench.engine.runner import Runner
    from crfbench.report.document import Document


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
    from crfbench.engine.plan import require_metrics_and_baseline

    runtime, metrics = machine.runtime(engine), listed(metric)
    studies = selection.studies(sources)
    require_metrics_and_baseline(studies, metrics, baseline)
    jobs = list(plan_jobs(studies, runtime))
    with execution.runner() as runner:
        if execution.dry_run:
            output.show(_forecast(jobs, runner))
            return
        records = runner.complete(jobs)
    output.show_records(records, metrics, baseline)


def _forecast(jobs: "Sequence[Job]", runner: "Runner") -> "Document":
    from crfbench.engine.jobs import LIBRARIES_BYTES
    from crfbench.report.listings import listing

    stored, missing = runner.sort_out(jobs)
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
