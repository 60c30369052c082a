"""Graphs from PyTorch Geometric: a `Data` object, or one of its data sets."""

import inspect
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from crfbench.data.formats.npz import node_labels, splits_from_masks
from crfbench.data.graphs import make_graph, with_validation_nodes
from crfbench.data.named.download import data_home
from crfbench.errors import UserError, unknown
from crfbench.problem import Graph, Matrix

_MASKS = ("train_mask", "val_mask", "test_mask")


def pyg_home() -> Path:
    return data_home() / "pyg"


def is_pyg_data(value: object) -> bool:
    """Judged without importing PyG."""
    return type(value).__module__.startswith("torch_geometric") or hasattr(type(value), "edge_index")


def read_pyg(source: str, trust: bool) -> Graph:
    """`pyg:Class` or `pyg:Class/name`. PyG downloads the data, keeps it and unpickles it in its own way."""
    from torch_geometric import datasets

    _, _, path = source.partition(":")
    kind, _, name = path.partition("/")
    classes = {known.lower(): known for known in datasets.__all__ if known[0].isupper()}
    if kind.lower() not in classes:
        raise unknown("PyG data set", kind, classes.values())
    kind = classes[kind.lower()]
    parameters = inspect.signature(getattr(datasets, kind)).parameters
    if name and "name" not in parameters:
        raise UserError(f"PyG's {kind} takes no name. Give pyg:{kind}.")
    if not name and "name" in parameters and parameters["name"].default is inspect.Parameter.empty:
        raise UserError(f"PyG's {kind} needs a name. Give pyg:{kind}/NAME.")
    arguments = {"name": name} if name else {}
    if "root" in parameters:
        if not trust:
            raise UserError(
                f"PyG unpickles the files of {source}, which can run any code. To allow it, give --trust."
            )
        arguments["root"] = str(pyg_home() / kind)
    try:
        with redirect_stdout(sys.stderr):
            dataset = getattr(datasets, kind)(**arguments)
    except Exception as error:  # a bad name, no network, a folder that cannot be written, ...
        reason = str(error).rstrip(".") or "it knows no such name"  # Names are checked by a bare assert.
        kept = f" It keeps its files in {arguments['root']}." if "root" in parameters else ""
        raise UserError(f"PyG could not load {source}: {reason}.{kept}") from error
    if len(dataset) != 1:
        raise UserError(f"{source} holds {len(dataset):,} graphs, and the node task needs one.")
    return from_pyg(dataset[0], source)


def from_pyg(data: object, name: str) -> Graph:
    from torch_geometric.data import Data

    if not isinstance(data, Data) or data.edge_index is None:
        raise UserError(f"{name} must be a PyG Data object with an edge_index, and one kind of node.")
    keys = ("x", "edge_index", "edge_weight", "y", *_MASKS)
    arrays = {key: _to_numpy(data[key]) for key in keys if key in data}
    # With no features PyG counts the nodes from the edges, and would miss a last one that is isolated.
    nodes = len(arrays["y"]) if "y" in arrays and "x" not in arrays else data.num_nodes
    edges = arrays["edge_index"]
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise UserError(
            f"The edge_index of {name} must be whole numbers of shape (2, edges), not {edges.shape}."
        )
    given = []
    notes: list[str] = []
    if "train_mask" in arrays and "test_mask" in arrays:
        arrays.setdefault("val_mask", np.zeros(nodes, dtype=bool))
        for parts in splits_from_masks(arrays, _MASKS, name, nodes):
            parts, notes = with_validation_nodes(parts)
            given.append(parts)
    features = arrays.get("x", np.empty((nodes, 0)))
    labels = node_labels(arrays, "y", nodes)
    graph = make_graph(name, features, edges, labels, weights=arrays.get("edge_weight"), given=given)
    return replace(graph, notes=(*graph.notes, *notes))


def _to_numpy(values: object) -> Matrix:
    """A copy of a tensor. A sparse one becomes a CSR array."""
    import torch

    tensor = torch.as_tensor(values).detach().cpu()
    tensor = tensor.float() if tensor.is_floating_point() else tensor
    if tensor.layout == torch.strided:
        return tensor.numpy().copy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape))
