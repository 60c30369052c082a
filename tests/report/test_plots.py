import itertools
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.figure import Figure

from crfbench.analysis.comparison import compare
from crfbench.report.plots import comparison_plots, export, published_plots
from crfbench.report.plots.canvas import spread

CURVE = {"epoch": [1, 2, 3], "train_loss": [3.0, 2.0, 1.0], "validation_loss": [3.0, 2.5, 2.0]}


def plots_of(records, **options):
    blocks = compare(records, **options)
    return {plot.title: plot for plot in [*published_plots(blocks), *comparison_plots(blocks[0])]}


def panels_of(plot):
    figure = Figure()
    with matplotlib.rc_context({"font.size": 9}):
        plot.draw(figure)
    return figure.axes


def points(panel):
    return [line.get_xydata().tolist() for line in panel.lines]


def svg_texts(plot):
    return [text.text for text in ElementTree.fromstring(plot.render("svg")).findall(".//{*}text")]


@pytest.fixture
def depths(make_record):
    return [
        make_record(score - layers / 16, model=model, params={"layers": layers}, curve=CURVE, dataset="cora")
        for model, score in [("gcn", 0.75), ("crf-gcn-nn", 1.0)]
        for layers in (4, 2, 3)
    ]


def test_a_plot_appears_only_with_something_to_show(make_record, depths):
    assert not plots_of([make_record(), make_record(model="crf-gcn-nn", error="Diverged.")])
    assert list(plots_of(depths)) == [
        "Measured and published accuracy",
        "Differences in accuracy",
        "accuracy against fit time",
        "accuracy against layers",
        "Training curves",
    ]


def test_the_forest_plot_draws_the_paired_interval(make_record):
    records = [make_record(0.5, seed=seed) for seed in range(3)]
    records += [make_record(0.6 + seed / 100, seed=seed, model="crf-gcn-nn") for seed in range(3)]
    (panel,) = panels_of(plots_of(records)["Differences in accuracy"])
    assert panel.lines[-1].get_xdata() == pytest.approx([0.11 - 0.02484, 0.11, 0.11 + 0.02484], abs=1e-5)
    assert panel.lines[-1].get_marker() == "^"


def test_fit_time_includes_the_base_predictors(make_record):
    records = [make_record(0.5), make_record(0.75, model="gat", seconds={"fit": 1.0, "base": 2.0})]
    (panel,) = panels_of(plots_of(records)["accuracy against fit time"])
    assert [[3.0, 0.75]] in points(panel)


def test_a_grid_gives_each_model_a_line_in_the_order_of_the_setting(depths):
    (panel,) = panels_of(plots_of(depths)["accuracy against layers"])
    assert [[2, 0.625], [3, 0.5625], [4, 0.5]] in points(panel)
    assert [[2, 0.875], [3, 0.8125], [4, 0.75]] in points(panel)


def test_switches_are_not_numeric_settings(make_record):
    records = [make_record(model="crf-gcn-nn", params={"residual": on}) for on in (False, True)]
    assert list(plots_of(records)) == ["accuracy against fit time"]


def test_clusters_are_plotted_by_group_against_the_unclustered_models(make_record):
    def record(model, auc, seconds, **params):
        outcome = {"metrics": {"auc_macro": auc}, "seconds": {"fit": seconds, "base": 100.0}}
        return make_record(task="multilabel", model=model, params=params, **outcome)

    records = [record("gcrfbc-b", 0.9, 50.0), record("gcrfbc-nb", 0.7, 1.0)]
    records += [
        record("gcrfbc-fast", 0.8, k, clusters=k, group=g) for k in (2, 20) for g in ("cell", "instance")
    ]
    auc, time = panels_of(plots_of(records)["auc_macro and fit time against clusters"])
    labels = {"gcrfbc-b", "gcrfbc-nb", "gcrfbc-fast group=cell", "gcrfbc-fast group=instance"}
    assert {text.get_text() for text in auc.texts} == labels
    assert [[2, 0.9], [20, 0.9]] in points(auc)
    assert [[2, 2], [20, 20]] in points(time)


def test_published_bars_have_a_panel_for_each_data_set(make_record):
    plot = plots_of([make_record(0.5, dataset="cora"), make_record(0.25, dataset="pubmed")])
    panels = panels_of(plot["Measured and published accuracy"])
    assert [[bar.get_width() for bar in panel.patches] for panel in panels] == [[0.5, 0.815], [0.25, 0.79]]


def test_curves_are_of_the_best_rows_and_say_so(make_record):
    records = [make_record(index / 10, model=f"m{index}", curve=CURVE) for index in range(9)]
    plot = plots_of(records)["Training curves"]
    assert "7 best of 9" in plot.caption
    assert {text.get_text() for text in panels_of(plot)[0].texts} == {f"m{index}" for index in range(2, 9)}


def test_thirty_tied_labels_neither_overlap_nor_leave_the_figure(make_record):
    records = [make_record(), *(make_record(model=f"model-{index}-{'W' * 4 * index}") for index in range(30))]
    for plot in plots_of(records, baseline="gcn").values():
        (panel,) = panels_of(plot)
        boxes = [text.get_window_extent() for text in panel.texts]
        assert len(boxes) >= 30
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(panel.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_labels_move_only_when_crowded():
    assert spread([0.1, 0.5, 0.5, 0.98, 0.99], 0.1) == pytest.approx([0.1, 0.5, 0.6, 0.9, 1.0])


@pytest.mark.parametrize("name", ["$x^$", "<b>a_b%</b>", "_数据"])
def test_names_stay_text(make_record, name, recwarn):
    assert name in svg_texts(plots_of([make_record(), make_record(model=name)])["accuracy against fit time"])
    assert not recwarn


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_bytes_depend_on_neither_the_date_nor_the_users_style(depths, monkeypatch, format, start):
    plot = plots_of(depths)["Differences in accuracy"]
    first = plot.render(format)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        assert plot.render(format) == first
        assert matplotlib.rcParams["text.parse_math"]
    assert first.startswith(start)


def test_file_names_are_plain_and_distinct(make_record, tmp_path):
    records = [make_record(dataset=name, model=model) for name in ("../é", "<E>") for model in ("gcn", "gat")]
    export(
        [plot for block in compare(records) for plot in comparison_plots(block)], tmp_path / "plots", ["svg"]
    )
    assert sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*")) == [
        "plots/e-public-split_accuracy-against-fit-time.svg",
        "plots/e-public-split_accuracy-against-fit-time_2.svg",
    ]
