"""Graphs over the outputs, learned from training rows. Each pair of outputs counts the rows that know both."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from crfbench.baselines.columns import averages, spreads
from crfbench.problem import Matrix

_ROUNDING = 1e-12


def learn_graphs(names: Iterable[str], targets: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Some of `GRAPHS`, each (N, N), from targets (M, N) and held-out base predictions (M, N, K)."""
    return {
        name: learn_graph(name, scores.mean(axis=2) if name == "predictions" else targets) for name in names
    }


def learn_graph(name: str, values: np.ndarray) -> np.ndarray:
    """An edge can only draw two outputs together, so a negative similarity gives none; nor does rounding error."""
    graph = GRAPHS[name](values)
    return np.where(graph > _ROUNDING, graph, 0)


def normalised(graph: Matrix) -> Matrix:
    """Without self-loops, and with a mean degree of 1, so that the β of different graphs compare."""
    graph = graph - sparse.diags_array(graph.diagonal())
    return graph * graph.shape[0] / total if (total := graph.sum()) else graph


def _joint(labels: np.ndarray) -> np.ndarray:
    """(2, 2, N, N), the share of rows in which labels i and j take each pair of values."""
    sides = [(labels == value).astype(float) for value in (0, 1)]
    counts = np.array([[first.T @ second for second in sides] for first in sides])
    return counts / np.maximum(counts.sum(axis=(0, 1)), 1)


def _independent(joint: np.ndarray) -> np.ndarray:
    return joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)


def _chi2(labels: np.ndarray) -> np.ndarray:
    """Pearson's χ² for each row counted."""
    expected = _independent(joint := _joint(labels))
    return ((joint - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(0, 1))


def _information(labels: np.ndarray) -> np.ndarray:
    joint = _joint(labels)
    return rel_entr(joint, _independent(joint)).sum(axis=(0, 1))


def _agreement(labels: np.ndarray) -> np.ndarray:
    return np.trace(_joint(labels))


def _correlation(values: np.ndarray) -> np.ndarray:
    known = (~np.isnan(values)).astype(float)
    standard = np.nan_to_num((values - averages(values)) / spreads(values))
    return standard.T @ standard / np.maximum(known.T @ known, 1)


GRAPHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "chi2": _chi2,
    "information": _information,
    "agreement": _agreement,
    "correlation": _correlation,
    "predictions": _correlation,
}
