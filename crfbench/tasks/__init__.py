"""How each task divides its rows and scores a prediction."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from crfbench.metrics import Scores
from crfbench.metrics.blocks import Blocks
from crfbench.problem import Dataset, Partition, Prediction, Split
from crfbench.registry import TASKS
from crfbench.spec import Runtime, SplitSpec


class Task(Protocol):
    """The functions of a task's module. Importing one loads neither torch nor scikit-learn."""

    def splits(self, data: Any, spec: SplitSpec, seeds: Sequence[int]) -> list[Split]:
        """One split for each run. An option that the split cannot use is an error."""

    def inner_partitions(self, data: Any, split: Split) -> list[Partition]:
        """What a sweep scores its trials on. None of them holds a test row of `split`."""

    def score(
        self, data: Any, rows: np.ndarray, prediction: Prediction, blocks: Blocks | None = None
    ) -> Scores:
        """The only code that reads test labels."""

    def check_runtime(self, runtime: Runtime) -> None:
        """Refuse an engine or a device that cannot be used, before any work."""

    def describe(self, data: Any) -> dict[str, Any]:
        """Facts about the data set, by name, for `data show`."""


def task_of(data: Dataset) -> Task:
    return cast(Task, import_module(TASKS[data.task].implementation))
