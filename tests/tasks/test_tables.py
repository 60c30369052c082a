from dataclasses import replace

import numpy as np
import pytest

from crfbench.data.named.generators import LabelSample, TargetSample
from crfbench.errors import UserError
from crfbench.problem import Partition
from crfbench.spec import Runtime, SplitSpec
from crfbench.tasks import tables

PLAIN = TargetSample(rows=120, outputs=2).generate("plain")
TIMED = replace(PLAIN, times=np.arange(120.0), gap=3)
GIVEN = replace(PLAIN, given=(Partition(np.arange(80), np.arange(0), np.arange(80, 120)),))


def splits(table, seeds=(0,), **options):
    return tables.splits(table, SplitSpec(**options), seeds)


def test_each_seed_tests_every_row_once_in_its_own_shuffle():
    made = splits(PLAIN, seeds=(0, 1))
    assert [(split.name, split.seed, split.fold) for split in made[9:11]] == [
        ("kfold", 0, 9),
        ("kfold", 1, 0),
    ]
    assert sorted(np.concatenate([split.rows.test for split in made[:10]])) == list(range(120))
    assert all(sorted([*split.rows.train, *split.rows.test]) == list(range(120)) for split in made)
    assert len({split.rows.hash for split in made}) == 20
    assert made[0].rows.hash == splits(PLAIN)[0].rows.hash


@pytest.mark.parametrize("seed", range(3))
def test_folds_share_out_every_label_even_when_rows_are_sorted(seed):
    labels = np.random.default_rng(0).random((600, 5)) < [0.02, 0.04, 0.1, 0.3, 0.6]
    table = replace(
        LabelSample(rows=600, outputs=5).generate("sorted"), targets=labels[np.lexsort(labels.T)] * 1.0
    )
    tests = [split.rows.test for split in splits(table, seeds=[seed])]
    assert sorted(np.concatenate(tests)) == list(range(600))
    assert np.ptp([table.targets[rows].sum(axis=0) for rows in tests], axis=0).max() <= 1
    assert np.ptp([len(rows) for rows in tests]) <= 2


def test_rows_with_timestamps_get_expanding_windows_with_a_gap():
    made = splits(TIMED)
    assert [split.rows.test.tolist() for split in made] == np.arange(20, 120).reshape(5, 20).tolist()
    assert [split.rows.train.tolist() for split in made] == [
        list(range(end - 3)) for end in range(20, 120, 20)
    ]
    assert splits(TIMED, gap=0)[0].rows.train[-1] == 19
    assert (made[0].dependence.gap, splits(TIMED, split="kfold")[0].dependence.steps) == (3, None)


@pytest.mark.parametrize(("size", "count"), [(None, 96), (0.25, 30), (50, 50)])
def test_a_random_split_takes_a_fraction_or_a_count(size, count):
    rows = splits(PLAIN, split="random", train_size=size)[0].rows
    assert (len(rows.train), len(np.union1d(rows.train, rows.test))) == (count, 120)


@pytest.mark.parametrize("name", ["kfold", "public", "random", "time"])
def test_no_split_holds_an_unlabelled_row_and_no_inner_one_a_test_row(name):
    table = replace(GIVEN, times=TIMED.times, gap=3).revealing(np.arange(0, 120, 2))
    for split in splits(table, split=name):
        assert not (np.concatenate([split.rows.train, split.rows.test]) % 2).any()
        inner = tables.inner_partitions(table, split)
        assert len(inner) == 3
        for rows in inner:
            assert {*rows.train, *rows.test} <= set(split.rows.train)
            assert not set(rows.train) & set(rows.test)
            assert name != "time" or rows.train[-1] + 3 < rows.test[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PLAIN, {"split": "full"}, "no 'full' split"),
        (PLAIN, {"split": "public"}, "no split of its own"),
        (PLAIN, {"gap": 2}, "--gap goes with --split time, not kfold"),
        (GIVEN, {"split": "public", "folds": 3}, "--folds goes with --split kfold or time"),
        (PLAIN, {"folds": 121}, "too few for 121 folds"),
        (PLAIN, {"train_size": 120}, "takes 120 of the 120"),
        (TIMED, {"gap": 10**30}, "too few for 5 folds with a gap"),
        (TIMED, {"folds": 3, "train_size": 0.5}, "Give one of them"),
        (GIVEN, {"split": "public", "gap": 2}, "--gap needs a time"),
        (PLAIN.revealing(np.arange(0)), {}, "No row of plain is labelled"),
        (GIVEN.revealing(np.arange(80)), {"split": "public"}, "no labelled test row"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(table, options, message):
    with pytest.raises(UserError, match=message):
        splits(table, **options)


def test_a_gpu_is_refused():
    with pytest.raises(UserError, match="run on the CPU"):
        tables.check_runtime(Runtime(device="cuda"))


def test_the_command_prints_a_table_like_the_slides(cli):
    shown = cli(
        "run gcrfbc-sample:rows=80,outputs=3,features=3 --folds 2 --model stack,gcrfbc-fast",
        *("--set", "estimators=logreg-l2", "--grid", "clusterer=kmeans,gmm", "--grid", "clusters=2,3"),
        *("--format", "markdown"),
    ).stdout
    for heading in (
        "clusterer",
        "clusters",
        "macro",
        "micro",
        "base (s)",
        "alpha logreg-l2",
        "beta structure",
    ):
        assert heading in shown
