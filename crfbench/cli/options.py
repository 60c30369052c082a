"""The options that say what to run and where."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from crfbench.cli.output import say
from crfbench.errors import UserError

if TYPE_CHECKING:
    from crfbench.engine.plan import Study
    from crfbench.engine.runner import Runner
    from crfbench.engine.suites import Suite
    from crfbench.spec import Runtime

DEFAULT_OUT = Path("results/runs")


def _model_name(typed: str) -> str:
    from crfbench.plugins import short_name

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


def listed(values: Iterable[str] | None) -> list[str]:
    """The items of an option that takes commas and may be repeated."""
    items = (item.strip() for value in values or [] for item in value.split(","))
    return list(dict.fromkeys(filter(None, items)))


def assignments(option: str, values: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in values or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise UserError(f"{option} takes key=value, not '{text}'.")
        if found.setdefault(key, value) != value:
            raise UserError(f"{option} gives {key} twice.")
    return found


def given(values: dict[str, Any]) -> dict[str, Any]:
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
        return given(asdict(self) | {"data": None})

    def choices(self) -> list[dict[str, Any]]:
        return [{"source": source, **self.options()} for source in dict.fromkeys(self.data or [])]


def chosen_suite(name: str | None, config: Path | None, sources: Sources) -> "Suite | None":
    """The suite, or None if the command names data sets instead."""
    if name:
        from crfbench.engine.suites import find_suite

        return find_suite(name, config)
    if config:
        raise UserError(f"--config needs --suite NAME. See `crfbench list suites --config {config}`.")
    if not sources.data:
        raise UserError("Name a data set or a --suite. See `crfbench list datasets`.")
    return None


@dataclass(frozen=True)
class Selection:
    model: Annotated[
        list[str] | None, Option(metavar="A,B", help="Default: the task's controls, baselines and CRFs.")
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
        int | None, Option(metavar="N", help="For time: rows left out before each test block.")
    ] = None
    set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting; gcn.lr=... is for one model.")
    ] = None
    grid: Annotated[list[str] | None, Option(metavar="KEY=V1,V2", help="Every combination of these.")] = None

    def studies(self, sources: Sources, tested: bool = True) -> "list[Study]":
        """Plan the work, and say how each data set was read. `tested` refuses a split with no test rows."""
        from crfbench.engine.plan import plan_experiment, plan_suite
        from crfbench.spec import Experiment

        plain = {key: value for key, value in given(asdict(self)).items() if key in Experiment.model_fields}
        command = Experiment.parse(
            plain
            | {
                "data": sources.choices(),
                "models": listed(self.model),
                "set": assignments("--set", self.set),
                "grid": {key: listed([values]) for key, values in assignments("--grid", self.grid).items()},
            }
        )
        suite = chosen_suite(self.suite, self.config, sources)
        if suite and (options := sources.options()):
            raise UserError(
                f"--{min(options)} does not go with --suite. Give it with the data set, in the file."
            )
        studies = plan_suite(suite.parts, command) if suite else plan_experiment(command)
        if tested and any(study.splits[0].name == "all" for study in studies):
            raise UserError("The split 'all' leaves nothing to test on, so it is for `train` alone.")
        for data, split in {study.data: study.splits[-1] for study in studies}.items():
            sizes = ", ".join(f"{count:,} {part}" for part, count in split.rows.sizes.items() if count)
            say(f"{data.name}: {data.task} task; {data.summary}; {split.name} split: {sizes}.")
            for note in data.notes:
                say(f"  {note}")
        return studies


@dataclass(frozen=True)
class Machine:
    threads: Annotated[int, Option(metavar="N", help="Threads of each job.")] = 1
    device: Annotated[str, Option(help="For networks: cpu, cuda, cuda:1, ...")] = "cpu"

    def runtime(self, engine: str) -> "Runtime":
        from crfbench.spec import Runtime

        return Runtime.parse(asdict(self) | {"engine": engine})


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
        from crfbench.engine.runner import Runner
        from crfbench.store.folder import RecordFolder

        placement = Placement(self.jobs, self.scheduler, self.in_process)
        with open_executor(placement) as executor, terminal_progress() as progress:
            yield Runner(RecordFolder(self.out), executor, self.force, progress)
