"""The sparse solver against the dense one, and at sizes that only it can reach."""

import re
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spilu, splu

from crfbench.errors import FitError, UserError
from crfbench.gcrf import GCRF, GCRFBC
from crfbench.gcrf.field import DenseSolver, Weights
from crfbench.gcrf.inputs import labelled_data, unlabelled_data
from crfbench.gcrf.solvers import gaussian_solver
from crfbench.gcrf.sparse.direct import factor_pattern
from crfbench.gcrf.sparse.field import SparseSolver, bernoulli_likelihood, gaussian_likelihood
from crfbench.gcrf.sparse.graphs import SparseGraphs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ALPHA, BETA = np.array([0.3, 0.1]), np.array([0.5, 0.2])
LAYOUTS = [{}, {"graphs": 0}, {"unknown": 0.3}, {"null": 0.25, "unknown": 0.2}]


def joined(first, second, outputs):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(first))
    half = sparse.csr_array((weights * (first != second), (first, second)), (outputs, outputs))
    return half + half.T


def grid(side):
    cells = np.arange(side**2).reshape(side, side)
    return joined(np.append(cells[1:], cells[:, 1:]), np.append(cells[:-1], cells[:, :-1]), side**2)


def random_graph(outputs, degree=6, skew=1):
    """A larger `skew` makes hubs of the first outputs. A low `degree` leaves some outputs isolated."""
    ends = np.random.default_rng(degree).random((2, outputs * degree // 2)) ** [[1], [skew]]
    return joined(*(outputs * ends).astype(int), outputs)


def drawn_on(graphs, rows):
    """R and Y, with noise of covariance Q⁻¹ from the solution of Q·x = B·z, where B·Bᵀ = Q."""
    rng, outputs = np.random.default_rng(0), graphs[0].shape[0]
    R = rng.normal(0, 2, (rows, outputs, 1)) + rng.normal(0, 1.5, (rows, outputs, 2))
    similarity = 2 * sum(beta * graph for beta, graph in zip(BETA, graphs, strict=False))
    sides = 2 * (R @ ALPHA).T + np.sqrt(2 * ALPHA.sum()) * rng.normal(size=(outputs, rows))
    edges = sparse.triu(similarity, format="coo")
    tension = np.sqrt(edges.data)[:, None] * rng.normal(size=(edges.nnz, rows))
    np.add.at(sides, edges.row, tension)
    np.add.at(sides, edges.col, -tension)
    precision = sparse.diags_array(2 * ALPHA.sum() + similarity.sum(axis=1)) - similarity
    return R, splu(precision.tocsc(), "MMD_AT_PLUS_A").solve(sides).T


@pytest.fixture
def use(monkeypatch):
    """Force one way of solving, at any size."""

    def force(way):
        limits = {"similarities.FEW_OUTPUTS": np.inf if way == "dense" else 0}
        limits |= {"similarities.EXACT_OUTPUTS": 0, "similarities.SPARSE_DENSITY": np.inf}
        limits["sparse.direct.STEPS_PER_ENTRY"] = 0 if way == "iterative" else 10**9
        for name, value in limits.items():
            monkeypatch.setattr(f"crfbench.gcrf.{name}", value)

    return force


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_the_factorisation_gives_what_dense_algebra_gives(draw, use, monkeypatch, layout):
    monkeypatch.setattr("crfbench.gcrf.sparse.field.CHUNK_CELLS", 1)
    drawn = draw(rows=6 if layout else 40, outputs=12, **layout)
    drawn.null[1] = "null" in layout
    inputs = {"R": drawn.R, "S": drawn.S * (drawn.S > 0.5), "null": drawn.null}
    known = np.where(np.arange(len(drawn.R))[:, None] % 2, drawn.targets, np.nan)

    def results():
        model, nb = GCRF().fit(Y=drawn.targets, **inputs), GCRFBC("nb").fit(Y=drawn.labels, **inputs)
        yield from (model.alpha_, model.beta_, model.objective_, nb.alpha_, nb.beta_, nb.objective_)
        yield from model.predict(**inputs, return_std=True)
        yield from model.predict(**inputs, known=known, return_std=True)
        yield GCRFBC.from_weights(drawn.alpha, drawn.beta).predict_proba(**inputs)

    expected = list(results())
    use("direct")
    for found, wanted in zip(results(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("way", ["direct", "iterative"])
@pytest.mark.parametrize("likelihood", [gaussian_likelihood, bernoulli_likelihood])
def test_gradient_matches_central_differences(draw, use, layout, way, likelihood):
    use(way)
    drawn = draw(rows=3, outputs=9, **layout)
    problem = labelled_data(drawn.R, drawn.labels, drawn.S * (drawn.S > 0.3), drawn.null, binary=True)
    solver = SparseSolver(problem, likelihood, by_known=True)
    point = np.concatenate([drawn.alpha, drawn.beta])

    def evaluated(point):
        return solver.evaluate(Weights(*np.split(point, [2])))

    moves = 1e-5 * np.eye(len(point))
    numerical = [(evaluated(point + move)[0] - evaluated(point - move)[0]) / 2e-5 for move in moves]
    np.testing.assert_allclose(np.concatenate(evaluated(point)[1]), numerical, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("strength", [0.1, 1, 1000])
@pytest.mark.parametrize("graph", [grid(20), random_graph(400, 2), random_graph(400, skew=4)])
def test_estimates_are_close_to_the_exact_values(use, graph, strength):
    R, Y = drawn_on([graph], rows=4)
    known = np.where(np.random.default_rng(0).random(400) < 0.3, Y, np.nan)
    model = GCRF.from_weights(ALPHA, [strength])

    def results(way):
        use(way)
        return model.objective(R, known, [graph]), *model.predict(R, [graph], known=known, return_std=True)

    objective, mean, std = results("dense")
    for way, tolerance in ("direct", 1e-9), ("iterative", 0.05):
        found = results(way)
        assert found[0] == pytest.approx(objective, abs=tolerance * known.size)
        np.testing.assert_allclose(found[1], mean, atol=1e-5)
        assert np.sqrt(np.mean((found[2][std > 0] / std[std > 0] - 1) ** 2)) < tolerance


def test_estimates_give_the_exact_fit_and_repeat(use):
    graphs = [random_graph(900, skew=3), grid(30)]
    R, Y = drawn_on(graphs, rows=10)
    use("direct")
    exact = GCRF().fit(R, Y, graphs)
    use("iterative")
    first, second = (GCRF().fit(R, Y, graphs) for _ in range(2))
    assert first.converged_
    np.testing.assert_allclose([*first.alpha_, *first.beta_], [*exact.alpha_, *exact.beta_], rtol=0.02)
    np.testing.assert_array_equal(first.beta_, second.beta_)
    np.testing.assert_array_equal(first.predict_std(R, graphs), second.predict_std(R, graphs))


def test_many_outputs_are_fitted_in_linear_memory():
    graphs = [grid(110)]
    R, Y = drawn_on(graphs, rows=4)
    tracemalloc.start()
    model = GCRF().fit(R, Y, graphs)
    mean, std = model.predict(R, graphs, known=np.where(np.arange(110**2) % 3, np.nan, Y), return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 110**4 / 10
    np.testing.assert_allclose([*model.alpha_, *model.beta_], [*ALPHA, BETA[0]], rtol=0.1)
    assert np.mean((np.abs(Y - mean) < 1.96 * std)[std > 0]) == pytest.approx(0.95, abs=0.01)


def test_the_order_keeps_the_factor_of_a_star_and_of_a_grid_sparse():
    star = joined(np.zeros(5000, dtype=int), np.arange(5000), 5000)
    for graph, most in (star, 5000), (grid(70), 20 * 70**2):
        graphs = SparseGraphs([graph], graph.shape[0])
        assert sorted(graphs.order) == list(range(graph.shape[0]))
        assert len(factor_pattern(sum(graphs.terms(graphs.order))).rows) < most


@pytest.fixture
def ordered_sizes(monkeypatch):
    """The size of each graph that SciPy is asked to order."""
    sizes = []

    def recording_spilu(matrix, **options):
        sizes.append(matrix.shape[0])
        return spilu(matrix, **options)

    monkeypatch.setattr("crfbench.gcrf.sparse.graphs.spilu", recording_spilu)
    return sizes


def test_a_graph_that_fills_in_is_found_out_on_a_part_of_it(ordered_sizes):
    graphs = SparseGraphs([random_graph(50_000)], 50_000)
    assert not graphs.can_be_factorised()
    assert sorted(graphs.order) == list(range(50_000))
    assert max(ordered_sizes) < 20_000


def test_a_graph_with_no_narrow_band_can_still_be_factorised(ordered_sizes):
    ends = np.random.default_rng(0).integers(150**2, size=(2, 200))
    graphs = SparseGraphs([grid(150), joined(*ends, 150**2)], 150**2)
    assert len(ordered_sizes) > 1
    assert graphs.can_be_factorised()


@pytest.mark.parametrize(
    ("graph", "solver"),
    [
        (grid(10), DenseSolver),
        (grid(30), SparseSolver),
        (grid(30).toarray(), SparseSolver),
        (np.ones((400, 400)), DenseSolver),
        (random_graph(1500, 10), DenseSolver),
        (random_graph(3000, 10), SparseSolver),
    ],
)
def test_the_solver_is_chosen_by_cost(graph, solver):
    data = unlabelled_data(np.zeros((1, graph.shape[0], 1)), [graph], None)
    assert isinstance(gaussian_solver(data), solver)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "nan, but similarities must not be NaN"),
        (-1, "-1, but similarities"),
        (2, "2, but its mirror"),
    ],
)
def test_a_bad_sparse_entry_is_named(value, message):
    wrong = grid(20) + sparse.csr_array(([value], ([3], [70])), (400, 400))
    with pytest.raises(UserError, match=re.escape(f"S[1, 3, 70] is {message}")):
        GCRF().fit(np.ones((2, 400, 1)), np.ones((2, 400)), [grid(20), wrong])


def test_a_large_graph_of_the_wrong_shape_is_refused_before_it_is_made_dense():
    with pytest.raises(UserError, match=re.escape("not (1, 1000000, 1000000)")):
        GCRF().fit(np.ones((2, 400, 1)), np.ones((2, 400)), [sparse.eye_array(10**6)])


@pytest.mark.parametrize("method", ["b", "fast", "pairwise"])
def test_a_dense_method_refuses_too_many_outputs(method):
    with pytest.raises(UserError, match="12,100 outputs, and the limit is 10,000"):
        GCRFBC(method).fit(np.ones((2, 12100, 1)), np.ones((2, 12100)), [grid(110)])


@pytest.mark.parametrize("way", ["direct", "iterative"])
def test_a_singular_precision_is_reported(use, way):
    use(way)
    with pytest.raises(FitError, match="beta is too large"):
        GCRF.from_weights([1], [1e30]).predict(np.ones((1, 2, 1)), np.ones((1, 2, 2)))
