"""Instances grouped by graph, so that a precision matrix is factorised once for all that share it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from crfbench.gcrf.arrays import chunks
from crfbench.gcrf.inputs import Problem
from crfbench.jit import kernel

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

    def precision(self, total_alpha: float, beta: np.ndarray) -> np.ndarray:
        """Q = 2·(Σα·I + Σ_l β_l·L_l), as (G, N, N)."""
        return _precision(self.graphs, self.present, total_alpha, beta)

    def by_weights(self, by_precision: np.ndarray) -> tuple[float, np.ndarray]:
        """Derivatives with respect to Σα and β (L,), from those with respect to Q (G, N, N)."""
        return _by_weights(self.graphs, self.present, by_precision)


@kernel
def _precision(graphs: np.ndarray, present: np.ndarray, total_alpha: float, beta: np.ndarray) -> np.ndarray:
    count, outputs = present.shape
    precisions = np.zeros((count, outputs, outputs))
    for g in range(count):
        own, matrix = graphs[g if len(graphs) > 1 else 0], precisions[g]
        for graph, weight in enumerate(beta):
            for i in range(outputs):
                for j in range(outputs):
                    matrix[i, j] += weight * own[graph, i, j]
        for i in range(outputs):
            degree = 0.0
            for j in range(i):
                edge = matrix[i, j] + matrix[j, i] if present[g, i] and present[g, j] else 0.0
                matrix[i, j] = matrix[j, i] = -edge
                matrix[j, j] += edge
                degree += edge
            matrix[i, i] = 2 * total_alpha + degree
    return precisions


@kernel
def _by_weights(
    graphs: np.ndarray, present: np.ndarray, by_precision: np.ndarray
) -> tuple[float, np.ndarray]:
    count, outputs = present.shape
    by_total, by_beta, by_edge = 0.0, np.zeros(graphs.shape[1]), np.zeros((outputs, outputs))
    for g in range(count):
        own, by_entry = graphs[g if len(graphs) > 1 else 0], by_precision[g]
        for i in range(outputs):
            by_total += 2 * by_entry[i, i]
            for j in range(i):
                change = by_entry[i, i] + by_entry[j, j] - by_entry[i, j] - by_entry[j, i]
                by_edge[i, j] = by_edge[j, i] = change if present[g, i] and present[g, j] else 0.0
        for graph in range(len(by_beta)):
            total = 0.0
            for i in range(outputs):
                for j in range(outputs):
                    total += by_edge[i, j] * own[graph, i, j]
            by_beta[graph] += total
    return by_total, by_beta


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
    """Each graph's mean weighted degree, as (L,). The degrees sum to the derivative of tr(Q)/2 by its β."""
    half_identity = np.eye(batches[0].present.shape[1])[None] / 2
    totals = sum(
        batch.by_weights(half_identity.repeat(len(batch.rows), axis=0))[1] * batch.rows.shape[1]
        for batch in batches
    )
    return np.asarray(totals) / sum(batch.known.size for batch in batches)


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
    if (flat[1:] - flat[:-1] == 1).all():
        return values[flat[0] : flat[-1] + 1].reshape(rows.shape + values.shape[1:])
    return values[rows]
