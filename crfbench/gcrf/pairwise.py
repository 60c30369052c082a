"""A pairwise likelihood for GCRFBCb, whose maximum tends to the true weights.

The Jaakkola-Jordan bound is tightest where the latent variance is 0, so maximising it inflates Σα.
The probability of one or two labels needs no bound, being an integral in at most two dimensions. So each
label is scored given one neighbour's at a time:

    Σ_i mean_j log P(y_i | y_j)        P(y_i, y_j) = E σ(±z_i)·σ(±z_j)

Every label counts once, and without a latent variance this is the log-likelihood of GCRFBCnb.
"""

from functools import cache

import numpy as np

from crfbench.gcrf.batches import Batch
from crfbench.gcrf.field import Field, Score
from crfbench.jit import kernel

PARTNERS = 3
"""Each output is paired with this many of its most similar neighbours, and with those that choose it."""

REACH = 6.0
"""The quadrature covers this many standard deviations."""

GAUSSIAN_STEP = 1.1
SIGMOID_STEP = 1.4
"""The steps, in deviations and in logits, at which the trapezium rule integrates each factor to 1e-6."""

MOST_STEPS = 64
"""To each side. This bounds the cost, and coarsens the rule where a latent deviation is over 15."""

LARGEST_LOGIT = 150.0
LARGEST_OFFSET = 100.0
"""Exponents are cut to these, so that no product overflows."""


