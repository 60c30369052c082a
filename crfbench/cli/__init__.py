"""The command line. Each command parses, calls and prints, and imports its work only when it runs."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import TextIO

_LINE_BUFFERED = 1


class Exit(IntEnum):
    """The exit statuses."""

    REGRESSION = 1
    ERROR = 2
    UNMEASURED = 3
    INTERRUPTED = 130


def main() -> None:
    gc.set_threshold(200_000)  # Imports and records make many objects and few cycles.
    atexit.register(gc.freeze)  # Nor is there any need to look for cycles on the way out.
    with _standard_streams():
        try:
            from crfbench.cli.app import app

            app(prog_name="crfbench")
        except Exception:  # Python would exit with 1, which means a regression.
            with suppress(OSError):
                traceback.print_exc()
            sys.exit(Exit.ERROR)


@contextmanager
def _standard_streams() -> Iterator[None]:
    """Standard output and standard error, set up so that neither garbles text nor hides a failed write."""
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
