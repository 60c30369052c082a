"""Scores with a block left out, against scoring the other rows afresh; and how rows are put in blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from crfbench import metrics
from crfbench.metrics import ranking
from crfbench.metrics.blocks import Blocks, blocks_of
from crfbench.problem import INDEPENDENT, Dependence

CASES = given(seed=st.integers(0, 999), rows=st.integers(8, 60), columns=st.integers(2, 4))


def random_blocks(generator, rows):
    return Blocks(np.r_[0, 1, generator.integers(20, size=rows - 2)].astype(np.uint8))


def with_unknowns(generator, values):
    unknown = generator.random(values.shape) < 0.2
    unknown[:, 0] = False
    return np.where(unknown, np.nan, values)


def assert_matches_rescoring(scores, blocks, rescore, but=()):
    for replicate, kept in enumerate([blocks.of_row >= 0, *(blocks.of_row != block for block in range(20))]):
        expected = rescore(kept).values
        for name in scores.replicates.keys() - set(but):
            value = np.nan if expected[name] is None else expected[name]
            assert scores.replicates[name][replicate] == pytest.approx(value, nan_ok=True, abs=1e-9), name


@CASES
def test_classes(seed, rows, columns):
    generator = np.random.default_rng(seed)
    labels, counts = generator.integers(columns, size=rows), generator.integers(1, 4, (rows, columns))
    chances, blocks = counts / counts.sum(axis=1, keepdims=True), random_blocks(generator, rows)
    scores = metrics.classification(labels, chances, 0, blocks)
    assert_matches_rescoring(
        scores, blocks, lambda kept: metrics.classification(labels[kept], chances[kept], 0)
    )


@CASES
def test_labels(seed, rows, columns):
    generator = np.random.default_rng(seed)
    chances, blocks = generator.random((rows, columns)).round(1), random_blocks(generator, rows)
    labels = with_unknowns(generator, generator.random((rows, columns)) < 0.2)
    scores = metrics.multilabel(labels, chances, blocks=blocks)
    assert_matches_rescoring(
        scores, blocks, lambda kept: metrics.multilabel(labels[kept], chances[kept]), but=["auc_conditional"]
    )
    for block in range(0, 20, 5):  # The masks follow the shape, so here the block's labels become unknown.
        others = np.where((blocks.of_row == block)[:, None], np.nan, labels)
        expected = metrics.multilabel(others, chances).replicates["auc_conditional"][0]
        assert scores.replicates["auc_conditional"][1 + block] == pytest.approx(expected, nan_ok=True)


@CASES
def test_numbers_and_nulls(seed, rows, columns):
    generator = np.random.default_rng(seed)
    shape, blocks = (rows, columns), random_blocks(generator, rows)
    targets = with_unknowns(generator, generator.choice([0, 0, 0, 0.1, 0.7], shape))
    predicted, extra = generator.normal(size=shape), generator.random(shape).round(1)
    for score in (metrics.regression, metrics.hybrid):
        assert_matches_rescoring(
            score(targets, predicted, extra, blocks),
            blocks,
            lambda kept, score=score: score(targets[kept], predicted[kept], extra[kept]),
        )


def test_r2_keeps_its_digits_far_from_zero():
    generator = np.random.default_rng(0)
    targets, blocks = generator.normal(1e9, 1, (100, 1)), random_blocks(generator, 100)
    predicted, kept = targets + generator.normal(0, 0.5, (100, 1)), blocks.of_row != 0
    found = metrics.regression(targets, predicted, blocks=blocks).replicates["r2_macro"][1]
    assert found == pytest.approx(reference.r2_score(targets[kept], predicted[kept]))


def test_a_table_wider_than_one_pass_has_each_columns_auc():
    generator = np.random.default_rng(0)
    scores, positive = generator.random((400, 200)).round(2), generator.random((400, 200)) < 0.3
    blocks = random_blocks(generator, 400)
    kept = blocks.of_row != 3
    found = ranking.auc(positive, scores, np.ones_like(positive), blocks)[4]
    assert found == pytest.approx(reference.roc_auc_score(positive[kept], scores[kept], average=None))


def test_with_two_classes_the_metrics_are_of_the_positive_one():
    generator = np.random.default_rng(0)
    is_fraud = generator.random(500) < 0.1
    chance = np.clip(0.3 + 0.1 * is_fraud + generator.normal(0, 0.1, 500), 0.2, 0.8)
    scores = metrics.classification(1 - is_fraud, np.column_stack([chance, 1 - chance]), positive=0).values
    assert scores["average_precision"] == pytest.approx(reference.average_precision_score(is_fraud, chance))
    assert scores["auc"] == pytest.approx(reference.roc_auc_score(is_fraud, chance))


def test_binary_calibration_error_is_of_the_positive_probability():
    """Both halves are right 70% of the time at a confidence of 0.7, in sum, though each is off by 0.2."""
    labels = np.r_[[1] * 9, 0, [1] * 5, [0] * 5]
    chance = np.repeat([0.7, 0.3], 10)
    assert metrics.classification(labels, np.column_stack([1 - chance, chance])).values[
        "ece"
    ] == pytest.approx(0.2)


def test_a_row_is_in_the_same_block_in_every_split():
    everywhere = blocks_of(np.arange(1000), INDEPENDENT, 1000).of_row
    some = np.random.default_rng(0).permutation(1000)[:100]
    assert np.bincount(everywhere).tolist() == [50] * 20
    assert blocks_of(some, INDEPENDENT, 1000).of_row.tolist() == everywhere[some].tolist()


@pytest.mark.parametrize(("groups", "blocks"), [(7, 7), (100, 20)])
def test_a_block_holds_whole_groups(groups, blocks):
    of_row = np.random.default_rng(0).permutation(np.arange(500) % groups)
    found = blocks_of(np.arange(500), Dependence(of_row), 500).of_row
    assert len(set(zip(of_row, found, strict=True))) == groups
    assert len(set(found)) == blocks


def test_blocks_are_contiguous_in_time_and_keep_equal_times_together():
    steps = np.random.default_rng(0).permutation(np.arange(600) // 3)
    found = blocks_of(np.arange(600), Dependence(steps=steps), 600).of_row
    assert found.tolist() == (steps // 10).tolist()


def test_with_time_a_group_stands_at_its_first_time():
    dependence = Dependence(groups=np.array([0, 1, 2, 0, 3, 1]), steps=np.array([5, 6, 6, 7, 8, 9]))
    assert blocks_of(np.arange(6), dependence, 6).of_row.tolist() == [0, 1, 1, 0, 2, 1]


def test_rows_of_one_time_are_divided_as_if_they_had_none():
    groups = np.arange(400) // 4
    last_year = np.arange(200, 400)
    found = blocks_of(last_year, Dependence(groups, steps=np.arange(400) // 200), 400)
    assert found.of_row.tolist() == blocks_of(last_year, Dependence(groups), 400).of_row.tolist()
    assert not found.in_time


def test_a_long_column_with_ties_and_uncounted_cells_is_scored_alone():
    generator = np.random.default_rng(0)
    scores = generator.random((20_000, 2)).round(2)
    positive = generator.random(scores.shape) < scores
    counted = generator.random(scores.shape) < 0.5
    blocks = random_blocks(generator, len(scores))
    kept = counted[:, 1] & (blocks.of_row != 3)
    found = ranking.auc(positive, scores, counted, blocks)[4, 1]
    assert found == pytest.approx(reference.roc_auc_score(positive[kept, 1], scores[kept, 1]))
