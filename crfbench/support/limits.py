"""Refusing work that cannot fit, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from crfbench.errors import UserError

MAX_FILE_BYTES = 16_000_000_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 200_000
MAX_CLASSES = 10_000
MAX_OUTPUTS = 100_000
MAX_DENSE_OUTPUTS = 10_000
MAX_FEW_LABELS = 1_000
MAX_LEVELS = 1_000
MAX_NODES = 100_000_000
MAX_EDGES = 1_000_000_000
MAX_KNN_ROWS = 100_000
MAX_GRID = 10_000
MAX_RUNS = 1_000_000
MAX_YAML_BYTES = 2_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000

WIDE_OUTPUTS = 2_000
"""A table with more outputs than this is wide: its structure stays sparse."""

SKETCH = 64
"""The forest of a wide table chooses its splits on this many random combinations of the outputs."""

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")
_CGROUP_NAMES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For versions 2 and 1, by controller: the files of the limit and the usage, and the prefix in `memory.stat`."""


def why_not_learned(outputs: int, structured: bool) -> str | None:
    """A learned graph joins all pairs, so one would undo what a sparse structure saves. None where it is learned."""
    if structured and outputs > WIDE_OUTPUTS:
        return f"With over {WIDE_OUTPUTS:,} outputs, the structure is the only graph: none is learned."
    if outputs > MAX_DENSE_OUTPUTS:
        return f"With over {MAX_DENSE_OUTPUTS:,} outputs, no graph is learned. Give a structure."
    return None


def memory_available() -> int:
    """The bytes that are free on the machine, or under a container's limit if those are fewer."""
    memory = psutil.virtual_memory()
    free = memory.available
    for folder, (limit_file, usage_file, prefix) in _cgroups():
        with suppress(OSError, KeyError, ValueError):  # A container hides its parents, and "max" is no limit.
            if (limit := int((folder / limit_file).read_bytes())) < memory.total:
                figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                # Cached files count as used, but give way when memory is needed.
                cached = int(figures[f"{prefix}active_file"]) + int(figures[f"{prefix}inactive_file"])
                free = min(free, limit - int((folder / usage_file).read_bytes()) + cached)
    return max(0, free)


def _cgroups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """This process's control groups and their parents, by which Docker, systemd and Slurm limit memory."""
    with suppress(OSError):  # Only Linux has them.
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_NAMES:
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    yield _CGROUP_MOUNT / controller / group, _CGROUP_NAMES[controller]


def require_memory(needed: float, what: str, mend: str = "Use smaller data or a larger machine.") -> None:
    if needed > (available := memory_available()):
        raise UserError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. {mend}"
        )


def require_within(limit: int, count: int, things: str, owner: object, mend: str) -> None:
    if count > limit:
        raise UserError(f"{owner} has {count:,} {things}, and the limit is {limit:,}. {mend}")


def require_few_labels(model: str, labels: int) -> None:
    """For a model that fits label by label, or whose time grows with their square."""
    mend = "Use stack or gcrfbc-nb, or fewer labels."
    require_within(MAX_FEW_LABELS, labels, "labels", f"The table for {model}", mend)


def require_room(size: int, file: object, growth: float) -> None:
    """Refuse a file of `size` bytes, unpacked, if it is over the limit or would outgrow the memory."""
    require_within(MAX_FILE_BYTES, size, "bytes", file, "Use a sample of it.")
    require_memory(growth * size, f"Reading {file}")
