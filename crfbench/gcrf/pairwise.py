"""A pairwise likelihood for GCRFBCb, whose maximum tends to the true weights.

The Jaakkola-Jordan bound is tightest where the latent variance is 0, so maximising it inflates Σα.
The probability of one or two labels needs no bound, being an integral in at most two dimensions. So each
label is scored given one neighbour's at a time:

    Σ_i mean_j log P(y_i | y_j)        P(y_i, y_j) = E σ(±z_i)·σ(±z_j)

Every label counts once, and without a latent variance this is the log-likelihood of GCRFBCnb.
"""

from functools import cache

import numpy as np

from crfbench.gcrf.field import Batch, Field, Score
from crfbench.support.jit import kernel

PARTNERS = 3
"""Each output is paired with this many of its most similar neighbours, and with those that choose it."""

QUADRATURE_RADIUS = 6.0
"""The quadrature covers this many standard deviations."""

GAUSSIAN_STEP = 1.1
SIGMOID_STEP = 1.4
"""The steps, in deviations and in logits, at which the trapezium rule integrates each factor to 1e-6."""

MOST_STEPS = 64
"""To each side. This bounds the cost, and coarsens the rule where a latent deviation is over 15."""

LARGEST_LOGIT = 150.0
LARGEST_OFFSET = 100.0
"""Exponents are clipped to these, so that no product overflows."""

# The rows of a quadrature grid over a centred pair (z_i, z_j).
MASS = 0
EXP_I = 1  # exp(z_i)
EXP_J = 2  # exp(z_j)
EXP_J_OPPOSED = 3  # exp(z_j) under the opposite correlation, for two labels that differ


