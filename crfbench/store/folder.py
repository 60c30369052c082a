"""Records on disk: one JSON file each in a folder, or one line each in a packed file."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from crfbench.errors import UserError
from crfbench.files import write_atomically
from crfbench.spec import explain
from crfbench.store.records import FORMAT, Record, Run, on_newer_format

_SUFFIXES = (".json", ".jsonl")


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
        words = (re.sub(r"[^A-Za-z0-9-]+", "_", word)[:40] for word in (run.dataset, run.model))
        return self.path / f"{'.'.join(words)}.{run.key}{self.suffix}"


def read_records(paths: Iterable[Path]) -> list[Record]:
    """Every record in these files and below these folders. A run that is stored twice counts once."""
    found: dict[str, Record] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        for file in _files_below(path) if path.is_dir() else [path]:
            for record in _read_file(file):
                if (run := record.run_text) not in found or found[run].error or record.embeddings:
                    found[run] = record
    return list(found.values())


def pack_records(records: Iterable[Record], path: Path) -> None:
    """One line each, in an order that keeps the differences between two versions small."""
    if path.suffix != ".jsonl":
        raise UserError(f"Records are packed in a .jsonl file, which {path} is not.")
    ordered = sorted(
        records, key=lambda r: (r.dataset, r.split, r.model, str(r.params), r.seed, r.fold or 0, r.key)
    )
    write_atomically(path, "".join(record.as_line() for record in ordered))


def _files_below(folder: Path) -> Iterator[Path]:
    """Hidden files and folders are other programs', such as the `._x.json` that macOS leaves beside `x.json`."""
    for place, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = _visible(folders)
        yield from (Path(place, name) for name in _visible(names) if name.endswith(_SUFFIXES))


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _refuse(error: OSError) -> None:
    """A folder that cannot be listed may hold records, so it is not passed over."""
    raise error


def _read_file(file: Path) -> Iterator[Record]:
    content = file.read_bytes()
    if file.suffix != ".jsonl":
        if not _is_printed_table(file, content):
            yield _parse(content, str(file), file.parent.name)
        return
    for number, line in enumerate(content.splitlines(), start=1):
        if line.strip():
            yield _parse(line, f"{file}, line {number},", file.stem)


def _is_printed_table(file: Path, content: bytes) -> bool:
    """What `--output results/table.json` leaves: a list, under a name that no record has."""
    return content.startswith(b"[") and not re.search(r"\.[0-9a-f]{16}$", file.stem)


def _parse(content: bytes, place: str, source: str) -> Record:
    try:
        record = Record.model_validate_json(content)
    except ValidationError as error:
        trouble = (
            on_newer_format(error, FORMAT) or f"is damaged, or is not a record. {explain(error.errors()[0])}"
        )
        raise DamagedRecord(f"{place} {trouble}") from None
    vars(record)["source"] = source  # Nothing else holds it yet, and a copy would double the cost of reading.
    return record
