"""No command writes over a file that it reads, however that file is named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PLUGIN = "import shared_code\nfrom sklearn.linear_model import Ridge\n\nclass Mine(Ridge):\n    pass\n"
SUITES = "suites: {s: {data: [{source: ../rows.csv, target: y*}], models: ['mine.py:Mine'], folds: 2}}"
DATA = "rows.csv --target 'y*' --folds 2"
SUITE = "--config code/suites.yaml --suite s"


@pytest.fixture(autouse=True)
def files(cli, monkeypatch):
    values = np.random.default_rng(0).normal(size=(30, 3))
    for name in ("rows.csv", "other.csv"):
        pd.DataFrame(values, columns=["x", "y1", "y2"]).to_csv(name, index=False)
        values += 1
    Path("link.csv").hardlink_to("rows.csv")
    Path("code").mkdir()
    texts = {"mine.py": PLUGIN, "shared_code.py": "", "suites.yaml": SUITES, "labels.xml": "<labels/>"}
    for name, text in texts.items():
        Path("code", name).write_text(text)
    monkeypatch.syspath_prepend("code")


def assert_refused(cli, command):
    file = Path(command.split()[-1])
    before = file.read_bytes()
    assert "one of this command's inputs" in cli(command, status=2).stderr
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "command",
    [
        f"run {DATA} --output rows.csv",
        f"run {DATA} --output link.csv",
        f"run {DATA} --test other.csv --output code/../other.csv",
        "run rows.csv --target code/labels.xml --output code/labels.xml",
        f"run {DATA} --model ridge,code/mine.py:Mine --output code/mine.py",
        f"run {DATA} --model code/mine.py:Mine --output code/shared_code.py",
        f"run {DATA} --model mine:Mine --output code/mine.py",
        f"run {DATA} --model stack --set estimators=ridge,code/mine.py:Mine --output code/mine.py",
        f"sweep {DATA} --model stack --grid stack.estimators=rf,rf+code/mine.py:Mine --output code/mine.py",
        f"timing {DATA} --model code/mine.py:Mine --output code/mine.py",
        f"train {DATA} --model code/mine.py:Mine --save code/mine.py",
        f"train {DATA} --model ridge --save rows.csv",
        f"run {SUITE} --output rows.csv",
        f"run {SUITE} --output code/mine.py",
        f"run {SUITE} --output code/suites.yaml",
        f"data show {SUITE} --output rows.csv",
        "list suites --config code/suites.yaml --output code/suites.yaml",
        "list models code/mine.py:Mine --output code/mine.py",
    ],
)
def test_data_plugins_and_suites_are_spared(cli, command):
    assert_refused(cli, command)


def test_a_saved_model_its_plugin_and_its_training_file_are_spared(cli):
    cli(f"train {DATA} --model code/mine.py:Mine --save m")
    for command in ("predict", "eval"):
        for file in ("m", "rows.csv", "other.csv", "code/mine.py"):
            assert_refused(cli, f"{command} m other.csv --model code/mine.py:Mine --output {file}")


def test_the_records_in_a_folder_are_spared(cli):
    cli(f"run {DATA} --model mean --out runs")
    record = next(Path("runs").glob("*.json"))
    assert_refused(cli, f"compare runs --output {record}")
    assert_refused(cli, f"check runs --against runs --output {record}")


def test_an_earlier_output_is_replaced_even_if_it_is_named_like_an_argument(cli):
    Path("runs").mkdir()
    Path("runs/table.json").write_text("[]")
    Path("mean").write_text("An earlier model.")
    cli(f"run {DATA} --model mean --out runs --output runs/table.json")
    cli(f"train {DATA} --model mean --save mean")
    assert '"model": "mean"' in Path("runs/table.json").read_text()
    assert Path("mean").read_bytes().startswith(b"PK")
