"""The sentences under a table of results, which say what its numbers are and are not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from crfbench.analysis.comparison import Comparison, Line
from crfbench.analysis.published import Published
from crfbench.analysis.rows import Row, shared_notes
from crfbench.analysis.uncertainty import Coverage
from crfbench.registry import TASKS
from crfbench.report.answers import unlike_its_stack
from crfbench.spelling import settings

_WITH_TEST_ROWS = (Coverage.ROWS_AND_SPLITS, Coverage.ROWS_AND_SEEDS, Coverage.ROWS)


def block_notes(block: Comparison) -> list[str]:
    return [
        *data_notes([line.row for line in block.lines]),
        *_common_settings(block),
        *_spread(block),
        *_gaps_in_coverage(block),
        *_uncompared(block),
        *_tests(block.lines),
        *_published(_figures(block, block.metrics), "'published' is not measured here"),
        *_caveats(block),
    ]


def wide_notes(blocks: Sequence[Comparison], headings: Sequence[str]) -> list[str]:
    lines = [line for block in blocks for line in block.lines]
    counts = sorted({len(line.row.succeeded) for line in lines if line.row.succeeded} or {0})
    runs = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    baselines = {
        line.row.first.model: line.difference.baseline.first.model for line in lines if line.difference
    }
    against: dict[str, list[str]] = defaultdict(list)
    for model, baseline in baselines.items():
        against[baseline].append(model)
    figures = [figure for block in blocks for figure in _figures(block, block.metrics[:1])]
    return [
        f"Each mean is of {runs} runs. ± is the standard deviation over {_varied(lines)}.",
        *(f"Tested against {baseline}: {', '.join(models)}." for baseline, models in against.items()),
        *_tests(lines),
        *_published(figures, "A figure in brackets is published, not measured here"),
        *_by_data_set(blocks, headings),
    ]


def data_notes(rows: Sequence[Row]) -> list[str]:
    """The notes that all these rows of one data set share, each said once and with no model's name."""
    notes = []
    for note in shared_notes(rows):
        count = sum(row.notes[note] for row in rows)
        total = sum(len(row.succeeded) for row in rows)
        notes.append(note if count >= total else f"In {count} of all {total} runs: {note}")
    return notes


def _by_data_set(blocks: Sequence[Comparison], headings: Sequence[str]) -> Iterator[str]:
    """The notes on each column of a wide table. One that several columns share is said once."""
    said: dict[str, list[str]] = defaultdict(list)
    for block, heading in zip(blocks, headings, strict=True):
        rows = [line.row for line in block.lines]
        for sentence in (*data_notes(rows), *_gaps_in_coverage(block), *_caveats(block)):
            said[sentence].append(heading)
    for sentence, columns in said.items():
        yield f"{', '.join(columns)}: {sentence}"


def _common_settings(block: Comparison) -> Iterator[str]:
    if block.common_marks:
        yield f"Wherever a model has the setting: {settings(block.common_marks)}."


def _varied(lines: Sequence[Line]) -> str:
    """The fullest account of what differs between the runs of any of these lines."""
    return max((line.row.varied for line in lines), key=len)


def _spread(block: Comparison) -> Iterator[str]:
    metric = block.metrics[0]
    if not block.first.sizes["test"]:
        yield "No row was kept for testing, so there is no score."
        return
    if all(len(line.row.succeeded) < 2 for line in block.lines):
        sentences = ["One run shows nothing of the spread between seeds."]
    else:
        sentences = [f"± is the standard deviation over {_varied(block.lines)}."]
    coverages = {line.row.coverage(metric) for line in block.lines}
    if fullest := next((each for each in _WITH_TEST_ROWS if each in coverages), None):
        sentences.append(f"The interval is of the mean {metric}, and allows for chance in the {fullest}.")
    elif coverages != {Coverage.NOTHING}:
        sentences.append(f"The interval is of the mean {metric}.")
    yield " ".join(sentences)


def _gaps_in_coverage(block: Comparison) -> Iterator[str]:
    """Where an interval or a test leaves out the sampling error of the test rows, and why."""
    metric = block.metrics[0]
    said: dict[str, list[Line]] = defaultdict(list)
    for line in (line for line in block.lines if line.row.metrics.get(metric)):
        rows = [line.row, line.difference.baseline] if line.difference else [line.row]
        coverage = line.difference.coverage if line.difference else line.row.coverage(metric)
        is_older = any(row.succeeded[0].jackknife is None for row in rows)
        if sentence := _gap_in_coverage(coverage, is_older, metric):
            said[sentence].append(line)
    rows_of_model = Counter(line.row.first.model for line in block.lines)
    scored = sum(bool(line.row.metrics.get(metric)) for line in block.lines)
    for sentence, lines in said.items():
        yield sentence if len(lines) == scored else f"{_names(lines, rows_of_model)}: {sentence}"


def _gap_in_coverage(coverage: Coverage, is_older: bool, metric: str) -> str:
    if coverage in _WITH_TEST_ROWS:
        return ""
    if coverage is Coverage.NOTHING:
        too_few = f"The test rows have too few times, groups or cases to give {metric} an interval or a test."
        return "" if is_older else too_few
    cause = "Older records" if is_older else "Too few times, groups or cases in a split"
    return f"{cause}: intervals and tests cover {coverage}."


def _uncompared(block: Comparison) -> Iterator[str]:
    if len(block.lines) > 1 and not any(line.difference for line in block.lines):
        control = TASKS[block.first.task].plugin_control
        yield f"No row here has its control, such as {control}, to be tested against. Add it, or name a --baseline."


def _tests(lines: Sequence[Line]) -> Iterator[str]:
    tested = [line.difference for line in lines if line.difference and line.difference.p_value is not None]
    if tested:
        metrics = " or ".join(dict.fromkeys(each.metric for each in tested))
        tests = " or ".join(dict.fromkeys(f"{each.test}-test" for each in tested))
        yield (
            f"Differences in {metrics} are paired by seed and fold ({tests}). "
            "A verdict needs p < 0.05 after Holm's correction within the data set."
        )


def _figures(block: Comparison, metrics: Sequence[str]) -> list[Published]:
    return [line.published for line in block.lines if line.published and line.published.metric in metrics]


def _published(figures: Sequence[Published], lead: str) -> Iterator[str]:
    for figure in dict.fromkeys(f"{each.metric} from {each.source} ({each.protocol})" for each in figures):
        yield f"{lead}: {figure}."


def _caveats(block: Comparison) -> Iterator[str]:
    """What the runs themselves reported. A sentence that several rows share is said once."""
    said: dict[str, list[Line]] = defaultdict(list)
    of_the_data = shared_notes(line.row for line in block.lines)
    for line in block.lines:
        for sentence in _caveats_of(line, block.metrics, of_the_data):
            said[sentence].append(line)
    rows_of_model = Counter(line.row.first.model for line in block.lines)
    for sentence, lines in said.items():
        who = "Every row" if len(lines) == len(block.lines) > 1 else _names(lines, rows_of_model)
        yield f"{who}: {sentence}"


def _caveats_of(line: Line, metrics: Sequence[str], said_already: Sequence[str]) -> Iterator[str]:
    row, total = line.row, len(line.row.records)
    if row.incomplete:
        yield f"INCOMPLETE: it has {row.incomplete}. Run its command again to finish it."
    for reason, count in row.errors.items():
        yield f"FAILED in {count} of {total} runs: {reason}"
    for note, count in row.notes.items():
        if note not in said_already:
            yield note if count >= len(row.succeeded) else f"in {count} of {total} runs: {note}"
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
