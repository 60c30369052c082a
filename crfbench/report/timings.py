"""The tables of `timing`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from crfbench.analysis.comparison import marks_of, split_title
from crfbench.analysis.speed import Ratio, Timing, growth_exponent, reference_for, shared_clock, time_ratio
from crfbench.report.data_rows import row_data
from crfbench.report.document import Document, TextTable, significant
from crfbench.report.results import identify
from crfbench.spelling import with_settings


def timings_document(timings: Sequence[Timing], baseline: str | None) -> Document:
    blocks: dict[tuple[str, ...], list[Timing]] = defaultdict(list)
    for timing in timings:
        blocks[timing.row.block].append(timing)
    references = {timing: reference_for(timing, timings, baseline) for timing in timings}
    marks = {row: each for block in blocks.values() for row, each in marks_of([t.row for t in block]).items()}
    series: dict[tuple[str, str], list[Timing]] = defaultdict(list)
    for timing in timings:
        first = timing.row.first
        if not timing.row.errors:
            series[first.dataset.partition(":")[0], with_settings(first.model, marks[timing.row])].append(
                timing
            )
    growths = {key: _growth(same) for key, same in series.items() if len(same) > 1}
    growth_of = {timing: growths[key] for key in growths for timing in series[key]}
    tables = [_table(block, [marks[t.row] for t in block], references) for block in blocks.values()]
    data = [_data(timing, references[timing]) | {"growth": growth_of.get(timing)} for timing in timings]
    return Document([*tables, *_growth_table(growths)], data)


def _table(
    block: list[Timing], marks: list[dict[str, Any]], references: dict[Timing, Timing | None]
) -> TextTable:
    first = block[0].row.first
    names = identify([timing.row.first.model for timing in block], marks)
    lines = [name | _cells(timing, references[timing]) for name, timing in zip(names, block, strict=True)]
    notes = [
        f"Means of {len(block[0].row.records)} interleaved repeats after a warm-up, on {first.threads} thread(s) "
        f"of {first.hardware}; device {first.device}. Loading the data took {significant(block[0].load_seconds)} s.",
        "An epoch is the median of one training step and one validation pass. Peak memory is that of the "
        "model's own process, libraries and data included.",
        "'ratio' is how many times as long it takes as 'against', by the epoch if both have one, "
        "with its 95% interval.",
        *(f"{timing.row.first.model} FAILED: {reason}" for timing in block for reason in timing.row.errors),
    ]
    return TextTable(split_title(first), lines, list(names[0]), ["against"], notes)


def _cells(timing: Timing, reference: Timing | None) -> dict[str, str]:
    seconds = timing.row.seconds
    ratio = reference and time_ratio(timing.row, reference.row)
    return {
        "epoch (ms)": significant(1000 * seconds["epoch"]) if "epoch" in seconds else "",
        "base (s)": significant(seconds["base"]) if "base" in seconds else "",
        "fit (s)": "failed" if timing.row.errors else significant(seconds["fit"]),
        "predict (s)": significant(seconds.get("predict")),
        "peak (MB)": f"{timing.peak_mb:,.0f}",
        "GPU (MB)": "" if timing.gpu_mb is None else f"{timing.gpu_mb:,.0f}",
        "ratio": _ratio(ratio) if ratio else "",
        "against": f"{reference.row.first.model}, {reference.row.first.engine}"
        if reference and ratio
        else "",
    }


def _ratio(ratio: Ratio) -> str:
    interval = "" if ratio.ci_low is None else f" [{significant(ratio.ci_low)}, {significant(ratio.ci_high)}]"
    return significant(ratio.mean) + interval


def _growth(series: Sequence[Timing]) -> dict[str, float | None]:
    sizes, clock = [timing.size for timing in series], shared_clock(*(timing.row for timing in series))
    return {
        "size_ratio": max(sizes) / min(sizes),
        "time_exponent": growth_exponent(sizes, [timing.row.seconds[clock] for timing in series]),
        "memory_exponent": growth_exponent(sizes, [timing.peak_mb for timing in series]),
    }


def _growth_table(growths: dict[tuple[str, str], dict[str, float | None]]) -> Iterator[TextTable]:
    lines = [
        {"data": family, "model": label}
        | {key.replace("_", " "): significant(value) for key, value in growth.items()}
        for (family, label), growth in growths.items()
    ]
    if lines:
        note = (
            "Cost grows as size to the power of the exponent, so 1 is linear. Size counts the data's values."
        )
        yield TextTable("Growth with size", lines, ["data", "model"], notes=[note])


def _data(timing: Timing, reference: Timing | None) -> dict[str, Any]:
    data = row_data(timing.row)
    data.update(source="timing", varied="repeats", peak_mb=timing.peak_mb, gpu_mb=timing.gpu_mb, ratio=None)
    data["seconds"] = {"load": timing.load_seconds} | data["seconds"]
    if reference and (ratio := time_ratio(timing.row, reference.row)):
        against = {"model": reference.row.first.model, "engine": reference.row.first.engine}
        data["ratio"] = against | {"of": shared_clock(timing.row, reference.row)} | asdict(ratio)
    return data
