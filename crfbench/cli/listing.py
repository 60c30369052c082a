"""`crfbench list`."""

from pkgutil import resolve_name
from typing import Annotated

import typer

from crfbench.cli.groups import with_groups
from crfbench.cli.options import Config
from crfbench.cli.output import Output

app = typer.Typer(no_args_is_help=True, help="List the models, data sets or suites.", rich_markup_mode=None)


@app.command()
@with_groups
def models(
    output: Output, name: Annotated[str | None, typer.Argument(help="Show its settings.")] = None
) -> None:
    """Every model, or one model's settings and defaults."""
    from crfbench.report.listings import models_document, settings_document

    output.show(settings_document(name) if name else models_document())


@app.command()
@with_groups
def datasets(output: Output) -> None:
    """Every data set that has a name."""
    from crfbench.data.named.catalog import CATALOG, Named
    from crfbench.data.named.download import data_home, missing_files
    from crfbench.report.listings import listing
    from crfbench.spelling import setting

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


@app.command()
@with_groups
def suites(output: Output, config: Config = None) -> None:
    """Every suite of the built-in file, or of one's own."""
    from crfbench.engine.suites import read_suites
    from crfbench.report.listings import listing

    entries = [
        {"name": name, "description": suite.description} for name, suite in read_suites(config).items()
    ]
    output.show(listing("Suites", entries))
