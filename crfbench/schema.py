"""How a source's columns became features and targets, so that new data can be read the same way."""

from typing import Literal

from crfbench.spec import Spec, TaskName


class Input(Spec):
    """A column that gives features.

    A number (true and false count as 1 and 0) or a date (seconds since 1970) is one feature. A nominal
    column gives a feature of 0 and 1 for each of its `levels`; with just two, only for the second.
    The empty level stands for a missing value. Where there is no such level, one is imputed.
    """

    name: str
    kind: Literal["number", "date", "nominal"] = "number"
    levels: tuple[str, ...] = ()
    unit: str = ""

    @property
    def features(self) -> tuple[str, ...]:
        if len(self.levels) > 2:
            return tuple(f"{self.name}={level or '?'}" for level in self.levels)
        return (self.name,)


class Schema(Spec):
    """Saved with every model. A field that is added later needs a default that means "as before".

    Attributes:
        width: the number of features.
        inputs: the columns that give them, in order. Empty where the source has no names, as in an npz.
        targets: the columns to predict. A graph has one, which holds its `classes`.
        words: for each label that is spelled in words, the user's own for false and for true.
        units: for each target that was written with a unit, that unit.
        id: the column that names the rows.
        time: the column that holds their times.
        group: the column whose equal values keep rows together.
        positive: of a graph's two classes, the one to detect. None means the second.
        missing: the values that mean "missing", besides the usual ones.
        encoding: of text files that are not UTF-8.
        distances: whether a column of distances gives the edges their weights.
        knn: the neighbours of each row, where the graph was built from the features.
    """

    task: TaskName
    width: int
    inputs: tuple[Input, ...] = ()
    targets: tuple[str, ...]
    classes: tuple[str, ...] = ()
    words: dict[str, tuple[str, str]] = {}
    units: dict[str, str] = {}
    id: str | None = None
    time: str | None = None
    group: str | None = None
    positive: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    distances: bool = False
    knn: int | None = None

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.inputs for name in column.features)
