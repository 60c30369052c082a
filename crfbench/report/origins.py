"""How the runs of one data set and split were made."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from crfbench.analysis.comparison import Comparison
from crfbench.report.document import TextTable
from crfbench.spelling import settings


def origin_tables(block: Comparison) -> list[TextTable]:
    return [_settings_table(block), _machine_table(block)]


def _settings_table(block: Comparison) -> TextTable:
    lines = [
        {
            "model": line.label,
            "seeds": _ranges(record.seed for record in line.row.records),
            "folds": _ranges(record.fold for record in line.row.records if record.fold is not None),
            "settings": settings(line.row.settings),
        }
        for line in block.lines
    ]
    first = block.first
    sizes = ", ".join(f"{count:,} {role}" for role, count in first.sizes.items())
    notes = [
        f"Task: {first.task}. Data hash: {first.data_hash}.",
        f"The first split has hash {first.split_hash}, and these rows: {sizes}.",
    ]
    return TextTable(
        "Settings and seeds", lines, keys=["model"], prose=["seeds", "folds", "settings"], notes=notes
    )


def _machine_table(block: Comparison) -> TextTable:
    columns = ["code hash", "runtime", "libraries", "hardware"]
    users: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for line in block.lines:
        first = line.row.first
        runtime = settings({"engine": first.engine, "device": first.device, "threads": first.threads})
        for record in line.row.records:
            users[first.code, runtime, settings(first.versions), record.hardware][line.label] = None
    lines = [
        {"rows": "all" if len(labels) == len(block.lines) else "; ".join(labels)}
        | dict(zip(columns, cells, strict=True))
        for cells, labels in users.items()
    ]
    mixed = len({line["hardware"] for line in lines}) > 1
    notes = (
        ["The runs were made on different hardware, so their times may not be comparable."] if mixed else []
    )
    return TextTable("Code and machines", lines, prose=["rows", *columns], notes=notes)


def _ranges(numbers: Iterable[int]) -> str:
    """As in `0–4, 7`."""
    stretches = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in stretch] for _, stretch in stretches)
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
