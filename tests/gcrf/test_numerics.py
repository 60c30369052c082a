"""The batched inverse, the optimiser and the clusterers, each by itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear, rosen, rosen_der

from crfbench.errors import FitError
from crfbench.gcrf.fast import CLUSTERERS, Clusterer
from crfbench.gcrf.linalg import invert
from crfbench.gcrf.optimise import Minimiser


@given(st.integers(1, 5), st.integers(1, 40), st.sampled_from([1, 2, 7, 20, 65]))
def test_invert_agrees_with_numpy(graphs, rows, order):
    rng = np.random.default_rng(order)
    roots, added = rng.normal(size=(graphs, order, order)), rng.random((graphs, rows, order))
    matrices, counts = roots @ roots.mT + np.eye(order), rng.random((graphs, rows))
    shifted = matrices[:, None] + added[..., None] * np.eye(order)
    expected, found = np.linalg.inv(shifted), invert(matrices, added, counts)
    np.testing.assert_allclose(found.diagonals, np.einsum("gnii->gni", expected))
    np.testing.assert_allclose(found.total, np.einsum("gn,gnij->gij", counts, expected), atol=1e-11)
    assert found.log_determinants == pytest.approx((counts * np.linalg.slogdet(shifted)[1]).sum(axis=1))


@pytest.mark.parametrize("count", [1, 40])
def test_invert_refuses_a_singular_matrix(count):
    with pytest.raises(FitError, match="singular"):
        invert(np.ones((count, 2, 2)))


@given(st.integers(0, 999), st.integers(1, 8))
def test_minimiser_solves_bounded_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    design, goal = rng.normal(size=(12, size)), rng.normal(0, 4, 12)
    minimiser = Minimiser(np.zeros(size), np.eye(size), np.zeros(size), np.ones(size))

    def loss(point):
        residual = design @ point - goal
        return residual @ residual / 2, residual @ design

    assert minimiser.minimise(loss, 1e-13)[1]
    expected = lsq_linear(design, goal, bounds=(0, 1), method="bvls").x
    np.testing.assert_allclose(minimiser.position, expected, atol=1e-4)


def test_minimiser_carries_its_curvature_to_the_next_loss():
    minimiser = Minimiser(np.full(3, -1.5), np.eye(3), np.full(3, -5.0), np.full(3, 5.0))
    minimiser.minimise(lambda point: (rosen(point), rosen_der(point)), 1e-12)
    first = minimiser.iterations
    minimiser.minimise(lambda point: (rosen(point - 1e-3), rosen_der(point - 1e-3)), 1e-12)
    np.testing.assert_allclose(minimiser.position, 1.001, atol=1e-4)
    assert minimiser.iterations - first < first / 4


def test_minimiser_recovers_from_a_stale_hessian():
    minimiser = Minimiser(np.zeros(1), np.eye(1), np.full(1, -9.0), np.full(1, 9.0))
    minimiser.hessian = 1e15 * np.eye(1)
    assert minimiser.minimise(lambda point: ((point[0] - 3) ** 2, 2 * (point - 3)), 1e-9)[1]
    assert minimiser.position == pytest.approx([3], abs=1e-4)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_clusterers_find_clear_clusters(name, monkeypatch):
    monkeypatch.setattr("crfbench.gcrf.fast.ASSIGNMENT_ENTRIES", 1000)
    rng = np.random.default_rng(0)
    centres = rng.choice([0.1, 0.5, 0.9], 3000)
    values, clusterer = centres + rng.normal(0, 0.01, 3000), Clusterer(name, 3, seed=0)
    for found, unit in (
        (clusterer.cluster_points(values[:, None]), 1),
        (clusterer.cluster_values(1e6 * values), 1e6),
    ):
        np.testing.assert_allclose(found.membership @ found.centres[:, 0] / unit, centres, atol=0.005)


def test_only_gmm_prob_blends_clusters():
    points = np.random.default_rng(0).random((200, 2))
    for name in CLUSTERERS:
        membership = Clusterer(name, 4, seed=0).cluster_points(points).membership
        np.testing.assert_allclose(membership.sum(axis=1), 1)
        assert (membership.nnz > 200) == (name == "gmm-prob")
