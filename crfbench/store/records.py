"""The record of one run: what was asked, and what came of it."""

import json
from functools import cached_property
from typing import Any, Literal, Self, cast

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crfbench.registry import JACKKNIFE_BLOCKS, TASKS, bounds
from crfbench.spec import EngineName, Spec, SplitName, TaskName
from crfbench.support.hashing import hash_json

FORMAT = 1

_PARTS = {"train", "validation", "test"}
_ROUNDING = 1e-6


class Tuning(Spec):
    """How a sweep chose this run's settings.

    Attributes:
        space: each searched setting, with its values or range.
        validation: the winner's `metric` on validation data, or None if every trial failed.
    """

    space: dict[str, str]
    trials: PositiveInt
    metric: str
    validation: float | None


class Embedding(Spec):
    """A t-SNE picture of one layer of a network.

    Attributes:
        points: the nodes' places in the plane, by class.
        silhouette: how tight the classes are, measured before t-SNE.
        edge_spread: how far apart neighbours lie, measured before t-SNE.
    """

    points: dict[str, list[tuple[int, int]]]
    silhouette: float
    edge_spread: float | None


class Jackknife(Spec):
    """How each metric moves when one block of the test rows is left out.

    Attributes:
        blocks: how many blocks hold a test row. The others shift nothing.
        in_time: whether the blocks are consecutive stretches of time. The empty ones then come last.
        shifts: by metric, its value without each block less its value with all. A metric that is undefined
            without some block is absent.
    """

    blocks: int = Field(ge=1, le=JACKKNIFE_BLOCKS)
    in_time: bool = False
    shifts: dict[str, list[float]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_every_block(self) -> Self:
        if self.shifts and self.blocks < 2:
            raise ValueError("A single block has no shifts.")
        if any(len(shifts) != JACKKNIFE_BLOCKS for shifts in self.shifts.values()):
            raise ValueError(f"Each metric has {JACKKNIFE_BLOCKS} shifts.")
        return self


class Run(Spec):
    """Everything that can change a result."""

    dataset: str
    task: TaskName
    data_hash: str
    split: SplitName
    split_options: dict[str, int | float]
    split_hash: str
    seed: int
    fold: NonNegativeInt | None
    model: str
    params: dict[str, Any]
    tuning: Tuning | None = None
    engine: EngineName
    device: str
    threads: PositiveInt
    code: str
    versions: dict[str, str]

    @cached_property
    def key(self) -> str:
        """The hash that names this run's record."""
        return hash_json(self.model_dump(include=_RUN_FIELDS))

    @property
    def run_json(self) -> str:
        """The run's fields as JSON. It tells runs apart as `key` does, and is several times faster."""
        return self.model_dump_json(include=_RUN_FIELDS)

    def changed(self, **fields: Any) -> Self:
        """A copy with other values. Unlike `model_copy`, it does not carry over a `key` that was cached."""
        values = {name: getattr(self, name) for name in type(self).model_fields}
        return cast(Self, self.model_construct(**(values | fields)))


_RUN_FIELDS = set(Run.model_fields)


class Record(Run):
    """A run and its outcome. A failed one has an `error` and no metrics.

    Attributes:
        jackknife: what measures the sampling error of the metrics. Records of 0.3.0 and before have none.
        left_out: for each macro mean, the classes or outputs on which it was undefined.
        sizes: the number of `train`, `validation` and `test` rows.
        source: the folder or file that it was read from, which is not stored. A reader gives it
            in the validation context.
    """

    format: Literal[1]
    error: str | None = None
    metrics: dict[str, float | None] = Field(default_factory=dict)
    jackknife: Jackknife | None = None
    left_out: dict[str, NonNegativeInt] = Field(default_factory=dict)
    seconds: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    learned: dict[str, float] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    curve: dict[str, list[float]] = Field(default_factory=dict)
    embeddings: dict[str, Embedding] = Field(default_factory=dict)
    sizes: dict[str, NonNegativeInt]
    hardware: str
    source: str = Field("", exclude=True, validate_default=True)

    @field_validator("source")
    @classmethod
    def _source_from_context(cls, source: str, info: ValidationInfo) -> str:
        return info.context.get("source", source) if info.context else source

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.sizes.keys() != _PARTS or not self.sizes["train"]:
            raise ValueError("Its sizes must count the train, validation and test rows, and some must train.")
        if self.metrics and (self.error or not self.sizes["test"]):
            raise ValueError("It has metrics, though it failed or had no test row.")
        if self.curve:
            lengths = {len(series) for series in self.curve.values()}
            if "epoch" not in self.curve or len(lengths) > 1:
                raise ValueError("Its curve must have a value of each series at each epoch.")
        for metric in TASKS[self.task].metrics:
            value = self.metrics.get(metric)
            if value is None:
                continue
            lowest, highest = bounds(metric)
            if not lowest - _ROUNDING <= value <= highest + _ROUNDING:
                raise ValueError(
                    f"Its {metric} is {value:g}, which is not between {lowest:g} and {highest:g}."
                )
        return self

    def as_line(self) -> str:
        return self.model_dump_json(exclude_defaults=True) + "\n"

    @property
    def repeat(self) -> tuple[int, int | None]:
        """The seed and fold, which say which of a row's runs this is."""
        return self.seed, self.fold


def on_newer_format(error: ValidationError, readable: int) -> str | None:
    """What to say of a file that could not be read because of its `format`, and else None."""
    for problem in error.errors():
        if problem["type"] == "literal_error" and problem["loc"][-1] == "format":
            found = json.dumps(problem["input"])
            return f"has format {found}, and this crfbench reads {readable}. Upgrade it."
    return None
