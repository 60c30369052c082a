"""A fitted predictor keeps no training row, nor anything from which one follows at once."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from safetensors import numpy as safetensors
from scipy import sparse
from scipy.spatial.distance import cdist

from crfbench.baselines.kernel import KernelRidge
from crfbench.baselines.landmarks import _clusters
from crfbench.baselines.scaling import Scaler
from crfbench.problem import INDEPENDENT, Dependence, dense

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(120, 6))
TABLES = {
    "distinct rows": X,
    "two rows": X[:2],
    "four rows": X[:4],
    "eleven rows": X[:11],
    "copies": X[:20].repeat(8, axis=0),
    "three rows, copied": X[:3].repeat(30, axis=0),
    "a grid, whose centres are rows": np.indices((12, 12)).reshape(2, -1).T + 1.0,
    "sparse": sparse.random_array((120, 40), density=0.15, format="csr", rng=0),
}


def fitted(features, dependence=INDEPENDENT):
    labels = (np.arange(features.shape[0]) % 2).astype(float)[:, None]
    return KernelRidge(binary=True, landmarks=2500).fit(features, labels, dependence)


def gap_to_the_rows(model, features):
    return cdist(dense(model.landmarks_), dense(model.scaler_.transform(features)), "chebyshev").min()


@pytest.mark.parametrize("name", TABLES)
def test_no_landmark_is_a_training_row(name):
    model = fitted(TABLES[name])
    assert gap_to_the_rows(model, TABLES[name]) > 1e-3
    assert np.isfinite(model.predict(TABLES[name])).all()


def test_near_copies_in_a_group_count_as_one_row():
    groups = np.arange(240) // 8
    features = X[groups] + np.random.default_rng(1).normal(0, 1e-3, (240, 6))
    assert gap_to_the_rows(fitted(features, Dependence(groups)), features) > 0.2


def test_a_value_that_only_one_row_has_is_in_no_landmark():
    features = sparse.hstack([sparse.csr_array(X), sparse.diags_array(X[:, 0])], format="csr")
    landmarks = fitted(features).landmarks_
    assert sparse.issparse(landmarks)
    assert landmarks[:, :6].count_nonzero() > 0
    assert landmarks[:, 6:].count_nonzero() == 0


@pytest.mark.parametrize("rows", [10, 11, 14, 15, 120])
def test_clusters_are_disjoint_and_leave_out_a_cluster_of_rows(rows):
    clusters = _clusters(cdist(X, X), np.arange(rows))
    assert clusters.shape == (rows // 5 - 1, 5)
    assert len(np.unique(clusters)) == clusters.size


def test_the_scaler_shows_neither_an_extreme_nor_a_few_values():
    def kept(largest, lone, pair):
        features = np.zeros((120, 3))
        features[:4, 0], features[4:8, 0] = largest, 1
        features[0, 1] = lone
        features[:, 2] = [*pair, *[np.nan] * 118]
        return np.array(list(vars(Scaler().fit(features)).values()))

    # The first column has the same sum and the same sum of squares either way.
    np.testing.assert_array_equal(kept([2, 6, 7, 5], 71_300, (52, 61)), kept([3, 4, 8, 5], 69_950, (53, 60)))


def test_a_saved_joint_model_holds_no_row_in_any_array(cli):
    generator = np.random.default_rng(2)
    people = pd.DataFrame({"salary": generator.uniform(2e4, 9e4, 60), "age": generator.uniform(20, 65, 60)})
    people.assign(y1=people.salary > 5e4, y2=people.age > 40).to_csv("people.csv", index=False)
    cli("train people.csv --target y1,y2 --model gcrfbc-joint --set trees=3 --split all --save m")

    with zipfile.ZipFile("m") as saved:
        arrays = safetensors.load(saved.read("weights.safetensors")).values()
    pairs = np.vstack([array.reshape(-1, 2) for array in arrays if array.shape[-1:] == (2,)])
    rows = np.vstack([people, (people - people.mean()) / people.std(ddof=0)])
    assert len(pairs) > 60
    assert cdist(pairs, rows, "chebyshev").min() > 1e-4
