"""The table of `check`."""

from collections import Counter
from collections.abc import Sequence

from crfbench.analysis.comparison import settings_to_show
from crfbench.analysis.gate import DEFAULT_TOLERANCE, Finding
from crfbench.analysis.rows import SettingValues
from crfbench.report.document import Cells, Document, TextTable, score
from crfbench.support.spelling import setting, with_settings


def verdicts_document(findings: Sequence[Finding]) -> Document:
    rows = dict.fromkeys(finding.row for finding in findings)
    shown = settings_to_show(rows)
    counts = Counter(finding.status for finding in findings)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    note = (
        "Runs are paired by seed and fold. 'allowed' is the stated tolerance. Without one, it is "
        f"{DEFAULT_TOLERANCE} or the noise between seeds, whichever is more."
    )
    table = TextTable(
        f"Check: {tally}",
        [_cells(finding, shown[finding.row]) for finding in findings],
        keys=["data", "split", "model"],
        prose=["status", "metric", "detail"],
        notes=[note],
    )
    return Document([table], [_data(finding) for finding in findings])


def _cells(finding: Finding, shown_settings: SettingValues) -> Cells:
    first = finding.row.first
    changes = [f"{key}: {setting(old)} to {setting(new)}" for key, (old, new) in finding.changed.items()]
    return {
        "data": first.dataset,
        "split": first.split,
        "model": with_settings(first.model, shown_settings),
        "status": finding.status,
        "metric": finding.metric or "",
        "baseline": score(finding.before),
        "new": score(finding.after),
        "change": score(_change(finding), "+"),
        "allowed": score(finding.allowed),
        "detail": finding.reason or ", ".join(changes),
    }


def _change(finding: Finding) -> float | None:
    return None if finding.before is None or finding.after is None else finding.after - finding.before


def _data(finding: Finding) -> dict[str, object]:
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
