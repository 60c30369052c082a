"""Base predictors' scores, kept from one command to the next."""

import os
from pathlib import Path

import numpy as np
import pytest

from crfbench.baselines.predictor import Predictor
from crfbench.store.scores import ScoreCache

LABELS = "gcrfbc-sample:rows=80,outputs=3 --split random --set estimators=logreg-l2+rf --set trees=3"
LABELS += " --set calibrate=false"  # whose time would be measured afresh
HYBRID = "hybrid-sample:rows=80,outputs=3 --split random --set estimators=ridge --set classifier=logreg-l2"


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], Predictor.fit
    monkeypatch.setattr(Predictor, "fit", lambda self, *data: calls.append(self) or fit(self, *data))
    return calls


def cached():
    return list(Path("results/runs/cache").iterdir())


@pytest.mark.parametrize(
    ("data", "model"), [(LABELS, "gcrfbc-nb"), (HYBRID, "gcrf")], ids=["labels", "hybrid"]
)
def test_one_more_model_refits_nothing_and_scores_the_same(rows, fits, data, model):
    (first,) = rows(f"run {data} --model stack")
    fits.clear()
    (second,) = rows(f"run {data} --model {model}")
    assert not fits
    assert second["seconds"]["base"] == first["seconds"]["base"] > 0
    (forced,) = rows(f"run {data} --model {model} --force")
    assert fits
    assert (forced["metrics"], forced["learned"]) == (second["metrics"], second["learned"])


@pytest.mark.parametrize(
    "change", ["--first-seed 1", "--train-size 0.7", "--set min_leaf=5", "--set inner_folds=2", "--threads 2"]
)
def test_whatever_changes_the_scores_is_fitted_again(rows, fits, change):
    rows(f"run {LABELS} --model stack")
    fits.clear()
    (warm,) = rows(f"run {LABELS} --model gcrfbc-nb {change}")
    assert fits
    assert warm["metrics"] == rows(f"run {LABELS} --model gcrfbc-nb {change} --out cold")[0]["metrics"]


def test_edited_code_is_fitted_again(rows, fits, monkeypatch):
    rows(f"run {LABELS} --model stack")
    fits.clear()
    monkeypatch.setattr("crfbench.engine.jobs.code_hash", lambda task: "edited")
    rows(f"run {LABELS} --model stack")
    assert fits


def test_a_damaged_or_unwritable_cache_costs_only_time(rows, fits):
    (sound,) = rows(f"run {LABELS} --model gcrfbc-nb --out sound")
    rows(f"run {LABELS} --model stack")
    (file,) = cached()
    file.write_bytes(file.read_bytes()[:-3] + b"bad")
    fits.clear()
    assert rows(f"run {LABELS} --model gcrfbc-nb")[0]["metrics"] == sound["metrics"]
    assert fits
    Path("blocked").mkdir()
    Path("blocked/cache").write_text("a file")
    assert rows(f"run {LABELS} --model gcrfbc-nb --out blocked")[0]["metrics"] == sound["metrics"]


def test_the_files_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr("crfbench.store.scores.MAX_BYTES", 2500)
    cache, scores = ScoreCache(tmp_path / "cache"), {"part": (np.arange(100.0), 1.5)}
    for age, key in enumerate("ab"):
        cache.save(key, scores)
        os.utime(tmp_path / f"cache/{key}.scores", (age, age))
    assert cache.load("a")["part"][1] == 1.5
    cache.save("c", scores)
    cache.save("too large", {"part": (np.arange(1000.0), 1.5)})
    assert [bool(cache.load(key)) for key in ("a", "b", "c", "too large")] == [True, False, True, False]
