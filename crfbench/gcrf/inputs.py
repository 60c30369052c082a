"""The checks on a user's arrays, and the form in which the rest of the package receives them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crfbench.errors import UserError
from crfbench.gcrf.arrays import as_floats, as_targets, reject
from crfbench.gcrf.similarities import Graphs, checked_graphs


@dataclass(frozen=True)
class Problem:
    """Checked input for M instances, N outputs, K base predictors and L graphs."""

    predictions: np.ndarray  # (M, N, K)
    graphs: Any  # (1, L, N, N) when shared, else (M, L, N, N); or `SparseGraphs`
    null: np.ndarray  # (M, N), true where an output is removed from its instance's graph
    targets: np.ndarray  # (M, N), NaN where unknown or null

    @cached_property
    def known(self) -> np.ndarray:
        """(M, N), true where there is a target to learn from."""
        return ~np.isnan(self.targets)

    @property
    def cells(self) -> int:
        """The number of known targets."""
        return int(np.count_nonzero(self.known))

    def take(self, rows: np.ndarray) -> "Problem":
        """The problem of these instances alone."""
        graphs = self.graphs if len(self.graphs) == 1 else self.graphs[rows]
        return Problem(self.predictions[rows], graphs, self.null[rows], self.targets[rows])


def per_output(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as an array with one number for each instance and output."""
    array = as_floats(name, values)
    if array.shape != shape:
        raise UserError(
            f"{name} must have shape (instances, outputs) = {shape} to match R, not {array.shape}."
        )
    return array


def unlabelled_problem(R: ArrayLike, S: Graphs, null: ArrayLike | None, *, dense: bool = False) -> Problem:
    """Check the input of a prediction. `dense` is for a method that cannot use the sparse solver."""
    predictions = as_floats("R", R)
    if predictions.ndim != 3 or predictions.size == 0:
        raise UserError(
            f"R must have shape (instances, outputs, predictors), none of them 0, not {predictions.shape}."
        )
    reject("R", predictions, ~np.isfinite(predictions), "base predictions must not be NaN or infinite")
    shape = predictions.shape[:2]
    removed = np.zeros(shape, dtype=bool)
    if null is not None:
        flags = per_output("null", null, shape)
        removed = flags == 1
        reject("null", flags, ~removed & (flags != 0), "it must be boolean")
    graphs = checked_graphs(S, *shape, dense=dense)
    return Problem(np.ascontiguousarray(predictions), graphs, removed, np.broadcast_to(np.nan, shape))


def labelled_problem(
    R: ArrayLike, Y: ArrayLike, S: Graphs, null: ArrayLike | None, *, binary: bool, dense: bool = False
) -> Problem:
    """Check the input of a fit."""
    problem = with_targets(unlabelled_problem(R, S, null, dense=dense), "Y", Y, binary=binary)
    if not problem.known.any():
        raise UserError("Y has no known value: every entry is NaN or null.")
    return problem


def with_targets(problem: Problem, name: str, values: ArrayLike, *, binary: bool) -> Problem:
    """Check `values` and make them the targets. Whatever they hold at a null output is ignored."""
    targets = np.where(problem.null, np.nan, per_output(name, values, problem.null.shape))
    return replace(problem, targets=as_targets(name, targets, binary=binary))
