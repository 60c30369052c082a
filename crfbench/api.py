"""`crfbench.run`: the `run` command from Python."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from crfbench.analysis.comparison import compare
from crfbench.engine.executors import Placement, open_executor
from crfbench.engine.executors.runner import Runner
from crfbench.engine.jobs import plan_jobs
from crfbench.engine.planning.request import Request
from crfbench.report.frame import results_frame
from crfbench.store.folder import RecordFolder


def run(
    data: Any,
    model: str | type | Sequence[str | type] = (),
    *,
    set: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    metric: str | Sequence[str] | None = None,
    baseline: str | type | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit and score models, and return one row for each.

    Args:
        data: a name, a path, a pandas DataFrame or a PyG `Data`; or a list of names and paths.
        model: names or plug-in classes. By default, the task's controls, baselines and CRFs.
        set, grid: settings by key, as `--set` and `--grid` give them.
        out: the folder in which records are kept and reused. By default none are kept.
        jobs: worker processes. By default the work is done in this one.
        options: the command's other options, such as `target`, `edges`, `split`, `seeds` or `device`.
            `edges`, `test` and `structure` may be DataFrames.

    Returns:
        A column for the mean of each metric, under its name, and `<metric>_sd`, `_ci_low` and `_ci_high`.
        `headline` names the metric to judge by, and `notes` lists what a reader of the scores should know.
        The other fields of the command's JSON keep their names, joined by `_` where they are nested.
        A number that a row lacks, as when its runs failed, is NaN.
    """
    request = Request.parse(
        data, options | {"model": model, "set": set, "grid": grid, "metric": metric, "baseline": baseline}
    )
    placement = Placement(jobs, scheduler, in_process=jobs is None and not scheduler)
    planned = list(plan_jobs(request.studies(), request.runtime))
    with TemporaryDirectory() as scratch, open_executor(placement) as executor:
        folder = RecordFolder(Path(out or Path(scratch, "runs")))
        records = Runner(folder, executor, force).complete(planned)
    return results_frame(compare(records, request.metrics, request.baseline))
