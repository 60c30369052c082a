"""The edges of a graph, or the structure among targets: rows of `from, to` and perhaps a weight, or a matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.columns.features import as_numbers, require_sound
from crfbench.data.formats.cell_types import typed
from crfbench.data.formats.sheet import Sheet, as_text, column_names, saved_index
from crfbench.data.relation import as_number, listing
from crfbench.errors import UserError
from crfbench.limits import MAX_EDGES, require_within

_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
_WIDEST_LIST = 6
_SLOTS_PER_NAME = 16

_WEIGHTS = ("weight", "weights", "w", "similarity", "strength")
_DISTANCE = re.compile(
    r"(?i)distance|(^|[^a-z])(dist|cost|length|km|miles|met(er|re)s|travel.?time)($|[^a-z])"
)
_RARE_ZEROS = 0.05


class UnknownNode(UserError):
    """A pair names something that is not there."""


class NearMiss(UnknownNode):
    """The pairs do refer to these names, and the message says what keeps them from matching."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """`ends` is (2, pairs): positions among the names that were joined. `named` is false for a bare matrix."""

    ends: np.ndarray
    weights: np.ndarray | None
    notes: tuple[str, ...]
    named: bool = True


def join(sheet: Sheet, names: Sequence[str] | np.ndarray, what: str) -> Pairs:
    """Match a raw sheet's pairs to `names`, as text. `what` says what each is, as in "a target of x.csv"."""
    require_within(MAX_EDGES, len(sheet.cells), "pairs", sheet.source, "Use a part of the graph.")
    known = pa.array(names, pa.large_string())
    if len(sheet.cells.columns) - bool(sheet.index) < 2:
        raise UserError(f"{sheet.source} needs two columns, from and to, and may have a third with weights.")
    sheet = _without_comments(sheet, known)
    pairs = _from_matrix(sheet, known, what) if _is_matrix(sheet, known) else _from_list(sheet, known, what)
    return replace(pairs, notes=(*sheet.notes, *pairs.notes))


def _without_comments(sheet: Sheet, known: pa.Array) -> Sheet:
    """A line that starts with # or % is a pair only where a name starts so."""
    starts = as_text(sheet.cells.column(0))
    is_comment = np.zeros(len(starts), dtype=bool)
    for mark in "#%":
        if not pc.any(pc.starts_with(known, mark)).as_py():
            is_comment |= np.asarray(pc.starts_with(starts, mark))
    return sheet.taking(np.flatnonzero(~is_comment)) if is_comment.any() else sheet


def _row(sheet: Sheet, place: int) -> list[str]:
    return [as_text(column[place:][:1])[0].as_py() for column in sheet.cells.columns]


def _under_first_row(sheet: Sheet) -> Sheet:
    below = sheet.taking(np.arange(1, len(sheet.cells)))
    cells = below.cells.rename_columns(column_names(_row(sheet, 0), sheet.source))
    return replace(below, cells=cells, index=saved_index(cells), headed=True)


def _is_matrix(sheet: Sheet, known: pa.Array) -> bool:
    """A square of numbers, with or without names above and beside it. A short list can have that shape too."""
    rows, columns = sheet.cells.shape
    is_square = abs(rows - columns) <= 1 and (rows - len(known) in (0, 1) or rows > _WIDEST_LIST)
    if not is_square or columns < len(known) <= _WIDEST_LIST:
        return False
    headings = {name.lower() for name in (sheet.cells.column_names if sheet.headed else _row(sheet, 0))}
    last = _row(sheet, -1)
    are_numbers = all(as_number(cell.replace(",", ".")) is not None for cell in last[1:])
    may_be_a_list = len(known) <= 3 and not sheet.index and last[1] in known.to_pylist()
    return are_numbers and not may_be_a_list and not any({*ends} <= headings for ends in _ENDS)


def _from_matrix(sheet: Sheet, known: pa.Array, what: str) -> Pairs:
    size = len(known)
    sheet = _under_first_row(sheet) if len(sheet.cells) == size + 1 else sheet
    columns = sheet.cells.column_names[-size:]
    labels = [sheet.text(name) for name in sheet.cells.column_names[:-size]]
    labels += [pa.chunked_array([columns], pa.large_string())] if sheet.headed else []
    orders = [_places(text, known) for text in labels]
    is_named = bool(orders) and all(len(np.unique(order[order >= 0])) == size for order in orders)
    is_bare = all(text.to_pylist() == [*map(str, range(size))] for text in labels)  # or numbered by pandas
    if (len(sheet.cells), len(columns)) != (size, size) or not (is_named or is_bare):
        raise UnknownNode(f"{sheet.source} is a matrix, and needs {size:,} rows and columns, each {what}.")
    values = np.column_stack([amounts(sheet, name) for name in columns])
    row, column = np.nonzero(values)
    ends, weights = (
        np.stack([orders[0][row], orders[-1][column]] if is_named else [row, column]),
        values[row, column],
    )
    notes = [f"Read {sheet.source} as a matrix" + ("." if is_named else ", in the order of the table.")]
    if sheet.distances and are_distances(values, np.eye(size, dtype=bool)):
        weights = closeness(weights)
        notes.append("Its diagonal alone is 0, so it holds distances: near pairs are tied hardest.")
    return Pairs(ends, weights, tuple(notes), is_named)


