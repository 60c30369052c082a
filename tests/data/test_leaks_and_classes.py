"""Features that give a target away, and which of two classes is positive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from crfbench.data.audit import audit_named_table
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.spec import DataSpec

GENERATOR = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": GENERATOR.normal(size=3000).round(3), "y": GENERATOR.normal(size=3000).round(3)})
KINDS = np.array(["cat", "dog", "eel"])[GENERATOR.integers(3, size=3000)]


def from_frame(frame, **options):
    return load(DataSpec(source="frame", **{"target": "y"} | options), objects={"source": frame})


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(copy=FRAME.y),
        FRAME.assign(copy=(32 - 1.8 * FRAME.y).round(3)),
        FRAME.assign(copy=FRAME.y.where(FRAME.index > 2900)),
        FRAME.assign(y=FRAME.y > 1, copy=np.where(FRAME.y > 1, "ill", "well")),
    ],
    ids=["equal", "linear and rounded", "known in few rows", "in words"],
)
def test_a_feature_that_is_the_target_is_refused_by_name(frame):
    with pytest.raises(UserError, match=r"'copy' is the target 'y'.*--ignore"):
        from_frame(frame)
    assert from_frame(frame, ignore="copy").feature_names == ("a",)


def test_a_high_correlation_alone_is_a_caution():
    (caution,) = from_frame(FRAME.assign(near=FRAME.y + FRAME.a / 100)).cautions
    assert "all but equal a target, such as 'y': 'near'" in caution
    assert not from_frame(FRAME).cautions


def test_a_copy_among_many_labels_or_of_a_very_rare_one_is_a_caution():
    labels = pd.DataFrame(GENERATOR.random((3000, 11)) < 0.02).add_prefix("y")
    assert "'word'" in from_frame(labels.assign(a=FRAME.a, word=labels.y3), target="y*").cautions[0]
    once = FRAME.index == 5
    assert "'word'" in from_frame(FRAME.assign(y=once, word=once)).cautions[-1]


@pytest.mark.parametrize(
    "copy", [np.char.upper(KINDS), pd.Series(KINDS).map({"cat": 10, "dog": 70, "eel": 20})]
)
def test_a_column_that_spells_out_the_classes_is_refused(copy):
    with pytest.raises(UserError, match="'copy' is the target 'y'"):
        from_frame(FRAME.assign(y=KINDS, copy=copy), knn=2)


def test_a_feature_that_marks_one_class_of_three_is_a_caution():
    assert "'barks'" in from_frame(FRAME.assign(y=KINDS, barks=KINDS == "dog"), knn=2).cautions[0]


def test_a_trend_and_the_long_gaps_of_a_rare_label_are_no_cause_for_caution():
    days = pd.date_range("2024-01-01", periods=3000)
    assert not from_frame(FRAME.assign(date=days, y=FRAME.y + FRAME.index)).cautions
    assert not from_frame(FRAME[:600].assign(y=FRAME.y > 1.9)).cautions


def test_constant_targets_are_named():
    assert "'y0', 'y1'" in from_frame(FRAME.assign(y0=0, y1=1), target="y*").cautions[0]


@pytest.mark.parametrize(
    ("rare", "common", "asked", "positive"),
    [
        ("fraud", "legit", (), "fraud"),
        ("spam", "ham", (), "spam"),
        ("fraud", "legit", "LEGIT", "legit"),
        ("no", "yes", (), "yes"),
        ("no", "yes", "no", "no"),
        ("0", "1", (), "1"),
        ("0", "1", "0", "0"),
        ("negative", "positive", (), "positive"),
    ],
)
def test_the_positive_class_is_the_rarer_unless_the_words_or_the_user_say_otherwise(
    rare, common, asked, positive
):
    frame = FRAME[:200].assign(y=np.where(FRAME.y[:200] > 1, rare, common))
    table, graph = from_frame(frame, positive=asked), from_frame(frame, positive=asked, knn=2)
    assert table.targets[:, 0].tolist() == (frame.y == positive).tolist()
    assert graph.classes[graph.positive] == positive
    assert f"The positive class is '{positive}'." in graph.notes
    again = load(DataSpec(source="new"), table.schema, objects={"source": frame})
    assert again.hash == table.hash


def test_a_positive_class_that_no_target_has_is_refused():
    with pytest.raises(UserError, match="--positive names 'maybe'"):
        from_frame(FRAME.assign(y=FRAME.y > 0), positive="maybe")
    with pytest.raises(UserError, match="--positive does not apply"):
        from_frame(FRAME, positive="1")


def test_a_copy_in_a_named_data_set_is_a_caution():
    table = from_frame(FRAME)
    copied = replace(table, features=table.targets)
    assert "all but equal a target" in audit_named_table(copied).cautions[0]
