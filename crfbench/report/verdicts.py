"""The table of `check`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from crfbench.analysis.comparison import marks_of
from crfbench.analysis.gate import DEFAULT_TOLERANCE, Finding
from crfbench.analysis.rows import by_block
from crfbench.report.document import Document, TextTable, score
from crfbench.spelling import setting, with_settings


def verdicts_document(findings: Sequence[Finding]) -> Document:
    rows = dict.fromkeys(finding.row for finding in findings)
    marks = {row: each for block in by_block(rows) for row, each in marks_of(block).items()}
    lines = [
        {
            "data": finding.row.first.dataset,
            "split": finding.row.first.split,
            "model": with_settings(finding.row.first.model, marks[finding.row]),
            "status": finding.status,
            "metric": finding.metric or "",
            "baseline": score(finding.before),
            "new": score(finding.after),
            "change": score(_change(finding), "+"),
            "allowed": score(finding.allowed),
            "detail": finding.reason
            or ", ".join(
                f"{key}: {setting(old)} to {setting(new)}" for key, (old, new) in finding.changed.items()
            ),
        }
        for finding in findings
    ]
    tally = ", ".join(f"{count} {status}" for status, count in Counter(f.status for f in findings).items())
    note = (
        "Runs are paired by seed and fold. 'allowed' is the stated tolerance. Without one, it is "
        f"{DEFAULT_TOLERANCE} or the noise between seeds, whichever is more."
    )
    table = TextTable(
        f"Check: {tally}", lines, ["data", "split", "model"], ["status", "metric", "detail"], [note]
    )
    return Document([table], [_data(finding) for finding in findings])


def _change(finding: Finding) -> float | None:
    return None if finding.before is None or finding.after is None else finding.after - finding.before


def _data(finding: Finding) -> dict[str, Any]:
    first = finding.row.first
    return {
        "dataset": first.dataset,
        "split": first.split,
        "model": first.model,
        "params": first.params,
        "status": finding.status.value,
        "reason": finding.reason,
        "metric": finding.metric,
        "baseline": finding.before,
        "new": finding.after,
        "change": _change(finding),
        "allowed": finding.allowed,
        "changed": {key: {"baseline": old, "new": new} for key, (old, new) in finding.changed.items()},
    }
