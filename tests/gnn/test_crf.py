import copy
import doctest
import inspect
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck
from torch.func import functional_call

from crfbench import CRFLayer
from crfbench.errors import UserError
from crfbench.gnn.crf import SortedEdges, describe

SIMILARITIES = ["gaussian", "nn", "uniform"]


def equation_14(layer, x, edge_index, edge_weight=None):
    """One node and one neighbour at a time."""
    weights = [1.0] * edge_index.shape[1] if edge_weight is None else edge_weight
    g = []
    for i in range(len(x)):
        near = [(j, w) for (j, target), w in zip(edge_index.T.tolist(), weights, strict=True) if target == i]
        if layer.self_loops and all(j != i for j, _ in near):
            near.append((i, 1.0))
        if layer.similarity == "gaussian":
            cosines = [
                x[i] @ x[j] / (x[i].norm() * x[j].norm()) if x[i].any() and x[j].any() else 0 for j, _ in near
            ]
            values = [torch.exp(cosine / layer.sigma**2) for cosine in cosines]
        elif layer.similarity == "nn":
            powers = [torch.exp((x[i] @ layer.query) @ (x[j] @ layer.key)) for j, _ in near]
            values = [power / sum(powers) for power in powers]
        else:
            values = [1 / len(near) for _ in near]
        g.append([(j, w * value) for (j, w), value in zip(near, values, strict=True)])
    h = x
    for _ in range(layer.iterations):
        h = torch.stack(
            [
                (layer.alpha * x[i] + layer.beta * sum(g_ij * h[j] for j, g_ij in g[i]))
                / (layer.alpha + layer.beta * sum(g_ij for _, g_ij in g[i]))
                for i in range(len(x))
            ]
        )
    return h + x if layer.residual else h


def random_graph(seed, nodes=8, edges=20, channels=5):
    """Directed, with repeated edges, self-loops, a zero row and an isolated last node."""
    torch.manual_seed(seed)
    x = torch.randn(nodes, channels, dtype=torch.float64)
    x[0] = 0
    return x, torch.randint(nodes - 1, (2, edges))


@given(
    seed=st.integers(0, 1000),
    edges=st.integers(0, 25),
    similarity=st.sampled_from(SIMILARITIES),
    iterations=st.integers(0, 3),
    self_loops=st.booleans(),
    residual=st.booleans(),
    weighted=st.booleans(),
)
def test_the_layer_is_equation_14(seed, edges, similarity, iterations, self_loops, residual, weighted):
    x, edge_index = random_graph(seed, edges=edges)
    weight = torch.rand(edges, dtype=torch.float64) * (torch.rand(edges) < 0.7) if weighted else None
    layer = CRFLayer(
        5, similarity, iterations, 0.7, 1.9, 0.8, self_loops=self_loops, residual=residual
    ).double()
    torch.testing.assert_close(layer(x, edge_index, weight), equation_14(layer, x, edge_index, weight))


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("self_loops", [True, False])
def test_gradients_reach_inputs_weights_and_parameters(device, similarity, self_loops):
    x, edge_index = (part.to(device) for part in random_graph(1))
    layer = CRFLayer(5, similarity, self_loops=self_loops).to(device, torch.float64)
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def call(x, weight, *values):
        return functional_call(layer, dict(zip(names, values, strict=True)), (x, edge_index, weight))

    inputs = (x + 0.1).requires_grad_(), (x.new_empty(20).uniform_(0.1, 2)).requires_grad_(), *parameters
    assert gradcheck(call, inputs, fast_mode=True, nondet_tol=1e-10)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("zeros", [0.5, 1])
def test_a_weight_of_zero_has_the_equations_grad(device, similarity, dtype, zeros):
    x, edge_index = random_graph(1)
    layer = CRFLayer(5, similarity, sigma=0.5, self_loops=False).double()
    weight = (torch.rand(20, dtype=torch.float64) * (torch.rand(20) >= zeros)).requires_grad_()
    expected = equation_14(layer, x, edge_index, weight)
    out = layer.to(device)(x.to(device, dtype), edge_index.to(device), weight.to(device)).cpu().double()
    torch.testing.assert_close(out, expected, rtol=1e-5, atol=1e-5)
    grads = (torch.autograd.grad(each, weight, x + 1) for each in (out, expected))
    torch.testing.assert_close(*grads, rtol=1e-3, atol=1e-3)


def test_second_derivatives_are_refused_and_not_left_incomplete():
    x, edge_index = random_graph(1)
    out = CRFLayer(5).double()(x.requires_grad_().sin(), edge_index)
    with pytest.raises(UserError, match="first derivatives only"):
        torch.autograd.grad(out.sum(), x, create_graph=True)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_permuting_nodes_permutes_outputs(similarity):
    x, edge_index = random_graph(2)
    layer, order = CRFLayer(5, similarity).double(), torch.randperm(8)
    torch.testing.assert_close(layer(x[order], order.argsort()[edge_index]), layer(x, edge_index)[order])


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("sigma", [1e30, 1.0, 0.125, 0.1, 1e-3, 1e-30])
@pytest.mark.parametrize("weight", [None, torch.zeros(20), torch.ones(20)], ids=["plain", "zeros", "ones"])
def test_finite_on_isolated_nodes_zero_rows_and_any_sigma(device, similarity, sigma, weight):
    x, edge_index = (part.to(device) for part in random_graph(3))
    x = (100 * x).float().requires_grad_()
    layer = CRFLayer(5, similarity, sigma=sigma, self_loops=False).to(device)
    weights = [] if weight is None else [weight.to(device).clone().requires_grad_()]
    out = layer(x, edge_index, *weights)
    grads = torch.autograd.grad(out.square().sum(), [x, *weights, *layer.parameters()])
    assert all(value.isfinite().all() for value in (out, *grads))
    assert torch.equal(out[-1], x[-1])


