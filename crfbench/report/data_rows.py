"""Rows as plain values, for JSON and CSV."""

from dataclasses import asdict
from typing import Any

from crfbench.analysis.comparison import Comparison, Line
from crfbench.analysis.rows import Row
from crfbench.analysis.statistics import Estimate


def row_data(row: Row) -> dict[str, Any]:
    first = row.first
    selected = row.selections[0][0] if row.selections else {}
    data = {
        "dataset": first.dataset,
        "task": first.task,
        "split": first.split,
        "split_options": first.split_options,
        "model": first.model,
        "params": first.params | selected,
        "runs": len(row.succeeded),
        "failed": row.errors.total(),
        "varied": row.varied,
        "source": ",".join(sorted({record.source for record in row.records})),
        "code": first.code,
        "data_hash": first.data_hash,
        "engine": first.engine,
        "device": first.device,
        "threads": first.threads,
        "metrics": {name: value and _estimate_data(value) for name, value in row.metrics.items()},
        "left_out": row.left_out,
        "seconds": row.seconds,
        "learned": row.learned,
        "notes": list(row.notes),
        "errors": list(row.errors),
        "tuned": row.is_tuned,
    }
    if first.tuning:
        data |= {
            "selected": selected,
            "validation": {first.tuning.metric: row.validation},
            "space": first.tuning.space,
            "trials": first.tuning.trials,
        }
    return data


def line_data(line: Line, block: Comparison) -> dict[str, Any]:
    difference = line.difference and {
        "baseline": line.difference.baseline.first.model,
        "metric": line.difference.metric,
        **_estimate_data(line.difference.estimate),
        "p_value": line.difference.p_value,
        "test": line.difference.test,
        "covers": line.difference.coverage.value,
        "verdict": line.difference.verdict or None,
    }
    return row_data(line.row) | {
        "headline": block.metrics[0],
        "covers": line.row.coverage(block.metrics[0]).value,
        "difference": difference,
        "incomplete": line.row.incomplete,
        "published": line.published and asdict(line.published),
    }


def _estimate_data(value: Estimate) -> dict[str, Any]:
    return {
        "mean": value.mean,
        "sd": value.sd,
        "ci_low": value.ci_low,
        "ci_high": value.ci_high,
        "n": value.count,
    }
