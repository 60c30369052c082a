"""Rows of `from, to` and perhaps a weight: the edges of a graph, or the structure among targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.features import as_numbers, require_sound
from crfbench.data.relation import as_number
from crfbench.data.selection import listing
from crfbench.data.sheets import Sheet, typed
from crfbench.data.sheets.sheet import as_text, column_names, saved_index
from crfbench.errors import UserError
from crfbench.limits import MAX_EDGES, require_within

_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
_WEIGHTS = ("weight", "weights", "w", "similarity", "strength")
_SLOTS_PER_NAME = 16


class Stranger(UserError):
    """A pair names something that is not there."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """`ends` is (2, pairs): positions among the names that were joined."""

    ends: np.ndarray
    weights: np.ndarray | None
    notes: tuple[str, ...]


def join(sheet: Sheet, names: Sequence[str] | np.ndarray, what: str) -> Pairs:
    """Match a raw sheet's pairs to `names`, as text. `what` says what each is, as in "a target of x.csv"."""
    require_within(MAX_EDGES, len(sheet.cells), "pairs", sheet.source, "Use a part of the graph.")
    known = pa.array(names, pa.large_string())
    sheet = _with_header(sheet, known)
    _refuse_a_matrix(sheet, len(names))
    first, second, weight = _columns(sheet)
    ends = np.stack([_positions(sheet, column, known, what) for column in (first, second)])
    unused = [name for name in sheet.cells.column_names if name not in (first, second, weight, sheet.index)]
    notes = [f"Not used in {sheet.source}: {listing(unused)}. Weights go under 'weight'."] if unused else []
    notes += [f"Weights: the column '{weight}' of {sheet.source}."] if weight else []
    return Pairs(ends, _weights(sheet, weight) if weight else None, (*sheet.notes, *notes))


def _refuse_a_matrix(sheet: Sheet, names: int) -> None:
    """With or without the names above it and beside it. With up to three names, its shape proves nothing."""
    headings = {name.lower() for name in sheet.cells.column_names}
    is_square = all(size - names in (0, 1) for size in sheet.cells.shape)
    if names > 3 and is_square and not any({*ends} <= headings for ends in _ENDS):
        raise UserError(f"{sheet.source} is a matrix. Give a row of from,to or from,to,weight for each pair.")


def _with_header(sheet: Sheet, known: pa.Array) -> Sheet:
    """The first row is a header if it has neither a known name nor a number."""
    if sheet.headed or not len(sheet.cells):
        return sheet
    first = [as_text(column[:1])[0].as_py() for column in sheet.cells.columns]
    is_pair = pc.any(pc.is_in(pa.array(first[:2]), known)).as_py() or as_number(first[0]) is not None
    if is_pair and tuple(cell.lower() for cell in first[:2]) not in _ENDS:
        return sheet
    cells = sheet.cells.slice(1).rename_columns(column_names(first, sheet.source))
    return replace(
        sheet,
        cells=cells,
        index=saved_index(cells),
        headed=True,
        reread=None,
        locate=lambda row: sheet.locate(row + 1),
    )


def _columns(sheet: Sheet) -> tuple[str, str, str | None]:
    """The two ends and the weight. Under a header a third column may be anything, such as a time."""
    names = [name for name in sheet.cells.column_names if name != sheet.index]
    if len(names) < 2:
        raise UserError(f"{sheet.source} needs two columns, from and to, and may have a third with weights.")
    if not sheet.headed:
        return names[0], names[1], names[2] if len(names) > 2 else None
    lower = {name.lower(): name for name in names}
    first, second = next(([lower[end] for end in ends] for ends in _ENDS if {*ends} <= {*lower}), names[:2])
    return (
        first,
        second,
        next((lower[name] for name in _WEIGHTS if lower.get(name) not in (None, first, second)), None),
    )


def _positions(sheet: Sheet, column: str, known: pa.Array, what: str) -> np.ndarray:
    text = sheet.text(column)
    places = _look_up(text, known)
    if (absent := places < 0).any():
        row = int(absent.argmax())
        raise Stranger(f"{sheet.source}, {sheet.locate(row)}: '{text[row].as_py()[:60]}' is not {what}.")
    return places


def _look_up(text: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """Each text's position in `known`, or -1. Small numbers index a table, which is far quicker than hashing."""
    if _are_integers(known) and _are_integers(text):
        numbers = np.asarray(known.cast(pa.int64()))
        if (beyond := numbers.max() + 1) <= _SLOTS_PER_NAME * len(known):
            table = np.full(beyond + 1, -1, dtype=np.int32)
            table[numbers] = np.arange(len(known))
            return table.take(np.asarray(text.cast(pa.int64())), mode="clip")
    return np.asarray(pc.index_in(text, known).fill_null(-1))


def _are_integers(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether each is the one spelling of a number that fits 64 bits. `007` is another name than `7`."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return False
    digits = np.asarray(pc.binary_length(text))
    return digits.max() <= 18 and not (np.asarray(pc.starts_with(text, "0")) & (digits > 1)).any()


def _weights(sheet: Sheet, name: str) -> np.ndarray:
    relation = typed(replace(sheet, cells=sheet.cells.select([name])))
    require_sound(relation, name, "Mend it.")  # --missing is not for weights
    weights = as_numbers(relation, name, "a number to serve as a weight.")
    if (wrong := ~(weights >= 0)).any():
        raise relation.refusal(
            name, int(wrong.argmax()), "and a weight must be a number that is not negative."
        )
    return weights
