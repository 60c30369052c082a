"""Predictions as a file, under the user's own names."""

import io
import re
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pandas as pd

from crfbench.data.relation import listing
from crfbench.errors import UserError
from crfbench.problem import Dataset, Graph, Prediction, Table
from crfbench.report.document import printable
from crfbench.report.formats import inert

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".json")

_DEVIATIONS_FOR_95 = NormalDist().inv_cdf(0.975)
_SHEET_SHAPE = (1_048_575, 16_384)
_STEERS_A_TERMINAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters but the tab and the line feed, and the marks that reverse the order of text."""


def prediction_frame(
    data: Dataset, rows: np.ndarray, roles: np.ndarray, prediction: Prediction, kept: dict[str, np.ndarray]
) -> pd.DataFrame:
    """A kept column whose name is taken, as a target's is, gets `_given` after it."""
    ids = (data.schema.id or "id", rows if data.ids is None else data.ids[rows])
    predicted = _of_nodes(data, prediction) if isinstance(data, Graph) else _of_rows(data, prediction)
    copied = ((name, column[rows]) for name, column in kept.items() if name != ids[0])
    columns: dict[str, np.ndarray] = {}
    for name, values in (ids, ("role", roles), *predicted, *copied):
        while name in columns:
            name += "_given"
        columns[name] = values
    return pd.DataFrame(columns)


def on_known(table: Table, rows: np.ndarray) -> str:
    """How much `--use-known` has to go by, and how much is left to predict."""
    unknown = np.isnan(table.targets[rows])
    if unknown.all():
        return f"No row has a value for {listing(table.target_names)}, so --use-known changes nothing."
    if not unknown.any():
        return "Every output is known, so all come back as given. Leave empty the cells to predict."
    never = [name for name, absent in zip(table.target_names, unknown.all(axis=0), strict=True) if absent]
    counts = f"{(~unknown).sum():,} known outputs come back as given, and inform the other {unknown.sum():,}."
    return f"{counts} No row has a value for {listing(never)}." if never else counts


def _of_nodes(graph: Graph, prediction: Prediction) -> Iterator[tuple[str, np.ndarray]]:
    yield "prediction", np.array(graph.classes, dtype=object)[prediction.values.argmax(axis=1)]
    for name, probabilities in zip(graph.classes, prediction.values.T, strict=True):
        yield f"probability_{name}", probabilities


def _of_rows(table: Table, prediction: Prediction) -> Iterator[tuple[str, np.ndarray]]:
    chosen = prediction.label_sets().astype(int) if table.task == "multilabel" else None
    for index, name in enumerate(table.target_names):
        values = prediction.values[:, index]
        if chosen is not None:
            words = np.array(table.schema.words[name]) if name in table.schema.words else np.arange(2)
            yield name, words[chosen[:, index]]
            yield f"{name}_probability", values
            continue
        yield name, values
        if prediction.std is not None:
            yield f"{name}_low", values - _DEVIATIONS_FOR_95 * prediction.std[:, index]
            yield f"{name}_high", values + _DEVIATIONS_FOR_95 * prediction.std[:, index]
        if prediction.null_probability is not None:
            yield f"{name}_null_probability", prediction.null_probability[:, index]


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
