"""The Gaussian field that every model shares, in dense algebra, and the chain rule from it back to α and β.

With base predictions R and the Laplacians L_l of the graphs, one instance has

    Q = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      b = 2·R·α      Σ = Q⁻¹      μ = Σ·b

A model adds a likelihood, which scores the targets under N(μ, Σ). Instances are batched by graph, so that a
precision matrix Q is factorised once for all that share it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from crfbench.gcrf.arrays import chunks, distinct_rows
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.linalg import invert
from crfbench.support.jit import kernel

BATCH_CELLS = 2**15
"""The instances of one graph are cut into batches of about this many cells, so that the work stays in cache."""

INSTANCES_PER_OUTPUT = 20
"""A batch may always hold this many times N instances, so that factorising Q again for it costs little."""

RARE_PATTERN_ENTRIES = 2000
"""A pattern with n·N² under this is cheaper to factorise n times over than to give a batch of its own."""


class Weights(NamedTuple):
    """α (K,) and β (L,), or derivatives with respect to them."""

    alpha: np.ndarray
    beta: np.ndarray


class Score(NamedTuple):
    """A likelihood's value on a batch, and its derivatives with respect to b and Q."""

    value: float
    grad_linear: np.ndarray  # (G, n, N)
    grad_precision: np.ndarray  # (G, N, N), summed over n; only its symmetric part matters


@dataclass(frozen=True, eq=False)
class Batch:
    """G distinct sets of graphs, each shared by n instances.

    Graphs common to all instances make one batch with G = 1; graphs that differ by instance make batches
    with n = 1; patterns of nulls lie between. Matrix products broadcast alike over all three.
    A null output keeps its place in the arrays, but has no edges and no target, so it affects nothing.
    """

    rows: np.ndarray  # (G, n), positions in the data
    predictions: np.ndarray  # (G, n, N, K)
    targets: np.ndarray  # (G, n, N), 0 where not known
    known: np.ndarray  # (G, n, N), 1 or 0
    graphs: np.ndarray  # (1 or G, L, N, N)
    present: np.ndarray  # (G, N), false for a null output
    sample_weight: np.ndarray  # (G, n)

    @cached_property
    def graph_weight(self) -> np.ndarray:
        """(G,), the total weight of the instances that share each set of graphs."""
        return self.sample_weight.sum(axis=1)

    @cached_property
    def cell_weight(self) -> float:
        """The number of cells, known or not, each counted with its instance's weight."""
        return self.graph_weight.sum() * self.known.shape[2]

    @cached_property
    def is_weighted(self) -> bool:
        """Whether any instance has a weight other than 1."""
        return bool((self.sample_weight != 1).any())

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """`values` (G, n, N), each times its instance's weight."""
        return values * self.sample_weight[:, :, None] if self.is_weighted else values

    def precision(self, total_alpha: float, beta: np.ndarray) -> np.ndarray:
        """Q = 2·(Σα·I + Σ_l β_l·L_l), as (G, N, N)."""
        return _precision(self.graphs, self.present, total_alpha, beta)

    def precision_backward(self, grad_precision: np.ndarray) -> tuple[float, np.ndarray]:
        """Derivatives with respect to Σα and β (L,), from those with respect to Q (G, N, N)."""
        return _precision_backward(self.graphs, self.present, grad_precision)


class Field:
    """N(μ, Σ) for every instance of a batch.

    Attributes:
        precision: Q, as (G, N, N).
        covariance: Σ, as (G, N, N).
        variance: The diagonal of Σ, as (G, 1, N).
        log_determinants: log|Q|, as (G,).
        mean: μ, as (G, n, N).
    """

    def __init__(self, batch: Batch, weights: Weights) -> None:
        self.batch = batch
        self.precision = batch.precision(weights.alpha.sum(), weights.beta)
        self.variance, self.covariance, self.log_determinants = invert(self.precision)
        linear = batch.predictions.reshape(-1, len(weights.alpha)) @ (2 * weights.alpha)
        self.mean = linear.reshape(batch.targets.shape) @ self.covariance

    def score_posterior(self, value: float, shift: np.ndarray, total_covariance: np.ndarray) -> Score:
        """The derivatives of a log marginal likelihood, from the moments of its posterior N(m, V).

            ∂/∂b = m − μ        ∂/∂Q = ½·Σ_instances (Σ + μμᵀ − V − mmᵀ)

        Args:
            value: The log marginal likelihood, or a lower bound that this posterior maximises.
            shift: m − μ, as (G, n, N).
            total_covariance: The weighted sum of V over the instances of each graph, as (G, N, N).
        """
        grad_linear = self.batch.weighted(shift)
        explained_covariance = self.batch.graph_weight[:, None, None] * self.covariance - total_covariance
        grad_precision = explained_covariance / 2 - grad_linear.mT @ (self.mean + shift / 2)
        return Score(value, grad_linear, grad_precision)


Likelihood = Callable[[Field], Score]


