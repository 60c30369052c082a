"""Tuning on validation data, with an equal budget for every model: all of a grid, or what Optuna proposes.

Selection is nested. One split's validation rows can be another's test rows, so each distinct split
picks its own winner, from its own training and validation rows. Seeds that share a split pick together.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Protocol

from crfbench.engine.executors.runner import Runner
from crfbench.engine.jobs import Job, describe_run, jobs_of, require_few_enough
from crfbench.engine.planning.studies import Study
from crfbench.engine.planning.variants import Variants, require_known_keys, setting_for
from crfbench.errors import UserError, unknown
from crfbench.problem import Dataset, Graph, Split
from crfbench.registry import TASKS, merit, shown_metrics
from crfbench.settings import Choice, Range
from crfbench.spec import ModelSpec, Overrides, Runtime
from crfbench.store.records import Record, Run, Tuning
from crfbench.tasks import task_of

# Proposals are made a few at a time so that workers stay busy. The number is fixed, so that a
# winner does not depend on how many workers there are.
_PROPOSALS_AT_ONCE = 4


@dataclass(frozen=True)
class Budget:
    """The number of trials for each model and the user's own ranges. With no `trials`, a grid is searched whole."""

    trials: int | None = None
    ranges: dict[str, Range] = field(default_factory=dict)

    def check(self, models: Sequence[Variants]) -> None:
        if self.ranges and not self.trials:
            raise UserError("--range needs --trials N.")
        if not self.trials and not any(variants.grid for variants in models):
            raise UserError("There is nothing to search. Give --grid key=v1,v2 or --trials N.")
        require_known_keys(Overrides(set=self.ranges), [variants.entry for variants in models])


class Search(Protocol):
    variants: Variants
    space: dict[str, str]
    trials: int

    def ask(self) -> list[ModelSpec]:
        """The next settings to try; none once the budget is spent."""

    def tell(self, merit: float | None) -> None:
        """The merit of the earliest settings not yet told of, or None if they failed."""


def make_search(variants: Variants, budget: Budget, seed: int) -> Search:
    """What the user names in grids and ranges is the whole space. Failing that, the model's own is."""
    named: dict[str, Range | Choice] = {key: Choice(tuple(values)) for key, values in variants.grid.items()}
    for key in sorted(budget.ranges, key=lambda key: "." in key):
        if setting := setting_for(key, variants.entry):
            named[setting] = budget.ranges[key]
    space = named or {
        key: mark for key, mark in variants.entry.search_space().items() if key not in variants.fixed
    }
    if budget.trials and space:
        return OptunaSearch(variants, space, budget.trials, seed)
    return GridSearch(variants)


class GridSearch:
    def __init__(self, variants: Variants) -> None:
        self.variants = variants
        self.untried = variants.specs()
        self.space = {key: str(Choice(tuple(values))) for key, values in variants.grid.items()}
        self.trials = len(self.untried)

    def ask(self) -> list[ModelSpec]:
        untried, self.untried = self.untried, []
        return untried

    def tell(self, merit: float | None) -> None:
        """A grid does not adapt."""


