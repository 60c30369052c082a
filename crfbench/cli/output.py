"""Results go to standard output or a file; messages go to standard error."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer
from typer import Option

from crfbench.cli import Exit
from crfbench.errors import UserError
from crfbench.report.document import Document, printable
from crfbench.support.files import require_writable_file, write_atomically

if TYPE_CHECKING:
    from crfbench.problem import Dataset, Split
    from crfbench.store.records import Record

Format = Literal["table", "markdown", "latex", "csv", "json"]

_BY_SUFFIX: dict[str, Format] = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}
_NOT_TEXT = (".xlsx", ".xls", ".parquet", ".pdf", ".html", ".png", ".jsonl")


@dataclass(frozen=True)
class Results:
    """The real standard output. While a command runs, whatever else is printed goes to standard error."""

    stream: TextIO | None = field(init=False, default_factory=lambda: sys.stdout)

    def write(self, text: str) -> None:
        """It flushes, so that a full disk or a closed pipe shows before the exit status is chosen."""
        if self.stream is None:
            raise UserError("Cannot write the results: standard output is closed.")
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as error:
            raise UserError(f"Cannot write the results to standard output: {error.strerror}.") from error


@dataclass(frozen=True)
class Output(Results):
    format: Annotated[Format | None, Option(help="Default: table, or what the name of --output implies.")] = (
        None
    )
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the result here.")] = None

    def __post_init__(self) -> None:
        if self.output and self.output.suffix.lower() in _NOT_TEXT:
            raise UserError(
                f"This command cannot write {self.output.suffix}. Use .txt, {', '.join(_BY_SUFFIX)}."
            )
        if self.output:
            require_writable_file(self.output, "--output")

    def show(self, document: Document) -> None:
        from crfbench.report.formats import render

        if self.output:
            format = self.format or _BY_SUFFIX.get(self.output.suffix.lower(), "table")
            write_atomically(self.output, render(document, format))
        else:
            width = shutil.get_terminal_size().columns if self.stream and self.stream.isatty() else None
            self.write(render(document, self.format or "table", width))

    def show_records(
        self, records: "Sequence[Record]", metrics: Sequence[str], baseline: str | None = None
    ) -> None:
        """The table of runs that were just made. If one of them failed, so does the command."""
        from crfbench.analysis.comparison import compare
        from crfbench.report.results import results_document

        self.show(results_document(compare(records, metrics, baseline)))
        if any(record.error for record in records):
            raise typer.Exit(Exit.UNMEASURED)


def describe(data: "Dataset", split: "Split") -> None:
    """Say how a data set was read and divided."""
    sizes = ", ".join(f"{count:,} {part}" for part, count in split.rows.sizes.items() if count)
    say(f"{data.name}: {data.task} task; {data.summary}; {split.name} split: {sizes}.")
    say_notes(data.notes)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"  {note}")


def say(message: str) -> None:
    with suppress(OSError):  # A message that is lost must change neither the results nor the status.
        print(printable(message), file=sys.stderr)
