"""What `GCRF.fit` and `GCRFBC.fit` find, on ordinary problems and at the edges."""

import doctest
import inspect
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score

from crfbench.gcrf import GCRF, GCRFBC
from crfbench.gcrf.classification import METHODS, SCALE_CAP
from crfbench.gcrf.fast import CLUSTERERS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CLASSIFIERS = [*({"method": method} for method in METHODS), {"method": "fast", "group": "cell"}]
each_classifier = pytest.mark.parametrize("settings", CLASSIFIERS, ids=str)


def weights_of(model):
    return np.concatenate([model.alpha_, model.beta_])


@pytest.mark.parametrize("method", ["regression", "nb", "b", "pairwise"])
def test_scipy_finds_no_better_weights(drawn, method):
    regression = method == "regression"
    kind, settings = (GCRF, {}) if regression else (GCRFBC, {"method": method, "scale": 0.5})
    data = {
        "R": drawn.R,
        "Y": drawn.targets if regression else drawn.labels,
        "S": drawn.S,
        "null": drawn.null,
    }
    model = kind(**settings).fit(**data)

    def loss(weights):
        weights = weights if regression else weights * 0.5 / weights[:2].sum()
        return -kind.from_weights(weights[:2], weights[2:], **settings).objective(**data)

    start = np.concatenate([drawn.alpha, drawn.beta])
    rival = minimize(loss, start, bounds=[(1e-8, None)] * len(start), options={"maxfun": 30})
    assert model.converged_
    assert model.objective_ == pytest.approx(model.objective(**data), abs=1e-6)
    assert model.objective_ >= -rival.fun - 1e-5


@pytest.mark.parametrize("layout", [{}, {"null": 0.2, "unknown": 0.2}], ids=str)
def test_regression_recovers_its_weights_and_covers_its_targets(draw, layout):
    drawn = draw(rows=4000, **layout)
    model = GCRF().fit(drawn.R, drawn.targets, drawn.S, null=drawn.null)
    np.testing.assert_allclose(model.alpha_, drawn.alpha, rtol=0.1)
    np.testing.assert_allclose(model.beta_, drawn.beta, rtol=0.25)
    inputs = {"R": drawn.R, "S": drawn.S, "null": drawn.null}
    errors = np.abs(drawn.targets - model.predict(**inputs)) / model.predict_std(**inputs)
    assert np.mean(errors[~np.isnan(errors)] < 1.96) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e9, 1e100])
def test_regression_is_the_same_in_any_units(draw, unit):
    drawn = draw(rows=100)
    plain = GCRF().fit(drawn.R, drawn.targets, drawn.S)
    scaled = GCRF().fit(unit * drawn.R, unit * drawn.targets, drawn.S / 1e6)
    np.testing.assert_allclose(scaled.alpha_ * unit**2, plain.alpha_, rtol=0.01)
    np.testing.assert_allclose(scaled.beta_ * unit**2 / 1e6, plain.beta_, rtol=0.02)


def test_regression_finds_a_perfect_predictor(draw):
    drawn = draw()
    model = GCRF().fit(drawn.R, drawn.R[:, :, 1], drawn.S)
    np.testing.assert_allclose(model.predict(drawn.R, drawn.S), drawn.R[:, :, 1], atol=1e-6)


def test_regression_drops_a_graph_that_joins_distant_targets(draw):
    drawn, offsets = draw(rows=100), np.array([0, 1e3, -1e4, 1e5])
    R, Y = drawn.R + offsets[:, None], drawn.targets + offsets
    assert GCRF().fit(R, Y, drawn.S).objective_ >= GCRF().fit(R, Y).objective_ - 1e-3


@pytest.mark.parametrize("method", ["b", "fast"])
def test_a_free_scale_ends_at_the_cap_where_b_is_nb(draw, method):
    drawn = draw(rows=500)
    free, held, nb = (
        model.fit(drawn.R, drawn.labels, drawn.S)
        for model in (GCRFBC(method), GCRFBC(method, 0.2), GCRFBC("nb"))
    )
    assert (free.capped_, held.capped_, nb.capped_) == (True, False, False)
    assert [free.alpha_.sum(), held.alpha_.sum()] == pytest.approx([SCALE_CAP, 0.2])
    np.testing.assert_allclose(
        free.predict_proba(drawn.R, drawn.S), nb.predict_proba(drawn.R, drawn.S), atol=1e-3
    )


def test_a_free_scale_stays_low_where_the_logits_are_overconfident(draw):
    drawn = draw(rows=300, graphs=0)
    model = GCRFBC("b").fit(10 * drawn.R, drawn.labels)
    assert not model.capped_
    for factor in 0.8, 1.25:
        assert (
            GCRFBC("b", factor * model.alpha_.sum()).fit(10 * drawn.R, drawn.labels).objective_
            < model.objective_
        )


@pytest.mark.parametrize("scale", [None, 0.2])
@pytest.mark.parametrize("clusterer", CLUSTERERS)
@pytest.mark.parametrize(("group", "gap"), [("instance", 0.003), ("cell", 0.01)])
def test_fast_predicts_as_b_does(draw, scale, clusterer, group, gap):
    drawn = draw(rows=300, outputs=6)
    exact, fast = (
        model.fit(drawn.R, drawn.labels, drawn.S)
        for model in (GCRFBC("b", scale), GCRFBC("fast", scale, clusterer, group=group))
    )
    areas = [roc_auc_score(drawn.labels, model.predict_proba(drawn.R, drawn.S)) for model in (exact, fast)]
    assert fast.converged_
    assert areas[1] == pytest.approx(areas[0], abs=gap)
    assert fast.objective_ <= exact.objective_ + 1e-5


