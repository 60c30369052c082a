"""Files as users bring them, each with the result that it must give."""

import json

import pytest

from crfbench.data.loading import load
from crfbench.spec import DataSpec, SplitSpec
from crfbench.tasks import task_of

CHEAP = {
    "table": "--model logreg-l2 --split random",
    "graph": "--model gcn --seeds 1 --set epochs=3",
}
HIGHWAY = {"target": "('brlabels'*", "ignore": "('labels'*", "task": "hybrid"}


@pytest.fixture
def run(fixtures, rows, cli, tmp_path, monkeypatch):
    def call(folder, command, *more, status=0):
        monkeypatch.chdir(fixtures / "samples" / folder)
        arguments = f"run {command} --force", *more, "--out", tmp_path
        return cli(*arguments, status=status).stderr if status else rows(*arguments)[0]

    return call


@pytest.fixture
def cases(fixtures):
    return json.loads((fixtures / "samples" / "forms" / "cases.json").read_text())


@pytest.mark.parametrize("kind", CHEAP)
def test_every_form_gives_the_same_data_and_metrics(run, cases, kind):
    first, *others = (
        run("forms", CHEAP[kind], *case["args"]) for case in cases if case.get("same_as") == kind
    )
    assert others
    for row in others:
        assert (row["data_hash"], row["metrics"], row["failed"]) == (first["data_hash"], first["metrics"], 0)


def test_every_broken_form_is_named(run, cases):
    broken = [case for case in cases if "error_names" in case]
    assert broken
    for case in broken:
        assert case["error_names"] in run("forms", "", *case["args"], status=2)


def test_ids_are_text_and_nodes_may_lack_labels_or_edges(fixtures, monkeypatch):
    monkeypatch.chdir(fixtures / "samples" / "forms")
    graph = load(DataSpec(source="nodes.csv", edges="edges.csv", target="label"))
    assert graph.ids[:3].tolist() == ["007", "7", "NA"]
    assert graph.classes == ("<b>Zoë</b>", "=1+1", "[/red]")
    assert (graph.labels < 0).nonzero()[0].tolist() == list(range(140, 150))
    assert graph.adjacency[[149]].nnz == 0


def test_twitch(run):
    files = "nodes.csv --edges edges.csv --target mature"
    assert run("twitch-ptbr", f"{files} --id new_id --ignore id {CHEAP['graph']}")["failed"] == 0
    assert "matches the edges is 'new_id'" in run("twitch-ptbr", files, status=2)


def test_amazon_photo(run):
    assert run("amazon-photo", "amazon_photo.npz --model prior --seeds 1")["failed"] == 0


@pytest.mark.parametrize(
    ("file", "task", "shape"),
    [
        ("meka/Music.arff", "multilabel", (71, 6)),
        ("meka/solar_flare.arff", "regression", (28, 3)),
        ("flags/flags.arff", "multilabel", (43, 7)),
    ],
)
def test_arff_files_name_their_own_targets(fixtures, file, task, shape):
    table = load(DataSpec(source=str(fixtures / "samples" / file)))
    assert (table.task, (len(table.feature_names), len(table.target_names))) == (task, shape)


def test_a_file_with_no_label_can_be_predicted_but_not_run(run, fixtures):
    assert "is labelled" in run("meka", "Music_missing_classes.arff", status=2)
    music = load(DataSpec(source="Music.arff"))
    new = load(DataSpec(source="Music_missing_classes.arff"), music.schema)
    assert (new.features == music.features).all()
    assert not len(new.labelled)


def test_quotes_within_quotes_reach_the_features(fixtures):
    table = load(DataSpec(source=str(fixtures / "samples" / "liac" / "issue69.arff"), target="y"))
    assert (len(table.targets), table.feature_names[0]) == (4, 'input1="mean"')


def test_the_highway_file_is_the_named_data_set_with_its_splits(real_data):
    spec = DataSpec(source=str(real_data / "highway-adasevci" / "df_slobodno.csv"), **HIGHWAY)
    own = load(spec.model_copy(update={"ignore": (*spec.ignore, "first:1")}))
    named = load(DataSpec(source="highway-adasevci"))
    ours, theirs = (
        [
            (split.name, split.dependence.gap, split.rows.hash)
            for split in task_of(data).splits(data, SplitSpec(), [0])
        ]
        for data in (own, named)
    )
    assert (own.hash, ours) == (named.hash, theirs)
    assert any("2,735 rows" in note for note in own.notes)
    assert not any("all but equal" in note for note in own.notes)


def test_a_training_and_a_test_file_are_the_named_data_set(real_data):
    train, test = (str(real_data / "medical" / f"medical-{part}.arff") for part in ("train", "test"))
    own, named = load(DataSpec(source=train, test=test)), load(DataSpec(source="medical"))
    assert (own.hash, own.given[0].hash) == (named.hash, named.given[0].hash)
