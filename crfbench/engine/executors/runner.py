"""Getting a record for every run: from the folder where there is one, else from an executor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from crfbench.engine.executors import Crash, Executor
from crfbench.engine.jobs import Job
from crfbench.store.folder import DamagedRecord, RecordFolder
from crfbench.store.records import Record, Run
from crfbench.store.scores import ScoreCache
from crfbench.support.files import require_writable_folder


class Progress:
    """Is told of each run that is expected and finished. This base class shows nothing."""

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
        records, missing = self.stored_and_missing(jobs)
        if missing:
            require_writable_folder(self.folder.path, "Choose another --out.")
            self.progress.expect(sum(len(job.runs) for job in missing))
        cache = ScoreCache(self.folder.path.absolute() / "cache", self.force)
        for record in self._execute([replace(job, cache=cache) for job in missing]):
            records[record.key] = self.folder.put(record)
            self.progress.advance(record)
        return [records[key] for key in dict.fromkeys(run.key for job in jobs for run in job.runs)]

    def _execute(self, jobs: list[Job]) -> Iterator[Record]:
        """A job of several runs that crashes is tried run by run, to find the one at fault and spare the rest."""
        while jobs:
            again: list[Job] = []
            for job, outcome in self.executor.map(jobs):
                if not isinstance(outcome, Crash):
                    yield from outcome
                elif len(job.runs) == 1:
                    yield job.record(job.runs[0], error=outcome.reason)
                else:
                    again += job.one_by_one()
            jobs = again

    def stored_and_missing(self, jobs: Sequence[Job]) -> tuple[dict[str, Record], list[Job]]:
        """The stored records by key, and the jobs cut down to the runs that have none."""
        stored: dict[str, Record] = {}
        seen: set[str] = set()
        missing = []
        for job in jobs:
            to_run = []
            for run in job.runs:
                if run.key in seen:
                    continue
                seen.add(run.key)
                record = self._reusable(run)
                if record is None:
                    to_run.append(run)
                else:
                    stored[run.key] = record
            if to_run:
                missing.append(replace(job, runs=tuple(to_run)))
        return stored, missing

    def _reusable(self, run: Run) -> Record | None:
        try:
            record = None if self.force else self.folder.get(run)
        except DamagedRecord as error:
            self.progress.say(f"{error} It will be run again.")
            return None
        return record if record and not record.error else None
