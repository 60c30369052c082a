import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from crfbench.analysis.comparison import compare
from crfbench.report.formats import render
from crfbench.report.listings import listing
from crfbench.report.results import results_document

AWKWARD = ["[/red]", "=1+1", "<b>", "a_b%", "a|b", "*x*", "_x_", "\\end", "&amp;"]


@pytest.fixture
def document(make_record):
    scores = {"gcn": [0.81, 0.82, 0.80], "crf-gcn-nn": [0.84, 0.851, 0.829]}
    records = [
        make_record(v, dataset="cora", model=m, seed=s)
        for m, each in scores.items()
        for s, v in enumerate(each)
    ]
    return results_document(compare(records))


def test_the_table(document):
    lines = [re.split(r"\s{2,}", line.strip()) for line in render(document, "table").splitlines()]
    assert lines[2] == [
        "model",
        "accuracy",
        "95% interval",
        "runs",
        "published",
        "fit (s)",
        "against",
        "difference",
        "p",
        "verdict",
    ]
    assert lines[5] == [
        "crf-gcn-nn", "0.8400 ± 0.0110", "[0.8127, 0.8673]", "3", "0.825", "1.00",
        "gcn", "+0.0300 [+0.0275, +0.0325]", "<0.001", "better"
    ]  # fmt: skip


def test_a_narrow_terminal_folds_the_table_and_cuts_no_number(document):
    narrow, wide = render(document, "table", 80), render(document, "table")
    assert max(map(len, narrow.splitlines())) <= 80 < max(map(len, wide.splitlines()))
    assert sorted(re.findall(r"\d+\.\d+", narrow)) == sorted(re.findall(r"\d+\.\d+", wide))


@pytest.mark.parametrize("width", [80, 120, None])
def test_a_wide_table_folds_into_the_headline_its_test_and_the_other_metrics(make_record, width):
    metrics = ("auc_macro", "auc_micro", "auc_conditional", "hamming_accuracy")
    records = [
        make_record(
            task="multilabel", model=model, seed=seed, metrics=dict.fromkeys(metrics, score + seed / 99)
        )
        for model, score in (("stack", 0.7), ("gcrfbc-nb", 0.8))
        for seed in range(8)
    ]
    text = render(results_document(compare(records)), "table", width)
    assert [re.split(r"\s{2,}", line) for line in text.splitlines() if line.startswith("model")] == [
        ["model", "auc_macro", "95% interval", "runs", "fit (s)"],
        ["model", "against", "difference in auc_macro", "p", "verdict"],
        ["model", "auc_micro", "auc_conditional", "hamming_accuracy"],
    ]


def test_users_text_stays_text():
    document = listing("names", [{"name": name, "change": -1} for name in [*AWKWARD, "\x1b[31m", "α\n"]])
    plain = render(document, "table")
    assert all(name in plain for name in AWKWARD)
    assert "\x1b" not in plain

    tokens = MarkdownIt("commonmark").enable("table").parse(render(document, "markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert set(AWKWARD) <= {cell[0].content for cell in cells if len(cell) == 1 and cell[0].type == "text"}

    latex = render(document, "latex")
    assert latex.isascii()
    assert all(
        text in latex
        for text in (r"{[}/red{]}", r"a\_b\%", r"\textless{}b", r"\textbackslash{}end", r"\&amp;")
    )

    assert list(csv.reader(io.StringIO(render(document, "csv"))))[2] == ["'=1+1", "-1"]
