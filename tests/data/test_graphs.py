import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from crfbench.data.loading import load
from crfbench.data.named.readers import read_planetoid
from crfbench.data.neighbours import nearest_neighbour_edges
from crfbench.errors import UserError
from crfbench.spec import DataSpec, SplitSpec
from crfbench.tasks import node

FEATURES = np.arange(8.0).reshape(4, 2)
EDGE_LIST = {
    "node_features": FEATURES,
    "node_labels": [7, 3, 7, -1],
    "edges": [[0, 1], [1, 2], [2, 1], [3, 3]],
}
MASKS = dict(zip(("train_masks", "val_masks", "test_masks"), np.eye(4, dtype=bool), strict=False))


def csr_parts(prefix, dense):
    matrix = sparse.csr_array(np.array(dense))
    return {f"{prefix}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


CSR_PARTS = {"labels": [7, 3, 7, -1]} | csr_parts("attr", FEATURES) | csr_parts("adj", np.diag([1, 1, 0], 1))


def named(source):
    return load(DataSpec(source=str(source)))


def from_arrays(folder, arrays):
    np.savez(folder / "graph.npz", **arrays)
    return named(folder / "graph.npz")


def test_both_npz_layouts_give_the_same_graph(tmp_path):
    graph = from_arrays(tmp_path, EDGE_LIST)
    assert graph.adjacency.toarray().tolist() == [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert (graph.labels.tolist(), graph.classes) == ([1, 0, 1, -1], ("3", "7"))
    assert graph.notes[:2] == (
        "1 repeated or reversed edges merged.",
        "1 self-loops or edges of weight 0 dropped.",
    )
    turned = EDGE_LIST | {
        "edges": np.transpose(EDGE_LIST["edges"]),
        "node_labels": [[7.0], [3.0], [7.0], [np.nan]],
    }
    pickled_extra = CSR_PARTS | {"metadata": np.array({"any": "thing"})}
    assert from_arrays(tmp_path, turned).hash == from_arrays(tmp_path, pickled_extra).hash == graph.hash


def test_masks_are_the_graphs_own_split(tmp_path):
    (rows,) = from_arrays(tmp_path, EDGE_LIST | MASKS).given
    assert [rows.train.tolist(), rows.validation.tolist(), rows.test.tolist()] == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": FEATURES}, "no array named edges"),
        (EDGE_LIST | {"edges": [[0, 1], [0, 4], [1, 2]]}, "names node 4"),
        (EDGE_LIST | {"edges": [0, 1, 2]}, "pairs of node numbers"),
        (EDGE_LIST | {"node_labels": [0, 1, 0]}, "one label and one row"),
        (EDGE_LIST | {"node_labels": [0.5, 1, 0, 1]}, "not whole numbers"),
        (EDGE_LIST | {"node_labels": [1, 1, 1, 1]}, "two classes"),
        (EDGE_LIST | {"node_features": FEATURES * np.nan}, "8 feature values"),
        (EDGE_LIST | {"node_features": np.array([{}] * 4)}, "damaged"),
        (EDGE_LIST | {"train_masks": MASKS["train_masks"]}, "no val_masks"),
        (EDGE_LIST | MASKS | {"test_masks": MASKS["train_masks"]}, "one node in two"),
        (CSR_PARTS | {"attr_indices": CSR_PARTS["attr_indices"] + 5}, "damaged"),
        (CSR_PARTS | {"adj_data": [-1, 1]}, "weight -1"),
    ],
)
def test_a_bad_npz_names_its_cause(tmp_path, arrays, cause):
    with pytest.raises(UserError, match=cause):
        from_arrays(tmp_path, arrays)


