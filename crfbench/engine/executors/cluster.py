"""Jobs on a Dask cluster. Data travels over the network, and only the client writes records."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from crfbench.engine.executors import Crash
from crfbench.engine.jobs import Job
from crfbench.engine.provenance import code_hash, library_versions
from crfbench.errors import UserError
from crfbench.problem import Dataset
from crfbench.store.records import Record

try:
    import dask
    import distributed
except ImportError as error:
    raise UserError(
        "--scheduler needs Dask, here and on each worker. Run: pip install distributed"
    ) from error

_CONNECT_SECONDS = 10
_FETCH_SECONDS = 10
_WORKER_WAIT = "60s"
_POLL_SECONDS = 1
_KILLED = Crash("Every Dask worker that took this job died.")

# Seeds and thread limits belong to a whole process, so a worker with several threads must take turns.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self.client: Any = None
        self.datasets: dict[Dataset, Any] = {}

    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Record] | Crash]]:
        """Dask blames every task that a dead worker held, so each of those gets a last turn by itself."""
        self._connect()
        suspects = []
        for job, outcome in self._run(jobs):
            if outcome is _KILLED and len(jobs) > 1:
                suspects.append(job)
            else:
                yield job, outcome
        for job in suspects:
            self.datasets.clear()  # whose own tasks may have been blamed too
            yield from self._run([job])

    def _run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Record] | Crash]]:
        self._await_a_worker()
        pending = {self._submit(job): job for job in jobs}
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in pending:
            future.add_done_callback(finished.put)
        while pending:
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except Empty:
                self._await_a_worker()
            else:
                yield pending.pop(future), self._outcome(future)

    def _outcome(self, future: Any) -> list[Record] | Crash:
        """A result can die with its worker before it is fetched. Dask then waits for another to make it again."""
        while True:
            try:
                return future.result(timeout=_FETCH_SECONDS)
            except distributed.KilledWorker:
                return _KILLED
            except Exception as error:
                if not isinstance(error, TimeoutError) or future.status == "error":
                    return Crash(f"Dask could not run this job: {type(error).__name__}: {error}")
            self._await_a_worker()

    def close(self) -> None:
        if self.client:
            self.client.close()

    def _connect(self) -> None:
        try:
            self.client = self.client or distributed.Client(
                self.address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot reach a Dask scheduler at {self.address}: {error}") from error

    def _await_a_worker(self) -> None:
        """Dask itself would wait for ever."""
        patience = dask.config.get("crfbench.worker-wait", _WORKER_WAIT)
        try:
            self.client.wait_for_workers(1, timeout=patience)
        except (TimeoutError, OSError) as error:
            raise UserError(
                f"The Dask scheduler at {self.address} has had no worker for {patience}. Start one with "
                f"`dask worker {self.address} --nthreads 1`, or set DASK_CRFBENCH__WORKER_WAIT=10m to wait longer."
            ) from error

    def _submit(self, job: Job) -> Any:
        if job.data not in self.datasets:
            # A task, unlike scattered data, can be made again after the worker that held it has died.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self.datasets[job.data] = self.client.submit(partial(_identity, job.data), pure=False)
        rest = partial(Job, **{key: value for key, value in vars(job).items() if key != "data"})
        return self.client.submit(partial(_execute_remotely, rest), self.datasets[job.data], pure=False)


def _identity(data: Dataset) -> Dataset:
    return data


def _execute_remotely(make_job: Callable[[Dataset], Job], data: Dataset) -> list[Record]:
    from crfbench.engine.execute import execute

    job = make_job(data)
    for run in job.runs:
        if (run.code.partition("+")[0], run.versions) != (code_hash(run.task), library_versions(run.task)):
            reason = (
                "The worker's crfbench or its libraries differ from the client's. Install the same on both."
            )
            return [job.record(run, error=reason) for run in job.runs]
    try:
        job.require_card()
    except UserError as error:
        return [job.record(run, error=f"On the Dask worker: {error}") for run in job.runs]
    with _ONE_JOB_AT_A_TIME:
        return execute(job)
