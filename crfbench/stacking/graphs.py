"""Graphs over the outputs: those learned from training rows, and a user's own.

In a learned graph, each pair of outputs counts the rows that know both.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import rel_entr

from crfbench.baselines.columns import averages, spreads, weigh_rows
from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats
from crfbench.gcrf.similarities import checked_graphs
from crfbench.problem import Matrix, as_structure

_ROUNDING = 1e-12


def learn_graphs(
    names: Iterable[str], targets: np.ndarray, scores: np.ndarray, sample_weight: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Some of `GRAPHS`, each (N, N), from targets (M, N) and held-out base predictions (M, N, K)."""
    graphs = {}
    for name in names:
        values = scores.mean(axis=2) if name in _OF_PREDICTIONS else targets
        graphs[name] = learn_graph(name, values, sample_weight)
    return graphs


def learn_graph(name: str, values: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    """An edge can only draw two outputs together, so a negative similarity gives none; nor does rounding error."""
    graph = GRAPHS[name](values, sample_weight)
    return np.where(graph > _ROUNDING, graph, 0)


def checked_structure(structure: ArrayLike | Matrix | None, outputs: int) -> Matrix | None:
    """A user's own graph, or an error that names what is wrong with it."""
    if structure is None:
        return None
    graph: Matrix = structure if sparse.issparse(structure) else as_floats("structure", structure)
    if graph.shape != (outputs, outputs):
        raise UserError(
            f"structure must have a row and a column for each output, {(outputs, outputs)}, not {graph.shape}."
        )
    try:
        checked_graphs([graph], 1, outputs, dense=False)
    except UserError as error:
        raise UserError(str(error).replace("S[0, ", "structure[")) from None
    return as_structure(graph)


def normalised(graph: Matrix) -> Matrix:
    """Without self-loops, and with a mean degree of 1, so that the β of different graphs compare."""
    graph = graph - sparse.diags_array(graph.diagonal())
    total = graph.sum()
    return graph * graph.shape[0] / total if total else graph


def _joint_frequencies(labels: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """(2, 2, N, N), the share of rows in which labels i and j take each pair of values."""
    indicators = [(labels == value).astype(float) for value in (0, 1)]
    counts = np.array(
        [[first.T @ weigh_rows(second, sample_weight) for second in indicators] for first in indicators]
    )
    totals = counts.sum(axis=(0, 1))
    return counts / np.where(totals > 0, totals, 1)


def _if_independent(joint: np.ndarray) -> np.ndarray:
    return joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)


def _chi2(labels: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    """Pearson's χ², divided by the number of rows counted."""
    joint = _joint_frequencies(labels, sample_weight)
    expected = _if_independent(joint)
    return ((joint - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(0, 1))


def _mutual_information(labels: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    joint = _joint_frequencies(labels, sample_weight)
    return rel_entr(joint, _if_independent(joint)).sum(axis=(0, 1))


def _agreement(labels: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    return np.trace(_joint_frequencies(labels, sample_weight))


def _correlation(values: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    known = (~np.isnan(values)).astype(float)
    deviations = values - averages(values, sample_weight=sample_weight)
    standard = np.nan_to_num(deviations / spreads(values, sample_weight))
    counts = known.T @ weigh_rows(known, sample_weight)
    return standard.T @ weigh_rows(standard, sample_weight) / np.where(counts > 0, counts, 1)


GRAPHS: dict[str, Callable[[np.ndarray, np.ndarray | None], np.ndarray]] = {
    "chi2": _chi2,
    "information": _mutual_information,
    "agreement": _agreement,
    "correlation": _correlation,
    "predictions": _correlation,
}
_OF_PREDICTIONS = {"predictions"}
"""The graphs that are learned from the base predictions, and not from the targets."""
