"""Where the rows come from: the files that a description names, or objects in their place."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crfbench.data.formats.arff import read_arff
from crfbench.data.named.catalog import CATALOG, existing_file
from crfbench.data.relation import Relation, select
from crfbench.errors import UserError
from crfbench.limits import MAX_COLUMNS, require_within
from crfbench.schema import Schema
from crfbench.spec import FILE_KEYS, DataSpec

if TYPE_CHECKING:
    from crfbench.data.formats.sheet import Sheet

_FORMS = {".arff": "arff", ".xlsx": "workbook", ".xlsm": "workbook", ".parquet": "parquet", ".pq": "parquet"}
_OTHER_FORMATS = (".xls", ".ods", ".json", ".jsonl", ".zip", ".npy", ".npz", ".pkl", ".pt", ".mat", ".xml")


@dataclass(frozen=True)
class Sources:
    """Each method takes the key of `spec` that names the file: source, edges, test or structure."""

    spec: DataSpec
    objects: Mapping[str, Any]
    schema: Schema | None = None

    @property
    def encoding(self) -> str | None:
        name = self.spec.encoding or (self.schema.encoding if self.schema else None)
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise UserError(
                f"Unknown --encoding '{name}'. Give a name such as cp1250 or shift_jis."
            ) from None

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

    def form(self, key: str) -> str:
        """One of text, arff, workbook, parquet and frame."""
        if (path := self.path(key)) is None:
            return "frame"
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _OTHER_FORMATS:
            raise UserError(f"Cannot read {path} as a table. Save it as CSV, Parquet or xlsx.")
        return _FORMS.get(suffix, "text")

    def sheet(self, key: str, *, raw: bool = False) -> "Sheet":
        """With `raw` the file lists pairs, and not the rows that --header and --sheet are about."""
        from crfbench.data.formats.sheet import Hints

        spec, schema, path = self.spec, self.schema, self.path(key)
        if raw:
            hints = Hints(self.encoding, header=False, columns=("source", "from", "src"), pairs=True)
        else:
            columns = [column.name for column in schema.inputs] if schema else spec.target
            hints = Hints(self.encoding, spec.header, spec.sheet, columns)
        if path is None:
            from crfbench.data.formats.frames import from_frame

            sheet = from_frame(self.objects[key], getattr(spec, key) or key)
        elif self.form(key) == "parquet":
            from crfbench.data.formats.frames import read_parquet

            sheet = read_parquet(path)
        elif self.form(key) == "workbook":
            from crfbench.data.formats.workbook import read_workbook

            sheet = read_workbook(path, hints)
        else:
            from crfbench.data.formats.delimited import read_delimited

            sheet = read_delimited(path, hints)
        return replace(sheet, distances=schema is None or schema.distances)

    def relation(self, key: str) -> Relation:
        if (path := self.path(key)) and self.form(key) == "arff":
            relation = read_arff(path, self.encoding)
            require_within(MAX_COLUMNS, len(relation.columns), "columns", path, "Keep fewer.")
        else:
            from crfbench.data.formats.cell_types import typed

            relation = typed(self.sheet(key), self.spec.missing)
        relation = relation.without(self.spec.missing)
        if key == "source" and self.spec.nominal:  # Test rows are read as the source was.
            relation = relation.with_nominal(select(self.spec.nominal, relation.names, relation.source))
        return relation

    def refuse_what_fits_no_file(self) -> None:
        tables = {self.form(key) for key in ("source", "test") if self.has(key)}
        if "workbook" not in tables:
            self.refuse(("sheet",), "the table is not a workbook.")
        if not tables & {"workbook", "text"}:
            self.refuse(("header",), "the table's format names its columns.")
        if not {self.form(key) for key in FILE_KEYS if self.has(key)} & {"text", "arff"}:
            self.refuse(("encoding",), "no file is text.")
