"""A Gaussian copula over labels whose separate probabilities are given."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from crfbench.baselines.columns import varying
from crfbench.gcrf.joint.label_sets import likeliest_signs
from crfbench.gcrf.joint.propagation import conditional_probabilities, log_likelihood, posteriors

_LEAST_PROBABILITY = 1e-9
_MOST_CELLS = 300_000
"""Correlations are learned on evenly spaced rows that hold no more labels than this."""
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-5
_LEAST_STRENGTH = 0.05
"""Loadings of 0 are a saddle point, so no factor starts there."""


@dataclass(eq=False)
class LabelCopula:
    """A multivariate probit model with a factor structure (Bock and Aitkin, 1981).

        z ~ N(Φ⁻¹(p), C)      y_i = [z_i > 0]      C = W·Wᵀ + I, scaled to a unit diagonal

    So label i keeps its probability p_i, whatever W is. C says how the labels' errors go together, in either
    direction. With as many factors as labels, it can be any correlation matrix.

    Shapes: `chances` (M, N) holds p; `labels` and `known` (M, N) hold 0, 1, and NaN for unknown.

    Args:
        factors: The most columns of W.
        shrinkage: The precision of a Gaussian prior on W, which draws C towards independence.
    """

    factors: int
    shrinkage: float

    def fit(self, chances: np.ndarray, labels: np.ndarray) -> Self:
        """Maximise the posterior of W. An unknown label is integrated out; one that never varies stays apart."""
        rows = slice(None, None, ceil(labels.size / _MOST_CELLS))
        chances, labels = chances[rows], labels[rows]
        free = varying(labels)
        self.loadings_, self.converged_ = np.zeros((len(free), 1)), True
        if free.sum() > 1:
            chances, labels = (np.ascontiguousarray(each[:, free]) for each in (chances, labels))
            start = _first_loadings(chances, labels, min(self.factors, free.sum() - 1))
            found = minimize(
                self.loss,
                start.ravel(),
                (_thresholds(chances), _signs(labels)),
                "L-BFGS-B",
                jac=True,
                options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE},
            )
            self.loadings_ = np.zeros((len(free), start.shape[1]))
            self.loadings_[free] = found.x.reshape(start.shape)
            self.converged_ = found.nit < _MAX_ITERATIONS
        return self

    def loss(self, point: np.ndarray, thresholds: np.ndarray, signs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-posterior of W = `point`, and its gradient."""
        loadings = point.reshape(signs.shape[1], -1)
        deviations = _deviations(loadings)
        values, by_offsets, by_loadings = log_likelihood(thresholds * deviations, signs, loadings)
        by_loadings += ((by_offsets * thresholds).sum(axis=0) / deviations)[:, None] * loadings
        penalty = self.shrinkage * (point @ point) / 2
        return penalty - values.sum(), self.shrinkage * point - by_loadings.ravel()

    @property
    def correlation(self) -> np.ndarray:
        """C, as (N, N)."""
        deviations = _deviations(self.loadings_)
        covariance = self.loadings_ @ self.loadings_.T + np.eye(len(deviations))
        return covariance / np.outer(deviations, deviations)

    def conditional(self, chances: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each label's probability given the known labels of its row."""
        given, rows = chances.copy(), ~np.isnan(known).all(axis=1)
        given[rows] = conditional_probabilities(*self._problem(chances[rows], known[rows]))
        return given

    def likeliest(self, chances: np.ndarray, known: np.ndarray) -> np.ndarray:
        """For each row, the likeliest whole set that agrees with its known labels, as booleans."""
        return likeliest_signs(*self._problem(chances, known)) > 0

    def sample(
        self, chances: np.ndarray, known: np.ndarray, draws: int, generator: np.random.Generator
    ) -> np.ndarray:
        """(draws, M, N) booleans that agree with the known labels."""
        offsets, signs, loadings = self._problem(chances, known)
        beliefs = posteriors(offsets, signs, loadings)
        noise = generator.standard_normal((len(offsets), draws, loadings.shape[1]))
        factors = beliefs[:, -1:] + noise @ np.linalg.cholesky(beliefs[:, :-1]).mT
        latent = offsets + factors.swapaxes(0, 1) @ loadings.T
        return np.where(signs == 0, latent + generator.standard_normal(latent.shape), signs) > 0

    def _problem(self, chances: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _thresholds(chances) * _deviations(self.loadings_), _signs(known), self.loadings_


def _thresholds(chances: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(ndtri(chances.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


def _signs(labels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.nan_to_num(2 * labels - 1))


def _deviations(loadings: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + (loadings**2).sum(axis=1))


def _first_loadings(chances: np.ndarray, labels: np.ndarray, factors: int) -> np.ndarray:
    """The leading principal components of the errors."""
    errors = np.nan_to_num(labels - chances)
    errors /= np.linalg.norm(errors, axis=0).clip(_LEAST_PROBABILITY)
    strengths, directions = np.linalg.eigh(errors.T @ errors)
    above_noise = strengths[-factors:] - strengths[-factors - 1]
    return directions[:, -factors:] * np.sqrt(above_noise.clip(_LEAST_STRENGTH))
