import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from crfbench.engine import execute
from crfbench.store.folder import read_records

QUICK = "run sbm:nodes=200 --seeds 2 --set epochs=5"


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(execute, "execute", lambda job: pytest.fail("Training began."))


def test_the_json_row_keeps_its_contract(rows):
    gcn, crf = rows(f"{QUICK} --model gcn --model crf-gcn-gaussian --set gcn.lr=0.05")
    assert {key: gcn[key] for key in ("dataset", "split", "model", "runs", "failed", "source")} == {
        "dataset": "sbm:nodes=200", "split": "random", "model": "gcn", "runs": 2, "failed": 0, "source": "runs"
    }  # fmt: skip
    assert (gcn["params"]["lr"], crf["params"]["lr"], crf["params"]["epochs"]) == (0.05, 0.01, 5)
    accuracy = crf["metrics"]["accuracy"]
    assert accuracy["ci_low"] <= accuracy["mean"] <= accuracy["ci_high"]
    assert crf["difference"]["mean"] == pytest.approx(accuracy["mean"] - gcn["metrics"]["accuracy"]["mean"])
    assert crf["learned"].keys() == {"alpha", "beta", "sigma", "pull", "g_nonuniform"}
    assert rows("compare results") == [gcn, crf]


def test_a_rerun_does_only_what_is_missing(cli, monkeypatch):
    first = cli(f"{QUICK} --model gcn").stdout
    done, real = [], execute.execute
    monkeypatch.setattr(execute, "execute", lambda job: done.append(job.split.seed) or real(job))
    assert cli(f"{QUICK} --model gcn").stdout == first
    assert "1 jobs to run; 2 runs are stored" in cli(f"{QUICK} --model gcn --seeds 3 --dry-run").stdout
    cli(f"{QUICK} --model gcn --seeds 3")
    cli(f"{QUICK} --model gcn --force")
    assert done == [2, 0, 1]
    assert [
        bool(record.curve) for record in sorted(read_records([Path("results")]), key=lambda r: r.seed)
    ] == [True, False, False]


def test_edited_code_never_reuses_a_result(cli, rows, monkeypatch):
    cli(f"{QUICK} --model prior,gcn")
    monkeypatch.setattr("crfbench.engine.jobs.code_hash", lambda task: "edited")
    cli(f"{QUICK} --model prior,gcn")
    assert len(rows("compare results")) == 4
    assert "edited" in cli("compare results").stdout


def test_a_failed_run_is_a_row_with_its_reason_and_is_never_reused(cli, rows):
    failing = f"{QUICK} --model mlp,gcn --set gcn.lr=1e30"
    mlp, gcn = rows(failing, status=3)
    assert (mlp["runs"], gcn["runs"], gcn["failed"], gcn["metrics"]) == (2, 0, 2, {})
    assert "stopped being finite" in cli("compare results").stdout
    assert "2 jobs to run" in cli(f"{failing} --dry-run").stdout


def test_a_damaged_record_is_named(cli):
    cli(f"{QUICK} --model mlp")
    file = next(Path("results/runs").glob("*.json"))
    file.write_text(file.read_text()[:100])
    assert file.name in cli("compare results", status=2).stderr
    assert file.name in cli(f"{QUICK} --model mlp").stderr
    cli("compare results")


