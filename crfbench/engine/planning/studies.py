"""From experiments to studies: every name resolved, data set read and split drawn, before any training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from time import perf_counter
from typing import Any

from crfbench.data.loading import load
from crfbench.engine.planning.variants import (
    SPLIT_KEYS,
    Part,
    Variants,
    check_models,
    layered_split,
    require_known_keys,
    variants_of,
)
from crfbench.errors import UserError, unknown
from crfbench.plugins.loading import Plugin
from crfbench.plugins.references import with_plugins_loaded
from crfbench.problem import Dataset, Split
from crfbench.registry import TASKS
from crfbench.spec import DataChoice, DataSpec, Experiment, SplitSpec
from crfbench.tasks import task_of


@dataclass(frozen=True)
class Study:
    """The models that meet on one data set, and the splits that they all see."""

    data: Dataset
    load_seconds: float
    splits: list[Split]
    models: list[Variants]


def plan_experiment(experiment: Experiment, reader: Callable[[DataSpec], Dataset] = load) -> list[Study]:
    return plan_suite([Part(experiment)], Experiment(), reader)


def plan_suite(
    parts: Sequence[Part], command: Experiment, reader: Callable[[DataSpec], Dataset] = load
) -> list[Study]:
    """The command's data sets and models narrow the suite, and its other choices replace the suite's."""
    read_once = cache(partial(_timed_read, reader))
    plugins: dict[str, Plugin] = {}
    command = with_plugins_loaded(command, plugins)
    studies = []
    for part in parts:
        with part.locating():
            experiment = with_plugins_loaded(part.experiment, plugins)
            choices = [choice for choice in experiment.data if _is_wanted(choice, command)]
            datasets = [read_once(choice.spec)[0] for choice in choices]
            _check_models(experiment, choices, datasets)
        for choice in choices:
            data, seconds = read_once(choice.spec)
            models = _models(data, experiment, choice, command)
            studies.append(Study(data, seconds, _splits(data, experiment, choice, command), models))
    _require_matches(command, parts, studies)
    return [study for study in studies if study.models]


def _timed_read(reader: Callable[[DataSpec], Dataset], spec: DataSpec) -> tuple[Dataset, float]:
    start = perf_counter()
    data = reader(spec)
    return data, perf_counter() - start


def _check_models(experiment: Experiment, choices: Sequence[DataChoice], datasets: Sequence[Dataset]) -> None:
    entries = []
    for choice, data in zip(choices, datasets, strict=True):
        entries += check_models(experiment, choice, data.task, data.name)
    # A setting may be meant for a model on a data set that the command has left out.
    if len(choices) == len(experiment.data):
        require_known_keys(experiment, entries)


def _models(data: Dataset, experiment: Experiment, choice: DataChoice, command: Experiment) -> list[Variants]:
    models = list(variants_of(experiment, choice, data.task, data.name, command))
    if command.models:
        wanted = {model.name for model in command.models}
        models = [variants for variants in models if variants.entry.name in wanted]
    return list(with_matching_controls(models))


def _is_wanted(choice: DataChoice, command: Experiment) -> bool:
    return not command.data or any(wanted.source in (choice.source, choice.name) for wanted in command.data)


def _splits(data: Dataset, experiment: Experiment, choice: DataChoice, command: Experiment) -> list[Split]:
    layers = (experiment, choice, command)
    options = layered_split(layer.model_dump(include=SPLIT_KEYS, exclude_none=True) for layer in layers)
    first = (command if "first_seed" in command.model_fields_set else experiment).first_seed
    count = command.seeds or experiment.seeds or TASKS[data.task].seeds
    return task_of(data).splits(data, SplitSpec.parse(options), range(first, first + count))


def _require_matches(command: Experiment, parts: Sequence[Part], studies: Sequence[Study]) -> None:
    sources = [
        name for part in parts for data in part.experiment.data for name in (data.source, data.name) if name
    ]
    for wanted in command.data:
        if wanted.source not in sources:
            raise unknown("data set of this suite", wanted.source, dict.fromkeys(sources))
    entries = [variants.entry for study in studies for variants in study.models]
    for model in command.models:
        if all(entry.name != model.name for entry in entries):
            raise UserError(f"The suite runs no model named '{model.name}'.")
    require_known_keys(command, entries)


def with_matching_controls(models: Sequence[Variants]) -> Iterator[Variants]:
    """A control takes the defaults that it must share with the models that it controls, once for each kind.

    So no CRF is credited with the gain of its base predictors. What the user set for the control holds all the same.
    """
    for variants in models:
        controlled = [other.entry for other in models if other.entry.control == variants.entry.name]
        chosen_by_user = variants.fixed.keys() | variants.grid.keys()
        kinds: list[dict[str, Any]] = []
        for entry in controlled:
            open_keys = set(entry.shared_with_control) - chosen_by_user
            kind = {key: value for key, value in entry.defaults.items() if key in open_keys}
            if kind not in kinds:
                kinds.append(kind)
        for kind in kinds or [{}]:
            yield replace(variants, fixed=kind | variants.fixed)