class PairwiseLikelihood:
    """The pairwise likelihood. The pairs depend on the graphs alone, so each batch's are chosen once."""

    def __init__(self) -> None:
        self.pair_weights = cache(pair_weights)

    def __call__(self, field: Field) -> Score:
        batch = field.batch
        covariance = field.covariance
        signs = 2 * batch.targets - batch.known
        margins = signs * field.mean
        odds = batch.known * np.exp(-margins.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
        weights = self.pair_weights(batch)
        value, grad_mean, grad_covariance = _score_pairs(
            np.argwhere(weights), weights, batch.sample_weight, covariance, signs, odds
        )
        beyond_clip = np.minimum(margins + LARGEST_LOGIT, 0)  # There, log σ is linear.
        value += batch.weighted(beyond_clip).sum()
        grad_linear = grad_mean @ covariance
        grad_precision = -grad_linear.mT @ field.mean - covariance @ grad_covariance @ covariance
        return Score(value, grad_linear, grad_precision)


def pair_weights(batch: Batch) -> np.ndarray:
    """(G, N, N): the factor of log P(y_i, y_j) under the diagonal, and that of log P(y_i) on it."""
    outputs = batch.present.shape[1]
    similarity = np.zeros((len(batch.rows), outputs, outputs))
    for one_hot_beta in np.eye(batch.graphs.shape[1]):
        graph = np.maximum(-batch.precision(0.0, one_hot_beta), 0)  # without its diagonal and null outputs
        total = graph.sum(axis=(1, 2), keepdims=True)
        similarity += graph / np.where(total > 0, total, 1)

    # Ties go to the next outputs in a circle, so that a uniform graph does not pair all with the first few.
    own = np.arange(outputs)[:, None]
    others = (own + np.arange(1, outputs)) % outputs
    most_similar = np.argsort(-similarity[:, own, others], axis=2, kind="stable")[:, :, :PARTNERS]
    chosen = np.zeros(similarity.shape, dtype=bool)
    np.put_along_axis(chosen, others[own, most_similar], True, axis=2)
    paired = (chosen | chosen.mT) & (similarity > 0)

    shares = paired / np.maximum(paired.sum(axis=2, keepdims=True), 1)
    weights = shares + shares.mT
    diagonal = np.arange(outputs)
    weights[:, diagonal, diagonal] = 1 - weights.sum(axis=2)
    return np.tril(weights)


@kernel
def _score_pairs(
    pairs: np.ndarray,
    weights: np.ndarray,
    sample_weight: np.ndarray,
    covariance: np.ndarray,
    signs: np.ndarray,
    odds: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The sum of the weighted log-probabilities, and its derivatives with respect to μ and Σ.

    `odds` is exp(∓μ), against the label. It is 0 for an unknown label, whose σ is then 1. A single label is
    scored as a pair whose second label is unknown.
    By Price's theorem, ∂/∂Σ_ij is ∂²/∂μ_i∂μ_j under the integral, and half that where i = j.
    """
    value = 0.0
    grad_mean = np.zeros(odds.shape)
    grad_covariance = np.zeros(covariance.shape)
    grid = np.empty((4, (2 * MOST_STEPS + 1) ** 2))
    for graph, i, j in pairs:
        is_pair = i != j
        sigma = covariance[graph]
        nodes = _fill_grid(grid, sigma[i, i], is_pair * sigma[i, j], is_pair * sigma[j, j])
        for row in range(odds.shape[1]):
            weight = weights[graph, i, j] * sample_weight[graph, row]
            sign_i = signs[graph, row, i]
            sign_j = is_pair * signs[graph, row, j]
            odds_i = odds[graph, row, i]
            odds_j = is_pair * odds[graph, row, j]
            exp_j = EXP_J if sign_i == sign_j else EXP_J_OPPOSED
            probability, p, q, pp, pq, qq = _integrate(grid, nodes, odds_i, odds_j, exp_j)
            value += weight * np.log(probability)
            grad_mean[graph, row, i] += weight * sign_i * (1 - p)
            grad_mean[graph, row, j] += weight * sign_j * (1 - q)
            grad_covariance[graph, i, i] += weight * sign_i**2 * (1 - 3 * p + 2 * pp) / 2
            grad_covariance[graph, j, j] += weight * sign_j**2 * (1 - 3 * q + 2 * qq) / 2
            grad_covariance[graph, i, j] += weight * sign_i * sign_j * (1 - p - q + pq)
    return value, grad_mean, grad_covariance


@kernel
def _integrate(
    grid: np.ndarray, nodes: int, odds_i: float, odds_j: float, exp_j: int
) -> tuple[float, float, float, float, float, float]:
    """With p and q the two sigmoids: E p·q, and then the posterior means of p, q, p², p·q and q²."""
    total = sum_p = sum_q = sum_pp = sum_pq = sum_qq = 0.0
    for node in range(nodes):
        inverse_p = 1 + odds_i * grid[EXP_I, node]
        inverse_q = 1 + odds_j * grid[exp_j, node]
        pq = 1 / (inverse_p * inverse_q)  # One division serves both sigmoids.
        p = pq * inverse_q
        q = pq * inverse_p
        mass = grid[MASS, node] * pq
        total += mass
        sum_p += mass * p
        sum_q += mass * q
        sum_pp += mass * p * p
        sum_pq += mass * pq
        sum_qq += mass * q * q
    return total, sum_p / total, sum_q / total, sum_pp / total, sum_pq / total, sum_qq / total


@kernel
def _fill_grid(grid: np.ndarray, variance_i: float, covariance: float, variance_j: float) -> int:
    """Lay a quadrature rule over a centred pair (z_i, z_j), and return the number of its nodes.

    For independent standard normals u and v, z_i = std_i·u and z_j = loading·u + conditional_std·v.
    """
    std_i = np.sqrt(variance_i)
    loading = covariance / std_i
    conditional_std = np.sqrt(max(variance_j - loading**2, 0.0))
    u_nodes, u_masses = _trapezium_rule(max(std_i, loading))
    v_nodes, v_masses = _trapezium_rule(conditional_std)
    exp_conditional = [_clipped_exp(conditional_std * v) for v in v_nodes]
    nodes = 0
    for a, u in enumerate(u_nodes):
        exp_i = _clipped_exp(std_i * u)
        exp_shared = _clipped_exp(loading * u)
        for b in range(len(v_nodes)):
            if u**2 + v_nodes[b] ** 2 <= (QUADRATURE_RADIUS + GAUSSIAN_STEP / 2) ** 2:
                grid[MASS, nodes] = u_masses[a] * v_masses[b]
                grid[EXP_I, nodes] = exp_i
                grid[EXP_J, nodes] = exp_conditional[b] * exp_shared
                grid[EXP_J_OPPOSED, nodes] = exp_conditional[b] / exp_shared
                nodes += 1
    return nodes


@kernel
def _clipped_exp(offset: float) -> float:
    return np.exp(min(max(offset, -LARGEST_OFFSET), LARGEST_OFFSET))


@kernel
def _trapezium_rule(std: float) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and masses that integrate σ(μ + std·x) over a standard normal x."""
    if std == 0:
        return np.zeros(1), np.ones(1)
    steps_per_unit = np.hypot(1 / GAUSSIAN_STEP, std / SIGMOID_STEP)
    steps = np.ceil(min(QUADRATURE_RADIUS * steps_per_unit, MOST_STEPS))
    nodes = np.arange(-steps, steps + 1) * (QUADRATURE_RADIUS / steps)
    masses = np.exp(-(nodes**2) / 2)
    return nodes, masses / masses.sum()
