"""From the arrays that any reader finds to a checked `Graph`."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph, Matrix, Partition, dense
from crfbench.schema import Schema
from crfbench.support.limits import MAX_EDGES, MAX_NODES, require_within

_SPARSE_BELOW = 0.5
_VALIDATE_ONE_IN = 5
_VALUES_AT_ONCE = 2**18


def make_graph(
    name: str,
    features: Matrix,
    edges: np.ndarray,
    labels: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    given: Sequence[Sequence[np.ndarray]] = (),
    schema: Schema | None = None,
) -> Graph:
    """Check the parts against each other, and put each in its one standard form.

    Args:
        features: (nodes, features).
        edges: (2, edges), in either direction or both.
        labels: (nodes,) whole numbers or text. A negative number, NaN or an empty text is no label.
        weights: (edges,).
        given: the training, validation and test nodes of each split that comes with the data.
        schema: for a table of nodes. Then `labels` are positions in its classes, and a feature may be NaN.
    """
    if features.ndim != 2 or labels.ndim != 1 or features.shape[0] != len(labels):
        raise UserError(
            f"{name} needs one label and one row of features for each node, "
            f"and has labels of shape {labels.shape} and features of shape {features.shape}."
        )
    if weights is not None and weights.shape != edges.shape[1:]:
        raise UserError(f"{name} has {edges.shape[1]:,} edges, and weights of shape {weights.shape}.")
    require_within(MAX_NODES, len(labels), "nodes", name, "Use a part of the graph.")
    require_within(MAX_EDGES, edges.shape[1], "edges", name, "Use a part of the graph.")
    featureless = not features.shape[1]
    features = _as_float32_features(name, features, allow_missing=schema is not None)
    if schema is None:
        labels, classes = _encode_labels(name, labels)
        schema = Schema(task="node", width=features.shape[1], targets=("label",), classes=classes)
    adjacency, notes = make_adjacency(name, edges, weights, len(labels))
    if featureless:
        notes = (*notes, "There are no features, so each node gets one of its own.")
    return Graph(
        name,
        features,
        adjacency,
        labels.astype(np.int64),
        schema.classes,
        tuple(_partition(name, parts, labels) for parts in given),
        notes,
        schema=schema,
        featureless=featureless,
    )


def with_validation_nodes(parts: Sequence[np.ndarray]) -> tuple[Sequence[np.ndarray], list[str]]:
    """A split with validation nodes, which are taken from training if it has none, and a note if so."""
    train, validation, test = parts
    if len(validation) or len(train) < 2:
        return parts, []
    count = max(1, len(train) // _VALIDATE_ONE_IN)
    validation = np.random.default_rng(0).choice(train, count, replace=False)
    note = f"The split has no validation nodes, so {count:,} of its training nodes serve as those."
    return (np.setdiff1d(train, validation), validation, test), [note]


def _as_float32_features(name: str, features: Matrix, allow_missing: bool) -> Matrix:
    """Float32, and sparse exactly when most entries are 0, however the file stored them."""
    nodes, columns = features.shape
    if columns == 0:
        return sparse.eye_array(nodes, format="csr", dtype=np.float32)
    with np.errstate(over="ignore"):
        features = features.astype(np.float32, copy=False)
    values = features if isinstance(features, np.ndarray) else features.data
    invalid = nonzero = 0
    for chunk in np.array_split(values, min(nodes, values.size // _VALUES_AT_ONCE) + 1):
        invalid += int(np.count_nonzero(np.isinf(chunk) if allow_missing else ~np.isfinite(chunk)))
        nonzero += int(np.count_nonzero(chunk != 0))
    if invalid:
        kinds = "beyond float32" if allow_missing else "NaN, infinite or beyond float32"
        raise UserError(f"{name} has {invalid:,} feature values that are {kinds}.")
    if nonzero >= _SPARSE_BELOW * nodes * columns:
        return np.ascontiguousarray(dense(features))
    compact = sparse.csr_array(features)
    compact.sum_duplicates()
    compact.eliminate_zeros()
    return compact


def _encode_labels(name: str, labels: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each node's position among the sorted classes, and the names of those."""
    if labels.dtype.kind in "US":
        labels = labels.astype(str)
        known = labels != ""
        values = labels[known]
    else:
        known = labels >= 0
        if not np.isfinite(labels[known]).all() or (labels[known] % 1).any():
            raise UserError(f"The labels of {name} are not whole numbers, so they are not classes.")
        values = labels[known].astype(np.int64)
    codes = np.full(len(labels), UNLABELLED, dtype=np.int64)
    classes, codes[known] = np.unique(values, return_inverse=True)
    return codes, tuple(map(str, classes))


def make_adjacency(
    name: str, edges: np.ndarray, weights: np.ndarray | None, nodes: int
) -> tuple[sparse.csr_array, tuple[str, ...]]:
    """A symmetric matrix with no self-loops, and notes. An edge listed several times keeps its largest weight."""
    if edges.size and not 0 <= edges.min() <= edges.max() < nodes:
        outside = edges[(edges < 0) | (edges >= nodes)]
        raise UserError(f"An edge of {name} names node {outside[0]}, but the nodes are 0 to {nodes - 1}.")
    kept = edges[0] != edges[1]
    if weights is not None:
        weights = _as_float32_weights(name, weights)
        kept &= weights > 0
    upper = _upper_triangle(edges, weights, kept, nodes)
    listed = np.count_nonzero(kept)
    counts = {
        "repeated or reversed edges merged": listed - upper.nnz,
        "self-loops or edges of weight 0 dropped": len(kept) - listed,
    }
    return upper + upper.T, tuple(f"{count:,} {what}." for what, count in counts.items() if count)


def _as_float32_weights(name: str, weights: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        weights = weights.astype(np.float32)
    invalid = weights[~np.isfinite(weights) | (weights < 0)]
    if invalid.size:
        raise UserError(
            f"An edge of {name} has the weight {invalid[0]}. A weight is finite and not negative."
        )
    return weights


def _upper_triangle(
    edges: np.ndarray, weights: np.ndarray | None, kept: np.ndarray, nodes: int
) -> sparse.csr_array:
    """Each edge is packed into 64 bits, with its lower node in the high half, so that one sort gives CSR order."""
    pairs = np.minimum(*edges)[kept].astype(np.int64)
    pairs <<= 32
    pairs |= np.maximum(*edges)[kept].astype(np.int32, copy=False)
    if weights is not None:
        weights = weights[kept][np.argsort(pairs)]
    pairs.sort()
    is_first = np.ones(len(pairs), dtype=bool)
    is_first[1:] = pairs[1:] != pairs[:-1]
    pairs = pairs[is_first]
    starts = np.searchsorted(pairs, np.arange(nodes + 1, dtype=np.int64) << 32).astype(np.int32)
    if weights is None:
        weights = np.ones(len(pairs), np.float32)
    else:
        weights = np.maximum.reduceat(weights, np.flatnonzero(is_first))
    return sparse.csr_array((weights, pairs.astype(np.int32), starts), shape=(nodes, nodes))


def _partition(name: str, parts: Sequence[np.ndarray], labels: np.ndarray) -> Partition:
    together = np.concatenate(parts)
    if len(np.unique(together)) < len(together):
        raise UserError(f"A split of {name} puts one node in two of training, validation and test.")
    return Partition(*(np.sort(part[labels[part] != UNLABELLED]) for part in parts))
