"""Standard output and standard error, set up so that neither garbles text nor hides a failed write."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

_LINE_BUFFERED = 1


@contextmanager
def standard_streams() -> Iterator[None]:
    sys.stdout = _prepared(sys.stdout)
    sys.stderr = _prepared(sys.stderr)
    try:
        yield
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            _flush_or_discard(stream)


def _prepared(stream: TextIO) -> TextIO:
    """A terminal keeps its own encoding, and a pipe or a file gets UTF-8.

    Those also get a buffer. Without one, as under PYTHONUNBUFFERED, a write that stops halfway raises no error.
    """
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    return open(stream.fileno(), "w", _LINE_BUFFERED, "utf-8", errors="backslashreplace", closefd=False)


def _flush_or_discard(stream: TextIO) -> None:
    """What a failed write left in the buffer would fail again as Python exits, and change the status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
