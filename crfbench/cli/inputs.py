"""The files that a command's arguments lead to, none of which it may overwrite."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crfbench.cli.options import SavedModel, Selection, Sources, Stored, assignments
from crfbench.errors import UserError
from crfbench.support.spelling import names_in

if TYPE_CHECKING:
    from crfbench.spec import DataSpec, Experiment

DESTINATIONS = ("output", "save")
"""The parameters that name a file to replace. `compare --save` is not one: it may merge into an input."""


def spare_inputs(destinations: Mapping[str, Path], arguments: Mapping[str, Any]) -> None:
    """Refuse a destination that is an input, by whatever path or link. It runs before any work.

    Args:
        destinations: the files that the command writes, by option.
        arguments: the command's own, by the names of its parameters.
    """
    for option, destination in destinations.items():
        if destination.is_file() and any(_covers(path, destination) for path in _inputs(arguments)):
            raise UserError(f"{destination} is one of this command's inputs. Give {option} another name.")


def _covers(path: Path, file: Path) -> bool:
    """Whether `path` is `file`, or a folder in which `file` holds records."""
    from crfbench.store.folder import DamagedRecord, read_records

    if path.is_dir() and file.resolve().is_relative_to(path.resolve()):
        with suppress(DamagedRecord):
            return bool(read_records([file]))
    return path.is_file() and path.samefile(file)


def _inputs(arguments: Mapping[str, Any]) -> Iterator[Path]:
    if "config" in arguments:
        yield from _of_suites(arguments["config"], arguments.get("suite"))
    for name, argument in arguments.items():
        match argument:
            case Path() if name not in DESTINATIONS:
                yield argument
            case str() if name == "name":  # of `list models`
                yield from _of_plugins([argument])
            case Stored():
                yield from argument.paths
            case Sources():
                yield from _of_sources(argument)
            case Selection():
                yield from _of_selection(argument)
            case SavedModel():
                yield from _of_saved_model(argument)


def _of_sources(sources: Sources) -> Iterator[Path]:
    """With a saved model, options such as --edges may come with no data set."""
    from crfbench.spec import DataSpec

    for source in sources.data or [""]:
        yield from _of_data(DataSpec.parse({"source": source, **sources.options()}))


def _of_selection(selection: Selection) -> Iterator[Path]:
    from crfbench.spec import Experiment

    grid = {key: [values] for key, values in assignments("--grid", selection.grid).items()}
    choices = {"models": names_in(selection.model), "set": assignments("--set", selection.set), "grid": grid}
    yield from _of_experiment(Experiment.parse(choices))
    yield from _of_suites(selection.config, selection.suite)


def _of_saved_model(saved: SavedModel) -> Iterator[Path]:
    """The files that it learned from count even when other data is given: they make it reproducible."""
    from crfbench.store.models import read_archive

    yield saved.path
    yield from _of_plugins(names_in(saved.model))
    yield from _of_data(read_archive(saved.path).manifest.data)


def _of_suites(config: Path | None, chosen: str | None) -> Iterator[Path]:
    from crfbench.engine.planning.suites import built_in_file, read_suites

    yield config or built_in_file()
    if config or chosen:
        for suite in read_suites(config).values():
            for part in suite.parts:
                yield from _of_experiment(part.experiment)


def _of_experiment(experiment: "Experiment") -> Iterator[Path]:
    from crfbench.plugins.references import references_in

    yield from _of_plugins(references_in(experiment))
    for choice in experiment.data:
        yield from _of_data(choice)


def _of_plugins(names: Iterable[str]) -> Iterator[Path]:
    from crfbench.plugins import loading as plugins

    for reference in filter(plugins.is_reference, names):
        yield from plugins.source_files(reference)


def _of_data(spec: "DataSpec") -> Iterator[Path]:
    from crfbench.data.named.catalog import CATALOG, Named, files_of
    from crfbench.data.named.download import data_home, pinned

    label_lists = [name for name in spec.target if name.lower().endswith(".xml")]
    for name in filter(None, [*files_of(spec).values(), *label_lists]):
        file = Path(name).expanduser()
        yield file
        if ".arff" in file.name.lower():  # whose labels may be listed beside it
            yield from file.parent.glob("*.xml")
    entry = CATALOG.get(spec.family)
    if isinstance(entry, Named) and entry.download:
        yield from (data_home() / entry.download / name for name in pinned()[entry.download].files)
