"""The report: one HTML page that holds its own style, script and plots."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from crfbench.analysis.comparison import Comparison
from crfbench.report.answers import Answer, answer
from crfbench.report.document import TextTable, printable
from crfbench.report.notes import data_notes
from crfbench.report.origins import origin_tables
from crfbench.report.plots import Plot, block_plots, published_plots
from crfbench.report.results import results_document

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
            finalize=lambda value: printable(value) if type(value) is str else value,  # markup passes
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(number=leading_number, address=_address)
        return environment.get_template("page.html").render(page=self)


def make_page(blocks: Sequence[Comparison]) -> Page:
    rows = [line.row for block in blocks for line in block.lines]
    return Page(
        runs=sum(len(row.records) for row in rows),
        failed=sum(row.errors.total() for row in rows),
        failures=_failure_table(blocks),
        summaries=results_document(blocks, wide=True).tables if len(blocks) > 1 else [],
        published=list(published_plots(blocks)),
        sections=[_section(block) for block in blocks],
    )


def leading_number(cell: str) -> str:
    """The number by which a cell sorts, or nothing if it starts with none."""
    match = _LEADING_NUMBER.match(cell)
    return match[1].replace(",", "") if match else ""


def _section(block: Comparison) -> Section:
    scores, *learned = results_document([block]).tables
    notes = data_notes([line.row for line in block.lines])
    details = [*learned, *origin_tables(block)]
    return Section(block.title, answer(block), notes, scores, block_plots(block), details)


def _failure_table(blocks: Sequence[Comparison]) -> TextTable:
    lines = [
        {
            "data": block.title,
            "model": line.label,
            "runs": f"{count} of {len(line.row.records)}",
            "reason": reason,
        }
        for block in blocks
        for line in block.lines
        for reason, count in line.row.errors.items()
    ]
    notes = ["A failed run is in no mean and no plot, and its row gets no verdict."]
    return TextTable("Failed runs", lines, keys=["data", "model"], prose=["reason"], notes=notes)


def _address(plot: Plot) -> str:
    return f"data:image/svg+xml;base64,{b64encode(plot.render('svg')).decode()}"
