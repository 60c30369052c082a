from pathlib import Path

import pytest

from crfbench.store.folder import pack_records, read_records

BASE = [0.80, 0.81, 0.79, 0.80]
CHECK = "check new.jsonl --against base.jsonl"


@pytest.fixture
def series(make_record):
    return lambda values=BASE, **changes: [
        make_record(v, seed=seed, **changes) for seed, v in enumerate(values)
    ]


@pytest.fixture
def windows(make_record):
    """The first of six folds in time."""
    split = {"split": "time", "split_options": {"folds": 6, "gap": 0}}
    return lambda values: [
        make_record(value, fold=fold, split_hash=f"window {fold}", **split)
        for fold, value in enumerate(values)
    ]


@pytest.fixture
def gate(rows, series):
    def call(new, *options, base=None, status):
        pack_records(base or series(), Path("base.jsonl"))
        pack_records(new, Path("new.jsonl"))
        return [finding["status"] for finding in rows(CHECK, *options, status=status)]

    return call


def test_equal_better_and_new_rows_pass(gate, series):
    assert gate(series(code="edited") + series(model="gat"), status=0) == ["ok", "new"]
    assert gate(series([0.9] * 6), status=0) == ["ok"]
    assert gate(series([value - 0.01 for value in BASE]), status=0) == ["ok"]


def test_a_drop_fails_however_wide_the_new_spread(gate, series):
    assert gate(series([0.99, 0.55, 0.99, 0.55]), status=1) == ["regressed"]
    assert gate(series([0.77] * 4 + [1.0] * 4), status=1) == ["regressed"]


def test_a_drop_within_the_baselines_noise_or_the_tolerance_passes(gate, series):
    assert gate(series([0.77] * 4), base=series([0.75, 0.85, 0.75, 0.85]), status=0) == ["ok"]
    assert gate(series([0.77] * 4), "--tolerance", "accuracy=0.05", status=0) == ["ok"]


def test_a_stated_tolerance_binds_whatever_the_noise(gate, series):
    noisy = series([0.75, 0.85, 0.75, 0.85])
    assert gate(series([0.77] * 4), "--tolerance", "accuracy=0.01", base=noisy, status=1) == ["regressed"]


def test_a_drop_in_every_seed_is_no_noise(gate, series):
    noisy = [0.75, 0.85, 0.75, 0.85]
    assert gate(series([value - 0.03 for value in noisy]), base=series(noisy), status=1) == ["regressed"]


def test_the_spread_between_time_windows_excuses_nothing(gate, windows):
    base = windows([0.3, 0.9, 0.5, 0.8, 0.4, 0.7])
    assert gate(windows([0.3, 0.7, 0.5, 0.8, 0.4, 0.7]), base=base, status=1) == ["regressed"]
    assert gate(windows([0.3, 0.87, 0.5, 0.8, 0.4, 0.7]), base=base, status=0) == ["ok"]


def test_with_two_classes_auc_is_gated(gate, series):
    base, new = (series(metrics={"accuracy": 0.8, "auc": value}) for value in (0.83, 0.73))
    assert gate(new, base=base, status=1) == ["regressed"]


def test_a_row_that_lacks_folds_is_incomplete_on_either_side(gate, series, windows):
    whole = windows([0.8] * 6)
    assert gate(whole[:2], base=whole, status=3) == ["incomplete"]
    assert gate(whole, base=whole[:2], status=3) == ["incomplete"]
    assert gate(series() + whole[:2], status=3) == ["ok", "incomplete"]
    gate(whole, "--update", base=whole[:2], status=0)
    assert len(read_records([Path("base.jsonl")])) == 6


