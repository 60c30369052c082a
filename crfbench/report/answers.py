"""For each data set, in a sentence: does a CRF help, by how much, and at what cost?"""

import math
from collections import Counter
from dataclasses import dataclass

from crfbench.analysis.comparison import Comparison, Difference, Line, unshared_settings
from crfbench.analysis.rows import Row
from crfbench.registry import merit
from crfbench.report.document import join_parts, score, significant

_CONDITIONAL_METRIC = "auc_conditional"


@dataclass(frozen=True)
class Answer:
    """Whether a CRF helps.

    Attributes:
        word: Yes, Partly, No, Unclear or Untested.
        reason: the sentences that support it.
    """

    word: str
    reason: str


def answer(comparison: Comparison) -> Answer:
    """Yes if the test finds a CRF row better and no row without a CRF outscores it; No if every one is worse."""
    tested = {}
    for line in comparison.lines:
        if line.row.entry.is_crf and line.difference and not line.difference.baseline.entry.is_crf:
            tested[line] = line.difference
    if not tested:
        return Answer("Untested", "No row with a CRF is paired with a baseline that has none.")
    tested = {line: difference for line, difference in tested.items() if not unshared_settings(line)}
    if not tested:
        reason = "No CRF row is paired with a stack of the same base predictors and calibration."
        return Answer("Untested", reason)

    metric = comparison.headline
    best = max(tested, key=lambda line: _preference(line, tested[line]))
    without_crf = [line for line in comparison.lines if not line.row.entry.is_crf]
    rival = max(without_crf, key=lambda line: merit_of(line.row, metric))
    verdicts = Counter(difference.verdict for difference in tested.values())
    sentences = [_gain_sentence(best, tested[best]), _cost_sentence(best.row, tested[best].baseline)]

    if not verdicts["better"]:
        word = "No" if verdicts["worse"] == len(tested) else "Unclear"
    elif merit_of(rival.row, metric) > merit_of(best.row, metric):
        word = "Partly"
        sentences.append(f"But {rival.label}, with no CRF, scores higher.")
    else:
        word = "Yes"
    if len(tested) > 1:
        sentences.append(
            f"It is the best of {len(tested)} CRF rows: {verdicts['better']} better, "
            f"{verdicts['worse']} worse, {verdicts['']} with no verdict."
        )
    if metric != _CONDITIONAL_METRIC:
        sentences.append(_known_labels_sentence(tested))
    return Answer(word, join_parts(sentences))


def total_fit_seconds(row: Row) -> float:
    """The time to fit, including the base predictors of a stacked model."""
    return row.seconds.get("fit", 0.0) + row.seconds.get("base", 0.0)


def merit_of(row: Row, metric: str) -> float:
    """The row's mean on a scale where more is better. A row with no score comes below all others."""
    estimate = row.metrics.get(metric)
    return merit(metric, estimate.mean) if estimate else -math.inf


def _preference(line: Line, difference: Difference) -> tuple[bool, bool, float]:
    """Prefer a gain that the test supports, then a row with no failed run, and then a higher score."""
    return difference.verdict == "better", not line.row.errors, merit_of(line.row, difference.metric)


def _gain_sentence(line: Line, difference: Difference) -> str:
    gap = difference.estimate
    runs = "1 run" if gap.count == 1 else f"{gap.count} runs"
    if gap.error is None:
        interval = f"{runs}, and no interval"
    else:
        bounds = f"{score(gap.ci_low, '+')} to {score(gap.ci_high, '+')}"
        interval = f"95% interval {bounds}, {runs}; it covers {difference.coverage}"
    return (
        f"{line.label} changes {difference.metric} by {score(gap.mean, '+')} "
        f"against {difference.baseline.model} ({interval})."
    )


def _cost_sentence(row: Row, baseline: Row) -> str:
    ours = total_fit_seconds(row)
    theirs = total_fit_seconds(baseline)
    if not theirs:
        return ""
    times = f"{significant(ours)} s against {significant(theirs)} s"
    if "base" in row.seconds:
        times += ", base predictors included"
    return f"Fitting takes {significant(ours / theirs)}× as long: {times}."


def _known_labels_sentence(tested: dict[Line, Difference]) -> str:
    """The largest gain of a CRF that can use known labels, which the headline metric does not show."""
    gains = []
    for line, difference in tested.items():
        ours = line.row.metrics.get(_CONDITIONAL_METRIC)
        theirs = difference.baseline.metrics.get(_CONDITIONAL_METRIC)
        if line.row.entry.is_conditional and ours and theirs:
            gains.append((ours.mean - theirs.mean, line.label, difference.baseline.model))
    if not gains:
        return ""
    gain, label, baseline = max(gains)
    return (
        f"Given half of each row's labels, {label} changes {_CONDITIONAL_METRIC} by {score(gain, '+')} against "
        f"{baseline}; --metric {_CONDITIONAL_METRIC} tests that."
    )
