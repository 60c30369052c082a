"""The commands by name, and the one place where an error becomes a message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from crfbench import __version__
from crfbench.cli import Exit, benchmark, listing, records, saved_models
from crfbench.cli.output import Results, say
from crfbench.errors import FitError, UserError


@contextmanager
def _reporting_errors() -> Iterator[None]:
    """Left to Typer, a closed pipe or the end of an input would give status 1, which means a regression."""
    try:
        yield
    except UserError as error:
        raise _failure(str(error)) from error
    except FitError as error:
        raise _failure(str(error), Exit.UNMEASURED) from error
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise _failure(f"{place}{error.strerror or error}.") from error
    except (EOFError, SystemExit) as error:
        raise _failure(f"A plug-in or a library ended the command with {error!r}.") from error
    except KeyboardInterrupt:
        say("Interrupted. Finished runs are stored, and the same command goes on from them.")
        raise typer.Exit(Exit.INTERRUPTED) from None


def _failure(message: str, status: Exit = Exit.ERROR) -> typer.Exit:
    say(f"Error: {message}")
    return typer.Exit(status)


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _reporting_errors():  # --help and --version print from here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _reporting_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        Results().write(f"crfbench {__version__}\n")
        raise typer.Exit


@app.callback()
def _crfbench(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Does a CRF help on your data, by how much, and at what cost? Try: crfbench run digits"""


app.command()(benchmark.run)
app.command()(benchmark.sweep)
app.command()(saved_models.train)
app.command("eval")(saved_models.evaluate)
app.command()(saved_models.predict)
app.command()(saved_models.embed)
app.command()(records.compare)
app.command()(records.check)
app.command()(benchmark.timing)
app.command()(records.report)
app.add_typer(listing.list_app, name="list")
app.add_typer(listing.data_app, name="data")
