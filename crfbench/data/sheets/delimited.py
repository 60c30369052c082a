"""CSV and its kin. The first lines settle the layout, and Arrow reads the rest."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crfbench.data.relation import MISSING, as_number
from crfbench.data.sheets.dates import looks_like_a_date
from crfbench.data.sheets.header import Header, find_header, is_header
from crfbench.data.sheets.layout import (
    Record,
    commented_names,
    find_layout,
    is_filler,
    lines_of,
    records_of,
    usual_width,
)
from crfbench.data.sheets.numbers import decimal_mark, usual_mark
from crfbench.data.sheets.sheet import Hints, Sheet, column_names, is_text, saved_index, without_padding
from crfbench.data.text import read_utf8
from crfbench.errors import UserError

_ATTRIBUTES = re.compile(rb"\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}")


def read_delimited(path: Path, hints: Hints) -> Sheet:
    content = read_utf8(path, hints.encoding)
    if hints.pairs and content[-10:].rstrip().endswith(b"}"):  # networkx writes `0 1 {'weight': 1.5}`
        content = _ATTRIBUTES.sub(lambda found: found[1] or b"1", content)
    content, separator, sample = find_layout(content)
    if not sample:
        raise UserError(f"{path} is empty.")
    width = usual_width(sample)
    rows = [record.fields for record in sample]
    names = commented_names(content, sample[0].start, separator) if hints.header is None else []
    if len(names) == width and not is_header(rows, 0, width):
        header = Header(column_names(names, str(path)), 0, present=True, notes=())
    else:
        header = find_header(rows, width, str(path), hints)
    skipped = sample[header.body - 1].end if header.present and header.body else sample[header.body].start
    body = _Body(str(path), content, separator, header.names, skipped)

    rows = [row for row in rows[header.body :] if len(row) == len(header.names)]
    decimal, regional = decimal_mark(cell for row in rows for cell in row), separator == ";"
    mark = None if hints.pairs else usual_mark(decimal, regional)
    samples = {
        name: {cell.strip() for cell in cells} - {*MISSING}
        for name, *cells in zip(header.names, *rows, strict=True)
    }
    numeric = [name for name, words in samples.items() if mark and _are_amounts(words, len(rows), mark)]
    cells = body.read(numeric, mark or ".")
    if codes := {name for name in numeric if _may_have_lost_zeros(samples[name], cells[name])}:
        cells = body.read([name for name in numeric if name not in codes], mark or ".")
    cells, kept = without_padding(cells, header.present)
    return Sheet(
        str(path),
        cells,
        index=saved_index(cells),
        headed=header.present,
        decimal=decimal,
        regional=regional,
        notes=header.notes,
        locate=lambda row: body.locate(kept[row]),
        reread=lambda name: body.read_text([name])[name].take(kept),
    )


@dataclass(frozen=True)
class _Body:
    """The rows that follow the first `skipped` lines of `content`."""

    source: str
    content: bytes
    separator: str
    names: list[str]
    skipped: int

    def read(self, numeric: list[str], decimal: str) -> pa.Table:
        """The `numeric` columns come as numbers if the whole file is clean, which is much quicker."""
        if self._has_quotes and self.content.count(b'"', self._offset) % 2:
            self._require_even_rows()  # Arrow lets an open quote swallow the rest of the file.
        types = dict.fromkeys(self.names, pa.string()) | dict.fromkeys(numeric, pa.float64())
        options = pyarrow.csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=decimal)
        try:
            return self._parse(options, lenient=False)
        except pa.ArrowInvalid:
            return self.read_text(self.names)

    def read_text(self, names: list[str]) -> pa.Table:
        types = dict.fromkeys(names, pa.string())
        options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=names)
        try:
            return self._parse(options, lenient=True)
        except pa.ArrowInvalid as error:
            if not self._require_even_rows():
                return pa.schema(types).empty_table()
            raise UserError(f"Cannot read {self.source} as a table: {str(error)[:200]}") from None

    def locate(self, row: int) -> str:
        with suppress(csv.Error, StopIteration):
            whole = (
                record for record in self._records(strict=False) if len(record.fields) == len(self.names)
            )
            return f"line {next(islice(whole, row, None)).start + 1}"
        return f"row {row + 1}"

    def _parse(self, conversion: pyarrow.csv.ConvertOptions, lenient: bool) -> pa.Table:
        def judge(row: pyarrow.csv.InvalidRow) -> str:
            return "skip" if is_filler(row.text.split(self.separator)) else "error"

        rows = self._buffer()
        block = min(max(1 << 20, len(self.names) << 13), 1 << 28)
        threaded = len(rows) > block and not lenient
        return pyarrow.csv.read_csv(
            rows,
            pyarrow.csv.ReadOptions(column_names=self.names, block_size=block, use_threads=threaded),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self._has_quotes,
                invalid_row_handler=judge if lenient else None,
            ),
            conversion,
        )

    @cached_property
    def _offset(self) -> int:
        return sum(len(line.encode()) for line in islice(lines_of(self.content), self.skipped))

    @cached_property
    def _has_quotes(self) -> bool:
        return self.content.find(b'"', self._offset) >= 0

    def _buffer(self) -> pa.Buffer:
        """Arrow gets its own copy: a thread of its own that frees Python's bytes at exit can abort the process."""
        rows = pa.allocate_buffer(len(self.content) - self._offset)
        writer = pa.FixedSizeBufferWriter(rows)
        writer.set_memcopy_threads(min(4, pa.cpu_count()))
        writer.write(memoryview(self.content)[self._offset :])
        return rows

    def _records(self, strict: bool) -> Iterator[Record]:
        return records_of(
            islice(lines_of(self.content), self.skipped, None), self.separator, self.skipped, strict
        )

    def _require_even_rows(self) -> int:
        """Name the first line that is not a row of this table, or else count the rows."""
        rows, line = 0, self.skipped
        try:
            for start, end, fields in self._records(strict=True):
                if len(fields) != len(self.names) and not is_filler(fields):
                    is_long = len(fields) > len(self.names)
                    mend = (
                        f"Quote any value that holds {self.separator!r}." if is_long else "Fill or remove it."
                    )
                    raise UserError(
                        f"{self.source}, line {start + 1}: There are {len(self.names):,} columns, and this row "
                        f"has {len(fields):,}. {mend}"
                    )
                rows, line = rows + (len(fields) == len(self.names)), end
        except csv.Error as error:
            raise UserError(f"{self.source}, line {line + 1}: A quote is out of place ({error}).") from None
        return rows


def _are_amounts(words: set[str], rows: int, decimal: str) -> bool:
    """Numbers that do not look like ids, codes or dates, whose spelling would be asked for."""
    if all(map(str.isdigit, words)):
        is_padded = any(len(word) > 1 and word[0] == "0" for word in words)
        return 0 < len(words) < rows and not is_padded and not looks_like_a_date(min(words))
    other = "," if decimal == "." else "."
    return all(other not in word and as_number(word.replace(",", ".")) is not None for word in words)


def _may_have_lost_zeros(words: set[str], numbers: pa.ChunkedArray) -> bool:
    """Whether the first rows are digits of one length, and a later number has fewer."""
    length, *others = {len(word) for word in words}
    are_of_one_length = length > 1 and not others and all(map(str.isdigit, words))
    return are_of_one_length and not is_text(numbers) and pc.min(numbers).as_py() < 10 ** (length - 1)
