"""A saved model may hold no SciPy object, so a sparse graph is saved as its edges, which loading checks."""

from typing import Any

import numpy as np
from scipy import sparse

from crfbench.problem import Matrix


class HoldsGraphs:
    """A base for the classes whose `graphs`, once fitted, may be sparse."""

    graphs: list[Matrix]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"graphs": [_packed(graph) for graph in getattr(self, "graphs", ())]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"graphs": [_unpacked(graph) for graph in state.get("graphs", ())]}


def _packed(graph: Matrix) -> np.ndarray | tuple[Any, ...]:
    if isinstance(graph, np.ndarray):
        return graph
    edges = graph.tocoo()
    return (edges.data, edges.coords), edges.shape


def _unpacked(graph: np.ndarray | tuple[Any, ...]) -> Matrix:
    return graph if isinstance(graph, np.ndarray) else sparse.csr_array(*graph)
