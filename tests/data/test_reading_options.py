"""The options on how data is read, which are refused where they cannot apply."""

import pytest

from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.spec import DataSpec

GRAPH, TABLE = "sbm:nodes=30", "gcrfbc-sample:rows=10"


@pytest.mark.parametrize("source", [GRAPH, TABLE])
@pytest.mark.parametrize("key", ["time", "group"])
def test_ready_made_data_takes_only_none_for_a_time_or_a_group(source, key):
    assert load(DataSpec(source=source, **{key: "none"})).hash == load(DataSpec(source=source)).hash
    with pytest.raises(UserError, match=f"--{key} does not apply"):
        load(DataSpec(source=source, **{key: "x0"}))


def test_a_ready_made_table_has_no_positive_class_to_choose():
    with pytest.raises(UserError, match="--positive does not apply"):
        load(DataSpec(source=TABLE, positive="0"))


def test_a_graph_with_two_classes_has_a_positive_one_which_new_data_keeps(read):
    nodes = "x,y\n1,legit\n2,fraud\n3,legit\n4,legit\n"
    assert read(nodes, target="y", knn=1).schema.positive == "fraud"
    schema = read(nodes, target="y", knn=1, positive="legit").schema
    assert read(nodes, schema).schema.positive == "legit"
