"""Tuning on validation data, with an equal budget for every model.

Selection is nested. One split's validation rows can be another's test rows, so each distinct split
picks its own winner, from its own training and validation rows. Seeds that share a split pick together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from crfbench.engine.jobs import Job, describe_run, jobs_of, require_few_enough
from crfbench.engine.plan import Study
from crfbench.engine.runner import Runner
from crfbench.engine.search import Budget, Search, make_search
from crfbench.errors import unknown
from crfbench.problem import Dataset, Graph, Split
from crfbench.registry import TASKS, merit, shown_metrics
from crfbench.spec import ModelSpec, Runtime
from crfbench.store.records import Record, Run, Tuning
from crfbench.tasks import task_of


@dataclass
class _Contest:
    """The search for one model's best settings on one split."""

    search: Search
    metric: str
    scores: list[tuple[float, ModelSpec]] = field(default_factory=list)
    failure: str = ""

    def judge(self, model: ModelSpec, records: Sequence[Record]) -> None:
        values = [value for record in records if (value := record.metrics.get(self.metric)) is not None]
        errors = [record.error for record in records if record.error]
        if errors or not values:
            undefined = f"Its {self.metric} is undefined on the validation rows. Choose by another --metric."
            self.failure = errors[0] if errors else undefined
            self.search.tell(None)
        else:
            self.scores.append((fmean(values), model))
            self.search.tell(merit(self.metric, fmean(values)))


@dataclass(frozen=True)
class _Arena:
    """The contests that are judged on the same rows.

    Attributes:
        outer: the splits on which the winners are tested: one, or the seeds that share it.
        inner: the splits on which trials are scored, whose test rows are none of those.
    """

    data: Dataset
    outer: list[Split]
    inner: list[Split]
    contests: list[_Contest]


class Sweep:
    def __init__(
        self, studies: Sequence[Study], runtime: Runtime, budget: Budget, metric: str | None
    ) -> None:
        budget.check([variants for study in studies for variants in study.models])
        self.runtime = runtime
        self.arenas = [arena for study in studies for arena in _arenas(study, budget, metric)]
        for study in studies:
            task_of(study.data).check_runtime(runtime)
        require_few_enough(self.trial_runs)

    @property
    def trial_runs(self) -> int:
        return sum(
            len(arena.inner) * contest.search.trials for arena in self.arenas for contest in arena.contests
        )

    def forecast(self) -> list[dict[str, Any]]:
        """The validation runs that each model will take on each data set."""
        runs: Counter[tuple[str, str, int]] = Counter()
        for arena in self.arenas:
            for search in (contest.search for contest in arena.contests):
                runs[arena.data.name, search.variants.entry.name, search.trials] += (
                    len(arena.inner) * search.trials
                )
        return [{"dataset": d, "model": m, "trials": t, "runs": count} for (d, m, t), count in runs.items()]

    def search(self, runner: Runner) -> list[Record]:
        """Run every trial, and return their records, whose metrics are all of validation rows."""
        runner = replace(runner, folder=runner.folder.trials)
        records: dict[str, Record] = {}
        while True:
            jobs: list[Job] = []
            asked: list[tuple[_Contest, ModelSpec, list[Run]]] = []
            for arena in self.arenas:
                entrants = [
                    (contest, model, self._inner_runs(arena, model))
                    for contest in arena.contests
                    for model in contest.search.ask()
                ]
                for index, split in enumerate(arena.inner):
                    jobs += jobs_of(arena.data, split, (runs[index] for _, _, runs in entrants))
                asked += entrants
            if not asked:
                return list(records.values())
            records |= {record.key: record for record in runner.complete(jobs)}
            for contest, model, runs in asked:
                contest.judge(model, [records[run.key] for run in runs])

    def score_winners(self, runner: Runner) -> list[Record]:
        """Fit each winner once more and score it on its test rows. A search with no winner is a failed run."""
        jobs: list[Job] = []
        failures = []
        for arena in self.arenas:
            for split in arena.outer:
                runs = [(contest, self._final_run(arena.data, split, contest)) for contest in arena.contests]
                winners = (run for contest, run in runs if contest.scores)
                jobs += jobs_of(arena.data, split, winners, keeps_curves=split is arena.outer[0])
                failures += [
                    Job(arena.data, split, ()).record(run, error=f"No trial gave a score. {contest.failure}")
                    for contest, run in runs
                    if not contest.scores
                ]
        return runner.complete(jobs) + [runner.folder.put(record) for record in failures]

    def _inner_runs(self, arena: _Arena, model: ModelSpec) -> list[Run]:
        return [describe_run(arena.data, split, model, self.runtime) for split in arena.inner]

    def _final_run(self, data: Dataset, split: Split, contest: _Contest) -> Run:
        search = contest.search
        score, model = max(
            contest.scores,
            key=lambda pair: merit(contest.metric, pair[0]),
            default=(None, search.variants.spec({})),
        )
        tuning = Tuning(space=search.space, trials=search.trials, metric=contest.metric, validation=score)
        return describe_run(data, split, model, self.runtime, tuning)


def _arenas(study: Study, budget: Budget, metric: str | None) -> Iterator[_Arena]:
    known = TASKS[study.data.task].metrics
    if metric not in (None, *known):
        raise unknown(f"{study.data.task} metric", str(metric), known)
    two_classes = isinstance(study.data, Graph) and len(study.data.classes) == 2
    metric = metric or shown_metrics(study.data.task, two_classes)[0]
    same_rows: dict[str, list[Split]] = defaultdict(list)
    for split in study.splits:
        same_rows[split.rows.hash].append(split)
    for outer in same_rows.values():
        partitions = task_of(study.data).inner_partitions
        inner = [replace(split, rows=rows) for split in outer for rows in partitions(study.data, split)]
        contests = [_Contest(make_search(v, budget, outer[0].seed), metric) for v in study.models]
        yield _Arena(study.data, outer, inner, contests)
