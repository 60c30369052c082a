"""Models that predict from plain arrays give the numbers of the scikit-learn models that they were copied from."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

from crfbench.baselines.boosting import Boosting, boosting_classifier
from crfbench.baselines.chain import Chain
from crfbench.baselines.forest import grow
from crfbench.errors import UserError
from crfbench.settings.tables import BoostingSettings

GENERATOR = np.random.default_rng(0)
X = (GENERATOR.integers(-3, 4, (300, 6)) * (GENERATOR.random((300, 6)) < 0.5)).astype(np.float32)
VALUES = X[:, :3] + X[:, 3:4] + GENERATOR.normal(size=(300, 3))
LABELS = (VALUES > [1, -1, 0]).astype(float)
ON_THRESHOLDS = X + np.float32(0.5) * (X != 0)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("ensemble", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("min_leaf", [1, 300], ids=["deep", "one leaf"])
def test_trees_predict_as_scikit_learn_does(monkeypatch, storage, ensemble, min_leaf):
    monkeypatch.setattr("crfbench.baselines.trees._LEAVES_AT_ONCE", 500)
    ours, theirs = (ensemble(7, min_samples_leaf=min_leaf, random_state=0) for _ in range(2))
    trees, _ = grow(ours, storage(X), VALUES)
    new = storage(ON_THRESHOLDS)
    np.testing.assert_array_equal(trees.totals(new) / 7, theirs.fit(storage(X), VALUES).predict(new))


def boosted():
    return Boosting(binary=True, estimator=boosting_classifier(BoostingSettings(rounds=10))).fit(X, LABELS)


def test_saved_boosting_predicts_as_scikit_learn_does():
    model = boosted()
    np.testing.assert_allclose(
        model.to_saved().predict(ON_THRESHOLDS), model.predict(ON_THRESHOLDS), atol=1e-12
    )


def test_boosting_is_not_saved_if_its_copy_predicts_otherwise():
    model = boosted()
    model.estimators_[1].decision_function = lambda rows: rows[:, 0]
    with pytest.raises(UserError, match="hgb cannot be saved under scikit-learn"):
        model.to_saved()


def test_the_chain_predicts_as_scikit_learn_does():
    ours = Chain(binary=True, penalty=0.01).fit(X, LABELS)
    inputs = ours.scaler_.transform(X).astype(float) * (0.01 * 300) ** -0.5
    theirs = ClassifierChain(LogisticRegression(max_iter=1000), order=[1, 2, 0]).fit(inputs, LABELS)
    np.testing.assert_allclose(ours.predict(X), theirs.decision_function(inputs), atol=1e-12)
