"""Getting a record for every run: from the folder where there is one, else from an executor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from crfbench.engine.executors import Crash, Executor
from crfbench.engine.jobs import Job
from crfbench.files import require_writable_folder
from crfbench.store.folder import DamagedRecord, RecordFolder
from crfbench.store.records import Record, Run
from crfbench.store.scores import ScoreCache


class Progress:
    """Hears how the work goes. This one keeps it to itself."""

    def expect(self, runs: int) -> None: ...

    def advance(self, record: Record) -> None: ...

    def say(self, message: str) -> None: ...


@dataclass(frozen=True)
class Runner:
    """Completes jobs into one folder. With `force` it ignores what is stored there."""

    folder: RecordFolder
    executor: Executor
    force: bool = False
    progress: Progress = field(default_factory=Progress)

    def complete(self, jobs: Iterable[Job]) -> list[Record]:
        """One record for each distinct run, in the order of the jobs. Each is stored as soon as it exists."""
        jobs = list(jobs)
        records, missing = self.sort_out(jobs)
        if missing:
            require_writable_folder(self.folder.path, "Choose another --out.")
            self.progress.expect(sum(len(job.runs) for job in missing))
        cache = ScoreCache(self.folder.path.absolute() / "cache", self.force)
        missing = [replace(job, cache=cache) for job in missing]
        while missing:
            again: list[Job] = []
            for job, outcome in self.executor.map(missing):
                if isinstance(outcome, Crash) and len(job.runs) > 1:
                    again += job.one_by_one()  # to find the model that did it, and spare the others
                    continue
                for record in (
                    [job.record(job.runs[0], error=outcome.reason)] if isinstance(outcome, Crash) else outcome
                ):
                    records[record.key] = self.folder.put(record)
                    self.progress.advance(record)
            missing = again
        return [records[key] for key in dict.fromkeys(run.key for job in jobs for run in job.runs)]

    def sort_out(self, jobs: Sequence[Job]) -> tuple[dict[str, Record], list[Job]]:
        """The stored records by key, and the jobs cut down to the runs that have none."""
        stored: dict[str, Record] = {}
        seen: set[str] = set()
        missing = []
        for job in jobs:
            fresh = {run.key: run for run in job.runs if run.key not in seen}
            seen.update(fresh)
            stored.update({key: record for key, run in fresh.items() if (record := self._reusable(run))})
            if runs := tuple(run for key, run in fresh.items() if key not in stored):
                missing.append(replace(job, runs=runs))
        return stored, missing

    def _reusable(self, run: Run) -> Record | None:
        try:
            record = None if self.force else self.folder.get(run)
        except DamagedRecord as error:
            self.progress.say(f"{error} It will be run again.")
            return None
        return record if record and not record.error else None