@each_classifier
def test_starting_on_a_sample_reaches_the_same_weights(draw, monkeypatch, settings):
    drawn = draw(rows=800)
    direct = GCRFBC(scale=0.5, **settings).fit(drawn.R, drawn.labels, drawn.S)
    monkeypatch.setattr("crfbench.gcrf.search.SAMPLE_CELLS", 400)
    sampled = GCRFBC(scale=0.5, **settings).fit(drawn.R, drawn.labels, drawn.S)
    assert sampled.n_iter_ > direct.n_iter_
    np.testing.assert_allclose(weights_of(sampled), weights_of(direct), atol=0.01)


@each_classifier
def test_a_fit_repeats_exactly_and_leaves_its_input_alone(drawn, settings):
    for array in drawn.R, drawn.labels, drawn.S, drawn.null:
        array.flags.writeable = False
    first, second = (
        GCRFBC(**settings).fit(drawn.R, drawn.labels, drawn.S, null=drawn.null) for _ in range(2)
    )
    np.testing.assert_array_equal(weights_of(first), weights_of(second))
    assert (weights_of(first) > 0).all()


def test_every_form_of_unknown_targets_gives_the_same_fit(draw):
    drawn = draw(rows=30, unknown=0.3)
    expected = weights_of(GCRF().fit(drawn.R, drawn.targets, drawn.S))
    masked = np.ma.masked_equal(np.nan_to_num(drawn.targets, nan=-999), -999)
    for targets in masked, pd.DataFrame(drawn.targets).astype("Float64"):
        np.testing.assert_array_equal(weights_of(GCRF().fit(drawn.R, targets, drawn.S)), expected)


def test_every_form_of_graphs_gives_the_same_fit(draw):
    drawn = draw(rows=30)
    expected = weights_of(GCRF().fit(drawn.R, drawn.targets, drawn.S))
    forms = [
        drawn.S.tolist(),
        [sparse.csr_array(drawn.S[0]), sparse.coo_matrix(drawn.S[1])],
        np.broadcast_to(drawn.S, (30, 2, 4, 4)),
        drawn.S + 1e12 * np.eye(4),
    ]
    for graphs in forms:
        np.testing.assert_allclose(
            weights_of(GCRF().fit(drawn.R, drawn.targets, graphs)), expected, rtol=1e-6
        )


@pytest.mark.parametrize(
    "graphs", [None, [], np.zeros((0, 4, 4)), np.zeros((12, 0, 4, 4)), np.zeros((1, 4, 4))]
)
def test_without_edges_the_model_is_a_weighted_mean(draw, graphs):
    drawn = draw()
    model = GCRF().fit(drawn.R, drawn.targets, graphs)
    np.testing.assert_allclose(model.predict(drawn.R, graphs), drawn.R @ model.alpha_ / model.alpha_.sum())


@each_classifier
@pytest.mark.parametrize("edge", ["one row", "one output", "constant labels", "huge logits", "equal logits"])
def test_classifiers_at_the_edges(draw, settings, edge):
    drawn = draw(rows=1 if edge == "one row" else 30, outputs=1 if edge == "one output" else 4)
    R = drawn.R * {"huge logits": 1e6, "equal logits": 0}.get(edge, 1)
    Y = np.ones(drawn.labels.shape) if edge == "constant labels" else drawn.labels
    model = GCRFBC(**settings).fit(R, Y, drawn.S)
    probability = model.predict_proba(R, drawn.S)
    assert probability.shape == Y.shape
    assert ((probability >= 0) & (probability <= 1)).all()
    assert -np.inf < model.objective_ <= 1e-9


def test_running_out_of_steps_is_reported(draw, monkeypatch):
    monkeypatch.setattr("crfbench.gcrf.optimise.MAX_ITERATIONS", 2)
    drawn = draw()
    model = GCRF().fit(drawn.R, drawn.targets, drawn.S)
    assert (model.converged_, model.n_iter_) == (False, 2)


@pytest.mark.parametrize("null", [0, 0.2])
def test_memory_stays_under_one_matrix_per_instance(draw, monkeypatch, null):
    monkeypatch.setattr("crfbench.gcrf.arrays.CHUNK_ENTRIES", 2**14)
    drawn = draw(rows=200, outputs=80, null=null)
    model = GCRFBC.from_weights(drawn.alpha, drawn.beta)
    model.objective(drawn.R, drawn.labels, drawn.S, null=drawn.null)  # Compiling takes memory too.
    tracemalloc.start()
    model.objective(drawn.R, drawn.labels, drawn.S, null=drawn.null)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 80**2 * 8 / 2


def test_scikit_learn_is_not_imported_without_a_clusterer():
    script = (
        "import sys; from crfbench.gcrf import GCRFBC; GCRFBC().fit([[[1.0]]], [[1]]);"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", [GCRF, GCRFBC])
def test_the_example_in_the_help_runs(kind):
    results = doctest.testmod(inspect.getmodule(kind))
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("kind", [GCRF, GCRFBC])
def test_the_help_describes_every_argument_and_attribute(draw, kind):
    drawn = draw()
    for name in vars(kind().fit(drawn.R, drawn.labels, drawn.S)):
        assert f"{name}:" in kind.__doc__
    methods = [method for name, method in inspect.getmembers(kind, callable) if not name.startswith("_")]
    for method in methods:
        for name in inspect.signature(method).parameters.keys() - {"self"}:
            assert f"{name}:" in method.__doc__
