"""The edges of a graph, or the structure among targets: rows of `from, to` and perhaps a weight, or a matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.cell_types import infer_types
from crfbench.data.formats.sheet import Sheet, as_text, column_names, saved_index
from crfbench.data.relation import listing, parse_number
from crfbench.errors import UserError
from crfbench.support.limits import MAX_EDGES, require_within

_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_WEIGHT_NAMES = ("weight", "weights", "w", "similarity", "strength")
_DISTANCE_NAME = re.compile(
    r"(?i)distance|(^|[^a-z])(dist|cost|length|km|miles|met(er|re)s|travel.?time)($|[^a-z])"
)
_MAX_LIST_COLUMNS = 6
_MAX_ZERO_DISTANCES = 0.05
_MAX_SLOTS_PER_NAME = 16


class UnknownNodeError(UserError):
    """An edge names a node that is not there."""


class NearMatchError(UnknownNodeError):
    """The edges do refer to these nodes, and the message says what keeps them from matching."""


class NodeNames:
    """What the edges may name. `description` ends the message "'x' is not ...", as "a target of y.csv" would."""

    def __init__(self, names: Sequence[str] | np.ndarray, description: str) -> None:
        self.names = pa.array(names, pa.large_string())
        self.description = description


@dataclass(frozen=True, eq=False)
class EdgeList:
    """`ends` is (2, edges), of positions among the nodes. `names_its_nodes` is false for a bare matrix."""

    ends: np.ndarray
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    names_its_nodes: bool = True


def read_edges(sheet: Sheet, nodes: NodeNames, reads_distances: bool) -> EdgeList:
    """Match a sheet's edges to the nodes, as text. With `reads_distances`, distances become weights."""
    require_within(MAX_EDGES, len(sheet.cells), "pairs", sheet.source, "Use a part of the graph.")
    if sheet.cells.num_columns - bool(sheet.index) < 2:
        raise UserError(f"{sheet.source} needs two columns, from and to, and may have a third with weights.")
    sheet = _drop_comments(sheet, nodes.names)
    read = _read_matrix if _is_matrix(sheet, nodes.names) else _read_list
    edges = read(sheet, nodes, reads_distances)
    return replace(edges, notes=(*sheet.notes, *edges.notes))


def _drop_comments(sheet: Sheet, names: pa.Array) -> Sheet:
    """A line that starts with # or % is a comment, unless some node's name starts so."""
    first_column = as_text(sheet.cells.column(0))
    is_comment = np.zeros(len(first_column), dtype=bool)
    for mark in "#%":
        if not pc.any(pc.starts_with(names, mark)).as_py():
            is_comment |= np.asarray(pc.starts_with(first_column, mark))
    return sheet.take(np.flatnonzero(~is_comment)) if is_comment.any() else sheet


def _row(sheet: Sheet, position: int) -> list[str]:
    return [as_text(column[position:][:1])[0].as_py() for column in sheet.cells.columns]


def _first_row_as_header(sheet: Sheet) -> Sheet:
    body = sheet.take(np.arange(1, len(sheet.cells)))
    cells = body.cells.rename_columns(column_names(_row(sheet, 0), sheet.source))
    return replace(body, cells=cells, index=saved_index(cells), has_header=True)


def _is_matrix(sheet: Sheet, names: pa.Array) -> bool:
    """A square of numbers, with or without names above and beside it. A short list can have that shape too."""
    rows, columns = sheet.cells.shape
    has_a_row_per_node = rows - len(names) in (0, 1)
    is_square = abs(rows - columns) <= 1 and (has_a_row_per_node or rows > _MAX_LIST_COLUMNS)
    if not is_square or columns < len(names) <= _MAX_LIST_COLUMNS:
        return False
    header = {name.lower() for name in (sheet.cells.column_names if sheet.has_header else _row(sheet, 0))}
    has_header_of_a_list = any(header.issuperset(ends) for ends in _END_NAMES)
    last_row = _row(sheet, -1)
    are_numbers = all(parse_number(cell.replace(",", ".")) is not None for cell in last_row[1:])
    may_be_a_list = len(names) <= 3 and not sheet.index and last_row[1] in names.to_pylist()
    return are_numbers and not may_be_a_list and not has_header_of_a_list


