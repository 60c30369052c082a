"""Real processes whose output is piped, cut off or has nowhere to go."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from crfbench.store.folder import pack_records

CHECK = "check new.jsonl --against base.jsonl"
needs_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def regression(cli, make_record):
    pack_records([make_record(0.9, dataset="Пермь")], Path("base.jsonl"))
    pack_records([make_record(0.5, dataset="Пермь")], Path("new.jsonl"))


def start(command, program=("-m", "crfbench"), variables=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    arguments = [sys.executable, *program, *command.split()]
    return subprocess.Popen(arguments, env=os.environ | dict(variables), **streams)


def finish(process):
    printed, messages = process.communicate(timeout=120)
    return process.returncode, (printed or b"").decode(), (messages or b"").decode()


@needs_full_disk
@pytest.mark.parametrize("command", [CHECK, "compare new.jsonl", "--help", "run --help", "--version"])
def test_a_full_disk_gives_one_message_and_status_2(command):
    with Path("/dev/full").open("w") as full:
        status, _, messages = finish(start(command, stdout=full))
    (message,) = messages.splitlines()
    assert status == 2
    assert message.endswith("No space left on device.")


@needs_full_disk
def test_messages_that_cannot_be_written_leave_the_status_alone():
    with Path("/dev/full").open("w") as full:
        assert finish(start("check absent --against base.jsonl", stderr=full))[0] == 3
        assert finish(start("check --wrong", stderr=full))[0] == 2


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_pipe_that_closes_halfway_gives_a_message_and_status_2(make_record, unbuffered):
    pack_records([make_record(dataset=f"set {number}") for number in range(500)], Path("many.jsonl"))
    process = start("compare many.jsonl --format json", variables={"PYTHONUNBUFFERED": unbuffered})
    process.stdout.read(1)
    process.stdout.close()
    status, _, messages = finish(process)
    assert status == 2
    assert messages.startswith("Error: Cannot write the results")


@pytest.mark.parametrize("error", ["KeyError(7)", "EOFError(7)", "SystemExit(1)", "SystemExit(0)"])
def test_an_unexpected_error_is_neither_a_regression_nor_a_pass(error):
    Path("broken.py").write_text(
        "from crfbench import cli\nfrom crfbench.analysis import gate\n"
        f"def check(*_): raise {error}\ngate.check = check\ncli.main()"
    )
    status, _, messages = finish(start(CHECK, program=["broken.py"]))
    assert status == 2
    assert error.partition("(")[0] in messages


def test_a_pipe_gets_utf_8_whatever_python_is_told():
    variables = {"PYTHONIOENCODING": "cp1252"}
    status, printed, _ = finish(start(CHECK, variables=variables))
    assert status == 1
    assert "Пермь" in printed
    assert "Пермь" in finish(start("compare new.jsonl --dataset other", variables=variables))[2]


def test_predict_prints_escape_codes_as_text_and_writes_a_file_as_it_is(cli):
    classes = ["\x1b[31mred", "blue\u00a0sky"]
    lines = [f"\x1b]0;n{row}\x07,{row},{classes[row % 2]},\x9b2J" for row in range(60)]
    Path("nodes.csv").write_text("\n".join(["id,x,kind,remark", *lines]), "utf-8")
    cli("train nodes.csv --id id --ignore remark --knn 3 --target kind --model prior --save m")
    result = cli("predict m --keep remark")
    assert not set(result.output) & {"\x1b", "\x07", "\x9b"}
    for text in (r"probability_\x1b[31mred", r"\x1b]0;n7\x07", r"\x9b2J", classes[1]):
        assert text in result.stdout
    cli("predict m --output predicted.csv")
    assert "\x1b]0;n7\x07" in Path("predicted.csv").read_text("utf-8")
