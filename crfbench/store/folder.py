"""Records on disk: one JSON file each in a folder, or one line each in a packed file."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from crfbench.errors import UserError
from crfbench.spec import explain
from crfbench.store.records import FORMAT, Record, Run, on_newer_format
from crfbench.support.files import write_atomically

_SUFFIXES = (".json", ".jsonl")
_LONGEST_NAME = 40


class DamagedRecord(UserError):
    """A file that should hold records cannot be read as such."""


@dataclass(frozen=True)
class RecordFolder:
    """Where a command keeps its records. Several commands may share one."""

    path: Path
    suffix: str = ".json"

    @property
    def trials(self) -> "RecordFolder":
        """A sweep's validation scores, under a suffix that no table reads."""
        return RecordFolder(self.path / "trials", ".trial")

    def get(self, run: Run) -> Record | None:
        file = self._file(run)
        if not file.is_file():
            return None
        record = _parse(file.read_bytes(), str(file), self.path.name)
        if record.key != run.key:
            raise DamagedRecord(f"{file} is damaged: it is not the run that its name stands for.")
        return record

    def put(self, record: Record) -> Record:
        write_atomically(self._file(record), record.as_line())
        return record.model_copy(update={"source": self.path.name})

    def _file(self, run: Run) -> Path:
        return self.path / f"{_safe_name(run.dataset)}.{_safe_name(run.model)}.{run.key}{self.suffix}"


def _safe_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:_LONGEST_NAME]


def read_records(paths: Iterable[Path]) -> list[Record]:
    """Every record in these files and below these folders.

    A run that is stored twice counts once. The first copy is kept, unless it failed or a later one has embeddings.
    """
    found: dict[str, Record] = {}
    for path in paths:
        for record in _read_path(path):
            run = record.run_json
            earlier = found.get(run)
            if earlier is None or earlier.error or record.embeddings:
                found[run] = record
    return list(found.values())


def pack_records(records: Iterable[Record], path: Path) -> None:
    """Write one line each, in an order that keeps the differences between two versions of the file small."""
    if path.suffix != ".jsonl":
        raise UserError(f"Records are packed in a .jsonl file, which {path} is not.")
    lines = [record.as_line() for record in sorted(records, key=_packing_order)]
    write_atomically(path, "".join(lines))


def _packing_order(run: Run) -> tuple[str, str, str, str, int, int, str]:
    return run.dataset, run.split, run.model, str(run.params), run.seed, run.fold or 0, run.key


def _read_path(path: Path) -> Iterator[Record]:
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    files = _files_below(path) if path.is_dir() else [path]
    for file in files:
        yield from _read_file(file)


def _files_below(folder: Path) -> Iterator[Path]:
    """The files that may hold records. Hidden ones are other programs', such as the `._x.json` of macOS."""
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = _visible(folders)
        for name in _visible(names):
            if name.endswith(_SUFFIXES):
                yield Path(parent, name)


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _raise(error: OSError) -> None:
    """A folder that cannot be listed may hold records, so it is not passed over."""
    raise error


def _read_file(file: Path) -> Iterator[Record]:
    content = file.read_bytes()
    if file.suffix == ".jsonl":
        source = file.stem
        for number, line in enumerate(content.splitlines(), start=1):
            if line.strip():
                yield _parse(line, f"{file}, line {number},", source)
    elif not _is_printed_table(file, content):
        yield _parse(content, str(file), file.parent.name)


def _is_printed_table(file: Path, content: bytes) -> bool:
    """Whether this is what `--output results/table.json` leaves: a list, under a name that no record has."""
    name_ends_in_key = re.search(r"\.[0-9a-f]{16}$", file.stem)
    return content.startswith(b"[") and not name_ends_in_key


def _parse(content: bytes, location: str, source: str) -> Record:
    try:
        return Record.model_validate_json(content, context={"source": source})
    except ValidationError as error:
        damage = f"is damaged, or is not a record. {explain(error.errors()[0])}"
        raise DamagedRecord(f"{location} {on_newer_format(error, FORMAT) or damage}") from None
