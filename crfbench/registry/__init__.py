"""Every task and model by name. Listing them imports no numerical library."""

import math
from pkgutil import resolve_name

from crfbench.errors import UserError
from crfbench.plugins import loading as plugins
from crfbench.registry.entry import ModelEntry, TaskEntry
from crfbench.registry.node import NODE
from crfbench.registry.tables import HYBRID, MULTILABEL, REGRESSION
from crfbench.spec import TaskName

__all__ = [
    "JACKKNIFE_BLOCKS",
    "LOWER_IS_BETTER",
    "NOMINAL_VALUES",
    "TASKS",
    "ModelEntry",
    "TaskEntry",
    "bounds",
    "merit",
    "model_entry",
    "shown_metrics",
]

TASKS: dict[TaskName, TaskEntry] = {
    "node": NODE,
    "multilabel": MULTILABEL,
    "regression": REGRESSION,
    "hybrid": HYBRID,
}

LOWER_IS_BETTER = frozenset({"log_loss", "ece", "rmse"})
_BOUNDS = dict.fromkeys(("log_loss", "rmse"), (0.0, math.inf)) | dict.fromkeys(
    ("r2_macro", "r2_pooled", "r2_non_null"), (-math.inf, 1.0)
)
NOMINAL_VALUES = {"coverage_95": 0.95}
JACKKNIFE_BLOCKS = 20
"""Every metric is also measured with each of this many blocks of the test rows left out."""


def shown_metrics(task: TaskName, two_classes: bool) -> tuple[str, ...]:
    """The metrics of a table, the headline first. Of two classes one is often rare, which accuracy hides."""
    return ("auc", *TASKS[task].shown) if two_classes else TASKS[task].shown


def bounds(metric: str) -> tuple[float, float]:
    """The values that a metric can take. Most are shares."""
    return _BOUNDS.get(metric, (0.0, 1.0))


def merit(metric: str, value: float) -> float:
    """A metric's value on a scale where more is always better."""
    if metric in NOMINAL_VALUES:
        return -abs(value - NOMINAL_VALUES[metric])
    return -value if metric in LOWER_IS_BETTER else value


def model_entry(task: TaskName, name: str) -> ModelEntry:
    """A built-in model, or a plug-in that has been loaded."""
    if entry := TASKS[task].find(name):
        return entry
    if plugins.is_loaded(name):
        return resolve_name("crfbench.plugins.entries:entry_of")(name, task)
    its_tasks = [other for other in TASKS if TASKS[other].find(name)]
    if its_tasks:
        advice = (
            "Give --edges or --knn to make a graph."
            if its_tasks == ["node"]
            else "See `crfbench list models`."
        )
        raise UserError(
            f"{name} is a model for the {' or '.join(its_tasks)} task, and this is {task}. {advice}", name
        )
    return TASKS[task].model(name)
