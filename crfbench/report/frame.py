"""Results as a DataFrame, whose columns do not depend on which runs succeeded."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from crfbench.analysis.comparison import Comparison, Line
from crfbench.registry import TASKS
from crfbench.report.data_rows import line_data

_LEADING = ("dataset", "split", "model", "runs", "failed", "headline")
_SPREAD = ("sd", "ci_low", "ci_high")
_DIFFERENCE = ("baseline", "metric", "mean", *_SPREAD, "n", "p_value", "test", "covers", "verdict")
_GROUPS = {
    "difference": _DIFFERENCE,
    "seconds": ("fit", "predict"),
    "published": ("metric", "value", "source", "protocol"),
}
"""The nested fields of the JSON, each with the keys that have a column even if no row has them."""


def results_frame(blocks: Sequence[Comparison]) -> pd.DataFrame:
    return pd.DataFrame(_flat(line, block) for block in blocks for line in block.lines)


def _flat(line: Line, block: Comparison) -> dict[str, Any]:
    data = line_data(line, block)
    leading, metrics = {key: data.pop(key) for key in _LEADING}, data.pop("metrics")
    nested = {}
    for metric in TASKS[line.row.first.task].metrics:
        estimate = metrics.get(metric) or {}
        nested[metric] = estimate.get("mean")
        nested |= {f"{metric}_{part}": estimate.get(part) for part in _SPREAD}
    for group, keys in _GROUPS.items():
        values = dict.fromkeys(keys) | (data.pop(group) or {})
        nested |= {f"{group}_{key}": value for key, value in values.items()}
    return leading | {key: math.nan if value is None else value for key, value in nested.items()} | data
