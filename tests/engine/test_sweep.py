from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from crfbench.engine.executors import InProcess
from crfbench.engine.executors.runner import Runner
from crfbench.engine.planning.studies import plan_experiment
from crfbench.engine.tuning import Budget, Sweep
from crfbench.spec import Experiment, Runtime
from crfbench.store.folder import RecordFolder

SWEEP = "sweep sbm:nodes=200,signal=3 --seeds 2 --set epochs=15"


def test_a_grids_winner_is_a_tuned_row_and_its_trials_are_not_rows(rows):
    (winner,) = rows(f"{SWEEP} --model mlp --grid lr=1e-7,0.03,1e30")
    assert (winner["selected"], winner["params"]["lr"], winner["runs"]) == ({"lr": 0.03}, 0.03, 2)
    assert winner["validation"]["accuracy"] > 0.6
    assert rows("compare results") == [winner]
    (plain,) = rows("run sbm:nodes=200,signal=3 --seeds 2 --set epochs=15 --model mlp --set lr=0.03")
    assert plain["metrics"] == winner["metrics"]
    assert [row["tuned"] for row in rows("compare results")] == [False, True]


def test_a_search_gives_each_model_the_same_budget_and_repeats_itself(rows):
    command = f"{SWEEP} --model mlp,gcn --trials 5 --range lr=1e-3:1e-1:log --range gcn.hidden=2:9"
    mlp, gcn = rows(command)
    assert len(list(Path("results/runs/trials").iterdir())) == 2 * 2 * 5
    assert (mlp["selected"].keys(), gcn["selected"].keys()) == ({"lr"}, {"lr", "hidden"})
    assert gcn["selected"]["hidden"] in range(2, 10)
    assert [row["metrics"] for row in rows(f"{command} --force")] == [mlp["metrics"], gcn["metrics"]]


def test_a_models_own_space_leaves_alone_what_is_set_or_defines_it(rows):
    (row,) = rows(f"{SWEEP} --model gcn-64 --trials 1 --set dropout=0.1")
    assert row["selected"].keys() == {"lr", "weight_decay"}


def test_validation_only_scores_no_test_row(rows):
    found = rows(f"{SWEEP} --model mlp --grid lr=1e-7,0.03 --validation-only")
    assert [row["metrics"] for row in found] == [{}, {}]
    assert found[0]["validation"]["accuracy"] < found[1]["validation"]["accuracy"]
    assert not list(Path("results").rglob("*.json"))


def test_a_sweep_of_many_settings_gives_each_rows_departures(cli):
    Path("near.yaml").write_text(
        """suites:
          near:
            data: ["sbm:nodes=200"]
            seeds: 1
            set: {epochs: 2, patience: 1, hidden: 8, dropout: 0.1, lr: 0.02}
            models: [{name: mlp, grid: {hidden: [4, 8]}}, {name: mlp, grid: {lr: [0.02, 0.03]}}]
        """
    )
    text = cli("sweep --config near.yaml --suite near --validation-only").stdout
    assert "Unless a row gives another value: epochs=2 patience=1 lr=0.02 hidden=8 dropout=0.1." in text
    cells = [line.split()[1:-3] for line in text.splitlines() if line.startswith("mlp")]
    assert cells == [["4"], [], ["0.03"]]


def test_a_search_whose_trials_all_fail_is_a_failed_row(rows):
    (row,) = rows(f"{SWEEP} --model mlp --grid lr=1e30,1e31", status=3)
    assert "No trial gave a score" in row["errors"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [("", "nothing to search"), ("--range lr=1:2", "needs --trials"), ("--trials 2 --range lr=2:1", "LOW under HIGH"),
     ("--trials 2 --range dropout=0:2", "for dropout"), ("--trials 2 --range rl=1:2", "Unknown mlp setting")],
)  # fmt: skip
def test_a_bad_search_is_refused(cli, options, cause):
    assert cause in cli(f"{SWEEP} --model mlp {options}", status=2).stderr


@pytest.mark.parametrize(
    "experiment",
    [
        {"data": ["sbm:nodes=200"], "models": ["gcn"], "seeds": 2, "set": {"epochs": 10}},
        {"data": ["gcrf-sample:rows=90,outputs=3"], "models": ["rf"], "folds": 2, "set": {"trees": 5}},
    ],
    ids=["graph", "table"],
)
def test_scrambling_a_splits_test_labels_does_not_change_its_winner(tmp_path, experiment):
    (study,) = plan_experiment(Experiment.parse(experiment))
    field, test = "labels" if study.data.task == "node" else "targets", study.splits[0].rows.test
    scrambled = getattr(study.data, field).copy()
    scrambled[test] = np.random.default_rng(0).permutation(scrambled[test])
    runner, winners = Runner(RecordFolder(tmp_path), InProcess()), []
    for data in (study.data, replace(study.data, **{field: scrambled})):
        sweep = Sweep([replace(study, data=data)], Runtime(), Budget(trials=4), None)
        sweep.search(runner)
        winners.append(sweep.score_winners(runner)[0])
    assert (winners[0].params, winners[0].tuning) == (winners[1].params, winners[1].tuning)
    assert winners[0].metrics != winners[1].metrics


def test_with_two_classes_a_sweep_chooses_by_auc(rows):
    (winner,) = rows("sweep sbm:nodes=200,classes=2 --seeds 1 --set epochs=5 --model mlp --grid lr=0.01,0.03")
    assert list(winner["validation"]) == ["auc"]
