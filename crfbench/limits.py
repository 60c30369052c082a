"""Refusing work that cannot fit, before it starts."""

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


def why_not_learned(outputs: int, structured: bool) -> str | None:
    """A learned graph joins all pairs, so one would undo what a sparse structure saves. None where it is learned."""
    if structured and outputs > WIDE_OUTPUTS:
        return f"With over {WIDE_OUTPUTS:,} outputs, the structure is the only graph: none is learned."
    if outputs > MAX_DENSE_OUTPUTS:
        return f"With over {MAX_DENSE_OUTPUTS:,} outputs, no graph is learned. Give a structure."
    return None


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


def require_few_labels(model: str, labels: int) -> None:
    """For a model that fits label by label, or whose time grows with their square."""
    mend = "Use stack or gcrfbc-nb, or fewer labels."
    require_within(MAX_FEW_LABELS, labels, "labels", f"The table for {model}", mend)


def require_room(size: int, file: object, growth: float) -> None:
    """Refuse a file of `size` bytes, unpacked, if it is over the limit or would outgrow the memory."""
    require_within(MAX_FILE_BYTES, size, "bytes", file, "Use a sample of it.")
    require_memory(growth * size, f"Reading {file}")