def test_a_graph_that_changes_between_calls_is_noticed_even_in_place():
    x, edge_index = random_graph(4)
    layer = CRFLayer(5).double()
    with torch.inference_mode():
        layer(x, edge_index)
    layer(x, edge_index, torch.ones(20, dtype=torch.float64, requires_grad=True)).sum().backward()
    edge_index.numpy()[0] = edge_index.numpy()[0, ::-1].copy()
    for nodes in (x, torch.cat([x, x])):
        torch.testing.assert_close(layer(nodes, edge_index), equation_14(layer, nodes, edge_index))


def test_it_trains_inside_a_pyg_model_on_batches():
    from torch_geometric import EdgeIndex
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GCNConv, Sequential

    graphs = [Data(x.float(), edge_index) for x, edge_index in map(random_graph, range(3))]
    batch, crf = Batch.from_data_list(graphs), CRFLayer(4, "nn")
    model = Sequential("x, edges", [(GCNConv(5, 4), "x, edges -> x"), (crf, "x, edges -> x")])
    together = model(batch.x, batch.edge_index)
    torch.testing.assert_close(together, torch.cat([model(graph.x, graph.edge_index) for graph in graphs]))
    together.square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    h = together.detach()
    torch.testing.assert_close(copy.deepcopy(crf)(h, EdgeIndex(batch.edge_index)), crf(h, batch.edge_index))


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_low_precision_inputs_keep_their_type_and_autocast_changes_nothing(device, similarity):
    x, edge_index = (part.to(device) for part in random_graph(5))
    layer, x = CRFLayer(5, similarity).to(device), x.bfloat16().requires_grad_()
    with torch.autocast(device.type, torch.bfloat16):
        out = layer(x, edge_index)
    expected = layer(x.float(), edge_index).bfloat16()
    torch.testing.assert_close(out, expected, rtol=0, atol=0)
    torch.testing.assert_close(*(torch.autograd.grad(each, x, x) for each in (out, expected)))
    halved = copy.deepcopy(layer).bfloat16()
    halved(x, edge_index).sum().backward()
    assert all(parameter.grad.dtype == torch.bfloat16 for parameter in halved.parameters())


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_an_input_that_changes_before_the_backward_pass_is_refused(similarity):
    x, edge_index = random_graph(5)
    hidden = x.requires_grad_() * 2
    out = CRFLayer(5, similarity).double()(hidden, edge_index)
    hidden.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        out.sum().backward()


def test_fixed_weights_are_saved_and_not_learned():
    layer = CRFLayer(5, alpha=2.0, beta=3.0, learn_weights=False)
    assert [name for name, _ in layer.named_parameters()] == ["log_sigma"]
    assert layer.state_dict()["log_beta"] == pytest.approx(math.log(3))


def test_describe_shows_a_layer_that_is_off_and_a_similarity_that_is_uniform():
    x, edge_index = torch.eye(2), torch.tensor([[0, 1], [1, 0]])
    edges = SortedEdges.of(edge_index, 2, self_loops=True).weighted(None)
    assert describe(CRFLayer(2, "uniform"), x, edges) == {
        "alpha": 1,
        "beta": 1,
        "pull": 0.25,
        "g_nonuniform": 0,
    }
    assert describe(CRFLayer(2, "uniform", beta=1e-9), x, edges)["pull"] < 1e-9
    assert describe(CRFLayer(2), x, edges)["g_nonuniform"] == pytest.approx(math.e / (1 + math.e) - 0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x, e: CRFLayer(5, "gausian"), "gaussian"),
        (lambda x, e: CRFLayer(5, alpha=0), "alpha"),
        (lambda x, e: CRFLayer(5, iterations=-1), "iterations"),
        (lambda x, e: CRFLayer(4)(x, e), r"\(nodes, 4\)"),
        (lambda x, e: CRFLayer(5)(x, e + 8), "rows 0 to 7"),
        (lambda x, e: CRFLayer(5)(x, e - 8), "rows 0 to 7"),
        (lambda x, e: CRFLayer(5)(x, e.T), r"\(2, edges\)"),
        (lambda x, e: CRFLayer(5)(x, e, torch.ones(3)), r"\(20,\)"),
        (lambda x, e: CRFLayer(5)(x, e, -torch.ones(20)), "negative"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(UserError, match=cause):
        call(*random_graph(6))


def test_the_example_in_the_help_gives_what_it_shows():
    (example,) = doctest.DocTestFinder(recurse=False).find(CRFLayer, globs={})
    result = doctest.DocTestRunner().run(example)
    assert result.failed == 0 < result.attempted


def test_the_help_describes_every_parameter():
    described = inspect.getdoc(CRFLayer).partition("Args:")[2].partition("Attributes:")[0]
    assert [name for name in inspect.signature(CRFLayer).parameters if f"    {name}: " not in described] == []