class Pairwise:
    """The pairwise likelihood. The pairs depend on the graphs alone, so each batch's are chosen once."""

    def __init__(self) -> None:
        self.pairs = cache(pair_weights)

    def __call__(self, field: Field) -> Score:
        batch, covariance = field.batch, field.covariance
        signs = 2 * batch.targets - batch.known
        margins = signs * field.mean
        odds = batch.known * np.exp(-margins.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
        by_mean, by_covariance = np.zeros(odds.shape), np.zeros(covariance.shape)
        weights = self.pairs(batch)
        value = _score(np.argwhere(weights), weights, covariance, signs, odds, by_mean, by_covariance)
        value += np.minimum(margins + LARGEST_LOGIT, 0).sum()  # Beyond the cut, log σ is linear.
        by_linear = by_mean @ covariance
        return Score(value, by_linear, -by_linear.mT @ field.mean - covariance @ by_covariance @ covariance)


def pair_weights(batch: Batch) -> np.ndarray:
    """(G, N, N): the factor of log P(y_i, y_j) under the diagonal, and that of log P(y_i) on it."""
    outputs = batch.present.shape[1]
    similarity = np.zeros((len(batch.rows), outputs, outputs))
    for unit in np.eye(batch.graphs.shape[1]):
        graph = np.maximum(-batch.precision(0.0, unit), 0)
        total = graph.sum(axis=(1, 2), keepdims=True)
        similarity += graph / np.where(total > 0, total, 1)

    # Ties go to the next outputs in a circle, so that a uniform graph does not pair all with the first few.
    own = np.arange(outputs)[:, None]
    others = (own + np.arange(1, outputs)) % outputs
    ranks = np.argsort(-similarity[:, own, others], axis=2, kind="stable")[:, :, :PARTNERS]
    paired = np.zeros(similarity.shape, dtype=bool)
    np.put_along_axis(paired, others[own, ranks], True, axis=2)
    paired = (paired | paired.mT) & (similarity > 0)

    shares = paired / np.maximum(paired.sum(axis=2, keepdims=True), 1)
    weights = shares + shares.mT
    np.einsum("gii->gi", weights)[:] = 1 - weights.sum(axis=2)
    return np.tril(weights)


@kernel
def _score(
    pairs: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
    signs: np.ndarray,
    odds: np.ndarray,
    by_mean: np.ndarray,
    by_covariance: np.ndarray,
) -> float:
    """Sum the weighted log-probabilities, and add their derivatives to the last two arrays.

    `odds` is exp(∓μ), against the label. It is 0 for an unknown label, whose σ is then 1.
    By Price's theorem, ∂/∂Σ_ij is ∂²/∂μ_i∂μ_j under the integral, and half that where i = j.
    """
    value = 0.0
    grid = np.empty((4, (2 * MOST_STEPS + 1) ** 2))
    for graph, i, j in pairs:
        weight, moments, is_pair = weights[graph, i, j], covariance[graph], i != j
        size = _fill_grid(grid, moments[i, i], is_pair * moments[i, j], is_pair * moments[j, j])
        for row in range(odds.shape[1]):
            sign_i, sign_j = signs[graph, row, i], is_pair * signs[graph, row, j]
            odds_i, odds_j = odds[graph, row, i], is_pair * odds[graph, row, j]
            chance, p, q, pp, pq, qq = _integrate(grid, size, odds_i, odds_j, 2 if sign_i == sign_j else 3)
            value += weight * np.log(chance)
            by_mean[graph, row, i] += weight * sign_i * (1 - p)
            by_mean[graph, row, j] += weight * sign_j * (1 - q)
            by_covariance[graph, i, i] += weight * sign_i**2 * (1 - 3 * p + 2 * pp) / 2
            by_covariance[graph, j, j] += weight * sign_j**2 * (1 - 3 * q + 2 * qq) / 2
            by_covariance[graph, i, j] += weight * sign_i * sign_j * (1 - p - q + pq)
    return value


@kernel
def _integrate(
    grid: np.ndarray, size: int, odds_i: float, odds_j: float, side: int
) -> tuple[float, float, float, float, float, float]:
    """With p and q the two sigmoids: E p·q, and then the posterior means of p, q, p², p·q and q²."""
    total = p = q = pp = pq = qq = 0.0
    for node in range(size):
        over_p, over_q = 1 + odds_i * grid[1, node], 1 + odds_j * grid[side, node]
        both = 1 / (over_p * over_q)
        mass, first, second = grid[0, node] * both, both * over_q, both * over_p
        total += mass
        p += mass * first
        q += mass * second
        pp += mass * first * first
        pq += mass * both
        qq += mass * second * second
    return total, p / total, q / total, pp / total, pq / total, qq / total


@kernel
def _fill_grid(grid: np.ndarray, variance_i: float, covariance: float, variance_j: float) -> int:
    """Lay a quadrature rule over a centred pair (z_i, z_j), and return the number of its nodes.

    The rows of `grid` get the masses, exp(z_i), exp(z_j), and exp(z_j) under the opposite correlation.
    """
    deviation = np.sqrt(variance_i)
    slope = covariance / deviation
    rest = np.sqrt(max(variance_j - slope**2, 0.0))
    outer, outer_masses = _rule(max(deviation, slope))
    inner, inner_masses = _rule(rest)
    own = [_growth(rest * node) for node in inner]
    size = 0
    for a, node in enumerate(outer):
        first, shared = _growth(deviation * node), _growth(slope * node)
        for b in range(len(inner)):
            if node**2 + inner[b] ** 2 <= (REACH + GAUSSIAN_STEP / 2) ** 2:
                grid[0, size], grid[1, size] = outer_masses[a] * inner_masses[b], first
                grid[2, size], grid[3, size] = own[b] * shared, own[b] / shared
                size += 1
    return size


@kernel
def _growth(offset: float) -> float:
    return np.exp(min(max(offset, -LARGEST_OFFSET), LARGEST_OFFSET))


@kernel
def _rule(deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """The trapezium rule for σ(μ + deviation·x) over a standard normal x, as nodes and masses."""
    if deviation == 0:
        return np.zeros(1), np.ones(1)
    steps = np.ceil(min(REACH * np.hypot(1 / GAUSSIAN_STEP, deviation / SIGMOID_STEP), MOST_STEPS))
    nodes = np.arange(-steps, steps + 1) * (REACH / steps)
    masses = np.exp(-(nodes**2) / 2)
    return nodes, masses / masses.sum()
