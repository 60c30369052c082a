"""What has a closed form in a dense field: real targets, and binary labels behind a logistic link."""

import numpy as np
from scipy.special import expit, log_expit, ndtr, roots_hermitenorm

from crfbench.gcrf.field import Field, Score, Weights, split
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.linalg import invert
from crfbench.support.jit import kernel

WIDE_VARIANCE = 4.0
"""Above this, the sigmoid is too sharp beside the Gaussian for Gauss-Hermite quadrature."""

CELLS_PER_LOG = 1000
"""A product of this many numbers over ½ cannot underflow."""


def marginals(data: FieldData, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """μ and the diagonal of Σ, each (M, N), with NaN at null outputs."""
    mean = np.empty(data.null.shape)
    variance = np.empty(data.null.shape)
    for batch in split(data):
        field = Field(batch, weights)
        mean[batch.rows] = field.mean
        variance[batch.rows] = field.variance
    mean[data.null] = variance[data.null] = np.nan
    return mean, variance


def conditionals(data: FieldData, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Every output's mean and variance given the known targets, each (M, N), with NaN at null outputs."""
    mean = np.empty(data.null.shape)
    variance = np.empty(data.null.shape)
    for batch in split(data, by_known=True):
        field = Field(batch, weights)
        shift, covariance, _ = _condition(field)
        mean[batch.rows] = np.where(batch.known, batch.targets, field.mean + shift)
        variance[batch.rows] = np.einsum("gii->gi", covariance)[:, None]
    mean[data.null] = variance[data.null] = np.nan
    return mean, variance


def gaussian_likelihood(field: Field) -> Score:
    """log N(y_o; μ_o, Σ_oo) = ½·(log|Q| − log|Q_uu| − (m − μ)ᵀQ(m − μ) − |o|·log 2π), as in `_condition`."""
    batch = field.batch
    shift, covariance, unknown_log_determinants = _condition(field)
    log_determinant = batch.graph_weight.dot(field.log_determinants - unknown_log_determinants)
    squared_distance = np.vdot(shift @ field.precision, batch.weighted(shift))
    known_weight = batch.weighted(batch.known).sum()
    value = (log_determinant - squared_distance - known_weight * np.log(2 * np.pi)) / 2
    return field.score_posterior(value, shift, batch.graph_weight[:, None, None] * covariance)


def _condition(field: Field) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The field given its known targets, where the instances of one graph all know the same outputs.

    With u the unknown outputs and o the others, V_uu = Q_uu⁻¹ and (m − μ)_u = −V_uu·Q_uo·(y − μ)_o.

    Returns:
        m − μ as (G, n, N); V as (G, N, N), zero outside u; and log|Q_uu| as (G,).
    """
    known = field.batch.known[:, :1]
    residual = (field.batch.targets - field.mean) * known
    if known.all():
        return residual, np.zeros(field.precision.shape), np.zeros(len(known))
    both_unknown = (1 - known).mT * (1 - known)
    # Q_uu is padded with the identity, so that the matrices of a batch keep one size.
    padded = invert(field.precision * both_unknown, added=known)
    covariance = padded.total * both_unknown
    shift = residual - residual @ field.precision @ covariance
    return shift, covariance, padded.log_determinants


def bernoulli_likelihood(field: Field) -> Score:
    """The log-likelihood of GCRFBCnb."""
    batch = field.batch
    sample_weight = batch.sample_weight[:, :, None] if batch.is_weighted else None
    value, grad_mean = logistic_log_likelihood(batch.targets, batch.known, field.mean, sample_weight)
    grad_linear = grad_mean @ field.covariance
    return Score(value, grad_linear, -(grad_linear.mT @ field.mean))


def logistic_log_likelihood(
    labels: np.ndarray, known: np.ndarray, logits: np.ndarray, sample_weight: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """Σ log P(y_i) over the known labels, where P(y_i = 1) = σ(logit_i), and its gradient by the logits.

    `sample_weight` must broadcast against the other arrays.
    """
    if sample_weight is not None:
        cell_weight = known * sample_weight
        value = np.vdot(cell_weight, log_expit((2 * labels - 1) * logits))
        return value, cell_weight * (labels - expit(logits))
    grad = np.tanh(logits.ravel() / 2)  # NumPy's is vectorised, and a kernel's is not.
    value = _unweighted_log_likelihood(labels.ravel(), known.ravel(), logits.ravel(), grad)
    return value, grad.reshape(logits.shape)


@kernel
def _unweighted_log_likelihood(
    labels: np.ndarray, known: np.ndarray, logits: np.ndarray, grad: np.ndarray
) -> float:
    """The log-likelihood. On entry `grad` holds tanh(μ/2), and it is overwritten with the derivatives.

    log P(y) = (y − ½)·μ − |μ|/2 + log σ(|μ|). That σ is at least ½, so a run of them can share one logarithm.
    """
    value = 0.0
    for first in range(0, len(logits), CELLS_PER_LOG):
        run = slice(first, first + CELLS_PER_LOG)
        label, is_known, logit, run_grad = labels[run], known[run], logits[run], grad[run]
        product = 1.0
        for i in range(len(label)):
            tanh = run_grad[i]
            centred = label[i] - is_known[i] / 2
            value += centred * logit[i] - is_known[i] * abs(logit[i]) / 2
            product *= 1 - is_known[i] * (1 - abs(tanh)) / 2
            run_grad[i] = centred - is_known[i] * tanh / 2
        value += np.log(product)
    return value


def expected_sigmoid(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """∫σ(z)·N(z; mean, variance) dz for each entry, to within 1e-8 at any variance."""
    probability = np.full(mean.shape, np.nan)
    narrow = variance <= WIDE_VARIANCE
    wide = variance > WIDE_VARIANCE  # A null output's NaN is neither.
    if narrow.any():
        probability[narrow] = _integrate_over_gaussian(mean[narrow], np.sqrt(variance[narrow]))
    if wide.any():
        probability[wide] = _integrate_over_logistic(mean[wide], np.sqrt(variance[wide]))
    return probability.clip(0, 1)


def _integrate_over_gaussian(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Gauss-Hermite quadrature, with as many points as the widest Gaussian needs."""
    nodes, masses = roots_hermitenorm(3 + int(24 * std.max()))
    total = sum(mass * expit(mean + node * std) for node, mass in zip(nodes, masses, strict=True))
    return total / masses.sum()


def _integrate_over_logistic(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The same integral as P(z > e) for logistic noise e, by the trapezium rule over e."""
    nodes = np.linspace(-24, 24, 65)
    masses = expit(nodes) * expit(-nodes)
    total = sum(mass * ndtr((mean - node) / std) for node, mass in zip(nodes, masses, strict=True))
    return total / masses.sum()
