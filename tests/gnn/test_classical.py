from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch.nn import functional

from crfbench.data.graphs import make_graph
from crfbench.errors import FitError
from crfbench.gnn.classical.deepwalk import Walks, embed, skip_gram_steps
from crfbench.gnn.classical.planetoid import LabelContext
from crfbench.gnn.classical.semi_embedding import embedding_loss
from crfbench.gnn.classical.shared import Affine
from crfbench.gnn.ops.simd import tile_for
from crfbench.gnn.pyg import StockNetwork
from crfbench.problem import Training
from crfbench.registry import TASKS
from crfbench.registry.node import peers_of
from crfbench.settings.peers import WalkSettings
from crfbench.spec import Runtime

NODE = TASKS["node"]
PEERS = [entry.name for entry in peers_of(NODE.model("gcn"))]
NODES, CLASSES = 60, 3
EVERY, TRAIN, VALIDATION = np.arange(NODES), np.arange(14), np.arange(14, 30)
FREE, ADRIFT = EVERY[len(TRAIN) :], EVERY[-3:]


def toy_graph():
    """Weighted, and connected but for the last three nodes: a pair, and one alone with no features."""
    generator, labels = np.random.default_rng(0), EVERY % CLASSES
    chances = np.where(labels[:, None] == labels, 0.3, 0.04)
    upper = np.triu(generator.random((NODES, NODES)) < chances, 1) * generator.uniform(0.5, 2, chances.shape)
    upper[:, ADRIFT] = 0
    upper[-3, -2] = 1
    features = np.maximum(generator.normal(size=(NODES, 9)) + np.tile(np.eye(CLASSES), 3)[labels], 0)
    features[-1] = 0
    edges = np.array(upper.nonzero())
    return make_graph("toy", features, edges, labels, weights=upper[upper > 0])


GRAPH = toy_graph()
X, A, Y = GRAPH.features.astype(float), GRAPH.adjacency.toarray().astype(float), np.eye(CLASSES)[GRAPH.labels]


def fitted(name, graph=GRAPH, train=TRAIN, seed=0, **changes):
    entry = NODE.model(name)
    quick = {"epochs": 15} if "epochs" in entry.settings.model_fields else {}
    model = entry.build(entry.params("", quick | changes))
    model.fit(Training(graph.revealing(np.union1d(train, VALIDATION)), train, VALIDATION, seed, Runtime()))
    return model


def answers(model, graph=GRAPH):
    return model.predict(graph.revealing(EVERY[:0]), EVERY).values


@pytest.mark.parametrize("name", PEERS)
def test_a_saved_model_answers_as_before(name):
    model = fitted(name)
    revived = NODE.model(name).build(model.settings.model_dump())
    revived.from_arrays(load(save(model.to_arrays())))
    np.testing.assert_array_equal(answers(revived), answers(model))


@pytest.mark.parametrize("name", PEERS)
def test_sparse_and_dense_features_agree(name):
    known = NODE.model(name).settings.model_fields
    changes = {key: value for key, value in {"dropout": 0, "scaling": "l2"}.items() if key in known}
    thin = replace(GRAPH, features=sparse.csr_array(GRAPH.features))
    np.testing.assert_allclose(
        answers(fitted(name, thin, **changes), thin), answers(fitted(name, **changes)), atol=1e-3
    )


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize(
    ("graph", "train"),
    [
        (replace(GRAPH, adjacency=sparse.csr_array((NODES, NODES), dtype=np.float32)), TRAIN),
        (GRAPH, TRAIN[TRAIN % CLASSES != 1]),
        (GRAPH, TRAIN[:1]),
    ],
    ids=["no edges", "a class unseen", "one label"],
)
def test_meagre_data_still_gives_probabilities(name, graph, train):
    probabilities = answers(fitted(name, graph, train), graph)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("name", PEERS)
def test_validation_labels_teach_nothing(name):
    labels = GRAPH.labels.copy()
    labels[VALIDATION] = (labels[VALIDATION] + 1) % CLASSES
    changes = {"patience": 0} if "patience" in NODE.model(name).settings.model_fields else {}
    honest, misled = (answers(fitted(name, g, **changes)) for g in (GRAPH, replace(GRAPH, labels=labels)))
    if name == "manireg":  # whose temperature they choose
        honest, misled = honest.argsort(axis=1), misled.argsort(axis=1)
    np.testing.assert_array_equal(honest, misled)


