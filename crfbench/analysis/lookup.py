"""Finding a row's matches among many, without comparing it with each. A grid can have thousands of rows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from crfbench.analysis.rows import Row

Keys = frozenset[str]


class RowLookup:
    """Two rows match if their `values_of` agree on every key that both have."""

    def __init__(self, rows: Iterable[Row], values_of: Callable[[Row], Mapping[str, Any]]) -> None:
        self._values_of = values_of
        self._rows_with: dict[Keys, list[Row]] = defaultdict(list)
        for row in rows:
            self._rows_with[frozenset(values_of(row))].append(row)
        self._indexes: dict[tuple[Keys, Keys], dict[Hashable, list[Row]]] = {}

    def matches(self, row: Row) -> list[Row]:
        found: list[Row] = []
        for keys in self._rows_with:
            shared = keys.intersection(self._values_of(row))
            found += self._index(keys, shared).get(self._values_at(row, shared), [])
        return found

    def _index(self, keys: Keys, shared: Keys) -> dict[Hashable, list[Row]]:
        """The rows that have `keys`, by their values at `shared`."""
        if (keys, shared) not in self._indexes:
            index = self._indexes[keys, shared] = defaultdict(list)
            for row in self._rows_with[keys]:
                index[self._values_at(row, shared)].append(row)
        return self._indexes[keys, shared]

    def _values_at(self, row: Row, keys: Keys) -> Hashable:
        values = self._values_of(row)
        return hashable({key: values[key] for key in keys})


def hashable(value: Any) -> Hashable:
    """A JSON value as a key of a dictionary, equal to another exactly when the values are."""
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return tuple(map(hashable, value)) if isinstance(value, list) else value