def _from_list(sheet: Sheet, known: pa.Array, what: str) -> Pairs:
    if not sheet.headed and len(sheet.cells):  # A header has neither a known name nor a number.
        first = _row(sheet, 0)
        is_pair = pc.any(pc.is_in(pa.array(first[:2]), known)).as_py() or as_number(first[0]) is not None
        if not is_pair or tuple(cell.lower() for cell in first[:2]) in _ENDS:
            sheet = _under_first_row(sheet)
    names = [name for name in sheet.cells.column_names if name != sheet.index]
    lower = {name.lower(): name for name in names}
    columns = next(([lower[end] for end in ends] for ends in _ENDS if {*ends} <= {*lower}), names[:2])
    others = [name for name in names if name not in columns]
    ends = np.stack([_positions(sheet, column, others, known, what) for column in columns])
    column, weights, meaning = weight_column(sheet, others, ends[0] == ends[1])
    unused = [name for name in others if name != column]
    notes = [f"Not used in {sheet.source}: {listing(unused)}. Weights go under 'weight'."] if unused else []
    notes += [f"Weights: the column '{column}' of {sheet.source}{meaning}."] if column else []
    return Pairs(ends, weights, tuple(notes))


def _positions(sheet: Sheet, column: str, others: list[str], known: pa.Array, what: str) -> np.ndarray:
    text = sheet.text(column)
    places = _places(text, known)
    if not (absent := places < 0).any():
        return places
    row = int(absent.argmax())
    message = f"{sheet.source}, {sheet.locate(row)}: '{text[row].as_py()[:60]}' is not {what}."
    if _look_up(pc.utf8_ltrim(text, "0"), pc.utf8_ltrim(known, "0")).min() >= 0:
        raise NearMiss(f"{message} The two differ in their leading zeros. Write the ids alike in both files.")
    for name in others if absent.all() and sheet.headed else ():
        if _look_up(sheet.text(name), known).min() >= 0:
            raise NearMiss(
                f"{message} The column '{column}' was taken for an end, though '{name}' would fit. "
                f"Remove '{column}', or name the two ends source and target."
            )
    raise UnknownNode(message)


def _places(text: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """A whole number may be written as a float in either file, as NumPy and pandas write it."""
    places = _look_up(text, known)
    if (places < 0).any():
        places = np.where(places < 0, _look_up(_as_whole(text), _as_whole(known)), places)
    return places


def _as_whole(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pc.all(pc.match_substring_regex(text, r"^\d\.\d+e\+\d\d$")).as_py():
        text = text.cast(pa.float64()).cast(pa.large_string())
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")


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


def weight_column(
    sheet: Sheet, names: list[str], is_self: np.ndarray
) -> tuple[str | None, np.ndarray | None, str]:
    """The column, its weights, and a clause on how it was read. Under a header it may be anything, such as a time."""
    for name in names:
        if name.lower() in _WEIGHTS:
            return name, amounts(sheet, name), ""
    for name in names if sheet.distances else ():
        starts_at_zero = is_self.any() and {
            *map(as_number, sheet.text(name).filter(is_self).to_pylist())
        } == {0}
        if _DISTANCE.search(name) or (starts_at_zero and are_distances(amounts(sheet, name), is_self)):
            return name, closeness(amounts(sheet, name)), ", as distances: near pairs are tied hardest"
    return (names[0], amounts(sheet, names[0]), "") if names and not sheet.headed else (None, None, "")


def are_distances(values: np.ndarray, is_self: np.ndarray) -> bool:
    """Whether each thing is 0 from itself, and hardly from any other. Among weights, 0 means no edge."""
    others = values[~is_self]
    return (
        not values[is_self].any() and (others == 0).sum() < _RARE_ZEROS * len(others) and np.ptp(others) > 0
    )


def closeness(distances: np.ndarray) -> np.ndarray:
    """Weights that fall from 1, and that do not depend on the unit."""
    return (
        np.exp(-distances / distances[distances > 0].mean()) if distances.any() else np.ones(len(distances))
    )


def amounts(sheet: Sheet, name: str) -> np.ndarray:
    relation = typed(replace(sheet, cells=sheet.cells.select([name])))
    require_sound(relation, name, "Mend it.")  # --missing is not for weights
    weights = as_numbers(relation, name, "a number to serve as a weight.")
    if (wrong := ~(weights >= 0)).any():
        raise relation.refusal(
            name, int(wrong.argmax()), "and a weight must be a number that is not negative."
        )
    return weights
