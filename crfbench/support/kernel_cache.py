"""Machine code on disk, in place of numba's own cache.

numba's cache sees an edit only to a kernel's own file, and needs a writable install or home. It also numbers
a kernel's signatures in a shared index, so two processes that compile at once can swap their code. Here each
signature is one file, named by a hash of all that its code depends on.

numba's public hook, `NUMBA_CACHE_LOCATOR_CLASSES`, would keep that index, and would apply to every other
library in the process. So this module uses numba's internals. Where a release has changed them, kernels are
compiled afresh in each process.
"""

import ast
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature

from crfbench.errors import UserError
from crfbench.support.files import writable_cache, write_atomically
from crfbench.support.hashing import hash_bytes

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_ArgumentTypes = tuple[numba.types.Type, ...]


def _skipped_if_numba_differs(
    method: Callable[_Parameters, _Result],
) -> Callable[_Parameters, _Result | None]:
    """Return None, which numba takes for a cache miss, if one of its internal names or signatures has changed."""

    @wraps(method)
    def guarded(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result | None:
        try:
            return method(*args, **kwargs)
        except (AttributeError, TypeError):
            return None

    return guarded


class KernelCache(NullCache):
    """The cache of one function. numba calls `load_overload` before it compiles, and `save_overload` after."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        # The sources are read now, as the files may change under a process that has imported them.
        # This module is among them because it decides the format of the cached files.
        modules = _imported_by(function.__module__) | {__name__}
        self.sources = [_source(module) for module in sorted(modules)]

    @_skipped_if_numba_differs
    def load_overload(self, signature: _ArgumentTypes, context: BaseContext) -> CompileResult | None:
        file = self._file(signature, context.codegen())
        if file is None:
            return None
        try:
            parts = pickle.loads(file.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Loaded code needs only numba's runtime. The rest of the compiler would take long to import.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *parts)

    @_skipped_if_numba_differs
    def save_overload(self, signature: _ArgumentTypes, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses that are valid in this process only.
            return
        file = self._file(signature, compiled.codegen)
        if file is not None:
            with suppress(UserError):  # A full disk only means compiling again.
                write_atomically(file, dumps(compiled._reduce()))

    def _file(self, signature: _ArgumentTypes, codegen: Codegen) -> Path | None:
        """Where this signature's code is kept, or None if no folder is writable."""
        folder = os.environ.get("NUMBA_CACHE_DIR") or writable_cache()
        if not folder:
            return None
        function = self.function
        argument_types, _ = normalize_signature(signature)
        type_names = [kind.name for kind in argument_types]
        identity = (function.__module__, function.__qualname__, function.__code__.co_firstlineno, type_names)
        machine = (sys.version, numba.__version__, np.__version__, codegen.magic_tuple())
        closure = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        key = hash_bytes([repr((identity, machine)).encode(), *closure, *self.sources])
        return Path(folder, "kernels", f"{function.__name__}.{key}")


@cache
def _imported_by(module: str) -> set[str]:
    """`module` and those of its package that it imports, however indirectly. numba may inline from any."""
    package = _package_of(module)
    found = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in found or name not in sys.modules:
            continue
        found.add(name)
        waiting += [other for other in _imports(name) if _package_of(other) == package]
    return found


def _package_of(module: str) -> str:
    return module.partition(".")[0]


@cache
def _imports(module: str) -> list[str]:
    """The names that a module imports at its top level."""
    statements = ast.parse(_source(module)).body
    return [name for statement in statements for name in _imported_names(statement)]


def _imported_names(statement: ast.stmt) -> Iterator[str]:
    """What a statement imports. In `from a import b`, b may be a module too."""
    match statement:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=str(parent), names=names):
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in names)


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()