def _read_matrix(sheet: Sheet, nodes: NodeNames, reads_distances: bool) -> EdgeList:
    size = len(nodes.names)
    if len(sheet.cells) == size + 1:
        sheet = _first_row_as_header(sheet)
    value_columns = sheet.cells.column_names[-size:]
    axis_labels = [sheet.text(name) for name in sheet.cells.column_names[:-size]]
    if sheet.has_header:
        axis_labels.append(pa.chunked_array([value_columns], pa.large_string()))
    orders = [_node_positions(labels, nodes.names) for labels in axis_labels]
    is_named = bool(orders) and all(len(np.unique(order[order >= 0])) == size for order in orders)
    is_bare = all(labels.to_pylist() == list(map(str, range(size))) for labels in axis_labels)  # or numbered
    if (len(sheet.cells), len(value_columns)) != (size, size) or not (is_named or is_bare):
        raise UnknownNodeError(
            f"{sheet.source} is a matrix, and needs {size:,} rows and columns, each {nodes.description}."
        )
    values = np.column_stack([_read_weights(sheet, name) for name in value_columns])
    rows, columns = np.nonzero(values)
    weights = values[rows, columns]
    ends = np.stack([orders[0][rows], orders[-1][columns]] if is_named else [rows, columns])
    notes = [f"Read {sheet.source} as a matrix" + ("." if is_named else ", in the order of the table.")]
    if reads_distances and _look_like_distances(values, np.eye(size, dtype=bool)):
        weights = _distances_to_weights(weights)
        notes.append("Its diagonal alone is 0, so it holds distances: near pairs are tied hardest.")
    return EdgeList(ends, weights, tuple(notes), is_named)


def _read_list(sheet: Sheet, nodes: NodeNames, reads_distances: bool) -> EdgeList:
    if not sheet.has_header and len(sheet.cells) and _is_list_header(_row(sheet, 0), nodes.names):
        sheet = _first_row_as_header(sheet)
    names = [name for name in sheet.cells.column_names if name != sheet.index]
    end_columns = _end_columns(names)
    others = [name for name in names if name not in end_columns]
    ends = np.stack([_read_end(sheet, column, others, nodes) for column in end_columns])

    column = next((name for name in others if name.lower() in _WEIGHT_NAMES), None)
    holds_distances = False
    if column is None and reads_distances:
        is_self_loop = ends[0] == ends[1]
        column = next((name for name in others if _holds_distances(sheet, name, is_self_loop)), None)
        holds_distances = column is not None
    if (
        column is None and others and not sheet.has_header
    ):  # Under a header it may be anything, such as a time.
        column = others[0]

    unused = [name for name in others if name != column]
    notes = [f"Not used in {sheet.source}: {listing(unused)}. Weights go under 'weight'."] if unused else []
    if column is None:
        return EdgeList(ends, notes=tuple(notes))
    weights = _read_weights(sheet, column)
    note = f"Weights: the column '{column}' of {sheet.source}"
    if holds_distances:
        weights = _distances_to_weights(weights)
        note += ", as distances: near pairs are tied hardest"
    return EdgeList(ends, weights, (*notes, f"{note}."))


def _is_list_header(row: list[str], names: pa.Array) -> bool:
    """A header has the usual names for the two ends, or else has neither a node's name nor a number."""
    is_edge = pc.any(pc.is_in(pa.array(row[:2]), names)).as_py() or parse_number(row[0]) is not None
    return tuple(cell.lower() for cell in row[:2]) in _END_NAMES or not is_edge


def _end_columns(names: list[str]) -> list[str]:
    by_lower_case = {name.lower(): name for name in names}
    for source, target in _END_NAMES:
        if source in by_lower_case and target in by_lower_case:
            return [by_lower_case[source], by_lower_case[target]]
    return names[:2]


