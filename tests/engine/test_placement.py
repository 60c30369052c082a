"""How many workers start, and on which GPU. The cards and the workers are mocks."""

import os
from contextlib import closing
from dataclasses import replace
from multiprocessing import Pipe

import pytest
import torch

from crfbench.engine import provenance
from crfbench.engine.executors import cluster, processes
from crfbench.engine.executors.processes import Worker, WorkerDied
from crfbench.engine.jobs import plan_jobs
from crfbench.engine.planning.studies import plan_experiment
from crfbench.spec import Experiment, Runtime

CARDS = "CUDA_VISIBLE_DEVICES"


def jobs_on(device, threads=1):
    studies = plan_experiment(Experiment.parse({"data": ["sbm:nodes=200"], "models": ["prior"], "seeds": 8}))
    return list(plan_jobs(studies, Runtime(device=device, threads=threads)))


@pytest.fixture
def cards(monkeypatch):
    """Sets the number of cards that torch finds."""
    monkeypatch.delenv(CARDS, raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Mock X1")
    yield lambda count: monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    provenance.hardware.cache_clear()


@pytest.fixture
def started(monkeypatch):
    """Runs jobs on mock workers, and gives the card of each one that started. A job of `fatal_seed` kills its own."""
    monkeypatch.setattr(processes, "memory_available", lambda: 10**12)
    monkeypatch.setattr("crfbench.support.limits.memory_available", lambda: 10**12)

    def run(jobs, requested=None, fatal_seed=None):
        cards = []

        class MockWorker:
            def __init__(self, function, threads, variables):
                self.variables = variables
                self.connection, self.far_end = Pipe()
                cards.append(variables.get(CARDS))

            def send(self, job):
                self.far_end.send(job.split.seed)

            def receive(self):
                if self.connection.recv() == fatal_seed:
                    raise WorkerDied
                return []

            def close(self):
                self.connection.close()

        monkeypatch.setattr(processes, "Worker", MockWorker)
        with closing(processes.Processes(requested)) as executor:
            assert len(list(executor.map(jobs))) == len(jobs)
        return cards

    return run


def test_each_card_gets_one_worker(cards, started, monkeypatch):
    cards(3)
    assert started(jobs_on("cuda")) == ["0", "1", "2"]
    assert started(jobs_on("cuda"), requested=4) == ["0", "1", "2", "0"]
    assert started(jobs_on("cuda:2")) == [None]
    monkeypatch.setenv(CARDS, "4,GPU-abc,7")
    assert started(jobs_on("cuda")) == ["4", "GPU-abc", "7"]


def test_a_dead_workers_card_goes_to_the_next(cards, started):
    cards(3)
    *first, replacement = started(jobs_on("cuda"), fatal_seed=1)
    assert (first, replacement) == (["0", "1", "2"], "1")


def test_a_real_worker_sees_only_its_card(monkeypatch):
    monkeypatch.setenv(CARDS, "0,1")
    with closing(Worker("os:getenv", 1, {CARDS: "1"})) as worker:
        worker.send(CARDS)
        assert (worker.receive(), os.environ[CARDS]) == ("1", "0,1")


def test_the_workers_keep_to_the_cores_that_joblib_allows(started, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    assert len(started(jobs_on("cpu"))) == 6
    assert len(started(jobs_on("cpu", threads=2))) == 3
    assert len(started(jobs_on("cpu", threads=8))) == 1


def test_with_a_scheduler_only_the_worker_needs_a_card_and_the_record_names_it(cards):
    cards(0)
    job = jobs_on("cuda")[0]

    def on_a_dask_worker():
        (record,) = cluster._execute_remotely(lambda data: replace(job, data=data), job.data)
        return record

    assert "On the Dask worker: There is no device cuda" in on_a_dask_worker().error
    cards(1)
    record = on_a_dask_worker()
    assert (record.error, record.device) == (None, "cuda")
    assert record.hardware.endswith(", Mock X1")


@pytest.mark.parametrize("command", ["run --jobs 1", "run", "sweep --trials 2", "timing", "train --save m"])
def test_local_work_is_refused_without_a_card(cli, cards, command):
    cards(0)
    assert "finds 0 GPUs" in cli(f"{command} sbm --model gcn --device cuda", status=2).stderr
