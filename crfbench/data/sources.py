"""Where the rows come from: the files that a `DataSpec` names, or objects in their place."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from crfbench.data.named.catalog import CATALOG, existing_file
from crfbench.data.relation import Relation
from crfbench.errors import UserError
from crfbench.schema import Schema
from crfbench.spec import FILE_KEYS, DataSpec
from crfbench.support.limits import MAX_COLUMNS, require_within

if TYPE_CHECKING:
    from crfbench.data.formats.sheet import ReadOptions, Sheet

FileFormat = Literal["text", "arff", "workbook", "parquet", "frame"]

_FORMATS: dict[str, FileFormat] = {
    ".arff": "arff",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNSUPPORTED = (".xls", ".ods", ".json", ".jsonl", ".zip", ".npy", ".npz", ".pkl", ".pt", ".mat", ".xml")


@dataclass(frozen=True)
class DataSources:
    """The files of one data set. A method's `key` says which: source, edges, test or structure.

    A reader is imported only when a file needs it.

    Attributes:
        objects: what stands in for a file, by its key.
        schema: a trained model's, if the data is read for one.
    """

    spec: DataSpec
    objects: Mapping[str, object]
    schema: Schema | None = None

    @property
    def encoding(self) -> str | None:
        name = self.spec.encoding or (self.schema.encoding if self.schema else None)
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            message = f"Unknown --encoding '{name}'. Give a name such as cp1250 or shift_jis."
            raise UserError(message) from None

    @property
    def reads_distances(self) -> bool:
        """Whether distances in an edge list become weights. They do unless the model was trained without that."""
        return self.schema is None or self.schema.distances

    @property
    def name(self) -> str:
        """The file's stem. A file such as `cora.csv` keeps its suffix, so as not to pass for the named data set."""
        path = self.path("source")
        if path is None:
            return self.spec.source
        stem = Path(path.name.removesuffix(".gz")).stem
        return path.name if stem.lower() in CATALOG else stem

    def has(self, key: str) -> bool:
        """Whether this option was given."""
        return key in self.objects or getattr(self.spec, key) not in (None, ())

    def refuse(self, keys: Iterable[str], because: str) -> None:
        """Raise an error if any of these options was given."""
        for key in keys:
            if self.has(key):
                raise UserError(f"--{key} does not apply: {because}")

    def refuse_options_of_other_formats(self) -> None:
        table_formats = {self.format(key) for key in ("source", "test") if self.has(key)}
        if "workbook" not in table_formats:
            self.refuse(["sheet"], "the table is not a workbook.")
        if table_formats.isdisjoint({"workbook", "text"}):
            self.refuse(["header"], "the table's format names its columns.")
        all_formats = {self.format(key) for key in FILE_KEYS if self.has(key)}
        if all_formats.isdisjoint({"text", "arff"}):
            self.refuse(["encoding"], "no file is text.")

    def path(self, key: str) -> Path | None:
        """None where an object stands in for the file."""
        if key in self.objects:
            return None
        if key == "source":
            return existing_file(self.spec.source)
        path = Path(getattr(self.spec, key)).expanduser()
        if not path.is_file():
            raise UserError(f"There is no file {path}, which --{key} names.", about=path.name)
        return path

    def format(self, key: str) -> FileFormat:
        path = self.path(key)
        if path is None:
            return "frame"
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _UNSUPPORTED:
            raise UserError(f"Cannot read {path} as a table. Save it as CSV, Parquet or xlsx.")
        return _FORMATS.get(suffix, "text")

    def relation(self, key: str) -> Relation:
        """The typed columns of the source or of the test file."""
        spec = self.spec
        path = self.path(key)
        if path and self.format(key) == "arff":
            from crfbench.data.formats.arff import read_arff

            relation = read_arff(path, self.encoding)
            require_within(MAX_COLUMNS, len(relation.columns), "columns", path, "Keep fewer.")
        else:
            from crfbench.data.formats.cell_types import infer_types
            from crfbench.data.formats.sheet import ReadOptions

            expected = [column.name for column in self.schema.inputs] if self.schema else spec.target
            options = ReadOptions(self.encoding, spec.header, spec.sheet, expected)
            relation = infer_types(self._read_sheet(key, options), spec.missing)
        relation = relation.with_missing(spec.missing)
        if key == "source" and spec.nominal:  # Test rows follow the schema that the source gives.
            relation = relation.with_nominal(relation.select(spec.nominal))
        return relation

    def edge_sheet(self, key: str) -> "Sheet":
        """The cells of the edges or of the structure. --header and --sheet do not apply to these."""
        from crfbench.data.formats.sheet import ReadOptions

        expected = ("source", "from", "src")
        options = ReadOptions(self.encoding, header=False, expected_columns=expected, is_edge_list=True)
        return self._read_sheet(key, options)

    def _read_sheet(self, key: str, options: "ReadOptions") -> "Sheet":
        path = self.path(key)
        if path is None:
            from crfbench.data.formats.frames import from_frame

            return from_frame(self.objects[key], getattr(self.spec, key) or key)
        if self.format(key) == "parquet":
            from crfbench.data.formats.frames import read_parquet

            return read_parquet(path)
        if self.format(key) == "workbook":
            from crfbench.data.formats.workbook import read_workbook

            return read_workbook(path, options)
        from crfbench.data.formats.delimited import read_delimited

        return read_delimited(path, options)
