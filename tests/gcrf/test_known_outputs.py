"""Predicting some outputs from the others, in Python and on the command line."""

import io

import numpy as np
import pandas as pd
import pytest

from crfbench import GCRFClassifier, GCRFRegressor
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, Runtime

GENERATOR = np.random.default_rng(0)
X, COMMON = GENERATOR.normal(size=(600, 3)), GENERATOR.normal(size=(600, 1))
NOISE = 0.3 * GENERATOR.normal(size=(600, 3))
LABELS = (X + [2, -2, 2] * COMMON + NOISE > 0).astype(float)
TARGETS = (X + COMMON + NOISE) * [1, 1000, 0.01]
TRAIN, TEST = slice(400), slice(400, None)


def without_first(outputs):
    return np.where([True, False, False], np.nan, outputs)


@pytest.fixture(scope="module")
def joint():
    partly = np.where(GENERATOR.random((400, 3)) < 0.25, np.nan, LABELS[TRAIN])
    return GCRFClassifier(["logreg-l2", "kernel-ridge"], method="joint").fit(X[TRAIN], partly)


def test_known_labels_sharpen_the_others_and_come_back_as_given(joint):
    known = without_first(LABELS[TEST])
    alone, given = joint.predict_proba(X[TEST]), joint.predict_proba(X[TEST], known=known)
    errors = [np.mean((chances[:, 0] - LABELS[TEST, 0]) ** 2) for chances in (alone, given)]
    assert errors[1] < 0.6 * errors[0]
    assert joint.correlation_[0, 1] < -0.7 < 0.7 < joint.correlation_[0, 2]
    for answer in given, joint.predict(X[TEST], known=known), joint.sample(X[TEST], 3, known=known)[2]:
        np.testing.assert_array_equal(answer[:, 1:], known[:, 1:])


def test_the_likeliest_set_is_right_more_often_than_the_likelier_labels(joint):
    whole, separate = joint.predict(X[TEST]), joint.predict_proba(X[TEST]) > 0.5
    assert (whole == LABELS[TEST]).all(axis=1).mean() > (separate == LABELS[TEST]).all(axis=1).mean() + 0.05


