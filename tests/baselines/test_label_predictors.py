"""Kernel ridge and the chain against scikit-learn's, and the calibration of each label."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from crfbench.baselines.calibration import Calibration
from crfbench.baselines.chain import Chain
from crfbench.baselines.forest import ExtraTrees
from crfbench.baselines.kernel import KernelRidge
from crfbench.baselines.linear import Linear
from crfbench.problem import Dependence

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(900, 3))
LABELS = np.column_stack([X[:, 0] * X[:, 1] > 0, X[:, 2] + GENERATOR.normal(size=900) > 1]).astype(float)


def assert_on_a_rising_line(ours, theirs):
    for first, second in zip(ours.T, theirs.T, strict=True):
        assert np.corrcoef(first, second)[0, 1] == pytest.approx(1, abs=1e-8)


def test_kernel_ridge_and_its_left_out_scores_match_scikit_learn(monkeypatch):
    monkeypatch.setattr("crfbench.baselines.kernel._JITTER", 1e-10)
    ours = KernelRidge(binary=True, landmarks=30).fit(X[:50], LABELS[:50])
    nystroem = Nystroem("laplacian", gamma=ours.gamma_, n_components=30).fit(ours.landmarks_.astype(float))
    mapped = nystroem.transform(ours.scaler_.transform(X).astype(float))
    centred, theirs = LABELS[:50] - LABELS[:50].mean(axis=0), Ridge(ours.penalty_, fit_intercept=False)
    assert_on_a_rising_line(ours.predict(X), theirs.fit(mapped[:50], centred).predict(mapped))
    left_out = [
        theirs.fit(mapped[:50][others], centred[others]).predict(mapped[:50][~others])
        for others in ~np.eye(50, dtype=bool)
    ]
    assert_on_a_rising_line(ours.held_out(X[:50], LABELS[:50], []), np.vstack(left_out))


@pytest.mark.parametrize("tie", ["groups", "steps"])
def test_kernel_ridge_stays_unsure_where_only_tied_rows_share_their_labels(tie):
    generator, run = np.random.default_rng(5), np.arange(600) // 10
    features = generator.normal(size=(60, 8))[run] + generator.normal(0, 0.2, (600, 8))
    coin_flips = generator.integers(2, size=(60, 3)).astype(float)[run]
    new_rows = generator.normal(size=(300, 8))
    dependence = Dependence(groups=run) if tie == "groups" else Dependence(steps=np.arange(600))

    def confidence(dependence):
        model = KernelRidge(binary=True, landmarks=300).fit(features, coin_flips, dependence)
        return model.predict(new_rows).std(axis=0).mean()

    assert confidence(dependence) < 0.4
    assert confidence(Dependence()) > 1


def test_few_landmarks_learn_from_every_row_even_partly_labelled(monkeypatch):
    monkeypatch.setattr("crfbench.baselines.kernel._ROWS_AT_ONCE", 128)
    partly = np.where(np.random.default_rng(1).random((600, 2)) < 0.3, np.nan, LABELS[:600])
    model = KernelRidge(binary=True, landmarks=60).fit(sparse.csr_array(X[:600]), partly)
    scores = pickle.loads(pickle.dumps(model)).predict(X[600:])
    assert model.landmarks_.shape == (60, 3)
    assert roc_auc_score(LABELS[600:, 0], scores[:, 0]) > 0.9
    assert expit(scores).mean(axis=0) == pytest.approx(LABELS.mean(axis=0), abs=0.05)


def test_left_out_scores_know_nothing_of_their_own_labels():
    noise = np.random.default_rng(2).integers(2, size=(400, 2)).astype(float)
    model = KernelRidge(binary=True, landmarks=200).fit(X[:400], noise)
    assert (
        roc_auc_score(noise, model.held_out(X[:400], noise, []))
        < 0.56
        < roc_auc_score(noise, model.predict(X[:400]))
    )


def test_extra_trees_are_bounded_and_score_only_rows_that_they_did_not_draw():
    labels = np.column_stack([LABELS[:, 0], np.random.default_rng(4).integers(2, size=900)])
    model = ExtraTrees(binary=True, trees=30, drawn=300).fit(X, labels)
    signal, noise = roc_auc_score(labels, model.held_out(X, labels, []), average=None)
    leaves = model.forests_[0].leaves(model.scaler_.transform(X))
    assert max(len(np.unique(of_tree)) for of_tree in leaves.T) < 300
    assert signal > 0.9
    assert noise < 0.56


def test_the_chain_starts_as_logistic_regression_and_then_listens_to_the_labels():
    labels = np.column_stack([X[:, 2] + X[:, 0] * X[:, 1] > 0] * 2).astype(float)
    chain = Chain(binary=True, penalty=0.3).fit(X, labels).predict(X)
    alone = Linear(binary=True, norm="l2", penalty=0.3).fit(X, labels).predict(X)
    np.testing.assert_allclose(chain[:, 0], alone[:, 0], atol=0.01)
    assert ((chain[:, 0] > 0) == (chain[:, 1] > 0)).all()
    assert np.abs(chain[:, 1]).min() > 3


def test_each_label_gets_its_own_line_as_far_as_its_rows_bear_out():
    generator = np.random.default_rng(3)
    logits = generator.normal(0, 2, (6000, 4))
    labels = (generator.random(logits.shape) < expit(logits)).astype(float)
    labels[3:, 2] = np.nan
    scores = (logits * [0.5, 1.5, 1, -0.1] + [1, -1, 0, 0])[..., None]
    shared, own = Calibration.fit(scores, labels), Calibration.fit(scores, labels, by_label=True)
    assert np.abs(own.apply(scores)[:, :2, 0] - logits[:, :2]).mean() < 0.2
    assert own.slopes[2] == pytest.approx(shared.slopes, rel=0.05)
    assert own.slopes[3] > 0
