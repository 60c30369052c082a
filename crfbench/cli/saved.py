"""What `eval` and `predict` share: opening a saved model on some data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from crfbench.cli.options import Sources, listed
from crfbench.cli.output import say
from crfbench.errors import UserError

if TYPE_CHECKING:
    from crfbench.engine.trained import Trained


@dataclass(frozen=True)
class SavedModel:
    path: Annotated[Path, Argument(help="A model that `train` saved.")]
    model: Annotated[
        list[str] | None, Option(metavar="FILE.py:CLASS", help="The plug-ins that it needs.")
    ] = None

    def open(self, sources: Sources) -> "Trained":
        from crfbench.engine.trained import Trained

        choices = sources.choices()
        if len(choices) > 1:
            raise UserError("Give one data set, or none for the one that the model learned from.")
        trained = Trained.open(self.path, listed(self.model), choices[0] if choices else sources.options())
        whose = (
            "other data than the model's own"
            if trained.roles is None
            else "the data that the model learned from"
        )
        say(f"{trained.data.name}: {trained.data.summary}; {whose}.")
        for note in trained.notes:
            say(f"  {note}")
        return trained