def test_samples_are_seeded_and_keep_each_labels_probability(joint):
    first, again, other = (joint.sample(X[:4], 4000, random_state=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    np.testing.assert_allclose(first.mean(axis=0), joint.predict_proba(X[:4]), atol=0.03)


def test_known_targets_narrow_the_others_in_any_units():
    model, known = GCRFRegressor(["ridge"]).fit(X[TRAIN], TARGETS[TRAIN]), without_first(TARGETS[TEST])
    alone, (mean, std) = model.predict(X[TEST]), model.predict(X[TEST], return_std=True, known=known)
    before, after = (np.std(each[:, 0] - TARGETS[TEST, 0]) for each in (alone, mean))
    assert after < 0.45 * before
    assert std[:, 0] == pytest.approx(after, rel=0.15)
    np.testing.assert_array_equal(mean[:, 1:], known[:, 1:])
    assert not std[:, 1:].any()
    np.testing.assert_allclose(model.predict(X[TEST], known=np.full((200, 3), np.nan)), alone)


@pytest.mark.parametrize(
    ("model", "outputs", "kind"),
    [
        (GCRFRegressor(["ridge"]), TARGETS, "Float64"),
        (GCRFClassifier(["logreg-l2"], method="joint"), LABELS, "Int64"),
    ],
    ids=["targets", "labels"],
)
def test_a_frame_of_known_outputs_goes_by_its_names(model, outputs, kind):
    model.fit(X[TRAIN], pd.DataFrame(outputs[TRAIN], columns=list("abc")))
    known = pd.DataFrame(without_first(outputs[TEST]), columns=list("abc"))
    expected = model.predict(X[TEST], known=known.to_numpy())
    for frame in known[["c", "a", "b"]], known[["c", "b"]], known.astype(kind):
        np.testing.assert_array_equal(model.predict(X[TEST], known=frame), expected)
    with pytest.raises(UserError, match="output 'd'"):
        model.predict(X[TEST], known=known.rename(columns={"b": "d"}))
    with pytest.raises(UserError, match="repeat one"):
        model.predict(X[TEST], known=known.rename(columns={"b": "c"}))


def test_bad_input_is_named(joint):
    with pytest.raises(UserError, match=r"\(2, 3\), not \(3, 3\)"):
        joint.predict_proba(X[:2], known=LABELS[:3])
    with pytest.raises(UserError, match=r"known\[0, 1\] is -1"):
        joint.predict(X[:1], known=[[0, -1, np.nan]])
    with pytest.raises(UserError, match="draws must"):
        joint.sample(X, 0)
    with pytest.raises(UserError, match="Fit with method='joint'"):
        GCRFClassifier(["logreg-l2"], method="pairwise").fit(X, LABELS).predict_proba(X, known=LABELS)
    with pytest.raises(UserError, match="needs a graph"):
        GCRFRegressor(["ridge"], graphs=[]).fit(X, TARGETS).predict(X, known=TARGETS)
    with pytest.raises(UserError, match="calibrate: it must be true, false or label"):
        GCRFClassifier(calibrate="each").fit(X, LABELS)


def test_the_estimators_defaults_are_the_benchmarks_joint_model():
    table, rows = load(DataSpec(source="gcrfbc-sample:rows=80,outputs=3,features=4")), np.arange(80)
    entry, known = TASKS["multilabel"].model("gcrfbc-joint"), without_first(table.targets)
    model = entry.build(entry.params())
    model.fit(Training(table, rows, rows[:0], 0, Runtime()))
    estimator = GCRFClassifier(method="joint", structure=table.structure).fit(table.features, table.targets)
    np.testing.assert_allclose(
        estimator.predict_proba(table.features, known=known), model.predict(table, rows).given(known).values
    )


def write(outputs):
    """Partly known training rows, and new rows that lack the first output."""
    frame = pd.DataFrame(np.hstack([X, outputs]), columns=list("xyzabc"))
    frame.loc[:399:5, "b"] = np.nan
    frame[TRAIN].to_csv("rows.csv", index=False)
    frame[TEST].assign(a=np.nan).to_csv("new.csv", index=False)
    frame[TEST][list("xyz")].to_csv("bare.csv", index=False)


@pytest.mark.parametrize(
    ("outputs", "model", "column"),
    [
        (LABELS, "gcrfbc-joint --set estimators=logreg-l2", "a_probability"),
        (LABELS, "logreg-known", "a_probability"),
        (TARGETS, "gcrf --set estimators=ridge", "a"),
    ],
    ids=["joint", "logreg-known", "gcrf"],
)
def test_a_saved_model_uses_known_outputs_only_when_asked(cli, outputs, model, column):
    write(outputs)
    cli(f"train rows.csv --target a,b,c --split all --model {model} --save m")
    results = [
        cli(f"predict m {rest}") for rest in ("new.csv", "new.csv --use-known", "bare.csv --use-known")
    ]
    alone, given, bare = (pd.read_csv(io.StringIO(each.stdout)) for each in results)
    errors = [np.mean((each[column] - outputs[TEST, 0]) ** 2) for each in (alone, given)]
    assert errors[1] < 0.7 * errors[0]
    np.testing.assert_allclose(given.b, outputs[TEST, 1])
    pd.testing.assert_frame_equal(bare, alone)
    assert "400 known outputs" in results[1].stderr
    assert "No row has a value for 'a'." in results[1].stderr
    assert "changes nothing" in results[2].stderr


@pytest.mark.parametrize(
    ("outputs", "model"), [(LABELS, "gcrfbc-nb"), (TARGETS, "stack")], ids=["labels", "targets"]
)
def test_a_model_that_cannot_use_known_outputs_says_which_can(cli, outputs, model):
    write(outputs)
    cli(f"train rows.csv --target a,b,c --model {model} --set estimators=rf --set trees=3 --save m")
    assert "gcrfbc-joint" in cli("predict m new.csv --use-known", status=2).stderr


def test_a_known_target_far_outside_training_is_pointed_out(cli):
    table = pd.DataFrame(np.c_[X, TARGETS]).add_prefix("c")
    table.to_csv("all.csv", index=False)
    cli("train all.csv --target last:3 --model gcrf --set estimators=ridge --save m")
    table.iloc[0, -1] = -1e9
    table.to_csv("wild.csv", index=False)
    assert f"Some values of '{table.columns[-1]}' are far" in cli("predict m wild.csv --use-known").stderr
    assert "are far" not in cli("predict m all.csv --use-known").stderr
