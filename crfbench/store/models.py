"""A saved model: one zip file of JSON, safetensors and skops, none of which can hold code."""

import io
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
from crfbench.files import write_atomically
from crfbench.limits import require_memory
from crfbench.schema import Schema
from crfbench.spec import DataSpec, Spec, explain
from crfbench.store.records import Record, on_newer_format

FORMAT: Final = 1

_MANIFEST = "model.json"
_ARRAYS = "context.safetensors"
_WEIGHTS = "weights.safetensors"
_OBJECT = "model.skops"
_TRUSTED_HOMES = ("crfbench.baselines.", "crfbench.gcrf.", "sklearn.")


class Manifest(Spec):
    """What a model is, and what it learned from.

    Attributes:
        record: the run that made it.
        data: where its data lay.
        columns: how that data's columns became features and targets.
        inputs_hash: of the features and edges alone, to know that data again when it comes with no labels.
        portable: whether it can predict on other rows or another graph.
        plugins: the digest of each plug-in that it needs.
    """

    format: Literal[1]
    record: Record
    data: DataSpec
    columns: Schema
    inputs_hash: str
    portable: bool
    plugins: dict[str, str]


@dataclass(frozen=True)
class Archive:
    """A saved model before it is brought to life.

    Attributes:
        context: its split, and made-up inputs with its predictions for them.
        weights: the arrays of a model that is saved as such, and else None.
        estimator: the skops file of any other.
    """

    manifest: Manifest
    context: dict[str, np.ndarray]
    weights: dict[str, np.ndarray] | None = None
    estimator: bytes = b""


def write_archive(path: Path, archive: Archive) -> None:
    members = {
        _MANIFEST: archive.manifest.model_dump_json(indent=2).encode(),
        _ARRAYS: _packed(archive.context),
    }
    if archive.weights is None:
        members[_OBJECT] = archive.estimator
    else:
        members[_WEIGHTS] = _packed(archive.weights)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, member in members.items():
            file.writestr(name, member)
    write_atomically(path, content.getvalue())


def read_archive(path: Path) -> Archive:
    if not path.is_file():
        raise UserError(f"There is no saved model {path}. `crfbench train` makes one.")
    try:
        with zipfile.ZipFile(path) as file:
            require_memory(3 * sum(member.file_size for member in file.infolist()), f"Opening {path}")
            manifest = Manifest.model_validate_json(file.read(_MANIFEST))
            context = safetensors.load(file.read(_ARRAYS))
            if _WEIGHTS in file.namelist():
                return Archive(manifest, context, weights=safetensors.load(file.read(_WEIGHTS)))
            return Archive(manifest, context, estimator=file.read(_OBJECT))
    except UserError:
        raise
    except ValidationError as error:
        if advice := on_newer_format(error, FORMAT):
            raise UserError(f"{path} {advice}") from None
        raise UserError(f"{path} is damaged. {explain(error.errors()[0])}") from None
    except Exception as error:  # zipfile, zlib and safetensors each have their own for a broken file
        raise UserError(f"{path} is cut short, damaged, or not a saved model: {error}.") from error


def dump_estimator(model: object) -> bytes:
    import skops.io

    try:
        return skops.io.dumps(model)
    except Exception as error:
        raise UserError(f"This model cannot be saved without pickle: {error}") from error


def load_estimator(content: bytes, modules: set[str]) -> Any:
    """Rebuild objects of crfbench's and scikit-learn's model classes, and of the classes in `modules`."""
    import skops.io

    asked = skops.io.get_untrusted_types(data=content)
    homes = (*_TRUSTED_HOMES, *(f"{module}." for module in modules))
    if refused := [name for name in asked if not (name.startswith(homes) and _is_defined_there(name))]:
        raise UserError(
            f"it holds {refused[0]}, which is not a class of crfbench, scikit-learn or its plug-in."
        )
    return skops.io.loads(content, trusted=asked)


def _is_defined_there(name: str) -> bool:
    """A function, or a class that a trusted module only imports, could be anything."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module) or import_module(module), attribute, None)
    return isinstance(found, type) and found.__module__ == module


def _packed(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.save({name: np.array(array, order="C") for name, array in arrays.items()})
