"""What passes between data, tasks and models: a data set, a split, a fit and a prediction."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from crfbench.schema import Schema
from crfbench.spec import Runtime, SplitName, TaskName
from crfbench.support.hashing import hash_in_pieces, hash_json
from crfbench.support.limits import WIDE_OUTPUTS

Matrix: TypeAlias = np.ndarray | sparse.csr_array
KeptScores: TypeAlias = dict[str, tuple[np.ndarray, float]]
"""Arrays by name, each with the seconds that it took to make."""
Result = TypeVar("Result")

UNLABELLED = -1
NO_TIME = -1
NO_GROUP = 0
_INDICES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Dependence:
    """What ties rows to each other. Every split keeps to it, and so do a model's own folds.

    With neither groups nor steps, the rows are independent.

    Attributes:
        groups: (rows,) codes from 0. No row is tested by a model that learned from another of its group.
        steps: (rows,) the rank of each row's time, or NO_TIME. A row is tested only after those learned from.
        gap: the steps that are left out between the rows learned from and the rows tested.
    """

    groups: np.ndarray | None = None
    steps: np.ndarray | None = None
    gap: int = 0

    def take(self, rows: np.ndarray) -> "Dependence":
        """That of these rows alone, in this order."""
        groups = None if self.groups is None else self.groups[rows]
        steps = None if self.steps is None else self.steps[rows]
        return Dependence(groups, steps, self.gap)


INDEPENDENT = Dependence()


def steps_of(times: np.ndarray) -> np.ndarray:
    """The rank of each time among the distinct ones, or NO_TIME where it is NaN."""
    return np.where(np.isnan(times), NO_TIME, np.unique(times, return_inverse=True)[1])


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows of a data set that belong together. Each array has an entry for each row, or is None.

    Attributes:
        together: codes of the groups that a shuffled split keeps on one side.
        strict: codes of those in which one row gives another away. A split in time, or the user's own, can part
            them, and then leaves the test rows unscored.
        strict_keys: where the groups of a column are strict, a hash of its value, or NO_GROUP. A saved model
            knows its training groups in other data by these.
    """

    together: np.ndarray | None = None
    strict: np.ndarray | None = None
    strict_keys: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Partition:
    """Row numbers in three disjoint parts: in time order where the split follows time, and else sorted.

    Tables leave `validation` empty.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def visible(self) -> np.ndarray:
        """The rows whose labels a model may see."""
        return np.union1d(self.train, self.validation)

    @property
    def sizes(self) -> dict[str, int]:
        return {"train": len(self.train), "validation": len(self.validation), "test": len(self.test)}

    @cached_property
    def hash(self) -> str:
        return hash_arrays(*(part.astype(np.int64) for part in (self.train, self.validation, self.test)))


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one run, and how they were chosen.

    Attributes:
        dependence: of all the data's rows, as this split treats them.
        notes: what a reader of its scores should know, such as that some test rows go unscored.
    """

    name: SplitName
    rows: Partition
    seed: int
    fold: int | None = None
    options: dict[str, float] = field(default_factory=dict)
    dependence: Dependence = INDEPENDENT
    notes: tuple[str, ...] = ()

    @cached_property
    def hash(self) -> str:
        """The groups count too, since they decide a model's own folds."""
        groups = self.dependence.groups
        return self.rows.hash if groups is None else hash_json([self.rows.hash, hash_arrays(groups)])


