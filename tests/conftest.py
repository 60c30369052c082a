import json
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def folder_from(variable):
    """The folder that an environment variable names. Without it the test is skipped, or fails if asked to."""
    if os.environ.get(variable):
        return Path(os.environ[variable])
    if os.environ.get("CRFBENCH_REQUIRE_DATA"):
        pytest.fail(f"{variable} is not set")
    pytest.skip(f"{variable} is not set")


@pytest.fixture(scope="session")
def real_data():
    return folder_from("CRFBENCH_DATA")


@pytest.fixture(scope="session")
def fixtures():
    return folder_from("CRFBENCH_FIXTURES")


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """A user whose cache cannot be made. Gives the temporary folder."""
    from crfbench.support import files

    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(files, "user_cache_path", lambda name: tmp_path / "file" / name)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    files.writable_cache.cache_clear()
    yield tmp_path / "tmp"
    files.writable_cache.cache_clear()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Call the command line in an empty folder. Arguments in the first string are split as a shell would."""
    from crfbench.cli.app import app

    monkeypatch.chdir(tmp_path)

    def call(command, *more, status=0):
        arguments = [*shlex.split(command), *map(str, more)]
        if arguments[0] in ("run", "sweep") and not {"--jobs", "--scheduler"} & set(arguments):
            arguments.append("--in-process")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return call


@pytest.fixture
def rows(cli):
    """The JSON that a command prints."""
    return lambda command, *more, **expected: json.loads(
        cli(command, *more, "--format", "json", **expected).stdout
    )


@pytest.fixture(scope="session")
def make_record():
    """A record of a fixed split, with whatever a test cares about changed."""
    from crfbench.store.records import Record

    usual = {
        "format": 1,
        "dataset": "toy",
        "task": "node",
        "data_hash": "data",
        "split": "public",
        "split_options": {},
        "split_hash": "split",
        "seed": 0,
        "fold": None,
        "model": "gcn",
        "params": {},
        "engine": "native",
        "device": "cpu",
        "threads": 1,
        "code": "code",
        "versions": {},
        "seconds": {"fit": 1.0, "predict": 0.01},
        "sizes": {"train": 90, "validation": 0, "test": 10},
        "hardware": "a machine",
    }

    def make(accuracy=0.8, **changes):
        metrics = {} if changes.get("error") else {"accuracy": accuracy}
        return Record.model_validate(usual | {"metrics": metrics} | changes)

    return make
