"""The sentences under a table of results, which say what its numbers are and are not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from crfbench.analysis.comparison import Comparison, Line, unshared_settings
from crfbench.analysis.published import Published
from crfbench.analysis.rows import Row, group_by, shared_notes
from crfbench.analysis.uncertainty import Coverage
from crfbench.registry import TASKS
from crfbench.support.spelling import settings

_WITH_TEST_ROWS = (Coverage.ROWS_AND_SPLITS, Coverage.ROWS_AND_SEEDS, Coverage.ROWS)
"""The coverages that allow for the test rows, the fullest first."""


def comparison_notes(comparison: Comparison) -> list[str]:
    """The notes under the table of one data set and split."""
    figures = _published_figures(comparison, comparison.metrics)
    return [
        *data_notes(comparison.rows),
        *_common_settings_notes(comparison),
        _spread_note(comparison),
        *_coverage_notes(comparison),
        *_missing_control_notes(comparison),
        *_test_notes(comparison.lines),
        *_published_notes(figures, "'published' is not measured here"),
        *_row_notes(comparison),
    ]


def wide_notes(comparisons: Sequence[Comparison], names: Sequence[str]) -> list[str]:
    """The notes under a table that has a column for each comparison, which `names` names."""
    lines = [line for comparison in comparisons for line in comparison.lines]
    figures = []
    for comparison in comparisons:
        figures += _published_figures(comparison, [comparison.headline])
    return [
        f"Each mean is of {_run_counts(lines)} runs. ± is the standard deviation over {_varied(lines)}.",
        *_baseline_notes(lines),
        *_test_notes(lines),
        *_published_notes(figures, "A figure in brackets is published, not measured here"),
        *_column_notes(comparisons, names),
    ]


def data_notes(rows: Sequence[Row]) -> list[str]:
    """The notes that all these rows of one data set share, each said once and with no model's name."""
    total = sum(len(row.succeeded) for row in rows)
    notes = []
    for note in shared_notes(rows):
        count = sum(row.notes[note] for row in rows)
        notes.append(note if count >= total else f"In {count} of all {total} runs: {note}")
    return notes


def _run_counts(lines: Sequence[Line]) -> str:
    counts = [len(line.row.succeeded) for line in lines if line.row.succeeded]
    fewest = min(counts, default=0)
    most = max(counts, default=0)
    return str(most) if fewest == most else f"{fewest} to {most}"


def _baseline_notes(lines: Sequence[Line]) -> Iterator[str]:
    baseline_of = {line.row.model: line.difference.baseline.model for line in lines if line.difference}
    for baseline, models in group_by(baseline_of, lambda model: baseline_of[model]).items():
        yield f"Tested against {baseline}: {', '.join(models)}."


def _column_notes(comparisons: Sequence[Comparison], names: Sequence[str]) -> Iterator[str]:
    """The notes on each column of a wide table. One that several columns share is said once."""
    columns_with_note: dict[str, list[str]] = defaultdict(list)
    for comparison, name in zip(comparisons, names, strict=True):
        for note in (*data_notes(comparison.rows), *_coverage_notes(comparison), *_row_notes(comparison)):
            columns_with_note[note].append(name)
    for note, columns in columns_with_note.items():
        yield f"{', '.join(columns)}: {note}"


def _common_settings_notes(comparison: Comparison) -> Iterator[str]:
    if comparison.common_settings:
        yield f"Wherever a model has the setting: {settings(comparison.common_settings)}."


def _varied(lines: Sequence[Line]) -> str:
    """The fullest account of what differs between the runs of any of these lines."""
    return max((line.row.varied for line in lines), key=len)


def _spread_note(comparison: Comparison) -> str:
    """What ± and the interval mean."""
    if not comparison.first.sizes["test"]:
        return "No row was kept for testing, so there is no score."
    if all(len(row.succeeded) < 2 for row in comparison.rows):
        spread = "One run shows nothing of the spread between seeds."
    else:
        spread = f"± is the standard deviation over {_varied(comparison.lines)}."

    metric = comparison.headline
    coverages = {row.coverage(metric) for row in comparison.rows}
    if coverages == {Coverage.NOTHING}:
        return spread
    for coverage in _WITH_TEST_ROWS:
        if coverage in coverages:
            return f"{spread} The interval is of the mean {metric}, and allows for chance in the {coverage}."
    return f"{spread} The interval is of the mean {metric}."


def _coverage_notes(comparison: Comparison) -> Iterator[str]:
    """What the intervals and tests leave out, and why."""
    metric = comparison.headline
    scored = [line for line in comparison.lines if line.row.metrics.get(metric)]
    lines_with_note = group_by(scored, lambda line: _coverage_note(line, metric))
    for note, lines in lines_with_note.items():
        if note:
            yield note if len(lines) == len(scored) else f"{_names(lines, comparison)}: {note}"


