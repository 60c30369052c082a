from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data

import crfbench
from crfbench.data.loading import load
from crfbench.errors import FitError, UserError
from crfbench.plugins import loading as plugins
from crfbench.spec import DataSpec

NET = """\
import torch
from torch_geometric.nn import GCNConv
from widths import WIDTH

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, hidden=WIDTH):
        super().__init__()
        self.first, self.last = GCNConv(-1, hidden, cached=True), GCNConv(hidden, out_channels, cached=True)
        self.norm, self.unused = torch.nn.BatchNorm1d(hidden), torch.nn.Linear(2, 2)

    def forward(self, x, edge_index):
        print("chatter")
        return self.last(self.norm(self.first(x, edge_index)).relu(), edge_index)
"""
LINEAR = """\
from sklearn.linear_model import LogisticRegression

class Mine(LogisticRegression):
    pass
"""
GRAPH = "sbm:nodes=200,signal=2 --set epochs=20"
LABELS = "gcrfbc-sample:rows=200,outputs=3 --folds 2"


@pytest.fixture(autouse=True)
def files(cli):
    Path("code").mkdir()
    for name, text in {"net.py": NET, "widths.py": "WIDTH = 8\n", "linear.py": LINEAR}.items():
        Path("code", name).write_text(text)


def test_a_network_runs_in_workers_and_reruns_when_it_or_its_import_is_edited(cli, rows):
    command = f"run {GRAPH} --seeds 2 --model code/net.py:Net --set Net.hidden=6"
    (row,) = rows(command, "--jobs", 2)
    assert (row["model"], row["params"]["hidden"], row["runs"]) == ("net.py:Net", 6, 2)
    assert row["metrics"]["accuracy"]["mean"] > 0.5
    assert rows(command, "--force")[0]["metrics"] == row["metrics"]
    for file in ("code/net.py", "code/widths.py"):
        Path(file).write_text('"""A docstring."""  # A comment.\n' + Path(file).read_text())
        assert "0 jobs to run" in cli(command, "--dry-run").stdout
        Path(file).write_text(Path(file).read_text() + "EDITED = True\n")
        assert "2 jobs to run" in cli(command, "--dry-run").stdout
        cli(command)


@pytest.mark.parametrize(
    ("data", "model", "plugin"),
    [
        (GRAPH, "code/net.py:Net", "code/net.py:Net"),
        ("sbm:nodes=200", "code/linear.py:Mine", "code/linear.py:Mine"),
        (LABELS, "gcrfbc-nb --set estimators=logreg-l2,code/linear.py:Mine", "code/linear.py:Mine"),
        ("hybrid-sample:rows=200,outputs=3 --set classifier=prior", "sklearn.svm:SVR", "sklearn.svm:SVR"),
    ],
)
def test_a_saved_plugin_runs_only_when_it_is_named_again(cli, rows, data, model, plugin):
    (trained,) = rows(f"train {data} --model {model} --save m")
    assert f"--model {plugins.short_name(plugin)}" in cli("eval m", status=2).stderr
    assert rows("eval m --model", plugin)[0]["metrics"] == trained["metrics"]


def test_a_saved_plugin_that_was_edited_into_another_model_is_refused(cli):
    cli(f"train {GRAPH} --model code/net.py:Net --save m")
    Path("code/net.py").write_text(NET.replace("relu", "tanh"))
    assert "no longer gives the predictions" in cli("eval m --model code/net.py:Net", status=2).stderr


def test_a_suites_plugins_start_from_its_folder_and_an_entry_point_gives_a_name(rows, monkeypatch):
    monkeypatch.setattr(plugins, "advertised", lambda: {"bayes": "sklearn.naive_bayes:GaussianNB"})
    Path("code/s.yaml").write_text("suites: {s: {data: [sbm], seeds: 1, models: ['linear.py:Mine', bayes]}}")
    assert [row["model"] for row in rows("run --config code/s.yaml --suite s")] == ["bayes", "linear.py:Mine"]
    assert "bayes" in [row["name"] for row in rows("list models")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sbm --model gone.py:Net", "no file gone.py"),
        ("sbm --model code/net.py:Nte", "Did you mean 'Net'"),
        ("sbm --model broken.py:Net", "ZeroDivisionError: division by zero (line 2)"),
        ("sbm --model script.py:Net", "calls sys.exit as it is imported (line 2)"),
        ("gcrf-sample --model gcrf --set estimators=script.py:Mine", "calls sys.exit"),
        ("sbm --model collections:Counter", "neither a torch.nn.Module nor"),
        ("sbm --model code/net.py:Net --set hidden=wide", "'wide' for hidden"),
        ("sbm --model sklearn.svm:SVR", "no predict_proba"),
        ("gcrf-sample --model code/linear.py:Mine", "is a classifier"),
        ("gcrf-sample --model gcrf --set estimators=code/linear.py:Mine", "is a classifier"),
        ("gcrf-sample --model code/net.py:Net", "needs a graph"),
    ],
)
def test_a_bad_plugin_is_refused_before_any_work(cli, options, cause):
    Path("broken.py").write_text("\n1 / 0\n")
    Path("script.py").write_text("import sys\nsys.exit(0)\n")
    assert cause in cli(f"run {options}", status=2).stderr


