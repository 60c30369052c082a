"""Users' own model classes: found, fingerprinted, and loaded again in any process.

A plug-in is named `file.py:Class`, `package.module:Class`, or by an entry point of `crfbench.models`.
Like the modules that hold them, plug-ins are known by name to the whole process once loaded.
"""

import ast
import importlib
import linecache
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

from crfbench.errors import UserError, unknown
from crfbench.support.hashing import hash_bytes, hash_code, hash_json

_GROUP = "crfbench.models"


@dataclass(frozen=True)
class Plugin:
    """What another process needs to load the class. A file's text travels with it.

    Attributes:
        digest: a hash of its code and of the code beside it that it imports, without comments and docstrings.
    """

    name: str
    module: str
    attribute: str
    digest: str
    file: Path | None = None
    text: str = field(default="", repr=False)


_LOADED: dict[str, tuple[Plugin, type]] = {}


@cache
def advertised() -> dict[str, str]:
    """The entry points of installed packages, each with its `module:Class`."""
    return {point.name: point.value for point in entry_points(group=_GROUP)}


def is_reference(text: str) -> bool:
    return ":" in text or text in advertised()


def short_name(reference: str) -> str:
    """A file's plug-in has one name, from whichever folder it is reached."""
    place, _, attribute = reference.rpartition(":")
    return f"{Path(place).name}:{attribute}" if place.endswith(".py") else reference


def is_loaded(name: str) -> bool:
    return name in _LOADED


def plugin_of(name: str) -> Plugin:
    return _LOADED[name][0]


def class_of(name: str) -> type:
    return _LOADED[name][1]


def require_estimator(name: str, classifies: bool) -> None:
    model = class_of(name)
    if not all(hasattr(model, method) for method in ("fit", "get_params")):
        raise UserError(f"{name} is neither a torch.nn.Module nor a scikit-learn estimator.", name)
    scores = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
    if classifies and not scores:
        raise UserError(
            f"{name} has no predict_proba or decision_function, which classification needs.", name
        )
    if not classifies and any(base.__name__ == "ClassifierMixin" for base in model.__mro__):
        raise UserError(f"{name} is a classifier, and these targets are real numbers.", name)


def source_files(reference: str) -> list[Path]:
    """The files that hold a plug-in's code, found without running it."""
    place = advertised().get(reference, reference).rpartition(":")[0]
    with suppress(OSError, SyntaxError, ValueError):  # `register` explains a plug-in that cannot be loaded
        if place.endswith(".py"):
            file = Path(place).expanduser().resolve()
            return _local_imports(file, file.parent)
        top_level = find_spec(place.partition(".")[0])
        if top_level and top_level.submodule_search_locations:
            return [
                file for folder in top_level.submodule_search_locations for file in Path(folder).rglob("*.py")
            ]
        if top_level and top_level.origin:
            return _local_imports(Path(top_level.origin), Path(top_level.origin).parent)
    return []


def register(reference: str) -> Plugin:
    """Read a plug-in as it stands now, and load it."""
    if (known := _LOADED.get(reference)) and known[0].module == "__main__":
        return known[0]
    place, _, attribute = advertised().get(reference, reference).rpartition(":")
    try:
        if place.endswith(".py"):
            file = Path(place).expanduser().resolve()
            if not file.is_file():
                raise UserError(f"There is no file {place}, which {reference} names.")
            text = decode_source(file.read_bytes())
            digest = _hash_files(_local_imports(file, file.parent))
            plugin = Plugin(
                short_name(reference), f"crfbench_plugin_{file.stem}", attribute, digest, file, text
            )
        else:
            plugin = Plugin(reference, place, attribute, _digest(importlib.import_module(place)))
        install(plugin)
    except UserError as error:
        raise UserError(str(error), about=reference) from error
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot load {reference}: {_explain(error, place)}", about=reference) from error
    return plugin


def register_class(model: type) -> Plugin:
    """A class that the caller already holds. One whose source cannot be read never reuses a record."""
    name = f"{model.__module__}:{model.__qualname__}"
    plugin = Plugin(name, model.__module__, model.__qualname__, _digest(sys.modules[model.__module__]))
    _LOADED[name] = plugin, model
    return plugin


def install(plugin: Plugin) -> None:
    if plugin.name in _LOADED and _LOADED[plugin.name][0] == plugin:
        return
    module = _execute(plugin, plugin.file) if plugin.file else importlib.import_module(plugin.module)
    found = getattr(module, plugin.attribute, None)
    if not isinstance(found, type):
        classes = (name for name, value in vars(module).items() if isinstance(value, type))
        raise unknown(
            f"class in {plugin.name.rpartition(':')[0] or plugin.module}:", plugin.attribute, classes
        )
    _LOADED[plugin.name] = plugin, found


def _execute(plugin: Plugin, file: Path) -> ModuleType:
    module = sys.modules.get(plugin.module)
    if module and vars(module).get("__digest__") == plugin.digest:
        return module
    module = sys.modules[plugin.module] = ModuleType(plugin.module)
    module.__file__ = str(file)
    # PyG reads a layer's source, and a worker on another machine has no such file.
    linecache.cache[str(file)] = len(plugin.text), None, plugin.text.splitlines(keepends=True), str(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(plugin.text, file, "exec"), vars(module))
    vars(module)["__digest__"] = plugin.digest
    return module


def _digest(module: ModuleType) -> str:
    """A library is known by its version and the one module; the user's own code by all that it imports."""
    file = Path(getattr(module, "__file__", None) or "")
    if not file.is_file():
        return uuid.uuid4().hex
    if {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    ):
        version = getattr(sys.modules[module.__name__.partition(".")[0]], "__version__", "")
        return hash_bytes([file.read_bytes(), str(version).encode()])
    root = file.parents[module.__name__.count(".") + (file.stem == "__init__")]
    package = (root / module.__name__.partition(".")[0]).rglob("*.py")
    return _hash_files(sorted({*_local_imports(file, root), *package}))


def _hash_files(files: list[Path]) -> str:
    return hash_json([hash_code(file.read_bytes()) for file in files])


def _local_imports(file: Path, root: Path) -> list[Path]:
    """`file`, and the modules and packages in `root` that it imports, directly or not."""
    files, names = [file], {file.stem, "crfbench"}
    for each in files:
        for name in sorted(set(_imported_names(each)) - names):
            names.add(name)
            files += filter(Path.is_file, [root / f"{name}.py", *sorted((root / name).rglob("*.py"))])
    return files


def _imported_names(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _explain(error: BaseException, place: str) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).name == Path(place).name
    ]
    line = f" (line {frames[-1].lineno})" if frames else ""
    if isinstance(error, SystemExit):
        return f"it calls sys.exit as it is imported{line}. Put that under `if __name__ == '__main__':`."
    return f"{type(error).__name__}: {error}{line}"
