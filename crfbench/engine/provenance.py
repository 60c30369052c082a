"""The code, libraries and machine behind a result."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from crfbench.errors import UserError
from crfbench.registry import TASKS
from crfbench.spec import TaskName
from crfbench.support.files import writable_cache, write_atomically
from crfbench.support.hashing import hash_bytes, hash_code, hash_json

_PACKAGE = Path(__file__).parent.parent
_DECIDES_NO_RESULT = (
    "__main__",
    "analysis",
    "api",
    "cli",
    "engine.executors",
    "engine.planning.request",
    "engine.planning.suites",
    "engine.planning.yaml_tree",
    "report",
    "store.folder",
    "support.spelling",
)
"""The modules and packages that only take orders, hand out jobs, or file and show results."""


def modules_of(task: TaskName) -> dict[str, Path]:
    """The code that can change this task's results, by name. A module counts unless it is listed as not."""
    left_out = tuple(f"{name}." for name in (*_DECIDES_NO_RESULT, *TASKS[task].unused_modules))
    modules = {}
    for file in _PACKAGE.rglob("*.py"):
        parts = file.relative_to(_PACKAGE).with_suffix("").parts
        name = ".".join(parts)
        is_importable = all(part.isidentifier() for part in parts)  # An editor's lock file is not.
        if is_importable and not f"{name}.".startswith(left_out):
            modules[name] = file
    return modules


@cache
def code_hash(task: TaskName) -> str:
    """A hash of `modules_of(task)`. Parsing them takes half a second, so it is kept until their bytes change."""
    sources = {name: file.read_bytes() for name, file in modules_of(task).items()}
    key = hash_json({name: hash_bytes([source]) for name, source in sources.items()})
    folder = writable_cache()
    with suppress(OSError):
        if folder and (kept := (folder / "code" / key).read_text("ascii")):
            return kept
    digest = hash_json({name: hash_code(source) for name, source in sources.items()})
    if folder:
        with suppress(UserError):  # A full disk only means parsing again.
            write_atomically(folder / "code" / key, digest)
    return digest


@cache
def library_versions(task: TaskName) -> dict[str, str]:
    return {name: version(name) for name in TASKS[task].libraries}


@cache
def hardware(device: str = "cpu") -> str:
    """This machine, with the card if `device` is one."""
    if device != "cpu":
        card = resolve_name("crfbench.gnn.device:card_name")(device)
        return f"{hardware()}, {card}"
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", listing.read_text("utf-8")) if listing.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}"
