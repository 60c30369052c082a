"""The plug-ins that an experiment names, as models or as base predictors."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from crfbench.errors import UserError
from crfbench.plugins import loading as plugins
from crfbench.registry import TASKS
from crfbench.spec import Experiment, ModelChoice, Overrides

AnyOverrides = TypeVar("AnyOverrides", bound=Overrides)

_BUILT_IN = {entry.name for task in TASKS.values() for entry in task.models}


def with_plugins_loaded(experiment: Experiment, seen: dict[str, plugins.Plugin]) -> Experiment:
    """Load each plug-in, and call it by its short name. `seen` gathers those of one command."""

    def load(reference: str) -> str:
        plugin = plugins.register(reference)
        if seen.setdefault(plugin.name, plugin) != plugin:
            raise UserError(f"Two different files are both {plugin.name}. Rename one.", reference)
        return plugin.name

    return _rewritten(experiment, load)


def with_plugins_in(experiment: Experiment, folder: Path) -> Experiment:
    """The same experiment, with the plug-ins' relative paths starting from `folder`."""
    return _rewritten(
        experiment, lambda text: str(folder / Path(text).expanduser()) if ".py:" in text else text
    )


def references_in(experiment: Experiment) -> list[str]:
    found: list[str] = []

    def note(reference: str) -> str:
        found.append(reference)
        return reference

    _rewritten(experiment, note)
    return found


def plugin_names(model: str, params: Mapping[str, Any]) -> list[str]:
    listed = params.get("estimators") if model in _BUILT_IN else None
    return [name for name in (model, *(listed or ())) if name not in _BUILT_IN]


def _rewritten(choice: AnyOverrides, change: Callable[[str], str]) -> AnyOverrides:
    """A copy in which every reference to a plug-in, at any depth, has gone through `change`."""

    def one(name: str) -> str:
        return change(name) if name not in _BUILT_IN and plugins.is_reference(name) else name

    def several(value: Any) -> Any:
        """Names in a list, or in a text that joins them with `,` or `+`."""
        if isinstance(value, str):
            return re.sub(r"[^,+]+", lambda found: one(found[0].strip()), value)
        return [several(item) for item in value] if isinstance(value, list | tuple) else value

    def settings(values: dict[str, Any]) -> dict[str, Any]:
        return {key: several(value) if key.endswith("estimators") else value for key, value in values.items()}

    update: dict[str, Any] = {"set": settings(choice.set), "grid": settings(choice.grid)}
    if isinstance(choice, ModelChoice):
        update["name"] = one(choice.name)
    if isinstance(choice, Experiment):
        update["data"] = [_rewritten(each, change) for each in choice.data]
        update["models"] = [_rewritten(each, change) for each in choice.models]
    return choice.model_copy(update=update)
