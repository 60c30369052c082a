"""Rows: the records that differ only in seed or fold, and so may be averaged."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import Any

from crfbench.analysis.statistics import Estimate
from crfbench.analysis.uncertainty import Coverage, Measurement, coverage, mean_over_runs, measure
from crfbench.registry import TASKS, bounds, shown_metrics
from crfbench.spec import Runtime, TaskName
from crfbench.store.records import Record


@dataclass(frozen=True, eq=False)
class Row:
    records: Sequence[Record]

    @property
    def first(self) -> Record:
        """Stands for all the records, in what they have in common."""
        return self.records[0]

    @property
    def is_tuned(self) -> bool:
        return self.first.tuning is not None

    @property
    def incomplete(self) -> str | None:
        """Such as "2 of 6 folds" if some have no record, and else None. A saved model stands for one fold."""
        seeds = {record.seed for record in self.records}
        planned = len(seeds) * int(self.first.split_options.get("folds", 1))
        is_saved_model = len(self.records) == 1 and self.first.source in ("train", "eval")
        if is_saved_model or len(self.records) >= planned:
            return None
        return f"{len(self.records)} of {planned} folds"

    @cached_property
    def succeeded(self) -> list[Record]:
        return [record for record in self.records if not record.error]

    @property
    def errors(self) -> Counter[str]:
        return Counter(record.error for record in self.records if record.error)

    @property
    def notes(self) -> Counter[str]:
        return Counter(note for record in self.succeeded for note in record.notes)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return _settings(self.first)

    @property
    def defaults(self) -> dict[str, Any]:
        """Those of the runtime, and of the model if it is built in."""
        return _defaults_of(self.first.task, self.first.model, self.first.dataset)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that can set this row apart from another of the same model, data and split."""
        first = self.first
        runtime = {"engine": first.engine, "device": first.device, "threads": first.threads}
        return self.settings | runtime | {"code": first.code} | first.versions

    @property
    def block(self) -> tuple[str, str, str, str, str]:
        """Rows can be compared exactly when this is equal."""
        first = self.first
        return (
            first.dataset,
            first.task,
            first.data_hash,
            first.split,
            str(sorted(first.split_options.items())),
        )

    @property
    def varied(self) -> str:
        """What its standard deviations are taken over."""
        splits = {record.split_hash for record in self.records}
        has_folds = self.first.fold is not None
        if len(splits) == 1:
            return "seeds"
        if len(splits) < len(self.records):
            return f"{'folds' if has_folds else 'splits'}, each averaged over its seeds"
        if not has_folds:
            return "seeds and splits"
        return "folds" if len({record.seed for record in self.records}) == 1 else "seeds and folds"

    @cached_property
    def metrics(self) -> dict[str, Estimate | None]:
        names = dict.fromkeys(name for record in self.succeeded for name in record.metrics)
        return {name: self._estimate(name) for name in names}

    @property
    def seconds(self) -> dict[str, float]:
        return _means(record.seconds for record in self.succeeded)

    @property
    def learned(self) -> dict[str, float]:
        return _means(record.learned for record in self.succeeded)

    @property
    def left_out(self) -> dict[str, int]:
        """For each macro mean, the most classes or outputs that any run left out of it."""
        counts: Counter[str] = Counter()
        for record in self.succeeded:
            counts |= Counter(record.left_out)
        return dict(counts)

    @property
    def selections(self) -> list[tuple[dict[str, Any], int]]:
        """The settings that a sweep chose, each with the number of runs that used it, the commonest first."""
        chosen = Counter(
            json.dumps({key: record.params[key] for key in record.tuning.space})
            for record in self.succeeded
            if record.tuning
        )
        return [(json.loads(text), count) for text, count in chosen.most_common()]

    @property
    def validation(self) -> float | None:
        """The mean score by which a sweep chose."""
        scores = [r.tuning.validation for r in self.succeeded if r.tuning and r.tuning.validation is not None]
        return fmean(scores) if scores else None

    def measurements(self, metric: str) -> list[Measurement]:
        """Those of the runs in which the metric is defined."""
        return [run for record in self.succeeded if (run := measure(record, metric))]

    def coverage(self, metric: str) -> Coverage:
        """What the interval of the metric allows for."""
        return coverage(self.measurements(metric))

    def _estimate(self, metric: str) -> Estimate | None:
        runs = self.measurements(metric)
        return mean_over_runs(runs).within(*bounds(metric)) if runs else None


