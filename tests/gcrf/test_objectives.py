"""Objectives, predictions and gradients against slow and obvious references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.integrate import quad
from scipy.special import expit, log_expit
from scipy.stats import multivariate_normal

from crfbench.gcrf import GCRF, GCRFBC
from crfbench.gcrf.bound import FINE_TOLERANCE, Bound
from crfbench.gcrf.fast import hard_membership
from crfbench.gcrf.field import DenseSolver, Weights
from crfbench.gcrf.inputs import labelled_data
from crfbench.gcrf.likelihoods import bernoulli_likelihood, expected_sigmoid, gaussian_likelihood
from crfbench.gcrf.pairwise import PairwiseLikelihood
from crfbench.gcrf.search import AlphaRange, Coordinates


def bound_at(xi, labels, mean, covariance):
    """One instance's bound, from the marginal of its known labels, and the ξ that it suggests next."""
    lam, centred, precision = np.tanh(xi / 2) / (4 * xi), labels - 0.5, np.linalg.inv(covariance)
    posterior = np.linalg.inv(precision + 2 * np.diag(lam))
    posterior_mean = posterior @ (precision @ mean + centred)
    value = (log_expit(xi) - xi / 2 + lam * xi**2).sum()
    value += (posterior_mean @ np.linalg.solve(posterior, posterior_mean) - mean @ precision @ mean) / 2
    value += np.linalg.slogdet(posterior @ precision)[1] / 2
    return value, np.sqrt(np.diag(posterior) + posterior_mean**2)


def known_marginals(drawn, values):
    """Each instance's row, known outputs, and their μ and Σ."""
    for row, kept, mean, covariance in drawn.instances():
        seen = ~np.isnan(values[row, kept])
        if seen.any():
            yield row, np.flatnonzero(kept)[seen], mean[seen], covariance[np.ix_(seen, seen)]


def objective(drawn, xi=None, **settings):
    model = GCRFBC.from_weights(drawn.alpha, drawn.beta, **settings)
    return model.objective(drawn.R, drawn.labels, drawn.S, null=drawn.null, xi=xi)


def differences(function, point, step=1e-6):
    return [
        (function(point + move) - function(point - move)) / (2 * step) for move in step * np.eye(len(point))
    ]


def test_predictions_are_the_marginals_of_the_field(drawn):
    mean, deviation = np.full((2, *drawn.null.shape), np.nan)
    for row, kept, row_mean, covariance in drawn.instances():
        mean[row, kept], deviation[row, kept] = row_mean, np.sqrt(np.diag(covariance))
    inputs = {"R": drawn.R, "S": drawn.S, "null": drawn.null}
    regression = GCRF.from_weights(drawn.alpha, drawn.beta)
    np.testing.assert_allclose(regression.predict(**inputs), mean)
    np.testing.assert_allclose(regression.predict_std(**inputs), deviation)
    for method, expected in ("nb", expit(mean)), ("b", expected_sigmoid(mean, deviation**2)):
        classifier = GCRFBC.from_weights(drawn.alpha, drawn.beta, method=method)
        np.testing.assert_allclose(classifier.predict_proba(**inputs), expected)
        np.testing.assert_array_equal(classifier.predict(**inputs), expected > 0.5)


def test_predictions_given_known_targets_are_the_conditionals(drawn):
    known = np.where(np.random.default_rng(0).random(drawn.null.shape) < 0.5, drawn.targets, np.nan)
    known[:3], known[3:6] = np.nan, 1.0
    means, deviations = GCRF.from_weights(drawn.alpha, drawn.beta).predict(
        drawn.R, drawn.S, null=drawn.null, known=known, return_std=True
    )
    assert np.isnan(means[drawn.null]).all()
    for row, kept, mean, covariance in drawn.instances():
        seen = ~np.isnan(known[row, kept])
        gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        np.testing.assert_allclose(means[row, kept], mean + gain @ (known[row, kept] - mean)[seen])
        variances = np.diag(covariance - gain @ covariance[seen])
        np.testing.assert_allclose(deviations[row, kept] ** 2, variances, atol=1e-12)


def test_regression_objective_is_the_density_of_the_known_targets(drawn):
    expected = sum(
        multivariate_normal(mean, covariance).logpdf(drawn.targets[row, seen])
        for row, seen, mean, covariance in known_marginals(drawn, drawn.targets)
    )
    model = GCRF.from_weights(drawn.alpha, drawn.beta)
    assert model.objective(drawn.R, drawn.targets, drawn.S, null=drawn.null) == pytest.approx(expected, 1e-10)


