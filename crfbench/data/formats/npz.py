"""Graphs in NumPy's npz files, in the two layouts that are common."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from crfbench.data.formats.opening import reading
from crfbench.data.graphs import make_graph
from crfbench.errors import UserError
from crfbench.limits import require_room
from crfbench.problem import UNLABELLED, Graph, Matrix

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


def read_npz_in(folder: Path, name: str) -> Graph:
    return read_npz(folder / f"{name.replace('-', '_')}.npz", name)


def _from_edge_list(arrays: Mapping[str, np.ndarray], name: str) -> Graph:
    key = "node_features" if "node_features" in arrays else "node_labels"
    if key not in arrays:
        raise UserError(f"{name} has neither node_labels nor node_features. A graph holds {_LAYOUTS}.")
    features, edges = arrays[key], arrays["edges"]
    labels = labels_of(arrays, "node_labels", features.shape[0])
    if edges.ndim != 2 or 2 not in edges.shape or (edges % 1).any():
        raise UserError(f"The edges of {name} must be pairs of node numbers; their shape is {edges.shape}.")
    edges = (edges.T if edges.shape[1] == 2 else edges).astype(np.int64)
    features = features if key == "node_features" else np.empty((len(labels), 0))
    given = given_splits(arrays, _MASKS, name, len(labels)) if any(key in arrays for key in _MASKS) else []
    return make_graph(name, features, edges, labels, weights=arrays.get("edge_weights"), given=given)


def given_splits(
    arrays: Mapping[str, np.ndarray], keys: Sequence[str], name: str, nodes: int
) -> list[Sequence[np.ndarray]]:
    """The nodes of each part of each split. A part with one mask has it in every split."""
    masks = [_masks(arrays, key, name, nodes) for key in keys]
    if len({len(part) for part in masks} - {1}) > 1:
        raise UserError(f"The masks of {name} hold different numbers of splits.")
    return [
        [np.flatnonzero(mask) for mask in split] for split in zip(*np.broadcast_arrays(*masks), strict=True)
    ]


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
    labels = labels_of(arrays, "labels", adjacency.shape[0])
    if adjacency.shape != (len(labels), len(labels)):
        raise UserError(f"{name} has {len(labels):,} labels and an adjacency of shape {adjacency.shape}.")
    features: Matrix = (
        _csr(arrays, "attr")
        if "attr_data" in arrays
        else arrays.get("attr_matrix", np.empty((len(labels), 0)))
    )
    return make_graph(name, features, np.array(adjacency.coords), labels, weights=adjacency.data)


def _csr(arrays: Mapping[str, np.ndarray], prefix: str) -> sparse.csr_array:
    parts = tuple(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr"))
    matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{prefix}_shape"]))
    matrix.check_format(full_check=True)
    return matrix


def labels_of(arrays: Mapping[str, np.ndarray], key: str, nodes: int) -> np.ndarray:
    """A graph that is only to be predicted needs none."""
    labels = arrays.get(key, np.full(nodes, UNLABELLED))
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
