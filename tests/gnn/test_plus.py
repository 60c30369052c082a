import numpy as np
import pytest
import torch
from scipy import sparse

from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.gnn.crf_plus import CentredDense, ConsistencyLoss, Design, OutputCRF, designs, recalibrate
from crfbench.gnn.network import Network
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.settings.networks import PlusSettings
from crfbench.spec import DataSpec, Runtime, SplitSpec
from crfbench.tasks import node

NODES, CLASSES = 30, 3


def small_graph():
    generator = np.random.default_rng(0)
    upper = np.triu(generator.random((NODES, NODES)) * (generator.random((NODES, NODES)) < 0.15), 1)
    return generator.random((NODES, CLASSES)), sparse.csr_array(upper + upper.T)


def smoothed(design, device="cpu", nodes=None, **changes):
    """The output layer alone, passing its inputs on as B."""
    torch.manual_seed(0)
    layer = OutputCRF(CLASSES, design, PlusSettings(hidden=CLASSES, **changes))
    network = Network([layer]).to(device, torch.float64).eval()
    with torch.no_grad():
        layer.weight.copy_(torch.eye(CLASSES))
        if design.compatibility:
            layer.turn.copy_(-2 * torch.eye(CLASSES))
        return network(network.prepare(*small_graph(), np.arange(NODES) if nodes is None else nodes)).cpu()


def looped():
    matrix = torch.tensor(small_graph()[1].toarray()) + torch.eye(NODES)
    return matrix, matrix.sum(1, keepdim=True)


def test_many_steps_reach_the_least_energy(device):
    (weights, degrees), own = looped(), torch.tensor(small_graph()[0])
    h = smoothed(Design(200, teleport=0.2), device).requires_grad_()
    scaled = h / degrees.sqrt()
    across_edges = (weights * (scaled[:, None] - scaled).square().sum(2)).sum() / 2
    (0.2 * (h - own).square().sum() + 0.8 * across_edges).backward()
    assert h.grad.abs().max() < 1e-9 < (h - own).abs().max()


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_compatibility_matrix_turns_each_message(device, symmetric):
    (weights, degrees), own = looped(), torch.tensor(small_graph()[0])
    step = weights / ((degrees * degrees.T).sqrt() if symmetric else degrees)
    expected = 0.3 * own - 0.7 * step @ (0.3 * own - 0.7 * step @ own)
    torch.testing.assert_close(
        smoothed(Design(2, 0.3, compatibility=True), device, symmetric=symmetric), expected
    )


@pytest.mark.parametrize("similarity", ["gaussian", "nn"])
def test_a_similarity_changes_the_outputs_alike_whichever_nodes_are_asked_for(similarity):
    design, nodes = Design(2, 0.3), np.array([17, 3])
    whole = smoothed(design, similarity=similarity)
    torch.testing.assert_close(smoothed(design, nodes=nodes, similarity=similarity), whole[nodes])
    assert not torch.allclose(whole, smoothed(design), atol=1e-4)


def test_centring_sparse_features_is_taking_their_mean_away():
    features, adjacency = small_graph()
    layer = CentredDense(CLASSES, Design(0), PlusSettings())
    network = Network([layer]).double().eval()
    layer.mean.copy_(torch.tensor(features.mean(axis=0)))
    found = network(network.prepare(sparse.csr_array(features), adjacency, np.arange(NODES)))
    torch.testing.assert_close(found, torch.tensor(features - features.mean(axis=0)) @ layer.weight)


def test_the_consistency_loss_asks_for_its_sharpened_and_evened_prediction():
    torch.manual_seed(0)
    seen, student = torch.randn(2, 8, CLASSES)
    consistency = ConsistencyLoss(weight=2, temperature=0.5, balance=0.3)
    assert consistency(student) == 0
    for _ in range(200):
        consistency.update_target(seen)
    target = (seen.softmax(1) / seen.softmax(1).mean(0) ** 0.3) ** 2
    expected = (student.softmax(1) - target / target.sum(1, keepdim=True)).square().sum(1).mean()
    torch.testing.assert_close(consistency(student), 2 * expected)


def test_recalibration_finds_the_factor_that_drew_the_labels():
    torch.manual_seed(0)
    logits, inverse_temperature = torch.randn(5000, CLASSES), torch.ones(())
    labels = torch.distributions.Categorical(logits=3 * logits).sample()
    for _ in range(30):
        recalibrate(inverse_temperature, logits, labels, torch.full((5000,), 1 / 5000))
    assert inverse_temperature == pytest.approx(3, rel=0.1)


def test_nodes_that_are_all_right_vouch_for_only_so_much_confidence():
    torch.manual_seed(0)
    logits, inverse_temperature = 10 * torch.randn(48, CLASSES), torch.ones(())
    for _ in range(60):
        recalibrate(inverse_temperature, logits, logits.argmax(1), torch.full((48,), 1 / 48))
    assert 0.97 < (inverse_temperature * logits).softmax(1).amax(1).mean() <= 49 / 50


@pytest.mark.parametrize("setting", ["convolve", "iterations"])
def test_a_bad_value_names_its_setting_and_auto(setting):
    with pytest.raises(UserError, match=f"'maybe' for {setting}.*auto"):
        PlusSettings.parse({setting: "maybe"})


def test_a_users_value_holds_in_every_design_and_equal_designs_train_once():
    assert {design.iterations for design in designs(PlusSettings(iterations=3))} == {3}
    assert len(designs(PlusSettings(iterations=0, convolve=False, consistency=0))) == 1


def accuracy(name, homophily, train_size):
    graph = load(DataSpec(source=f"sbm:nodes=1500,classes=3,features=16,homophily={homophily}"))
    rows = node.splits(graph, SplitSpec(train_size=train_size), [0])[0].rows
    entry = TASKS["node"].model(name)
    model = entry.build(entry.params("", {"epochs": 200}))
    fit = model.fit(Training(graph.revealing(rows.visible), rows.train, rows.validation, 0, Runtime()))
    return (
        model.predict(graph, rows.test).values.argmax(axis=1) == graph.labels[rows.test]
    ).mean(), fit.learned


@pytest.mark.parametrize(("homophily", "train_size"), [(0.8, 10), (0.333, 0.5)], ids=["alike", "unrelated"])
def test_it_keeps_up_with_the_better_of_gcn_and_mlp(homophily, train_size):
    ours, *others = (accuracy(name, homophily, train_size)[0] for name in ("crf-plus", "gcn", "mlp"))
    assert ours > max(others) - 0.02 > min(others)


def test_it_learns_a_compatibility_where_neighbours_differ():
    (ours, learned), *others = (accuracy(name, 0, 0.5) for name in ("crf-plus", "gcn", "mlp"))
    assert learned["compatibility"]
    assert ours > max(score for score, _ in others) + 0.05
