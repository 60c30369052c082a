"""A plug-in as an entry of the registry, whose settings are the keyword defaults of its constructor."""

import ast
import inspect
import json
from functools import cache, partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model

from crfbench.errors import UserError
from crfbench.plugins.loading import class_of, require_estimator
from crfbench.registry.entry import ModelEntry
from crfbench.registry.node import NETWORK_MEMORY
from crfbench.registry.tables import behind_classifier
from crfbench.settings import Settings
from crfbench.settings.networks import NetworkSettings
from crfbench.spec import TaskName

_NODE_ESTIMATOR = "crfbench.plugins.estimators:NodeEstimator"
_TABLE_ESTIMATOR = "crfbench.baselines.plain:PlainModel"
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _is_network(model: type) -> bool:
    return any(base.__module__ == "torch.nn.modules.module" for base in model.__mro__)


def entry_of(name: str, task: TaskName) -> ModelEntry:
    """The entry of a plug-in that has been loaded."""
    model = class_of(name)
    summary = (model.__doc__ or "A plug-in").strip().partition("\n")[0]
    arguments = {"name": name}
    if _is_network(model):
        if task != "node":
            raise UserError(f"{name} is a torch module, which needs a graph. Give --edges or --knn.", name)
        settings = settings_of(model, NetworkSettings)
        return ModelEntry(
            name,
            summary,
            "crfbench.plugins.networks:PluginNetwork",
            settings,
            arguments=arguments,
            memory=NETWORK_MEMORY,
        )
    require_estimator(name, classifies=task in ("node", "multilabel"))
    implementation = _NODE_ESTIMATOR if task == "node" else _TABLE_ESTIMATOR
    entry = ModelEntry(name, summary, implementation, settings_of(model, Settings), arguments=arguments)
    return behind_classifier(entry) if task == "hybrid" else entry


def keywords_of(model: type) -> dict[str, Any]:
    """The defaults that a record can hold. The others are left to the constructor."""
    parameters = inspect.signature(model).parameters.values()
    return {
        p.name: p.default
        for p in parameters
        if _is_plain(p.default) and not hasattr(Settings, p.name) and p.name[0] != "_"
    }


@cache
def settings_of(model: type, base: type[Settings]) -> type[Settings]:
    fields: dict[str, Any] = {
        name: (
            Annotated[Any, BeforeValidator(partial(_like, default))],
            Field(default, description="The plug-in's own"),
        )
        for name, default in keywords_of(model).items()
    }
    return create_model(f"{model.__name__}Settings", __base__=base, **fields)


def _is_plain(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _like(default: Any, value: Any) -> Any:
    """Typed text as the Python literal that it spells, if it spells one, and of the default's kind."""
    if isinstance(value, str) and not (isinstance(default, str) and value == "none"):
        try:
            value = _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
        except (ValueError, SyntaxError):
            value = value.strip()
    if not _is_plain(value):
        raise ValueError("it must be a number, a word, true, false, none or a list of these")
    if type(default) in (int, float, bool) and isinstance(value, str):
        raise ValueError(f"it must be like its default, {default}")
    if isinstance(default, tuple) and isinstance(value, list):
        return tuple(value)
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    return float(value) if type(default) is float and type(value) is int else value
