"""The tables of `timing`."""

from collections.abc import Sequence
from dataclasses import asdict

from crfbench.analysis.comparison import settings_to_show, split_title
from crfbench.analysis.rows import group_by
from crfbench.analysis.speed import Ratio, Timing, growth_exponent, reference_for, shared_clock, time_ratio
from crfbench.report.data_rows import row_data
from crfbench.report.document import Cells, Document, TextTable, significant
from crfbench.report.results import key_cells
from crfbench.support.spelling import with_settings

Growth = dict[str, float | None]
"""How one model's cost grows over data sets of several sizes."""


def timings_document(timings: Sequence[Timing], baseline: str | None) -> Document:
    """A table for each data set, and one of growth if a model ran on several sizes of generated data."""
    references = {timing: reference_for(timing, timings, baseline) for timing in timings}
    by_data = group_by(timings, lambda timing: timing.row.data_and_split)
    tables = [_timing_table(same_data, references) for same_data in by_data.values()]

    growth_of: dict[Timing, Growth] = {}
    growth_lines = []
    for (family, label), series in _by_family_and_label(timings).items():
        if len(series) > 1:
            growth = _growth(series)
            growth_of |= dict.fromkeys(series, growth)
            cells = {key.replace("_", " "): significant(value) for key, value in growth.items()}
            growth_lines.append({"data": family, "model": label} | cells)
    if growth_lines:
        note = (
            "Cost grows as size to the power of the exponent, so 1 is linear. Size counts the data's values."
        )
        tables.append(TextTable("Growth with size", growth_lines, keys=["data", "model"], notes=[note]))

    data = [
        _timing_data(timing, references[timing]) | {"growth": growth_of.get(timing)} for timing in timings
    ]
    return Document(tables, data)


def _timing_table(timings: list[Timing], references: dict[Timing, Timing | None]) -> TextTable:
    rows = [timing.row for timing in timings]
    shown = settings_to_show(rows)
    keys = key_cells({row: shown[row] for row in rows})
    lines = [keys[timing.row] | _timing_cells(timing, references[timing]) for timing in timings]
    first = rows[0].first
    notes = [
        f"Means of {len(rows[0].records)} interleaved repeats after a warm-up, on {first.threads} thread(s) "
        f"of {first.hardware}; device {first.device}. Loading the data took {significant(timings[0].load_seconds)} s.",
        "An epoch is the median of one training step and one validation pass. Peak memory is that of the "
        "model's own process, libraries and data included.",
        "'ratio' is how many times as long it takes as 'against', by the epoch if both have one, "
        "with its 95% interval.",
    ]
    notes += [f"{row.model} FAILED: {reason}" for row in rows for reason in row.errors]
    return TextTable(split_title(first), lines, keys=list(keys[rows[0]]), prose=["against"], notes=notes)


def _timing_cells(timing: Timing, reference: Timing | None) -> Cells:
    seconds = timing.row.seconds
    cells = {
        "epoch (ms)": significant(1000 * seconds["epoch"]) if "epoch" in seconds else "",
        "base (s)": significant(seconds["base"]) if "base" in seconds else "",
        "fit (s)": "failed" if timing.row.errors else significant(seconds["fit"]),
        "predict (s)": significant(seconds.get("predict")),
        "peak (MB)": f"{timing.peak_mb:,.0f}",
        "GPU (MB)": "" if timing.gpu_mb is None else f"{timing.gpu_mb:,.0f}",
    }
    ratio = time_ratio(timing.row, reference.row) if reference else None
    if reference and ratio:
        cells["ratio"] = _ratio_cell(ratio)
        cells["against"] = f"{reference.row.model}, {reference.row.first.engine}"
    return cells


def _ratio_cell(ratio: Ratio) -> str:
    if ratio.ci_low is None:
        return significant(ratio.mean)
    return f"{significant(ratio.mean)} [{significant(ratio.ci_low)}, {significant(ratio.ci_high)}]"


def _by_family_and_label(timings: Sequence[Timing]) -> dict[tuple[str, str], list[Timing]]:
    """The timings that did not fail. A family of data sets is what their names share before the colon."""
    shown = settings_to_show(timing.row for timing in timings)

    def family_and_label(timing: Timing) -> tuple[str, str]:
        family = timing.row.first.dataset.partition(":")[0]
        return family, with_settings(timing.row.model, shown[timing.row])

    succeeded = [timing for timing in timings if not timing.row.errors]
    return group_by(succeeded, family_and_label)


def _growth(series: Sequence[Timing]) -> Growth:
    sizes = [timing.size for timing in series]
    clock = shared_clock(*(timing.row for timing in series))
    return {
        "size_ratio": max(sizes) / min(sizes),
        "time_exponent": growth_exponent(sizes, [timing.row.seconds[clock] for timing in series]),
        "memory_exponent": growth_exponent(sizes, [timing.peak_mb for timing in series]),
    }


def _timing_data(timing: Timing, reference: Timing | None) -> dict[str, object]:
    return row_data(timing.row) | {
        "source": "timing",
        "varied": "repeats",
        "seconds": {"load": timing.load_seconds} | timing.row.seconds,
        "peak_mb": timing.peak_mb,
        "gpu_mb": timing.gpu_mb,
        "ratio": _ratio_data(timing, reference) if reference else None,
    }


def _ratio_data(timing: Timing, reference: Timing) -> dict[str, object] | None:
    ratio = time_ratio(timing.row, reference.row)
    if ratio is None:
        return None
    return {
        "model": reference.row.model,
        "engine": reference.row.first.engine,
        "of": shared_clock(timing.row, reference.row),
        **asdict(ratio),
    }
