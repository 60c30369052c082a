"""Linear models follow their line beyond the training rows, and no odd cell turns that against them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

from crfbench import GCRFClassifier, GCRFRegressor
from crfbench.baselines.linear import Linear
from crfbench.baselines.scaling import Scaler
from crfbench.baselines.wrappers import ScaledEstimator
from crfbench.problem import Dependence

GENERATOR = np.random.default_rng(0)
X = GENERATOR.uniform(0, 10, (200, 2))
SLOPES = np.array([[3.0, 1.0], [0.0, -2.0]])
Y = X @ SLOPES + GENERATOR.normal(0, 0.01, (200, 2))
FAR = np.array([[20.0, 5.0], [-100.0, 0.0], [1e6, -1e5]])


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "predictor",
    [
        Linear(binary=False, norm="l2"),
        Linear(binary=False, norm="l1"),
        ScaledEstimator(binary=False, estimator=LinearRegression()),
    ],
    ids=["ridge", "lasso", "plug-in"],
)
def test_a_line_is_followed_however_far(predictor, stored):
    predicted = predictor.fit(stored(X), Y).predict(stored(FAR))
    np.testing.assert_allclose(predicted, FAR @ SLOPES, rtol=0.005)


def test_an_almost_exact_line_is_told_from_a_feature_that_nearly_repeats_it():
    days = np.arange(200.0)
    features = np.column_stack([days, 1.02**days])
    values = 3 * features[:, 1:] + np.random.default_rng(0).normal(0, 0.01, (200, 1))
    model = Linear(norm="l2", binary=False).fit(features[:100], values[:100])
    np.testing.assert_allclose(model.predict(features[-1:]), values[-1:], rtol=0.002)


def test_logits_follow_their_line_too():
    model = Linear(binary=True, norm="l2").fit(X, (Y - Y.mean(axis=0) > 0).astype(float))
    origin, near, far = model.predict(np.array([[0.0, 0.0], [10.0, 0.0], [1000.0, 0.0]]))
    np.testing.assert_allclose(far - origin, 100 * (near - origin), rtol=1e-5)


def test_a_stack_extrapolates_where_the_line_earns_the_weight():
    model = GCRFRegressor(["ridge", "rf"]).fit(X, Y)
    np.testing.assert_allclose(model.predict(FAR), FAR @ SLOPES, rtol=0.01)


@pytest.mark.parametrize("estimators", [["ridge"], ["ridge", "lasso", "nn", "rf"]])
@pytest.mark.parametrize("noise", [0.01, 1, 5])
def test_intervals_widen_beyond_the_training_rows_and_hold_the_truth(estimators, noise):
    noisy = X @ SLOPES + np.random.default_rng(2).normal(0, noise, Y.shape)
    model = GCRFRegressor(estimators).fit(X, noisy)
    mean, std = model.predict(FAR, return_std=True)
    assert (np.abs(mean - FAR @ SLOPES) < 3 * std).all()
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("seconds", [0.001, 1, 86_400])
def test_a_trend_is_learned_from_seconds_since_1970(seconds):
    steps = np.arange(200)
    features = np.column_stack([1.7e9 + seconds * steps, X[:, 0]])
    targets = 0.5 * steps[:, None] + Y[:, :1]
    model = Linear(binary=False, norm="l2").fit(features[:50], targets[:50], Dependence(steps=steps[:50]))
    np.testing.assert_allclose(model.predict(features[50:]), targets[50:], atol=0.3)


@pytest.mark.parametrize("column", [np.full(200, 0.3), np.where(X[:, 0] > 5, 0.1 + 0.2, 0.3)])
def test_a_column_that_is_constant_but_for_rounding_has_no_effect(column):
    model = Linear(binary=False, norm="l2").fit(np.column_stack([X, column]), Y)
    usual, changed = model.predict(np.array([[1.0, 2.0, 0.3], [1.0, 2.0, 1e9]]))
    np.testing.assert_array_equal(usual, changed)


def test_the_largest_number_does_not_overflow():
    scaled = Scaler().fit(X).transform(np.array([[1e300, -1e300]]))
    assert np.isfinite(scaled**2).all()


@pytest.mark.parametrize("wild", [-1e6, 1e6])
def test_a_wild_cell_in_training_spoils_neither_intervals_nor_probabilities(wild):
    generator = np.random.default_rng(1)
    features = generator.normal(size=(600, 4))
    values = features @ [[0.3], [1], [1], [1]] + generator.normal(0, 0.3, (600, 3))
    features[7, 0] = wild
    old, new = slice(300), slice(300, None)

    regressor = GCRFRegressor(["ridge"]).fit(features[old], values[old])
    mean, std = regressor.predict(features[new], return_std=True)
    assert std.mean() < 2 * (mean - values[new]).std()

    classifier = GCRFClassifier(["logreg-l2"]).fit(features[old], values[old] > 0)
    chances = classifier.predict_proba(features[new])
    assert np.mean((chances - (values[new] > 0)) ** 2) < 0.1
