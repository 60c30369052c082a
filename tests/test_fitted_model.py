"""`crfbench.fit`, `crfbench.load` and the fitted model give the numbers of the commands."""

import doctest
import inspect
import io
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.naive_bayes import GaussianNB
from torch_geometric.data import Data

import crfbench
from crfbench.errors import FitError, UserError

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(120, 3)).round(3)
ENDS = GENERATOR.integers(120, size=(2, 300))
NODES = pd.DataFrame(X, columns=list("abc")).assign(id=[f"n{row}" for row in range(120)])
EDGES = pd.DataFrame({"source": NODES.id[ENDS[0]].to_numpy(), "target": NODES.id[ENDS[1]].to_numpy()})
NOISY = X + GENERATOR.normal(size=X.shape)
CASES = {
    "crf-gcn-nn": (NODES.assign(y=np.where(NOISY[:, 0] > 0, "cat", "dog")), {"epochs": 10}),
    "gcrfbc-joint": (NODES.assign(y1=NOISY[:, 0] > 0, y2=NOISY[:, 1] > 0), {"estimators": "logreg-l2"}),
    "gcrf": (
        NODES.assign(y1=NOISY[:, 0].round(2), y2=NOISY[:, 1].round(2)),
        {"estimators": "ridge,rf", "trees": 5},
    ),
}


def assert_same(frame, printed):
    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(printed)), check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_dataframes_give_the_numbers_of_the_commands(cli, rows, name):
    frame, settings = CASES[name]
    is_graph = "y" in frame
    frame.to_csv("rows.csv", index=False)
    EDGES.to_csv("edges.csv", index=False)
    edges, edge_file = ({"edges": EDGES}, ["--edges", "edges.csv"]) if is_graph else ({}, [])
    changes = [f"--set={key}={value}" for key, value in settings.items()]
    (trained,) = rows(f"train rows.csv --target y* --model {name} --save theirs", *edge_file, *changes)

    model = crfbench.fit(frame, name, target="y*", set=settings, **edges)
    model.save("ours")
    expected = cli("predict theirs").stdout
    assert_same(model.predict(), expected)
    assert_same(crfbench.load("ours").predict(frame, **edges), expected)
    assert_same(crfbench.load("theirs").predict(), expected)
    assert_same(model.predict(), cli("predict ours rows.csv", *edge_file).stdout)
    scores = model.evaluate().iloc[0]
    assert {metric: scores[metric] for metric in trained["metrics"]} == {
        metric: score["mean"] for metric, score in trained["metrics"].items()
    }


def test_a_pyg_graph_gives_the_numbers_of_the_commands(cli):
    labels = (NOISY[:, 0] > 0).astype(int)
    graph = Data(x=torch.tensor(X).float(), edge_index=torch.tensor(ENDS), y=torch.tensor(labels))
    np.savez("graph.npz", node_features=X, edges=ENDS.T, node_labels=labels)
    cli("train graph.npz --model crf-plus --set epochs=5 --save theirs")
    crfbench.fit(graph, "crf-plus", set={"epochs": 5}).save("ours")
    model = crfbench.load("ours")
    predictions = model.predict(graph)
    assert_same(predictions, cli("predict theirs").stdout)
    assert (model.name, model.task, model.classes) == ("crf-plus", "node", ("0", "1"))
    unlabelled = Data(x=graph.x[:5] + 0.5, edge_index=torch.tensor([[0, 1], [1, 2]]), y=torch.full((5,), -1))
    assert set(model.predict(unlabelled).role) == {"new"}
    with pytest.raises(UserError, match=r"learned from data in memory.*Give the data"):
        model.predict()


def test_new_rows_known_outputs_kept_columns_and_roles():
    frame, settings = CASES["gcrf"]
    model = crfbench.fit(frame, "gcrf", target="y*", set=settings)
    assert len(model.predict(only="test")) == 12
    new = frame[:4].assign(a=frame.a + 0.1, y2=np.nan, remark="kept")
    given = model.predict(new, use_known=True, keep="remark")
    assert (given.y1.tolist(), given.remark.tolist()) == (new.y1.tolist(), ["kept"] * 4)
    assert set(model.predict(frame[:9].drop(columns=["y1", "y2"])).role) == {"new"}
    with pytest.warns(UserWarning, match="Far outside the range that training saw: 'a'"):
        model.predict(new.assign(a=50))
    assert "108 of these rows are training rows" in model.evaluate(frame[::-1]).attrs["notes"][-1]


def test_predictions_line_up_with_the_dataframe_and_keep_its_types():
    frame = CASES["gcrf"][0].drop(columns="id").assign(day=pd.date_range("2024-01-01", periods=120))
    model = crfbench.fit(frame, "ridge", target="y*")
    new = frame.tail(3)[::-1]
    predictions = model.predict(new, keep=["a", "day"])
    pd.testing.assert_series_equal(predictions.y1, model.predict().y1[new.index])
    pd.testing.assert_frame_equal(predictions[["a", "day"]], new[["a", "day"]])
    assert predictions.id.tolist() == [119, 118, 117]
    assert model.predict(new.set_index("day")).index.tolist() == new.day.tolist()


def test_a_plugin_class_is_named_again_on_loading_and_a_loaded_model_saves_again(tmp_path):
    frame, _ = CASES["gcrfbc-joint"]
    model = crfbench.fit(frame, GaussianNB, target="y*")
    model.save(tmp_path / "first")
    with pytest.raises(UserError, match="needs its plug-in"):
        crfbench.load(tmp_path / "first")
    crfbench.load(tmp_path / "first", GaussianNB).save(tmp_path / "second")
    pd.testing.assert_frame_equal(
        crfbench.load(tmp_path / "second", GaussianNB).predict(frame), model.predict()
    )


def test_mistakes_are_named(tmp_path):
    frame, _ = CASES["gcrf"]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = crfbench.fit(tmp_path / "rows.csv", "ridge", target="y*")
    with pytest.raises(UserError, match="Save it under another name"):
        model.save(tmp_path / "rows.csv")
    with pytest.raises(UserError, match="Did you mean 'edges'"):
        model.predict(frame, edge=EDGES)
    with pytest.raises(UserError, match="makes one fit"):
        crfbench.fit(frame, "ridge,rf", target="y*")
    with pytest.raises(UserError, match="leaves nothing to test on"):
        crfbench.run(frame, "ridge", target="y*", split="all")
    with pytest.raises(FitError, match=r"nn could not be fitted\. .*no longer finite"):
        crfbench.fit(frame, "nn", target="y*", set={"lr": 1e30})


def test_the_package_lists_its_public_names_and_its_version():
    assert dir(crfbench) == sorted([*crfbench.__all__, "__version__"])
    assert crfbench.__version__ == version("crfbench")


@pytest.mark.parametrize("name", ["run", "fit", "load", "FittedModel"])
def test_help_has_every_parameter_and_an_example_that_runs(name):
    public = getattr(crfbench, name)
    results = [doctest.DocTestRunner().run(test) for test in doctest.DocTestFinder().find(public, globs={})]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)
    functions = [public.predict, public.evaluate, public.save] if inspect.isclass(public) else [public]
    for function in functions:
        for parameter in inspect.signature(function).parameters.keys() - {"self"}:
            assert f"{parameter}: " in function.__doc__
