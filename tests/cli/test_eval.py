"""`eval` never scores what the model trained on."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crfbench.engine.saved.trained import TrainedModel
from crfbench.store.models import read_archive

SAVED = Path(__file__).parent.parent / "saved" / "0.3.0"
NODES = "nodes.csv --edges edges.csv --target y --model mlp --set epochs=5"


def table(rows=200, seed=0, yes_or_no=0):
    generator = np.random.default_rng(seed)
    values = (
        generator.integers(2, size=(rows, yes_or_no))
        if yes_or_no
        else generator.normal(size=(rows, 3)).round(3)
    )
    return pd.DataFrame(values).add_prefix("x").assign(y=generator.integers(2, size=rows))


@pytest.fixture
def scored(cli):
    """The number of rows that `eval` scores in a frame."""

    def count(frame, **options):
        frame.to_csv("other.csv", index=False)
        return len(
            TrainedModel.open(Path("m"), []).apply({"source": "other.csv"} | options, {}).scored_rows()
        )

    return count


@pytest.mark.parametrize("yes_or_no", [0, 5, 9])
@pytest.mark.parametrize("change", ["appended", "prepended", "inserted and shuffled"])
def test_one_more_row_adds_one_scored_row(cli, scored, yes_or_no, change):
    frame, more = table(yes_or_no=yes_or_no), table(1, 1, yes_or_no)
    frame.to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split random --save m")
    changed = pd.concat([more, frame] if change == "prepended" else [frame, more])
    assert scored(changed.sample(frac=1, random_state=0) if "shuffled" in change else changed) == 41
    assert scored(table(300, 2, yes_or_no)) == 300


def test_copies_and_corrected_labels_hide_no_training_row(cli, scored):
    frame = table()
    pd.concat([frame[:100], frame[:50]]).to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split all --save m")
    assert scored(frame.assign(y=1 - frame.y)[30:]) == 100


def test_a_training_row_is_known_after_it_was_saved_in_single_precision(cli, scored):
    table()[:150].to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split all --save m")
    assert scored(table().astype("float32").astype(float)) == 50


def test_a_split_column_is_honoured(cli, scored):
    table().to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --save m")
    assert scored(table(seed=1).assign(split=["train"] * 150 + ["test"] * 50)) == 50


def test_new_rows_of_a_known_patient_are_scored_unless_they_give_the_label_away(cli, scored):
    known, later = np.arange(200) % 50, np.arange(200) % 100
    table().assign(patient_id=known).to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split all --save m")
    assert scored(table(seed=1).assign(patient_id=later)) == 200
    table().assign(patient_id=known, y=known % 2).to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split all --save m")
    assert scored(table(seed=1).assign(patient_id=later)) == 100
    assert scored(table(seed=1).assign(patient_id=later), group="none") == 200


@pytest.fixture(params=[0, 2], ids=["real features", "yes or no"])
def nodes(cli, request):
    frame = table(yes_or_no=request.param).assign(id=[f"n{row}" for row in range(200)])
    frame.assign(y=frame.y.where(frame.index < 180).astype("Int64")).to_csv("nodes.csv", index=False)
    edges = pd.DataFrame({"source": frame.id[:-1].to_numpy(), "target": frame.id[1:].to_numpy()})
    edges.to_csv("edges.csv", index=False)
    edges[1:].to_csv("fewer.csv", index=False)
    cli(f"train {NODES} --save m")
    return frame


def test_another_edge_or_order_of_the_nodes_changes_no_score(rows, nodes):
    (own,) = rows("eval m")
    pd.read_csv("nodes.csv", dtype=str)[::-1].to_csv("reversed.csv", index=False)
    for file in ("nodes.csv", "reversed.csv"):
        (other,) = rows(f"eval m {file} --edges fewer.csv")
        assert other["metrics"]["log_loss"]["mean"] == pytest.approx(own["metrics"]["log_loss"]["mean"])


def test_newly_labelled_nodes_are_scored(scored, nodes):
    then = scored(pd.read_csv("nodes.csv", dtype=str), edges="edges.csv")
    assert scored(nodes, edges="edges.csv") == scored(nodes, edges="fewer.csv") == then + 20


def test_a_model_of_an_earlier_release_knows_its_nodes_by_its_data(rows):
    with zipfile.ZipFile(SAVED / "node.mlp.model") as old, zipfile.ZipFile("m", "w") as moved:
        manifest = json.loads(old.read("model.json"))
        manifest["data"] |= {"source": str(SAVED / "rows.csv"), "edges": str(SAVED / "edges.csv")}
        for name in old.namelist():
            moved.writestr(name, json.dumps(manifest) if name == "model.json" else old.read(name))
    pd.read_csv(SAVED / "edges.csv")[5:].to_csv("fewer.csv", index=False)
    (row,) = rows("eval m", SAVED / "rows.csv", "--edges", "fewer.csv")
    assert row["metrics"]["accuracy"]["mean"] == manifest["record"]["metrics"]["accuracy"]


def test_what_a_model_keeps_to_know_its_rows_holds_no_cell_of_them(cli):
    frame = table().assign(rare=[1234.5] + [0] * 199)
    frame.to_csv("rows.csv", index=False)
    cli("train rows.csv --target y --model prior --split all --save m")
    cells = frame.drop(columns="y").to_numpy()
    for name, array in read_archive(Path("m")).context.items():
        assert array.dtype.kind != "f" or not np.isin(array, cells[cells % 1 != 0]).any(), name
