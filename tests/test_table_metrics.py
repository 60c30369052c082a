import numpy as np
import pytest
from sklearn import metrics as reference

from crfbench import metrics

GENERATOR = np.random.default_rng(0)
CHANCES = GENERATOR.uniform(0.05, 0.95, (60, 4)).round(1).clip(0.1, 0.9)
LABELS = (GENERATOR.random((60, 4)) < CHANCES).astype(float)
TARGETS = GENERATOR.normal([0, 5, 50], [1, 2, 10], (60, 3))
PREDICTED = TARGETS + GENERATOR.normal(size=(60, 3))


def hidden_auc(chances, revealed):
    return np.mean(
        [reference.roc_auc_score(LABELS[rows, j], chances[rows, j]) for j, rows in enumerate(~revealed.T)]
    )


def test_multilabel_scores_match_scikit_learn():
    chosen = CHANCES > 0.5
    assert metrics.multilabel(LABELS, CHANCES).values == pytest.approx(
        {
            **{
                f"auc_{way}": reference.roc_auc_score(LABELS, CHANCES, average=way)
                for way in ("macro", "micro")
            },
            "auc_conditional": np.mean(
                [hidden_auc(CHANCES, mask) for mask in metrics.revealed_halves((60, 4))]
            ),
            **{f"f1_{way}": reference.f1_score(LABELS, chosen, average=way) for way in ("macro", "micro")},
            "hamming_accuracy": 1 - reference.hamming_loss(LABELS, chosen),
            "subset_accuracy": reference.accuracy_score(LABELS, chosen),
            "log_loss": reference.log_loss(LABELS.ravel(), CHANCES.ravel()),
        }
    )


def test_a_model_is_shown_half_of_each_row_and_scored_on_the_rest():
    shown = []

    def parrot(known):
        shown.append(known)
        return np.where(np.isnan(known), 0.5, known)

    labels = np.column_stack([LABELS, 1 - LABELS[:, 0]])
    assert metrics.multilabel(labels, labels, given=parrot).values["auc_conditional"] == 0.5
    metrics.multilabel(labels, 1 - labels, given=parrot)
    np.testing.assert_array_equal(shown[:10], shown[10:])
    assert len({known.tobytes() for known in shown}) == 10
    assert (np.isnan(shown).sum(axis=2) == 3).all()


def test_known_labels_and_whole_sets_count_in_their_own_metrics_alone():
    sharper = (CHANCES + LABELS) / 2
    plain, joint = (
        metrics.multilabel(LABELS, CHANCES, *more).values
        for more in ((), (LABELS == 1, lambda known: sharper))
    )
    assert joint == plain | {"auc_conditional": 1, "subset_accuracy": 1} != plain


def test_regression_scores_match_scikit_learn():
    assert metrics.regression(TARGETS, PREDICTED).values == pytest.approx(
        {
            "r2_macro": reference.r2_score(TARGETS, PREDICTED),
            "r2_pooled": reference.r2_score(TARGETS.ravel(), PREDICTED.ravel()),
            "rmse": reference.root_mean_squared_error(TARGETS.ravel(), PREDICTED.ravel()),
        }
    )


def test_coverage_counts_the_errors_within_the_interval():
    errors = np.array([[1.9, -1.95], [2.0, np.nan], [-3.0, 0.0]])
    assert metrics.regression(errors, np.zeros((3, 2)), np.ones((3, 2))).values["coverage_95"] == 0.6


def test_hybrid_scores_match_scikit_learn():
    null = LABELS[:, :3] == 1
    targets, predicted = np.where(null, 0, TARGETS), np.where(CHANCES[:, :3] > 0.5, 0, PREDICTED)
    columns = [reference.r2_score(targets[~rows, j], predicted[~rows, j]) for j, rows in enumerate(null.T)]
    assert metrics.hybrid(targets, predicted, CHANCES[:, :3]).values == pytest.approx(
        {
            "r2_non_null": np.mean(columns),
            "r2_macro": reference.r2_score(targets, predicted),
            "r2_pooled": reference.r2_score(targets.ravel(), predicted.ravel()),
            "null_auc": reference.roc_auc_score(null.ravel(), CHANCES[:, :3].ravel()),
        }
    )


@pytest.mark.parametrize(
    ("score", "truth", "predicted"),
    [(metrics.multilabel, LABELS, CHANCES), (metrics.regression, TARGETS, PREDICTED)],
)
def test_unknown_cells_count_for_nothing(score, truth, predicted):
    padded = score(
        np.pad(truth, (0, 1), constant_values=np.nan), np.pad(predicted, (0, 1), constant_values=0.9)
    )
    expected = score(truth, predicted).values
    for name, value in padded.values.items():  # The masks of auc_conditional follow the shape.
        assert value == pytest.approx(expected[name], rel=0.03 if name == "auc_conditional" else 1e-6)
    assert set(padded.left_out.values()) == {1}


def test_a_score_that_constant_targets_leave_undefined_is_none():
    scores = metrics.multilabel(np.zeros((5, 2)), np.full((5, 2), 0.1))
    assert [scores.values[name] for name in ("auc_macro", "auc_micro", "f1_macro", "f1_micro")] == [None] * 4
    assert scores.left_out == {"auc_macro": 2, "auc_conditional": 2, "f1_macro": 2}
    assert set(metrics.hybrid(np.zeros((5, 2)), np.ones((5, 2)), np.ones((5, 2))).values.values()) == {None}
