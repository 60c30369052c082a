import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import skops.io
from safetensors import numpy as safetensors
from sklearn.linear_model import Ridge

from crfbench.registry import TASKS

SAVED = Path(__file__).parent.parent / "saved"
CLASSES = ["[/red]", "=1+1", "<b>", "a_b%"]
RIDGE = "sklearn.linear_model:Ridge"
QUICK = {"epochs": 5, "trees": 3, "hidden": 8}
SAMPLES = {
    "node": "sbm:nodes=100",
    "multilabel": "gcrfbc-sample:rows=80,outputs=3",
    "regression": "gcrf-sample:rows=80,outputs=3",
    "hybrid": "hybrid-sample:rows=80,outputs=3",
}
OWN = {
    "node": "rows.csv --edges edges.csv --target kind --ignore wet,cold,speed,flow --model crf-gcn-nn --set epochs=30",
    "multilabel": "rows.csv --target wet,cold --ignore kind,speed,flow --model gcrfbc-b --set estimators=logreg-l2",
    "regression": "rows.csv --target speed,flow --ignore kind,wet,cold --model gcrf --set estimators=ridge",
    "hybrid": "rows.csv --target speed,flow --ignore kind,wet,cold --task hybrid --model ridge",
}


@pytest.fixture
def frame(cli):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(120, 3)).round(3)
    frame = pd.DataFrame(
        {
            "id": ["007", "7", "=cmd", *(f"n{row}" for row in range(3, 120))],
            "a": x[:, 0],
            "b": np.where(np.arange(120) % 17, 1000 * x[:, 1], np.nan),
            "colour": generator.choice(["red", "green", "blue"], 120),
            "kind": [*np.take(CLASSES, 2 * (x[:-5, 0] > 0) + (x[:-5, 1] > 0)), *[None] * 5],
            "wet": np.where(x[:, 0] > 0, "yes", "no"),
            "cold": (x[:, 1] + x[:, 2] > 0).astype(int),
            "speed": np.where(x[:, 0] > -0.5, 50 + 9 * x[:, 1] + x[:, 2], 0),
            "flow": np.where(x[:, 0] > -0.8, 9 + x[:, 1] - x[:, 2], 0),
        }
    )
    frame.to_csv("rows.csv", index=False)
    ordered = frame.sort_values("kind").id
    pd.DataFrame({"from": ordered.to_numpy()[1:], "to": ordered.to_numpy()[:-1]}).to_csv(
        "edges.csv", index=False
    )
    return frame


def read(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False)


@pytest.mark.parametrize(
    ("task", "entry"),
    [(task, entry) for task, each in TASKS.items() for entry in each.models],
    ids=lambda v: getattr(v, "name", v),
)
def test_every_model_is_saved_whole(rows, task, entry):
    quick = QUICK | ({"classifier": "logreg-l2"} if entry.name != "gcrf-hybrid" else {})
    changes = [f"--set={key}={value}" for key, value in quick.items() if key in entry.settings.model_fields]
    (trained,) = rows(f"train {SAMPLES[task]} --model {entry.name} --save m", *changes)
    assert trained["metrics"]
    assert rows("eval m")[0]["metrics"] == trained["metrics"]
    with zipfile.ZipFile("m") as file:
        assert set(file.namelist()) == {
            "model.json",
            "context.safetensors",
            "state.json",
            "weights.safetensors",
        }
        assert not re.search("crfbench|sklearn|[A-Z][a-z]", file.read("state.json").decode())


@pytest.mark.parametrize("task", OWN)
def test_a_model_scores_as_its_run_did_and_predicts_alike_in_a_new_process(cli, rows, frame, task):
    options = OWN[task] + ("" if task == "node" else " --split random")
    (ran,) = rows(f"run {options} --seeds 1")
    cli(f"train {options} --save m")
    assert rows("eval m")[0]["metrics"] == ran["metrics"]

    own = read(cli("predict m").stdout)
    frame[["colour", "b", "id", "a"]].assign(extra="?").to_csv("shuffled.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "crfbench",
        "predict",
        "m",
        "shuffled.csv",
        *["--edges", "edges.csv"] * (task == "node"),
    ]
    pd.testing.assert_frame_equal(
        read(subprocess.run(command, capture_output=True, check=True, text=True).stdout).drop(columns="role"),
        own.drop(columns="role"),
    )
    assert own.id[:3].tolist() == ["007", "7", "'=cmd"]


