"""The record of one run: what was asked, and what came of it."""

import json
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from crfbench.hashing import hash_json
from crfbench.spec import EngineName, Spec, SplitName, TaskName

FORMAT = 1


class Tuning(Spec):
    """How a sweep chose this run's settings.

    Attributes:
        space: each searched setting, with its values or range.
        validation: the winner's `metric` on validation data, or None if every trial failed.
    """

    space: dict[str, str]
    trials: int
    metric: str
    validation: float | None


class Embedding(Spec):
    """One layer of a network: its nodes in the plane, by class, and how compact it is in its own space."""

    points: dict[str, list[tuple[int, int]]]
    silhouette: float
    edge_spread: float | None


class Run(Spec):
    """Everything that can change a result."""

    dataset: str
    task: TaskName
    data_hash: str
    split: SplitName
    split_options: dict[str, int | float]
    split_hash: str
    seed: int
    fold: int | None
    model: str
    params: dict[str, Any]
    tuning: Tuning | None = None
    engine: EngineName
    device: str
    threads: int
    code: str
    versions: dict[str, str]

    @cached_property
    def key(self) -> str:
        return hash_json(self.model_dump(include=_IDENTITY))

    @property
    def run_text(self) -> str:
        """Tells runs apart as `key` does, several times sooner."""
        return self.model_dump_json(include=_IDENTITY)

    def changed(self, **fields: Any) -> Self:
        """A copy with other values, and so perhaps another key."""
        copy = self.model_copy(update=fields)
        if fields.keys() & _IDENTITY:
            vars(copy).pop("key", None)
        return copy


_IDENTITY = set(Run.model_fields)


class Record(Run):
    """A run and its outcome. A failed one has an `error` and no metrics.

    Attributes:
        left_out: for each macro mean, the classes or outputs on which it was undefined.
        sizes: the number of `train`, `validation` and `test` rows.
        source: the folder or file that it was read from, which is not stored.
    """

    format: Literal[1]
    error: str | None = None
    metrics: dict[str, float | None] = {}
    left_out: dict[str, int] = {}
    seconds: dict[str, float] = {}
    learned: dict[str, float] = {}
    notes: list[str] = []
    curve: dict[str, list[float]] = {}
    embeddings: dict[str, Embedding] = {}
    sizes: dict[str, int]
    hardware: str
    source: str = Field("", exclude=True)

    def as_line(self) -> str:
        return self.model_dump_json(exclude_defaults=True) + "\n"

    @property
    def repeat(self) -> tuple[int, int | None]:
        """Which of a row's runs this is."""
        return self.seed, self.fold


def on_newer_format(error: ValidationError, readable: int) -> str | None:
    """What to say of a file that could not be read because of its `format`, and else None."""
    for problem in error.errors():
        if problem["type"] == "literal_error" and problem["loc"][-1] == "format":
            return (
                f"has format {json.dumps(problem['input'])}, and this crfbench reads {readable}. Upgrade it."
            )
    return None
