"""What a user asks for. The commands and the Python functions both make a `Request`, and go on from there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from crfbench.analysis.comparison import require_metrics
from crfbench.data.loading import load
from crfbench.engine.jobs import Job, plan_jobs
from crfbench.engine.planning.studies import Study, plan_experiment, plan_suite
from crfbench.errors import UserError, unknown
from crfbench.plugins import loading as plugins
from crfbench.spec import FILE_KEYS, DataSpec, Experiment, Runtime
from crfbench.support.spelling import names_in

DATA_OPTIONS = tuple(key for key in DataSpec.model_fields if key != "source")
_EXPERIMENT_OPTIONS = tuple(key for key in Experiment.model_fields if key not in ("data", "models"))
_OTHER_OPTIONS = ("model", "metric", "baseline", "suite", "config")


@dataclass(frozen=True)
class Request:
    """A command's options, checked but not yet acted on.

    Attributes:
        experiment: the data sets, models, settings and splits. With a suite, those that narrow or replace its own.
        metrics: those to show, if not the task's own.
        baseline: the model to compare every row with, if not its own control.
        suite: the name of a suite in the file `config`, or in the built-in one.
        objects: the DataFrames or the PyG `Data` that stand where files would, by the keys of `DataSpec`.
    """

    experiment: Experiment
    runtime: Runtime
    metrics: list[str]
    baseline: str | None
    suite: str | None
    config: Path | None
    objects: dict[str, object]

    @classmethod
    def parse(cls, data: object, options: Mapping[str, Any]) -> Self:
        """`options` are the command line's, with `_` for `-`. One that is None takes its default."""
        require_known_options(
            options, (*DATA_OPTIONS, *_EXPERIMENT_OPTIONS, *Runtime.model_fields, *_OTHER_OPTIONS)
        )
        given = {key: value for key, value in options.items() if value is not None}
        sources, reading = _as_list(data), _only(given, DATA_OPTIONS)
        config = Path(given["config"]) if "config" in given else None
        require_data_or_suite(sources, given.get("suite"), config)
        if "suite" in given and reading:
            raise UserError(
                f"--{min(reading)} does not go with --suite. Give it with the data set, in the file."
            )
        if len(sources) > 1 and not all(isinstance(source, str | PathLike) for source in sources):
            raise UserError(
                "A list of data sets holds names and paths. Run each DataFrame or Data by itself."
            )

        choices = []
        objects: dict[str, object] = {}
        for source in sources:
            choice, objects = without_objects(reading | {"source": source})
            if choice not in choices:
                choices.append(choice)
        experiment = _only(given, _EXPERIMENT_OPTIONS) | {
            "data": choices,
            "models": model_names(given.get("model")),
        }
        return cls(
            experiment=Experiment.parse(experiment),
            runtime=Runtime.parse(_only(given, Runtime.model_fields)),
            metrics=names_in(given.get("metric")),
            baseline=plugins.short_name(_model_name(given["baseline"])) if given.get("baseline") else None,
            suite=given.get("suite"),
            config=config,
            objects=objects,
        )

    def studies(self) -> list[Study]:
        """Read the data and draw the splits, for models that are to be tested."""
        studies = self._plan(self.experiment)
        if any(study.splits[0].name == "all" for study in studies):
            raise UserError("The split 'all' leaves nothing to test on, so it is for `train` alone.")
        return studies

    def one_fit(self, fold: int | None) -> Job:
        """The job of `train`: one model and seed, on one fold. By default that is the first, or the latest in time."""
        experiment = self.experiment
        is_one = len(experiment.data) == len(experiment.models) == 1 and experiment.seeds in (None, 1)
        if not is_one or experiment.grid or self.suite:
            raise UserError(
                "train makes one fit. Give one data set and one --model, and no --grid, --suite or --seeds."
            )
        (study,) = self._plan(experiment.model_copy(update={"seeds": 1}))
        last = len(study.splits) - 1
        if fold is None:
            fold = last if study.splits[0].name == "time" else 0
        if not 0 <= fold <= last:
            raise UserError(f"--fold {fold} is past the last fold of this split, which is {last}.")
        (job,) = plan_jobs([replace(study, splits=[study.splits[fold]])], self.runtime)
        return job

    def _plan(self, experiment: Experiment) -> list[Study]:
        """A mistyped metric or baseline would spoil the table, so it is refused before the work and not after."""
        reader = partial(load, objects=self.objects)
        if self.suite:
            from crfbench.engine.planning.suites import find_suite

            studies = plan_suite(find_suite(self.suite, self.config).parts, experiment, reader)
        else:
            studies = plan_experiment(experiment, reader)
        require_metrics(self.metrics, {study.data.task for study in studies})
        models = dict.fromkeys(variants.entry.name for study in studies for variants in study.models)
        if self.baseline and self.baseline not in models:
            raise unknown("baseline", self.baseline, models)
        return studies


def require_data_or_suite(sources: Sequence[object], suite: str | None, config: Path | None) -> None:
    if config and not suite:
        raise UserError(f"--config needs --suite NAME. See `crfbench list suites --config {config}`.")
    if not (sources or suite):
        raise UserError("Name a data set or a --suite. See `crfbench list datasets`.")


def require_known_options(options: Iterable[str], known: Sequence[str]) -> None:
    for key in options:
        if key not in known:
            raise unknown("option", key, known)


def without_objects(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, object]]:
    """The options of one data set with text for each of its files, and the objects that were given in place of some."""
    described, objects = dict(options), {}
    for key in FILE_KEYS:
        value = options.get(key)
        if isinstance(value, str | PathLike):
            described[key] = fspath(value)
        elif value is not None:
            objects[key] = value
            described[key] = "data" if key == "source" else key
    return described, objects


def model_names(models: object) -> list[str]:
    """Of names, which may be joined by commas, and of plug-in classes."""
    return names_in([_model_name(model) for model in _as_list(models)])


def _model_name(model: object) -> str:
    if isinstance(model, type):
        return plugins.register_class(model).name
    if not isinstance(model, str):
        raise UserError(f"A model is a name or a class, not {model!r}. Give its settings in `set`.")
    return model


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _only(options: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: options[key] for key in keys if key in options}