def test_new_rows_get_the_users_words_intervals_and_kept_columns(cli, rows, frame):
    frame[5:9].assign(a=frame.a + 0.001).to_csv("new.csv", index=False)
    cli(f"train {OWN['multilabel']} --split all --save labels")
    assert "nothing to score" in cli("eval labels", status=2).stderr
    assert rows("eval labels new.csv")[0]["dataset"] == "new"
    found = read(cli("predict labels new.csv --keep wet,colour").stdout)
    assert list(found) == [
        "id",
        "role",
        "wet",
        "wet_probability",
        "cold",
        "cold_probability",
        "wet_given",
        "colour",
    ]
    assert (set(found.role), found.wet.tolist()) == ({"new"}, frame.wet[5:9].tolist())

    cli(f"train {OWN['regression']} --save targets")
    found = read(cli("predict targets --only test --keep flow").stdout)
    assert len(found) == 12
    assert found.flow_given.between(found.flow_low, found.flow_high).mean() > 0.8


def test_training_rows_in_other_data_are_not_scored_and_extrapolation_is_named(cli, frame):
    frame[:60].to_csv("rows.csv", index=False)
    cli(f"train {OWN['regression']} --split all --save m")
    frame[50:].to_csv("overlapping.csv", index=False)
    frame[60:].to_csv("fresh.csv", index=False)
    overlapping, fresh = (cli(f"eval m {name}.csv --format json") for name in ("overlapping", "fresh"))
    assert "10 of these rows are training rows" in overlapping.stderr
    for name, score in json.loads(fresh.stdout)[0]["metrics"].items():
        assert json.loads(overlapping.stdout)[0]["metrics"][name]["mean"] == score["mean"]
    frame.assign(a=10 * frame.a).to_csv("far.csv", index=False)
    assert "training saw: 'a'" in cli("predict m far.csv").stderr
    assert "training saw" not in fresh.stderr


