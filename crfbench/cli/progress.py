"""A progress bar on a terminal, and quiet elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from crfbench.cli.output import say
from crfbench.engine.executors.runner import Progress
from crfbench.report.document import printable
from crfbench.store.records import Record


class _Bar(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self.display = display
        self.bar = display.add_task("starting", total=0, visible=False)
        self.expected = 0

    def expect(self, runs: int) -> None:
        self.expected += runs
        self.display.update(self.bar, total=self.expected, visible=True)

    def advance(self, record: Record) -> None:
        self.display.update(self.bar, advance=1, description=printable(f"{record.dataset} {record.model}"))

    def say(self, message: str) -> None:
        say(message)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    with bars.Progress(
        bars.BarColumn(30),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False),
        transient=True,
        refresh_per_second=4,
        disable=not sys.stderr.isatty(),
    ) as display:
        yield _Bar(display)
