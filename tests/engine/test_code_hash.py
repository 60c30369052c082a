"""The code hash, of a copy of the package whose files are really edited."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import crfbench
from crfbench.engine import provenance
from crfbench.registry import TASKS

EVERY_TASK = set(TASKS)
TABLES = EVERY_TASK - {"node"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    copy = tmp_path_factory.mktemp("original") / "crfbench"
    return shutil.copytree(Path(crfbench.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def package(original, tmp_path):
    return shutil.copytree(original, tmp_path / "crfbench")


@pytest.fixture
def hashes(package, original, monkeypatch):
    """Gives each task's hash of the copy as it stands, with a cache that the tests share."""
    monkeypatch.setattr(provenance, "_PACKAGE", package)
    monkeypatch.setattr(provenance, "writable_cache", lambda: original.parent)
    return lambda: {task: provenance.code_hash.__wrapped__(task) for task in TASKS}


def append(file, text):
    file.parent.mkdir(exist_ok=True)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(text)


@pytest.mark.parametrize(
    ("files", "tasks"),
    [
        ("engine/execute.py", EVERY_TASK),
        ("new/module.py", EVERY_TASK),
        ("gnn/layers.py plugins/networks.py registry/node.py settings/networks.py tasks/node.py", {"node"}),
        ("gcrf/bound.py baselines/forest.py registry/tables.py settings/tables.py tasks/tables.py", TABLES),
        ("report/formats.py cli/benchmark.py analysis/gate.py support/spelling.py .#metrics.py", set()),
    ],
)
def test_an_edit_changes_the_hash_of_the_tasks_that_it_can_affect(package, hashes, files, tasks):
    before = hashes()
    for file in files.split():
        append(package / file, "EDITED = 1\n")
    assert {task for task, digest in hashes().items() if digest != before[task]} == tasks


@pytest.mark.parametrize("task", TASKS)
def test_the_hash_covers_all_that_a_task_and_its_models_import(task):
    """The registry imports every task's entries, of which a task uses only its own."""
    graph = grimp.build_graph("crfbench", exclude_type_checking_imports=True, cache_dir=None)
    entry = TASKS[task]
    named = [name for model in entry.models for name in (model.implementation, model.predictor) if name]
    models = [name.partition(":")[0] for name in named]
    settings = [base.__module__ for model in entry.models for base in model.settings.__mro__]
    needed = ["crfbench.engine.execute", "crfbench.plugins.estimators", entry.implementation, *models]
    needed += graph.modules.intersection(settings)
    for module in needed:
        if module != "crfbench.registry":
            needed += graph.find_modules_directly_imported_by(module) - set(needed)
    covered = {f"crfbench.{name}".removesuffix(".__init__") for name in provenance.modules_of(task)}
    assert set(needed) - covered == set()
    assert {"crfbench.metrics", "crfbench.registry.entry"} < covered
    assert ("crfbench.registry.node" if task == "node" else "crfbench.registry.tables") in covered


def test_records_outlive_an_edit_to_the_prose_but_not_one_to_the_code(package, tmp_path):
    def run():
        command = "-B -m crfbench run sbm --model prior --seeds 1 --in-process --format json"
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path, env=environment)
        return json.loads(printed)[0]["code"], len(list(tmp_path.glob("results/runs/*.json")))

    code, _ = run()
    file = package / "engine/execute.py"
    file.write_text("# A comment.\n" + file.read_text("utf-8").replace('"""', '"""Reworded. ', 1), "utf-8")
    assert run() == (code, 1)
    append(file, "EDITED = 1\n")
    edited, records = run()
    assert (edited != code, records) == (True, 2)


def test_unchanged_code_is_not_parsed_again(hashes, monkeypatch):
    before = hashes()
    monkeypatch.setattr(provenance, "hash_code", lambda source: pytest.fail("It was parsed."))
    assert hashes() == before