def test_class_names_stay_text_in_every_file(cli, frame):
    cli(f"train {OWN['node']} --save m")
    for suffix in ("csv", "xlsx", "parquet", "json"):
        cli(f"predict m --keep kind --output p.{suffix}")
    found = pd.read_parquet("p.parquet")
    assert (
        set(found.prediction)
        == set(CLASSES)
        == {row["prediction"] for row in json.loads(Path("p.json").read_text())}
    )
    assert found.role[-5:].tolist() == ["unlabelled"] * 5
    assert (found.prediction == found.kind)[found.role == "test"].mean() > 0.7
    assert "'=1+1" in set(pd.read_csv("p.csv").prediction)
    cells = [cell for row in openpyxl.load_workbook("p.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value in (*CLASSES, "=cmd", "007")} == {"s"}

    assert "CRF output" in cli("embed m").stdout
    cli("report results --output page.html --plots plots --plot-format svg")
    picture = next(Path("plots").glob("*ayers*")).read_text("utf-8")
    assert "<b>" not in picture + Path("page.html").read_text("utf-8")


def test_what_cannot_be_predicted_is_named(cli, frame):
    cli(f"train {OWN['regression']} --save m")
    frame.drop(columns="b").to_csv("lacking.csv", index=False)
    frame.assign(colour=None).to_csv("blank.csv", index=False)
    assert "'b'" in cli("predict m lacking.csv", status=2).stderr
    assert "'colour'" in cli("predict m blank.csv", status=2).stderr
    assert "command's inputs" in cli("predict m --output rows.csv", status=2).stderr
    frame[1:].to_csv("rows.csv", index=False)
    assert "has changed" in cli("eval m", status=2).stderr


def test_a_model_of_a_graph_without_features_refuses_another_graph(cli, frame):
    frame[["id", "kind"]].to_csv("bare.csv", index=False)
    cli("train bare.csv --edges edges.csv --target kind --model gcn --set epochs=5 --save m")
    assert len(read(cli("predict m").stdout)) == 120
    pd.read_csv("edges.csv", dtype=str)[1:].to_csv("other.csv", index=False)
    assert "cannot predict on a new graph" in cli("predict m bare.csv --edges other.csv", status=2).stderr


def test_edges_that_gain_or_lose_their_weights_are_pointed_out(cli, frame):
    pd.read_csv("edges.csv", dtype=str).assign(weight=range(1, 120)).to_csv("heavy.csv", index=False)
    for trained, other, note in ("heavy", "edges", "had weights"), ("edges", "heavy", "had no weights"):
        cli(
            f"train rows.csv --edges {trained}.csv --target kind --model gcn --set epochs=2 --save {trained}.m"
        )
        assert note in cli(f"predict {trained}.m rows.csv --edges {other}.csv").stderr
        assert "distrust" not in cli(f"predict {trained}.m").stderr


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, change(content) if name == member else content)


def test_a_broken_newer_or_foreign_file_is_named(cli):
    cli(f"train {SAMPLES['regression']} --model ridge --save m.model")
    whole = Path("m.model").read_bytes()
    Path("m.model").write_bytes(whole[: len(whole) // 2])
    assert "m.model is cut short" in cli("eval m.model", status=2).stderr

    Path("m.model").write_bytes(whole)
    rewrite("m.model", "model.json", lambda text: text.replace(b'"format": 1', b'"format": 99', 1))
    assert "format 99" in cli("eval m.model", status=2).stderr

    cli(f"train {SAMPLES['regression']} --model {RIDGE} --save m.model")
    rewrite("m.model", "base.predictor.estimators.skops", lambda _: skops.io.dumps({"predict": os.getcwd}))
    assert "getcwd, which is not a class" in cli(f"eval m.model --model {RIDGE}", status=2).stderr


def test_a_plugin_that_does_not_open_names_the_scikit_learn_that_saved_it(cli):
    def under_another_version(text):
        manifest = json.loads(text)
        manifest["record"]["versions"]["scikit-learn"] = "1.2.3"
        return json.dumps(manifest)

    cli(f"train {SAMPLES['regression']} --model {RIDGE} --save m")
    rewrite("m", "model.json", under_another_version)
    cli(f"eval m --model {RIDGE}")
    rewrite("m", "base.predictor.estimators.skops", lambda _: skops.io.dumps([Ridge()]))
    assert "scikit-learn==1.2.3" in cli(f"eval m --model {RIDGE}", status=2).stderr


def change_array(path, name, change, member="weights.safetensors"):
    def changed(content):
        arrays = safetensors.load(content)
        return safetensors.save(arrays | {name: change(arrays[name])})

    rewrite(path, member, changed)


TREES = "base.predictor.forests.0"


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (f"{TREES}.children", lambda nodes: nodes + 10**6, "a node that does not exist"),
        (f"{TREES}.children", lambda nodes: nodes - 10**6, "a node that does not exist"),
        (f"{TREES}.children", np.zeros_like, "back to an earlier node"),
        (f"{TREES}.children", lambda nodes: nodes.astype(float), "children holds float64"),
        (f"{TREES}.roots", lambda nodes: nodes + 10**6, "a node that does not exist"),
        (f"{TREES}.roots", lambda nodes: nodes[:0], "there is no tree"),
        (f"{TREES}.features", lambda features: features + 20, "outside the 20 features"),
        (f"{TREES}.features", lambda features: features - 20, "outside the 20 features"),
        (f"{TREES}.thresholds", lambda values: values[1:], "thresholds has the shape"),
        (f"{TREES}.thresholds", lambda values: values * np.nan, "not finite"),
        (f"{TREES}.values", lambda values: values[1:].copy(), "leaves, and values for"),
        ("base.predictor.forest_of_output", lambda forests: forests + 1, "each output once"),
        ("base.predictor.scaler.scale", lambda values: values[:1], "must have (20,)"),
    ],
)
def test_a_damaged_array_is_named(cli, name, change, cause):
    cli(f"train {SAMPLES['regression']} --model rf --set trees=3 --save m")
    change_array("m", name, change)
    assert cause in " ".join(cli("eval m", status=2).stderr.split())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"kind": "linear"', b'"kind": "Path"', "unknown kind 'Path'"),
        (b'"intercepts":', b'"other":', "intercepts is missing"),
        (b'"binary": false', b'"binary": "no"', "binary has the type str"),
        (b"base.predictor.constants", b"gone", "no array 'gone'"),
        (b"{", b"", "damaged"),
    ],
)
def test_a_damaged_state_is_named(cli, old, new, cause):
    cli(f"train {SAMPLES['regression']} --model ridge --save m")
    rewrite("m", "state.json", lambda text: text.replace(old, new))
    assert cause in " ".join(cli("eval m", status=2).stderr.split())


