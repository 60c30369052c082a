"""A whole-number sample weight has the effect of repeating its row."""

import re

import numpy as np
import pytest
from scipy.special import expit

from crfbench.errors import UserError
from crfbench.gcrf import GCRF, GCRFBC
from crfbench.gcrf.joint.copula import LabelCopula

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def counts_for(drawn):
    return np.random.default_rng(0).integers(0, 5, len(drawn.R))


def summary(model, drawn, rows=slice(None), sample_weight=None):
    """The objective and the weights of a fit to these rows."""
    Y = drawn.targets if isinstance(model, GCRF) else drawn.labels
    S = drawn.S if drawn.S.ndim == 3 else drawn.S[rows]
    model.fit(drawn.R[rows], Y[rows], S, null=drawn.null[rows], sample_weight=sample_weight)
    return np.array([model.objective_, *model.alpha_, *model.beta_])


def assert_weights_repeat_rows(model, drawn, tolerance):
    counts = counts_for(drawn)
    repeated = summary(model, drawn, np.repeat(np.arange(len(counts)), counts))
    weighted = summary(model, drawn, sample_weight=counts)
    np.testing.assert_allclose(weighted, repeated, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [(GCRF(), 1e-7), (GCRFBC("nb"), 1e-7), (GCRFBC("pairwise", 0.5), 1e-7), (GCRFBC("b", 0.5), 1e-4)],
    ids=["regression", "nb", "pairwise", "b"],
)
def test_weights_repeat_rows(drawn, model, tolerance):
    assert_weights_repeat_rows(model, drawn, tolerance)


@pytest.mark.parametrize("clusterer", ["kmeans", "gmm-prob"])
@pytest.mark.parametrize("group", ["instance", "cell"])
def test_weights_repeat_rows_in_clusters(draw, group, clusterer):
    model = GCRFBC("fast", 0.5, clusterer, group=group)
    assert_weights_repeat_rows(model, draw(rows=60, unknown=0.2), 1e-4)


@pytest.mark.parametrize("model", [GCRF(), GCRFBC("nb")], ids=["regression", "nb"])
def test_weights_repeat_rows_in_the_sparse_solver(draw, monkeypatch, model):
    monkeypatch.setattr("crfbench.gcrf.similarities.FEW_OUTPUTS", 0)
    monkeypatch.setattr("crfbench.gcrf.similarities.SPARSE_DENSITY", np.inf)
    drawn = draw(rows=12, outputs=8, unknown=0.1)
    drawn.null[::2, 3] = True
    assert_weights_repeat_rows(model, drawn, 1e-7)


def test_weights_repeat_rows_when_the_fit_starts_on_a_sample(draw, monkeypatch):
    monkeypatch.setattr("crfbench.gcrf.search.SAMPLE_CELLS", 400)
    assert_weights_repeat_rows(GCRFBC("b", 0.5), draw(rows=800), 1e-3)


@pytest.mark.parametrize("model", [GCRF(), GCRFBC("b", 0.5)], ids=["regression", "b"])
def test_a_common_factor_scales_only_the_objective(draw, model):
    drawn = draw(rows=40)
    objective, *weights = summary(model, drawn)
    scaled = summary(model, drawn, sample_weight=np.full(40, 1e-6))
    np.testing.assert_allclose(scaled, [1e-6 * objective, *weights], rtol=1e-6)


def test_weights_repeat_rows_in_the_copula(draw):
    drawn = draw(rows=200, unknown=0.2)
    probabilities, counts = expit(drawn.R.mean(axis=2)), counts_for(drawn)
    drawn.labels[:, 0] = counts == 0  # This label varies only in rows that are left out.
    weighted = LabelCopula(2, 1.0).fit(probabilities, drawn.labels, sample_weight=counts)
    repeated = LabelCopula(2, 1.0).fit(probabilities.repeat(counts, 0), drawn.labels.repeat(counts, 0))
    np.testing.assert_allclose(weighted.correlation, repeated.correlation, atol=1e-7)


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, 1], "sample_weight must have shape (3,)"),
        ([1, -1, 1], "sample_weight[1] is -1"),
        ([1, 1, np.nan], "sample_weight[2] is nan"),
        (["a", 1, 1], "sample_weight must be a rectangular array of numbers"),
        ([0, 0, 0], "sample_weight is zero in every row"),
    ],
)
def test_bad_weights_are_named(sample_weight, message):
    for model, shape in (GCRF(), (3, 2, 1)), (GCRFBC(), (3, 2, 1)), (LabelCopula(1, 1.0), (3, 2)):
        with pytest.raises(UserError, match=re.escape(message)):
            model.fit(np.full(shape, 0.5), np.eye(3, 2), sample_weight=sample_weight)


def test_weights_must_leave_a_known_target():
    with pytest.raises(UserError, match="no known value in any row whose sample_weight is positive"):
        GCRF().fit(np.ones((2, 1, 1)), [[1], [np.nan]], sample_weight=[0, 1])
