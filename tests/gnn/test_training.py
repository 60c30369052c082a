from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from crfbench.data.loading import load
from crfbench.errors import FitError
from crfbench.gnn import network
from crfbench.gnn.layers import Activation, CRFSmoothing, Dense, GraphConvolution
from crfbench.gnn.scaling import Scaling
from crfbench.gnn.training import Adam
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.spec import DataSpec, Runtime

GRAPH = load(DataSpec(source="sbm:nodes=300,classes=3,features=16,signal=2"))
TRAIN, VALIDATION, TEST = np.arange(30), np.arange(30, 150), np.arange(150, 300)


def fitted(name, engine="native", train=TRAIN, **changes):
    entry = TASKS["node"].model(name)
    model = entry.build(entry.params("", changes))
    return model, model.fit(Training(GRAPH, train, VALIDATION, 0, Runtime(engine=engine)))


def validation_loss(model):
    probabilities = model.predict(GRAPH, VALIDATION).values
    return -np.log(probabilities[np.arange(len(VALIDATION)), GRAPH.labels[VALIDATION]]).mean()


def test_adam_is_torchs_adam(device):
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(4, 3, device=device), torch.nn.Linear(4, 3, device=device)
    theirs.load_state_dict(ours.state_dict())
    adam = Adam({ours.weight: 0.1, ours.bias: 0.0}, lr=0.05)
    stock = torch.optim.Adam(
        [{"params": theirs.weight, "weight_decay": 0.1}, {"params": theirs.bias}], lr=0.05
    )
    for x in torch.randn(20, 6, 4, device=device):
        adam.step(ours(x).square().mean())
        stock.zero_grad()
        theirs(x).square().mean().backward()
        stock.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("engine", ["native", "pyg", "pyg-sparse"])
def test_early_stopping_restores_the_best_validation_state(engine):
    model, fit = fitted("crf-gcn-nn", engine, lr=0.1, patience=10)
    losses = fit.curve["validation_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 10
    assert validation_loss(model) == pytest.approx(min(losses), rel=1e-5)
    assert fit.learned["alpha"] != 1


def test_patience_zero_runs_every_epoch_and_keeps_the_last():
    model, fit = fitted("mlp", lr=0.1, patience=0, epochs=60)
    losses = fit.curve["validation_loss"]
    assert len(losses) == 60
    assert validation_loss(model) == pytest.approx(losses[-1], rel=1e-5) != min(losses)


def test_a_loss_that_is_not_finite_fails_the_fit():
    with pytest.raises(FitError, match="finite at epoch"):
        fitted("gcn", lr=1e30)


def test_constant_variants_keep_alpha_and_beta_and_deep_networks_report_each_layer():
    _, fit = fitted("crf-gcn-gaussian-const", epochs=20, layers=3)
    assert [fit.learned[name] for name in ("alpha", "beta", "alpha_2", "beta_2")] == [1, 1, 1, 1]
    assert fit.learned["sigma"] != 1 != fit.learned["sigma_2"]


def test_balanced_class_weights_lift_a_rare_class():
    train = np.concatenate([TEST[GRAPH.labels[TEST] != 2], TEST[GRAPH.labels[TEST] == 2][:3]])
    plain, balanced = (
        fitted("mlp", train=train, class_weight=kind, patience=0, epochs=10)[0]
        .predict(GRAPH, VALIDATION)
        .values[:, 2]
        .mean()
        for kind in ("none", "balanced")
    )
    assert balanced > 1.3 * plain


@pytest.mark.parametrize("name", ["gcn", "crf-gcn-nn", "crf-plus"])
def test_the_unit_of_the_edges_weights_changes_nothing(name):
    entry, results = TASKS["node"].model(name), []
    for graph in (GRAPH, replace(GRAPH, adjacency=GRAPH.adjacency * 2**-10)):
        model, reopened = (entry.build(entry.params("", {"epochs": 10})) for _ in range(2))
        model.fit(Training(graph, TRAIN, VALIDATION, 0, Runtime()))
        reopened.from_arrays(model.to_arrays())
        results.append(reopened.predict(graph, TEST).values)
    np.testing.assert_array_equal(*results)


def test_fitting_leaves_the_callers_generator_alone():
    state = torch.get_rng_state()
    fitted("gcn", epochs=2)
    assert torch.equal(torch.get_rng_state(), state)


def words(columns=400):
    return sparse.csr_array((np.random.default_rng(0).random((50, columns)) < 0.1).astype(np.float32))


def test_auto_scaling_suits_the_columns():
    mixed = words().toarray()
    mixed[:, 0] = np.arange(50) * 1e4
    kinds = [
        Scaling.fit("auto", x).kind
        for x in (words(), -words(), sparse.csr_array(mixed), words(20), words(2000), mixed)
    ]
    assert kinds[0] != "standard"
    assert kinds[1:] == ["standard"] * 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_missing_value_takes_the_mean_of_the_rows_that_scaling_saw(form):
    features = np.array([[0, np.nan], [4, np.nan], [np.nan, np.nan], [np.nan, 9]], np.float32)
    filled = Scaling.fit("none", form(features[:3])).apply(form(features))
    assert sparse.csr_array(filled).toarray().tolist() == [[0, 0], [4, 0], [2, 0], [2, 9]]


@pytest.mark.parametrize("kind", ["l1", "l2", "standard", "none"])
def test_scaling_is_the_same_on_sparse_and_dense_rows(kind):
    features = words(20)
    results = [
        sparse.csr_array(Scaling.fit(kind, x).apply(x)).toarray() for x in (features, features.toarray())
    ]
    np.testing.assert_allclose(*results, rtol=1e-6)
    assert results[0].dtype == np.float32
    assert np.isfinite(results[0]).all()


def narrow_then_wide(settings, in_channels, classes):
    yield Dense(in_channels, 2, settings.dropout)
    yield Activation(torch.relu_)
    yield GraphConvolution(2, classes, settings.dropout)


def test_a_new_architecture_needs_only_a_function_and_an_entry(monkeypatch):
    monkeypatch.setattr(network, "narrow_then_wide", narrow_then_wide, raising=False)
    crf = TASKS["node"].model("crf-gcn-uniform")
    entry = replace(crf, arguments={**crf.arguments, "architecture": "crfbench.gnn.network:narrow_then_wide"})
    model = entry.build(entry.params("", {"epochs": 2}))
    fit = model.fit(Training(GRAPH, TRAIN, VALIDATION, 0, Runtime()))
    assert list(map(type, model.network.layers)) == [Dense, Activation, CRFSmoothing, GraphConvolution]
    assert model.network.layers[2].crf.channels == 2
    assert fit.learned["alpha"] != 1


@pytest.mark.parametrize(
    ("name", "engine", "setting", "matrix"),
    [
        ("crf-gcn-nn", "native", "similarity_decay", "network.layers.2.crf.query"),
        ("crf-gcn-nn", "pyg", "similarity_decay", "network.layers.2.crf.query"),
        ("gcnii", "native", "mixing_decay", "network.layers.2.mixing"),
        ("gcnii", "pyg", "mixing_decay", "network.layers.2.mixing"),
    ],
)
def test_a_matrix_with_its_own_decay_shrinks_by_that_setting(name, engine, setting, matrix):
    def norm(decay):
        model, _ = fitted(name, engine, epochs=10, patience=0, weight_decay=0, **{setting: decay})
        return np.linalg.norm(model.to_arrays()[matrix])

    assert norm(10) < 0.8 * norm(0)
