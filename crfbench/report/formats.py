"""One small exporter for each format. In all of them, users' text stays text."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tabulate import tabulate

from crfbench.report.document import Document, TextTable, printable
from crfbench.spelling import setting

_GAP = 2
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}
_FILE_WIDTH, _NOTE_WIDTH = 140, 110  # of plain text, where no terminal gives one
_LATEX_WIDTH = 90
_LEAST_ROOM = 40


def render(document: Document, format: str, width: int | None = None) -> str:
    """`width` is the terminal's, if there is one. No format ever cuts a number."""
    if format == "json":
        return json.dumps(document.data, indent=2, allow_nan=False) + "\n"
    if format == "csv":
        return _csv(document.data)
    exporters: dict[str, Callable[[TextTable], str]] = {
        "table": lambda table: _plain(table, width),
        "markdown": _markdown,
        "latex": _latex,
    }
    return "\n\n".join(map(exporters[format], document.tables)) + "\n"


def _grid(table: TextTable, columns: Sequence[str], style: str, escape: Callable[[str], str]) -> str:
    return tabulate(
        [[escape(line.get(column, "")) for column in columns] for line in table.lines],
        [escape(column) for column in columns],
        tablefmt=style,
        colalign=["left" if table.is_text(column) else "right" for column in columns],
        disable_numparse=True,
    )


def _panels(table: TextTable, width: int, room: int = 0) -> Iterator[list[str]]:
    """Groups of columns that fit the width, each led by the keys. `room` beside the keys is always allowed."""
    widths = {
        column: max(len(column) + _GAP, *(len(line.get(column, "")) for line in table.lines))
        for column in table.columns
    }

    def extent(columns: Iterable[str]) -> int:
        return sum(widths[column] + _GAP for column in columns) - _GAP

    keys = [column for column in widths if column in table.keys]
    width = max(width, extent(keys) + room)
    folds = table.folds if extent(widths) > width else ()
    panel: list[str] = []
    for column in list(widths)[len(keys) :]:
        fits_only_alone = extent([*keys, *panel, column]) > width >= extent([*keys, column])
        if panel and (column in folds or fits_only_alone):
            yield keys + panel
            panel = []
        panel.append(column)
    yield keys + panel


def _plain(table: TextTable, width: int | None) -> str:
    grids = [_grid(table, columns, "simple", printable) for columns in _panels(table, width or _FILE_WIDTH)]
    notes = [
        textwrap.fill(
            printable(note),
            width or _NOTE_WIDTH,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        for note in table.notes
    ]
    return "\n\n".join(filter(None, [printable(table.title), *grids, "\n".join(notes)]))


def _markdown(table: TextTable) -> str:
    def escape(text: str) -> str:
        # An underscore between two letters or digits is never emphasis.
        return re.sub(r"[\\`*<>|&$~\[\]]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))

    notes = "\n".join(f"- {escape(note)}" for note in table.notes)
    return "\n\n".join(
        filter(None, [f"**{escape(table.title)}**", _grid(table, table.columns, "pipe", escape), notes])
    )


def _latex(table: TextTable) -> str:
    """Needs no package. A character that plain LaTeX cannot set is spelled as its code point."""

    def escape(text: str) -> str:
        return "".join(
            _LATEX.get(c)
            or (c if c.isascii() or ("À" <= c <= "ÿ" and c not in "ÐÞðþ") else f"(U+{ord(c):04X})")
            for c in printable(text)
        ).replace("--", "-{}-")

    grids = [
        _grid(table, columns, "latex_raw", escape) for columns in _panels(table, _LATEX_WIDTH, _LEAST_ROOM)
    ]
    notes = [f"\\par\\smallskip {escape(note)}" for note in table.notes]
    body = "\n\\par\\medskip\n".join([f"\\textbf{{{escape(table.title)}}}", *grids])
    return "\n".join(
        ["\\begin{flushleft}\\scriptsize\\setlength{\\tabcolsep}{3pt}", body, *notes, "\\end{flushleft}"]
    )


def _csv(data: Sequence[Mapping[str, Any]]) -> str:
    lines = [dict(_flatten(entry)) for entry in data]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for line in lines for name in line)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _flatten(entry: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in entry.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            flat = "; ".join(map(setting, value)) if isinstance(value, list | tuple) else value
            yield inert(printable(prefix + key)), inert(printable(flat)) if isinstance(flat, str) else flat


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(
        r"[+-]?[\d.,]*([eE][+-]?\d+)?", text
    )
    return f"'{text}" if formula else text
