"""Tables with thousands of outputs, on which nothing may hold a value for every pair."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from crfbench import GCRFClassifier, GCRFRegressor
from crfbench.baselines.forest import grow_sketched
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, Runtime
from crfbench.support.state import restore, to_state

TRAIN, TEST = np.arange(30), np.arange(30, 34)


def wide(sample="gcrf-sample", outputs=6000):
    return load(DataSpec(source=f"{sample}:rows=34,outputs={outputs},features=2"))


def fitted(table, name, **changes):
    entry = TASKS[table.task].model(name)
    model = entry.build(entry.params(changes=changes))
    return model, model.fit(Training(table, TRAIN, TRAIN[:0], 0, Runtime()))


def test_a_wide_table_is_drawn_fitted_saved_and_used_in_linear_memory():
    tracemalloc.start()
    table = wide()
    model, fit = fitted(table, "gcrf", estimators="ridge,rf", trees=5, l2=0.01)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 2
    assert [name for name in fit.learned if name.startswith("beta")] == ["beta structure"]
    assert "the structure is the only graph" in fit.notes[0]

    restored = TASKS["regression"].model("gcrf").build({})
    restore(restored, to_state(model), {"features": 2, "outputs": 6000})
    prediction = restored.predict(table, TEST)
    np.testing.assert_array_equal(prediction.values, model.predict(table, TEST).values)
    truth = table.targets[TEST]
    helped = prediction.given(np.where(np.arange(6000) % 2, truth, np.nan))
    assert (helped.values - truth)[:, ::2].std() < 0.9 * (prediction.values - truth)[:, ::2].std()


def test_a_structure_file_stays_sparse():
    pairs = pd.DataFrame({"from": ["y0"], "to": ["y2500"]})
    table = load(
        DataSpec(source="gcrf-sample:rows=10,outputs=3000", structure="pairs"), objects={"structure": pairs}
    )
    assert sparse.issparse(table.structure)
    assert (table.structure.nnz, table.structure[2500, 0]) == (2, 1)


def test_the_estimator_says_when_it_learns_no_graph():
    table = wide(outputs=10_001)
    with pytest.warns(UserWarning, match="no graph is learned. Give a structure"):
        assert GCRFRegressor(["ridge"]).fit(table.features, table.targets).beta_ == {}


def test_a_dense_method_refuses_before_it_fits_a_base_predictor(monkeypatch):
    monkeypatch.delattr("crfbench.baselines.predictor.Predictor.fit")
    table = replace(wide("gcrfbc-sample", 10_001), structure=None)
    with pytest.raises(UserError, match="the limit is 10,000"):
        fitted(table, "gcrfbc-fast")
    with pytest.raises(UserError, match="the limit is 10,000"):
        GCRFClassifier(method="b").fit(table.features, table.targets)


@pytest.mark.parametrize("name", ["chain", "hgb", "logreg-known", "gcrfbc-joint"])
def test_a_model_for_few_labels_refuses_many_before_it_fits(monkeypatch, name):
    monkeypatch.delattr("crfbench.baselines.predictor.Predictor.fit")
    with pytest.raises(UserError, match=f"{name} has 1,001 labels, and the limit is 1,000"):
        fitted(wide("gcrfbc-sample", 1001), name)


def test_a_sketched_forest_predicts_the_means_of_its_leaves():
    """Outputs that are multiples of one another give the same splits, however they are combined."""
    generator = np.random.default_rng(0)
    features, new = generator.normal(size=(2, 60, 1))
    targets = generator.normal(size=(60, 1)) * generator.normal(size=100)
    plain, inner = (RandomForestRegressor(7, min_samples_leaf=3, random_state=0) for _ in range(2))
    trees, _ = grow_sketched(inner, features, targets)
    np.testing.assert_allclose(trees.totals(new) / 7, plain.fit(features, targets).predict(new))