def _read_end(sheet: Sheet, column: str, other_columns: list[str], nodes: NodeNames) -> np.ndarray:
    """The node that each row of `column` names. Where one is unknown, the error gives the likely cause."""
    text = sheet.text(column)
    positions = _node_positions(text, nodes.names)
    is_unknown = positions < 0
    if not is_unknown.any():
        return positions
    row = int(is_unknown.argmax())
    message = f"{sheet.source}, {sheet.locate(row)}: '{text[row].as_py()[:60]}' is not {nodes.description}."
    if _index_in(pc.utf8_ltrim(text, "0"), pc.utf8_ltrim(nodes.names, "0")).min() >= 0:
        raise NearMatchError(
            f"{message} The two differ in their leading zeros. Write the ids alike in both files."
        )
    if is_unknown.all() and sheet.has_header:
        for other in other_columns:
            if _index_in(sheet.text(other), nodes.names).min() >= 0:
                raise NearMatchError(
                    f"{message} The column '{column}' was taken for an end, though '{other}' would fit. "
                    f"Remove '{column}', or name the two ends source and target."
                )
    raise UnknownNodeError(message)


def _node_positions(text: pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """As `_index_in`, but either file may write a whole number as a float, as NumPy and pandas do."""
    positions = _index_in(text, names)
    if (positions < 0).any():
        as_integers = _index_in(_floats_as_integers(text), _floats_as_integers(names))
        positions = np.where(positions < 0, as_integers, positions)
    return positions


def _floats_as_integers(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """`7.0` and `7.000e+00` become `7`."""
    if pc.all(pc.match_substring_regex(text, r"^\d\.\d+e\+\d\d$")).as_py():
        text = text.cast(pa.float64()).cast(pa.large_string())
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")


def _index_in(text: pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """Each text's position in `names`, or -1. Small numbers index a table, which is far quicker than hashing."""
    if _are_integers(names) and _are_integers(text):
        numbers = np.asarray(names.cast(pa.int64()))
        if numbers.max() < _MAX_SLOTS_PER_NAME * len(names):
            table = np.full(numbers.max() + 2, -1, dtype=np.int32)  # The last slot takes any larger number.
            table[numbers] = np.arange(len(names))
            return table.take(np.asarray(text.cast(pa.int64())), mode="clip")
    return np.asarray(pc.index_in(text, names).fill_null(-1))


def _are_integers(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether each is the usual spelling of a number that fits 64 bits. `007` is another name than `7`."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return False
    digits = np.asarray(pc.binary_length(text))
    has_leading_zero = np.asarray(pc.starts_with(text, "0")) & (digits > 1)
    return digits.max() <= 18 and not has_leading_zero.any()


def _read_weights(sheet: Sheet, name: str) -> np.ndarray:
    relation = infer_types(replace(sheet, cells=sheet.cells.select([name])))
    relation.require_readable(name, "Mend it.")  # --missing is not for weights.
    weights = relation.as_numbers(name, "a number to serve as a weight.")
    is_valid = weights >= 0
    if not is_valid.all():
        raise relation.cell_error(
            name, is_valid.argmin(), "and a weight must be a number that is not negative."
        )
    return weights


def _holds_distances(sheet: Sheet, name: str, is_self_loop: np.ndarray) -> bool:
    """Judged by the column's name, or else by its values."""
    if _DISTANCE_NAME.search(name):
        return True
    if not is_self_loop.any():
        return False
    on_self_loops = sheet.text(name).filter(is_self_loop).to_pylist()
    are_zeros = all(parse_number(cell) == 0 for cell in on_self_loops)
    return are_zeros and _look_like_distances(_read_weights(sheet, name), is_self_loop)


def _look_like_distances(values: np.ndarray, is_self_loop: np.ndarray) -> bool:
    """Whether each node is 0 from itself, and hardly from any other. Among weights, 0 means no edge."""
    others = values[~is_self_loop]
    few_others_are_zero = (others == 0).sum() < _MAX_ZERO_DISTANCES * len(others)
    return not values[is_self_loop].any() and few_others_are_zero and np.ptp(others) > 0


def _distances_to_weights(distances: np.ndarray) -> np.ndarray:
    """exp(−d / mean distance), which does not depend on the unit."""
    if not distances.any():
        return np.ones(len(distances))
    return np.exp(-distances / distances[distances > 0].mean())
