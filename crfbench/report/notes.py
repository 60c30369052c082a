"""The sentences under a table of results, which say what its numbers are and are not."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from crfbench.analysis.comparison import Block, Line
from crfbench.registry import TASKS
from crfbench.report.answers import unlike_its_stack
from crfbench.spelling import settings


def block_notes(block: Block) -> list[str]:
    return [
        *_common_settings(block),
        *_spread(block),
        *_uncompared(block),
        *_tests(block.lines),
        *_published(block.lines, block.metrics, "'published' is not measured here"),
        *_caveats(block),
    ]


def wide_notes(blocks: Sequence[Block]) -> list[str]:
    lines = [line for block in blocks for line in block.lines]
    counts = sorted({len(line.row.succeeded) for line in lines if line.row.succeeded} or {0})
    runs = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    baselines = {
        line.row.first.model: line.difference.baseline.first.model for line in lines if line.difference
    }
    against: dict[str, list[str]] = defaultdict(list)
    for model, baseline in baselines.items():
        against[baseline].append(model)
    return [
        f"Mean ± standard deviation over {runs} runs, which vary in {_varied(lines)}.",
        *(f"Tested against {baseline}: {', '.join(models)}." for baseline, models in against.items()),
        *_tests(lines),
        *_published(lines, blocks[0].metrics[:1], "A figure in brackets is published, not measured here"),
        *(f"{block.first.dataset}: {caveat}" for block in blocks for caveat in _caveats(block)),
    ]


def _common_settings(block: Block) -> Iterator[str]:
    if block.common_marks:
        yield f"Wherever a model has the setting: {settings(block.common_marks)}."


def _varied(lines: Sequence[Line]) -> str:
    """The fullest account of what differs between the runs of any of these lines."""
    return max((line.row.varied for line in lines), key=len)


def _spread(block: Block) -> Iterator[str]:
    varied = _varied(block.lines)
    if not block.first.sizes["test"]:
        yield "No row was kept for testing, so there is no score."
        return
    if all(len(line.row.succeeded) < 2 for line in block.lines):
        yield "One run shows nothing of the spread between seeds."
    else:
        corrected = "" if varied == "seeds" else ", widened because the training sets overlap"
        yield f"± is the standard deviation over {varied}. The interval is of the mean {block.metrics[0]}{corrected}."
    if varied == "seeds":
        rows = block.first.sizes["test"]
        best = max(
            (score.mean for line in block.lines if (score := line.row.metrics.get("accuracy"))), default=None
        )
        size = "" if best is None else f", about {math.sqrt(best * (1 - best) / rows):.3f} in accuracy"
        yield f"Seeds say nothing of the sampling error of the one test set of {rows:,}{size}."


def _uncompared(block: Block) -> Iterator[str]:
    if len(block.lines) > 1 and not any(line.difference for line in block.lines):
        control = TASKS[block.first.task].plugin_control
        yield f"No row here has its control, such as {control}, to be tested against. Add it, or name a --baseline."


def _tests(lines: Sequence[Line]) -> Iterator[str]:
    if found := [line.difference for line in lines if line.difference]:
        tests = dict.fromkeys(
            "corrected resampled t-test" if each.corrected else "paired t-test" for each in found
        )
        yield (
            f"Differences in {found[0].metric} are paired by seed and fold ({' or '.join(tests)}). "
            "A verdict needs p < 0.05 after Holm's correction within the data set."
        )


def _published(lines: Sequence[Line], metrics: Sequence[str], lead: str) -> Iterator[str]:
    figures = (line.published for line in lines if line.published and line.published.metric in metrics)
    for figure in dict.fromkeys(f"{each.metric} from {each.source} ({each.protocol})" for each in figures):
        yield f"{lead}: {figure}."


def _caveats(block: Block) -> Iterator[str]:
    """What the runs themselves reported. A sentence that several rows share is said once."""
    said: dict[str, list[Line]] = defaultdict(list)
    for line in block.lines:
        for sentence in _caveats_of(line, block.metrics):
            said[sentence].append(line)
    rows_of_model = Counter(line.row.first.model for line in block.lines)
    for sentence, lines in said.items():
        who = "Every row" if len(lines) == len(block.lines) > 1 else _names(lines, rows_of_model)
        yield f"{who}: {sentence}"


def _caveats_of(line: Line, metrics: Sequence[str]) -> Iterator[str]:
    row, total = line.row, len(line.row.records)
    for reason, count in row.errors.items():
        yield f"FAILED in {count} of {total} runs: {reason}"
    for note, count in row.notes.items():
        yield note if count == total else f"in {count} of {total} runs: {note}"
    if unlike := " and ".join(unlike_its_stack(line)):
        yield f"its stack differs in {unlike}, so the difference is not the CRF's alone."
    for metric in metrics:
        if count := row.left_out.get(metric, 0):
            yield f"{metric} leaves out up to {count} classes or outputs on which it is undefined."
        if (score := row.metrics.get(metric)) and (undefined := len(row.succeeded) - score.count):
            yield f"{metric} is undefined in {undefined} of {total} runs."


def _names(lines: Sequence[Line], rows_of_model: Counter[str]) -> str:
    """A model's name stands for all of its rows. Where only some are meant, each has its label."""
    meant = Counter(line.row.first.model for line in lines)
    whole = {model for model, count in meant.items() if count == rows_of_model[model]}
    names = (line.row.first.model if line.row.first.model in whole else line.label for line in lines)
    return "; ".join(dict.fromkeys(names))
