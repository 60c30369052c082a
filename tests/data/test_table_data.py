import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from crfbench.data.columns.table import make_table
from crfbench.data.formats.arff import parse_arff
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.spec import DataSpec

MIXED = parse_arff(
    """@attribute sky {sun,rain,fog}
    @attribute wet {yes,no}
    @attribute note string
    @attribute size numeric
    @attribute late {1,0}
    @attribute busy {False,True}
    @data
    fog,yes,a,2.5,1,False
    ?,no,b,?,0,?
    sun,?,c,4,?,True""",
    "mixed.arff",
)


def test_columns_are_encoded_by_what_they_mean():
    table = make_table(MIXED, "mixed", ["busy", "late"])
    assert (table.task, table.target_names) == ("multilabel", ("late", "busy"))
    assert table.feature_names == ("sky=sun", "sky=rain", "sky=fog", "sky=?", "wet", "size")
    nan = np.nan
    np.testing.assert_array_equal(table.targets, [[1, 0], [0, nan], [nan, 1]])
    np.testing.assert_array_equal(
        table.features, [[0, 0, 1, 0, 1, 2.5], [0, 0, 0, 1, 0, nan], [1, 0, 0, 0, nan, 4]]
    )
    assert "Dropped as free text: 'note'." in table.notes
    assert make_table(MIXED, "mixed", ["size", "late"]).task == "regression"


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([], "--target"),
        (["lat"], "mixed.arff: Unknown column 'lat'. Did you mean 'late'"),
        (["sky"], "'sky' is 'fog' in row 1"),
        (["sky", "wet", "size", "late", "busy"], "left as a feature"),
    ],
)
def test_a_bad_choice_of_targets_is_named(targets, message):
    with pytest.raises(UserError, match=message):
        make_table(MIXED, "mixed", targets)


@pytest.mark.parametrize(
    ("name", "task", "shape", "public"),
    [
        ("yeast", "multilabel", (2417, 103, 14), 1500),
        ("scene", "multilabel", (2407, 294, 6), 1211),
        ("emotions", "multilabel", (593, 72, 6), 391),
        ("medical", "multilabel", (978, 1449, 45), 333),
        ("cal500", "multilabel", (502, 68, 174), None),
        ("wq", "regression", (1060, 16, 14), None),
        ("enb", "regression", (768, 8, 2), None),
        ("oes10", "regression", (403, 298, 16), None),
        ("highway-adasevci", "hybrid", (5038, 67, 6), None),
        ("highway-adasevci-live", "hybrid", (2303, 67, 6), None),
    ],
)
def test_the_named_tables(real_data, name, task, shape, public):
    table = load(DataSpec(source=name))
    assert (table.task, (*table.features.shape, table.targets.shape[1])) == (task, shape)
    assert [len(rows.train) for rows in table.given] == ([public] if public else [])
    assert sparse.issparse(table.features) == (name == "medical")
    assert (table.times is not None, table.gap) == ((True, 3) if task == "hybrid" else (False, 0))
    assert task != "hybrid" or not any("labels" in feature for feature in table.feature_names)


def test_loading_and_splitting_import_no_heavy_library(real_data):
    code = """import sys
from crfbench.data.loading import load
from crfbench.spec import DataSpec, SplitSpec
from crfbench.tasks import task_of
for name in "emotions", "highway-adasevci-live", "hybrid-sample":
    table = load(DataSpec(source=name))
    task_of(table).splits(table, SplitSpec(), [0])
sys.exit(str({"sklearn", "torch", "pandas", "numba"} & set(sys.modules) or "") or 0)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_sample_has_the_covariance_of_its_field():
    table = load(DataSpec(source="gcrf-sample:rows=20000,outputs=4,signal=0,alpha=1,beta=2"))
    precision = 2 * (np.eye(4) + 2 * (2 * np.eye(4) - table.structure))
    np.testing.assert_allclose(np.linalg.inv(np.cov(table.targets.T)), precision, atol=0.3)


@pytest.mark.parametrize("outputs", [1, 2, 7])
def test_a_sample_is_its_smoothed_signal_plus_correlated_noise(outputs):
    """Up to the rounding that gives a sample one hash on any processor."""
    spec = DataSpec(source=f"gcrf-sample:rows=10,outputs={outputs},features=4,signal=2,alpha=1,beta=3")
    table = load(spec)
    generator, ring = np.random.default_rng(0), table.structure
    features, weights, noise = map(generator.standard_normal, [(10, 4), (4, outputs), (10, outputs)])
    covariance = np.linalg.inv(2 * (np.diag(1 + 3 * ring.sum(axis=1)) - 3 * ring))
    assert (ring.sum(axis=1) == min(outputs - 1, 2)).all()
    expected = 2 * features @ weights @ covariance + noise @ np.linalg.cholesky(covariance).T
    np.testing.assert_allclose(table.targets, expected, atol=1e-6)


def test_samples_are_seeded():
    first, again, other = (load(DataSpec(source=f"hybrid-sample:rows=50,seed={seed}")) for seed in (1, 1, 2))
    assert first.hash == again.hash != other.hash
    assert (first.targets == 0).mean() == 0.25


def test_the_task_can_be_changed_where_the_targets_allow():
    assert load(DataSpec(source="hybrid-sample", task="regression")).task == "regression"
    assert load(DataSpec(source="gcrf-sample", task="hybrid")).task == "hybrid"
    for task, message in [("multilabel", "needs labels of 0 and 1, and 'y0'"), ("node", "not for node")]:
        with pytest.raises(UserError, match=message):
            load(DataSpec(source="gcrf-sample", task=task))