@given(place=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255), cut=st.booleans())
def test_a_mutated_npz_gives_a_graph_or_a_user_error(tmp_path_factory, place, byte, cut):
    file = tmp_path_factory.mktemp("npz") / "graph.npz"
    np.savez_compressed(file, **EDGE_LIST)
    whole, content = named(file), bytearray(file.read_bytes())
    at = int(place * len(content))
    content[at : None if cut else at + 1] = [byte]
    file.write_bytes(content)
    try:
        assert named(file).labels.tolist() == whole.labels.tolist()
    except UserError as error:
        assert "graph" in str(error)  # noqa: PT017


def test_a_planetoid_pickle_may_build_only_arrays(tmp_path):
    (tmp_path / "ind.odd.test.index").write_text("1\n2\n")
    (tmp_path / "ind.odd.allx").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(UserError, match="getcwd, which is not data"):
        read_planetoid(tmp_path, "odd")


def test_the_block_model_is_seeded_and_as_asked():
    graph = named("sbm:degree=12.0, nodes=3001,homophily=0.8")
    facts = node.describe(graph)
    assert graph.name == "sbm:nodes=3001,degree=12,homophily=0.8"
    assert (facts["edges"], facts["edges_within_a_class"]) == pytest.approx((18006, 0.8), rel=0.02)
    assert graph.hash == named(graph.name).hash != named(f"{graph.name},seed=1").hash


def test_nearest_neighbours_leave_out_the_row_itself_and_break_ties_by_order():
    edges = nearest_neighbour_edges(np.array([[0.0], [0.0], [1.0], [-1.0], [9.0]]), 2)
    assert edges[1].reshape(5, 2).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 2]]


@pytest.mark.parametrize(("width", "twins"), [(2, 0), (2, 30), (12, 30)])
def test_nearest_neighbours_are_those_of_a_full_sort(monkeypatch, width, twins):
    monkeypatch.setattr("crfbench.data.neighbours._DISTANCES_AT_ONCE", 4000)
    points = np.random.default_rng(0).integers(1000, size=(400, width)).astype(float)
    points[:twins] = points[-1]
    distances = ((points[:, None] - points) ** 2).sum(axis=2) + np.diag(np.full(400, np.inf))
    expected = np.sort(np.argsort(distances, kind="stable")[:, :3])
    np.testing.assert_array_equal(nearest_neighbour_edges(points, 3)[1].reshape(400, 3), expected)


def test_digits_is_scikit_learns():
    from sklearn.datasets import load_digits

    graph, (images, labels) = named("digits"), load_digits(return_X_y=True)
    np.testing.assert_array_equal(graph.features, images)
    np.testing.assert_array_equal(graph.labels, labels)
    assert graph.adjacency.nnz == 2 * 12_339


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("name", "edges", "public", "full"),
    [("cora", 5278, 140, 1208), ("citeseer", 4552, 120, 1812), ("pubmed", 44324, 60, 18217)],
)
def test_citation_graphs_are_pygs(real_data, name, edges, public, full):
    from torch_geometric.io import read_planetoid_data

    graph, theirs = named(name), read_planetoid_data(str(real_data / name), name)
    known = graph.labels >= 0
    assert (graph.adjacency.nnz // 2, (~known).sum()) == (edges, 15 * (name == "citeseer"))
    np.testing.assert_array_equal(graph.features.toarray(), theirs.x)
    np.testing.assert_array_equal(graph.labels[known], theirs.y[known])
    assert graph.adjacency[tuple(theirs.edge_index.numpy())].all()
    for split, size in (("public", public), ("full", full)):
        rows = node.splits(graph, SplitSpec(split=split), [0])[0].rows
        assert len(rows.train) == size
        assert [*rows.validation, *rows.test] == [
            *np.flatnonzero(theirs.val_mask),
            *np.flatnonzero(theirs.test_mask),
        ]


@pytest.mark.usefixtures("real_data")
def test_each_seed_of_chameleon_takes_the_next_given_split():
    splits = node.splits(named("chameleon-filtered"), SplitSpec(), range(11))
    assert len({split.rows.hash for split in splits}) == 10
    assert splits[10].rows.hash == splits[0].rows.hash
