import doctest
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from crfbench import GCRFClassifier, GCRFRegressor
from crfbench.data.named.generators import LabelSample, TargetSample
from crfbench.errors import UserError
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import Runtime

LABELS = LabelSample(rows=150, outputs=3, features=4, signal=8).generate("labels")
TARGETS = TargetSample(rows=150, outputs=3, features=4, signal=8).generate("targets")
X, Y = LABELS.features, LABELS.targets.astype(int)


def as_for_random_forests(estimator):
    reason = "The rows that are held out depend on the order and the number of the rows."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # scikit-learn's own look at a NaN y
@parametrize_with_checks(
    [GCRFClassifier(["logreg-l2"], cv=2), GCRFRegressor([("ridge", Ridge())], cv=2)],
    expected_failed_checks=as_for_random_forests,
)
def test_the_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("table", "name", "kind", "method"),
    [(LABELS, "gcrfbc-nb", GCRFClassifier, "predict_proba"), (TARGETS, "gcrf", GCRFRegressor, "predict")],
)
def test_the_defaults_are_the_benchmarks_model(table, name, kind, method):
    entry, rows = TASKS[table.task].model(name), np.arange(150)
    model = entry.build(entry.params())
    model.fit(Training(table, rows, rows[:0], 0, Runtime()))
    estimator = kind(structure=sparse.csr_array(table.structure)).fit(table.features, table.targets)
    np.testing.assert_allclose(getattr(estimator, method)(table.features), model.predict(table, rows).values)
    assert list(estimator.beta_)[-1] == "structure"


