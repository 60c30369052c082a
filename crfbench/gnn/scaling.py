"""Scaling of node features to suit what they hold."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from crfbench.problem import Matrix, dense

_LONG_ROW = 64
_UNLIKE_UNITS = 30
_MOST_DEVIATIONS = 10
_CENTRED_UP_TO = 256


@dataclass(frozen=True)
class Scaling:
    """A missing value takes its column's `fill`. Then `l1` and `l2` scale each row, and `standard` takes
    `centre` from each column and divides it by `spread`.
    """

    kind: str
    fill: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, kind: str, features: Matrix, for_counts: str = "l1") -> "Scaling":
        """`features` are the rows that the model may learn from. `auto` gives counts the kind `for_counts`."""
        rows, columns = features.shape
        known = rows - _mapped(features, lambda values, _: np.isnan(values)).sum(axis=0)
        sums = _filled(features, np.zeros(columns, np.float32)).sum(axis=0, dtype=np.float64)
        fill = (sums / np.maximum(known, 1)).astype(np.float32)
        features = _filled(features, fill)

        kind = kind if kind != "auto" else for_counts if _are_counts(features) else "standard"
        centre, spread = np.zeros_like(fill), np.ones_like(fill)
        if kind == "standard" and (isinstance(features, np.ndarray) or columns <= _CENTRED_UP_TO):
            centre, spread = fill, dense(features).std(axis=0, dtype=np.float64)
        elif kind == "standard":  # wide and sparse, which centring would fill
            spread = _typical_sizes(features)
        return cls(kind, fill, centre, np.where(spread > 0, spread, 1).astype(np.float32))

    def apply(self, features: Matrix) -> Matrix:
        features = _filled(features, self.fill)
        if self.kind == "standard":
            return _mapped(dense(features) if self.centre.any() else features, self._standardised)
        if self.kind == "none":
            return features
        sizes = abs(features).sum(axis=1) if self.kind == "l1" else np.sqrt((features * features).sum(axis=1))
        sizes[sizes == 0] = 1
        if isinstance(features, np.ndarray):
            return features / sizes[:, None]
        return _mapped(features, lambda values, _: values / np.repeat(sizes, np.diff(features.indptr)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        kind = np.frombuffer(self.kind.encode(), np.uint8)
        return {f"scaling.{name}": value for name, value in (vars(self) | {"kind": kind}).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Scaling":
        kind, *columns = (arrays[f"scaling.{field.name}"] for field in fields(cls))
        return cls(kind.tobytes().decode(), *columns)

    def _standardised(self, values: np.ndarray, columns: Any) -> np.ndarray:
        scaled = values - self.centre[columns]
        scaled /= self.spread[columns]
        return np.clip(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=scaled)


def _mapped(features: Matrix, change: Callable[[np.ndarray, Any], np.ndarray]) -> Matrix:
    """Change the stored values. `change` also gets what indexes their columns."""
    if isinstance(features, np.ndarray):
        return change(features, slice(None))
    return sparse.csr_array(
        (change(features.data, features.indices), features.indices, features.indptr), features.shape
    )


def _filled(features: Matrix, fill: np.ndarray) -> Matrix:
    if not np.isnan(features if isinstance(features, np.ndarray) else features.data).any():
        return features
    return _mapped(features, lambda values, columns: np.where(np.isnan(values), fill[columns], values))


def _are_counts(features: Matrix) -> bool:
    """Many sparse columns, none negative and all in one unit, as in a bag of words.

    Long rows do not count: a unit sum leaves their values so small that weight decay wins.
    """
    if isinstance(features, np.ndarray) or features.shape[1] <= _CENTRED_UP_TO or (features.data < 0).any():
        return False
    sizes = _typical_sizes(features)
    one_unit = not sizes.any() or sizes.max() <= _UNLIKE_UNITS * np.median(sizes[sizes > 0])
    return one_unit and features.nnz <= _LONG_ROW * features.shape[0]


def _typical_sizes(features: sparse.csr_array) -> np.ndarray:
    """The mean size of each column's entries that are not 0."""
    columns = features.shape[1]
    counts = np.bincount(features.indices, minlength=columns)
    return np.bincount(features.indices, np.abs(features.data), columns) / np.maximum(counts, 1)
