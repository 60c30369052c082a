import pytest

from crfbench.analysis.comparison import compare
from crfbench.analysis.rows import Row, RowLookup
from crfbench.data.loading import load
from crfbench.errors import UserError
from crfbench.spec import DataSpec


@pytest.fixture
def series(make_record):
    return lambda values, **changes: [make_record(v, seed=seed, **changes) for seed, v in enumerate(values)]


def lines_of(records, **options):
    return [line for block in compare(records, **options) for line in block.lines]


@pytest.mark.parametrize(
    "change",
    [
        {"params": {"lr": 1}},
        {"code": "edited"},
        {"engine": "pyg"},
        {"versions": {"torch": "9"}},
        {"split_hash": "x"},
    ],
)
def test_records_that_differ_are_never_averaged_and_the_difference_shows(series, change):
    usual = {"params": {"lr": 0.01}, "versions": {"torch": "1"}}
    first, second = lines_of(series([0.1, 0.1], **usual) + series([0.9, 0.9], **usual | change))
    assert {first.row.metrics["accuracy"].mean, second.row.metrics["accuracy"].mean} == {0.1, 0.9}
    assert first.label != second.label


@pytest.mark.parametrize(
    "change", [{"data_hash": "x"}, {"split": "full"}, {"split_hash": "x"}, {"dataset": "x"}]
)
def test_different_data_or_splits_are_never_paired(series, change):
    records = series([0.1, 0.2]) + series([0.8, 0.9], model="crf-gcn-nn", **change)
    assert [line.difference for line in lines_of(records)] == [None, None]


def test_a_crf_is_paired_with_its_own_backbone_on_common_seeds(series):
    records = (
        series([0.5, 0.6, 0.1]) + series([0.7, 0.7], model="gat") + series([0.6, 0.8], model="crf-gcn-nn")
    )
    difference = lines_of(records)[-1].difference
    assert (difference.baseline.first.model, difference.estimate.count) == ("gcn", 2)
    assert difference.estimate.mean == pytest.approx(0.15)
    assert lines_of(records, baseline="gat")[-1].difference.estimate.mean == pytest.approx(0)


def test_in_a_grid_each_row_meets_the_baseline_with_its_own_settings(series):
    records = [
        record
        for model in ("gcn", "crf-gcn-nn")
        for layers in (2, 3)
        for record in series([0.5, 0.6], model=model, params={"layers": layers})
    ]
    assert [line.difference.baseline.settings["layers"] for line in lines_of(records)[2:]] == [2, 3]


def test_a_lookup_matches_on_the_settings_that_both_rows_have(make_record):
    known = [
        {"lr": 1, "bases": ["rf"]},
        {"lr": 1.0},
        {"lr": 2},
        {"lr": 1, "bases": ["nn"]},
        {"own": {"a": [1]}},
    ]
    rows = [Row([make_record(params=params)]) for params in known]
    lookup = RowLookup(rows, lambda row: row.settings)

    def found(**params):
        return sorted(map(rows.index, lookup.matches(Row([make_record(params=params)]))))

    assert found(lr=1, bases=["rf"], more=3) == [0, 1, 4]
    assert found(lr=1, own={"a": [2]}) == [0, 1, 3]
    assert found(lr=3, own={"a": [1]}) == [4]


def test_a_row_that_matches_no_baseline_row_meets_the_default_one(series):
    models = [("gcn", 0.5), ("gcn", 0.1), ("crf-gcn-nn", 0.3)]
    records = [
        record
        for model, rate in models
        for record in series([0.5, 0.6], model=model, params={"dropout": rate})
    ]
    assert lines_of(records)[-1].difference.baseline.settings == {"dropout": 0.5}


def test_a_verdict_follows_the_direction_of_the_metric(make_record):
    records = [
        make_record(model=model, seed=seed, metrics={"log_loss": loss + seed * step})
        for model, loss, step in (("gcn", 1.0, 0.01), ("crf-gcn-nn", 0.5, 0.02))
        for seed in range(5)
    ]
    assert lines_of(records, metrics=["log_loss"])[1].difference.verdict == "better"


def test_a_row_with_a_failed_run_wins_nothing(series, make_record):
    crf = [
        *series([0.9, 0.91, 0.9, 0.92], model="crf-gcn-nn"),
        make_record(model="crf-gcn-nn", seed=4, error="No."),
    ]
    line = lines_of(series([0.5] * 5) + crf)[1]
    assert line.difference.p_value < 0.001
    assert (line.difference.verdict, line.row.errors) == ("", {"No.": 1})


def test_a_published_figure_needs_its_own_data_split_and_depth(make_record):
    cases = [{}, {"split": "full"}, {"params": {"layers": 3}}]
    found = [lines_of([make_record(dataset="cora", **case)])[0].published for case in cases]
    assert found[0].value == 0.815
    assert found[1:] == [None, None]


@pytest.mark.parametrize(
    ("source", "ignore", "figure"),
    [
        ("yeast", (), 0.608),
        ("yeast", "Att15..Att103", 0.608),
        ("yeast", "Att1", None),
        ("scene", (), 0.934),
        ("highway-adasevci", (), 0.946),
    ],
)
def test_a_table_has_published_figures_only_with_the_slides_features(
    real_data, make_record, source, ignore, figure
):
    data = load(DataSpec(source=source, ignore=ignore))
    record = make_record(dataset=data.name, task=data.task, data_hash=data.hash, split="kfold", model="rf")
    published = lines_of([record])[0].published
    assert (published and published.value) == figure


def test_unknown_names_are_errors(series):
    with pytest.raises(UserError, match="'gcn'"):
        compare(series([0.5]), baseline="gnc")
    with pytest.raises(UserError, match="'accuracy'"):
        compare(series([0.5]), metrics=["acuracy"])
