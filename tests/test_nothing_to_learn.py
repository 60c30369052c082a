"""On tables with nothing to learn, a run with no options scores no better than chance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

import crfbench
from crfbench import GCRFClassifier, GCRFRegressor

SEEDS = st.integers(0, 2**32 - 1)
ORDERS = st.sampled_from(["oldest first", "newest first", "shuffled"])
SPELLINGS = st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d"])
FEW_TREES = {"trees": 10}


def in_order(frame, order, seed):
    rows = {
        "oldest first": frame,
        "newest first": frame[::-1],
        "shuffled": frame.sample(frac=1, random_state=seed),
    }
    return rows[order]


def score(frame, folder, metric, model="rf", **options):
    frame.to_csv(folder / "table.csv", index=False)
    changes = FEW_TREES if model in ("rf", "stack") else {}
    return crfbench.run(folder / "table.csv", model, target="y*", set=changes, **options)[metric].item()


def random_walks(seed, sites=1):
    steps = np.random.default_rng(seed).normal(size=(300, 5))
    frame = pd.DataFrame(steps.cumsum(axis=0).round(2), columns=["a", "b", "c", "y1", "y2"])
    return frame.assign(date=pd.date_range("2023-06-01", periods=300 // sites).repeat(sites))


def repeated_coin_flips(seed, jitter=0.0, patients=200):
    generator = np.random.default_rng(seed)
    patient = np.arange(patients).repeat(3)
    features = generator.normal(size=(patients, 5))[patient] + jitter * generator.normal(
        size=(len(patient), 5)
    )
    flips = generator.integers(2, size=(patients, 2))[patient]
    return (
        pd.DataFrame(features.round(3))
        .add_prefix("x")
        .assign(y1=flips[:, 0], y2=flips[:, 1], patient_id=patient)
    )


@settings(max_examples=12)
@given(SEEDS, ORDERS, SPELLINGS, st.sampled_from([1, 2]))
def test_random_walks(tmp_path_factory, seed, order, spelling, sites):
    frame = random_walks(seed, sites)
    frame = in_order(frame.assign(date=frame.date.dt.strftime(spelling)), order, seed)
    assert score(frame, tmp_path_factory.mktemp("walks"), "r2_macro") < 0.1


@settings(max_examples=12)
@given(SEEDS, ORDERS, st.sampled_from(["copies", "groups"]), st.none() | SPELLINGS)
def test_copies_and_groups(tmp_path_factory, seed, order, kind, spelling):
    frame = repeated_coin_flips(seed, jitter=0.02 * (kind == "groups"))
    if spelling:
        days = frame.patient_id + np.random.default_rng(seed).integers(100, size=len(frame))
        frame["date"] = (pd.Timestamp("2023-06-01") + pd.to_timedelta(days, "D")).dt.strftime(spelling)
    if kind == "copies":
        frame = frame.drop(columns="patient_id")
    assert score(in_order(frame, order, seed), tmp_path_factory.mktemp("flips"), "auc_macro") < 0.65


def test_the_same_tables_leak_when_told_to(tmp_path):
    assert score(random_walks(0), tmp_path, "r2_macro", time="none") > 0.8
    assert score(repeated_coin_flips(0, 0.02), tmp_path, "auc_macro", group="none") > 0.9


def test_copies_of_a_node_under_knn(tmp_path):
    frame = repeated_coin_flips(0).drop(columns=["y2", "patient_id"])
    assert score(frame, tmp_path, "accuracy", "lp", knn=2, seeds=3) < 0.6
    assert score(frame, tmp_path, "accuracy", "lp", knn=2, seeds=3, group="none") > 0.8


def test_the_order_of_dated_rows_changes_no_score(tmp_path):
    frame = random_walks(0, sites=3)
    scores = {score(in_order(frame, order, 0), tmp_path, "rmse") for order in ("oldest first", "shuffled")}
    assert len(scores) == 1


def test_the_time_carries_a_trend(tmp_path):
    frame = random_walks(0)[["date"]].assign(y=np.arange(300) + np.random.default_rng(0).normal(size=300))
    assert score(frame, tmp_path, "r2_macro", "ridge") > 0.9


@pytest.mark.parametrize("options", [{}, {"cv": GroupKFold(3)}])
def test_stacking_does_not_trust_a_forest_that_remembers_the_groups(options):
    frame = repeated_coin_flips(0, jitter=0.02)
    features, labels = frame.filter(like="x"), frame.filter(like="y")
    new = repeated_coin_flips(1).filter(like="x")
    grouped = GCRFClassifier(["rf"], graphs=[], **options).fit(features, labels, groups=frame.patient_id)
    leaking = GCRFClassifier(["rf"], graphs=[]).fit(features, labels)
    assert grouped.predict_proba(new).std() < leaking.predict_proba(new).std() / 2


def share_of_neighbours(features, targets, **options):
    model = GCRFRegressor([("near", KNeighborsRegressor(1)), ("line", Ridge())], graphs=[], **options)
    alpha = model.fit(features, targets).alpha_
    return alpha["near"] / sum(alpha.values())


def test_the_estimators_keep_copies_together_and_take_a_splitter():
    frame = repeated_coin_flips(0)
    features, targets = frame.filter(like="x"), frame.y1
    assert share_of_neighbours(features, targets) < 0.2
    assert share_of_neighbours(features, targets, cv=KFold(3, shuffle=True, random_state=0)) > 0.6


def test_a_splitter_in_time_gives_the_folds_that_a_gap_does():
    frame = random_walks(0)
    features, targets = frame[["a", "b", "c"]], frame[["y1", "y2"]]
    by_splitter = GCRFRegressor(["ridge", "rf"], cv=TimeSeriesSplit(3, gap=2)).fit(features, targets)
    assert by_splitter.alpha_ == GCRFRegressor(["ridge", "rf"], gap=2).fit(features, targets).alpha_


def test_exactly_two_labels_have_a_roc_auc():
    features = np.random.default_rng(0).normal(size=(120, 3))
    labels = (features[:, :2] > 0).astype(int)
    search = GridSearchCV(GCRFClassifier(["logreg-l2"]), {"cv": [2, 3]}, cv=2, scoring="roc_auc")
    assert (search.fit(features, labels).cv_results_["mean_test_score"] > 0.9).all()
