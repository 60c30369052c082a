"""What `compare` and `report` share: reading records, and choosing among them."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from crfbench.cli.options import listed
from crfbench.errors import UserError, unknown

if TYPE_CHECKING:
    from crfbench.store.records import Record


@dataclass(frozen=True)
class Stored:
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Folders of records, or .jsonl files.")]
    dataset: Annotated[
        list[str] | None, Option("--dataset", "--data", metavar="A,B", help="Only these; globs work.")
    ] = None
    model: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None
    split: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None
    task: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None

    def records(self, baseline: str | None) -> "list[Record]":
        """The records that pass the filters. The baseline passes the filter on models."""
        from crfbench.store.folder import read_records

        records = read_records(self.paths)
        if not records:
            raise UserError(f"There are no records in {', '.join(map(str, self.paths))}.")
        for field in ("dataset", "task", "split", "model"):
            if typed := getattr(self, field):
                present = list(dict.fromkeys(getattr(record, field) for record in records))
                kept = _matching(field, typed, present) | ({baseline} if field == "model" else set())
                records = [record for record in records if getattr(record, field) in kept]
        return records


def _matching(field: str, typed: list[str], present: list[str]) -> set[str]:
    found = {name for name in typed if name in present}  # whole, since a generator's name holds commas
    for pattern in listed([name for name in typed if name not in present]):
        if not (matches := {name for name in present if fnmatchcase(name, pattern)}):
            raise unknown(field, pattern, present)
        found |= matches
    if not found:
        raise UserError(f"--{field} names nothing. Choose from: {', '.join(present)}.")
    return found
