import numpy as np
import pytest
import torch
from scipy import sparse

from crfbench.data.loading import load
from crfbench.gnn import receptive_field
from crfbench.gnn.sampling import SampledAdjacency
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, Runtime

GRAPH = load(DataSpec(source="sbm:nodes=1500,classes=3,features=16,degree=20,homophily=0.8"))
TRAIN, VALIDATION, TEST = np.split(np.arange(1500), [600, 900])
NETWORKS = [entry.name for entry in TASKS["node"].models if "architecture" in entry.arguments]


def sampled(adjacency, fanout):
    return SampledAdjacency(adjacency, fanout, np.random.default_rng(0))


def untrained(name, device="cpu"):
    torch.manual_seed(0)
    entry = TASKS["node"].model(name)
    return entry.build(entry.params()).new_network(16, 3).to(device).eval()


def fitted(name, **changes):
    entry = TASKS["node"].model(name)
    model = entry.build(entry.params("", changes))
    model.fit(Training(GRAPH, TRAIN, VALIDATION, 0, Runtime()))
    return model


def test_each_edge_of_a_row_is_drawn_equally_often_and_never_twice():
    whole = sparse.csr_array(np.tril(np.arange(1.0, 101).reshape(10, 10), -1))
    adjacency, nodes = sampled(whole, 3), np.arange(10)
    draws = np.array([adjacency[nodes].toarray() for _ in range(2000)])
    assert ((draws > 0).sum(axis=2) == np.minimum(nodes, 3)).all()
    np.testing.assert_allclose(
        draws.mean(axis=0) * adjacency.stands_for(nodes)[:, None], whole.toarray(), rtol=0.12
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_a_sample_that_holds_every_edge_gives_the_whole_graphs_outputs(device, name):
    network = untrained(name, device)
    fields = [
        network.prepare(GRAPH.features, each, TEST[:5])
        for each in (GRAPH.adjacency, sampled(GRAPH.adjacency, 999))
    ]
    torch.testing.assert_close(*map(network, fields))


@pytest.mark.parametrize("name", [name for name in NETWORKS if "gat" not in name])
def test_a_sample_of_neighbours_that_are_all_alike_gives_the_whole_graphs_outputs(name):
    """The node in the middle of a star differs from its leaves, so this holds only if they weigh as all."""
    star = sparse.csr_array((np.ones(30, np.float32), (np.zeros(30), np.arange(1, 31))), (31, 31))
    features, network = GRAPH.features[[0] + [1] * 30], untrained(name)
    fields = [
        network.prepare(features, each, np.array([0, 7]))
        for each in (star + star.T, sampled(star + star.T, 4))
    ]
    assert fields[1].sizes[-1] <= 6
    torch.testing.assert_close(*map(network, fields))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_prediction_reads_the_features_in_blocks_to_the_same_effect(device, form, monkeypatch):
    monkeypatch.setattr(receptive_field, "_BLOCK_ROWS", 100)
    network, inputs = untrained("crf-gcn-nn", device), (form(GRAPH.features), GRAPH.adjacency, TEST)
    with torch.no_grad():
        streamed = network(network.prepare(*inputs))
    torch.testing.assert_close(streamed, network(network.prepare(*inputs)))


def test_training_on_samples_is_repeatable_and_about_as_accurate():
    whole, *twice = (
        fitted("crf-gcn-nn", epochs=80, batch_size=size).predict(GRAPH, TEST).values for size in (0, 64, 64)
    )
    np.testing.assert_array_equal(*twice)
    full, batched = ((values.argmax(axis=1) == GRAPH.labels[TEST]).mean() for values in (whole, twice[0]))
    assert not np.array_equal(whole, twice[0])
    assert batched > full - 0.02 > 0.8


def test_the_pyg_engines_do_not_sample(cli):
    assert "native engine" in cli("run sbm --model gcn --set batch_size=8 --engine pyg", status=2).stderr


def test_sampling_lowers_the_memory_that_a_job_asks_for():
    entry = TASKS["node"].model("gcn")
    whole, batched = (
        entry.memory_needed(GRAPH, entry.params("", {"hidden": 512, "batch_size": size})) for size in (0, 8)
    )
    assert batched < 0.6 * whole
