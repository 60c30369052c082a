"""The checks on a user's arrays, and the form in which the rest of the package receives them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, as_sample_weight, as_targets, reject
from crfbench.gcrf.similarities import Graphs, checked_graphs
from crfbench.gcrf.sparse.graphs import SparseGraphs


@dataclass(frozen=True)
class FieldData:
    """Checked input for M instances, N outputs, K base predictors and L graphs."""

    predictions: np.ndarray  # (M, N, K)
    graphs: np.ndarray | SparseGraphs  # (1, L, N, N) when shared, else (M, L, N, N)
    null: np.ndarray  # (M, N), true where an output is removed from its instance's graph
    targets: np.ndarray  # (M, N), NaN where unknown or null
    sample_weight: np.ndarray | None = None  # (M,), positive; None counts each instance once

    @cached_property
    def known(self) -> np.ndarray:
        """(M, N), true where there is a target to learn from."""
        return ~np.isnan(self.targets)

    @property
    def known_count(self) -> int:
        """The number of known targets."""
        return int(np.count_nonzero(self.known))

    @property
    def known_weight(self) -> float:
        """The number of known targets, each counted with its instance's weight."""
        if self.sample_weight is None:
            return self.known_count
        return float(self.sample_weight @ self.known.sum(axis=1))

    def weight_of(self, rows: np.ndarray) -> np.ndarray:
        """The weight of each of `rows`, in the shape of `rows`."""
        return np.ones(rows.shape) if self.sample_weight is None else self.sample_weight[rows]

    def take(self, rows: np.ndarray) -> "FieldData":
        """The data of these instances alone."""
        graphs = self.graphs
        if isinstance(graphs, np.ndarray) and len(graphs) > 1:
            graphs = graphs[rows]
        sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return FieldData(self.predictions[rows], graphs, self.null[rows], self.targets[rows], sample_weight)


def per_output(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as an array with one number for each instance and output."""
    array = as_floats(name, values)
    if array.shape != shape:
        raise UserError(
            f"{name} must have shape (instances, outputs) = {shape} to match R, not {array.shape}."
        )
    return array


def unlabelled_data(R: ArrayLike, S: Graphs, null: ArrayLike | None, *, dense: bool = False) -> FieldData:
    """Check the input of a prediction. `dense` is for a method that cannot use the sparse solver."""
    predictions = as_floats("R", R)
    if predictions.ndim != 3 or predictions.size == 0:
        raise UserError(
            f"R must have shape (instances, outputs, predictors), none of them 0, not {predictions.shape}."
        )
    reject("R", predictions, ~np.isfinite(predictions), "base predictions must not be NaN or infinite")
    shape = predictions.shape[:2]
    is_null = np.zeros(shape, dtype=bool)
    if null is not None:
        flags = per_output("null", null, shape)
        is_null = flags == 1
        reject("null", flags, ~is_null & (flags != 0), "it must be boolean")
    graphs = checked_graphs(S, *shape, dense=dense)
    no_targets = np.broadcast_to(np.nan, shape)
    return FieldData(np.ascontiguousarray(predictions), graphs, is_null, no_targets)


def labelled_data(
    R: ArrayLike,
    Y: ArrayLike,
    S: Graphs,
    null: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    *,
    binary: bool,
    dense: bool = False,
) -> FieldData:
    """Check the input of a fit. Instances of weight 0 are left out."""
    data = unlabelled_data(R, S, null, dense=dense)
    data = with_targets(data, "Y", Y, binary=binary)
    if not data.known.any():
        raise UserError("Y has no known value: every entry is NaN or null.")
    if sample_weight is None:
        return data
    weights = as_sample_weight(sample_weight, len(data.null))
    data = replace(data, sample_weight=weights)
    if not data.known_weight:
        raise UserError("Y has no known value in any row whose sample_weight is positive.")
    return data if weights.all() else data.take(np.flatnonzero(weights))


def with_targets(data: FieldData, name: str, values: ArrayLike, *, binary: bool) -> FieldData:
    """Check `values` and make them the targets. Whatever they hold at a null output is ignored."""
    targets = per_output(name, values, data.null.shape)
    targets = np.where(data.null, np.nan, targets)
    return replace(data, targets=as_targets(name, targets, binary=binary))
