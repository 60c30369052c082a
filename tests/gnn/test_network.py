import numpy as np
import pytest
import torch
from scipy import sparse

from crfbench.gnn.pyg import StockNetwork
from crfbench.registry import TASKS

NETWORKS = [entry for entry in TASKS["node"].models if "architecture" in entry.arguments]
NODES, FEATURES, CLASSES = 150, 12, 3
SCORED = np.array([0, 5, 6, 149])


def random_graph(weighted):
    """So thin that a few hops do not reach every node. The last node is isolated and has no features."""
    generator = np.random.default_rng(0)
    upper = np.triu(generator.random((NODES, NODES)) < 0.02, 1) * (
        generator.random((NODES, NODES)) if weighted else 1.0
    )
    features = generator.random((NODES, FEATURES)) * (generator.random((NODES, FEATURES)) < 0.4)
    upper[:, -1] = features[-1] = 0
    return sparse.csr_array(features), sparse.csr_array(upper + upper.T)


def build(entry, device="cpu", **changes):
    torch.manual_seed(0)
    known = {key: value for key, value in changes.items() if key in entry.settings.model_fields}
    network = entry.build(entry.params("", known)).new_network(FEATURES, CLASSES).to(device, torch.float64)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return network.eval()


@pytest.mark.parametrize("entry", NETWORKS, ids=lambda entry: entry.name)
@pytest.mark.parametrize(
    ("weighted", "sparse_features", "changes"),
    [
        (False, True, {}),
        (
            True,
            False,
            {
                "layers": 3,
                "self_loops": False,
                "residual": True,
                "output_heads": 2,
                "iterations": 1,
                "order": 3,
                "kernels": 3,
            },
        ),
    ],
    ids=["defaults", "deep"],
)
def test_native_and_pyg_give_the_same_outputs_and_gradients(
    device, entry, weighted, sparse_features, changes
):
    features, adjacency = random_graph(weighted)
    features = features if sparse_features else features.toarray()
    native = build(entry, device, **changes)
    stock = StockNetwork(native, sparse_features).eval()
    outputs = [network(network.prepare(features, adjacency, SCORED)) for network in (native, stock)]
    torch.testing.assert_close(*outputs)

    for output in outputs:
        output.sin().sum().backward()
    with torch.no_grad():
        for network in (native, stock):
            for parameter in network.parameters():
                parameter.copy_(parameter.grad)
    twins = list(stock.twins())
    assert sum(own.numel() for own, _ in twins) == sum(parameter.numel() for parameter in native.parameters())
    for own, original in twins:
        torch.testing.assert_close(own, original)


@pytest.mark.parametrize("entry", NETWORKS, ids=lambda entry: entry.name)
def test_permuting_nodes_permutes_outputs(entry):
    features, adjacency = random_graph(weighted=True)
    network, order = build(entry), np.random.default_rng(1).permutation(NODES)
    before = network(network.prepare(features, adjacency, np.arange(NODES)))
    after = network(network.prepare(features[order], adjacency[order][:, order], np.arange(NODES)))
    torch.testing.assert_close(after, before[order])


def test_only_the_nodes_that_the_loss_can_see_are_computed():
    path = sparse.diags_array([np.ones(NODES - 1)] * 2, offsets=[1, -1], format="csr")
    field = build(TASKS["node"].model("crf-gcn-nn")).prepare(random_graph(False)[0], path, np.array([70]))
    assert field.sizes == [1, 3, 5, 7, 9]
