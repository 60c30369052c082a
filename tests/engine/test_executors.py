"""Real processes, a real scheduler on loopback, and real signals."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import dask
import psutil
import pytest
from distributed import LocalCluster

from crfbench.engine.executors import Placement, open_executor
from crfbench.engine.executors.runner import Progress, Runner
from crfbench.engine.jobs import plan_jobs
from crfbench.engine.planning.studies import plan_experiment
from crfbench.errors import UserError
from crfbench.spec import Experiment, Runtime
from crfbench.store.folder import RecordFolder, read_records

EXPERIMENT = {"data": ["sbm:nodes=300"], "models": ["gcn", "crf-gat-nn"], "seeds": 5, "set": {"epochs": 15}}
LONG_RUN = "run sbm:nodes=1000 --model prior --seeds 300 --jobs 2 --format json"

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def jobs_of(experiment):
    return list(plan_jobs(plan_experiment(Experiment.parse(experiment)), Runtime()))


def complete(folder, placement, jobs=None, progress=None):
    with open_executor(placement) as executor:
        runner = Runner(RecordFolder(folder), executor, progress=progress or Progress())
        return runner.complete(jobs or jobs_of(EXPERIMENT))


def outcomes(records):
    return [(record.key, record.error, record.metrics, record.learned) for record in records]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    records = complete(tmp_path_factory.mktemp("here"), Placement(in_process=True))
    assert len({record.metrics["log_loss"] for record in records}) == 10
    return outcomes(records)


def loopback_cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0", silence_logs=50,
    )  # fmt: skip


@pytest.mark.parametrize("workers", [1, 2])
def test_other_processes_give_the_same_metrics(tmp_path, expected, workers):
    assert outcomes(complete(tmp_path, Placement(workers))) == expected


def test_dask_gives_the_same_metrics_though_a_worker_is_killed_halfway(tmp_path, expected):
    with loopback_cluster(2) as cluster:
        victim, done = psutil.Process(cluster.workers[0].pid), []

        class Killer(Progress):
            def advance(self, record):
                done.append(record)
                if len(done) == 3:
                    victim.kill()

        placement = Placement(scheduler=cluster.scheduler_address)
        assert outcomes(complete(tmp_path, placement, progress=Killer())) == expected

        (job,) = jobs_of({"data": ["sbm"], "models": ["prior"], "seeds": 1})
        foreign = replace(job, runs=(job.runs[0].model_copy(update={"code": "other"}),))
        assert "differ from the client's" in complete(tmp_path, placement, [foreign])[0].error
    assert not victim.is_running()  # Until the cluster has reaped it, a killed process counts as running.


def test_on_dask_a_plugin_that_kills_its_worker_fails_its_own_row_and_no_other(rows):
    Path("fatal.py").write_text(
        "import os\nclass Fatal:\n    def __init__(self): os._exit(1)\n    fit = get_params = predict_proba = None\n"
    )
    settings = {
        "distributed.scheduler.allowed-failures": 0,
        "distributed.deploy.lost-worker-timeout": "1h",  # or the cluster gives up on one that is restarting
    }
    with dask.config.set(settings), loopback_cluster(1) as cluster:
        command = "run sbm --model prior,lp,fatal.py:Fatal --seeds 2 --scheduler"
        found = rows(command, cluster.scheduler_address, status=3)
    assert [(row["runs"], row["failed"]) for row in found] == [(2, 0), (2, 0), (0, 2)]
    assert "died" in found[2]["errors"][0]


def test_a_scheduler_with_no_workers_is_an_error_not_a_wait(cli):
    with loopback_cluster(0) as cluster, dask.config.set({"crfbench.worker-wait": "200ms"}):
        result = cli("run sbm --model prior --scheduler", cluster.scheduler_address, status=2)
    assert "no worker" in result.stderr


def test_results_lost_with_the_last_worker_are_an_error_not_a_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("crfbench.engine.executors.cluster._FETCH_SECONDS", 0.5)
    jobs = jobs_of({"data": ["sbm"], "models": ["prior"], "seeds": 3})
    with loopback_cluster(1) as cluster:

        class Remover(Progress):
            def advance(self, record):
                while any(task.state != "memory" for task in list(cluster.scheduler.tasks.values())):
                    time.sleep(0.01)
                dask.config.set({"crfbench.worker-wait": "200ms"})
                cluster.scale(0)
                while cluster.scheduler.workers:
                    time.sleep(0.01)

        with dask.config.set({"crfbench.worker-wait": "60s"}), pytest.raises(UserError, match="no worker"):
            complete(tmp_path, Placement(scheduler=cluster.scheduler_address), jobs, Remover())
    assert len(read_records([tmp_path])) == 1


@dataclass
class Bomb:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (9,)


def test_a_crash_fails_its_own_row_and_no_other_even_in_its_job(tmp_path):
    first, second = jobs_of({"data": ["sbm"], "models": ["prior"], "seeds": 2})
    crashing = first.runs[0].model_copy(update={"model": "mlp", "params": {}})
    crashing.__dict__["bomb"] = Bomb()
    records = complete(tmp_path, Placement(1), [replace(first, runs=(crashing, *first.runs)), second])
    assert [record.error for record in records] == ["The worker process ended with status 9.", None, None]


def start(command, folder):
    arguments = [sys.executable, "-m", "crfbench", *command.split(), "--out", folder]
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores Ctrl-C.
    try:
        return subprocess.Popen(
            arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
    finally:
        signal.signal(signal.SIGINT, inherited)


@posix
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_after_an_interruption_records_are_whole_and_a_rerun_does_the_rest(tmp_path, stop, status):
    process = start(LONG_RUN, tmp_path)
    while process.poll() is None and len(list(tmp_path.glob("*.json"))) < 20:
        time.sleep(0.005)
    (os.killpg if stop == "SIGINT" else os.kill)(process.pid, getattr(signal, stop))
    _, messages = process.communicate(timeout=60)  # which ends only once the workers have gone too
    assert (process.returncode, "Traceback" in messages) == (status, False)

    stored = {file: file.stat().st_mtime_ns for file in tmp_path.glob("*.json")}
    assert 20 <= len(read_records([tmp_path])) == len(stored) < 300
    assert json.loads(start(LONG_RUN, tmp_path).communicate()[0])[0]["runs"] == 300
    assert {file: file.stat().st_mtime_ns for file in stored} == stored


def test_two_commands_can_share_a_folder(tmp_path):
    processes = [
        start("run sbm --model prior --seeds 200 --jobs 1 --format json", tmp_path) for _ in range(2)
    ]
    assert [json.loads(process.communicate()[0])[0]["runs"] for process in processes] == [200, 200]
    assert len(read_records([tmp_path])) == len(list(Path(tmp_path).iterdir())) == 200
