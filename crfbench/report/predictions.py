"""Predictions as a file, in which the user's text stays text."""

import io
import re

import pandas as pd

from crfbench.errors import UserError
from crfbench.report.document import printable
from crfbench.report.formats import inert

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".json")

_SHEET_SHAPE = (1_048_575, 16_384)
_STEERS_A_TERMINAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters but the tab and the line feed, and the marks that reverse the order of text."""


def encode_frame(frame: pd.DataFrame, suffix: str) -> bytes:
    if suffix == ".parquet":
        return frame.to_parquet(index=False)
    if suffix == ".json":
        return frame.to_json(orient="records", double_precision=15, indent=2).encode()
    if suffix == ".xlsx":
        return _workbook(frame)
    texts = {
        name: column.map(inert, na_action="ignore") for name, column in frame.items() if _is_text(column)
    }
    safe = frame.assign(**texts).rename(columns=inert)
    return safe.to_csv(index=False, sep="\t" if suffix == ".tsv" else ",", lineterminator="\n").encode()


def without_escape_codes(text: str) -> str:
    """For printing, even into a pipe, which may end at a terminal. All other characters stay as they are."""
    return _STEERS_A_TERMINAL.sub(lambda found: printable(found[0]), text)


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _workbook(frame: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if any(size > most for size, most in zip(frame.shape, _SHEET_SHAPE, strict=True)):
        raise UserError(
            f"{frame.shape[0]:,} × {frame.shape[1]:,} cells do not fit in a sheet. Write .csv or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda found: printable(found[0]), value))
        text.data_type = "s"  # even if it starts with =
        return text

    for row in (frame.columns, *frame.itertuples(index=False)):
        sheet.append([cell(value) for value in row])
    book.save(content := io.BytesIO())
    return content.getvalue()
