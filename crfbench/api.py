"""`crfbench.run`: the `run` command from Python."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from crfbench import plugins
from crfbench.analysis.comparison import compare
from crfbench.data.loading import load
from crfbench.engine.executors import Placement, open_executor
from crfbench.engine.jobs import plan_jobs
from crfbench.engine.plan import plan_experiment, require_metrics_and_baseline
from crfbench.engine.runner import Runner
from crfbench.errors import UserError, unknown
from crfbench.report.frame import results_frame
from crfbench.spec import FILE_KEYS, DataSpec, Experiment, Runtime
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
    reading, runtime, design = _sorted_options(options)
    choices, objects = _data_choices(data, reading)
    models = _split(map(_name, _several(model)))
    experiment = Experiment.parse(
        design | {"data": choices, "models": models, "set": set or {}, "grid": grid or {}}
    )
    placement = Placement(jobs, scheduler, in_process=jobs is None and not scheduler)
    studies = plan_experiment(experiment, partial(load, objects=objects))
    metrics = _split(_several(metric or ()))
    control = plugins.short_name(_name(baseline)) if baseline else None
    require_metrics_and_baseline(studies, metrics, control)
    planned = list(plan_jobs(studies, Runtime.parse(runtime)))
    with TemporaryDirectory() as scratch, open_executor(placement) as executor:
        records = Runner(RecordFolder(Path(out or Path(scratch, "runs"))), executor, force).complete(planned)
    return results_frame(compare(records, metrics, control))


def _sorted_options(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Those on reading the data, those on how models compute, and those on splits and seeds."""
    groups = (DataSpec, Runtime, Experiment)
    known = [key for group in groups for key in group.model_fields if key not in ("source", "data", "models")]
    if strange := [key for key in options if key not in known]:
        raise unknown("option", strange[0], known)
    return [{key: value for key, value in options.items() if key in group.model_fields} for group in groups]


def _data_choices(data: Any, reading: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The options of each data set, and by option the objects in memory that stand where a file would."""
    if data is None or not (sources := _several(data)):
        raise UserError("Name a data set, or give a DataFrame or a PyG Data.")
    if len(sources) > 1 and not all(isinstance(source, str | PathLike) for source in sources):
        raise UserError("A list of data sets holds names and paths. Run each DataFrame or Data by itself.")
    choices, objects = [reading | {"source": source} for source in sources], {}
    for choice in choices:
        for key in FILE_KEYS:
            if isinstance(value := choice.get(key), str | PathLike):
                choice[key] = fspath(value)
            elif value is not None:
                objects[key], choice[key] = value, "data" if key == "source" else key
    return choices, objects


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _split(texts: Iterable[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]


def _name(model: str | type) -> str:
    if not isinstance(model, str | type):
        raise UserError(f"A model is a name or a class, not {model!r}. Give its settings in `set`.")
    return plugins.register_class(model).name if isinstance(model, type) else model
