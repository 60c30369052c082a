"""Which models an experiment runs, with which settings and on which kind of split. Needs no data."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from crfbench.errors import UserError, unknown
from crfbench.plugins.loading import short_name
from crfbench.registry import TASKS, ModelEntry, model_entry
from crfbench.spec import DataChoice, Experiment, ModelChoice, ModelSpec, Overrides, SplitSpec, TaskName
from crfbench.support.limits import MAX_GRID

SPLIT_KEYS = set(SplitSpec.model_fields)


@dataclass(frozen=True)
class Part:
    """An experiment, and a context that adds to an error the place where the experiment was written."""

    experiment: Experiment
    locating: Callable[[], AbstractContextManager[None]] = nullcontext


@dataclass(frozen=True)
class Variants:
    """One model on one data set: the settings that were fixed, and those that a grid varies."""

    entry: ModelEntry
    dataset: str
    fixed: dict[str, Any]
    grid: dict[str, list[Any]]

    def spec(self, point: dict[str, Any]) -> ModelSpec:
        return ModelSpec(name=self.entry.name, params=self.entry.params(self.dataset, self.fixed | point))

    def specs(self) -> list[ModelSpec]:
        """One for each point of the grid."""
        if (size := math.prod(map(len, self.grid.values()))) > MAX_GRID:
            raise UserError(
                f"The grid of {self.entry.name} has {size:,} points, and the limit is {MAX_GRID:,}. "
                "Search it with `sweep --trials`."
            )
        points = itertools.product(*self.grid.values())
        return [self.spec(dict(zip(self.grid, point, strict=True))) for point in points]


def variants_of(
    experiment: Experiment, data: DataChoice, task: TaskName, dataset: str, command: Overrides
) -> Iterator[Variants]:
    """The narrower choice wins: a model's over its data set's over the experiment's. `command` wins over all."""
    standard = [ModelChoice(name=entry.name) for entry in TASKS[task].models if entry.runs_by_default]
    for choice in experiment.models or standard:
        entry = model_entry(task, choice.name)
        require_known_keys(choice, [entry])
        fixed: dict[str, Any] = {}
        grid: dict[str, list[Any]] = {}
        for layer in (experiment, data, choice, command):
            if both := layer.set.keys() & layer.grid.keys():
                raise UserError(f"'{min(both)}' is both set and in the grid. Keep one.", about=min(both))
            for key in sorted([*layer.set, *layer.grid], key=lambda key: "." in key):
                setting = setting_for(key, entry)
                if setting is not None and key in layer.set:
                    fixed[setting] = layer.set[key]
                    grid.pop(setting, None)
                elif setting is not None:
                    grid[setting] = layer.grid[key]
                    fixed.pop(setting, None)
        yield Variants(entry, dataset, fixed, grid)


def check_models(
    experiment: Experiment, choice: DataChoice, task: TaskName, dataset: str
) -> list[ModelEntry]:
    """Validate every model and setting that the experiment gives one of its data sets."""
    models = list(variants_of(experiment, choice, task, dataset, Overrides()))
    for variants in models:
        variants.specs()
    entries = [variants.entry for variants in models]
    require_known_keys(choice, entries)
    return entries


def setting_for(key: str, entry: ModelEntry) -> str | None:
    """The setting of this model that `setting` or `model.setting` names, if any."""
    model, _, setting = key.rpartition(".")
    return setting if _addresses(model, entry) and setting in entry.settings.model_fields else None


def _addresses(model: str, entry: ModelEntry) -> bool:
    """A plug-in answers to its class's name too."""
    return short_name(model) in ("", entry.name, entry.name.rpartition(":")[2])


def require_known_keys(overrides: Overrides, entries: Sequence[ModelEntry]) -> None:
    """A key that no model has is a mistake, never something to ignore."""
    for key in (*overrides.set, *overrides.grid):
        if any(setting_for(key, entry) for entry in entries):
            continue
        model, _, setting = key.rpartition(".")
        owners = {entry.name: entry for entry in entries if _addresses(model, entry)}
        if not owners:
            names = ", ".join(dict.fromkeys(entry.name for entry in entries))
            raise UserError(f"'{key}' is for {model}, which is not among the models here: {names}.", key)
        known = dict.fromkeys(name for entry in owners.values() for name in entry.settings.model_fields)
        kind = f"{next(iter(owners))} setting" if len(owners) == 1 else "setting"
        raise UserError(str(unknown(kind, setting, known)), about=key)


def layered_split(layers: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Later keys replace earlier ones, and a change of split leaves the earlier split's options behind."""
    options: dict[str, Any] = {}
    for layer in layers:
        is_same = layer.get("split", options.get("split")) == options.get("split")
        options = options | layer if is_same else layer
    return options