def shared_notes(rows: Iterable[Row]) -> list[str]:
    """The notes that every row with a score has. They are of the data or the split, and of no one model."""
    notes = [row.notes for row in rows if row.succeeded]
    return [note for note in notes[0] if all(note in others for others in notes)] if notes else []


def default_metrics(rows: Sequence[Row]) -> tuple[str, ...]:
    """The metrics to show for rows of one data set. Only a record of two classes has an `auc`."""
    two_classes = any("auc" in record.metrics for row in rows for record in row.succeeded[:1])
    return shown_metrics(rows[0].first.task, two_classes)


def headline(*rows: Row) -> str:
    """The metric by which rows of one data set are judged, unless the user names another."""
    return default_metrics(rows)[0]


def make_rows(records: Iterable[Record]) -> list[Row]:
    """In the order of the data sets' first records, then of the registry's models, then of the settings."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for r in records:
        where = (r.dataset, r.task, r.data_hash, r.split, r.split_options)
        how = (r.model, _settings(r), r.engine, r.device, r.threads, r.code, r.versions)
        groups[repr(where + how)].append(r)
    rows = [
        Row(sorted(series, key=lambda record: (record.seed, record.fold or 0)))
        for group in groups.values()
        for series in _by_drawing(group)
    ]
    blocks = {block: place for place, block in enumerate(dict.fromkeys(row.block for row in rows))}
    return sorted(rows, key=lambda row: (blocks[row.block], _place(row), _sortable(row.settings)))


def by_block(rows: Iterable[Row]) -> list[list[Row]]:
    blocks: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        blocks[row.block].append(row)
    return list(blocks.values())


def by_model(rows: Iterable[Row]) -> dict[str, list[Row]]:
    models: dict[str, list[Row]] = {}
    for row in rows:
        models.setdefault(row.first.model, []).append(row)
    return models


@cache
def _defaults_of(task: TaskName, model: str, dataset: str) -> dict[str, Any]:
    entry = TASKS[task].find(model)
    return Runtime().model_dump() | (entry.params(dataset) if entry else {})


def _settings(record: Record) -> dict[str, Any]:
    """A tuned run stands for its search, since each split may choose other values."""
    if not record.tuning:
        return record.params
    searched = {key: f"best of {values}" for key, values in record.tuning.space.items()}
    return record.params | searched | {"tuned": f"{record.tuning.trials} trials on {record.tuning.metric}"}


def _by_drawing(records: list[Record]) -> list[list[Record]]:
    """Should one seed and fold stand for two different splits, keep them in separate rows."""
    series: list[dict[tuple[int, int | None], Record]] = []
    for record in sorted(records, key=lambda record: record.source):
        home = next((runs for runs in series if record.repeat not in runs), None)
        if home is None:
            series.append(home := {})
        home[record.repeat] = record
    return [list(runs.values()) for runs in series]


def _place(row: Row) -> tuple[int, str, bool]:
    names = [entry.name for entry in TASKS[row.first.task].models]
    model = row.first.model
    return names.index(model) if model in names else len(names), model, row.is_tuned


def _sortable(settings: dict[str, Any]) -> list[tuple[bool, Any]]:
    return [
        (True, value) if isinstance(value, int | float) else (False, str(value))
        for value in settings.values()
    ]


def _means(series: Iterable[dict[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = defaultdict(list)
    for each in series:
        for name, value in each.items():
            values[name].append(value)
    return {name: fmean(numbers) for name, numbers in values.items()}
