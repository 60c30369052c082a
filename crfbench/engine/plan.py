"""From experiments to studies: every name resolved, data set read and split drawn, before any training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from time import perf_counter

from crfbench.analysis.comparison import require_metrics
from crfbench.data.loading import load
from crfbench.engine.controls import with_matching_stacks
from crfbench.engine.references import with_plugins_loaded
from crfbench.engine.split_layers import SPLIT_KEYS, layered_split
from crfbench.engine.variants import Part, Variants, check_models, require_known_keys, variants_of
from crfbench.errors import UserError, unknown
from crfbench.plugins import Plugin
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
    load_once = cache(partial(_timed, reader))
    plugins: dict[str, Plugin] = {}
    command = with_plugins_loaded(command, plugins)
    studies: list[Study] = []
    for part in parts:
        with part.locating():
            experiment = with_plugins_loaded(part.experiment, plugins)
            loaded = [
                (choice, *load_once(choice.spec)) for choice in experiment.data if _is_wanted(choice, command)
            ]
            entries = [check_models(experiment, choice, data.task, data.name) for choice, data, _ in loaded]
            if len(loaded) == len(experiment.data):
                require_known_keys(experiment, list(chain(*entries)))
        for choice, data, seconds in loaded:
            models = [
                variants
                for variants in variants_of(experiment, choice, data.task, data.name, command)
                if not command.models or any(variants.entry.name == model.name for model in command.models)
            ]
            splits = _splits(data, experiment, choice, command)
            studies.append(Study(data, seconds, splits, list(with_matching_stacks(models))))
    _require_matches(command, parts, studies)
    return [study for study in studies if study.models]


def require_metrics_and_baseline(
    studies: Sequence[Study], metrics: Sequence[str], baseline: str | None
) -> None:
    """A mistyped name would spoil the table, so it is refused before the work and not after."""
    require_metrics(metrics, {study.data.task for study in studies})
    models = dict.fromkeys(variants.entry.name for study in studies for variants in study.models)
    if baseline and baseline not in models:
        raise unknown("baseline", baseline, models)


def _timed(reader: Callable[[DataSpec], Dataset], spec: DataSpec) -> tuple[Dataset, float]:
    start = perf_counter()
    return reader(spec), perf_counter() - start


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