FAULTY = """\
import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin

class One(BaseEstimator):
    def fit(self, x, y):
        return self

    def {method}(self, x):
        return {output}

class Joint(MultiOutputMixin, One):
    pass
"""
TARGETS = "gcrf-sample:rows=60,outputs=3 --split random"
NODES = "sbm:nodes=200,classes=2 --seeds 1"


@pytest.mark.parametrize(
    ("options", "method", "output", "reason"),
    [
        (f"{TARGETS} --model bad.py:One", "predict", "np.ones(1)", "One.predict returned shape (1,) for 12"),
        (f"{TARGETS} --model bad.py:One", "predict", "0.5", "shape ()"),
        (f"{TARGETS} --model bad.py:Joint", "predict", "np.ones(3)", "must be (12, 3)"),
        (f"{TARGETS} --model bad.py:Joint", "predict", "np.ones((len(x), 1))", "must be (12, 3)"),
        (f"{TARGETS} --model stack --set estimators=ridge,bad.py:One", "predict", "[1.0]", "shape (1,)"),
        (
            f"{TARGETS} --model gcrf --set estimators=ridge,bad.py:One",
            "predict",
            "x[:, 0] * np.nan",
            "finite",
        ),
        (f"{LABELS} --model bad.py:One", "predict_proba", "[[0.5, 0.5]]", "shape (1, 2)"),
        (f"{LABELS} --model bad.py:One", "predict_proba", "[[-2, 3]] * len(x)", "from -2 to 3"),
        (f"{LABELS} --model bad.py:One", "decision_function", "np.ones(1)", "shape (1,)"),
        (f"{LABELS} --model bad.py:Joint", "predict_proba", "np.full((len(x), 3), 7)", "between 0 and 1"),
        (f"{LABELS} --model bad.py:Joint", "predict_proba", "[np.ones((len(x), 2))]", "must be (100, 3)"),
        (f"{LABELS} --model stack --set estimators=bad.py:One", "predict_proba", "x[:, :2]", "between 0"),
        (f"{NODES} --model bad.py:One", "predict_proba", "[[0.5, 0.5]]", "shape (1, 2)"),
        (f"{NODES} --model bad.py:One", "predict_proba", "[[-2, 3]] * len(x)", "between 0 and 1"),
        (f"{NODES} --model bad.py:One", "predict_proba", "np.ones((len(x), 2))", "do not sum to 1"),
        (f"{NODES} --model bad.py:One", "decision_function", "np.ones(1)", "shape (1,)"),
    ],
)
def test_an_estimator_with_impossible_output_is_a_failed_run(rows, options, method, output, reason):
    Path("bad.py").write_text(FAULTY.format(method=method, output=output))
    (row,) = rows(f"run {options}", status=3)
    assert (row["runs"], row["metrics"]) == (0, {})
    assert reason in row["errors"][0]


def test_a_network_that_gives_one_row_for_every_node_is_a_failed_run(rows):
    Path("code/net.py").write_text(NET.removesuffix("\n") + "[:1]\n")
    (row,) = rows(f"run {GRAPH} --seeds 1 --model code/net.py:Net", status=3)
    assert "must return logits of shape (200, " in row["errors"][0]


def test_an_estimator_given_to_a_gcrf_is_checked_too():
    class Overconfident(LogisticRegression):
        def predict_proba(self, features):
            return 3 * super().predict_proba(features)

    features = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(FitError, match="between 0 and 1"):
        crfbench.GCRFClassifier(estimators=[Overconfident()]).fit(features, (features > 0).astype(int))


def test_a_plugins_settings_may_have_the_names_of_built_in_ones(rows):
    Path("own.py").write_text(
        NET.replace("from widths import WIDTH\n", "").replace("WIDTH", "4, batch_size=8, heads='x'")
    )
    (row,) = rows(f"run {GRAPH} --model own.py:Net --seeds 1 --jobs 1")
    assert (row["failed"], row["params"]["batch_size"]) == (0, 8)


def test_python_gives_what_the_command_gives(rows):
    (row,) = rows(f"run {GRAPH} --model gcn --seeds 2")
    graph = load(DataSpec(source="sbm:nodes=200,signal=2"))
    data = Data(*(torch.as_tensor(part) for part in (graph.features, np.array(graph.adjacency.nonzero()))))
    data.y = torch.as_tensor(graph.labels)
    for source in (graph.name, data):
        table = crfbench.run(source, ["gcn", LogisticRegression], seeds=2, set={"epochs": 20})
        assert table.accuracy[0] == row["metrics"]["accuracy"]["mean"]
        assert table.difference_baseline[1] == "gcn"

    (row,) = rows(f"run {LABELS} --model logreg-l2")
    labels = load(DataSpec(source=LABELS.split()[0]))
    frame = pd.DataFrame(labels.features).add_prefix("x").join(pd.DataFrame(labels.targets).add_prefix("y"))
    assert (
        crfbench.run(frame, "logreg-l2", target="y*", folds=2).auc_macro[0]
        == row["metrics"]["auc_macro"]["mean"]
    )
    with pytest.raises(UserError, match="Did you mean 'target'"):
        crfbench.run(frame, targt="y*")