def test_a_split_with_rows_that_the_data_lacks_is_named(cli):
    cli(f"train {SAMPLES['regression']} --model ridge --save m")
    change_array("m", "test", lambda rows: rows + 80, "context.safetensors")
    assert "test rows are not row numbers" in cli("predict m", status=2).stderr


def test_a_setting_that_has_since_been_dropped_does_not_stop_a_model_from_opening(cli, rows):
    (trained,) = rows(f"train {SAMPLES['regression']} --model ridge --save m")
    rewrite("m", "model.json", lambda text: text.replace(b'"params": {', b'"params": {"dropped": 1,'))
    assert rows("eval m")[0]["metrics"] == trained["metrics"]


def test_a_damaged_tree_of_format_1_is_named(cli):
    def with_cycles(content):
        Path("inner").write_bytes(content)
        with zipfile.ZipFile("inner") as file:
            arrays = {name: np.load(file.open(name)) for name in file.namelist() if name.endswith(".npy")}
        for name, nodes in arrays.items():
            if nodes.dtype.names:
                nodes["right_child"][0] = 0
                np.save("nodes.npy", nodes)
                rewrite("inner", name, lambda _: Path("nodes.npy").read_bytes())
        return Path("inner").read_bytes()

    Path("m").write_bytes((SAVED / "format-1-regression.model").read_bytes())
    rewrite("m", "model.skops", with_cycles)
    assert "back to an earlier node" in " ".join(cli("eval m", status=2).stderr.split())


def test_a_model_of_outputs_that_never_vary_is_saved(cli, frame):
    frame.assign(speed=2.5, flow=1.5).to_csv("flat.csv", index=False)
    cli("train flat.csv --target speed,flow --task regression --model rf --save m")
    assert set(read(cli("predict m").stdout).speed) == {2.5}


def test_a_joint_model_whose_correlations_have_changed_is_refused(cli):
    cli("train gcrfbc-sample:rows=300,outputs=3 --model gcrfbc-joint --set estimators=logreg-l2 --save m")
    change_array("m", "stack.loadings", lambda loadings: loadings * [[-1], [1], [1]])
    assert "no longer gives the predictions" in cli("eval m", status=2).stderr


@pytest.mark.parametrize("task", SAMPLES)
def test_models_of_format_1_still_open_and_score_as_they_did(rows, task):
    """The files in `saved` are never made again. A change that breaks this needs a migration."""
    file = SAVED / f"format-1-{task}.model"
    stored = json.loads(zipfile.ZipFile(file).read("model.json"))["record"]["metrics"]
    (row,) = rows("eval", file)
    again = {name: row["metrics"][name] for name in stored}
    assert {name: value and value["mean"] for name, value in again.items()} == pytest.approx(stored, rel=1e-4)
