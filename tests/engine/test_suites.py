from pathlib import Path

import pytest

from crfbench.engine.planning.suites import read_suites

SUITES = """\
defaults:
  seeds: 2
  set: {epochs: 2}
suites:
  mine:
    description: One's own
    data:
      - sbm:nodes=100
      - source: sbm:nodes=150
        train_size: 5
        set: {weight_decay: 5e-4, gcn.hidden: 3}
    models:
      - &wide {name: mlp, grid: {hidden: [4, 8]}}
      - gcn
    set:
      weight_decay: 0
  parted:
    data: [sbm:nodes=100]
    parts:
      - models: [{<<: *wide, set: {layers: 3}}]
      - {models: [gcn], seeds: 1}
"""
RUN = "run --config suites.yaml --suite"


def write(text=SUITES):
    Path("suites.yaml").write_text(text)


def summary(found):
    return [(r["model"], r["params"]["hidden"], r["params"]["weight_decay"], r["runs"]) for r in found]


def test_narrower_choices_win(rows):
    write()
    found = rows(f"{RUN} mine")
    assert summary(found) == [
        ("mlp", 4, 0, 2), ("mlp", 8, 0, 2), ("gcn", 16, 0, 2),
        ("mlp", 4, 5e-4, 2), ("mlp", 8, 5e-4, 2), ("gcn", 3, 5e-4, 2)
    ]  # fmt: skip
    assert found[-1]["split_options"] == {"train_size": 5}
    assert [(row["params"]["layers"], row["runs"]) for row in rows(f"{RUN} parted")] == [
        (3, 2),
        (3, 2),
        (2, 1),
    ]


def test_the_command_line_narrows_and_overrides_a_suite(rows):
    write()
    found = rows(f"{RUN} mine sbm:nodes=150 --model mlp --seeds 1 --set hidden=2 --set weight_decay=0.1")
    assert summary(found) == [("mlp", 2, 0.1, 1)]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("  seeds: 2", "  seed: 2", 2, "Did you mean 'seeds'"),
        ("  seeds: 2", "  seeds: many", 2, "'many' for seeds"),
        ("train_size: 5", "trainsize: 5", 10, "Did you mean 'train_size'"),
        ("      weight_decay: 0\n", "      weight_decay: 0\n      weight_decay: 1\n", 17, "also on line 16"),
        ("      weight_decay: 0\n", "      wieght_decay: 0\n", 16, "Did you mean 'weight_decay'"),
        ("5e-4", "-1", 11, "'-1' for weight_decay"),
        ("[4, 8]", "[4, wide]", 13, "'wide' for hidden"),
        ("[4, 8]", "[]", 13, "for hidden"),
        ("      - gcn\n", "      - gnc\n", 14, "Did you mean 'gcn'"),
        ("      - sbm:nodes=100\n", "      - gone.npz\n", 8, "no file gone.npz"),
        ("      - sbm:nodes=100\n", "      - coar\n", 8, "Did you mean 'cora'"),
        ("  seeds: 2", "\tseeds: 2", 2, "not tabs"),
        ("{epochs: 2}", "{epochs: 2", 4, "not YAML"),
        ("{epochs: 2}", "[" * 40 + "]" * 40, 3, "Nested more than"),
        ("{epochs: 2}", "&loop {a: *loop}", 3, "aliases expanded"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_in_any_suite_names_its_line_before_any_work(cli, old, new, line, cause):
    write(SUITES.replace(old, new))
    message = cli(f"{RUN} parted", status=2).stderr
    assert f"suites.yaml, line {line}:" in message
    assert cause in message
    assert not Path("results").exists()


def test_aliases_cannot_multiply_without_limit(cli):
    write("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)))
    assert "aliases expanded" in cli(f"{RUN} any", status=2).stderr


def test_every_built_in_suite_is_valid_and_described():
    suites = read_suites()
    assert "demo" in suites
    assert all(suite.description for suite in suites.values())


def test_a_splits_options_are_inherited_until_the_split_changes(tmp_path):
    (file := tmp_path / "suites.yaml").write_text(
        "defaults: {folds: 3}\n"
        "suites: {mine: {data: [gcrf-sample], split: time, parts: [{gap: 2}, {split: random}]}}"
    )
    parts = [part.experiment for part in read_suites(file)["mine"].parts]
    assert [(part.split, part.folds, part.gap) for part in parts] == [("time", 3, 2), ("random", None, None)]
