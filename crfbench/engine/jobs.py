"""Jobs: the runs that share one data set, split and seed, and so can share work."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from crfbench.engine.provenance import code_hash, hardware, library_versions
from crfbench.errors import UserError
from crfbench.plugins.loading import Plugin, plugin_of
from crfbench.plugins.references import plugin_names
from crfbench.problem import Dataset, Split
from crfbench.registry import TASKS, model_entry
from crfbench.spec import ModelSpec, Runtime
from crfbench.store.records import FORMAT, Record, Run, Tuning
from crfbench.store.scores import ScoreCache
from crfbench.support.hashing import hash_json
from crfbench.support.limits import MAX_RUNS, require_memory
from crfbench.tasks import task_of

if TYPE_CHECKING:
    from crfbench.engine.planning.studies import Study

LIBRARIES_BYTES = 400_000_000
"""What a process holds before it is given a job."""

_SAME_FOR_EVERY_MODEL = {"task", "data_hash", "split_hash", "split_options", "seed", "threads", "versions"}


@dataclass(frozen=True)
class Job:
    """All that a worker needs, the data included. Running one twice does no harm.

    Attributes:
        cache: where its base predictors' scores are kept between commands. Without one, all are fitted.
    """

    data: Dataset
    split: Split
    runs: tuple[Run, ...]
    keeps_curves: bool = False
    plugins: tuple[Plugin, ...] = ()
    cache: ScoreCache | None = None

    @property
    def scores_key(self) -> str:
        """All that can change a base predictor's scores, or their cost, but for its own settings."""
        shared = self.runs[0].model_dump(include=_SAME_FOR_EVERY_MODEL)
        return hash_json([shared, code_hash(self.data.task), hardware()])

    def one_by_one(self) -> list["Job"]:
        return [replace(self, runs=(run,)) for run in self.runs]

    def record(self, run: Run, **outcome: object) -> Record:
        """A failed run names no card: its record may be made by a client that has none."""
        machine = hardware() if outcome.get("error") else hardware(run.device)
        known = {"format": FORMAT, "sizes": self.split.rows.sizes, "hardware": machine}
        return Record.model_validate(run.model_dump() | known | outcome)

    def memory_needed(self) -> int:
        return max(model_entry(run.task, run.model).memory_needed(self.data, run.params) for run in self.runs)

    def require_card(self) -> None:
        """Refuse a job for a GPU that this machine lacks."""
        if self.runs[0].device != "cpu":
            resolve_name("crfbench.gnn.device:require_card")(self.runs[0].device)

    def require_room(self, doing: str) -> None:
        """Refuse a job of one run that this machine could not take even by itself."""
        self.require_card()
        mend = "Use a narrower model, smaller data or a larger machine."
        require_memory(LIBRARIES_BYTES + self.memory_needed(), f"{doing} {self.runs[0].model}", mend)


def describe_run(
    data: Dataset, split: Split, model: ModelSpec, runtime: Runtime, tuning: Tuning | None = None
) -> Run:
    entry = model_entry(data.task, model.name)
    engine = runtime.engine if runtime.engine in entry.engines else entry.engines[0]
    if engine != "native":
        entry.settings.model_validate(model.params).require_engine(engine, model.name)
    own_code = [plugin_of(name).digest for name in plugin_names(model.name, model.params)]
    return Run(
        dataset=data.name,
        task=data.task,
        data_hash=data.hash,
        split=split.name,
        split_options=split.options,
        split_hash=split.hash,
        seed=split.seed,
        fold=split.fold,
        model=model.name,
        params=model.params,
        tuning=tuning,
        engine=engine,
        device=runtime.device,
        threads=runtime.threads,
        code="+".join([code_hash(data.task), *own_code]),
        versions=library_versions(data.task),
    )


def jobs_of(data: Dataset, split: Split, runs: Iterable[Run], keeps_curves: bool = False) -> list[Job]:
    runs = tuple(runs)
    needed = dict.fromkeys(name for run in runs for name in plugin_names(run.model, run.params))
    job = Job(data, split, runs, keeps_curves, tuple(map(plugin_of, needed)))
    return [job] if TASKS[data.task].shares_work else job.one_by_one()


def plan_jobs(studies: "Sequence[Study]", runtime: Runtime) -> Iterator[Job]:
    specs = [[spec for variants in study.models for spec in variants.specs()] for study in studies]
    require_few_enough(
        sum(len(study.splits) * len(models) for study, models in zip(studies, specs, strict=True))
    )
    for study, models in zip(studies, specs, strict=True):
        task_of(study.data).check_runtime(runtime)
        for split in study.splits:
            runs = (describe_run(study.data, split, model, runtime) for model in models)
            yield from jobs_of(study.data, split, runs, keeps_curves=split is study.splits[0])


def require_few_enough(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(
            f"That is {runs:,} runs, and one command takes {MAX_RUNS:,}. Use fewer seeds or settings."
        )
