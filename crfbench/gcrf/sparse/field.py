"""The field of `crfbench.gcrf.field` with a sparse Q, and the likelihoods and conditionals that it supports.

Arrays here are (outputs, instances), with the outputs in elimination order. A gradient is one vector, with
respect to α and then β.
"""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.gcrf.arrays import distinct_rows
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.likelihoods import logistic_log_likelihood
from crfbench.gcrf.linalg import LANES
from crfbench.gcrf.sparse.direct import Cholesky, factor_pattern
from crfbench.gcrf.sparse.graphs import SparseGraphs
from crfbench.gcrf.sparse.iterative import ConjugateGradients

CHUNK_CELLS = 2**17
"""Instances are solved side by side in chunks of about this many cells, but of `LANES` instances at least."""


class SparseBatch(NamedTuple):
    """The instances that have the same nulls, and so the same Q."""

    data: FieldData
    rows: np.ndarray
    groups: list[np.ndarray]  # `rows`, divided where asked by which targets they know


class SparsePrecision:
    """Q = 2·(Σα·terms[0] + Σ_l β_l·terms[l]), with the linear solver that is cheaper for its pattern."""

    def __init__(self, terms: list[sparse.csr_array], weights: Weights) -> None:
        self.terms = terms
        self.weights = weights
        coefficients = 2 * np.concatenate([[weights.alpha.sum()], weights.beta])
        self.matrix = sum(term * coefficient for term, coefficient in zip(terms, coefficients, strict=True))
        pattern = factor_pattern(self.matrix)
        self.solver = ConjugateGradients(self.matrix) if pattern is None else Cholesky(self.matrix, pattern)

    def block(self, kept: np.ndarray) -> "SparsePrecision":
        """The precision of the outputs marked `kept`, given the others."""
        if kept.all():
            return self
        return SparsePrecision([term[kept][:, kept] for term in self.terms], self.weights)

    def backward(self, grad_coefficients: np.ndarray) -> np.ndarray:
        """The gradient, from the derivatives with respect to the coefficient of each of `terms`."""
        grad_alpha = np.full(len(self.weights.alpha), grad_coefficients[0])
        return 2 * np.concatenate([grad_alpha, grad_coefficients[1:]])


class SparseField:
    """N(μ, Σ) for every instance of a batch.

    Attributes:
        outputs: Those that are not null, in elimination order.
    """

    def __init__(self, batch: SparseBatch, weights: Weights) -> None:
        self.batch = batch
        self.data = batch.data
        self.alpha = weights.alpha
        graphs = _sparse_graphs(self.data)
        is_null = self.data.null[batch.rows[0], graphs.order]
        self.outputs = graphs.order[~is_null]
        self.precision = SparsePrecision(graphs.terms(self.outputs), weights)

    def chunks(self, rows: np.ndarray) -> Iterator["FieldChunk"]:
        length = LANES * ceil(CHUNK_CELLS / (LANES * len(self.outputs)))
        for first in range(0, len(rows), length):
            yield FieldChunk(self, rows[first : first + length])

    def unknown(self, group: np.ndarray) -> np.ndarray:
        """True at the outputs whose targets the instances of `group` do not know."""
        return np.isnan(self.data.targets[group[0], self.outputs])


class FieldChunk:
    """Some instances of a field, with their `mean`, their `targets` (NaN where unknown) and their weights."""

    def __init__(self, field: SparseField, rows: np.ndarray) -> None:
        data = field.data
        self.field = field
        self.rows = rows
        self.predictions = data.predictions[rows].reshape(-1, len(field.alpha))
        self.targets = self._transposed(data.targets[rows])
        self.sample_weight = None if data.sample_weight is None else data.sample_weight[rows]
        total_alpha = field.alpha.sum()
        average = self._transposed(self.predictions @ (field.alpha / total_alpha))
        # Solving only for the graphs' correction to the average keeps the error independent of its level.
        residual = field.precision.matrix @ average - 2 * total_alpha * average
        self.mean = average - field.precision.solver.solve(residual)

    def shift(self, unknown: np.ndarray, block: SparsePrecision) -> np.ndarray:
        """m − μ, where m is the mean given the known targets, and `block` is Q at the `unknown` outputs."""
        shift = self.targets - self.mean
        shift[unknown] = 0
        if unknown.any() and not unknown.all():
            from_known = self.field.precision.matrix @ shift
            shift[unknown] = -block.solver.solve(from_known[unknown])
        return shift

    def backward(self, grad_linear: np.ndarray, right_factor: np.ndarray) -> np.ndarray:
        """The gradient, where ∂/∂b = grad_linear and ∂/∂Q = −grad_linear·right_factorᵀ."""
        field = self.field
        grad_coefficients = [-np.vdot(grad_linear, term @ right_factor) for term in field.precision.terms]
        grad = field.precision.backward(np.array(grad_coefficients))
        grad_cells = np.zeros((field.data.null.shape[1], len(self.rows)))
        grad_cells[field.outputs] = grad_linear
        grad[: len(field.alpha)] += 2 * grad_cells.T.ravel() @ self.predictions
        return grad

    def _transposed(self, cells: np.ndarray) -> np.ndarray:
        """From one value for each instance and output, to (outputs, instances) in elimination order."""
        by_output = np.ascontiguousarray(cells.reshape(len(self.rows), -1).T)
        return by_output[self.field.outputs]


