"""Simulations through the real scorer, records and `compare`: how often a verdict is false, and how often found."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit

from crfbench.analysis.comparison import compare
from crfbench.baselines.folds import Fold, hold_out, make_folds
from crfbench.engine.execute import scored
from crfbench.problem import INDEPENDENT, Dependence, Graph, Partition, Prediction, Table
from crfbench.schema import Schema

ROWS = 200
MODELS = ("base", "rival")
NO_COLUMNS = Schema.model_construct(positive=None)


@dataclass
class Canned:
    values: np.ndarray

    def predict(self, data, rows):
        return Prediction(self.values[rows])


def graph_of(labels):
    nodes = len(labels)
    return Graph(
        "g", np.zeros((nodes, 1)), sparse.csr_array((nodes, nodes)), labels, ("a", "b"), schema=NO_COLUMNS
    )


def table_of(targets):
    return Table("t", "regression", np.zeros((len(targets), 1)), targets, ("x",), ("y",), schema=NO_COLUMNS)


def probabilities(logits):
    return np.column_stack([expit(-logits), expit(logits)])


@pytest.fixture(scope="module")
def score(make_record):
    def record_of(data, values, rows, dependence=INDEPENDENT, **fields):
        partition = Partition(rows.train, rows.train[:0], rows.test)
        outcome = scored(Canned(values), data, rows.test, dependence)
        return make_record(
            task=data.task, split_hash=partition.hash, sizes=partition.sizes, **outcome, **fields
        )

    return record_of


def fixed_split(score, generator, seeds, gain=0.0, seed_effect=0.0, group_size=1, positives=0.5):
    """Each model has its own luck with each row or group, which no seed changes."""
    groups = np.arange(ROWS) // group_size
    labels = (generator.random(ROWS) < positives).astype(int)[groups]
    graph, rows = graph_of(labels), Fold(np.arange(40), np.arange(40, ROWS))
    for model, skill in zip(MODELS, (0.5, 0.5 + gain), strict=True):
        luck = generator.normal(size=ROWS)[groups]
        for seed in range(seeds):
            signal = (2 * labels - 1) * generator.normal(skill, seed_effect)
            values = probabilities(signal + luck + generator.normal(0, 0.5, ROWS))
            yield score(graph, values, rows, Dependence(groups), model=model, seed=seed)


def resampled(score, generator, folds=0, draws=0, gain=0.0):
    """Two nearest-mean classifiers, really trained on each split, each with ten features of its own."""
    labels = generator.integers(2, size=ROWS)
    graph, signs = graph_of(labels), 2 * labels - 1
    splits = [
        (hold_out(np.arange(ROWS), 160, seed, INDEPENDENT), {"split": "random", "seed": seed})
        for seed in range(draws)
    ]
    if folds:
        made = make_folds(signs[:, None], folds, 0, stratify=False, dependence=INDEPENDENT)
        splits = [(rows, {"split": "kfold", "fold": fold}) for fold, rows in enumerate(made)]
    for model, signal in zip(MODELS, (0.1, 0.1 + gain), strict=True):
        features = generator.normal(size=(ROWS, 10)) + signal * signs[:, None]
        for rows, fields in splits:
            direction = signs[rows.train] @ features[rows.train] / len(rows.train)
            yield score(graph, probabilities(features @ direction), rows, model=model, **fields)


def in_time(score, generator, windows, seeds=1, memory=None, gain=0.0):
    """Regressions of one random walk on others; or, with a `memory`, errors that are autocorrelated by that."""
    steps = np.arange(3 * ROWS)
    dependence, noise = Dependence(steps=steps), generator.normal(size=(len(steps), 1))
    targets = noise.cumsum(axis=0) if memory is None else noise
    table, splits = table_of(targets), make_folds(targets, windows, 0, stratify=False, dependence=dependence)
    for model, scale in zip(MODELS, (1, 1 - gain), strict=True):
        shocks = generator.normal(size=(len(steps), 3))
        features = np.column_stack([np.ones(len(steps)), shocks.cumsum(axis=0)])
        for fold, rows in enumerate(splits):
            if memory is None:
                values = features @ np.linalg.lstsq(features[rows.train], targets[rows.train])[0]
            else:
                values = targets + scale * lfilter([1], [1, -memory], shocks[:, :1], axis=0)
            for seed in range(seeds):
                jittered = values + generator.normal(0, 0.1, values.shape)
                yield score(
                    table, jittered, rows, dependence, model=model, split="time", seed=seed, fold=fold
                )


def one_time(score, generator, seeds=1, group_size=1, windows=1, period_effect=0.0, gain=0.0):
    """Each window tests the rows of one time. Errors are shared within a group, and vary in size by period."""
    steps = np.repeat(np.arange(windows + 1), ROWS)
    groups = np.arange(len(steps)) // group_size
    dependence = Dependence(groups, steps)
    targets = generator.normal(size=(len(steps), 1))
    table = table_of(targets)
    for model, scale in zip(MODELS, (1, 1 - gain), strict=True):
        scale_of_period = scale * np.exp(generator.normal(0, period_effect, windows + 1))
        errors = scale_of_period[steps] * generator.normal(size=len(steps))[groups]
        for fold in range(windows):
            rows = Fold(np.flatnonzero(steps <= fold), np.flatnonzero(steps == fold + 1))
            for seed in range(seeds):
                values = targets + errors[:, None] + generator.normal(0, 0.1, targets.shape)
                yield score(table, values, rows, dependence, model=model, split="time", seed=seed, fold=fold)


def verdict(records, metric=None):
    (block,) = compare(records, [metric] if metric else [], baseline="base")
    (difference,) = (line.difference for line in block.lines if line.row.first.model == "rival")
    return difference.verdict if difference else ""


def trials(score, design, count):
    generator = np.random.default_rng(0)
    return [list(design(score, generator)) for _ in range(count)]


NO_DIFFERENCE = {
    "1 seed": (partial(fixed_split, seeds=1), 1000),
    "10 seeds": (partial(fixed_split, seeds=10, seed_effect=0.1), 200),
    "60 seeds": (partial(fixed_split, seeds=60), 100),
    "a rare class": (partial(fixed_split, seeds=1, positives=0.05), 500),
    "groups": (partial(fixed_split, seeds=1, group_size=10), 500),
    "2 folds": (partial(resampled, folds=2), 200),
    "10 folds": (partial(resampled, folds=10), 100),
    "5 redrawn splits": (partial(resampled, draws=5), 200),
    "windows, 1 seed": (partial(in_time, windows=5), 100),
    "windows, 10 seeds": (partial(in_time, windows=5, seeds=10), 60),
    "2 windows, slow errors": (partial(in_time, windows=2, memory=0.98), 200),
    "1 window": (partial(in_time, windows=1), 400),
    "1 window, slow errors": (partial(in_time, windows=1, memory=0.98), 400),
    "1 time": (one_time, 400),
    "1 time, groups, 5 seeds": (partial(one_time, group_size=10, seeds=5), 200),
    "3 windows of 1 time": (partial(one_time, windows=3, period_effect=0.2), 200),
}


@pytest.mark.parametrize("case", NO_DIFFERENCE)
def test_with_no_true_difference_at_most_7_percent_of_verdicts_are_false(score, case):
    design, count = NO_DIFFERENCE[case]
    false_verdicts = sum(bool(verdict(records)) for records in trials(score, design, count))
    assert false_verdicts <= 0.07 * count


def test_without_the_jackknife_most_verdicts_over_many_seeds_would_be_false(score):
    older = [
        [record.changed(jackknife=None) for record in records]
        for records in trials(score, partial(fixed_split, seeds=20), 20)
    ]
    assert sum(bool(verdict(records)) for records in older) > 10


@pytest.mark.parametrize(
    "design",
    [
        partial(fixed_split, seeds=1, gain=0.7),
        partial(fixed_split, seeds=5, gain=0.6, seed_effect=0.1),
        partial(resampled, folds=5, gain=0.25),
        partial(resampled, draws=5, gain=0.25),
        partial(in_time, windows=5, memory=0, gain=0.4),
        partial(in_time, windows=1, memory=0, gain=0.4),
        partial(one_time, gain=0.4),
    ],
)
def test_a_true_difference_is_found_four_times_in_five(score, design):
    assert sum(verdict(records) == "better" for records in trials(score, design, 50)) >= 40


def test_the_interval_of_one_run_covers_the_accuracy_on_all_such_rows(score):
    generator = np.random.default_rng(0)
    graph, rows = graph_of(np.ones(ROWS, int)), Fold(np.arange(40), np.arange(40, ROWS))
    covered = 0
    for _ in range(400):
        is_right = generator.random(ROWS) < 0.7
        (block,) = compare([score(graph, probabilities(is_right - 0.5), rows)])
        accuracy = block.lines[0].row.metrics["accuracy"]
        covered += accuracy.ci_low < 0.7 < accuracy.ci_high
    assert 0.93 * 400 <= covered <= 0.98 * 400


@pytest.mark.parametrize("is_older", [False, True])
def test_copies_of_a_window_count_once(score, is_older):
    once = list(in_time(score, np.random.default_rng(0), windows=5))
    once = [record.changed(jackknife=None) if is_older else record for record in once]
    copies = [record.changed(seed=seed) for record in once for seed in range(10 if record.fold else 3)]
    few, many = (compare(records, baseline="base")[0].lines[1] for records in (once, copies))
    assert many.difference.p_value == pytest.approx(few.difference.p_value)
    assert many.row.metrics["r2_macro"].ci_low == pytest.approx(few.row.metrics["r2_macro"].ci_low)
    assert (few.row.varied, many.row.varied) == ("folds", "folds, each averaged over its seeds")


def test_redrawn_splits_never_say_more_than_all_the_rows_could(score):
    generator = np.random.default_rng(0)
    graph, is_right = graph_of(np.ones(ROWS, int)), generator.random(ROWS) < 0.5
    splits = [hold_out(np.arange(ROWS), 100, seed, INDEPENDENT) for seed in range(50)]
    records = [
        score(graph, probabilities(is_right - 0.5), rows, seed=seed) for seed, rows in enumerate(splits)
    ]
    alike = [record.changed(metrics={"accuracy": 0.5}) for record in records]
    error = compare(alike)[0].lines[0].row.metrics["accuracy"].standard_error
    assert error == pytest.approx(np.sqrt(0.25 / ROWS), rel=0.35)


def test_a_test_set_of_one_time_and_one_group_gets_no_verdict_from_more_seeds(score):
    generator = np.random.default_rng(0)
    table, rows = table_of(generator.normal(size=(ROWS, 1))), Fold(np.arange(100), np.arange(100, ROWS))
    dependence = Dependence(groups=np.arange(ROWS) // 100, steps=np.arange(ROWS) // 100)
    records = [
        score(table, generator.normal(offset, 0.01, (ROWS, 1)), rows, dependence, model=model, seed=seed)
        for model, offset in zip(MODELS, (0, 1), strict=True)
        for seed in range(5)
    ]
    difference = compare(records, baseline="base")[0].lines[1].difference
    assert (difference.p_value, difference.verdict, difference.coverage) == (None, "", "nothing")
