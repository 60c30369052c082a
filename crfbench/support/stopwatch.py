"""Timing of work, apart from the one-off cost of compiling it."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from numba.core.event import install_timer


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    """Add the block's wall time to `seconds[name]`, less what numba spent compiling or loading kernels."""
    compiling: list[float] = []
    with install_timer("numba:compiler_lock", compiling.append):
        start = perf_counter()
        yield
        elapsed = perf_counter() - start
    seconds[name] = seconds.get(name, 0.0) + elapsed - sum(compiling)