class OptunaSearch:
    """Tree-structured Parzen estimation, seeded."""

    def __init__(self, variants: Variants, space: dict[str, Range | Choice], trials: int, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.variants = variants
        self.space = {key: str(mark) for key, mark in space.items()}
        self.trials = self.left = trials
        self.distributions = {key: _distribution(variants, key, mark) for key, mark in space.items()}
        self.study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        self.open: deque[optuna.Trial] = deque()

    def ask(self) -> list[ModelSpec]:
        proposals = [self.study.ask(self.distributions) for _ in range(min(self.left, _PROPOSALS_AT_ONCE))]
        self.left -= len(proposals)
        self.open += proposals
        return [self.variants.spec(proposal.params) for proposal in proposals]

    def tell(self, merit: float | None) -> None:
        self.study.tell(self.open.popleft(), float("-inf") if merit is None else merit)


def _distribution(variants: Variants, key: str, mark: Range | Choice) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(mark, Choice):
        return CategoricalDistribution(mark.values)
    low, high = (variants.spec({key: bound}).params[key] for bound in (mark.low, mark.high))
    if isinstance(low, bool) or not isinstance(low, int | float):
        raise UserError(f"{key} is not a number, so it has no range. Use --grid.")
    if isinstance(low, int):
        return IntDistribution(low, high, log=mark.log)
    return FloatDistribution(low, high, log=mark.log)


@dataclass
class _Tuner:
    """The search for one model's best settings on one split."""

    search: Search
    metric: str
    scores: list[tuple[float, ModelSpec]] = field(default_factory=list)
    failure: str = ""

    def record_trial(self, model: ModelSpec, records: Sequence[Record]) -> None:
        scores = [record.metrics.get(self.metric) for record in records]
        defined = [score for score in scores if score is not None]
        errors = [record.error for record in records if record.error]
        if errors or not defined:
            undefined = f"Its {self.metric} is undefined on the validation rows. Choose by another --metric."
            self.failure = errors[0] if errors else undefined
            self.search.tell(None)
        else:
            self.scores.append((fmean(defined), model))
            self.search.tell(merit(self.metric, fmean(defined)))


@dataclass(frozen=True)
class _Selection:
    """The tuning of every model on one split, whose trials are all scored on the same rows.

    Attributes:
        outer: the splits on which the winners are tested: one, or the seeds that share it.
        inner: the splits on which trials are scored, whose test rows are none of those.
    """

    data: Dataset
    outer: list[Split]
    inner: list[Split]
    tuners: list[_Tuner]


class Sweep:
    def __init__(
        self, studies: Sequence[Study], runtime: Runtime, budget: Budget, metric: str | None
    ) -> None:
        budget.check([variants for study in studies for variants in study.models])
        self.runtime = runtime
        self.selections = [selection for study in studies for selection in _selections(study, budget, metric)]
        for study in studies:
            task_of(study.data).check_runtime(runtime)
        require_few_enough(self.trial_runs)

    @property
    def trial_runs(self) -> int:
        return sum(
            len(selection.inner) * tuner.search.trials
            for selection in self.selections
            for tuner in selection.tuners
        )

    def forecast(self) -> list[dict[str, Any]]:
        """The validation runs that each model will take on each data set."""
        runs: Counter[tuple[str, str, int]] = Counter()
        for selection in self.selections:
            for search in (tuner.search for tuner in selection.tuners):
                runs[selection.data.name, search.variants.entry.name, search.trials] += (
                    len(selection.inner) * search.trials
                )
        return [{"dataset": d, "model": m, "trials": t, "runs": count} for (d, m, t), count in runs.items()]

    def search(self, runner: Runner) -> list[Record]:
        """Run every trial, and return their records, whose metrics are all of validation rows."""
        runner = replace(runner, folder=runner.folder.trials)
        records: dict[str, Record] = {}
        while True:
            jobs: list[Job] = []
            asked: list[tuple[_Tuner, ModelSpec, list[Run]]] = []
            for selection in self.selections:
                proposals = [
                    (tuner, model, self._inner_runs(selection, model))
                    for tuner in selection.tuners
                    for model in tuner.search.ask()
                ]
                for index, split in enumerate(selection.inner):
                    jobs += jobs_of(selection.data, split, (runs[index] for _, _, runs in proposals))
                asked += proposals
            if not asked:
                return list(records.values())
            records |= {record.key: record for record in runner.complete(jobs)}
            for tuner, model, runs in asked:
                tuner.record_trial(model, [records[run.key] for run in runs])

    def score_winners(self, runner: Runner) -> list[Record]:
        """Fit each winner once more and score it on its test rows. A search with no winner is a failed run."""
        jobs: list[Job] = []
        failures = []
        for selection in self.selections:
            for split in selection.outer:
                runs = [(tuner, self._final_run(selection.data, split, tuner)) for tuner in selection.tuners]
                winners = (run for tuner, run in runs if tuner.scores)
                jobs += jobs_of(selection.data, split, winners, keeps_curves=split is selection.outer[0])
                failures += [
                    Job(selection.data, split, ()).record(
                        run, error=f"No trial gave a score. {tuner.failure}"
                    )
                    for tuner, run in runs
                    if not tuner.scores
                ]
        return runner.complete(jobs) + [runner.folder.put(record) for record in failures]

    def _inner_runs(self, selection: _Selection, model: ModelSpec) -> list[Run]:
        return [describe_run(selection.data, split, model, self.runtime) for split in selection.inner]

    def _final_run(self, data: Dataset, split: Split, tuner: _Tuner) -> Run:
        search = tuner.search
        score, model = max(
            tuner.scores,
            key=lambda pair: merit(tuner.metric, pair[0]),
            default=(None, search.variants.spec({})),
        )
        tuning = Tuning(space=search.space, trials=search.trials, metric=tuner.metric, validation=score)
        return describe_run(data, split, model, self.runtime, tuning)


def _selections(study: Study, budget: Budget, metric: str | None) -> Iterator[_Selection]:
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
        tuners = [_Tuner(make_search(v, budget, outer[0].seed), metric) for v in study.models]
        yield _Selection(study.data, outer, inner, tuners)
