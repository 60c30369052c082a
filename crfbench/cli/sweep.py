"""`crfbench sweep`."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Option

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
    listed,
)
from crfbench.cli.output import Output
from crfbench.errors import UserError

if TYPE_CHECKING:
    from crfbench.settings import Range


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
    from crfbench.engine.plan import require_metrics_and_baseline
    from crfbench.engine.search import Budget
    from crfbench.engine.sweep import Sweep
    from crfbench.report.listings import listing
    from crfbench.report.trials import trials_document

    runtime, metrics = machine.runtime(engine), listed(metric)
    budget = Budget(trials, {key: _range(key, text) for key, text in assignments("--range", ranges).items()})
    studies = selection.studies(sources)
    require_metrics_and_baseline(studies, metrics, baseline)
    tuning = Sweep(studies, runtime, budget, metrics[0] if metrics else None)
    if execution.dry_run:
        output.show(listing(f"{tuning.trial_runs:,} validation runs", tuning.forecast()))
        return
    with execution.runner() as runner:
        tried = tuning.search(runner)
        winners = [] if validation_only else tuning.score_winners(runner)
    if validation_only:
        output.show(trials_document(tried, metrics))
    else:
        output.show_records(winners, metrics, baseline)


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
