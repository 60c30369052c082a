"""For each data set, in a sentence: does a CRF help, by how much, and at what cost?"""

import math
from collections import Counter
from dataclasses import dataclass

from crfbench.analysis.comparison import Comparison, Line
from crfbench.analysis.differences import Difference
from crfbench.analysis.rows import Row
from crfbench.registry import merit
from crfbench.registry.tables import STACK, STACK_MATCHES
from crfbench.report.document import score, significant

_GIVEN_HALF = "auc_conditional"


@dataclass(frozen=True)
class Answer:
    """`word` is Yes, Partly, No, Unclear or Untested."""

    word: str
    reason: str


def is_crf(row: Row) -> bool:
    return row.first.model.startswith(("crf-", "gcrf"))


def unlike_its_stack(line: Line) -> list[str]:
    """The settings in which a CRF differs from the `stack` that it is tested against, besides being a CRF."""
    if not (line.difference and is_crf(line.row) and line.difference.baseline.first.model == STACK):
        return []
    ours, theirs = line.row.settings, line.difference.baseline.settings
    return [key for key in STACK_MATCHES if ours.get(key) != theirs.get(key)]


def total_fit_seconds(row: Row) -> float:
    """With the base predictors, without which a stacked model cannot be fitted."""
    return row.seconds.get("fit", 0.0) + row.seconds.get("base", 0.0)


def answer(block: Comparison) -> Answer:
    """Yes if the test finds a CRF row better and no row without a CRF outscores it; No if every one is worse."""
    compared = [
        (line, line.difference)
        for line in block.lines
        if line.difference and is_crf(line.row) and not is_crf(line.difference.baseline)
    ]
    if not compared:
        return Answer("Untested", "No row with a CRF is paired with a baseline that has none.")
    compared = [(line, difference) for line, difference in compared if not unlike_its_stack(line)]
    if not compared:
        return Answer(
            "Untested", "No CRF row is paired with a stack of the same base predictors and calibration."
        )
    verdicts = Counter(difference.verdict for _, difference in compared)
    line, best = max(compared, key=lambda pair: _standing(*pair))
    word = "Yes" if verdicts["better"] else "No" if verdicts["worse"] == len(compared) else "Unclear"
    sentences = [_gain(line, best), _cost(line.row, best.baseline)]
    rival = max(
        (other for other in block.lines if not is_crf(other.row)),
        key=lambda other: _merit(other, best.metric),
    )
    if word == "Yes" and _merit(rival, best.metric) > _merit(line, best.metric):
        word = "Partly"
        sentences.append(f"But {rival.label}, with no CRF, scores higher.")
    if len(compared) > 1:
        sentences.append(
            f"It is the best of {len(compared)} CRF rows: {verdicts['better']} better, "
            f"{verdicts['worse']} worse, {verdicts['']} with no verdict."
        )
    if best.metric != _GIVEN_HALF:
        sentences.append(_with_known_labels(compared))
    return Answer(word, " ".join(filter(None, sentences)))


def _with_known_labels(compared: list[tuple[Line, Difference]]) -> str:
    """A joint model's gain lies in a metric that the headline does not show."""
    gains = [
        (ours.mean - theirs.mean, line.label, difference.baseline.first.model)
        for line, difference in compared
        if (ours := line.row.metrics.get(_GIVEN_HALF))
        and (theirs := difference.baseline.metrics.get(_GIVEN_HALF))
        if line.row.first.model == "gcrfbc-joint"
    ]
    if not gains:
        return ""
    gain, label, baseline = max(gains)
    return (
        f"Given half of each row's labels, {label} changes {_GIVEN_HALF} by {score(gain, '+')} against "
        f"{baseline}; --metric {_GIVEN_HALF} tests that."
    )


def _standing(line: Line, difference: Difference) -> tuple[bool, bool, float]:
    """A supported gain comes before a higher score that may be noise, or that some runs failed to give."""
    return difference.verdict == "better", not line.row.errors, _merit(line, difference.metric)


def _merit(line: Line, metric: str) -> float:
    found = line.row.metrics.get(metric)
    return merit(metric, found.mean) if found else -math.inf


def _gain(line: Line, difference: Difference) -> str:
    gap = difference.estimate
    runs = f"{gap.count} run{'s' if gap.count > 1 else ''}"
    if gap.error is None:
        interval = f"{runs}, and no interval"
    else:
        bounds = f"{score(gap.ci_low, '+')} to {score(gap.ci_high, '+')}"
        interval = f"95% interval {bounds}, {runs}; it covers {difference.coverage}"
    return (
        f"{line.label} changes {difference.metric} by {score(gap.mean, '+')} "
        f"against {difference.baseline.first.model} ({interval})."
    )


def _cost(row: Row, baseline: Row) -> str:
    ours, theirs = total_fit_seconds(row), total_fit_seconds(baseline)
    if not theirs:
        return ""
    stacked = ", base predictors included" if "base" in row.seconds else ""
    times = f"{significant(ours)} s against {significant(theirs)} s{stacked}"
    return f"Fitting takes {significant(ours / theirs)}× as long: {times}."
