"""The contract that every model for tables keeps, and what sets the stacked and hybrid ones apart."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from crfbench import metrics
from crfbench.baselines.predictor import Predictor
from crfbench.data.loading import load
from crfbench.engine.execute import execute
from crfbench.engine.jobs import Job, describe_run
from crfbench.errors import UserError
from crfbench.problem import Dependence, Partition, Split, Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, ModelSpec, Runtime
from crfbench.tasks import tables

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = {"multilabel": "gcrfbc-sample", "regression": "gcrf-sample", "hybrid": "hybrid-sample"}
QUICK = {"trees": 12, "hidden": 16, "epochs": 12, "lr": 0.02, "inner_folds": 2}
TRAIN, TEST = np.arange(120), np.arange(120, 200)
MODELS = [(task, entry.name) for task in SAMPLES for entry in TASKS[task].models]
FIELDS = [("multilabel", "gcrfbc-b"), ("regression", "gcrf"), ("hybrid", "gcrf-hybrid")]

every_model = pytest.mark.parametrize(("task", "name"), MODELS)
every_task = pytest.mark.parametrize("task", SAMPLES)


@cache
def sample(task):
    return load(DataSpec(source=f"{SAMPLES[task]}:rows=200,outputs=4,features=4,signal=6"))


def params(task, name, **changes):
    entry = TASKS[task].model(name)
    quick = {key: value for key, value in QUICK.items() if key in entry.settings.model_fields}
    return entry.params(changes=quick | changes)


def fitted(table, name, shared=None, gap=None, **changes):
    model = TASKS[table.task].model(name).build(params(table.task, name, **changes))
    dependence = Dependence() if gap is None else Dependence(None, np.arange(len(table.targets)), gap)
    training = Training(table, TRAIN, TRAIN[:0], 0, Runtime(), {} if shared is None else shared, dependence)
    return model, model.fit(training)


@cache
def alone(task, name):
    table = sample(task).revealing(TRAIN)
    model, fit = fitted(table, name)
    return model, fit, model.predict(table, TEST)


@every_model
def test_it_beats_the_control_that_sees_no_features(task, name):
    control, metric = TASKS[task].models[0].name, "auc_macro" if task == "multilabel" else "r2_macro"
    ours, theirs = (tables.score(sample(task), TEST, alone(task, each)[2]).values for each in (name, control))
    assert set(ours) <= set(TASKS[task].metrics)
    assert TASKS[task].model(name).is_constant or ours[metric] > theirs[metric] + 0.1


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_a_stack_has_the_settings_of_every_base_predictor(task):
    for entry in TASKS[task].models:
        assert not entry.is_stackable or issubclass(TASKS[task].model("stack").settings, entry.settings), (
            entry.name
        )


@every_task
def test_neither_scrambled_test_targets_nor_other_models_change_a_prediction(task):
    targets = sample(task).targets.copy()
    targets[TEST] = np.random.default_rng(0).permuted(targets[TEST])
    scrambled, shared = replace(sample(task), targets=targets), {}
    for entry in reversed(TASKS[task].models):
        model, fit = fitted(scrambled, entry.name, shared)
        _, fit_alone, prediction = alone(task, entry.name)
        assert fit.learned == fit_alone.learned
        for part in ("values", "std", "null_probability"):
            np.testing.assert_array_equal(
                getattr(model.predict(scrambled, TEST), part), getattr(prediction, part)
            )


@every_task
def test_test_features_do_not_reach_the_fit(task):
    table, name = sample(task), dict(FIELDS)[task]
    features = table.features.copy()
    features[TEST] *= 1000
    model, _ = fitted(replace(table, features=features), name)
    np.testing.assert_array_equal(model.predict(table, TEST).values, alone(task, name)[2].values)


@every_model
def test_a_copy_predicts_the_same_on_another_table(task, name):
    model, _, prediction = alone(task, name)
    saved = pickle.dumps(model)
    assert b"crfbench.problem" not in saved
    table = replace(
        sample(task), features=sample(task).features[TEST[::-1]], targets=np.full((80, 4), np.nan)
    )
    again = pickle.loads(saved).predict(table, np.arange(80))
    np.testing.assert_allclose(again.values[::-1], prediction.values, atol=1e-9)
    assert again.saved_seconds == 0


def test_other_features_are_refused():
    table = replace(sample("regression"), feature_names=("a", "b", "c", "d"))
    with pytest.raises(UserError, match="features that the model learned from"):
        alone("regression", "gcrf")[0].predict(table, TEST)


@every_task
@pytest.mark.parametrize("gap", [None, 2])
def test_every_model_takes_an_awkward_table(task, gap):
    """Sparse and missing features, a constant one, and targets that are unknown, constant or never seen."""
    generator = np.random.default_rng(1)
    features, targets = sample(task).features.copy(), sample(task).targets.copy()
    features[generator.random(features.shape) < 0.1] = np.nan
    features[:, 0] = 7
    targets[generator.random(targets.shape) < 0.2] = np.nan
    targets[:, 0], targets[:, 1] = 0, np.nan
    table, shared = replace(sample(task), features=sparse.csr_array(features), targets=targets), {}
    for entry in TASKS[task].models:
        prediction = fitted(table, entry.name, shared, gap)[0].predict(table, TEST)
        assert np.isfinite(prediction.values).all()
        assert prediction.std is None or np.isfinite(prediction.std).all()
        assert np.abs(prediction.values[:, 0]).mean() < 0.1


def test_base_predictors_are_fitted_once_and_only_as_needed(monkeypatch):
    fits, fit = [], Predictor.fit
    monkeypatch.setattr(Predictor, "fit", lambda self, *data: fits.append(self) or fit(self, *data))
    table, shared = sample("multilabel"), {}
    _, plain = fitted(table, "nn", shared)
    assert len(fits) == 1
    _, stack = fitted(table, "stack", shared)
    assert len(fits) == 4 + 3 * 2  # the forest needs no folds
    _, field = fitted(table, "gcrfbc-fast", shared)
    assert len(fits) == 10
    assert field.seconds["base"] == stack.seconds["base"] > plain.seconds["fit"]
    assert fitted(table, "nn", shared)[1].seconds == plain.seconds
    fitted(table, "nn", shared, hidden=8)
    assert len(fits) == 11


def test_a_time_split_never_learns_from_later_rows(monkeypatch):
    table = sample("regression")
    table = replace(table, features=np.column_stack([np.arange(200), table.features[:, 1:]]))
    leads, fit, predict = [], Predictor.fit, Predictor.predict
    monkeypatch.setattr(
        Predictor, "fit", lambda self, X, *rest: vars(self).update(end=X[-1, 0]) or fit(self, X, *rest)
    )
    monkeypatch.setattr(
        Predictor, "predict", lambda self, X: leads.append(X[0, 0] - self.end) or predict(self, X)
    )
    in_order = Dependence(None, np.arange(200), gap=3)
    split = Split("time", Partition(TRAIN, TRAIN[:0], TEST[3:]), 0, 0, {"folds": 1, "gap": 3}, in_order)
    run = describe_run(table, split, ModelSpec(name="gcrf", params=params("regression", "gcrf")), Runtime())
    assert not execute(Job(table, split, (run,)))[0].error
    assert leads == [4] * 4 * 3


def test_the_true_structure_gets_the_weight_and_the_control_has_none():
    table = load(DataSpec(source="gcrf-sample:rows=200,outputs=8,features=2,signal=0"))
    learned = fitted(table, "gcrf", estimators="ridge", graphs="predictions")[1].learned
    assert learned["beta structure"] == pytest.approx(2 * 0.5 / 0.2, rel=0.3)
    assert learned["beta predictions"] < 0.5
    assert list(fitted(table, "stack", estimators="ridge+rf")[1].learned) == [
        "alpha ridge",
        "alpha rf",
        "scale",
    ]


def test_smoothing_runs_from_the_control_to_the_field():
    table, shared = sample("regression"), {}
    none, half, whole = (
        fitted(table, "gcrf", shared, smoothing=share)[0].predict(table, TEST).values for share in (0, 0.5, 1)
    )
    np.testing.assert_allclose(none, alone("regression", "stack")[2].values)
    np.testing.assert_allclose(half, (none + whole) / 2)
    assert np.abs(whole - none).max() > 0.05


def test_the_table_is_told_when_b_has_become_nb():
    table = load(DataSpec(source="gcrfbc-sample:rows=200,outputs=4,features=4,alpha=100,beta=0"))
    assert any("predicts the same as gcrfbc-nb" in note for note in fitted(table, "gcrfbc-b")[1].notes)
    (note,) = fitted(table, "gcrfbc-pairwise")[1].notes
    assert "no room for a latent variance" in note
    held = fitted(table, "gcrfbc-fast", scale=0.5, clusters=10_000)[1]
    assert (held.notes, held.learned["scale"]) == ((), pytest.approx(0.5))


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("crfbench.gcrf.optimise.MAX_ITERATIONS", 1)
    monkeypatch.setattr("crfbench.baselines.linear._MAX_STEPS", 1)
    notes = fitted(sample("regression"), "gcrf", l2=1e-3)[1].notes
    assert {"ridge stopped before it converged.", "The fit of alpha and beta did not converge."} <= set(notes)


def test_units_change_nothing_but_the_units():
    table, scales = sample("regression"), np.array([2.0**-20, 1, 2.0**10, 2.0**30])
    rescaled = replace(table, targets=table.targets * scales, features=table.features * scales[::-1])
    ours, theirs = fitted(rescaled, "gcrf")[0].predict(rescaled, TEST), alone("regression", "gcrf")[2]
    np.testing.assert_allclose(ours.values / scales, theirs.values, atol=1e-6)
    np.testing.assert_allclose(ours.std / scales, theirs.std, rtol=1e-6)


def test_intervals_suit_each_target():
    table = sample("regression")
    noisy = table.targets + np.random.default_rng(1).normal(0, [0, 0, 5, 100], table.targets.shape)
    prediction = fitted(replace(table, targets=noisy), "gcrf")[0].predict(table, TEST)
    assert (noisy[TEST] - prediction.values).std(axis=0) == pytest.approx(prediction.std[0], rel=0.3)


def test_a_wild_target_spares_the_others():
    table = sample("regression")
    targets = table.targets.copy()
    targets[5, 0] = 1e9
    wild = fitted(replace(table, targets=targets), "gcrf")[0].predict(table, TEST)
    ours, clean = (
        metrics.regression(table.targets[TEST, 1:], each.values[:, 1:]).values["r2_macro"]
        for each in (wild, alone("regression", "gcrf")[2])
    )
    assert ours > clean - 0.03


def test_the_classifier_alone_decides_the_nulls():
    prediction = alone("hybrid", "gcrf-hybrid")[2]
    np.testing.assert_array_equal(prediction.values == 0, prediction.null_probability > 0.5)
    assert (prediction.values == 0).any()
    assert ((prediction.values == 0) != (sample("hybrid").targets[TEST] == 0)).any()
    assert prediction.values[prediction.values != 0].mean() == pytest.approx(10, abs=0.5)


def test_without_a_classifier_hybrid_is_regression():
    table = sample("hybrid")
    ours = fitted(table, "ridge", classifier="none")[0].predict(table, TEST)
    theirs = fitted(replace(table, task="regression"), "ridge")[0].predict(table, TEST)
    np.testing.assert_array_equal(ours.values, theirs.values)
    assert tables.score(table, TEST, ours).values["null_auc"] is None


def test_every_multilabel_model_can_classify_nulls():
    for entry in TASKS["multilabel"].models:
        assert params("hybrid", "mean", classifier=entry.name) == {"classifier": entry.name}