@pytest.mark.parametrize("class_mass", [False, True])
def test_label_propagation_is_the_limit_of_averaging_neighbours(class_mass):
    scores, frequencies = np.zeros_like(Y), Y[TRAIN].mean(axis=0)
    for _ in range(1000):
        scores = normalize(A, "l1") @ scores
        scores[TRAIN] = Y[TRAIN]
    if class_mass:
        scores[FREE] *= frequencies / scores[FREE].sum(axis=0)
    scores[ADRIFT] = frequencies
    np.testing.assert_allclose(
        answers(fitted("lp", class_mass=class_mass)), normalize(scores, "l1"), atol=1e-8
    )


def test_manifold_regularisation_minimises_its_objective():
    model = fitted("manireg", ambient=0.05, intrinsic=0.7, scaling="none")
    scorer = model.least_squares(X, Training(GRAPH, TRAIN, VALIDATION, 0, Runtime()))
    weights, bias = (torch.tensor(part, requires_grad=True) for part in scorer)
    f, links = torch.tensor(X) @ weights + bias, torch.tensor(A)
    error = (f - torch.tensor(Y))[TRAIN].square().sum(1).mean()
    roughness = (links * (f[:, None] - f).square().sum(2)).sum() / links.sum()
    for grad in torch.autograd.grad(error + 0.05 * weights.square().sum() + 0.7 * roughness, [weights, bias]):
        np.testing.assert_allclose(grad, 0, atol=1e-6)

    logs = np.log(answers(model)[VALIDATION])
    losses = [-(Y[VALIDATION] * np.log(softmax(factor * logs, axis=1))).sum() for factor in (0.95, 1, 1.05)]
    assert np.argmin(losses) == 1


@pytest.mark.parametrize("seen", [(0, 1, 2), (0, 2)])
def test_logistic_scores_are_scikit_learns(seen):
    rows = np.isin(GRAPH.labels, seen)
    expected = np.zeros_like(Y)
    expected[:, seen] = LogisticRegression(C=0.5, tol=1e-8).fit(X[rows], GRAPH.labels[rows]).predict_proba(X)
    scorer = Affine.logistic(X[rows], GRAPH.labels[rows], CLASSES, penalty=2)
    np.testing.assert_allclose(softmax(scorer(X), axis=1), expected, atol=1e-4)


@pytest.mark.parametrize("links", ["count", "proportion"])
def test_iterative_classification_revises_one_node_at_a_time(links):
    weights, labels = A if links == "count" else normalize(A, "l1"), GRAPH.labels[TRAIN]
    content = LogisticRegression(tol=1e-8).fit(X[TRAIN], labels).predict_proba(X)
    guesses = np.eye(CLASSES)[content.argmax(axis=1)]
    guesses[TRAIN] = Y[TRAIN]
    first = guesses.copy()
    relational = LogisticRegression(C=10, tol=1e-8).fit(weights[TRAIN] @ guesses, labels)
    generator = np.random.default_rng(0)
    for node in np.concatenate([generator.permutation(FREE) for _ in range(3)]):
        both = content[node] * relational.predict_proba(weights[[node]] @ guesses)
        guesses[node] = np.eye(CLASSES)[both.argmax()]
    assert (guesses != first).any()
    model = fitted("ica", links=links, penalty=1, link_penalty=0.1, iterations=3, scaling="none")
    expected = normalize(content * relational.predict_proba(weights @ guesses), "l1")
    np.testing.assert_allclose(answers(model), expected, atol=1e-3)


def test_a_walk_follows_edges_in_proportion_to_their_weights():
    walks = Walks(GRAPH.adjacency, WalkSettings(length=500), np.random.default_rng(0))
    paths, steps = walks.starting_at(np.tile(walks.origins, 20)), np.zeros_like(A)
    np.add.at(steps, (paths[:, :-1], paths[:, 1:]), 1)
    np.testing.assert_array_equal(steps > 0, A > 0)
    np.testing.assert_allclose(normalize(steps, "l1"), normalize(A, "l1"), atol=0.025)


