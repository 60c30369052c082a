"""The report: one HTML page that holds its own style, script and plots."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from crfbench.analysis.comparison import Comparison
from crfbench.report.answers import Answer, answer
from crfbench.report.document import TextTable, printable
from crfbench.report.notes import data_notes
from crfbench.report.plots import Plot, comparison_plots, published_plots
from crfbench.report.results import learned_tables, results_document, score_table
from crfbench.support.spelling import settings

_LEADING_NUMBER = re.compile(r"[\[<]?([-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)(?:,? |$)")


@dataclass(frozen=True)
class Section:
    """All that the page says of one data set and split."""

    title: str
    answer: Answer
    notes: Sequence[str]
    scores: TextTable
    plots: Sequence[Plot]
    details: Sequence[TextTable]


@dataclass(frozen=True)
class Page:
    """What the template `page.html` shows.

    Attributes:
        summaries: wide tables over all the data sets, if there are several.
        published: plots of measured figures beside published ones.
    """

    runs: int
    failed: int
    failures: TextTable
    summaries: Sequence[TextTable]
    published: Sequence[Plot]
    sections: Sequence[Section]

    @property
    def plots(self) -> list[Plot]:
        return [*self.published, *(plot for section in self.sections for plot in section.plots)]

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("crfbench.report"),
            autoescape=True,
            finalize=_printable_unless_markup,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(number=leading_number, data_url=_data_url)
        return environment.get_template("page.html").render(page=self)


def make_page(comparisons: Sequence[Comparison]) -> Page:
    rows = [row for comparison in comparisons for row in comparison.rows]
    return Page(
        runs=sum(len(row.records) for row in rows),
        failed=sum(row.errors.total() for row in rows),
        failures=_failure_table(comparisons),
        summaries=results_document(comparisons, wide=True).tables if len(comparisons) > 1 else [],
        published=list(published_plots(comparisons)),
        sections=[_section(comparison) for comparison in comparisons],
    )


def _section(comparison: Comparison) -> Section:
    return Section(
        title=comparison.title,
        answer=answer(comparison),
        notes=data_notes(comparison.rows),
        scores=score_table(comparison),
        plots=comparison_plots(comparison),
        details=[*learned_tables(comparison), *provenance_tables(comparison)],
    )


def _failure_table(comparisons: Sequence[Comparison]) -> TextTable:
    lines = []
    for comparison in comparisons:
        for line in comparison.lines:
            for reason, count in line.row.errors.items():
                runs = f"{count} of {len(line.row.records)}"
                lines.append({"data": comparison.title, "model": line.label, "runs": runs, "reason": reason})
    notes = ["A failed run is in no mean and no plot, and its row gets no verdict."]
    return TextTable("Failed runs", lines, keys=["data", "model"], prose=["reason"], notes=notes)


def provenance_tables(comparison: Comparison) -> list[TextTable]:
    """How the runs of one data set and split were made."""
    return [_settings_table(comparison), _machine_table(comparison)]


def _settings_table(comparison: Comparison) -> TextTable:
    lines = [
        {
            "model": line.label,
            "seeds": _ranges(record.seed for record in line.row.records),
            "folds": _ranges(record.fold for record in line.row.records if record.fold is not None),
            "settings": settings(line.row.settings),
        }
        for line in comparison.lines
    ]
    first = comparison.first
    sizes = ", ".join(f"{count:,} {part}" for part, count in first.sizes.items())
    notes = [
        f"Task: {first.task}. Data hash: {first.data_hash}.",
        f"The first split has hash {first.split_hash}, and these rows: {sizes}.",
    ]
    prose = ["seeds", "folds", "settings"]
    return TextTable("Settings and seeds", lines, keys=["model"], prose=prose, notes=notes)


def _machine_table(comparison: Comparison) -> TextTable:
    labels_of_setup: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for line in comparison.lines:
        first = line.row.first
        runtime = settings({"engine": first.engine, "device": first.device, "threads": first.threads})
        libraries = settings(first.versions)
        for hardware in dict.fromkeys(record.hardware for record in line.row.records):
            labels_of_setup[first.code, runtime, libraries, hardware].append(line.label)

    lines = []
    for (code, runtime, libraries, hardware), labels in labels_of_setup.items():
        rows = "all" if len(labels) == len(comparison.lines) else "; ".join(labels)
        lines.append(
            {
                "rows": rows,
                "code hash": code,
                "runtime": runtime,
                "libraries": libraries,
                "hardware": hardware,
            }
        )
    notes = []
    if len({cells["hardware"] for cells in lines}) > 1:
        notes.append("The runs were made on different hardware, so their times may not be comparable.")
    return TextTable("Code and machines", lines, prose=list(lines[0]), notes=notes)


def _ranges(numbers: Iterable[int]) -> str:
    """Whole numbers as in `0–4, 7`."""
    present = set(numbers)
    starts = sorted(number for number in present if number - 1 not in present)
    ends = sorted(number for number in present if number + 1 not in present)
    ranges = [
        str(start) if start == end else f"{start}–{end}" for start, end in zip(starts, ends, strict=True)
    ]
    return ", ".join(ranges)


def leading_number(cell: str) -> str:
    """The number by which a cell sorts, or nothing if it starts with none."""
    match = _LEADING_NUMBER.match(cell)
    return match[1].replace(",", "") if match else ""


def _printable_unless_markup(value: object) -> object:
    """Jinja's own markup is a subclass of `str`, and must keep its line breaks."""
    return printable(value) if type(value) is str else value


def _data_url(plot: Plot) -> str:
    encoded = b64encode(plot.render("svg")).decode()
    return f"data:image/svg+xml;base64,{encoded}"
