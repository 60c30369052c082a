"""DataFrames, in memory or saved as Parquet."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from crfbench.data.formats.opening import reading
from crfbench.data.formats.sheet import Sheet, as_column, column_names, saved_index
from crfbench.errors import UserError
from crfbench.limits import require_memory, require_room


def from_frame(frame: Any, source: str) -> Sheet:
    """An index that does more than count the rows from 0 becomes the first column."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}.")
    counts = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    levels = [] if counts else [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    parts = [(level.name, level) for level in levels if level.name not in frame.columns]
    indexed, parts = bool(parts), [*parts, *frame.items()]
    columns = [
        as_column(part.to_numpy() if isinstance(part.dtype, pd.SparseDtype) else part) for _, part in parts
    ]
    names = column_names(["" if name is None else str(name) for name, _ in parts], source)
    cells = pa.table(columns, names=names)
    return Sheet(source, cells, index=names[0] if indexed else saved_index(cells))


def read_parquet(path: Path) -> Sheet:
    import pandas as pd
    from pyarrow.parquet import ParquetFile

    with reading(path, "a Parquet file"), ParquetFile(path) as file:
        require_room(path.stat().st_size, path, growth=2)
        require_memory(24 * file.metadata.num_rows * file.metadata.num_columns, f"Reading {path}")
        cells = file.read()
        cells.validate(full=True)
        return from_frame(cells.to_pandas(types_mapper=pd.ArrowDtype), str(path))
