"""Where jobs run: in this process, in local worker processes, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol

from crfbench.engine.jobs import Job
from crfbench.errors import UserError
from crfbench.store.records import Record


@dataclass(frozen=True)
class Crash:
    """The process that ran a job died."""

    reason: str


class Executor(Protocol):
    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Record] | Crash]]:
        """Yield each job with its outcome, as it ends."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Placement:
    """The user's choice of executor. `workers=None` takes as many as the cores, GPUs and memory allow."""

    workers: int | None = None
    scheduler: str | None = None
    in_process: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and not (isinstance(self.workers, Integral) and self.workers >= 1):
            raise UserError(f"jobs is a whole number of at least 1, not {self.workers!r}.")
        if sum(map(bool, (self.workers, self.scheduler, self.in_process))) > 1:
            raise UserError("Give only one of --jobs, --scheduler and --in-process.")


class InProcess:
    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, list[Record] | Crash]]:
        from crfbench.engine.execute import execute

        jobs[0].require_card()
        return ((job, execute(job)) for job in jobs)

    def close(self) -> None:
        """It holds nothing."""


@contextmanager
def open_executor(placement: Placement) -> Iterator[Executor]:
    executor: Executor
    if placement.scheduler:
        from crfbench.engine.executors.cluster import Cluster

        executor = Cluster(placement.scheduler)
    elif placement.in_process:
        executor = InProcess()
    else:
        from crfbench.engine.executors.processes import Processes

        executor = Processes(placement.workers)
    try:
        yield executor
    finally:
        executor.close()
