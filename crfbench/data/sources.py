"""Where the rows come from: the files that a description names, or objects in their place."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crfbench.data.arff import read_arff
from crfbench.data.catalog import CATALOG, existing_file
from crfbench.data.relation import Relation
from crfbench.errors import UserError
from crfbench.limits import MAX_COLUMNS, require_within
from crfbench.spec import DataSpec

if TYPE_CHECKING:
    from crfbench.data.sheets import Sheet


@dataclass(frozen=True)
class Sources:
    """Each method takes the key of `spec` that names the file: source, edges, test or structure."""

    spec: DataSpec
    objects: Mapping[str, Any]

    @property
    def name(self) -> str:
        """A file must not pass for a named data set, and so take its presets and published figures."""
        if (path := self.path("source")) is None:
            return self.spec.source
        stem = Path(path.name.removesuffix(".gz")).stem
        return path.name if stem.lower() in CATALOG else stem

    def has(self, key: str) -> bool:
        return key in self.objects or getattr(self.spec, key) not in (None, ())

    def refuse(self, keys: Iterable[str], because: str) -> None:
        """An option that cannot apply is an error."""
        if key := next(filter(self.has, keys), None):
            raise UserError(f"--{key} does not apply: {because}")

    def path(self, key: str) -> Path | None:
        if key in self.objects:
            return None
        if key == "source":
            return existing_file(self.spec.source)
        if not (path := Path(getattr(self.spec, key)).expanduser()).is_file():
            raise UserError(f"There is no file {path}, which --{key} names.", about=path.name)
        return path

    def sheet(self, key: str, *, raw: bool = False) -> "Sheet":
        from crfbench.data.sheets import from_frame, read_sheet

        if path := self.path(key):
            return read_sheet(path, raw=raw)
        return from_frame(self.objects[key], getattr(self.spec, key) or key)

    def relation(self, key: str) -> Relation:
        path = self.path(key)
        if path and path.name.lower().removesuffix(".gz").endswith(".arff"):
            relation = read_arff(path)
            require_within(MAX_COLUMNS, len(relation.columns), "columns", path, "Keep fewer.")
        else:
            from crfbench.data.sheets import typed

            relation = typed(self.sheet(key), self.spec.missing)
        return relation.without(self.spec.missing)
