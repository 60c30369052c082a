"""Each model's settings, as one typed class that validation, help and search all read."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args, get_origin

from crfbench.spec import Spec


@dataclass(frozen=True)
class Range:
    """Marks a number that `sweep --trials` searches between two bounds."""

    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low:g}:{self.high:g}" + (":log" if self.log else "")


@dataclass(frozen=True)
class Choice:
    """Marks a setting that `sweep --trials` picks from a list."""

    values: tuple[Any, ...]

    def __str__(self) -> str:
        return ",".join(map(str, self.values))


class Settings(Spec):
    """The base of every model's settings, and the settings of a model that has none.

    Attributes:
        warm_up: the changes that make a fit short, for `timing` to run before it measures.
    """

    warm_up: ClassVar[dict[str, int]] = {}

    def require_engine(self, engine: str, model: str) -> None:
        """Refuse an engine that cannot run the model with these settings."""

    @classmethod
    def meaning(cls, name: str) -> str:
        setting = cls.model_fields[name]
        choices = get_args(setting.annotation) if get_origin(setting.annotation) is Literal else ()
        return (setting.description or "") + (f" ({', '.join(choices)})" if choices else "")

    @classmethod
    def search_space(cls) -> dict[str, Range | Choice]:
        return {
            name: mark
            for name, setting in cls.model_fields.items()
            for mark in setting.metadata
            if isinstance(mark, Range | Choice)
        }
