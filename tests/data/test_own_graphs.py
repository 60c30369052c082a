import shutil

import numpy as np
import pandas as pd
import pytest

from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.problem import dense
from crfbench.spec import DataSpec

NODES = "id,x,y\n007,1,cat\n7,,dog\nNA,3,\nd,4,cat\n"
PATH = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    "edges",
    [
        "source,target\n007,7\n7,NA\n",
        "007;7;\n7;NA;\n",
        "007,7\nNA,7\n7,007\nd,d\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\n007\t7\n7\tNA\n",
        "% a remark of five words\n007  7 1\n7 NA 1.0\n",
        ",year,dst,src\n0,1999,7,007\n1,2005,NA,7\n",
    ],
)
def test_spellings_of_one_edge_list(read, edges):
    graph = read(NODES, target="y", edges=edges)
    assert graph.adjacency.toarray().tolist() == PATH
    assert (graph.labels.tolist(), graph.classes) == ([0, 1, -1, 0], ("cat", "dog"))
    np.testing.assert_array_equal(graph.features[:, 0], [1, np.nan, 3, 4])


def test_the_edges_choose_the_id_or_count_the_rows(read):
    graph = read("x,paper,y\n0.5,31,1\n0.5,5,-1\n2,12,1\n3,4,1\n", target="y", edges="31,5\n5,12\n")
    assert (graph.schema.id, graph.schema.features, graph.classes) == ("paper", ("x",), ("-1", "1"))
    counted = read("x,y\n0.5,1\n0.5,-1\n2,1\n3,1\n", target="y", edges="0,1\n1,2\n")
    assert (counted.ids, counted.hash) == (None, graph.hash)


def test_nodes_need_no_features(read):
    graph = read("id,y\na,u\nb,v\nc,u\n", target="y", edges="a,b\n")
    assert graph.featureless
    assert dense(graph.features).tolist() == np.eye(3).tolist()
    with pytest.raises(UserError, match="cannot predict on a new graph"):
        read("id\na\nb\n", graph.schema, edges="a,b\n")


def test_a_split_column_without_validation_lends_some_training_nodes(read):
    frame = pd.DataFrame({"x": 0.5, "y": [0, 1] * 7, "split": ["train"] * 10 + ["test"] * 3 + [None]})
    objects = {"source": frame, "edges": pd.DataFrame([[0, 1]])}
    graph = load(DataSpec(source="nodes", target="y", edges="edges"), objects=objects)
    (rows,) = graph.given
    assert (len(rows.validation), rows.visible.tolist(), rows.test.tolist()) == (
        2,
        [*range(10)],
        [10, 11, 12],
    )
    assert graph.schema.features == ("x",)


def test_neighbours_depend_on_neither_units_nor_labels(read):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(40, 2)), columns=["a", "b"]).assign(y=[0, 1] * 20)
    frame.loc[3, "a"] = np.nan
    graph = read(frame.to_csv(), target="y", knn=3)
    other = read(frame.assign(a=frame.a * 1e6, y=generator.permutation(frame.y)).to_csv(), target="y", knn=3)
    assert (graph.adjacency != other.adjacency).nnz == 0
    assert np.diff(graph.adjacency.indptr).min() == 3
    assert read(frame[["b", "a"]].to_csv(), graph.schema).adjacency.nnz == graph.adjacency.nnz
    assert read("b,a\n1,2\n", graph.schema).labels.tolist() == [-1]


def test_a_feature_that_gives_the_class_away_is_refused(read):
    frame = pd.DataFrame({"x": np.sin(np.arange(30)), "code": [0, 1, 2] * 10, "y": list("abc") * 10})
    with pytest.raises(UserError, match="'code' is the target 'y'"):
        read(frame.to_csv(), target="y", knn=2)


def test_classes_that_are_spelled_almost_alike_are_pointed_out(read):
    graph = read(NODES.replace("4,cat", "4,Cat."), target="y", edges="007,7\n")
    assert "In 'y' these count as different values: 'Cat.', 'cat'." in graph.notes


