"""`sample_weight` in the scikit-learn estimators, and in each part that it must reach."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from crfbench import GCRFClassifier, GCRFRegressor
from crfbench.baselines.calibration import Calibration
from crfbench.baselines.linear import Linear
from crfbench.errors import UserError
from crfbench.registry import TASKS
from crfbench.stacking.graphs import GRAPHS, learn_graphs
from crfbench.stacking.stacks import HeldOut

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
SIGNAL = X[:, :2]
VALUES = SIGNAL + RNG.normal(0, 0.3, SIGNAL.shape)
LABELS = (VALUES > 0).astype(float)
COUNTS = RNG.integers(1, 5, 200)
REPEATED = np.repeat(np.arange(200), COUNTS)
IS_FIRST_HALF = np.arange(200) < 100
MODELS = [(GCRFRegressor(["ridge"]), VALUES), (GCRFClassifier(["logreg-l2"], "joint"), LABELS)]


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_equal_weights_change_nothing(model, y):
    weighted = clone(model).fit(X, y, np.full(200, 0.3))
    np.testing.assert_array_equal(outputs(weighted), outputs(clone(model).fit(X, y)))


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_a_weight_of_zero_drops_the_row(model, y):
    weights, groups = COUNTS - 1, np.arange(200) // 4
    kept = weights > 0
    weighted = clone(model).fit(X, y, weights, groups=groups)
    dropped = clone(model).fit(X[kept], y[kept], weights[kept], groups=groups[kept])
    np.testing.assert_array_equal(outputs(weighted), outputs(dropped))


@pytest.mark.parametrize("form", [lambda split: split, lambda split: list(split.split())])
def test_fixed_folds_count_the_dropped_rows_too(form):
    fold_of_row, kept = np.arange(200) % 3, COUNTS > 1
    weighted = GCRFRegressor(["ridge"], cv=form(PredefinedSplit(fold_of_row))).fit(X, VALUES, kept)
    dropped = GCRFRegressor(["ridge"], cv=PredefinedSplit(fold_of_row[kept])).fit(X[kept], VALUES[kept])
    np.testing.assert_array_equal(outputs(weighted), outputs(dropped))


@pytest.mark.parametrize(
    "model",
    [
        *(GCRFRegressor([each]) for each in ("ridge", "lasso", "nn", "rf", Ridge())),
        GCRFRegressor([make_pipeline(StandardScaler(), Ridge())]),
        *(GCRFClassifier([each.name]) for each in TASKS["multilabel"].models if each.is_stackable),
    ],
    ids=repr,
)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_fit_follows_the_heavier_of_two_opposite_halves(model, sign):
    y = np.where(IS_FIRST_HALF[:, None], VALUES, -VALUES)
    weights = np.where(IS_FIRST_HALF, 50.0**sign, 1)
    fitted = clone(model).fit(X, y > 0 if isinstance(model, GCRFClassifier) else y, weights)
    assert sign * np.corrcoef(outputs(fitted).ravel(), SIGNAL.ravel())[0, 1] > 0.7


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_weighted_linear_model_is_least_squares(storage):
    weights = COUNTS**4.0
    ours = Linear(binary=False, norm="l2", penalty=1e-9).fit(storage(X), VALUES, sample_weight=weights)
    expected = LinearRegression().fit(X, VALUES, weights).predict(X)
    np.testing.assert_allclose(ours.predict(X), expected, atol=5e-3)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_counts_a_weight_as_repeats(name):
    labels = np.column_stack([LABELS[:, 0], VALUES.sum(axis=1) > 0])
    scores = VALUES.cumsum(axis=1)[..., None]
    weighted = learn_graphs([name], labels, scores, COUNTS)[name]
    np.testing.assert_allclose(weighted, learn_graphs([name], labels[REPEATED], scores[REPEATED])[name])


def test_calibration_counts_a_weight_as_repeats():
    scores = SIGNAL[..., None]
    weighted = Calibration.fit(scores, LABELS, True, COUNTS)
    repeated = Calibration.fit(scores[REPEATED], LABELS[REPEATED], True)
    np.testing.assert_allclose(weighted.apply(scores), repeated.apply(scores), atol=1e-6)


@pytest.mark.parametrize(
    ("task", "name", "y"), [("regression", "gcrf", VALUES), ("multilabel", "gcrfbc-nb", LABELS)]
)
def test_the_field_trusts_the_predictor_that_is_right_on_the_heavy_rows(task, name, y):
    first = np.where(IS_FIRST_HALF[:, None], SIGNAL, 0)
    scores = np.stack([first, SIGNAL - first], axis=2)
    entry = TASKS[task].model(name)
    for weights, trusted in ((np.where(IS_FIRST_HALF, 1.8, 0.2), 0), (np.where(IS_FIRST_HALF, 0.2, 1.8), 1)):
        model = entry.build(entry.params())
        model.prepare_stack(outputs=2, seed=0)
        model.fit_stack(HeldOut(scores, y, sample_weight=weights), structure=None)
        assert model.stack.alpha[trusted] > 1.5 * model.stack.alpha[1 - trusted]


def test_the_intervals_follow_the_noise_of_the_heavy_rows():
    noise = np.random.default_rng(1).normal(size=SIGNAL.shape) * np.where(IS_FIRST_HALF, 0.5, 1.5)[:, None]
    model = GCRFRegressor(["ridge"], cv=KFold(3, shuffle=True, random_state=0))
    _, std = model.fit(X, SIGNAL + noise, np.where(IS_FIRST_HALF, 1000, 1)).predict(X, return_std=True)
    assert std.mean() == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize(
    ("estimator", "weights", "message"),
    [
        (KNeighborsRegressor(), COUNTS, "KNeighborsRegressor.fit takes no sample_weight"),
        (make_pipeline(KNeighborsRegressor()), COUNTS, "KNeighborsRegressor.fit takes no sample_weight"),
        ("ridge", -COUNTS, "not negative"),
        ("ridge", COUNTS[:5], r"shape \(200,\)"),
    ],
)
def test_bad_weights_are_named(estimator, weights, message):
    with pytest.raises(UserError, match=message):
        GCRFRegressor([estimator]).fit(X, VALUES, weights)