def test_nb_objective_is_the_bernoulli_likelihood(drawn):
    expected = sum(
        log_expit((2 * drawn.labels[row, seen] - 1) * mean).sum()
        for row, seen, mean, _ in known_marginals(drawn, drawn.labels)
    )
    assert objective(drawn, method="nb") == pytest.approx(expected, 1e-10)


def test_bound_at_given_and_at_best_xi(drawn):
    given_xi = np.random.default_rng(0).uniform(0.1, 3, drawn.null.shape)
    at_given = at_best = 0
    for row, seen, mean, covariance in known_marginals(drawn, drawn.labels):
        value, xi = bound_at(given_xi[row, seen], drawn.labels[row, seen], mean, covariance)
        at_given += value
        for _ in range(25):
            value, xi = bound_at(xi, drawn.labels[row, seen], mean, covariance)
        at_best += value
    assert objective(drawn, xi=given_xi) == pytest.approx(at_given, 1e-10)
    assert objective(drawn) == pytest.approx(at_best, 1e-10)


def test_bound_is_just_under_the_true_likelihood(draw):
    drawn = draw(outputs=1)
    model = GCRFBC.from_weights(drawn.alpha, drawn.beta)
    likelihood = np.log(np.abs(1 - drawn.labels - model.predict_proba(drawn.R, drawn.S))).sum()
    assert 1.1 * likelihood < objective(drawn) < likelihood


def test_bound_becomes_nb_at_a_huge_scale(drawn):
    drawn.alpha, drawn.beta = 1e9 * drawn.alpha, 1e9 * drawn.beta
    assert objective(drawn) == pytest.approx(objective(drawn, method="nb"), abs=1e-6)


def likelihood_named(name, shape):
    if name in ("gaussian", "nb"):
        return gaussian_likelihood if name == "gaussian" else bernoulli_likelihood
    if name == "pairwise":
        return PairwiseLikelihood()
    rng = np.random.default_rng(0)
    bound = Bound(rng.uniform(0.1, 3, shape) if name == "held xi" else None, FINE_TOLERANCE)
    if name == "hard clusters":
        bound.membership = hard_membership(rng.integers(2, size=shape[0]), 3)  # The third is empty.
    if name == "soft clusters":
        bound.membership = sparse.csr_array(rng.dirichlet([1, 1], shape[0]))
    return bound


@pytest.mark.parametrize(
    "name", ["gaussian", "nb", "pairwise", "b", "held xi", "hard clusters", "soft clusters"]
)
def test_gradient_matches_central_differences(drawn, name):
    binary = name != "gaussian"
    targets = drawn.labels if binary else drawn.targets
    data = labelled_data(drawn.R, targets, drawn.S, drawn.null, binary=binary)
    solver = DenseSolver(data, likelihood_named(name, targets.shape), by_known=not binary)
    point = np.concatenate([drawn.alpha, drawn.beta])

    def evaluated(point):
        return solver.evaluate(Weights(*np.split(point, [len(drawn.alpha)])))

    numerical = differences(lambda point: evaluated(point)[0], point)
    np.testing.assert_allclose(np.concatenate(evaluated(point)[1]), numerical, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "scale", [AlphaRange(2, 1e-3, 1e3), AlphaRange(2, 1e-3, 1e3, knee=1), AlphaRange.fixed(0.3)]
)
def test_gradient_in_the_coordinates_of_the_search(scale):
    rng = np.random.default_rng(0)
    space = Coordinates(3, np.array([0.5, 4]), scale)
    point, slopes = space.start + rng.random(6), Weights(rng.normal(size=3), rng.normal(size=2))

    def function(point):
        return np.concatenate(space.weights(point)) @ np.concatenate(slopes) + space.penalty(point)[0]

    analytic = space.backward(point, space.weights(point), slopes) + space.penalty(point)[1]
    np.testing.assert_allclose(analytic, differences(function, point), atol=1e-7)


@given(st.floats(-30, 30), st.floats(-3, 2))
def test_expected_sigmoid_at_any_variance(mean, log_deviation):
    deviation = 10**log_deviation
    expected, _ = quad(
        lambda z: expit(mean + deviation * z) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi),
        a=-9,
        b=9,
        points=np.clip((np.array([-20, 0, 20]) - mean) / deviation, -8, 8),
        epsabs=1e-11,
        epsrel=1e-11,
    )
    assert expected_sigmoid(np.array([mean]), np.array([deviation**2]))[0] == pytest.approx(
        expected, abs=1e-8
    )


