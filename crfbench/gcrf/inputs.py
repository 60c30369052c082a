"""The checks on a user's arrays, and the form in which the rest of the package receives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from crfbench.errors import UserError

Graphs = ArrayLike | Sequence[Any] | None
"""(L, N, N), (M, L, N, N), a list of L SciPy sparse matrices, or None for no structure."""

CHUNK_ENTRIES = 2**18
"""The most entries in a working stack of N x N matrices, unless one matrix alone is larger."""

ASYMMETRY = 1e-6
"""The difference between S[i, j] and S[j, i], relative to the largest entry, that passes as rounding."""


@dataclass(frozen=True)
class Problem:
    """Checked input for M instances, N outputs, K base predictors and L graphs."""

    predictions: np.ndarray  # (M, N, K)
    graphs: np.ndarray  # (1, L, N, N) when shared, else (M, L, N, N)
    null: np.ndarray  # (M, N), true where an output is removed from its instance's graph
    targets: np.ndarray  # (M, N), NaN where unknown or null

    @property
    def known(self) -> np.ndarray:
        """(M, N), true where there is a target to learn from."""
        return ~np.isnan(self.targets)

    def take(self, rows: np.ndarray) -> "Problem":
        """The problem of these instances alone."""
        graphs = self.graphs if len(self.graphs) == 1 else self.graphs[rows]
        return Problem(self.predictions[rows], graphs, self.null[rows], self.targets[rows])


def chunks(count: int, order: int) -> list[slice]:
    """Cut a stack of `count` square matrices into pieces of bounded size."""
    step = max(1, CHUNK_ENTRIES // order**2)
    return [slice(first, first + step) for first in range(0, count, step)]


def as_floats(name: str, values: Any) -> np.ndarray:
    """`values` as a dense array of doubles, copied only where it is not one already."""
    try:
        return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be a rectangular array of numbers: {error}") from None


def reject(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    """Name the first entry of `values` that is marked `wrong`, if there is one."""
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise UserError(f"{name}[{', '.join(map(str, place))}] is {values[place]:g}, but {rule}.")


def per_output(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as an array with one number for each instance and output."""
    array = as_floats(name, values)
    if array.shape != shape:
        raise UserError(
            f"{name} must have shape (instances, outputs) = {shape} to match R, not {array.shape}."
        )
    return array


def unlabelled_problem(R: ArrayLike, S: Graphs, null: ArrayLike | None) -> Problem:
    """Check the input of a prediction."""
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
    return Problem(
        np.ascontiguousarray(predictions), _graphs(S, *shape), removed, np.broadcast_to(np.nan, shape)
    )


def labelled_problem(
    R: ArrayLike, Y: ArrayLike, S: Graphs, null: ArrayLike | None, *, binary: bool
) -> Problem:
    """Check the input of a fit."""
    problem = with_targets(unlabelled_problem(R, S, null), "Y", Y, binary=binary)
    if not problem.known.any():
        raise UserError("Y has no known value: every entry is NaN or null.")
    return problem


def with_targets(problem: Problem, name: str, values: ArrayLike, *, binary: bool) -> Problem:
    """Check `values` and make them the targets. Whatever they hold at a null output is ignored."""
    targets = np.where(problem.null, np.nan, per_output(name, values, problem.null.shape))
    if binary:
        wrong = ~np.isnan(targets) & (targets != 0) & (targets != 1)
        reject(name, targets, wrong, "labels must be binary: 0, 1, or NaN for unknown")
    else:
        reject(name, targets, np.isinf(targets), "targets must be finite, or NaN for unknown")
    return replace(problem, targets=targets)


def _graphs(S: Graphs, instances: int, outputs: int) -> np.ndarray:
    """S as (1, L, N, N) or (M, L, N, N)."""
    if sparse.issparse(S):
        S = [S]
    if isinstance(S, list | tuple):
        S = [as_floats("S", graph) for graph in S]
    graphs = as_floats("S", [] if S is None else S)
    if graphs.size == 0:
        return np.zeros((1, 0, outputs, outputs))
    shared = graphs.ndim == 3
    if graphs.shape[-2:] != (outputs, outputs) or not (shared or graphs.shape[:-3] == (instances,)):
        raise UserError(
            f"S must have shape (graphs, {outputs}, {outputs}), or ({instances}, graphs, {outputs}, {outputs}) "
            f"where graphs differ by instance, to match R; not {graphs.shape}."
        )
    for piece in chunks(len(graphs), outputs):
        if not _are_similarities(graphs[piece]):
            _explain(graphs)
    return graphs[None] if shared else graphs


def _asymmetric(graphs: np.ndarray) -> np.ndarray:
    """True at each entry that differs from its mirror image by more than rounding."""
    return np.abs(graphs - graphs.mT) > ASYMMETRY * graphs.max(axis=(-2, -1), keepdims=True)


def _are_similarities(graphs: np.ndarray) -> bool:
    return graphs.min() >= 0 and graphs.max() < np.inf and not _asymmetric(graphs).any()


def _explain(graphs: np.ndarray) -> None:
    """Raise the error for the first fault in `graphs`."""
    reject("S", graphs, ~np.isfinite(graphs), "similarities must not be NaN or infinite")
    reject("S", graphs, graphs < 0, "similarities must not be negative")
    rule = "its mirror entry differs: graphs must be symmetric. Average each with its transpose"
    reject("S", graphs, _asymmetric(graphs), rule)