class DenseSolver:
    """A `likelihood` of `data` as a function of the weights. `by_known` is passed on to `split`."""

    def __init__(self, data: FieldData, likelihood: Likelihood, *, by_known: bool = False) -> None:
        self.data = data
        self.likelihood = likelihood
        self.by_known = by_known
        self.batches = split(data, by_known=by_known)

    def take(self, rows: np.ndarray) -> "DenseSolver":
        """The same likelihood on these instances alone."""
        return DenseSolver(self.data.take(rows), self.likelihood, by_known=self.by_known)

    def evaluate(self, weights: Weights) -> tuple[float, Weights]:
        """The likelihood summed over all instances, and its gradient with respect to α and β."""
        value = 0.0
        grad_alpha = np.zeros(len(weights.alpha))
        grad_beta = np.zeros(len(weights.beta))
        for batch in self.batches:
            score = self.likelihood(Field(batch, weights))
            grad_total_alpha, batch_grad_beta = batch.precision_backward(score.grad_precision)
            predictions = batch.predictions.reshape(-1, len(grad_alpha))
            value += score.value
            grad_alpha += 2 * (score.grad_linear.ravel() @ predictions) + grad_total_alpha
            grad_beta += batch_grad_beta
        return float(value), Weights(grad_alpha, grad_beta)

    def mean_degrees(self) -> np.ndarray:
        """Each graph's mean weighted degree, as (L,). The degrees sum to the derivative of tr(Q)/2 by its β."""
        outputs = self.data.null.shape[1]
        half_identity = np.eye(outputs) / 2
        total_degrees = np.zeros(self.data.graphs.shape[1])
        total_weight = 0.0
        for batch in self.batches:
            _, degrees = batch.precision_backward(batch.graph_weight[:, None, None] * half_identity)
            total_degrees += degrees
            total_weight += batch.graph_weight.sum()
        return total_degrees / (total_weight * outputs)


def split(data: FieldData, *, by_known: bool = False) -> list[Batch]:
    """Cut dense data into batches. With `by_known`, a graph's instances must also know the same targets."""
    graphs = data.graphs
    assert isinstance(graphs, np.ndarray)
    instances, outputs = data.null.shape
    is_shared = len(graphs) == 1
    if not is_shared:
        groups = [np.arange(instances)[:, None]]
    elif by_known:
        groups = _equal_rows(np.hstack([data.null, ~data.known]), outputs)
    else:
        groups = _equal_rows(data.null, outputs)

    targets = np.where(data.known, data.targets, 0)
    most_instances = max(BATCH_CELLS // outputs, INSTANCES_PER_OUTPUT * outputs)
    return [
        Batch(
            rows=rows,
            predictions=_gather(data.predictions, rows),
            targets=_gather(targets, rows),
            known=_gather(data.known, rows).astype(float),
            graphs=graphs if is_shared else graphs[chunk],
            present=~data.null[rows[:, 0]],
            sample_weight=data.weight_of(rows),
        )
        for group in groups
        for chunk in chunks(len(group), outputs)
        for rows in np.array_split(group[chunk], ceil(group.shape[1] / most_instances), axis=1)
    ]


def _equal_rows(flags: np.ndarray, outputs: int) -> list[np.ndarray]:
    """For each n, the positions (G, n) of the rows of `flags` whose pattern occurs n times."""
    if not flags.any():
        return [np.arange(len(flags))[None]]
    pattern_of_row, counts = distinct_rows(flags)
    counts[counts * outputs**2 < RARE_PATTERN_ENTRIES] = 1
    order = np.argsort(pattern_of_row, kind="stable")
    frequency = counts[pattern_of_row[order]]
    return [order[frequency == count].reshape(-1, count) for count in np.unique(counts)]


def _gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, without a copy where the rows are consecutive."""
    flat = rows.ravel()
    are_consecutive = (flat[1:] - flat[:-1] == 1).all()
    if are_consecutive:
        return values[flat[0] : flat[-1] + 1].reshape(rows.shape + values.shape[1:])
    return values[rows]


@kernel
def _precision(graphs: np.ndarray, present: np.ndarray, total_alpha: float, beta: np.ndarray) -> np.ndarray:
    count, outputs = present.shape
    precisions = np.zeros((count, outputs, outputs))
    for g in range(count):
        similarities = graphs[g if len(graphs) > 1 else 0]
        matrix = precisions[g]
        for graph, weight in enumerate(beta):
            for i in range(outputs):
                for j in range(outputs):
                    matrix[i, j] += weight * similarities[graph, i, j]
        # Turn that weighted sum of graphs into Q, in place.
        for i in range(outputs):
            degree = 0.0
            for j in range(i):
                edge = matrix[i, j] + matrix[j, i] if present[g, i] and present[g, j] else 0.0
                matrix[i, j] = matrix[j, i] = -edge
                matrix[j, j] += edge
                degree += edge
            matrix[i, i] = 2 * total_alpha + degree
    return precisions


@kernel
def _precision_backward(
    graphs: np.ndarray, present: np.ndarray, grad_precision: np.ndarray
) -> tuple[float, np.ndarray]:
    count, outputs = present.shape
    grad_total_alpha = 0.0
    grad_beta = np.zeros(graphs.shape[1])
    grad_edges = np.zeros((outputs, outputs))
    for g in range(count):
        similarities = graphs[g if len(graphs) > 1 else 0]
        grad = grad_precision[g]
        for i in range(outputs):
            grad_total_alpha += 2 * grad[i, i]
            for j in range(i):
                grad_edge = grad[i, i] + grad[j, j] - grad[i, j] - grad[j, i]
                grad_edges[i, j] = grad_edges[j, i] = grad_edge if present[g, i] and present[g, j] else 0.0
        for graph in range(len(grad_beta)):
            total = 0.0
            for i in range(outputs):
                for j in range(outputs):
                    total += grad_edges[i, j] * similarities[graph, i, j]
            grad_beta[graph] += total
    return grad_total_alpha, grad_beta
