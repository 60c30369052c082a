"""The multilabel, regression and hybrid tasks: rows of features, each with several outputs."""

from typing import Any

import numpy as np
from scipy import sparse

from crfbench import metrics
from crfbench.baselines.forest_size import rows_for_a_tree, values_per_tree
from crfbench.errors import UserError
from crfbench.limits import why_not_learned
from crfbench.metrics.blocks import Blocks
from crfbench.plugins import is_loaded
from crfbench.problem import Prediction, Table
from crfbench.spec import ModelSpec, Runtime
from crfbench.tasks.table_splits import describe_split, inner_partitions, splits

__all__ = ["check_runtime", "describe", "inner_partitions", "memory_needed", "score", "splits"]

_ABSENT_PARTS: dict[str, Any] = {"hidden": 0, "estimators": (), "graphs": ()}


def score(
    data: Table, rows: np.ndarray, prediction: Prediction, blocks: Blocks | None = None
) -> metrics.Scores:
    if data.task == "multilabel":
        again = prediction.given
        given = (lambda known: again(known).values) if again else None
        return metrics.multilabel(
            data.targets[rows], prediction.values, prediction.label_sets(), given, blocks
        )
    if data.task == "hybrid":
        return metrics.hybrid(data.targets[rows], prediction.values, prediction.null_probability, blocks)
    return metrics.regression(data.targets[rows], prediction.values, prediction.std, blocks)


def check_runtime(runtime: Runtime) -> None:
    if runtime.device != "cpu":
        raise UserError(
            f"The models for tables run on the CPU, not on '{runtime.device}'. Leave out --device."
        )


def memory_needed(data: Table, model: ModelSpec) -> int:
    """Copies of the inputs, the forests' nodes, the network with Adam's state, the kernel and the field."""
    setting = _ABSENT_PARTS | ({} if is_loaded(model.name) else model.params)
    rows, outputs = data.targets.shape
    parts = {model.name, *setting["estimators"]}
    network = setting["hidden"] * (3 * (data.features.shape[1] + outputs) + rows)
    learned = 0 if why_not_learned(outputs, data.structure is not None) else len(setting["graphs"])
    field = 4 * len(setting["estimators"]) * rows * outputs + 4 * learned * outputs**2
    kernel = 7 * min(2 * rows, setting["landmarks"]) ** 2 if "kernel-ridge" in parts else 0
    return 8 * (5 * data.size + _forests(data, parts, setting) + network + kernel + field)


def _forests(data: Table, parts: set[str], setting: dict[str, Any]) -> int:
    """The values in their nodes. Behind a classifier, a forest takes the nulls for unknown."""
    targets, values = data.targets, 0
    if "rf" in parts:
        if setting.get("classifier", "none") != "none":
            targets = np.where(targets == 0, np.nan, targets)
        values += setting["trees"] * values_per_tree(
            targets, rows_for_a_tree(*targets.shape), setting["min_leaf"]
        )
    if "extra-trees" in parts:
        values += setting["trees"] * values_per_tree(targets, setting["drawn"], min_leaf=1)
    return values


def describe(data: Table) -> dict[str, Any]:
    known = data.targets[~np.isnan(data.targets)]
    stored = data.features.data if sparse.issparse(data.features) else data.features
    facts: dict[str, Any] = {
        "rows": len(data.targets),
        "features": len(data.feature_names),
        "targets": len(data.target_names),
        "sparse": sparse.issparse(data.features),
        "missing_feature_values": int(np.isnan(stored).sum()),
        "unknown_target_values": data.targets.size - known.size,
    }
    if known.size and data.task == "multilabel":
        facts["labels_per_row"] = round(float(known.sum() / len(data.labelled)), 3)
    if known.size and data.task == "hybrid":
        facts["share_null"] = round(float((known == 0).mean()), 3)
    return facts | describe_split(data)