def _coverage_note(line: Line, metric: str) -> str:
    if line.difference:
        rows = [line.row, line.difference.baseline]
        coverage = line.difference.coverage
    else:
        rows = [line.row]
        coverage = line.row.coverage(metric)
    is_older = any(row.succeeded[0].jackknife is None for row in rows)

    if coverage in _WITH_TEST_ROWS:
        if _tests_one_time(line.row):
            return "The test rows share one time, so intervals and tests hold for that time only."
        return ""
    if coverage is not Coverage.NOTHING:
        cause = "Older records" if is_older else "Too few times, groups or cases in a split"
        return f"{cause}: intervals and tests cover {coverage}."
    if is_older:
        return ""
    return f"The test rows have too few times, groups or cases to give {metric} an interval or a test."


def _tests_one_time(row: Row) -> bool:
    """Whether it has a single split in time, whose test rows could not be cut into stretches of time."""
    record = row.succeeded[0]
    has_one_split = all(other.split_hash == record.split_hash for other in row.succeeded)
    has_stretches = record.jackknife is not None and record.jackknife.in_time
    return record.split == "time" and has_one_split and not has_stretches


def _missing_control_notes(comparison: Comparison) -> Iterator[str]:
    none_is_tested = not any(line.difference for line in comparison.lines)
    if len(comparison.lines) > 1 and none_is_tested:
        task = TASKS[comparison.first.task]
        entries = [task.find(line.row.first.model) for line in comparison.lines]
        controls = [entry.control if entry else task.plugin_control for entry in entries]
        control = next(filter(None, controls), None)
        if control:
            yield f"No row here has its control, such as {control}, to be tested against. Add it, or name a --baseline."
        else:
            yield "These models have no control. To test one against another, name a --baseline."


def _test_notes(lines: Sequence[Line]) -> Iterator[str]:
    tested = [line.difference for line in lines if line.difference and line.difference.p_value is not None]
    if tested:
        metrics = " or ".join(dict.fromkeys(difference.metric for difference in tested))
        tests = " or ".join(dict.fromkeys(f"{difference.test}-test" for difference in tested))
        yield (
            f"Differences in {metrics} are paired by seed and fold ({tests}). "
            "A verdict needs p < 0.05 after Holm's correction within the data set."
        )


def _published_figures(comparison: Comparison, metrics: Sequence[str]) -> list[Published]:
    figures = [line.published for line in comparison.lines if line.published]
    return [figure for figure in figures if figure.metric in metrics]


def _published_notes(figures: Sequence[Published], opening: str) -> list[str]:
    notes = [f"{opening}: {figure.metric} from {figure.source} ({figure.protocol})." for figure in figures]
    return list(dict.fromkeys(notes))


def _row_notes(comparison: Comparison) -> Iterator[str]:
    """What the runs themselves reported. A note that several rows share is said once."""
    about_the_data = shared_notes(comparison.rows)
    lines_with_note: dict[str, list[Line]] = defaultdict(list)
    for line in comparison.lines:
        for note in _notes_of_line(line, comparison.metrics, about_the_data):
            lines_with_note[note].append(line)
    for note, lines in lines_with_note.items():
        is_of_every_row = len(lines) > 1 and len(lines) == len(comparison.lines)
        subject = "Every row" if is_of_every_row else _names(lines, comparison)
        yield f"{subject}: {note}"


def _notes_of_line(line: Line, metrics: Sequence[str], said_already: Sequence[str]) -> Iterator[str]:
    row = line.row
    total = len(row.records)
    if row.incomplete:
        yield f"INCOMPLETE: it has {row.incomplete}. Run its command again to finish it."
    for reason, count in row.errors.items():
        yield f"FAILED in {count} of {total} runs: {reason}"
    for note, count in row.notes.items():
        if note not in said_already:
            yield note if count >= len(row.succeeded) else f"in {count} of {total} runs: {note}"
    unshared = " and ".join(unshared_settings(line))
    if unshared:
        yield f"its {row.entry.control} differs in {unshared}, so the difference is not the CRF's alone."
    for metric in metrics:
        if metric in row.left_out:
            yield f"{metric} leaves out up to {row.left_out[metric]} classes or outputs on which it is undefined."
        score = row.metrics.get(metric)
        if score and score.count < len(row.succeeded):
            yield f"{metric} is undefined in {len(row.succeeded) - score.count} of {total} runs."


def _names(lines: Sequence[Line], comparison: Comparison) -> str:
    """These lines by name. A model's name stands for all of its rows. Where only some are meant, each has its label."""
    all_rows = Counter(row.model for row in comparison.rows)
    rows_meant = Counter(line.row.model for line in lines)
    names = []
    for line in lines:
        model = line.row.model
        names.append(model if rows_meant[model] == all_rows[model] else line.label)
    return "; ".join(dict.fromkeys(names))
