"""Refusing work that cannot fit, before it starts."""

import psutil

from crfbench.errors import UserError

MAX_FILE_BYTES = 16_000_000_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 200_000
MAX_OUTPUTS = 10_000
MAX_DENSE_OUTPUTS = 10_000
MAX_LEVELS = 1_000
MAX_NODES = 100_000_000
MAX_EDGES = 1_000_000_000
MAX_KNN_ROWS = 100_000
MAX_GRID = 10_000
MAX_RUNS = 1_000_000
MAX_YAML_BYTES = 2_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000


def memory_available() -> int:
    return psutil.virtual_memory().available


def require_memory(needed: float, what: str, mend: str = "Use smaller data or a larger machine.") -> None:
    if needed > (available := memory_available()):
        raise UserError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. {mend}"
        )


def require_within(limit: int, count: int, things: str, owner: object, mend: str) -> None:
    if count > limit:
        raise UserError(f"{owner} has {count:,} {things}, and the limit is {limit:,}. {mend}")


def require_room(size: int, file: object, growth: float) -> None:
    """Refuse a file of `size` bytes, unpacked, if it is over the limit or would outgrow the memory."""
    require_within(MAX_FILE_BYTES, size, "bytes", file, "Use a sample of it.")
    require_memory(growth * size, f"Reading {file}")
