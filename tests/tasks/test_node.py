from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from crfbench import metrics
from crfbench.data.loading import load
from crfbench.engine.execute import execute
from crfbench.engine.jobs import Job, describe_run
from crfbench.registry import TASKS, ModelEntry
from crfbench.spec import DataSpec, ModelSpec, Runtime, SplitSpec
from crfbench.tasks import node

GRAPH = load(DataSpec(source="sbm:nodes=300,classes=3,features=16,signal=2,homophily=0.9"))


@pytest.mark.parametrize("entry", TASKS["node"].models, ids=lambda entry: entry.name)
def test_every_model_learns_and_scrambled_test_labels_change_nothing_in_it(entry, monkeypatch):
    (split,) = node.splits(GRAPH, SplitSpec(train_size=20), [0])
    labels = GRAPH.labels.copy()
    labels[split.rows.test] = np.random.default_rng(0).permutation(labels[split.rows.test])
    params = entry.params("", {"epochs": 40} if "epochs" in entry.settings.model_fields else {})
    models, build = [], ModelEntry.build
    monkeypatch.setattr(
        ModelEntry, "build", lambda *arguments: models.append(build(*arguments)) or models[-1]
    )
    (honest,), (scrambled,) = (
        execute(
            Job(
                data,
                split,
                (describe_run(data, split, ModelSpec(name=entry.name, params=params), Runtime()),),
            )
        )
        for data in (GRAPH, replace(GRAPH, labels=labels))
    )
    assert honest.error is None
    first, second = (
        model.predict(GRAPH.revealing(split.rows.visible), np.arange(300)).values for model in models
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first.sum(axis=1), 1, rtol=1e-6)
    if hasattr(models[0], "network"):
        torch.testing.assert_close(*(model.network.state_dict() for model in models), rtol=0, atol=0)
    if entry.name != "prior":
        assert honest.metrics["accuracy"] > 0.6 > scrambled.metrics["accuracy"]


@given(seed=st.integers(0, 99), size=st.sampled_from([None, 0.05, 0.9, 1, 20]))
def test_a_random_split_divides_the_labelled_nodes_by_class(seed, size):
    graph = GRAPH.revealing(np.arange(270))
    (split,), (again,), (other,) = (
        node.splits(graph, SplitSpec(train_size=size), [s]) for s in (seed, seed, seed + 1)
    )
    rows = split.rows
    assert sorted([*rows.train, *rows.validation, *rows.test]) == list(range(270))
    assert (
        np.bincount(graph.labels[rows.train]).tolist() == [{None: 54, 0.05: 4, 0.9: 81}.get(size, size)] * 3
    )
    assert abs(len(rows.validation) - len(rows.test)) <= 1
    assert rows.hash == again.rows.hash != other.rows.hash


@given(seed=st.integers(0, 999), classes=st.integers(2, 5), rows=st.integers(2, 40))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_metrics_agree_with_scikit_learn(seed, classes, rows):
    generator = np.random.default_rng(seed)
    labels = np.r_[0, 1, generator.integers(classes, size=rows)]
    counts = generator.integers(1, 4, (len(labels), classes))  # so that scores tie
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    chosen = probabilities.argmax(axis=1)
    expected = {
        "accuracy": reference.accuracy_score(labels, chosen),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, chosen),
        "f1_macro": reference.f1_score(labels, chosen, average="macro"),
        "log_loss": reference.log_loss(labels, probabilities, labels=range(classes)),
    }
    if classes == 2:
        expected["auc"] = reference.roc_auc_score(labels, probabilities[:, 1])
        expected["average_precision"] = reference.average_precision_score(labels, probabilities[:, 1])
    scores = metrics.classification(labels, probabilities).values
    assert {name: value for name, value in scores.items() if name != "ece"} == pytest.approx(expected)


def test_calibration_error_and_undefined_metrics():
    scores = metrics.classification(
        np.zeros(4, int), np.array([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9], [0.55, 0.45]])
    )
    assert scores.values["ece"] == pytest.approx((0.1 + 0.1 + 0.9 + 0.45) / 4)
    assert scores.values["auc"] is scores.values["average_precision"] is None
    assert scores.left_out["balanced_accuracy"] == 1
