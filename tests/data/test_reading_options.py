"""The options on how data is read, which are refused where they cannot apply."""

import json
from pathlib import Path

import pandas as pd
import pytest

import crfbench
from crfbench.data.loading import load, locate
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


@pytest.mark.parametrize(
    "option", [{"nominal": "x0"}, {"header": False}, {"sheet": "a"}, {"encoding": "cp1250"}, {"trust": True}]
)
def test_ready_made_data_takes_no_option_on_reading(option):
    with pytest.raises(UserError, match=f"--{next(iter(option))} does not apply"):
        load(DataSpec(source=TABLE, **option))


@pytest.mark.parametrize("option", [{"header": True}, {"sheet": "a"}, {"encoding": "cp1250"}])
def test_a_dataframe_takes_no_option_on_files(option):
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1]})
    with pytest.raises(UserError, match=f"--{next(iter(option))} does not apply"):
        crfbench.run(frame, target="y", **option)


def test_the_options_reach_the_readers_from_python_and_from_a_suite(cli):
    rows = "".join(f"{row % 3 + 1},{'Łż'[row % 2]},{10 * (row % 3 == 1) + row % 2}\n" for row in range(30))
    Path("rows.csv").write_bytes(rows.encode("cp1250"))
    options = {"target": "last:1", "header": False, "nominal": "column1", "encoding": "cp1250"}
    assert crfbench.run("rows.csv", "ridge", split="kfold", folds=2, **options).r2_macro[0] > 0.9
    suite = {"suites": {"mine": {"data": [{"source": "rows.csv", **options}], "models": ["ridge"]}}}
    Path("suites.yaml").write_text(json.dumps(suite))
    assert (
        "Read as nominal: 'column1', 'column2'" in cli("data show --suite mine --config suites.yaml").stdout
    )


def test_pyg_opens_no_file_unless_it_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("CRFBENCH_DATA", str(tmp_path))
    monkeypatch.setattr(
        "torch_geometric.datasets.Planetoid.download", lambda self: pytest.fail("It downloads.")
    )
    for call in (load, locate):
        with pytest.raises(UserError, match="give --trust"):
            call(DataSpec(source="pyg:Planetoid/Cora"))
    assert not list(tmp_path.glob("pyg*"))
    assert len(load(DataSpec(source="pyg:KarateClub")).labels) == 34
