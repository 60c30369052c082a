"""The lines and fields of delimited text, and what its first lines show of the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from crfbench.data.sheets.header import SAMPLE_ROWS

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas turn up inside numbers and names, too.
_FEWEST_ROWS, _SAMPLE_SIZE = 10, 50_000  # A wide file shows its layout in fewer rows.
_COMMENTS = ("#", "%")
_VERBATIM = re.compile(rb'(?m)(^[#%]+ .*|"[^"\n]*")')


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
