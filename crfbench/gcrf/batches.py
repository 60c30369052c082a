"""Instances grouped by graph, so that a precision matrix is factorised once for all that share it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from crfbench.gcrf.arrays import chunks
from crfbench.gcrf.inputs import Problem

BATCH_CELLS = 2**15
"""The instances of one graph are cut into runs of about this many cells, so that the work stays in cache."""

INSTANCES_PER_OUTPUT = 20
"""A run may always hold this many times N instances, so that factorising Q again for it costs little."""

RARE_PATTERN_ENTRIES = 2000
"""A pattern with n·N² under this is cheaper to factorise n times over than to give a batch of its own."""


@dataclass(frozen=True, eq=False)
class Batch:
    """G distinct sets of graphs, each shared by n instances.

    Graphs common to all instances make one batch with G = 1; graphs that differ by instance make batches
    with n = 1; patterns of nulls lie between. Matrix products broadcast alike over all three.
    A null output keeps its place in the arrays, but has no edges and no target, so it affects nothing.
    """

    rows: np.ndarray  # (G, n), positions in the problem
    predictions: np.ndarray  # (G, n, N, K)
    targets: np.ndarray  # (G, n, N), 0 where not known
    known: np.ndarray  # (G, n, N), 1 or 0
    graphs: np.ndarray  # (1 or G, L, N, N)
    present: np.ndarray  # (G, N), false for a null output

    def laplacian(self, beta: np.ndarray) -> np.ndarray:
        """Σ_l β_l·L_l, as (G, N, N)."""
        similarity = (beta @ self._flat_graphs()).reshape(-1, *self.graphs.shape[2:])
        laplacian = (similarity + similarity.mT) * self._edges() / -2
        np.einsum("gii->gi", laplacian)[:] = -laplacian.sum(axis=2)
        return laplacian

    def laplacian_products(self, matrices: np.ndarray) -> np.ndarray:
        """Σ_g ⟨L_l, matrices[g]⟩ for each graph l, as (L,). The adjoint of `laplacian`."""
        diagonal = np.einsum("gii->gi", matrices)[:, :, None]
        one_way = (diagonal - matrices) * self._edges()
        by_edge = (one_way + one_way.mT).reshape(len(matrices), -1, 1) / 2
        return (self._flat_graphs() @ by_edge).sum(axis=(0, 2))

    def _flat_graphs(self) -> np.ndarray:
        return self.graphs.reshape(*self.graphs.shape[:2], self.present.shape[1] ** 2)

    def _edges(self) -> np.ndarray:
        """(G, N, N), true between two different outputs that are both present."""
        return (
            self.present[:, :, None] & self.present[:, None, :] & ~np.eye(self.present.shape[1], dtype=bool)
        )


def split(problem: Problem, *, by_known: bool = False) -> list[Batch]:
    """Cut a problem into batches. With `by_known`, a graph's instances must also know the same targets."""
    known = problem.known
    instances, outputs = known.shape
    targets = np.where(known, problem.targets, 0)
    shared = len(problem.graphs) == 1
    if shared:
        groups = _equal_rows(np.hstack([problem.null, ~known]) if by_known else problem.null, outputs)
    else:
        groups = [np.arange(instances)[:, None]]
    most_instances = max(BATCH_CELLS // outputs, INSTANCES_PER_OUTPUT * outputs)
    return [
        Batch(
            rows=rows,
            predictions=_gather(problem.predictions, rows),
            targets=_gather(targets, rows),
            known=_gather(known, rows).astype(float),
            graphs=problem.graphs if shared else problem.graphs[piece],
            present=~problem.null[rows[:, 0]],
        )
        for group in groups
        for piece in chunks(len(group), outputs)
        for rows in np.array_split(group[piece], ceil(group.shape[1] / most_instances), axis=1)
    ]


def mean_degrees(batches: list[Batch]) -> np.ndarray:
    """Each graph's mean weighted degree, as (L,)."""
    outputs = batches[0].present.shape[1]
    traces = sum(
        batch.laplacian_products(np.tile(np.eye(outputs), (len(batch.rows), 1, 1))) * batch.rows.shape[1]
        for batch in batches
    )
    return np.asarray(traces) / sum(batch.known.size for batch in batches)


def patterns(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of `flags`. Returns each row's number, and how often each number occurs."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True, return_counts=True)[1:]


def _equal_rows(flags: np.ndarray, outputs: int) -> list[np.ndarray]:
    """For each n, the positions (G, n) of the rows of `flags` whose pattern occurs n times."""
    if not flags.any():
        return [np.arange(len(flags))[None]]
    pattern, counts = patterns(flags)
    counts[counts * outputs**2 < RARE_PATTERN_ENTRIES] = 1
    order = np.argsort(pattern, kind="stable")
    frequency = counts[pattern[order]]
    return [order[frequency == count].reshape(-1, count) for count in np.unique(counts)]


def _gather(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, without a copy where the rows are consecutive."""
    flat = rows.ravel()
    if (np.diff(flat) == 1).all():
        return values[flat[0] : flat[-1] + 1].reshape(rows.shape + values.shape[1:])
    return values[rows]
