"""The field of `crfbench.gcrf.field` with a sparse Q. Arrays here are (outputs, instances), in elimination order."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.gcrf.batches import patterns
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.linalg import LANES
from crfbench.gcrf.sparse.direct import Direct, affordable_pattern
from crfbench.gcrf.sparse.iterative import Iterative

RUN_CELLS = 2**17
"""Instances are solved side by side in runs of about this many cells, but of `LANES` at least."""


class SparseBatch(NamedTuple):
    """The instances that have the same nulls, and so the same Q."""

    problem: Problem
    rows: np.ndarray
    groups: list[np.ndarray]  # `rows`, divided where asked by which targets they know


def split(problem: Problem, *, by_known: bool = False) -> list[SparseBatch]:
    """Cut a problem into batches, leaving out the instances in which every output is null."""
    known = problem.known
    return [
        SparseBatch(problem, rows, [rows[group] for group in _alike(known[rows])] if by_known else [rows])
        for rows in _alike(problem.null)
        if not problem.null[rows[0]].all()
    ]


def _alike(flags: np.ndarray) -> list[np.ndarray]:
    pattern, counts = patterns(flags)
    return np.split(np.argsort(pattern, kind="stable"), counts.cumsum()[:-1])


class Precision:
    """Q = 2·(Σα·terms[0] + Σ_l β_l·terms[l]), with the solver that is cheaper for its pattern."""

    def __init__(self, terms: list[sparse.csr_array], weights: Weights) -> None:
        self.terms, self.weights = terms, weights
        factors = 2 * np.concatenate([[weights.alpha.sum()], weights.beta])
        self.matrix = sum(term * factor for term, factor in zip(terms, factors, strict=True))
        pattern = affordable_pattern(self.matrix)
        self.solver = Iterative(self.matrix) if pattern is None else Direct(self.matrix, pattern)

    def block(self, kept: np.ndarray) -> "Precision":
        """The precision of the outputs marked `kept`, given the others."""
        return self if kept.all() else Precision([term[kept][:, kept] for term in self.terms], self.weights)

    def gradient(self, by_terms: np.ndarray) -> np.ndarray:
        """Derivatives with respect to α and then β, from those along `terms`."""
        return 2 * np.concatenate([np.full(len(self.weights.alpha), by_terms[0]), by_terms[1:]])


class SparseField:
    """N(μ, Σ) for every instance of a batch."""

    def __init__(self, batch: SparseBatch, weights: Weights) -> None:
        self.batch, self.problem, self.alpha = batch, batch.problem, weights.alpha
        graphs = self.problem.graphs
        self.outputs = graphs.order[~self.problem.null[batch.rows[0], graphs.order]]
        self.precision = Precision(graphs.terms(self.outputs), weights)

    def runs(self, rows: np.ndarray) -> Iterator["Run"]:
        length = LANES * ceil(RUN_CELLS / (LANES * len(self.outputs)))
        return (Run(self, rows[first : first + length]) for first in range(0, len(rows), length))

    def unknown(self, group: np.ndarray) -> np.ndarray:
        """True at the outputs whose targets the instances of `group` do not know."""
        return np.isnan(self.problem.targets[group[0], self.outputs])


class Run:
    """Some instances of a field, with their `mean` and their `targets`, NaN where unknown."""

    def __init__(self, field: SparseField, rows: np.ndarray) -> None:
        self.field, self.rows = field, rows
        self.predictions = field.problem.predictions[rows].reshape(-1, len(field.alpha))
        self.targets = self._by_output(field.problem.targets[rows])
        total, precision = field.alpha.sum(), field.precision
        average = self._by_output(self.predictions @ (field.alpha / total))
        # Solving for the pull of the graphs alone keeps the error independent of the level of the values.
        self.mean = average - precision.solver.solve(precision.matrix @ average - 2 * total * average)

    def gradient(self, by_linear: np.ndarray, partner: np.ndarray) -> np.ndarray:
        """Derivatives with respect to α and then β, where ∂/∂b = by_linear and ∂/∂Q = −by_linear·partnerᵀ."""
        precision = self.field.precision
        by_terms = np.array([-np.vdot(by_linear, term @ partner) for term in precision.terms])
        gradient = precision.gradient(by_terms)
        by_cell = np.zeros((self.field.problem.null.shape[1], len(self.rows)))
        by_cell[self.field.outputs] = by_linear
        gradient[: len(self.field.alpha)] += 2 * by_cell.T.ravel() @ self.predictions
        return gradient

    def _by_output(self, cells: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(cells.reshape(len(self.rows), -1).T)[self.field.outputs]


SparseLikelihood = Callable[[SparseField], Iterator[tuple[float, np.ndarray]]]
"""Yields the parts of a sum, each with its derivatives with respect to α and then β."""


def evaluate(
    likelihood: SparseLikelihood, batches: list[SparseBatch], weights: Weights
) -> tuple[float, Weights]:
    """A likelihood summed over all instances, and its gradient with respect to α and β."""
    parts = (part for batch in batches for part in likelihood(SparseField(batch, weights)))
    values, gradients = zip(*parts, strict=True)
    return float(sum(values)), Weights(*np.split(np.sum(gradients, axis=0), [len(weights.alpha)]))


def mean_degrees(batches: list[SparseBatch]) -> np.ndarray:
    """Each graph's mean weighted degree, as (L,)."""
    return np.array([graph.sum() / graph.shape[0] for graph in batches[0].problem.graphs.graphs])
