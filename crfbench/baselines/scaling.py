"""Imputing and scaling features, by what the training rows show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from crfbench.problem import Matrix
from crfbench.support.state import saved

_MOSTLY_ZERO = 0.75
_FARTHEST = 1e12
"""In standard deviations. No real value lies so far out, and its square still fits in float32."""
_ROUNDING = 16 * np.finfo(float).eps

FEWEST_ROWS = 5
"""Whatever a fitted predictor keeps exactly of the features is an average of at least this many rows."""


@dataclass(eq=False)
class Scaler:
    """Standardises columns, alike for dense and sparse input. A missing value takes its column's mean.

    A column that is mostly zero is not centred, and is divided by the typical size of its other values. So
    sparse features stay sparse, and a rare word is not blown up. A column that does not vary in training is
    always 0. The map is linear beyond the training range too, so a model that can extrapolate does.

    The mean and spread of a few values would give those values away, so they are kept only roughly.

    Attributes:
        fill: What a missing value becomes.
        centre: What is subtracted.
        scale: What it is then divided by.
        limit: The largest size of a scaled value.
    """

    fill: np.ndarray = saved("features")
    centre: np.ndarray = saved("features")
    scale: np.ndarray = saved("features")
    limit: np.ndarray = saved("features")

    def fit(self, features: Matrix) -> Self:
        features = _as_matrix(features)
        rows, width = features.shape
        if isinstance(features, np.ndarray):
            cells, columns = features, np.arange(width)
        else:
            cells, columns = features.data, features.indices

        def total(values: np.ndarray) -> np.ndarray:
            return values.sum(axis=0) if values.ndim == 2 else np.bincount(columns, values, width)

        filled = np.abs(cells) > 0
        known = rows - total(np.isnan(cells))
        non_zeros = total(filled)
        centred = known - non_zeros < _MOSTLY_ZERO * rows
        mean = total(np.where(filled, cells, 0)) / np.maximum(known, 1)
        centre = np.where(centred, mean, 0)

        squares = total(np.where(filled, cells - centre[columns], 0) ** 2)
        squares = squares + (known - non_zeros) * centre**2
        scale = np.sqrt(squares / np.maximum(np.where(centred, known, non_zeros), 1))
        lowest, highest = _extremes(features)
        useful = (highest - lowest > _ROUNDING * np.abs(highest)) & (scale > 0)
        mean = np.where(useful, mean, 0)
        scale = np.where(useful, scale, 1)

        is_scarce = non_zeros < FEWEST_ROWS
        self.scale = np.where(is_scarce, 2 ** np.round(np.log2(scale)), scale)
        self.fill = np.where(is_scarce, self.scale * np.round(mean / self.scale), mean)
        self.centre = np.where(centred, self.fill, 0)
        self.limit = np.where(useful, _FARTHEST, 0)
        return self

    def transform(self, features: Matrix) -> Matrix:
        """float32, and sparse if `features` is."""
        features = _as_matrix(features)
        if isinstance(features, np.ndarray):
            return self._scaled(features, slice(None))
        # Marking every cell of the centred columns as stored lets one formula serve all stored cells.
        centred = sparse.csr_array(np.ones((features.shape[0], 1))) @ sparse.csr_array(self.centre[None] != 0)
        cells = sparse.coo_array((features != 0) + (centred != 0))
        values = self._scaled(features[cells.row, cells.col], cells.col) if cells.nnz else cells.data
        places = (cells.row.astype(np.int32), cells.col.astype(np.int32))  # as scikit-learn's trees need
        return sparse.csr_array((values, places), features.shape, dtype=np.float32)

    def _scaled(self, values: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        filled = np.where(np.isnan(values), self.fill[columns], values)
        scaled = (filled - self.centre[columns]) / self.scale[columns]
        return np.clip(scaled, -self.limit[columns], self.limit[columns]).astype(np.float32)


def _as_matrix(features: Matrix) -> Matrix:
    checked = check_array(features, accept_sparse="csr", dtype=float, ensure_all_finite="allow-nan")
    return sparse.csr_array(checked) if sparse.issparse(checked) else checked


def _extremes(features: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(features, np.ndarray):
        return np.fmin.reduce(features), np.fmax.reduce(features)
    return features.nanmin(axis=0).toarray().ravel(), features.nanmax(axis=0).toarray().ravel()
