"""No CRF is credited with the gain of its base predictors or its calibration."""

from pathlib import Path

import pytest

from crfbench.analysis.comparison import compare, unshared_settings
from crfbench.report.answers import answer
from crfbench.store.folder import read_records

RUN = "run gcrfbc-sample:rows=80,outputs=3 --split random --set trees=3 --set epochs=2 --set hidden=4"


def stacks(found):
    return [
        (len(row["params"]["estimators"]), row["params"]["calibrate"])
        for row in found
        if row["model"] == "stack"
    ]


def stored():
    return compare(read_records([Path("results/runs")]))[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--model stack", {(4, True)}),
        ("--model stack,gcrfbc-nb,gcrfbc-b", {(4, True)}),
        ("--model stack,gcrfbc-joint", {(6, "label")}),
        ("--model stack,gcrfbc-joint --set stack.calibrate=false", {(6, False)}),
    ],
)
def test_stack_follows_the_models_beside_it_but_the_user_first(rows, options, expected):
    assert stacks(rows(f"{RUN} {options}")) == list(expected)


def test_a_sweep_tunes_a_stack_for_each_kind_of_crf(rows):
    found = rows(RUN.replace("run", "sweep"), "--model=stack,gcrfbc-nb,gcrfbc-joint", "--grid=l2=0.1,1")
    assert sorted(stacks(found)) == [(4, True), (6, "label")]
    fields = [line for line in stored().lines if line.label.startswith("gcrfbc")]
    assert [unshared_settings(line) for line in fields if line.difference] == [[], []]


def test_a_hybrid_stack_keeps_its_own_classifier(rows):
    run = "run hybrid-sample:rows=80,outputs=3 --split random --set estimators=ridge"
    stack, _ = rows(f"{run} --model stack,gcrf-hybrid --set gcrf-hybrid.classifier=prior")
    assert stack["params"]["classifier"] == "stack"


def test_in_the_default_table_each_crf_meets_its_own_stack(cli, rows):
    assert sorted(stacks(rows(RUN))) == [(4, True), (6, "label")]
    assert cli("compare results/runs --format markdown").stdout.count("| its stack ") == 5
    fields = [line for line in stored().lines if line.label.startswith("gcrfbc")]
    assert len(fields) == 5
    for line in fields:
        assert line.difference.baseline.settings.items() <= line.row.settings.items()
    assert "Given half of each row's labels, gcrfbc-joint" in answer(stored()).reason


def test_another_stack_gives_a_warning_and_no_answer(cli):
    cli(f"{RUN} --model stack")
    cli(f"{RUN} --model gcrfbc-joint")
    assert (
        "its stack differs in estimators and calibrate"
        in cli("compare results/runs --format markdown").stdout
    )
    assert answer(stored()).word == "Untested"
