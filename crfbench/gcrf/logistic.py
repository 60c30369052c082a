"""The logistic link between the field and binary labels."""

import numpy as np
from scipy.special import expit, ndtr, roots_hermitenorm

from crfbench.gcrf.field import Field, Score
from crfbench.jit import kernel

WIDE_VARIANCE = 4.0
"""Above this, the sigmoid is too sharp beside the Gaussian for Gauss-Hermite quadrature."""

CELLS_PER_LOG = 1000
"""A product of this many numbers over ½ cannot underflow."""


def log_normaliser(magnitude: np.ndarray) -> np.ndarray:
    """log(2·cosh(z/2)) for z ≥ 0, so that log P(y | z) = (y − ½)·z − log_normaliser(|z|)."""
    return magnitude / 2 + np.log(1 + np.exp(-np.minimum(magnitude, 50)))


def bernoulli_terms(labels: np.ndarray, known: np.ndarray, mean: np.ndarray) -> tuple[float, np.ndarray]:
    """Σ log P(y_i) over the known labels where P(y_i = 1) = σ(μ_i), and its derivatives with respect to μ."""
    slopes = np.tanh(mean.ravel() / 2)  # NumPy's is vectorised, and a kernel's is not.
    value = _finish_terms(labels.ravel(), known.ravel(), mean.ravel(), slopes)
    return value, slopes.reshape(mean.shape)


@kernel
def _finish_terms(labels: np.ndarray, known: np.ndarray, mean: np.ndarray, slopes: np.ndarray) -> float:
    """The log-likelihood. `slopes` holds tanh(μ/2), and is overwritten with the derivatives.

    log P(y) = (y − ½)·μ − |μ|/2 + log σ(|μ|). That σ is at least ½, so a run of them can share one logarithm.
    """
    value = 0.0
    for first in range(0, len(mean), CELLS_PER_LOG):
        run = slice(first, first + CELLS_PER_LOG)
        label, is_known, logit, slope = labels[run], known[run], mean[run], slopes[run]
        product = 1.0
        for i in range(len(label)):
            centred = label[i] - is_known[i] / 2
            value += centred * logit[i] - is_known[i] * abs(logit[i]) / 2
            product *= 1 - is_known[i] * (1 - abs(slope[i])) / 2
            slope[i] = centred - is_known[i] * slope[i] / 2
        value += np.log(product)
    return value


def bernoulli_likelihood(field: Field) -> Score:
    """The log-likelihood of GCRFBCnb."""
    value, by_mean = bernoulli_terms(field.batch.targets, field.batch.known, field.mean)
    by_linear = by_mean @ field.covariance
    return Score(value, by_linear, -(by_linear.mT @ field.mean))


def expected_sigmoid(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """∫σ(z)·N(z; mean, variance) dz for each entry, to within 1e-8 at any variance."""
    probability = np.full(mean.shape, np.nan)
    for cells, rule in (
        (variance <= WIDE_VARIANCE, _over_gaussian),
        (variance > WIDE_VARIANCE, _over_logistic),
    ):
        if cells.any():
            probability[cells] = rule(mean[cells], np.sqrt(variance[cells]))
    return probability.clip(0, 1)


def _over_gaussian(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Gauss-Hermite quadrature, with as many points as the widest Gaussian needs."""
    nodes, masses = roots_hermitenorm(3 + int(24 * deviation.max()))
    return (
        sum(mass * expit(mean + node * deviation) for node, mass in zip(nodes, masses, strict=True))
        / masses.sum()
    )


def _over_logistic(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The same integral as P(z > e) for logistic noise e, by the trapezium rule over e."""
    nodes = np.linspace(-24, 24, 65)
    masses = expit(nodes) * expit(-nodes)
    return (
        sum(mass * ndtr((mean - node) / deviation) for node, mass in zip(nodes, masses, strict=True))
        / masses.sum()
    )
