"""DataFrames, in memory or saved as Parquet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from crfbench.data.formats.opening import reading
from crfbench.data.formats.sheet import Sheet, as_column, column_names, saved_index
from crfbench.errors import UserError
from crfbench.support.limits import require_memory, require_room


def from_frame(frame: object, source: str) -> Sheet:
    """An index that does more than count the rows from 0 becomes the first column."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}.")
    index = frame.index
    counts_rows = index.name is None and index.equals(pd.RangeIndex(len(frame)))
    levels = [] if counts_rows else [index.get_level_values(level) for level in range(index.nlevels)]
    index_columns = [(level.name, level) for level in levels if level.name not in frame.columns]
    header, columns = [], []
    for name, values in [*index_columns, *frame.items()]:
        header.append("" if name is None else str(name))
        columns.append(as_column(values.to_numpy() if isinstance(values.dtype, pd.SparseDtype) else values))
    cells = pa.table(columns, names=column_names(header, source))
    return Sheet(source, cells, index=cells.column_names[0] if index_columns else saved_index(cells))


def read_parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    with reading(path, "a Parquet file"), ParquetFile(path) as file:
        require_room(path.stat().st_size, path, growth=2)
        require_memory(24 * file.metadata.num_rows * file.metadata.num_columns, f"Reading {path}")
        cells = file.read()
        cells.validate(full=True)
        return from_frame(cells.to_pandas(types_mapper=pd.ArrowDtype), str(path))
