"""The multilabel, regression and hybrid tasks: rows of features, each with several outputs."""

from typing import Any

import numpy as np
from scipy import sparse

from crfbench import metrics
from crfbench.errors import UserError
from crfbench.metrics.blocks import Blocks
from crfbench.problem import Prediction, Table
from crfbench.spec import Runtime
from crfbench.tasks.table_splits import describe_split, inner_partitions, splits

__all__ = ["check_runtime", "describe", "inner_partitions", "score", "splits"]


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
