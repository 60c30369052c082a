"""Graphs in NumPy's npz files, in the two layouts that are common."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from crfbench.data.formats.opening import reading
from crfbench.data.graphs import make_graph
from crfbench.errors import UserError
from crfbench.problem import UNLABELLED, Graph
from crfbench.support.limits import require_room

_MASKS = ("train_masks", "val_masks", "test_masks")
_LAYOUTS = (
    "node_labels, edges and optionally node_features, edge_weights and *_masks; "
    "or labels, the CSR parts adj_* and optionally attr_* or attr_matrix"
)


def read_npz(path: Path, name: str) -> Graph:
    """Arrays that the layout does not name are never read, so pickled extras do no harm."""
    with reading(path, "a graph in npz form"):
        with zipfile.ZipFile(path) as archive:
            require_room(sum(member.file_size for member in archive.infolist()), path, growth=2)
        with np.load(path, allow_pickle=False) as arrays:
            if "adj_indptr" in arrays:
                return _from_csr_parts(arrays, name)
            if "edges" not in arrays:
                raise UserError(f"{path} has no array named edges. A graph holds {_LAYOUTS}.")
            return _from_edge_list(arrays, name)


def _from_edge_list(arrays: Mapping[str, np.ndarray], name: str) -> Graph:
    if "node_features" not in arrays and "node_labels" not in arrays:
        raise UserError(f"{name} has neither node_labels nor node_features. A graph holds {_LAYOUTS}.")
    features = arrays.get("node_features")
    if features is None:
        features = np.empty((len(arrays["node_labels"]), 0))
    edges = arrays["edges"]
    labels = node_labels(arrays, "node_labels", features.shape[0])
    if edges.ndim != 2 or 2 not in edges.shape or (edges % 1).any():
        raise UserError(f"The edges of {name} must be pairs of node numbers; their shape is {edges.shape}.")
    edges = (edges.T if edges.shape[1] == 2 else edges).astype(np.int64)
    has_masks = any(key in arrays for key in _MASKS)
    given = splits_from_masks(arrays, _MASKS, name, len(labels)) if has_masks else []
    return make_graph(name, features, edges, labels, weights=arrays.get("edge_weights"), given=given)


def splits_from_masks(
    arrays: Mapping[str, np.ndarray], keys: Sequence[str], name: str, nodes: int
) -> list[Sequence[np.ndarray]]:
    """The nodes of each part of each split. A part with one mask has it in every split."""
    masks = [_masks(arrays, key, name, nodes) for key in keys]
    split_counts = {len(part) for part in masks if len(part) != 1}
    if len(split_counts) > 1:
        raise UserError(f"The masks of {name} hold different numbers of splits.")
    splits = zip(*np.broadcast_arrays(*masks), strict=True)
    return [[np.flatnonzero(mask) for mask in split] for split in splits]


def _masks(arrays: Mapping[str, np.ndarray], key: str, name: str, nodes: int) -> np.ndarray:
    """(splits, nodes), whichever way round the file has them."""
    if key not in arrays:
        raise UserError(f"{name} has some masks but no {key}. Give all of {', '.join(_MASKS)}, or none.")
    masks = np.atleast_2d(arrays[key])
    if masks.ndim != 2 or nodes not in masks.shape or not np.isin(masks, (0, 1)).all():
        raise UserError(f"The {key} of {name} must hold true or false for each of its {nodes:,} nodes.")
    return masks if masks.shape[1] == nodes else masks.T


def _from_csr_parts(arrays: Mapping[str, np.ndarray], name: str) -> Graph:
    adjacency = _csr(arrays, "adj").tocoo()
    labels = node_labels(arrays, "labels", adjacency.shape[0])
    if adjacency.shape != (len(labels), len(labels)):
        raise UserError(f"{name} has {len(labels):,} labels and an adjacency of shape {adjacency.shape}.")
    features = _csr(arrays, "attr") if "attr_data" in arrays else arrays.get("attr_matrix")
    if features is None:
        features = np.empty((len(labels), 0))
    return make_graph(name, features, np.array(adjacency.coords), labels, weights=adjacency.data)


def _csr(arrays: Mapping[str, np.ndarray], prefix: str) -> sparse.csr_array:
    parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))
    matrix.check_format(full_check=True)
    return matrix


def node_labels(arrays: Mapping[str, np.ndarray], key: str, nodes: int) -> np.ndarray:
    """(nodes,). A graph that is only to be predicted may have no labels."""
    labels = arrays.get(key, np.full(nodes, UNLABELLED))
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
