"""Grids of cells whose types are not declared: delimited text, workbooks, Parquet files and DataFrames."""

from crfbench.data.sheets.cells import typed
from crfbench.data.sheets.delimited import read_delimited
from crfbench.data.sheets.frames import from_frame, read_parquet
from crfbench.data.sheets.sheet import Hints, Sheet
from crfbench.data.sheets.workbook import read_workbook

__all__ = ["Hints", "Sheet", "from_frame", "read_delimited", "read_parquet", "read_workbook", "typed"]