@dataclass(frozen=True, eq=False)
class Graph:
    """One undirected graph with a class for some of its nodes.

    Attributes:
        features: (nodes, features), float32. From a table of nodes, NaN where a value is missing.
        adjacency: (nodes, nodes), symmetric float32 weights, with no self-loops.
        labels: (nodes,) positions in `classes`, or UNLABELLED.
        given: the splits that come with the data.
        notes: what reading it merged, dropped or assumed.
        cautions: what a reader of its scores should know. These go into every record.
        ids: (nodes,) the user's own, as text.
        groups: the nodes that a split keeps together.
        held_out: whether the user set the test nodes of `given` aside, in a column.
        featureless: whether the features only number the nodes, and so mean nothing in another graph.
    """

    task: ClassVar[TaskName] = "node"

    name: str
    features: Matrix
    adjacency: sparse.csr_array
    labels: np.ndarray
    classes: tuple[str, ...]
    given: tuple[Partition, ...] = ()
    notes: tuple[str, ...] = ()
    _: KW_ONLY
    schema: Schema
    cautions: tuple[str, ...] = ()
    ids: np.ndarray | None = None
    groups: Groups = Groups()
    held_out: bool = False
    featureless: bool = False

    @cached_property
    def hash(self) -> str:
        values = hash_arrays(self.features, self.adjacency, self.labels)
        return values if self.positive == 1 else hash_json([values, "the first class is positive"])

    @property
    def size(self) -> int:
        """The number of values that it holds."""
        return self.features.size + self.adjacency.size

    @property
    def summary(self) -> str:
        nodes, features = self.features.shape
        edges = self.adjacency.size // 2
        return f"{nodes:,} nodes, {edges:,} edges, {features:,} features, {len(self.classes):,} classes"

    @property
    def positive(self) -> int:
        """Of two classes, the position of the one to detect."""
        return 1 if self.schema.positive is None else self.classes.index(self.schema.positive)

    @property
    def targets(self) -> np.ndarray:
        """The labels as a table holds its targets: one column, with NaN for unknown."""
        return np.where(self.labels == UNLABELLED, np.nan, self.labels)[:, None]

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)

    def revealing(self, rows: np.ndarray) -> Self:
        """The same graph with only these nodes labelled."""
        labels = np.full_like(self.labels, UNLABELLED)
        labels[rows] = self.labels[rows]
        return replace(self, labels=labels)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of features, each with several labels or real targets.

    Attributes:
        features: (rows, features), float64, in the user's units, with NaN where a value is missing.
        targets: (rows, targets), float64, with NaN where a value is unknown. In the hybrid task 0 is null.
        given: the split that comes with the data, if there is one.
        times: (rows,) numbers in the order of time, with NaN for a row that has none.
        gap: the distinct times that a time split leaves out before each test block, unless told otherwise.
        structure: (targets, targets), similarities that the user knows, symmetric and not negative.
            Sparse where the table is wide.
        notes: what reading it encoded, dropped or assumed.
        cautions: what a reader of its scores should know. These go into every record.
        ids: (rows,) the user's own, as text.
        held_out: whether the user set the test rows of `given` aside, which makes it the default split.
        groups: the rows that a split keeps together.
        time_doubt: where the table seems to have a time but it is unclear which, the message that asks for it.
    """

    name: str
    task: TaskName
    features: Matrix
    targets: np.ndarray
    feature_names: tuple[str, ...]
    target_names: tuple[str, ...]
    given: tuple[Partition, ...] = ()
    times: np.ndarray | None = None
    gap: int = 0
    structure: Matrix | None = None
    notes: tuple[str, ...] = ()
    _: KW_ONLY
    schema: Schema
    cautions: tuple[str, ...] = ()
    ids: np.ndarray | None = None
    held_out: bool = False
    groups: Groups = Groups()
    time_doubt: str = ""

    @cached_property
    def hash(self) -> str:
        return hash_arrays(self.features, self.targets, *([] if self.structure is None else [self.structure]))

    @property
    def size(self) -> int:
        """The number of values that it holds."""
        return self.features.size + self.targets.size

    @property
    def summary(self) -> str:
        rows, features = self.features.shape
        outputs = "labels" if self.task == "multilabel" else "targets"
        return f"{rows:,} rows, {features:,} features, {len(self.target_names):,} {outputs}"

    @property
    def features_without_time(self) -> Matrix:
        if self.schema.time not in self.feature_names:
            return self.features
        return self.features[:, [name != self.schema.time for name in self.feature_names]]

    @property
    def labelled(self) -> np.ndarray:
        """The rows with at least one known target. No other row enters a split."""
        return np.flatnonzero(~np.isnan(self.targets).all(axis=1))

    def revealing(self, rows: np.ndarray) -> Self:
        """The same table with only these rows' targets known."""
        targets = np.full_like(self.targets, np.nan)
        targets[rows] = self.targets[rows]
        return replace(self, targets=targets)