@given(
    seed=st.integers(0, 999),
    rows=st.integers(1, 40),
    outputs=st.integers(1, 6),
    null=st.sampled_from([0, 0.1]),
    unknown=st.sampled_from([0, 0.3]),
    clusters=st.integers(1, 8),
    clusterer=st.sampled_from(["kmeans", "minibatch-kmeans", "gmm", "gmm-prob"]),
)
def test_fast_never_exceeds_the_exact_bound(draw, seed, rows, outputs, null, unknown, clusters, clusterer):
    drawn = draw(seed, rows, outputs, null=null, unknown=unknown)
    exact = objective(drawn)
    for group in "instance", "cell":
        assert (
            objective(drawn, method="fast", group=group, clusterer=clusterer, clusters=clusters)
            <= exact + 1e-9
        )


@pytest.mark.parametrize(("group", "members"), [("instance", 30), ("cell", 120)])
def test_fast_tightens_to_the_exact_bound_as_clusters_grow(draw, group, members):
    drawn = draw(rows=30)
    counts = 1, members // 3, members - 1, members, 10 * members
    gaps = [
        objective(drawn) - objective(drawn, method="fast", group=group, clusters=count) for count in counts
    ]
    assert gaps[0] > gaps[1] > gaps[2] > 0
    assert gaps[3:] == pytest.approx([0, 0], abs=1e-10)


def test_sharing_among_twins_loses_nothing(draw):
    drawn = draw(rows=3)
    drawn.R, drawn.labels, drawn.null = (
        np.repeat(part, 5, axis=0) for part in (drawn.R, drawn.labels, drawn.null)
    )
    assert objective(drawn, method="fast", clusters=4) == pytest.approx(objective(drawn), 1e-12)


def test_one_cluster_matches_the_bound_with_one_covariance(draw):
    drawn = draw()
    _, _, means, covariances = zip(*drawn.instances(), strict=True)
    means, precision, centred = np.array(means), np.linalg.inv(covariances[0]), drawn.labels - 0.5
    xi = np.ones(means.shape)
    for _ in range(60):
        lam = np.tanh(xi / 2) / (4 * xi)
        shared = np.linalg.inv(precision + 2 * np.diag(lam.mean(axis=0)))
        systems = precision + 2 * lam[:, None] * np.eye(4)
        posterior = np.linalg.solve(systems, (means @ precision + centred)[:, :, None])[:, :, 0]
        xi = np.sqrt(posterior**2 + np.diag(shared))
    spread = np.trace(precision @ shared) - 4 - np.linalg.slogdet(precision @ shared)[1]
    divergence = (((posterior - means) @ precision * (posterior - means)).sum() + len(means) * spread) / 2
    expected = (centred * posterior + log_expit(xi) - xi / 2).sum() - divergence
    assert objective(drawn, method="fast", clusters=1) == pytest.approx(expected, 1e-10)


@pytest.mark.parametrize(
    "limits",
    [
        {"arrays.CHUNK_ENTRIES": 1},
        {"arrays.CHUNK_ENTRIES": 50},
        {"field.BATCH_CELLS": 28, "field.INSTANCES_PER_OUTPUT": 0},
        {"field.RARE_PATTERN_ENTRIES": 10**6},
        {"linalg.LARGEST_FOR_LANES": 0, "linalg.LARGEST_FOR_FEW_LANES": 0},
        {"likelihoods.CELLS_PER_LOG": 7},
    ],
    ids=str,
)
def test_chunk_sizes_change_no_result(drawn, monkeypatch, limits):
    def results():
        model = GCRF.from_weights(drawn.alpha, drawn.beta)
        density = model.objective(drawn.R, drawn.targets, drawn.S, null=drawn.null)
        bounds = [objective(drawn, method=method) for method in ("nb", "b", "pairwise")]
        return [density, *bounds, *model.predict(drawn.R, drawn.S, null=drawn.null).ravel()]

    expected = results()
    for name, value in limits.items():
        monkeypatch.setattr(f"crfbench.gcrf.{name}", value)
    np.testing.assert_allclose(results(), expected, rtol=1e-10)
