"""The copula, against the orthant probabilities that define it."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import ndtr, ndtri, roots_hermitenorm

from crfbench.gcrf.joint.copula import LabelCopula
from crfbench.gcrf.joint.propagation import log_likelihood

pytestmark = pytest.mark.filterwarnings("error")

LOADINGS = np.array([[1.5, 0.0], [-1.2, 0.5], [0.8, 1.0], [0.0, -1.4], [0.3, 0.3], [-0.7, -0.9]])
DEVIATIONS = np.sqrt(1 + (LOADINGS**2).sum(axis=1))
SETS = np.array(list(product((0.0, 1.0), repeat=6)))


def draw(rows, seed=0, unknown=0.0):
    """Each label's own probability, and labels by the model's definition."""
    generator = np.random.default_rng(seed)
    chances = generator.uniform(0.05, 0.95, (rows, 6))
    errors = generator.normal(size=(rows, 2)) @ LOADINGS.T + generator.normal(size=(rows, 6))
    labels = ndtri(chances) + errors / DEVIATIONS > 0
    return chances, np.where(generator.random(labels.shape) < unknown, np.nan, labels)


def exact(chances, known):
    """(M, 64), the probability of each set and of the known labels together, by quadrature over the factors."""
    nodes, masses = roots_hermitenorm(40)
    shifts = np.array(list(product(nodes, nodes))) @ LOADINGS.T
    positive = ndtr((ndtri(chances) * DEVIATIONS)[:, None, None] + shifts)
    each = np.where(SETS[:, None] == 1, positive, 1 - positive).prod(axis=3)
    agrees = ~(np.abs(SETS - known[:, None]) == 1).any(axis=2)
    return agrees * (each @ np.outer(masses, masses).ravel()) / masses.sum() ** 2


@pytest.fixture
def copula():
    model = LabelCopula(factors=2, shrinkage=1.0)
    model.loadings_ = LOADINGS
    return model


def test_conditional_probabilities_match_quadrature(copula):
    chances, known = draw(20, unknown=0.5)
    known[0] = np.nan
    joint, ours = exact(chances, known), copula.conditional(chances, known)
    np.testing.assert_allclose(ours, joint @ SETS / joint.sum(axis=1, keepdims=True), atol=0.01)
    np.testing.assert_array_equal(ours[0], chances[0])
    assert np.abs(ours - chances)[np.isnan(known)].max() > 0.2


def test_the_likelihood_matches_quadrature():
    chances, known = draw(20, unknown=0.2)
    ours = log_likelihood(ndtri(chances) * DEVIATIONS, np.nan_to_num(2 * known - 1), LOADINGS, np.ones(20))[0]
    np.testing.assert_allclose(ours, np.log(exact(chances, known).sum(axis=1)), atol=0.02)


def test_the_gradient_matches_a_numerical_one(copula):
    chances, known = draw(30, unknown=0.2)
    data = ndtri(chances), np.nan_to_num(2 * known - 1), np.ones(30)
    numerical = approx_fprime(LOADINGS.ravel(), lambda point: copula.loss(point, *data)[0], 1e-6)
    np.testing.assert_allclose(copula.loss(LOADINGS.ravel(), *data)[1], numerical, atol=2e-3)


@pytest.mark.parametrize("unknown", [1.0, 0.6, 0.0])
def test_the_likeliest_set_is_the_best_of_them_all(copula, unknown, monkeypatch):
    monkeypatch.setattr("crfbench.gcrf.joint.propagation._ROWS_AT_ONCE", 16)
    chances, known = draw(40, unknown=unknown)
    joint, ours = exact(chances, known), copula.likeliest(chances, known)
    assert (joint[np.arange(40), ours @ 2 ** np.arange(6)[::-1]] > 0.98 * joint.max(axis=1)).all()
    assert not unknown or (ours != (copula.conditional(chances, known) > 0.5)).any()


def test_samples_follow_the_joint_distribution(copula):
    chances, known = draw(2)
    known[0], known[1, 2:] = np.nan, np.nan
    codes = copula.sample(chances, known, 40_000, np.random.default_rng(0)) @ 2 ** np.arange(6)[::-1]
    for drawn, joint in zip(codes.T, exact(chances, known), strict=True):
        assert joint[drawn].all()
        assert np.abs(np.bincount(drawn, minlength=64) / 40_000 - joint / joint.sum()).sum() < 0.05


@pytest.mark.parametrize("unknown", [0.0, 0.3])
def test_signed_correlations_are_recovered(copula, unknown):
    fitted = LabelCopula(factors=16, shrinkage=1.0).fit(*draw(4000, unknown=unknown))
    assert fitted.converged_
    assert copula.correlation.min() < -0.6
    np.testing.assert_allclose(fitted.correlation, copula.correlation, atol=0.09)


def test_a_label_that_never_varies_tells_nothing_and_is_told_nothing():
    chances, labels = draw(200)
    labels[:, 0], labels[:, 1] = 0, np.nan
    fitted = LabelCopula(factors=4, shrinkage=1.0).fit(chances, labels)
    np.testing.assert_array_equal(fitted.correlation[:2], np.eye(6)[:2])
    np.testing.assert_allclose(fitted.conditional(chances, labels)[:, 1], chances[:, 1])


def test_many_labels_that_were_thought_impossible_give_finite_answers(copula):
    copula.loadings_ = np.repeat([[8.0], [-8.0]], 90, axis=0)
    chances, known = np.zeros((1, 180)), np.ones((1, 180))
    known[0, 0] = np.nan
    assert 0 <= copula.conditional(chances, known)[0, 0] <= 1
    assert copula.likeliest(chances, known)[0, 1:].all()
