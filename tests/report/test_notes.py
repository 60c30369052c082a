"""What travels with a score: the notes of its data, its headline, and what its test covers."""

import json

import numpy as np
import pandas as pd
import pytest

import crfbench
from crfbench.analysis.comparison import compare
from crfbench.report.formats import render
from crfbench.report.page import make_page
from crfbench.report.results import results_document
from crfbench.report.trials import trials_document

NOTE = "A feature nearly repeats the target."
JACKKNIFE = {"blocks": 20, "shifts": {"accuracy": [0.001, -0.001] * 10}}


@pytest.fixture
def pair(make_record):
    def records(seeds=3, **changes):
        return [
            make_record(accuracy + seed * step, model=model, seed=seed, **changes)
            for model, accuracy, step in (("gcn", 0.7, 0.01), ("crf-gcn-nn", 0.8, 0.02))
            for seed in range(seeds)
        ]

    return records


def shown(records, format="markdown", wide=False):
    return render(results_document(compare(records), wide), format)


def test_a_note_of_every_row_is_said_once_and_a_models_own_has_its_name(pair, make_record):
    records = pair(notes=[NOTE])
    records += [make_record(model="gat", notes=[NOTE, "It diverged."]), make_record(model="mlp", error="No.")]
    lines = shown(records).splitlines()
    assert [line for line in lines if NOTE in line] == [f"- {NOTE}"]
    assert "- gat: It diverged." in lines
    wide = shown(records + pair(dataset="other"), wide=True).splitlines()
    assert [line for line in wide if NOTE in line] == [f"- toy: {NOTE}"]


def test_a_note_of_some_splits_says_how_many(pair):
    records = [record.changed(notes=[NOTE] if record.seed else []) for record in pair()]
    assert f"- In 4 of all 6 runs: {NOTE}" in shown(records).splitlines()


def test_a_note_is_in_every_format(pair):
    records = pair(notes=[NOTE])
    assert [row["notes"] for row in json.loads(shown(records, "json"))] == [[NOTE]] * 2
    assert shown(records, "csv").count(NOTE) == 2
    assert NOTE in render(trials_document(records, []), "table")
    answers, rest = make_page(compare(records)).html().split("</ul>", 1)
    assert NOTE in answers
    assert NOTE in rest


def test_the_frame_has_the_datas_notes_and_auc_as_the_headline_of_two_classes():
    generator = np.random.default_rng(0)
    nodes = pd.DataFrame({"x": generator.normal(size=100), "kind": ["fraud"] * 20 + ["legit"] * 80})
    table = crfbench.run(nodes, "prior,lp", target="kind", knn=3, seeds=1, baseline="prior")
    assert all("'fraud'" in " ".join(notes) for notes in table.notes)
    assert table.average_precision[0] == pytest.approx(0.2)
    assert (table.headline[1], table.difference_metric[1]) == ("auc", "auc")
    assert table.difference_covers[1] == "test rows"
    assert table.difference_ci_low[1] < table.difference_mean[1] < table.difference_ci_high[1]


def test_a_wide_table_gives_each_data_set_its_own_headline(pair):
    binary = [each.changed(metrics={"accuracy": 0.5, "auc": 0.9}) for each in pair(dataset="two")]
    (table,) = results_document(compare(binary + pair()), wide=True).tables
    assert table.lines[0]["two (auc)"].startswith("0.9000")
    assert table.lines[0]["toy (accuracy)"].startswith("0.7100")


def test_older_records_keep_their_test_and_are_marked(pair):
    older, newer = pair(), pair(jackknife=JACKKNIFE)
    for records, is_marked in ((older, True), (newer, False)):
        texts = [
            shown(records),
            shown(records, wide=True),
            make_page(compare(records)).sections[0].answer.reason,
        ]
        assert ["seeds only" in text for text in texts] == [is_marked] * 3
    differences = [json.loads(shown(records, "json"))[1]["difference"] for records in (older, newer)]
    assert [(each["test"], each["covers"]) for each in differences] == [
        ("paired t", "seeds only"),
        ("jackknife t", "test rows and seeds"),
    ]


def test_a_new_row_against_an_older_one_is_marked_by_name(pair, make_record):
    records = pair()[:3] + pair(jackknife=JACKKNIFE)[3:] + [make_record(model="gat", jackknife=JACKKNIFE)]
    assert (
        "- gcn; crf-gcn-nn: Older records: intervals and tests cover seeds only."
        in shown(records).splitlines()
    )


def test_one_run_shows_its_interval(pair):
    scores = results_document(compare(pair(seeds=1, jackknife=JACKKNIFE))).tables[0]
    half_width = 2.093 * 0.001 * 20**0.5
    assert scores.lines[0]["95% interval"] == f"[{0.7 - half_width:.4f}, {0.7 + half_width:.4f}]"


@pytest.mark.parametrize("in_time", [False, True])
def test_an_interval_from_one_time_is_said_to_hold_for_that_time_only(make_record, in_time):
    jackknife = {"blocks": 20, "in_time": in_time, "shifts": {"accuracy": [0.01, -0.01] * 10}}
    (table,) = results_document(compare([make_record(split="time", jackknife=jackknife)])).tables
    note = "The test rows share one time, so intervals and tests hold for that time only."
    assert (note in table.notes) != in_time
