"""A saved model: one zip file of JSON and safetensors, and of skops for a plug-in. None of them can hold code."""

import io
import json
import sys
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
from pydantic import ValidationError
from safetensors import numpy as safetensors

from crfbench.errors import UserError
from crfbench.schema import Schema
from crfbench.spec import DataSpec, Spec, explain
from crfbench.store.records import Record, on_newer_format
from crfbench.support.files import write_atomically
from crfbench.support.limits import require_memory
from crfbench.support.state import State

FORMAT: Final = 2

_MANIFEST = "model.json"
_CONTEXT = "context.safetensors"
_STATE = "state.json"
_WEIGHTS = "weights.safetensors"
_FORMAT_1_OBJECTS = "model.skops"
_REQUIRED_CONTEXT = ("train", "validation", "test", "probe", "answers")
_TRUSTED_PACKAGES = ("crfbench.baselines.", "crfbench.gcrf.", "crfbench.stacking.", "sklearn.")
"""A plug-in may hold estimators of these, beside its own classes."""


class Manifest(Spec):
    """What a model is, and what it learned from.

    Attributes:
        record: the run that made it.
        data: where its data lay.
        in_memory: the keys of `data` that stood for a DataFrame or a PyG `Data`, and so name no file.
        columns: how that data's columns became features and targets.
        inputs_hash: of the features and edges alone, to know that data again when it comes with no labels.
        portable: whether it can predict on other rows or another graph.
        plugins: the digest of each plug-in that it needs.
    """

    format: Literal[1, 2]
    record: Record
    data: DataSpec
    in_memory: tuple[str, ...] = ()
    columns: Schema
    inputs_hash: str
    portable: bool
    plugins: dict[str, str]


@dataclass(frozen=True)
class Archive:
    """The contents of a saved model.

    Attributes:
        context: its split, and made-up inputs with its predictions for them.
        state: what it learned.
    """

    manifest: Manifest
    context: dict[str, np.ndarray]
    state: State


def write_archive(path: Path, archive: Archive) -> None:
    arrays: dict[str, np.ndarray] = {}
    plugin_files: dict[str, bytes] = {}
    outline = _outline(archive.state, "", arrays, plugin_files)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr(_MANIFEST, archive.manifest.model_dump_json(indent=2))
        file.writestr(_CONTEXT, _packed(archive.context))
        file.writestr(_STATE, json.dumps(outline, indent=2))
        file.writestr(_WEIGHTS, _packed(arrays))
        for name, member in plugin_files.items():
            file.writestr(name, member)
    write_atomically(path, content.getvalue())


def read_archive(path: Path) -> Archive:
    if not path.is_file():
        raise UserError(f"There is no saved model {path}. `crfbench train` makes one.")
    try:
        with zipfile.ZipFile(path) as file:
            require_memory(3 * sum(member.file_size for member in file.infolist()), f"Opening {path}")
            manifest = Manifest.model_validate_json(file.read(_MANIFEST))
            return Archive(manifest, _read_context(file, manifest), _read_state(file, manifest))
    except UserError:
        raise
    except ValidationError as error:
        if advice := on_newer_format(error, FORMAT):
            raise UserError(f"{path} {advice}") from None
        raise UserError(f"{path} is damaged. {explain(error.errors()[0])}") from None
    except Exception as error:  # zipfile, zlib and safetensors each have their own for a broken file
        raise UserError(f"{path} is cut short, damaged, or not a saved model: {error}.") from error


def _read_context(file: zipfile.ZipFile, manifest: Manifest) -> dict[str, np.ndarray]:
    context = safetensors.load(file.read(_CONTEXT))
    for name in _REQUIRED_CONTEXT:
        if name not in context:
            raise ValueError(f"{_CONTEXT} has no array '{name}'")
    if context["probe"].shape[1:] != (manifest.columns.width,):
        raise ValueError(f"its made-up rows do not have {manifest.columns.width:,} features")
    return context


def _read_state(file: zipfile.ZipFile, manifest: Manifest) -> State:
    if manifest.format == 1 and _FORMAT_1_OBJECTS in file.namelist():
        from crfbench.store.format1 import migrate

        return migrate(file.read(_FORMAT_1_OBJECTS))
    arrays = safetensors.load(file.read(_WEIGHTS))
    if manifest.format == 1:
        return arrays

    def resolve(entry: dict[str, Any]) -> object:
        if "$array" in entry:
            if entry["$array"] not in arrays:
                raise ValueError(f"{_WEIGHTS} has no array '{entry['$array']}'")
            return arrays[entry["$array"]]
        return file.read(entry["$plugin"]) if "$plugin" in entry else entry

    return json.loads(file.read(_STATE), object_hook=resolve)


def _outline(
    value: object, name: str, arrays: dict[str, np.ndarray], plugin_files: dict[str, bytes]
) -> object:
    """The state for JSON. Each array and each plug-in's estimator is set aside, and a reference takes its place."""
    prefix = f"{name}." if name else ""
    match value:
        case np.ndarray():
            arrays[name] = value
            return {"$array": name}
        case bytes():
            plugin_files[f"{name}.skops"] = value
            return {"$plugin": f"{name}.skops"}
        case dict():
            return {key: _outline(part, prefix + key, arrays, plugin_files) for key, part in value.items()}
        case list():
            return [_outline(part, f"{prefix}{i}", arrays, plugin_files) for i, part in enumerate(value)]
    return value


def dump_plugin(estimator: object) -> bytes:
    import skops.io

    try:
        return skops.io.dumps(estimator)
    except Exception as error:
        raise UserError(f"This model cannot be saved without pickle: {error}") from error


def load_plugin(content: bytes, packages: set[str]) -> object:
    """Rebuild a plug-in's estimator, from classes of scikit-learn, of crfbench and of its own `packages`."""
    import skops.io

    asked = skops.io.get_untrusted_types(data=content)
    trusted = (*_TRUSTED_PACKAGES, *(f"{package}." for package in packages))
    for name in asked:
        if not (name.startswith(trusted) and _is_defined_there(name)):
            raise UserError(
                f"it holds {name}, which is not a class of crfbench, scikit-learn or its plug-in."
            )
    return skops.io.loads(content, trusted=asked)


def _is_defined_there(name: str) -> bool:
    """A function, or a class that a trusted module only imports, could be anything."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module) or import_module(module), attribute, None)
    return isinstance(found, type) and found.__module__ == module


def _packed(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
