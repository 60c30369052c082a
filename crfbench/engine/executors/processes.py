"""Jobs in local worker processes. A worker holds one job at a time, so a crash names its job."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from typing import Any

from crfbench.engine.executors import Crash
from crfbench.engine.jobs import LIBRARIES_BYTES, Job
from crfbench.store.records import Record
from crfbench.support.limits import memory_available, require_memory

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# glibc would hand each epoch's arrays back to the system, and fault them in again for the next.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
# Each library has its own threads, which would spin for up to 0.1 s after their work, on the cores that the next needs.
_REST_WHEN_IDLE = {"OPENBLAS_THREAD_TIMEOUT": "18", "GOMP_SPINCOUNT": "3000"}  # 2^18 cycles, and 3,000 turns


class WorkerDied(Exception):
    pass


class Worker:
    """Calls the function named `module:function` on each value that it is sent.

    Attributes:
        variables: what its environment has beyond this process's, such as its GPU.
    """

    def __init__(self, function: str, threads: int, variables: dict[str, str] | None = None) -> None:
        self.variables = variables or {}
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, function))
        counts = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        with _environment(_KEEP_FREED_MEMORY | _REST_WHEN_IDLE | counts | self.variables):
            self.process.start()
        far_end.close()

    def send(self, argument: object) -> None:
        with suppress(OSError):  # `receive` tells of a worker that is gone
            self.connection.send(argument)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            raise WorkerDied(_cause_of_death(self.process.exitcode or 0)) from None

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """A spawned process inherits these, and its libraries read them as they load."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _serve(connection: Connection, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)  # standard output is for the parent's results alone
    function: Callable[[Any], Any] = resolve_name(name)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(function(connection.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The worker process ended with status {exit_code}."
    name = signal.Signals(-exit_code).name
    guess = ", perhaps for lack of memory" if name == "SIGKILL" else ""
    return f"The worker process was ended by {name}{guess}."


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
