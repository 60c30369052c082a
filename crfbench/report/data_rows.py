"""Rows as plain values, for JSON and CSV."""

from dataclasses import asdict
from typing import Any

from crfbench.analysis.comparison import Comparison, Difference, Line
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
        "metrics": {name: _estimate_data(value) if value else None for name, value in row.metrics.items()},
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


def line_data(line: Line, comparison: Comparison) -> dict[str, Any]:
    return row_data(line.row) | {
        "headline": comparison.headline,
        "covers": line.row.coverage(comparison.headline).value,
        "difference": _difference_data(line.difference) if line.difference else None,
        "incomplete": line.row.incomplete,
        "published": asdict(line.published) if line.published else None,
    }


def _difference_data(difference: Difference) -> dict[str, object]:
    return {
        "baseline": difference.baseline.model,
        "metric": difference.metric,
        **_estimate_data(difference.estimate),
        "p_value": difference.p_value,
        "test": difference.test,
        "covers": difference.coverage.value,
        "verdict": difference.verdict or None,
    }


def _estimate_data(value: Estimate) -> dict[str, float | None]:
    return {
        "mean": value.mean,
        "sd": value.sd,
        "ci_low": value.ci_low,
        "ci_high": value.ci_high,
        "n": value.count,
    }
