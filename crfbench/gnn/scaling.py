"""Scaling of node features to suit what they hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from crfbench.problem import Matrix, dense

_MAX_COUNTS_PER_ROW = 64
_MAX_UNIT_RATIO = 30  # Columns whose sizes differ by more than this are taken to be in different units.
_MAX_DEVIATIONS = 10
_MAX_NARROW_COLUMNS = 256

_Columns = np.ndarray | slice


@dataclass(frozen=True)
class Scaling:
    """A fitted scaling.

    Attributes:
        kind: "l1" and "l2" give each row a unit norm, "standard" standardises each column, and "none" only fills.
        fill: (columns,) what replaces a missing value.
        centre, spread: (columns,) what "standard" subtracts from each column, and then divides it by.
    """

    kind: str
    fill: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, kind: str, features: Matrix, for_counts: str = "l1") -> "Scaling":
        """`features` are the rows that the model may learn from. `auto` gives counts the kind `for_counts`."""
        means = _column_means(features)
        features = _filled(features, means)
        if kind == "auto":
            kind = for_counts if _are_counts(features) else "standard"

        centre = np.zeros_like(means)
        spread = np.ones_like(means)
        if kind == "standard" and _is_wide_and_sparse(features):  # Centring would make it dense.
            spread = _mean_magnitudes(features)
        elif kind == "standard":
            centre = means
            spread = dense(features).std(axis=0, dtype=np.float64)
        return cls(kind, means, centre, np.where(spread > 0, spread, 1).astype(np.float32))

    @property
    def columns(self) -> int:
        return len(self.fill)

    def apply(self, features: Matrix) -> Matrix:
        features = _filled(features, self.fill)
        if self.kind == "none":
            return features
        if self.kind == "standard":
            if self.centre.any():
                features = dense(features)
            return _map_values(features, self._standardised)
        norms = abs(features).sum(axis=1) if self.kind == "l1" else np.sqrt((features * features).sum(axis=1))
        norms[norms == 0] = 1
        if isinstance(features, np.ndarray):
            return features / norms[:, None]
        norm_of_value = np.repeat(norms, np.diff(features.indptr))
        return _map_values(features, lambda values, _: values / norm_of_value)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "scaling.kind": np.frombuffer(self.kind.encode(), np.uint8),
            "scaling.fill": self.fill,
            "scaling.centre": self.centre,
            "scaling.spread": self.spread,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Scaling":
        kind = arrays["scaling.kind"].tobytes().decode()
        return cls(kind, arrays["scaling.fill"], arrays["scaling.centre"], arrays["scaling.spread"])

    def _standardised(self, values: np.ndarray, columns: _Columns) -> np.ndarray:
        scaled = values - self.centre[columns]
        scaled /= self.spread[columns]
        return np.clip(scaled, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=scaled)


def _map_values(features: Matrix, function: Callable[[np.ndarray, _Columns], np.ndarray]) -> Matrix:
    """Replace the stored values by `function(values, columns)`, where `columns` indexes each one's column."""
    if isinstance(features, np.ndarray):
        return function(features, slice(None))
    values = function(features.data, features.indices)
    return sparse.csr_array((values, features.indices, features.indptr), features.shape)


def _column_means(features: Matrix) -> np.ndarray:
    """The mean of each column's values that are not missing, or 0 if all are."""
    rows, columns = features.shape
    missing = _map_values(features, lambda values, _: np.isnan(values)).sum(axis=0)
    sums = _filled(features, np.zeros(columns, np.float32)).sum(axis=0, dtype=np.float64)
    return (sums / np.maximum(rows - missing, 1)).astype(np.float32)


def _filled(features: Matrix, fill: np.ndarray) -> Matrix:
    stored = features if isinstance(features, np.ndarray) else features.data
    if not np.isnan(stored).any():
        return features
    return _map_values(features, lambda values, columns: np.where(np.isnan(values), fill[columns], values))


def _is_wide_and_sparse(features: Matrix) -> bool:
    return not isinstance(features, np.ndarray) and features.shape[1] > _MAX_NARROW_COLUMNS


def _are_counts(features: sparse.csr_array) -> bool:
    """Whether these are many sparse columns, none negative and all in one unit, as in a bag of words.

    Rows with many entries do not count: a unit sum would leave their values too small beside the weight decay.
    """
    if not _is_wide_and_sparse(features) or (features.data < 0).any():
        return False
    sizes = _mean_magnitudes(features)
    in_one_unit = not sizes.any() or sizes.max() <= _MAX_UNIT_RATIO * np.median(sizes[sizes > 0])
    has_short_rows = features.nnz <= _MAX_COUNTS_PER_ROW * features.shape[0]
    return in_one_unit and has_short_rows


def _mean_magnitudes(features: sparse.csr_array) -> np.ndarray:
    """The mean absolute value of each column's stored entries."""
    columns = features.shape[1]
    counts = np.bincount(features.indices, minlength=columns)
    sums = np.bincount(features.indices, weights=np.abs(features.data), minlength=columns)
    return sums / np.maximum(counts, 1)