def test_a_grid_gives_a_row_for_each_combination_of_the_models_that_have_the_key(rows):
    found = rows(f"{QUICK} --model prior,gcn --grid hidden=16,4 --grid layers=1,3")
    assert [(row["params"].get("hidden"), row["params"].get("layers")) for row in found] == [
        (None, None), (4, 1), (4, 3), (16, 1), (16, 3)
    ]  # fmt: skip


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sbm --model crf-gcn-n", "Did you mean 'crf-gcn-nn'"),
        ("gcrf-sample --model gcn", "Give --edges or --knn"),
        ("sbm --output table.xlsx", "cannot write .xlsx"),
        ("coar", "Did you mean 'cora'"),
        ("missing.npz", "no file missing.npz"),
        ("sbm:node=5", "Did you mean 'nodes'"),
        ("sbm:nodes=100000000,features=100000", "GB of memory"),
        ("sbm --model gcn --set hiden=3", "Did you mean 'hidden'"),
        ("sbm --model gcn --set gat.lr=3", "gat, which is not among"),
        ("sbm --model gcn --set dropout=1.5", "'1.5' for dropout"),
        ("sbm --model gcn --set lr=nan", "'nan' for lr"),
        ("sbm --model gcn --set lr", "key=value"),
        ("sbm --model gcn --grid hidden=8,x", "'x' for hidden"),
        ("sbm --model gcn --grid lr=1,2 --set lr=3", "both set and in the grid"),
        ("sbm --seeds 0", "for seeds"),
        ("sbm --split public", "no split of its own"),
        ("sbm --split kfold", "public, full or random"),
        ("sbm --train-size 5000", "more than the 400 labelled nodes"),
        ("sbm --engine dgl", "for engine"),
        ("sbm --device cuda:99", "no device cuda:99"),
        ("sbm --metric rmse", "Unknown metric"),
        ("sbm --model gcn --baseline mlp", "Unknown baseline"),
        ("sbm --out file/runs", "Choose another --out"),
        ("sbm --output file/table.md", "Choose another --output"),
        ("", "Name a data set"),
        ("--suite demo --knn 3", "--knn does not go with --suite"),
        ("sbm --config suites.yaml", "--config needs --suite"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(cli, options, cause):
    Path("file").touch()
    result = cli(f"run {options}", status=2)
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    assert cause in message
    assert not result.stdout


@pytest.mark.parametrize(
    "command",
    [
        f"{QUICK} --model mlp",
        "list models",
        "list models gat",
        "list datasets",
        "list suites",
        "data show sbm",
    ],
)
def test_every_format(cli, command):
    assert isinstance(json.loads(cli(f"{command} --format json").stdout), list)
    assert list(csv.DictReader(io.StringIO(cli(f"{command} --format csv").stdout)))
    assert "\\begin{tabular}" in cli(f"{command} --format latex").stdout
    assert not cli(f"{command} --output made/table.md").stdout
    assert "|:--" in Path("made/table.md").read_text("utf-8")


def test_a_file_with_no_suite_lists_none(cli, rows):
    Path("empty.yaml").write_text("suites: {}")
    assert rows("list suites --config empty.yaml") == []
    assert "(none)" in cli("list suites --config empty.yaml").stdout
    assert "--config needs --suite" in cli("data show sbm --config empty.yaml", status=2).stderr


def test_no_command_writes_over_its_input(cli):
    Path("rows.csv").write_text("x,y\n" + "".join(f"{n / 7},{n % 2}\n" for n in range(40)))
    cli("run rows.csv --target y --model prior,logreg-l2 --folds 2 --output results/table.json")
    cli("compare results --save all.jsonl")
    before = {name: Path(name).read_bytes() for name in ("rows.csv", "all.jsonl")}
    for command in (
        "run rows.csv --target y --output rows.csv",
        "data show rows.csv --target y --output ./rows.csv",
        "check results --against all.jsonl --output all.jsonl",
        "compare all.jsonl --model prior --save all.jsonl",
        "compare results --model '' --save all.jsonl",
        "train rows.csv --target y --model prior --save model --output ./model",
    ):
        cli(command, status=2)
    cli("compare all.jsonl results --save all.jsonl")
    assert {name: Path(name).read_bytes() for name in before} == before


def test_compare_filters_packs_and_counts_a_key_once(cli, rows):
    cli(f"{QUICK} sbm:nodes=100,degree=4 --model prior,mlp,gcn")
    cli("compare results --save results/published/all.jsonl")
    assert [row["runs"] for row in rows("compare results")] == [2] * 6
    picked = rows("compare results/published --dataset sbm:nodes=100,degree=4 --model g* --baseline prior")
    assert [(row["model"], row["source"]) for row in picked] == [("prior", "all"), ("gcn", "all")]
    assert "mean rank" in cli("compare results --wide").stdout


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "list models gcn",
        "list datasets",
        "list suites",
        "data show sbm",
        "compare results",
        "check results --against results",
    ],
)
def test_light_commands_import_no_heavy_library(cli, command):
    cli("run sbm --model prior --seeds 2")
    arguments = [sys.executable, "-X", "importtime", "-m", "crfbench", *command.split()]
    result = subprocess.run(
        arguments, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in imported) == (0, True)
    assert not imported & {"torch", "torch_geometric", "sklearn", "numba", "matplotlib", "pandas"}


def test_timing_gives_each_engine_its_time_memory_and_ratio(rows):
    prior, native, pyg = rows(
        "timing sbm:nodes=200 --model prior,gcn --engine native,pyg --repeats 2 --set epochs=4"
    )
    assert [(row["engine"], row["runs"]) for row in (prior, native, pyg)] == [
        ("native", 2),
        ("native", 2),
        ("pyg", 2),
    ]
    assert native["seconds"].keys() == {"load", "fit", "predict", "epoch"}
    assert 10 < prior["peak_mb"] < native["peak_mb"] < pyg["peak_mb"]
    assert (pyg["ratio"]["engine"], pyg["ratio"]["of"], native["ratio"]) == ("native", "epoch", None)
    assert pyg["ratio"]["ci_low"] <= pyg["ratio"]["mean"] <= pyg["ratio"]["ci_high"]


def test_timing_over_sizes_fits_the_growth(rows):
    small, large = rows("timing sbm --sizes nodes=200,2000 --model prior --repeats 1")
    assert (small["dataset"], large["dataset"]) == ("sbm:nodes=200", "sbm")
    assert large["growth"]["size_ratio"] == pytest.approx(10, rel=0.05)
