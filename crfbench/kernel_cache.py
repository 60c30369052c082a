"""Machine code on disk, in place of numba's own cache.

That one sees an edit only to a kernel's own file, and needs a writable install or home. It also numbers a
kernel's signatures in a shared index, so two processes that compile at once can swap their code. Here each
signature is one file, named by all that its code depends on.
"""

import ast
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature

from crfbench.caches import writable_cache
from crfbench.errors import UserError
from crfbench.files import write_atomically
from crfbench.hashing import hash_bytes


class KernelCache(NullCache):
    def __init__(self, function: Any) -> None:
        self.function = function
        # Read now, as the files may change under a process that has imported them.
        self.sources = [_source(module) for module in sorted(_imported_by(function.__module__))]

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (file := self._file(signature, context.codegen())) is None:
            return None
        try:
            parts = pickle.loads(file.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        rtsys.initialize(
            context
        )  # All that loaded code needs. The rest of the compiler takes long to import.
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        holds_addresses = compiled.library.has_dynamic_globals
        if not holds_addresses and (file := self._file(signature, compiled.codegen)):
            with suppress(UserError):  # A full disk only means compiling again.
                write_atomically(file, dumps(compiled._reduce()))

    def _file(self, signature: Any, codegen: Any) -> Path | None:
        if not (folder := os.environ.get("NUMBA_CACHE_DIR") or writable_cache()):
            return None
        function = self.function
        arguments = [kind.name for kind in normalize_signature(signature)[0]]
        identity = function.__module__, function.__qualname__, function.__code__.co_firstlineno, arguments
        machine = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        enclosed = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        key = hash_bytes([repr((identity, machine)).encode(), *enclosed, *self.sources])
        return Path(folder, "kernels", f"{function.__name__}.{key}")


@cache
def _imported_by(module: str) -> set[str]:
    """`module` and those of its package that it imports, however indirectly. numba may inline from any."""
    package, found, waiting = module.partition(".")[0], set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found and name in sys.modules:
            found.add(name)
            waiting += [other for other in _imports(name) if other.partition(".")[0] == package]
    return found


@cache
def _imports(module: str) -> list[str]:
    return [name for statement in ast.parse(_source(module)).body for name in _names(statement)]


def _names(statement: ast.stmt) -> Iterator[str]:
    """What a statement imports. In `from a import b`, b may be a module too."""
    match statement:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=str(parent), names=names):
            yield from (parent, *(f"{parent}.{alias.name}" for alias in names))


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()
