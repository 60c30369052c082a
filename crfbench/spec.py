"""What a user asks for. Command-line options and suites both become these values."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from crfbench.errors import UserError, unknown

TaskName = Literal["node", "multilabel", "regression", "hybrid"]
SplitName = Literal["public", "full", "random", "kfold", "time", "all"]
EngineName = Literal["native", "pyg", "pyg-sparse"]

MAX_SEEDS = 10_000
FILE_KEYS = ("source", "edges", "test", "structure")


class Spec(BaseModel):
    """A frozen, validated value that refuses a key it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str = "") -> Self:
        """Validate a user's values. `owner` names whose they are, for the message."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "extra_forbidden":
                raise unknown(f"{owner} setting".strip(), str(problem["loc"][-1]), cls.model_fields) from None
            about = f"{problem['loc'][0]}={problem['input']}" if problem["loc"] else None
            takes_auto = any(
                each["loc"] == (*problem["loc"][:1], "literal['auto']") for each in error.errors()
            )
            words = " It may also be auto." if takes_auto else ""
            raise UserError(f"{owner}: {explain(problem)}{words}".removeprefix(": "), about) from None


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence that names the key and the value."""
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    keys = [
        part for part in problem["loc"] if isinstance(part, str) and part.isidentifier() and part != "bool"
    ]
    if not keys:
        return f"{reason}."
    if problem["type"] == "missing":
        return f"The key '{keys[-1]}' is missing."
    value = str(problem["input"])[:60]
    stop = "" if reason.endswith("?") else "."
    return f"Bad value '{value}' for {keys[-1]}: {reason[0].lower()}{reason[1:]}{stop}"


class Runtime(Spec):
    """How a model computes. Each of these can change the last digits of a result."""

    engine: EngineName = "native"
    device: str = "cpu"
    threads: int = Field(1, ge=1, le=1024)


OneOrMore = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
]


class DataSpec(Spec):
    """Where a data set comes from, and how to read it. The keys are the command line's options."""

    source: str
    name: str | None = None
    task: TaskName | None = None
    target: OneOrMore = ()
    ignore: OneOrMore = ()
    missing: OneOrMore = ()
    nominal: OneOrMore = ()
    positive: OneOrMore = ()
    id: str | None = None
    time: str | None = None
    group: str | None = None
    edges: str | None = None
    knn: int | None = Field(None, ge=1)
    test: str | None = None
    structure: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    trust: bool | None = None

    @property
    def family(self) -> str:
        """The source without its options, as the catalog would name it."""
        return self.source.partition(":")[0].lower()


class SplitSpec(Spec):
    """How rows are divided. What is left out takes the data set's default."""

    split: SplitName | None = None
    train_size: float | None = Field(None, gt=0)
    folds: int | None = Field(None, ge=2, le=1000)
    gap: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _size_is_a_fraction_or_a_count(self) -> Self:
        if self.train_size is not None and self.train_size > 1 and not self.train_size.is_integer():
            raise ValueError(f"train_size is a fraction under 1 or a whole count, not {self.train_size}")
        return self


class Overrides(Spec):
    """Departures from the models' defaults. A key is `setting`, or `model.setting` for one model."""

    set: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


class DataChoice(DataSpec, SplitSpec, Overrides):
    """A data set, with the split and the settings that hold for it alone."""

    @property
    def spec(self) -> DataSpec:
        return DataSpec(**{key: getattr(self, key) for key in DataSpec.model_fields})


class ModelChoice(Overrides):
    """A model, with the settings that hold for it alone."""

    name: str


def _or_just(key: str) -> BeforeValidator:
    """Lets a plain text stand for the mapping `{key: text}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


class Experiment(SplitSpec, Overrides):
    """Data sets × models × grids × seeds."""

    data: list[Annotated[DataChoice, _or_just("source")]] = []
    models: list[Annotated[ModelChoice, _or_just("name")]] = []
    seeds: int | None = Field(None, ge=1, le=MAX_SEEDS)
    first_seed: int = Field(0, ge=0, lt=2**31)


class ModelSpec(Spec):
    """One model with every setting decided."""

    name: str
    params: dict[str, Any]
