"""The logistic link between the field and binary labels."""

import numpy as np
from scipy.special import expit, ndtr, roots_hermitenorm

from crfbench.gcrf.field import Field, Score

WIDE_VARIANCE = 4.0
"""Above this, the sigmoid is too sharp beside the Gaussian for Gauss-Hermite quadrature."""


def log_normaliser(magnitude: np.ndarray) -> np.ndarray:
    """log(2·cosh(z/2)) for z ≥ 0, so that log P(y | z) = (y − ½)·z − log_normaliser(|z|)."""
    return magnitude / 2 + np.log(1 + np.exp(-np.minimum(magnitude, 50)))


def bernoulli_terms(labels: np.ndarray, known: np.ndarray, mean: np.ndarray) -> tuple[float, np.ndarray]:
    """Σ log P(y_i) over the known labels where P(y_i = 1) = σ(μ_i), and its derivatives with respect to μ."""
    half = mean / 2
    slope = np.tanh(half)
    errors = labels - known / 2
    # The normaliser is |μ|/2 − log σ(|μ|), and the tanh gives that σ without an exponential.
    value = np.vdot(errors, mean) - np.vdot(known, np.abs(half, out=half))
    likelier = np.abs(slope, out=half)
    likelier += 1
    likelier /= 2
    value += np.vdot(known, np.log(likelier, out=likelier))
    slope *= known
    slope /= 2
    errors -= slope
    return value, errors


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
