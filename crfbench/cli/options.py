"""The options that several commands share, in groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from crfbench.cli.output import say, say_notes
from crfbench.errors import UserError, unknown
from crfbench.support.spelling import names_in

if TYPE_CHECKING:
    from crfbench.engine.executors.runner import Runner
    from crfbench.engine.planning.request import Request
    from crfbench.engine.saved.applied import AppliedModel
    from crfbench.store.records import Record

DEFAULT_OUT = Path("results/runs")


def _model_name(typed: str) -> str:
    from crfbench.plugins.loading import short_name

    return short_name(typed)


Config = Annotated[Path | None, Option(metavar="FILE", help="A file of suites. Default: the built-in one.")]
SuiteName = Annotated[str | None, Option("--suite", metavar="NAME", help="A suite from `list suites`.")]
Metrics = Annotated[
    list[str] | None, Option("--metric", metavar="A,B", help="Metrics to show; differences use the first.")
]
Baseline = Annotated[
    str | None,
    Option(
        metavar="MODEL",
        parser=_model_name,
        help="Compare every row with this model, not with its own control.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="Where records are kept.")]
Engine = Annotated[str, Option(metavar="NAME", help="For networks: native, pyg or pyg-sparse.")]


def assignments(option: str, values: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in values or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise UserError(f"{option} takes key=value, not '{text}'.")
        if found.setdefault(key, value) != value:
            raise UserError(f"{option} gives {key} twice.")
    return found


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True)
class Sources:
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Names from `list datasets`, or files.", show_default=False),
    ] = None
    name: Annotated[str | None, Option(help="What to call the data set.")] = None
    task: Annotated[str | None, Option(help="node, multilabel, regression or hybrid.")] = None
    target: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS", help="What to predict: names, a glob, first:N, last:N or a Mulan XML file."
        ),
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns that are not features.")] = (
        None
    )
    missing: Annotated[list[str] | None, Option(metavar="VALUE", help="A value that means 'missing'.")] = None
    nominal: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Columns whose numbers are codes, not quantities.")
    ] = None
    positive: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Of two classes, the one to detect. Default: the rarer."),
    ] = None
    id: Annotated[str | None, Option(metavar="COLUMN", help="The column that names each row or node.")] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that holds each row's time, or none.")
    ] = None
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Rows with one value here stay together in a split; or none."),
    ] = None
    edges: Annotated[str | None, Option(metavar="FILE", help="An edge list, which makes the rows nodes.")] = (
        None
    )
    knn: Annotated[int | None, Option(metavar="K", help="Join each row to its K nearest, as a graph.")] = None
    test: Annotated[str | None, Option(metavar="FILE", help="Test rows, with the same columns.")] = None
    structure: Annotated[
        str | None, Option(metavar="FILE", help="Rows of from,to[,weight] that join targets, for a GCRF.")
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text files that are not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the table's first row names its columns.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook to read.")] = None
    trust: Annotated[
        bool | None, Option("--trust", help="Let a pyg: data set unpickle its download, which can run code.")
    ] = None

    def options(self) -> dict[str, Any]:
        return _given(asdict(self) | {"data": None})

    def choices(self) -> list[dict[str, Any]]:
        return [{"source": source, **self.options()} for source in dict.fromkeys(self.data or [])]


@dataclass(frozen=True)
class Selection:
    model: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Default: the task's controls, baselines and CRFs. train takes one."),
    ] = None
    suite: SuiteName = None
    config: Config = None
    seeds: Annotated[int | None, Option(metavar="N", help="Default: 10 for a graph, 1 for a table.")] = None
    first_seed: Annotated[int | None, Option(metavar="S", help="Default: 0.")] = None
    split: Annotated[str | None, Option(help="public, full, random, kfold or time; for train, also all.")] = (
        None
    )
    train_size: Annotated[float | None, Option(help="For random: a fraction, or a count per class.")] = None
    folds: Annotated[int | None, Option(metavar="N", help="For kfold and time.")] = None
    gap: Annotated[
        int | None, Option(metavar="N", help="For time: the times left out before each test block.")
    ] = None
    set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting; gcn.lr=... is for one model.")
    ] = None
    grid: Annotated[list[str] | None, Option(metavar="KEY=V1,V2", help="Every combination of these.")] = None

    def options(self) -> dict[str, Any]:
        """As the Python functions take them."""
        grid = {key: names_in(values) for key, values in assignments("--grid", self.grid).items()}
        return asdict(self) | {"set": assignments("--set", self.set), "grid": grid}


@dataclass(frozen=True)
class Machine:
    threads: Annotated[int, Option(metavar="N", help="Threads of each job.")] = 1
    device: Annotated[str, Option(help="For networks: cpu, cuda, cuda:1, ...")] = "cpu"


def request_of(sources: Sources, selection: Selection, machine: Machine, **others: object) -> "Request":
    from crfbench.engine.planning.request import Request

    return Request.parse(sources.data, sources.options() | selection.options() | asdict(machine) | others)


@dataclass(frozen=True)
class Execution:
    out: Out = DEFAULT_OUT
    force: Annotated[bool, Option("--force", help="Ignore stored records.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and stop.")] = False
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Worker processes. Default: what cores and memory allow.")
    ] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None
    in_process: Annotated[bool, Option("--in-process", help="Start no worker, for a debugger.")] = False

    @contextmanager
    def runner(self) -> "Iterator[Runner]":
        from crfbench.cli.progress import terminal_progress
        from crfbench.engine.executors import Placement, open_executor
        from crfbench.engine.executors.runner import Runner
        from crfbench.store.folder import RecordFolder

        placement = Placement(self.jobs, self.scheduler, self.in_process)
        with open_executor(placement) as executor, terminal_progress() as progress:
            yield Runner(RecordFolder(self.out), executor, self.force, progress)


@dataclass(frozen=True)
class SavedModel:
    path: Annotated[Path, Argument(help="A model that `train` saved.")]
    model: Annotated[
        list[str] | None, Option(metavar="FILE.py:CLASS", help="The plug-ins that it needs.")
    ] = None

    def apply(self, sources: Sources) -> "AppliedModel":
        """Open it on the data, and say how that was read."""
        from crfbench.engine.saved.trained import TrainedModel

        choices = sources.choices()
        if len(choices) > 1:
            raise UserError("Give one data set, or none for the one that the model learned from.")
        trained = TrainedModel.open(self.path, names_in(self.model))
        applied = trained.apply(choices[0] if choices else sources.options(), objects={})
        whose = "the data that the model learned from" if applied.split else "other data than the model's own"
        say(f"{applied.data.name}: {applied.data.summary}; {whose}.")
        say_notes((*applied.notes, *applied.warnings))
        return applied


@dataclass(frozen=True)
class Stored:
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Folders of records, or .jsonl files.")]
    dataset: Annotated[
        list[str] | None, Option("--dataset", "--data", metavar="A,B", help="Only these; globs work.")
    ] = None
    model: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None
    split: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None
    task: Annotated[list[str] | None, Option(metavar="A,B", help="Only these; globs work.")] = None

    def records(self, baseline: str | None) -> "list[Record]":
        """The records that pass the filters. The baseline passes the filter on models."""
        from crfbench.store.folder import read_records

        records = read_records(self.paths)
        if not records:
            raise UserError(f"There are no records in {', '.join(map(str, self.paths))}.")
        for field in ("dataset", "task", "split", "model"):
            if typed := getattr(self, field):
                present = list(dict.fromkeys(getattr(record, field) for record in records))
                kept = _matching(field, typed, present) | ({baseline} if field == "model" else set())
                records = [record for record in records if getattr(record, field) in kept]
        return records


def _matching(field: str, typed: list[str], present: list[str]) -> set[str]:
    found = {name for name in typed if name in present}  # whole, since a generator's name holds commas
    for pattern in names_in([name for name in typed if name not in present]):
        if not (matches := {name for name in present if fnmatchcase(name, pattern)}):
            raise unknown(field, pattern, present)
        found |= matches
    if not found:
        raise UserError(f"--{field} names nothing. Choose from: {', '.join(present)}.")
    return found