SparseLikelihood = Callable[[SparseField], Iterator[tuple[float, np.ndarray]]]
"""Yields the terms of a sum, each with its gradient."""


class SparseSolver:
    """A `likelihood` of `data` as a function of the weights. With `by_known`, each batch gets its `groups`."""

    def __init__(self, data: FieldData, likelihood: SparseLikelihood, *, by_known: bool = False) -> None:
        self.data = data
        self.likelihood = likelihood
        self.by_known = by_known
        self.batches = _split(data, by_known=by_known)

    def take(self, rows: np.ndarray) -> "SparseSolver":
        """The same likelihood on these instances alone."""
        return SparseSolver(self.data.take(rows), self.likelihood, by_known=self.by_known)

    def evaluate(self, weights: Weights) -> tuple[float, Weights]:
        """The likelihood summed over all instances, and its gradient with respect to α and β."""
        predictors = len(weights.alpha)
        value = 0.0
        grad = np.zeros(predictors + len(weights.beta))
        for batch in self.batches:
            for term_value, term_grad in self.likelihood(SparseField(batch, weights)):
                value += term_value
                grad += term_grad
        return float(value), Weights(grad[:predictors], grad[predictors:])

    def mean_degrees(self) -> np.ndarray:
        """Each graph's mean weighted degree, as (L,)."""
        return np.array([graph.sum() / graph.shape[0] for graph in _sparse_graphs(self.data).graphs])


def gaussian_likelihood(field: SparseField) -> Iterator[tuple[float, np.ndarray]]:
    """The log-likelihood of the known targets, by the formula of the dense `gaussian_likelihood`."""
    yield _half_log_determinants(field, field.precision, field.batch.rows)
    for group in field.batch.groups:
        unknown = field.unknown(group)
        block = field.precision.block(unknown)
        value, grad = _half_log_determinants(field, block, group)
        known_weight = field.data.weight_of(group).sum() * (~unknown).sum()
        yield -value - known_weight * np.log(2 * np.pi) / 2, -grad
        for chunk in field.chunks(group):
            shift = chunk.shift(unknown, block)
            grad_linear = shift if chunk.sample_weight is None else shift * chunk.sample_weight
            squared_distance = np.vdot(grad_linear, field.precision.matrix @ shift)
            yield -squared_distance / 2, chunk.backward(grad_linear, chunk.mean + shift / 2)


def bernoulli_likelihood(field: SparseField) -> Iterator[tuple[float, np.ndarray]]:
    """The log-likelihood of GCRFBCnb."""
    for chunk in field.chunks(field.batch.rows):
        known = (~np.isnan(chunk.targets)).astype(float)
        labels = np.nan_to_num(chunk.targets)
        value, grad_mean = logistic_log_likelihood(labels, known, chunk.mean, chunk.sample_weight)
        grad_linear = field.precision.solver.solve(grad_mean)
        yield value, chunk.backward(grad_linear, chunk.mean)


def conditionals(data: FieldData, weights: Weights, *, variances: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every output's mean and variance given the known targets, each (M, N), with NaN at null outputs.

    The variances cost more than the means, so they are NaN too unless asked for.
    """
    mean = np.full(data.null.shape, np.nan)
    variance = np.full(data.null.shape, np.nan)
    for batch in _split(data, by_known=True):
        field = SparseField(batch, weights)
        for group in batch.groups:
            unknown = field.unknown(group)
            block = field.precision.block(unknown)
            for chunk in field.chunks(group):
                conditional_mean = chunk.mean + chunk.shift(unknown, block)
                filled = np.where(unknown[:, None], conditional_mean, chunk.targets)
                mean[np.ix_(chunk.rows, field.outputs)] = filled.T
            if variances:
                variance[np.ix_(group, field.outputs[~unknown])] = 0
                variance[np.ix_(group, field.outputs[unknown])] = block.solver.variances()
    return mean, variance


def _half_log_determinants(
    field: SparseField, precision: SparsePrecision, rows: np.ndarray
) -> tuple[float, np.ndarray]:
    """½·log|precision| times the total weight of `rows`, and its gradient."""
    share = len(rows) / len(field.data.null)
    value, grad_coefficients = precision.solver.log_determinant(precision.terms, share, seed=int(rows[0]))
    weight = field.data.weight_of(rows).sum()
    return weight * value / 2, weight * precision.backward(grad_coefficients) / 2


def _split(data: FieldData, *, by_known: bool) -> list[SparseBatch]:
    """Cut the data into batches, leaving out the instances in which every output is null."""
    batches = []
    for rows in _equal_rows(data.null):
        if data.null[rows[0]].all():
            continue
        groups = [rows[group] for group in _equal_rows(data.known[rows])] if by_known else [rows]
        batches.append(SparseBatch(data, rows, groups))
    return batches


def _equal_rows(flags: np.ndarray) -> list[np.ndarray]:
    """For each distinct row of `flags`, the positions at which it occurs."""
    pattern_of_row, counts = distinct_rows(flags)
    return np.split(np.argsort(pattern_of_row, kind="stable"), counts.cumsum()[:-1])


def _sparse_graphs(data: FieldData) -> SparseGraphs:
    assert isinstance(data.graphs, SparseGraphs)
    return data.graphs
