"""The commands `run`, `train`, `predict` and `eval` from Python."""

import re
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import pandas as pd

from crfbench.analysis.comparison import compare
from crfbench.data.named.catalog import files_of
from crfbench.engine.executors import Placement, open_executor
from crfbench.engine.executors.runner import Runner
from crfbench.engine.jobs import plan_jobs
from crfbench.engine.planning.request import (
    DATA_OPTIONS,
    Request,
    model_names,
    require_known_options,
    without_objects,
)
from crfbench.engine.saved.applied import AppliedModel
from crfbench.engine.saved.trained import TrainedModel, train
from crfbench.errors import FitError, UserError
from crfbench.report.frame import results_frame
from crfbench.schema import Schema
from crfbench.store.folder import RecordFolder
from crfbench.support.spelling import names_in

if TYPE_CHECKING:
    from torch_geometric.data import Data

Source: TypeAlias = Union[str, PathLike[str], pd.DataFrame, "Data"]


def run(
    data: Source | Sequence[str | PathLike[str]] | None = None,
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
    """Fit and score models on the same splits, and return one row for each. This is the command `run`.

    Args:
        data: a name from `crfbench list datasets`, a path, a pandas DataFrame or a PyG `Data`; or a list of names
            and paths. It may be left out if `suite` is given.
        model: names from `crfbench list models`, joined by commas or in a list, or plug-in classes. By default,
            the task's controls, baselines and CRFs.
        set: settings by key, such as `{"epochs": 50}`, or `{"gcn.lr": 0.1}` for one model.
        grid: lists of values by key. Every combination is run.
        metric: the metrics of interest. Differences are in the first; by default, in the task's headline.
        baseline: the model to compare every row with. By default each is compared with its own control.
        out: the folder in which records are kept and reused. By default none are kept.
        force: whether to run again what `out` already holds.
        jobs: the number of worker processes. By default the work is done in this one.
        scheduler: the address of a Dask scheduler to run on.
        options: the command's other options, with `_` for `-`.
            The data: `target`, `ignore`, `missing`, `nominal`, `positive`, `id`, `time`, `group`, `task`, `name`,
            `knn`, `encoding`, `header`, `sheet` and `trust`; and `edges`, `test` and `structure`, which are paths
            or DataFrames.
            The split: `split` ("public", "full", "random", "kfold" or "time"), `train_size`, `folds`, `gap`,
            `seeds` and `first_seed`.
            The machine: `engine` ("native", "pyg" or "pyg-sparse"), `device` and `threads`.
            A suite: `suite`, and `config` for a file of one's own.

    Returns:
        A column for the mean of each metric, under its name, and `<metric>_sd`, `_ci_low` and `_ci_high`.
        `headline` names the metric to judge by, and `notes` lists what a reader of the scores should know.
        The other fields of the command's JSON keep their names, joined by `_` where they are nested.
        A number that a row lacks, as when its runs failed, is NaN.

    Raises:
        UserError: if an option or the data is at fault. It is a `ValueError`.

    Example:
        >>> import crfbench
        >>> table = crfbench.run("gcrf-sample:rows=200,outputs=3", "mean,ridge", folds=3)
        >>> table[["model", "runs", "difference_verdict"]].fillna("").values.tolist()
        [['mean', 3, ''], ['ridge', 3, 'better']]
    """
    options |= {"model": model, "set": set, "grid": grid, "metric": metric, "baseline": baseline}
    request = Request.parse(data, options)
    placement = Placement(jobs, scheduler, in_process=jobs is None and not scheduler)
    planned = list(plan_jobs(request.studies(), request.runtime))
    with TemporaryDirectory() as scratch, open_executor(placement) as executor:
        folder = RecordFolder(Path(out or Path(scratch, "runs")))
        records = Runner(folder, executor, force).complete(planned)
    return results_frame(compare(records, request.metrics, request.baseline))


def fit(
    data: Source,
    model: str | type,
    *,
    set: Mapping[str, Any] | None = None,
    fold: int | None = None,
    **options: Any,
) -> "FittedModel":
    """Fit one model once, and return it. This is the command `train`.

    As in a benchmark, some rows are kept for testing. Give `split="all"` to learn from every labelled row.

    Args:
        data: a name from `crfbench list datasets`, a path, a pandas DataFrame or a PyG `Data`.
        model: a name from `crfbench list models`, or a plug-in class.
        set: its settings by key, such as `{"epochs": 50}`.
        fold: the fold to test on, from 0. By default the first, or the latest of a split in time.
        options: those of `run` on the data, the split and the machine, such as `target`, `edges` or `first_seed`.

    Raises:
        UserError: if an option or the data is at fault.
        FitError: if the fit fails, with its reason.

    Example:
        >>> import crfbench
        >>> model = crfbench.fit("sbm:nodes=200,classes=2", "gcn", set={"epochs": 20})
        >>> list(model.predict().columns)
        ['id', 'role', 'prediction', 'probability_0', 'probability_1']
    """
    request = Request.parse(data, options | {"model": model, "set": set})
    job = request.one_fit(fold)
    trained, record = train(job, request.experiment.data[0].spec, request.objects)
    if trained is None:
        raise FitError(f"{record.model} could not be fitted. {record.error}")
    return FittedModel(trained)


def load(path: str | PathLike[str], model: str | type | Sequence[str | type] = ()) -> "FittedModel":
    """Open a model that `FittedModel.save` or the command `train` wrote. No code from the file is run.

    Args:
        path: the file.
        model: the plug-ins that it needs, if any: classes, or names such as `"net.py:Net"`.

    Raises:
        UserError: if the file is damaged, or needs a plug-in that was not given.

    Example:
        >>> import tempfile
        >>> import crfbench
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     crfbench.fit("gcrf-sample:rows=100", "ridge").save(f"{folder}/ridge.model")
        ...     crfbench.load(f"{folder}/ridge.model")
        <FittedModel: ridge, for the regression task, fitted on gcrf-sample:rows=100>
    """
    return FittedModel(TrainedModel.open(Path(path).expanduser(), model_names(model)))


class FittedModel:
    """A model that `crfbench.fit` or `crfbench.load` returned.

    Attributes:
        name: the model's name, such as "crf-plus".
        task: "node", "multilabel", "regression" or "hybrid".
        settings: the value of each of its settings.
        learned: values worth showing, such as its α and β.
        targets: the names of the columns that it predicts.
        classes: for the node task, the names of the classes, as text.

    Example:
        >>> import pandas as pd
        >>> import crfbench
        >>> rows = pd.DataFrame({"size": range(5, 65), "price": [3 * size + size % 4 for size in range(5, 65)]})
        >>> model = crfbench.fit(rows, "ridge", target="price", split="all")
        >>> model.predict(pd.DataFrame({"size": [40]})).price.round(-1).tolist()
        [120.0]
    """

    def __init__(self, trained: TrainedModel) -> None:
        self._trained = trained
        record, columns = trained.manifest.record, trained.manifest.columns
        self.name: str = record.model
        self.task: str = record.task
        self.settings: dict[str, Any] = dict(record.params)
        self.learned: dict[str, float] = dict(record.learned)
        self.targets: tuple[str, ...] = columns.targets
        self.classes: tuple[str, ...] = columns.classes

    def __repr__(self) -> str:
        dataset = self._trained.manifest.record.dataset
        return f"<FittedModel: {self.name}, for the {self.task} task, fitted on {dataset}>"

    def predict(
        self,
        data: Source | None = None,
        *,
        keep: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        use_known: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Predict each row or node. This is the command `predict`.

        It warns if the data lies far outside what training saw.

        Args:
            data: new rows or nodes, as `fit` takes them. By default, the data that the model learned from. A model
                that learned from a DataFrame or a PyG `Data` needs that again once it has been saved and loaded.
            keep: columns to copy from the data.
            only: the roles of the rows to predict: "train", "validation", "test", "unlabelled", "unused" or "new".
                By default, all.
            use_known: whether to predict each row's missing outputs given those that it has.
            options: those of `run` on the data, such as `edges`.

        Returns:
            Each row's id and role, and then its prediction: with probabilities, or with a 95% interval if the model
            has a variance. It has the index of a DataFrame that was given, and else the rows' numbers.
            `attrs["notes"]` lists how the data was read.
        """
        applied = self._apply(data, options)
        columns = [keep] if isinstance(keep, str) else keep
        frame, notes = applied.predictions(columns, names_in(only), use_known)
        frame = _with_python_labels(frame, applied.data.schema)
        frame.attrs["notes"] = [*applied.notes, *notes]
        return frame

    def evaluate(
        self, data: Source | None = None, *, metric: str | Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Score the labelled rows that the model did not learn from. This is the command `eval`.

        Args:
            data: as for `predict`. In the model's own data, its test rows are scored.
            metric: the metrics of interest. Every metric has its columns all the same.
            options: those of `run` on the data, such as `edges`.

        Returns:
            One row, with the columns of `run`. `attrs["notes"]` lists how the data was read, and what was left out.
        """
        applied = self._apply(data, options)
        frame = results_frame(compare([applied.evaluate()], names_in(metric)))
        frame.attrs["notes"] = list(applied.notes)
        return frame

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `crfbench.load` and the commands open.

        Args:
            path: the file. It may not be one that the model learned from.
        """
        file = Path(path).expanduser()
        inputs = map(Path, files_of(self._trained.manifest.data).values())
        if file.is_file() and any(each.is_file() and each.samefile(file) for each in inputs):
            raise UserError(f"The model learned from {file}. Save it under another name.")
        self._trained.save(file)

    def _apply(self, data: Source | None, options: Mapping[str, Any]) -> AppliedModel:
        require_known_options(options, DATA_OPTIONS)
        given = {key: value for key, value in {**options, "source": data}.items() if value is not None}
        applied = self._trained.apply(*without_objects(given))
        for warning in applied.warnings:
            warnings.warn(warning, stacklevel=3)
        return applied


def _with_python_labels(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Classes are kept as text. Those that spell whole numbers, or true and false, come back as such."""
    classes_of = {"prediction": schema.classes} if schema.classes else schema.words
    for column, classes in classes_of.items():
        if {name.lower() for name in classes} == {"false", "true"}:
            frame[column] = frame[column].str.lower() == "true"
        elif all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes):
            frame[column] = frame[column].astype("int64")
    return frame
