import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from crfbench.baselines import memory
from crfbench.baselines.calibration import Calibration
from crfbench.baselines.forest import Forest
from crfbench.baselines.linear import Linear
from crfbench.baselines.perceptron import Layers, Perceptron
from crfbench.baselines.predictor import Loss
from crfbench.baselines.scaling import Scaler
from crfbench.errors import FitError

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(200, 6))
X = (X - X.mean(axis=0)) / X.std(axis=0)
VALUES = X[:, :3] @ GENERATOR.normal(size=(3, 2)) + GENERATOR.normal(size=(200, 2))
VALUES = (VALUES - VALUES.mean(axis=0)) / VALUES.std(axis=0)
LABELS = (VALUES > 0.3).astype(float)
NETWORK = {"hidden": 32, "dropout": 0.0, "lr": 0.01, "weight_decay": 1e-4, "epochs": 60, "patience": 10}


@pytest.mark.parametrize(("norm", "reference"), [("l2", Ridge(200 * 0.05)), ("l1", Lasso(0.05))])
def test_linear_regression_matches_scikit_learn(norm, reference):
    ours = Linear(binary=False, norm=norm, penalty=0.05).fit(X, VALUES)
    np.testing.assert_allclose(ours.predict(X), reference.fit(X, VALUES).predict(X), atol=5e-3)


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_logistic_regression_matches_scikit_learn_on_the_known_rows(norm):
    labels = LABELS.copy()
    labels[:60, 0] = np.nan
    ours = Linear(binary=True, norm=norm, penalty=0.02).fit(X, labels)
    reference = LogisticRegression(
        C=1 / (200 * 0.02), l1_ratio=float(norm == "l1"), solver="saga", random_state=0
    )
    expected = reference.fit(X[60:], labels[60:, 0]).predict_proba(X)[:, 1]
    assert ours.converged_
    np.testing.assert_allclose(expit(ours.predict(X)[:, 0]), expected, atol=5e-3)


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_the_penalty_follows_the_noise(norm):
    noise = np.random.default_rng(1).normal(size=(200, 8))
    exact, noisy = (Linear(binary=False, norm=norm).fit(X, targets).penalty_ for targets in (X[:, :2], noise))
    assert exact < 1e-3
    assert noisy > 0.05


@pytest.mark.parametrize("binary", [False, True])
def test_the_networks_gradients_match_numerical_ones(binary):
    generator, shapes = np.random.default_rng(2), [(6, 4), (4,), (4, 2), (2,)]
    loss = Loss.of(np.where(generator.random((200, 2)) < 0.2, np.nan, LABELS), binary)
    kept, point = 2.0 * generator.integers(2, size=(200, 4)), generator.normal(size=38)

    def layers(flat):
        return Layers(*map(np.reshape, np.split(flat, [24, 28, 36]), shapes))

    def objective(flat):
        net = layers(flat)
        penalty = 0.1 / 2 * ((net.hidden_weights**2).sum() + (net.output_weights**2).sum())
        return loss.value(net.hidden(X) * kept @ net.output_weights + net.output_bias) + penalty

    analytic = np.concatenate([part.ravel() for part in layers(point).gradients(X, loss, kept, 0.1)])
    np.testing.assert_allclose(analytic, approx_fprime(point, objective), atol=1e-4)


@pytest.mark.parametrize("patience", [0, 10])
def test_the_network_learns_what_a_line_cannot(patience):
    product = X[:, :1] * X[:, 1:2]
    model = Perceptron(binary=False, **NETWORK | {"patience": patience}).fit(X[:150, :2], product[:150])
    assert np.mean((model.predict(X[150:, :2]) - product[150:]) ** 2) < 0.2 * product[150:].var()


def test_a_network_that_diverges_is_a_failed_fit():
    with pytest.raises(FitError, match="Lower lr"):
        Perceptron(binary=False, **NETWORK | {"lr": 1e30}).fit(X, VALUES)


def test_out_of_bag_scores_match_scikit_learn():
    ours = Forest(binary=False, trees=30, max_features=0.5, min_leaf=5).fit(X, VALUES)
    reference = RandomForestRegressor(30, max_features=3, min_samples_leaf=5, oob_score=True, random_state=0)
    standard = (VALUES - ours.target_mean_) / ours.target_scale_
    np.testing.assert_allclose(
        ours.held_out(X, VALUES, []), reference.fit(X, standard).oob_prediction_, atol=1e-9
    )


@pytest.mark.parametrize(("enough_rows", "drawn"), [(20_000, 200), (50, 50)])
@pytest.mark.parametrize("min_leaf", [1, 2, 5])
def test_a_forest_is_bounded_and_as_large_as_foreseen(monkeypatch, enough_rows, drawn, min_leaf):
    monkeypatch.setattr(memory, "_ENOUGH_ROWS", enough_rows)
    monkeypatch.setattr(memory, "_ENOUGH_CELLS", 1)
    targets = np.c_[VALUES, np.where(X[:, 5] > 0, np.nan, X[:, 0])]
    model = Forest(binary=False, trees=10, max_features=1, min_leaf=min_leaf).fit(X, targets)
    assert len(model.drawn_rows_[0][0]) == drawn
    held = sum(
        (len(trees.features) + trees.n_leaves) * (8 + trees.values.shape[1]) for trees in model.forests_
    )
    assert held == pytest.approx(10 * memory.values_per_tree(targets, drawn, min_leaf), rel=0.2)


def test_a_unanimous_forest_gives_finite_logits():
    labels = (X[:, :1] > 0).astype(float)
    logits = Forest(binary=True, trees=5, max_features=1, min_leaf=1).fit(X, labels).predict(X)
    assert 3 < np.abs(logits).max() < 10


def test_scaling_is_the_same_for_dense_and_sparse_and_keeps_rare_columns_sparse():
    rare = 3.0 * (np.arange(200) % 20 == 0)
    features = np.column_stack([2000 + X[:, 0], rare, np.full(200, 0.1), np.full(200, np.nan), LABELS[:, 0]])
    features[1, 0] = np.nan
    dense = Scaler().fit(features).transform(features)
    stored = Scaler().fit(sparse.csr_array(features)).transform(sparse.csr_array(features))
    np.testing.assert_allclose(stored.toarray(), dense, atol=1e-6)
    assert stored[:, [1]].nnz == 10
    np.testing.assert_array_equal(dense[:, 1], rare / 3)
    assert (dense[1, 0], dense[:, 4].mean(), dense[:, 4].std()) == pytest.approx((0, 0, 1), abs=1e-6)
    assert not dense[:, 2:4].any()


def test_calibration_mends_a_timid_predictor_and_never_reverses_one():
    generator = np.random.default_rng(3)
    logits = generator.normal(0, 2, (2000, 3))
    labels = (generator.random(logits.shape) < expit(logits)).astype(float)
    calibration = Calibration.fit(np.stack([logits / 2 - 1, -logits], axis=2), labels)
    np.testing.assert_allclose([calibration.slopes, calibration.intercepts], [[2, 1], [2, 0]], atol=0.15)