def test_a_grid_search_reaches_a_base_predictor_through_a_pipeline():
    pipeline = make_pipeline(
        StandardScaler(), GCRFClassifier([LogisticRegression(l1_ratio=1, solver="liblinear")], cv=2)
    )
    grid = {"gcrfclassifier__logisticregression__C": [1e-6, 1.0], "gcrfclassifier__method": ["b"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(X, Y)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(0.5)
    assert search.best_score_ > 0.8


def test_a_base_predictor_can_be_replaced_by_name():
    model = GCRFRegressor([("linear", Ridge()), "rf"]).set_params(linear=Ridge(alpha=3), linear__tol=0.5)
    assert (clone(model).get_params()["linear__alpha"], model.estimators[0][1].tol) == (3, 0.5)


def test_any_classifier_serves_even_with_a_constant_or_unknown_label():
    labels = np.column_stack([Y, np.zeros(150)])
    labels[::7, 0] = np.nan
    model = GCRFClassifier([LinearSVC(), DecisionTreeClassifier(), DecisionTreeClassifier(max_depth=2)], cv=2)
    chances = model.fit(sparse.csr_matrix(X), sparse.csr_matrix(labels)).predict_proba(X)
    assert len(model.alpha_) == 3
    assert roc_auc_score(Y, chances[:, :3]) > 0.85
    assert chances[:, 3].max() < 0.1


def test_a_data_frame_reaches_the_base_predictors_whole():
    frame = pd.DataFrame({"kind": np.where(X[:, 0] > 0, "up", "down"), "size": X[:, 1]})
    targets = pd.DataFrame({"a": 5.0 * (X[:, 0] > 0), "b": X[:, 1]})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    assert (
        GCRFRegressor([make_pipeline(encoder, Ridge())], cv=2).fit(frame, targets).score(frame, targets)
        > 0.99
    )


def test_a_masked_cell_is_unknown_whatever_lies_beneath():
    hidden = np.random.default_rng(0).random((150, 7)) < 0.2
    masked = np.ma.masked_array(np.where(hidden, -999, np.hstack([X, TARGETS.targets])), hidden)
    found, expected = (
        GCRFRegressor(["ridge"]).fit(table[:, :4], table[:, 4:]).predict(table[:, :4], known=table[:, 4:])
        for table in (masked, masked.filled(np.nan))
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("rows", "columns", "order"), [("cab", "cab", "cab"), ("bca", "cab", "bca"), ("xyz", "cab", "cab")]
)
def test_a_frame_of_structure_goes_by_its_names(rows, columns, order):
    graph = pd.DataFrame([[0, 1, 2], [1, 0, 0], [2, 0, 0]], list("abc"), list("abc"))
    shuffled = graph.loc[list(order), list(columns)].set_axis(list(rows))
    model = GCRFRegressor(["ridge"], graphs=[], structure=shuffled)
    model.fit(X, pd.DataFrame(TARGETS.targets, columns=list("abc")))
    np.testing.assert_allclose(model._stack.graphs[0], graph / 2)


def test_a_frame_of_structure_with_one_wrong_name_does_not_go_by_position():
    model = GCRFRegressor(["ridge"], structure=pd.DataFrame(np.ones((3, 3)), list("cbA"), list("cbA")))
    with pytest.raises(UserError, match="'A'"):
        model.fit(X, pd.DataFrame(TARGETS.targets, columns=list("abc")))


@pytest.mark.parametrize("weights", [None, np.linspace(1, 3, len(X))], ids=["even", "weighted"])
def test_score_is_scikit_learns_on_the_known_outputs(weights):
    def on(rows):
        return None if weights is None else weights[rows]

    regressor, targets = GCRFRegressor(["ridge"]).fit(X, TARGETS.targets), TARGETS.targets.copy()
    means = regressor.predict(X)
    assert regressor.score(X, targets, weights) == pytest.approx(
        r2_score(targets, means, sample_weight=weights)
    )
    targets[:50, 0] = targets[:, 2] = np.nan
    each = [
        r2_score(targets[rows, k], means[rows, k], sample_weight=on(rows))
        for k, rows in enumerate(np.s_[50:, :])
    ]
    assert regressor.score(X, targets, weights) == pytest.approx(np.mean(each))

    classifier, labels = GCRFClassifier(["logreg-l2"]).fit(X, Y), Y.astype(float)
    labels[:50] = labels[:, 2] = np.nan
    expected = accuracy_score(Y[50:, :2], classifier.predict(X)[50:, :2], sample_weight=on(np.s_[50:]))
    assert classifier.score(X, labels, weights) == pytest.approx(expected)


@pytest.mark.parametrize(("given", "meant"), [("auto", None), ("0.5", 0.5)])
def test_smoothing_is_read_as_the_command_line_reads_it(given, meant):
    found, expected = (
        GCRFRegressor(["ridge"], smoothing=each).fit(X, TARGETS.targets).predict(X) for each in (given, meant)
    )
    np.testing.assert_array_equal(found, expected)


def test_labels_given_as_text_come_back_as_the_same_text():
    found, expected = (GCRFClassifier(["logreg-l2"]).fit(X, each).predict(X) for each in (Y.astype(str), Y))
    np.testing.assert_array_equal(found, expected.astype(str))


def test_numbering_a_repeated_name_loses_no_base_predictor():
    model = GCRFRegressor([("a", Ridge()), ("a-3", Ridge(2)), ("a", Ridge(3))]).fit(X, TARGETS.targets)
    assert [each.estimator.alpha for each in model.predictors_.values()] == [1, 2, 3]


def test_the_seed_reaches_unseeded_estimators():
    first, again, other = (
        GCRFRegressor([ExtraTreeRegressor()], cv=2, random_state=seed).fit(X, TARGETS.targets).predict(-X)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_one_target_gives_one_mean_and_deviation_for_each_row():
    target = 1e6 * (X[:, 0] + np.random.default_rng(0).normal(0, 0.5, 150))
    mean, std = GCRFRegressor(["ridge"]).fit(X, target).predict(X, return_std=True)
    assert mean.shape == std.shape == (150,)
    assert std == pytest.approx(5e5, rel=0.15)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"structure": np.triu(np.ones((3, 3)))}, Y, r"structure\[0, 1\].*symmetric"),
        ({"structure": -np.ones((3, 3))}, Y, "negative"),
        ({"structure": np.ones((2, 2))}, Y, r"\(3, 3\), not \(2, 2\)"),
        ({"graphs": ["chi"]}, Y, "chi2"),
        ({"estimators": ["logreg"]}, Y, "Did you mean 'logreg-l"),
        ({"estimators": []}, Y, "at least one"),
        ({"estimators": [LogisticRegression]}, Y, "instance"),
        ({"estimators": [Ridge()]}, Y, "predict_proba or decision_function"),
        ({"estimators": ["logreg-l2"], "method": "bb"}, Y, "Unknown method"),
        ({"clusters": 9}, Y, "clusters=9 is an option of method='fast', and this is method='nb'"),
        ({"method": "b", "factors": 4}, Y, "factors=4 is an option of method='joint'"),
        ({"method": "joint", "scale": 1}, Y, "scale=1 is an option of method='nb' or 'b'"),
        ({"method": "fast", "clusters": 0}, Y, "GCRFClassifier: .*clusters"),
        ({"method": "fast", "clusterer": "dbscan"}, Y, "GCRFClassifier: .*clusterer"),
        ({"scale": -1}, Y, "GCRFClassifier: .*scale"),
        ({"calibrate": "often"}, Y, "true, false or label"),
        ({"random_state": -1}, Y, "random_state must"),
        ({"cv": 1}, Y, "cv must"),
        ({"gap": -1}, Y, "gap must"),
        ({"estimators": ["logreg-l2"], "gap": 500}, Y, "gap=500 leaves no"),
        ({}, 2 * Y, "labels must be binary"),
        ({}, np.arange(150) % 3, "a column of 0 and 1 for each class"),
    ],
)
def test_bad_input_is_named(settings, labels, message):
    with pytest.raises(UserError, match=message):
        GCRFClassifier(**settings).fit(X, labels)


@pytest.mark.filterwarnings("error")
def test_the_example_in_the_guide_runs():
    guide = (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8")
    names = {}
    exec(guide.partition("```python")[2].partition("```")[0], names)
    assert names["std"].mean() == pytest.approx(5, rel=0.2)


def test_nb_takes_a_scale_as_gcrfbc_does():
    model = GCRFClassifier(["logreg-l2", "logreg-l1"], scale=np.float32(3)).fit(X, Y)
    assert sum(model.alpha_.values()) == pytest.approx(3)


def test_the_examples_in_the_help_run():
    results = doctest.testmod(inspect.getmodule(GCRFClassifier))
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("model", [GCRFClassifier(["logreg-l2"]), GCRFRegressor(["ridge"])], ids=repr)
def test_the_help_describes_every_argument_and_attribute(model):
    fitted = clone(model).fit(pd.DataFrame(X, columns=list("abcd")), Y)
    for name in vars(fitted):
        assert name.startswith("_") or f"{name}:" in type(model).__doc__
    for name, method in inspect.getmembers(type(model), inspect.isfunction):
        if method.__module__.startswith("crfbench") and not name.startswith("_"):
            for argument in inspect.signature(method).parameters.keys() - {"self"}:
                assert f"{argument}:" in method.__doc__