def test_a_new_graph_keeps_the_classes_of_training(read):
    schema = read(NODES, target="y", edges="007,7\n").schema
    graph = read("y,x,id\ndog,1,p\n,2,q\n", schema, edges="p,q\n")
    assert (graph.labels.tolist(), graph.classes, graph.ids.tolist()) == ([1, -1], ("cat", "dog"), ["p", "q"])
    with pytest.raises(UserError, match="holds 'emu'"):
        read("y,x,id\nemu,1,p\n,2,q\n", schema, edges="p,q\n")
    with pytest.raises(UserError, match="needs a graph"):
        read(NODES, schema)
    with pytest.raises(UserError, match="has 32 features, and the model takes 1"):
        load(DataSpec(source="sbm:nodes=30"), schema)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (NODES, {"edges": "007,7\n7,07\n"}, "line 2: '07' is not in the column 'id'"),
        (NODES, {"edges": "8,9\n007,7\n"}, "line 1: '8' is not in the column 'id'"),
        (NODES, {"edges": "a,b,weight\n007,7,heavy\n"}, "'heavy' in line 2"),
        (NODES, {"edges": "007,7,1.5\n7,d,2.5\n7,NA,3 kg\n"}, r"'3 kg' in line 3 .* Mend it\.$"),
        (NODES, {"edges": "007\n7\n"}, "needs two columns"),
        (NODES, {"target": "x,y"}, "needs one --target"),
        (NODES, {"knn": 2}, "--knn does not apply"),
        (NODES, {"test": NODES}, "--test does not apply"),
        (NODES, {"structure": "a,b\n"}, "--structure does not apply"),
        (NODES, {"edges": None, "knn": 4}, "needs more rows"),
        (NODES.replace("d,4", ",4"), {}, "line 5 .* each node needs an id"),
        (NODES.replace("dog", "cat"), {}, "needs two classes"),
        ("id,y\n007,0.5\n7,1\n", {}, "'0.5' .* no class"),
        ("id,y,split\n007,0,train\n7,1,tset\n", {}, "'tset' in line 3"),
        ("user_id,y\n1,u\n2,v\n", {"edges": "0,1\n"}, "'0' is not in the column 'user_id'"),
        ("a,b,y\n0,1,u\n1,0,v\n", {"edges": "0,1\n"}, "match each of 'a', 'b'"),
    ],
)
def test_a_graph_that_does_not_fit_is_named(read, nodes, options, message):
    with pytest.raises(UserError, match=message):
        read(nodes, **{"target": "y", "edges": "007,7\n"} | options)


def test_a_pyg_object_is_the_graph_that_it_holds():
    import torch
    from torch_geometric.data import Data

    graph = load(DataSpec(source="sbm:nodes=30"))
    edges, nodes = torch.tensor(np.array(graph.adjacency.tocoo().coords)), torch.arange(30)
    data = Data(torch.tensor(graph.features), edges, y=torch.tensor(graph.labels))
    data.train_mask, data.val_mask, data.test_mask = (nodes // 10 == part for part in range(3))
    own = load(DataSpec(source="data"), objects={"source": data})
    assert (own.hash, own.given[0].test.tolist()) == (graph.hash, [*range(20, 30)])
    new = load(DataSpec(source="data"), graph.schema, {"source": Data(data.x.to_sparse(), edges)})
    assert (new.classes, new.labels.max()) == (graph.classes, -1)
    bare = load(DataSpec(source="data"), objects={"source": Data(edge_index=edges[:, :1], y=data.y)})
    assert (bare.featureless, bare.features.shape) == (True, (30, 30))


def test_pyg_data_sets_by_name(real_data, tmp_path, monkeypatch):
    cora = load(DataSpec(source="cora"))
    shutil.copytree(real_data / "cora", tmp_path / "pyg" / "Planetoid" / "Cora" / "raw")
    monkeypatch.setenv("CRFBENCH_DATA", str(tmp_path))
    graph = load(DataSpec(source="pyg:Planetoid/Cora", trust=True))
    assert (graph.hash, graph.given[0].hash) == (cora.hash, cora.given[0].hash)
    for source, message in [
        ("pyg:Planetiod/Cora", "Did you mean 'Planetoid'"),
        ("pyg:Planetoid", "needs a name"),
    ]:
        with pytest.raises(UserError, match=message):
            load(DataSpec(source=source))


@pytest.mark.parametrize(
    "ids", [(2, 0, 11, 5), (2, "02", 11, 5), (2, 0, 10**15, 5), [10**30 + n for n in range(4)]]
)
def test_numbers_as_ids_are_matched_as_text(read, ids):
    nodes = "id,y\n{},u\n{},v\n{},u\n{},v\n".format(*ids)
    edges = "{0},{1}\n{2},{1}\n".format(*ids)
    assert read(nodes, target="y", edges=edges).adjacency.toarray().tolist() == PATH
    for stranger in ("3", "12", "999", "05", "9" * 20):
        with pytest.raises(UserError, match=f"line 3: '{stranger}' is not in the column 'id'"):
            read(nodes, target="y", edges=f"{edges}{ids[0]},{stranger}\n")


def test_a_first_edge_with_an_empty_cell_is_not_skipped(read):
    nodes = "id,y\n1,u\n2,v\n3,u\n4,v\n"
    graph = read(nodes, target="y", edges="1,2,1,\n2,3,1,1999\n3,2,1,2000\n")
    assert graph.adjacency.toarray().tolist() == PATH
    with pytest.raises(UserError, match=r"line 1 .* a weight must be a number"):
        read(nodes, target="y", edges="1,2,\n2,3,1\n3,4,1\n")
    titled = read(nodes, target="y", edges="Friends,\n1,2\n2,3\n")
    assert "Skipped what stands above the table, from 'Friends' on." in titled.notes
