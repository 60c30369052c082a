"""CSV and other delimited text. The first lines settle the separator and the header, and Arrow reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from crfbench.data.formats.dates import looks_like_a_date
from crfbench.data.formats.header import SAMPLE_ROWS, Header, find_header, is_header
from crfbench.data.formats.numbers import assumed_decimal_mark, detect_decimal_mark
from crfbench.data.formats.opening import read_utf8
from crfbench.data.formats.sheet import ReadOptions, Sheet, column_names, drop_blanks, is_text, saved_index
from crfbench.data.relation import MISSING, parse_number
from crfbench.errors import UserError

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas turn up inside numbers and names, too.
_MIN_SAMPLE_ROWS = 10
_SAMPLE_CHARACTERS = 50_000  # A wide file shows its layout in fewer rows.
_COMMENT_MARKS = ("#", "%")
_COMMENT_OR_QUOTE = re.compile(rb'(?m)(^[#%]+ .*|"[^"\n]*")')
_NETWORKX_ATTRIBUTES = re.compile(rb"\{(?:.*'weight': (?:np\.\w+\()?(?P<weight>[^,)}]+))?.*\}")


class _CsvRow(NamedTuple):
    """The fields on the lines from `start` up to `end`, counted from 0."""

    start: int
    end: int
    fields: list[str]


def read_delimited(path: Path, options: ReadOptions) -> Sheet:
    content = read_utf8(path, options.encoding)
    if options.is_edge_list and content[-10:].rstrip().endswith(b"}"):  # networkx: `0 1 {'weight': 1.5}`
        content = _NETWORKX_ATTRIBUTES.sub(lambda found: found["weight"] or b"1", content)
    content, separator, sample = _detect_separator(content)
    if not sample:
        raise UserError(f"{path} is empty.")
    header = _read_header(content, separator, sample, str(path), options)
    first = header.first_data_row
    skipped_lines = sample[first - 1].end if header.is_in_file and first else sample[first].start
    body = _CsvBody(str(path), content, separator, header.names, skipped_lines)

    rows = [row.fields for row in sample[first:] if len(row.fields) == len(header.names)]
    decimal = detect_decimal_mark(cell for row in rows for cell in row)
    mark = None if options.is_edge_list else assumed_decimal_mark(decimal, separator == ";")
    cells = _read_numbers_where_safe(body, rows, mark) if mark else body.read()
    cells, kept = drop_blanks(cells, header.is_in_file)
    return Sheet(
        str(path),
        cells,
        index=saved_index(cells),
        has_header=header.is_in_file,
        decimal=decimal,
        has_semicolons=separator == ";",
        notes=header.notes,
        locate=lambda row: body.locate(kept[row]),
        read_as_text=lambda name: body.read_text([name])[name].take(kept),
    )


def _detect_separator(content: bytes) -> tuple[bytes, str, list[_CsvRow]]:
    """The content, its separator and its first rows. Runs of spaces are the last resort, and become tabs."""
    samples = {separator: _first_rows(content, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _regularity(samples[candidate]))
    if not _regularity(samples[separator]):
        tabbed = _spaces_to_tabs(content)
        sample = _first_rows(tabbed, "\t")
        if _regularity(sample):
            width = _usual_width(sample)
            sample = [
                row for row in sample if len(row.fields) == width or not _is_blank_or_comment(row.fields)
            ]
            return tabbed, "\t", sample
    return content, separator, samples[separator]


def _first_rows(content: bytes, separator: str) -> list[_CsvRow]:
    """A sample, without empty rows and without the comments above the first row."""
    sample: list[_CsvRow] = []
    characters = 0
    with suppress(csv.Error):  # With the wrong separator, one field can be longer than `csv` allows.
        for row in _csv_rows(content, separator):
            text = "".join(row.fields)
            if text.strip() and (sample or not _is_preamble(row.fields, separator)):
                sample.append(row)
                characters += len(text)
            is_long_enough = len(sample) > _MIN_SAMPLE_ROWS and characters > _SAMPLE_CHARACTERS
            if is_long_enough or len(sample) == SAMPLE_ROWS:
                break
    return sample


def _usual_width(sample: list[_CsvRow]) -> int:
    widths = Counter(len(row.fields) for row in sample)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(sample: list[_CsvRow]) -> float:
    """The share of the rows that have the usual number of fields, or 0 if that number is one."""
    width = _usual_width(sample)
    return sum(len(row.fields) == width for row in sample) / len(sample) if width > 1 else 0


def _spaces_to_tabs(content: bytes) -> bytes:
    """One tab for each run of spaces outside comments and quotes, and none at either end of a line."""
    # The pattern is slow, so it stops at the last line that could match.
    last_mark = max(content.rfind(b"#"), content.rfind(b"%"), content.rfind(b'"'), 0)
    end = content.find(b"\n", last_mark) + 1 or len(content)
    parts = _COMMENT_OR_QUOTE.split(content[:end])
    parts[-1] += content[end:]
    for outside in range(0, len(parts), 2):
        parts[outside] = parts[outside].replace(b" ", b"\t")
        while b"\t\t" in parts[outside]:
            parts[outside] = parts[outside].replace(b"\t\t", b"\t")
    tabbed = b"".join(parts).strip(b"\t")
    return tabbed.replace(b"\n\t", b"\n").replace(b"\t\n", b"\n").replace(b"\t\r", b"\r")


def _read_header(
    content: bytes, separator: str, sample: list[_CsvRow], source: str, options: ReadOptions
) -> Header:
    """NumPy writes its header as a comment just above the first row. Any other is among the rows."""
    width = _usual_width(sample)
    rows = [row.fields for row in sample]
    line_above = next(islice(_lines(content), sample[0].start - 1, None)) if sample[0].start else ""
    if options.header is None and line_above.startswith("# "):
        names = line_above.removeprefix("# ").split(separator if separator in line_above else None)
        if len(names) == width and not is_header(rows, 0, width):
            return Header(column_names(names, source), is_in_file=True, first_data_row=0)
    return find_header(rows, width, source, options)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _csv_rows(content: bytes, separator: str, skip: int = 0, strict: bool = False) -> Iterator[_CsvRow]:
    """The rows after the first `skip` lines."""
    reader = csv.reader(islice(_lines(content), skip, None), delimiter=separator, strict=strict)
    start = skip
    for fields in reader:
        yield _CsvRow(start, skip + reader.line_num, fields)
        start = skip + reader.line_num


def _is_blank_or_comment(fields: list[str]) -> bool:
    """Ask this only of a row of the wrong width, as `#1` may be a value."""
    return not "".join(fields).strip() or fields[0].lstrip().startswith(_COMMENT_MARKS)


def _is_preamble(fields: list[str], separator: str) -> bool:
    """A comment, or the line that tells Excel the separator. A header may start with `#` or `% fat`."""
    line = separator.join(fields)
    return line.startswith(("# ", "##", "sep=")) or (line.startswith(_COMMENT_MARKS) and len(fields) == 1)


class _CsvBody:
    """The rows of data, which follow the first `skipped_lines` of `content`."""

    def __init__(
        self, source: str, content: bytes, separator: str, names: list[str], skipped_lines: int
    ) -> None:
        self.source = source
        self.content = content
        self.separator = separator
        self.names = names
        self.skipped_lines = skipped_lines
        self.offset = sum(len(line.encode()) for line in islice(_lines(content), skipped_lines))
        self.has_quotes = content.find(b'"', self.offset) >= 0

    def read(self, numeric: list[str] | None = None, decimal: str = ".") -> pa.Table:
        """The `numeric` columns come as numbers if the whole file is clean, which is much quicker. Else all is text."""
        if self.has_quotes and self.content.count(b'"', self.offset) % 2:
            self._count_valid_rows()  # Arrow would let an open quote swallow the rest of the file.
        types = dict.fromkeys(self.names, pa.string()) | dict.fromkeys(numeric or [], pa.float64())
        options = pyarrow.csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=decimal)
        try:
            return self._parse(options, skip_comments=False)
        except pa.ArrowInvalid:
            return self.read_text(self.names)

    def read_text(self, names: list[str]) -> pa.Table:
        types = dict.fromkeys(names, pa.string())
        options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=names)
        try:
            return self._parse(options, skip_comments=True)
        except pa.ArrowInvalid as error:
            if self._count_valid_rows() == 0:
                return pa.schema(types).empty_table()
            raise UserError(f"Cannot read {self.source} as a table: {str(error)[:200]}") from None

    def locate(self, number: int) -> str:
        """The line on which a row of data starts."""
        rows = _csv_rows(self.content, self.separator, self.skipped_lines)
        starts = (row.start for row in rows if len(row.fields) == len(self.names))
        with suppress(csv.Error, StopIteration):
            return f"line {next(islice(starts, number, None)) + 1}"
        return f"row {number + 1}"

    def _parse(self, conversion: pyarrow.csv.ConvertOptions, skip_comments: bool) -> pa.Table:
        def on_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
            return "skip" if _is_blank_or_comment(row.text.split(self.separator)) else "error"

        buffer = self._copy_to_arrow()
        block_size = min(max(2**20, 2**13 * len(self.names)), 2**28)
        use_threads = len(buffer) > block_size and not skip_comments
        reading = pyarrow.csv.ReadOptions(
            column_names=self.names, block_size=block_size, use_threads=use_threads
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=self.has_quotes,
            invalid_row_handler=on_invalid_row if skip_comments else None,
        )
        return pyarrow.csv.read_csv(buffer, reading, parsing, conversion)

    def _copy_to_arrow(self) -> pa.Buffer:
        """If one of Arrow's threads freed Python's own bytes at exit, that could abort the process."""
        buffer = pa.allocate_buffer(len(self.content) - self.offset)
        writer = pa.FixedSizeBufferWriter(buffer)
        writer.set_memcopy_threads(min(4, pa.cpu_count()))
        writer.write(memoryview(self.content)[self.offset :])
        return buffer

    def _count_valid_rows(self) -> int:
        """Raises an error that names the first line which is not a row of this table."""
        width = len(self.names)
        count = 0
        next_line = self.skipped_lines
        try:
            for start, end, fields in _csv_rows(
                self.content, self.separator, self.skipped_lines, strict=True
            ):
                if len(fields) == width:
                    count += 1
                elif not _is_blank_or_comment(fields):
                    quote_it = f"Quote any value that holds {self.separator!r}."
                    raise UserError(
                        f"{self.source}, line {start + 1}: There are {width:,} columns, and this row "
                        f"has {len(fields):,}. {quote_it if len(fields) > width else 'Fill or remove it.'}"
                    )
                next_line = end
        except csv.Error as error:
            raise UserError(
                f"{self.source}, line {next_line + 1}: A quote is out of place ({error})."
            ) from None
        return count


def _read_numbers_where_safe(body: _CsvBody, sample: list[list[str]], decimal: str) -> pa.Table:
    """Let Arrow parse the columns whose first rows are plain numbers. The others stay text."""
    words = {
        name: set(map(str.strip, cells)).difference(MISSING)
        for name, *cells in zip(body.names, *sample, strict=True)
    }
    numeric = [name for name in body.names if _are_plain_numbers(words[name], len(sample), decimal)]
    cells = body.read(numeric, decimal)
    codes = {name for name in numeric if _may_have_lost_leading_zeros(words[name], cells[name])}
    return body.read([name for name in numeric if name not in codes], decimal) if codes else cells


def _are_plain_numbers(words: set[str], rows: int, decimal: str) -> bool:
    """Whether the distinct words of `rows` cells are numbers, and not ids, codes or dates, whose spelling matters."""
    if all(map(str.isdigit, words)):
        some_repeat = 0 < len(words) < rows
        has_leading_zero = any(len(word) > 1 and word[0] == "0" for word in words)
        return some_repeat and not has_leading_zero and not looks_like_a_date(min(words))
    other_mark = "," if decimal == "." else "."
    return all(other_mark not in word and parse_number(word.replace(",", ".")) is not None for word in words)


def _may_have_lost_leading_zeros(words: set[str], numbers: pa.ChunkedArray) -> bool:
    """Whether the first rows are digits of one length, and a later number has fewer."""
    length, *other_lengths = set(map(len, words))
    are_of_one_length = length > 1 and not other_lengths and all(map(str.isdigit, words))
    return are_of_one_length and not is_text(numbers) and pc.min(numbers).as_py() < 10 ** (length - 1)
