"""Time and memory of each model, measured fairly.

Each model lives in a process of its own, so that its peak memory is its own. After a warm-up the
models take turns, one at a time, so that a drift in the machine's speed falls on all alike.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

import psutil

from crfbench.engine.executors.processes import Worker, WorkerDied
from crfbench.engine.executors.runner import Progress
from crfbench.engine.jobs import LIBRARIES_BYTES, Job, plan_jobs
from crfbench.engine.planning.studies import Study
from crfbench.registry import model_entry
from crfbench.spec import Runtime
from crfbench.store.records import Record
from crfbench.support.limits import memory_available

_SAMPLE_SECONDS = 0.02


@dataclass
class Measurement:
    """The repeats of one model on one engine, and the most memory that its process held in any of them."""

    job: Job
    records: list[Record] = field(default_factory=list)
    peak_bytes: int = 0
    gpu_bytes: int | None = None


def measure(study: Study, runtimes: Sequence[Runtime], repeats: int, progress: Progress) -> list[Measurement]:
    """Fit every model of the study on its first split, `repeats` times on each engine that can run it."""
    first_split = replace(study, splits=study.splits[:1])
    by_engine = [
        [alone for job in plan_jobs([first_split], runtime) for alone in job.one_by_one()]
        for runtime in runtimes
    ]
    jobs = {job.runs[0].key: job for same_model in zip(*by_engine, strict=True) for job in same_model}
    measurements = [Measurement(job) for job in jobs.values()]
    for measurement in measurements:
        measurement.job.require_room("Timing")
    progress.expect(len(measurements) * repeats)
    for batch in _batches(measurements):
        with ExitStack() as stack:
            workers = [
                stack.enter_context(
                    closing(Worker("crfbench.engine.executors.timing:fit_once", runtimes[0].threads))
                )
                for _ in batch
            ]
            for measurement, worker in zip(batch, workers, strict=True):
                _call(worker, _warm_up(measurement.job))
            for _ in range(repeats):
                for measurement, worker in zip(batch, workers, strict=True):
                    with _watching_memory(worker, measurement):
                        record, gpu_bytes = _call(worker, measurement.job)
                    measurement.records.append(record)
                    if gpu_bytes is not None:
                        measurement.gpu_bytes = max(gpu_bytes, measurement.gpu_bytes or 0)
                    progress.advance(record)
    return measurements


def fit_once(job: Job) -> tuple[Record, int | None]:
    """In a worker: the job's one record, and the most memory that it held on a GPU."""
    from crfbench.engine.execute import execute

    (record,) = execute(job)
    if record.task != "node" or record.device == "cpu":
        return record, None
    from crfbench.gnn.device import take_peak_bytes

    return record, take_peak_bytes(record.device)


def _batches(measurements: list[Measurement]) -> Iterator[list[Measurement]]:
    """As many models at a time as half of the free memory holds."""
    batch: list[Measurement] = []
    room = memory_available() / 2
    for measurement in measurements:
        batch.append(measurement)
        if len(batch) > 1 and sum(LIBRARIES_BYTES + each.job.memory_needed() for each in batch) > room:
            yield batch[:-1]
            batch = [measurement]
    yield batch


def _warm_up(job: Job) -> Job:
    (run,) = job.runs
    short = model_entry(run.task, run.model).settings.warm_up
    return replace(job, runs=(run.changed(params=run.params | short),))


def _call(worker: Worker, job: Job) -> tuple[Record, int | None]:
    worker.send(job)
    try:
        return worker.receive()
    except WorkerDied as death:
        return job.record(job.runs[0], error=str(death)), None


@contextmanager
def _watching_memory(worker: Worker, measurement: Measurement) -> Iterator[None]:
    """Sample the worker's resident memory from here, where sampling takes none of its time."""
    done = threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(worker.process.pid)
            while True:
                measurement.peak_bytes = max(measurement.peak_bytes, process.memory_info().rss)
                if done.wait(_SAMPLE_SECONDS):
                    return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
