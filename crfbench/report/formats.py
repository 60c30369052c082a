"""One small exporter for each format. Each escapes users' text, so that it is never read as markup."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tabulate import tabulate

from crfbench.report.document import Document, TextTable, join_parts, printable
from crfbench.support.spelling import setting

_GAP = 2
_LATEX_ESCAPES = {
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
_NOT_IN_LATEX_FONTS = "ÐÞðþ"
# The last two alternatives match an underscore, unless it is between two letters or digits and so never emphasis.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*<>|&$~\[\]]|(?<![^\W_])_|_(?![^\W_])")
_NUMBER = re.compile(r"[+-]?[\d.,]*([eE][+-]?\d+)?")

# Widths in characters. The first two are for plain text, where no terminal gives one.
_TABLE_WIDTH = 140
_NOTE_WIDTH = 110
_LATEX_WIDTH = 90
_LATEX_ROOM_BESIDE_KEYS = 40


def render(document: Document, format: str, width: int | None = None) -> str:
    """The document as text. `width` is the terminal's, if there is one. No format ever cuts a number."""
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


def _panels(table: TextTable, width: int, room_beside_keys: int = 0) -> Iterator[list[str]]:
    """Groups of columns that fit the width, each led by the keys. Wide keys widen it to leave that much room."""
    widths = {column: _column_width(table, column) for column in table.columns}
    keys = [column for column in widths if column in table.keys]
    others = [column for column in widths if column not in table.keys]

    def total_width(columns: Iterable[str]) -> int:
        return sum(widths[column] + _GAP for column in columns) - _GAP

    width = max(width, total_width(keys) + room_beside_keys)
    breaks = table.breaks if total_width(widths) > width else ()
    panel: list[str] = []
    for column in others:
        fits_here = total_width([*keys, *panel, column]) <= width
        fits_alone = total_width([*keys, column]) <= width
        starts_panel = column in breaks or (fits_alone and not fits_here)
        if panel and starts_panel:
            yield keys + panel
            panel = []
        panel.append(column)
    yield keys + panel


def _column_width(table: TextTable, column: str) -> int:
    widest_cell = max(len(line.get(column, "")) for line in table.lines)
    return max(len(column) + _GAP, widest_cell)


def _plain(table: TextTable, width: int | None) -> str:
    grids = [_grid(table, columns, "simple", printable) for columns in _panels(table, width or _TABLE_WIDTH)]
    wrapper = textwrap.TextWrapper(
        width or _NOTE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    notes = "\n".join(wrapper.fill(printable(note)) for note in table.notes)
    return join_parts([printable(table.title), *grids, notes], "\n\n")


def _markdown(table: TextTable) -> str:
    title = f"**{_escape_markdown(table.title)}**"
    grid = _grid(table, table.columns, "pipe", _escape_markdown)
    notes = "\n".join(f"- {_escape_markdown(note)}" for note in table.notes)
    return join_parts([title, grid, notes], "\n\n")


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def _latex(table: TextTable) -> str:
    """The table in LaTeX that needs no package."""
    title = f"\\textbf{{{_escape_latex(table.title)}}}"
    panels = _panels(table, _LATEX_WIDTH, _LATEX_ROOM_BESIDE_KEYS)
    grids = [_grid(table, columns, "latex_raw", _escape_latex) for columns in panels]
    notes = [f"\\par\\smallskip {_escape_latex(note)}" for note in table.notes]
    opening = "\\begin{flushleft}\\scriptsize\\setlength{\\tabcolsep}{3pt}"
    body = "\n\\par\\medskip\n".join([title, *grids])
    return "\n".join([opening, body, *notes, "\\end{flushleft}"])


def _escape_latex(text: str) -> str:
    escaped = "".join(_latex_character(character) for character in printable(text))
    return escaped.replace("--", "-{}-")


def _latex_character(character: str) -> str:
    """A character that plain LaTeX cannot set is spelled as its code point."""
    if character in _LATEX_ESCAPES:
        return _LATEX_ESCAPES[character]
    is_accented_latin = "À" <= character <= "ÿ" and character not in _NOT_IN_LATEX_FONTS
    if character.isascii() or is_accented_latin:
        return character
    return f"(U+{ord(character):04X})"


def _csv(data: Sequence[Mapping[str, object]]) -> str:
    lines = [dict(_flatten(entry)) for entry in data]
    columns = list(dict.fromkeys(name for line in lines for name in line))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _flatten(entry: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Each column and its cell. A nested value goes under a name such as `metrics.accuracy.mean`."""
    for key, value in entry.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield inert(printable(prefix + key)), _csv_cell(value)


def _csv_cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = "; ".join(setting(item) for item in value)
    return inert(printable(value)) if isinstance(value, str) else value


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    starts_like_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    if starts_like_formula and not _NUMBER.fullmatch(text):
        return f"'{text}"
    return text
