"""The commands that list and describe: `list` and `data`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Config, Sources, SuiteName
from crfbench.cli.output import Output

if TYPE_CHECKING:
    from crfbench.spec import DataSpec

list_app = typer.Typer(
    no_args_is_help=True, help="List the models, data sets or suites.", rich_markup_mode=None
)
data_app = typer.Typer(no_args_is_help=True, help="Download or describe data sets.", rich_markup_mode=None)


@list_app.command()
@with_groups
def models(
    output: Output, name: Annotated[str | None, typer.Argument(help="Show its settings.")] = None
) -> None:
    """Every model, or one model's settings and defaults."""
    from crfbench.report.listings import models_document, settings_document

    output.show(settings_document(name) if name else models_document())


@list_app.command()
@with_groups
def datasets(output: Output) -> None:
    """Every data set that has a name."""
    from crfbench.data.named.catalog import CATALOG, Named
    from crfbench.data.named.download import data_home, missing_files
    from crfbench.report.listings import listing
    from crfbench.support.spelling import setting

    entries, notes = [], [f"Downloads are kept in {data_home()}; CRFBENCH_DATA names another folder."]
    for name, entry in CATALOG.items():
        if isinstance(entry, Named) and entry.download:
            state = "to download" if missing_files(entry.download) else "on disk"
        elif isinstance(entry, Named):
            state = "built in"
        else:
            state = "generated"
            defaults = resolve_name(entry.recipe)().model_dump()
            notes.append(
                f"Defaults: {name}:{','.join(f'{key}={setting(value)}' for key, value in defaults.items())}"
            )
        entries.append({"name": name, "task": entry.task, "state": state, "summary": entry.summary})
    output.show(listing("Data sets", entries, notes))


@list_app.command()
@with_groups
def suites(output: Output, config: Config = None) -> None:
    """Every suite of the built-in file, or of one's own."""
    from crfbench.engine.planning.suites import read_suites
    from crfbench.report.listings import listing

    entries = [
        {"name": name, "description": suite.description} for name, suite in read_suites(config).items()
    ]
    output.show(listing("Suites", entries))


@data_app.command()
@with_groups
def fetch(sources: Sources, output: Output, suite: SuiteName = None, config: Config = None) -> None:
    """Download data sets ahead of time, and check the ones already there."""
    from crfbench.data.loading import locate
    from crfbench.report.listings import listing

    places = {spec.source: locate(spec) for spec in _specs(sources, suite, config)}
    entries = [{"name": name, "place": str(place or "needs no download")} for name, place in places.items()]
    output.show(listing("Ready", entries))


@data_app.command()
@with_groups
def show(sources: Sources, output: Output, suite: SuiteName = None, config: Config = None) -> None:
    """Describe data sets as they were understood."""
    from crfbench.data.loading import load
    from crfbench.data.named.catalog import CATALOG, Named
    from crfbench.report.listings import facts_document, joined
    from crfbench.tasks import task_of

    documents = []
    for spec in _specs(sources, suite, config):
        data, entry = load(spec), CATALOG.get(spec.source)
        facts = {"task": data.task, **task_of(data).describe(data), "data_hash": data.hash}
        credit = {"credit": entry.credit} if isinstance(entry, Named) else {}
        documents.append(facts_document(data.name, facts | credit, data.notes))
    output.show(joined(documents))


def _specs(sources: Sources, suite: SuiteName, config: Config) -> "list[DataSpec]":
    from crfbench.engine.planning.request import require_data_or_suite
    from crfbench.engine.planning.suites import find_suite
    from crfbench.spec import DataSpec

    require_data_or_suite(sources.data or [], suite, config)
    specs = [DataSpec.parse(choice) for choice in sources.choices()]
    if suite:
        specs += [choice.spec for part in find_suite(suite, config).parts for choice in part.experiment.data]
    return list(dict.fromkeys(specs))
