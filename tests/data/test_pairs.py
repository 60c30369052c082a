"""Edge lists and structures as other programs save them."""

import numpy as np
import pandas as pd
import pytest

from crfbench.errors import UserError

PATH = np.array([[0, 2, 0, 0], [2, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0]])
TARGETS = "x,a,b,c\n1,2,3,4\n"


def nodes(ids=range(4), name="id"):
    return pd.DataFrame({name: ids, "x": [7, 5, 6, 9], "y": list("uvuv")}).to_csv(index=False)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_name_may_start_as_a_comment_does(read, separator):
    edges = "# Saved by hand\n#a b 2\nb %c 3\n%c b 3\n".replace(" ", separator).replace(f"#{separator}", "# ")
    graph = read(nodes(["#a", "b", "%c", "d"]), target="y", edges=edges)
    np.testing.assert_array_equal(graph.adjacency.toarray(), PATH)


@pytest.mark.parametrize(
    "edges",
    [
        "#a list of our edges\n#from to count\n0 1 2\n#0 3 1\n1 2 3\n",
        "source,target,weight\n0.0,1.0,2\n1.0,2.0,3\n",
        "0.000e+00 1.000e+00 2.000e+00\n1.000e+00 2.000e+00 3.000e+00\n",
        "0 1 {'weight': 2}\n1 2 {'kind': 'a, b', 'weight': np.float64(3.0), 'year': 1999}\n",
        "from,to,weight\n0,0,0\n0,1,2\n1,2,3\n",
        "0,0,0\n0,1,2\n0,2,0\n1,2,3\n",
    ],
)
def test_spellings_of_a_weighted_list(read, edges):
    np.testing.assert_array_equal(read(nodes(), target="y", edges=edges).adjacency.toarray(), PATH)


def test_networkx_edges_may_have_no_weight(read):
    graph = read(nodes(), target="y", edges="0 1 {}\n1 2 {}\n")
    np.testing.assert_array_equal(graph.adjacency.toarray(), PATH > 0)


@pytest.mark.parametrize(
    "layout", [{}, {"index": False}, {"header": False}, {"index": False, "header": False}]
)
@pytest.mark.parametrize("ids", [list("abcd"), [2, 0, 3, 1]])
def test_a_matrix_follows_its_names_or_else_the_rows(read, layout, ids):
    matrix = pd.DataFrame(PATH, ids, ids)
    matrix = matrix if len(layout) == 2 else matrix.iloc[::-1, ::-1]
    graph = read(nodes(ids), target="y", edges=matrix.to_csv(**layout))
    np.testing.assert_array_equal(graph.adjacency.toarray(), PATH)


def test_a_bare_matrix_takes_no_feature_for_the_id(read):
    graph = read("x,y\n7,u\n5,v\n6,u\n9,v\n", target="y", edges=pd.DataFrame(PATH).to_csv())
    assert (graph.schema.features, graph.adjacency.toarray().tolist()) == (("x",), PATH.tolist())


@pytest.mark.parametrize(
    "structure",
    [
        "from,to,distance\na,b,100\nb,c,300\n",
        "from,to,lanes,Dist (km)\na,b,2,0.1\nb,c,4,0.3\n",
        "from,to,value\na,a,0\na,b,100\nb,c,300\n",
        "a,a,0.0\na,b,100\nb,c,300\n",
    ],
)
def test_distances_tie_near_pairs_hardest(read, structure):
    near, far = np.exp([-0.5, -1.5])
    table = read(TARGETS, target="last:3", structure=structure)
    np.testing.assert_allclose(table.structure, [[0, near, 0], [near, 0, far], [0, far, 0]], rtol=1e-6)


def test_a_matrix_with_zeros_on_its_diagonal_alone_holds_distances(read):
    table = read(TARGETS, target="last:3", structure="0,10,30\n10,0,20\n30,20,0\n")
    np.testing.assert_allclose(table.structure[[0, 1, 0], [1, 2, 2]], np.exp([-0.5, -1, -1.5]), rtol=1e-6)


def test_a_model_that_learned_without_distances_reads_none(read):
    edges = "from,to,distance\n0,1,100\n1,2,300\n"
    graph = read(nodes(), target="y", edges=edges)
    assert read(nodes(), graph.schema, edges=edges).hash == graph.hash
    earlier = read(nodes(), graph.schema.model_copy(update={"distances": False}), edges=edges)
    np.testing.assert_array_equal(earlier.adjacency.toarray(), PATH > 0)


@pytest.mark.parametrize(
    ("table", "edges", "cause"),
    [
        (nodes(name=":ID"), ":START_ID,:TYPE,:END_ID\n0,KNOWS,1\n", "':TYPE' was taken for an end"),
        (nodes(range(1001, 1005), "fips"), "01001,01002\n", "'01001' .* 'fips' .* leading zeros"),
        (nodes(["01", "02", "03", "04"]), "1,2\n", "'1' .* leading zeros"),
        (nodes(), "0,1,0,0,0,0,0,1\n" * 8, "is a matrix, and needs 4 rows and columns"),
    ],
)
def test_a_refusal_names_the_cause(read, table, edges, cause):
    with pytest.raises(UserError, match=cause):
        read(table, target="y", edges=edges)
