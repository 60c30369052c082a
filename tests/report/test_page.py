import html
import re
import subprocess
import sys
from pathlib import Path

import pytest

from crfbench.analysis.comparison import compare
from crfbench.report.answers import answer
from crfbench.report.page import leading_number, make_page, provenance_tables
from crfbench.report.results import score_table
from crfbench.store.folder import pack_records

NOISE = (0.0, 0.001, -0.001, 0.002, -0.002)


@pytest.fixture
def runs(make_record):
    """Five seeds of a model. Those of `gcn` score exactly 0.8."""

    def make(model="gcn", gain=0.0, noise=0.0, metric="accuracy", **changes):
        return [
            make_record(model=model, seed=seed, metrics={metric: 0.8 + gain + noise * step}, **changes)
            for seed, step in enumerate(NOISE)
        ]

    return make


@pytest.fixture
def report(cli):
    def call(records, *options):
        pack_records(records, Path("runs.jsonl"))
        assert not cli("report runs.jsonl --output report.html", *options).stdout
        return Path("report.html").read_text("utf-8")

    return call


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page))


@pytest.mark.parametrize(
    ("model", "gain", "word"),
    [
        ("crf-gcn-nn", 0.05, "Yes"),
        ("crf-gcn-nn", -0.05, "No"),
        ("crf-gcn-nn", 0.0001, "Unclear"),
        ("appnp", 0.05, "Untested"),
    ],
)
def test_the_answer_follows_the_test(runs, model, gain, word):
    assert answer(*compare(runs() + runs(model, gain, 1))).word == word


def test_a_crf_that_lifts_a_weak_baseline_but_trails_a_plain_model_helps_only_partly(runs):
    found = answer(*compare(runs() + runs("mlp", -0.3, 2) + runs("crf-mlp-nn", -0.1, 1)))
    assert (found.word, "But gcn, with no CRF" in found.reason) == ("Partly", True)


def test_the_answer_prefers_a_supported_gain_and_gives_its_cost(runs):
    records = runs() + runs("crf-gcn-nn", 0.02, 1, seconds={"fit": 2.5}) + runs("crf-gcn-gaussian", 0.05, 70)
    reason = answer(*compare(records)).reason
    assert reason.startswith(
        "crf-gcn-nn changes accuracy by +0.0200 against gcn (95% interval +0.0180 to +0.0220"
    )
    assert "2.50× as long" in reason
    assert "1 better, 0 worse, 1 with no verdict" in reason


def test_the_best_loss_is_the_lowest(runs):
    gains = {"gcn": 0, "crf-gcn-nn": -0.1, "crf-gcn-gaussian": -0.2}
    records = [record for model, gain in gains.items() for record in runs(model, gain, metric="log_loss")]
    assert answer(*compare(records, ["log_loss"])).reason.startswith(
        "crf-gcn-gaussian changes log_loss by -0.2"
    )


def test_beating_another_crf_is_no_answer(runs):
    records = runs("crf-gcn-nn") + runs("crf-gcn-gaussian", 0.05, 1)
    assert answer(*compare(records, baseline="crf-gcn-nn")).word == "Untested"


def test_the_page_has_the_table_of_compare_and_fetches_nothing(runs, report):
    records = runs() + runs("crf-gcn-nn", 0.05, 1)
    page = report(records)
    table = score_table(*compare(records))
    for expected in [*table.columns, *table.lines[1].values(), *table.notes]:
        assert expected in text_of(page)
    assert '<td data-number="0.8500">' in page
    assert len(re.findall(r'<img alt="[^"]+" src="data:image/svg', page)) == 2
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|@import', page)
    assert "Summary" not in page
    assert "Failed" not in page
    assert report(records) == page


def test_failed_runs_come_before_the_tables(runs, make_record, report):
    page = report([*runs(), make_record(seed=5, error="Out of memory.")])
    assert ">1 failed.<" in page
    assert page.index("Out of memory.") < page.index("0.8000")
    assert '<tr class="failed">' in page


def test_several_data_sets_get_a_summary_and_can_be_filtered(runs, report):
    records = runs(dataset="first") + runs(dataset="second")
    assert "<h2>Summary</h2>" in report(records)
    assert "second" not in report(records, "--dataset", "first")


def test_users_text_stays_text(make_record):
    name = '</script><b>"[/red] {{ 1 }} a_b%\x1b'
    records = [make_record(dataset=name, model=name, hardware=name), make_record(dataset=name, notes=[name])]
    page = make_page(compare([*records, make_record(error=name)])).html()
    assert page.count("</script>") == 1
    assert not re.search('<b>|"\\[/red]|\x1b', page)
    assert name.replace("\x1b", r"\x1b") in text_of(page)


def test_origins_give_the_seeds_and_each_machine(make_record):
    records = [make_record(seed=seed, params={"lr": 0.5}, versions={"torch": "2.6"}) for seed in (0, 1, 2)]
    records.append(records[0].model_copy(update={"seed": 7, "hardware": "another"}))
    settings, machines = provenance_tables(*compare(records))
    assert [(line["seeds"], line["settings"]) for line in settings.lines] == [("0–2, 7", "lr=0.5")]
    assert [(line["libraries"], line["hardware"]) for line in machines.lines] == [
        ("torch=2.6", "a machine"),
        ("torch=2.6", "another"),
    ]
    assert "different hardware" in machines.notes[0]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("0.8100 ± 0.0100", "0.8100"),
        ("-0.0100 [-0.0200, +0.0000]", "-0.0100"),
        ("[0.8000, 0.8200]", "0.8000"),
        ("<0.001", "0.001"),
        ("12,345", "12345"),
        ("5e-05", "5e-05"),
        ("(2 failed)", ""),
        ("3f9a1c", ""),
        ("-", ""),
    ],
)
def test_cells_sort_by_their_leading_number(cell, number):
    assert leading_number(cell) == number


def test_plots_are_exported_in_each_format(runs, report):
    report(runs() + runs("gat"), "--plots", "figures", "--plot-format", "svg,pdf")
    assert sorted(path.suffix for path in Path("figures").iterdir()) == [".pdf", ".svg"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output folder", "is a folder"),
        ("--output file/report.html", "Choose another --output"),
        ("--output runs.jsonl", "End --output with .html"),
        ("--output report.html --plots file", "Choose another --plots"),
        ("--output report.html --plots folder --plot-format sgv", "Did you mean 'svg'"),
        ("--output report.html --plot-format svg", "needs --plots"),
    ],
)
def test_a_bad_destination_is_refused_before_records_are_read(cli, options, message):
    Path("folder").mkdir()
    Path("file").touch()
    assert message in cli(f"report missing {options}", status=2).stderr


@pytest.mark.parametrize(
    ("module", "unwanted"), [("cli.app", "matplotlib"), ("report.page", "matplotlib.pyplot")]
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, crfbench.{module}; sys.exit({unwanted!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