def test_update_never_shrinks_the_baseline_unless_it_is_deleted(gate, cli, series, windows):
    base = series() + series(model="gat")
    for new in (base + windows([0.8] * 2), base[:-1], series(data_hash="other")[:3] + base[4:], series()):
        gate(new, "--update", base=base, status=3)
        assert len(read_records([Path("base.jsonl")])) == 8
    assert "delete base.jsonl" in cli(CHECK, "--update", status=3).stderr
    Path("base.jsonl").unlink()
    cli(CHECK, "--update")
    assert len(read_records([Path("base.jsonl")])) == 4


@pytest.mark.parametrize(("loss", "status"), [(0.5, 0), (1.5, 1)])
def test_each_metric_is_judged_in_its_own_direction(gate, series, loss, status):
    base, new = (series(metrics={"accuracy": 0.8, "log_loss": value}) for value in (1.0, loss))
    gate(new, "--tolerance", "log_loss=0.1", base=base, status=status)


def test_what_cannot_be_measured_never_passes(gate, series):
    assert gate(series()[:3] + series(error="No.")[3:], status=3) == ["failed"]
    assert gate(series() + series(model="gat", error="No."), status=3) == ["ok", "failed"]
    assert gate(series()[:3], status=3) == ["missing"]
    assert gate(series(model="gat"), status=3) == ["missing", "new"]
    assert gate(series(split="full"), status=3) == ["missing", "new"]
    assert gate(series(split_hash="other"), status=3) == ["incomparable"]
    assert gate(series(data_hash="other"), status=3) == ["incomparable"]
    assert gate(series([None] * 4), status=3) == ["incomparable"]
    assert gate(series() + series(code="edited"), status=3) == ["ambiguous"]


def test_settings_decide_only_between_namesakes(gate, series):
    grid = series(params={"layers": 2}) + series([0.5] * 4, params={"layers": 3})
    assert gate(grid[::-1], base=grid, status=0) == ["ok", "ok"]
    assert gate(grid[:4], base=grid, status=3) == ["ok", "missing"]


def test_an_empty_folder_or_a_nan_exits_3(cli, series):
    pack_records(series(), Path("base.jsonl"))
    Path("empty").mkdir()
    assert "no records" in cli("check empty --against base.jsonl", status=3).stderr
    Path("new.jsonl").write_text(Path("base.jsonl").read_text().replace("0.81", "NaN"))
    assert "line 2" in cli(CHECK, status=3).stderr


def test_the_baseline_cannot_stand_in_for_the_new_runs(cli, series):
    pack_records(series(), Path("results/base.jsonl"))
    assert "baseline itself" in cli("check results --against results/base.jsonl", status=2).stderr


def test_update_rewrites_the_baseline_but_never_with_a_failure(gate, cli, series):
    assert gate(series([0.5] * 4), "--update", status=0) == ["regressed"]
    cli(CHECK)
    gate(series(error="No."), "--update", status=3)
    assert "No." not in Path("base.jsonl").read_text()


def test_a_model_that_was_really_made_worse_fails_and_the_change_shows(cli):
    run = "run sbm:nodes=300 --model gcn --seeds 3"
    cli(f"{run} --out good")
    cli("check good --against base.jsonl --update")
    cli(f"{run} --out same")
    cli("check same --against base.jsonl")
    cli(f"{run} --out bad --set epochs=2")
    printed = cli("check bad --against base.jsonl --format markdown", status=1).stdout
    assert "| regressed" in printed
    assert "epochs: " in printed


def test_compare_marks_a_row_that_lacks_folds_but_train_does_not(cli, rows, windows):
    for done, mark in ((2, "2 of 6 folds"), (6, None)):
        pack_records(windows([0.8] * done), Path("new.jsonl"))
        assert rows("compare new.jsonl")[0]["incomplete"] == mark
        for command in ("compare new.jsonl", "compare new.jsonl --wide"):
            assert ("(incomplete)" in cli(command).stdout) == bool(mark)
    assert rows("train gcrf-sample:rows=60 --model mean --save m")[0]["incomplete"] is None
    assert rows("eval m")[0]["incomplete"] is None
