"""Jobs in local worker processes. A worker holds one job at a time, so a crash names its job."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from typing import Any

from crfbench.engine.executors import Crash
from crfbench.engine.jobs import LIBRARIES_BYTES, Job
from crfbench.engine.worker import Worker, WorkerDied
from crfbench.limits import memory_available, require_memory
from crfbench.store.records import Record


class Processes:
    def __init__(self, workers: int | None) -> None:
        self.requested = workers
        self.idle: list[Worker] = []
        self.busy: dict[Any, tuple[Worker, Job]] = {}

    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Record] | Crash]]:
        waiting, threads = deque(jobs), jobs[0].runs[0].threads
        count = _worker_count(jobs, self.requested, running=len(self.idle))
        while waiting or self.busy:
            starting = min(count - len(self.busy), len(waiting))
            while len(self.idle) < starting:
                self.idle.append(Worker("crfbench.engine.execute:execute", threads))
            for _ in range(starting):
                worker, job = self.idle.pop(), waiting.popleft()
                self.busy[worker.connection] = worker, job
                worker.send(job)
            for connection in wait(list(self.busy)):
                worker, job = self.busy.pop(connection)
                try:
                    outcome = worker.receive()
                    self.idle.append(worker)
                except WorkerDied as death:
                    outcome = Crash(str(death))
                    worker.close()
                yield job, outcome

    def close(self) -> None:
        for worker in [*self.idle, *(worker for worker, _ in self.busy.values())]:
            worker.close()


def _worker_count(jobs: Sequence[Job], requested: int | None, running: int) -> int:
    """The number asked for if it fits in memory; else as many as keep every thread on a core of its own."""
    each = LIBRARIES_BYTES + max(job.memory_needed() for job in jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    fitting = min(cores // jobs[0].runs[0].threads, running + memory_available() // each)
    count = min(requested or max(1, fitting), len(jobs))
    mend = "Lower --jobs." if count > 1 else "Use a narrower model, smaller data or a larger machine."
    require_memory(count * each - running * LIBRARIES_BYTES, f"Running {count} of these jobs at a time", mend)
    return count
