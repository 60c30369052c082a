"""Rows: the records that differ only in seed or fold, and so may be averaged."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import TypeVar

from crfbench.analysis.statistics import Estimate
from crfbench.analysis.uncertainty import Coverage, coverage, mean_over_runs, run_scores
from crfbench.registry import TASKS, ModelEntry, bounds, shown_metrics
from crfbench.spec import Runtime, TaskName
from crfbench.store.records import Record

SettingValues = dict[str, object]
"""The values of settings, by name."""

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Row:
    """The runs of one model, with one choice of settings, on one data set and kind of split."""

    records: Sequence[Record]

    @property
    def first(self) -> Record:
        """The first record, from which to read whatever all of them have in common."""
        return self.records[0]

    @property
    def model(self) -> str:
        return self.first.model

    @cached_property
    def entry(self) -> ModelEntry:
        """What the registry states of the model. Of a plug-in it states only the control."""
        task = TASKS[self.first.task]
        built_in = task.find(self.model)
        return built_in or ModelEntry(self.model, summary="", implementation="", control=task.plugin_control)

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

    @cached_property
    def errors(self) -> Counter[str]:
        """The number of runs that failed for each reason."""
        return Counter(record.error for record in self.records if record.error)

    @cached_property
    def notes(self) -> Counter[str]:
        """The number of runs that made each note."""
        return Counter(note for record in self.succeeded for note in record.notes)

    @cached_property
    def settings(self) -> SettingValues:
        return _settings(self.first)

    @property
    def defaults(self) -> SettingValues:
        """The defaults of the runtime, and of the model if it is built in."""
        return _defaults(self.first.task, self.model, self.first.dataset)

    @cached_property
    def identity(self) -> SettingValues:
        """All that can set this row apart from another of the same model, data and split."""
        first = self.first
        runtime = {"engine": first.engine, "device": first.device, "threads": first.threads}
        return {**self.settings, **runtime, "code": first.code, **first.versions}

    @cached_property
    def data_and_split(self) -> tuple[str, ...]:
        """Two rows can be compared exactly when this is equal."""
        first = self.first
        split_options = str(sorted(first.split_options.items()))
        return first.dataset, first.task, first.data_hash, first.split, split_options

    @property
    def varied(self) -> str:
        """What its standard deviations are taken over."""
        splits = {record.split_hash for record in self.records}
        seeds = {record.seed for record in self.records}
        has_folds = self.first.fold is not None
        if len(splits) == 1:
            return "seeds"
        if len(splits) < len(self.records):
            return f"{'folds' if has_folds else 'splits'}, each averaged over its seeds"
        if not has_folds:
            return "seeds and splits"
        return "folds" if len(seeds) == 1 else "seeds and folds"

    @cached_property
    def metrics(self) -> dict[str, Estimate | None]:
        """The mean of each metric, or None where no run defines it."""
        names = dict.fromkeys(name for record in self.succeeded for name in record.metrics)
        return {name: self._estimate(name) for name in names}

    @cached_property
    def seconds(self) -> dict[str, float]:
        return _means(record.seconds for record in self.succeeded)

    @cached_property
    def learned(self) -> dict[str, float]:
        return _means(record.learned for record in self.succeeded)

    @cached_property
    def left_out(self) -> dict[str, int]:
        """For each macro mean, the most classes or outputs that any run left out of it."""
        most: dict[str, int] = {}
        for record in self.succeeded:
            for metric, count in record.left_out.items():
                if count > most.get(metric, 0):
                    most[metric] = count
        return most

    @property
    def selections(self) -> list[tuple[SettingValues, int]]:
        """The settings that a sweep chose, each with the number of runs that used it, the commonest first."""
        counts: Counter[str] = Counter()
        for record in self.succeeded:
            if record.tuning:
                chosen = {key: record.params[key] for key in record.tuning.space}
                counts[json.dumps(chosen)] += 1
        return [(json.loads(text), count) for text, count in counts.most_common()]

    @property
    def validation(self) -> float | None:
        """The mean validation score of the settings that a sweep chose."""
        tunings = [record.tuning for record in self.succeeded if record.tuning]
        scores = [tuning.validation for tuning in tunings if tuning.validation is not None]
        return fmean(scores) if scores else None

    def coverage(self, metric: str) -> Coverage:
        """What the interval of the metric allows for."""
        return coverage(run_scores(self.succeeded, metric))

    def _estimate(self, metric: str) -> Estimate | None:
        runs = run_scores(self.succeeded, metric)
        if not runs:
            return None
        return mean_over_runs(runs).within(*bounds(metric))


class RowLookup:
    """An index of rows, since a grid can have too many to compare each with each.

    Two rows match if their `values_of` agree on every key that both have.
    """

    def __init__(self, rows: Iterable[Row], values_of: Callable[[Row], SettingValues]) -> None:
        self._values_of = values_of
        self._rows_with_keys = group_by(rows, lambda row: frozenset(values_of(row)))
        self._indexes: dict[tuple[frozenset[str], frozenset[str]], dict[Hashable, list[Row]]] = {}

    def matches(self, row: Row) -> list[Row]:
        found: list[Row] = []
        for keys in self._rows_with_keys:
            shared = keys.intersection(self._values_of(row))
            index = self._index(keys, shared)
            found += index.get(self._values_at(row, shared), [])
        return found

    def _index(self, keys: frozenset[str], shared: frozenset[str]) -> dict[Hashable, list[Row]]:
        """The rows that have `keys`, by their values at `shared`."""
        if (keys, shared) not in self._indexes:
            rows = self._rows_with_keys[keys]
            self._indexes[keys, shared] = group_by(rows, lambda row: self._values_at(row, shared))
        return self._indexes[keys, shared]

    def _values_at(self, row: Row, keys: frozenset[str]) -> Hashable:
        values = self._values_of(row)
        return hashable({key: values[key] for key in keys})


def make_rows(records: Iterable[Record]) -> list[Row]:
    """Rows in the order of the data sets' first records, then of the registry's models, then of the settings."""
    rows = []
    for alike in group_by(records, _row_key).values():
        for runs in _without_duplicate_runs(alike):
            runs.sort(key=lambda record: (record.seed, record.fold or 0))
            rows.append(Row(runs))
    return [row for comparable in by_data_and_split(rows) for row in sorted(comparable, key=_table_order)]


def by_data_and_split(rows: Iterable[Row]) -> list[list[Row]]:
    """The groups of rows that can be compared."""
    return list(group_by(rows, lambda row: row.data_and_split).values())


def by_model(rows: Iterable[Row]) -> dict[str, list[Row]]:
    return group_by(rows, lambda row: row.model)


def shared_notes(rows: Iterable[Row]) -> list[str]:
    """The notes that every row with a score has. They are about the data or the split, and no one model."""
    notes_by_row = [row.notes for row in rows if row.succeeded]
    if not notes_by_row:
        return []
    return [note for note in notes_by_row[0] if all(note in notes for notes in notes_by_row)]


def default_metrics(rows: Sequence[Row]) -> tuple[str, ...]:
    """The metrics to show for rows of one data set, the headline first."""
    has_two_classes = any("auc" in row.succeeded[0].metrics for row in rows if row.succeeded)
    return shown_metrics(rows[0].first.task, has_two_classes)


def group_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items under their keys, in the order in which they came."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def hashable(value: object) -> Hashable:
    """A JSON value as a key of a dictionary, equal to another exactly when the values are."""
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(hashable(item) for item in value)
    return value


@cache
def _defaults(task: TaskName, model: str, dataset: str) -> SettingValues:
    entry = TASKS[task].find(model)
    of_model = entry.params(dataset) if entry else {}
    return Runtime().model_dump() | of_model


def _settings(record: Record) -> SettingValues:
    """A tuned run is described by its search, since each split may choose other values."""
    tuning = record.tuning
    if not tuning:
        return record.params
    searched = {key: f"best of {values}" for key, values in tuning.space.items()}
    return record.params | searched | {"tuned": f"{tuning.trials} trials on {tuning.metric}"}


def _row_key(record: Record) -> str:
    """Everything about a run but its seed and fold."""
    data = (record.dataset, record.task, record.data_hash, record.split, record.split_options)
    model = (record.model, _settings(record))
    runtime = (record.engine, record.device, record.threads, record.code, record.versions)
    return repr((data, model, runtime))


def _without_duplicate_runs(records: list[Record]) -> list[list[Record]]:
    """Lists in which no seed and fold occurs twice. It does so where it stands for two different splits."""
    lists: dict[int, list[Record]] = defaultdict(list)
    times_seen: Counter[tuple[int, int | None]] = Counter()
    for record in sorted(records, key=lambda record: record.source):
        lists[times_seen[record.repeat]].append(record)
        times_seen[record.repeat] += 1
    return list(lists.values())


def _table_order(row: Row) -> tuple[int, str, bool, list[tuple[bool, float | str]]]:
    """Built-in models come in the registry's order, and plug-ins after them."""
    built_in = [entry.name for entry in TASKS[row.first.task].models]
    position = built_in.index(row.model) if row.model in built_in else len(built_in)
    settings = [_sortable(value) for value in row.settings.values()]
    return position, row.model, row.is_tuned, settings


def _sortable(value: object) -> tuple[bool, float | str]:
    """Numbers sort by size, after all other values, which sort as text."""
    if isinstance(value, int | float):
        return True, value
    return False, str(value)


def _means(runs: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each name's values, over the runs that have it."""
    values: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for name, value in run.items():
            values[name].append(value)
    return {name: fmean(numbers) for name, numbers in values.items()}
