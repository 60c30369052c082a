"""`crfbench data`."""

from typing import TYPE_CHECKING

import typer

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Config, Sources, SuiteName, chosen_suite
from crfbench.cli.output import Output

if TYPE_CHECKING:
    from crfbench.spec import DataSpec

app = typer.Typer(no_args_is_help=True, help="Download or describe data sets.", rich_markup_mode=None)


@app.command()
@with_groups
def fetch(sources: Sources, output: Output, suite: SuiteName = None, config: Config = None) -> None:
    """Download data sets ahead of time, and check the ones already there."""
    from crfbench.data.loading import locate
    from crfbench.report.listings import listing

    places = {spec.source: locate(spec) for spec in _specs(sources, suite, config)}
    entries = [{"name": name, "place": str(place or "needs no download")} for name, place in places.items()]
    output.show(listing("Ready", entries))


@app.command()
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
    from crfbench.spec import DataSpec

    specs = [DataSpec.parse(choice) for choice in sources.choices()]
    if chosen := chosen_suite(suite, config, sources):
        specs += [choice.spec for part in chosen.parts for choice in part.experiment.data]
    return list(dict.fromkeys(specs))
