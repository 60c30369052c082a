"""Jobs in local worker processes. A worker holds one job at a time, so a crash names its job."""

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
        cards = _cards(jobs[0])
        count = _worker_count(jobs, self.requested, len(cards), running=len(self.idle))
        while waiting or self.busy:
            starting = min(count - len(self.busy), len(waiting))
            while len(self.idle) < starting:
                self.idle.append(Worker("crfbench.engine.execute:execute", threads, self._least_used(cards)))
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
        for worker in self._workers():
            worker.close()

    def _workers(self) -> list[Worker]:
        return [*self.idle, *(worker for worker, _ in self.busy.values())]

    def _least_used(self, cards: list[dict[str, str]]) -> dict[str, str]:
        taken = [worker.variables for worker in self._workers()]
        return min(cards, key=taken.count, default={})


def _cards(job: Job) -> list[dict[str, str]]:
    """The environment of a worker on each GPU that the job may use."""
    if job.runs[0].device == "cpu":
        return []
    from crfbench.gnn.device import card_environments

    job.require_card()
    return card_environments(job.runs[0].device)


def _worker_count(jobs: Sequence[Job], requested: int | None, cards: int, running: int) -> int:
    """The number asked for if it fits in memory. Else one for each GPU, or a core for each thread."""
    each = LIBRARIES_BYTES + max(job.memory_needed() for job in jobs)
    if requested is None:
        # It counts a container's quota. Importing it takes 50 ms, so it waits until it is needed.
        from joblib import cpu_count  # type: ignore[import-untyped]

        places = cards or cpu_count() // jobs[0].runs[0].threads
        requested = max(1, min(places, running + memory_available() // each))
    count = min(requested, len(jobs))
    mend = "Lower --jobs." if count > 1 else "Use a narrower model, smaller data or a larger machine."
    require_memory(count * each - running * LIBRARIES_BYTES, f"Running {count} of these jobs at a time", mend)
    return count