Dataset: TypeAlias = Graph | Table


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model may learn from. `data` holds no label outside `train` and `validation`.

    Attributes:
        shared: work that the models of one job do once between them.
        dependence: of all the rows of `data`. A model's own folds keep to it.
        kept: where the model will not be saved, base predictors' scores on this split that outlive the job.
    """

    data: Any
    train: np.ndarray
    validation: np.ndarray
    seed: int
    runtime: Runtime
    shared: dict[Any, Any] = field(default_factory=dict)
    dependence: Dependence = INDEPENDENT
    kept: KeptScores | None = None

    @property
    def visible(self) -> np.ndarray:
        return np.union1d(self.train, self.validation)

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The result of `work`, done by the first model of the job that asks for this key."""
        if key not in self.shared:
            self.shared[key] = work()
        return self.shared[key]


@dataclass(frozen=True)
class Fit:
    """What a model says of its own fitting.

    Attributes:
        learned: values worth showing, such as α and β.
        notes: sentences for the table, such as that the fit did not converge.
        curve: series of equal length, one of them `epoch`.
        seconds: times that the model measured itself. `fit` here replaces the caller's own figure.
    """

    learned: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    curve: dict[str, list[float]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Prediction:
    """One row for each row asked about: probabilities of classes or labels, or values of targets.

    Attributes:
        std: each target's standard deviation, where the model has one.
        null_probability: in the hybrid task, the chance that each target is null.
        saved_seconds: what the work that it reused from another model had cost.
        given: where the model can use them, takes the outputs that are known, with NaN for the rest, and
            predicts the same rows again. A known output comes back as it was given.
        likeliest: where the model has a joint distribution of labels, finds each row's likeliest set.
    """

    values: np.ndarray
    std: np.ndarray | None = None
    null_probability: np.ndarray | None = None
    saved_seconds: float = 0.0
    given: Callable[[np.ndarray], "Prediction"] | None = None
    likeliest: Callable[[], np.ndarray] | None = None

    def label_sets(self) -> np.ndarray:
        """For labels, each row's likeliest set. Where they are independent, those that are likelier than not."""
        return self.likeliest() if self.likeliest else self.values > 0.5


class Model(Protocol):
    """Built from its settings; knows nothing of files, records or the terminal."""

    def fit(self, training: Training) -> Fit: ...

    def predict(self, data: Any, rows: np.ndarray) -> Prediction: ...


def dense(values: Matrix) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def as_structure(graph: Matrix) -> Matrix:
    """A graph over outputs in the form in which it is kept: dense, unless it belongs to a wide table."""
    if graph.shape[0] > WIDE_OUTPUTS:
        return sparse.csr_array(graph, dtype=float)
    return dense(graph).astype(float)


def hash_arrays(*arrays: Matrix) -> str:
    return hash_in_pieces(part for array in arrays for part in _contents(array))


def _contents(array: Matrix) -> Iterator[Iterable[bytes | memoryview]]:
    """Indices count as 64-bit however they are stored, and are widened a piece at a time."""
    yield [f"{array.shape}{array.dtype}".encode()]
    if isinstance(array, np.ndarray):
        yield [np.ascontiguousarray(array).ravel().data]
        return
    yield [array.data.data]
    for indices in (array.indices, array.indptr):
        pieces = np.array_split(indices, len(indices) // _INDICES_AT_ONCE + 1)
        yield (piece.astype(np.int64).data for piece in pieces)