def test_contexts_are_the_nodes_within_the_window():
    """On a directed ring every walk is known: a node is d steps before another in 5 − d of its places."""
    ring = sparse.csr_array(np.roll(np.eye(2500), 1, axis=1))
    walks = Walks(ring, WalkSettings(walks=3, length=5, window=2), np.random.default_rng(0))
    batches = list(walks)
    found = Counter(pair for nodes, contexts in batches for pair in zip(nodes, contexts, strict=True))
    assert found == {(i, (i + d) % 2500): 3 * (5 - abs(d)) for i in range(2500) for d in (-2, -1, 1, 2)}
    assert len(batches) == len(walks) > 3


@pytest.mark.parametrize("width", [50, 70])
def test_skip_gram_takes_one_gradient_step_for_each_example(width):
    generator = np.random.default_rng(0)
    tables = generator.normal(0, 0.3, (2, 6, width)).astype(np.float32)
    nodes = generator.integers(6, size=20, dtype=np.int32)
    candidates = generator.integers(6, size=(20, 1), dtype=np.int32) + np.arange(3, dtype=np.int32)
    candidates %= 6
    expected = torch.tensor(tables, requires_grad=True)
    for node, others in zip(nodes, candidates, strict=True):
        scores = expected[1, others] @ expected[0, node] * torch.tensor([1, -1, -1])
        expected = expected + 0.1 * torch.autograd.grad(functional.logsigmoid(scores).sum(), expected)[0]
    skip_gram_steps(tile_for(width), np.float32(0.1), nodes, candidates, *tables)
    np.testing.assert_allclose(tables, expected.detach(), atol=1e-5)


def test_an_isolated_node_has_no_embedding():
    vectors = embed(GRAPH.adjacency, WalkSettings(), np.random.default_rng(0))
    assert np.flatnonzero(~vectors.any(axis=1)).tolist() == [NODES - 1]


def test_embeddings_that_diverge_are_a_failed_fit():
    with pytest.raises(FitError, match="lower embedding_lr"):
        fitted("deepwalk", embedding_lr=1, negatives=100)


def test_label_context_sets_classmates_against_the_rest():
    labels = GRAPH.labels
    nodes, candidates = LabelContext(TRAIN, labels[TRAIN], np.random.default_rng(0)).draw(3000, negatives=2)
    for column, same in enumerate([True, False, False]):
        expected = {(i, j) for i in TRAIN for j in TRAIN if (labels[i] == labels[j]) == same}
        assert set(zip(nodes, candidates[:, column], strict=True)) == expected


def test_label_context_draws_a_class_together():
    def distance(pairs):
        vectors = fitted("planetoid", label_pairs=pairs).network.embeddings.numpy()[TRAIN]
        return 1 - (vectors @ vectors.T)[Y[TRAIN] @ Y[TRAIN].T == 1].mean()

    assert distance(2000) < distance(0) / 2


def test_embedding_loss_pulls_neighbours_and_pushes_only_near_strangers():
    anchors, neighbours = torch.zeros(2, 2), torch.tensor([[3.0, 4], [1, 0]])
    strangers, weights = torch.tensor([[0, 0.5], [0, 9]]), torch.tensor([2.0, 1])
    assert embedding_loss(anchors, neighbours, strangers, weights, 2) == (2 * 25 + 1.5**2 + 1) / 2


def test_semi_embedding_makes_neighbours_agree():
    def disagreement(strength):
        chosen = answers(fitted("semiemb", strength=strength, margin=1, epochs=60, patience=0))
        return (A * np.square(chosen[:, None] - chosen).sum(axis=2)).sum()

    assert disagreement(1) < disagreement(0) / 2


@pytest.mark.parametrize(
    ("name", "changes"),
    [("chebyshev", {"order": 1}), ("chebyshev", {"order": 4}), ("monet", {"kernels": 3, "coordinates": 3})],
)
def test_other_filters_match_pyg(name, changes):
    torch.manual_seed(0)
    native = NODE.model(name).build(changes).new_network(9, CLASSES)
    networks = native.eval(), StockNetwork(native, sparse_features=False).eval()
    torch.testing.assert_close(
        *(each(each.prepare(GRAPH.features, GRAPH.adjacency, FREE)) for each in networks)
    )
