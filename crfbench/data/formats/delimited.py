"""CSV and its kin. The first lines settle the layout, and Arrow reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crfbench.data.formats.dates import looks_like_a_date
from crfbench.data.formats.header import SAMPLE_ROWS, Header, find_header, is_header
from crfbench.data.formats.numbers import decimal_mark, usual_mark
from crfbench.data.formats.opening import read_utf8
from crfbench.data.formats.sheet import Hints, Sheet, column_names, is_text, saved_index, without_padding
from crfbench.data.relation import MISSING, as_number
from crfbench.errors import UserError

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas turn up inside numbers and names, too.
_FEWEST_ROWS, _SAMPLE_SIZE = 10, 50_000  # A wide file shows its layout in fewer rows.
_COMMENTS = ("#", "%")
_VERBATIM = re.compile(rb'(?m)(^[#%]+ .*|"[^"\n]*")')

_ATTRIBUTES = re.compile(rb"\{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}")


class Record(NamedTuple):
    """The fields on the lines from `start` up to `end`, counted from 0."""

    start: int
    end: int
    fields: list[str]


def find_layout(content: bytes) -> tuple[bytes, str, list[Record]]:
    """The content, its separator and its first records. Runs of spaces, the last resort, become tabs."""
    samples = ((separator, _sample(content, separator)) for separator in _SEPARATORS)
    separator, sample = max(samples, key=lambda candidate: _regularity(candidate[1]))
    if not _regularity(sample):
        tabbed = _tabbed(content)
        if _regularity(columns := _sample(tabbed, "\t")):
            width = usual_width(columns)
            return (
                tabbed,
                "\t",
                [row for row in columns if len(row.fields) == width or not is_filler(row.fields)],
            )
    return content, separator, sample


def _tabbed(content: bytes) -> bytes:
    """One tab for each run of spaces outside comments and quotes, and none at either end of a line."""
    # The pattern is slow, so it stops at the last line that could match.
    end = content.find(b"\n", max(*map(content.rfind, b'#%"'), 0)) + 1 or len(content)
    parts = _VERBATIM.split(content[:end])
    parts[-1] += content[end:]
    parts[::2] = map(_single_tabs, parts[::2])
    tabbed = b"".join(parts).replace(b"\n\t", b"\n").replace(b"\t\n", b"\n").replace(b"\t\r", b"\r")
    return tabbed.strip(b"\t")


def _single_tabs(text: bytes) -> bytes:
    text = text.translate(bytes.maketrans(b" ", b"\t"))
    while b"\t\t" in text:
        text = text.replace(b"\t\t", b"\t")
    return text


def commented_names(content: bytes, line: int, separator: str) -> list[str]:
    """The fields of a comment just above `line`, which is how NumPy writes a header."""
    above = next(islice(lines_of(content), line - 1, None)) if line else ""
    return above[2:].split(separator if separator in above else None) if above.startswith("# ") else []


def lines_of(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def records_of(
    lines: Iterable[str], separator: str, first: int = 0, strict: bool = False
) -> Iterator[Record]:
    reader, start = csv.reader(lines, delimiter=separator, strict=strict), first
    for fields in reader:
        yield Record(start, first + reader.line_num, fields)
        start = first + reader.line_num


def is_filler(fields: list[str]) -> bool:
    """An empty row or a comment. A row of the right width is never asked, as `#1` may be a value."""
    return not "".join(fields).strip() or fields[0].lstrip().startswith(_COMMENTS)


def _sample(content: bytes, separator: str) -> list[Record]:
    """The first records, without the empty ones and the comments above them."""
    sample: list[Record] = []
    size = 0
    with suppress(csv.Error):  # With the wrong separator, one field can be longer than `csv` allows.
        for record in records_of(lines_of(content), separator):
            is_remark = not sample and _is_remark(record.fields, separator)
            if "".join(record.fields).strip() and not is_remark:
                sample.append(record)
                size += sum(map(len, record.fields))
            if len(sample) == SAMPLE_ROWS or (len(sample) > _FEWEST_ROWS and size > _SAMPLE_SIZE):
                break
    return sample


def _is_remark(fields: list[str], separator: str) -> bool:
    """A comment, or the line that tells Excel the separator. A header may start with `#` or `% fat`."""
    line = separator.join(fields)
    return line.startswith(("# ", "##", "sep=")) or (line.startswith(_COMMENTS) and len(fields) == 1)


def usual_width(sample: list[Record]) -> int:
    widths = Counter(len(record.fields) for record in sample)
    return max(widths, key=lambda width: (widths[width], width))


def _regularity(sample: list[Record]) -> float:
    """The share of the records that have the usual number of fields, if that is more than one."""
    width = usual_width(sample) if sample else 0
    return sum(len(record.fields) == width for record in sample) / len(sample) if width > 1 else 0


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
