"""Decision trees as plain arrays, which predict without the library that grew them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from crfbench.problem import Matrix
from crfbench.support.jit import kernel
from crfbench.support.state import saved

_LEAVES_AT_ONCE = 2**21
"""Rows are predicted in blocks, so that no more pairs of a row and a tree are held than this."""
_CELLS_AT_ONCE = 2**18
"""A dense block of this size stays in the processor's cache."""
_LEAST_ROWS = 32


class TreeNodes(NamedTuple):
    """One tree as scikit-learn lays it out: an entry for each node, the root first, and `value` (nodes, outputs)."""

    is_leaf: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray


@dataclass(eq=False)
class Trees:
    """An ensemble, with the splits and the leaves of all its trees numbered apart.

    A node n ≥ 0 is split n, and a node n < 0 is leaf −1 − n.

    Attributes:
        roots: The first node of each tree.
        features: The feature that each split tests.
        thresholds: A row goes to the first child if its feature is at most this.
        children: The two nodes under each split. A split always has a higher number than its parent.
        values: What each leaf predicts, unless there are `leaf_weights`.
        leaf_weights: Where given, each leaf predicts this weighted sum of the rows of `values`.
    """

    roots: np.ndarray = saved("trees", dtype=np.int32, init=True)
    features: np.ndarray = saved("splits", index_of="features", init=True)
    thresholds: np.ndarray = saved("splits", init=True)
    children: np.ndarray = saved("splits", 2, dtype=np.int32, init=True)
    values: np.ndarray = saved("values", "columns", init=True)
    leaf_weights: sparse.csr_array | None = saved("leaves", "values", init=True)

    @classmethod
    def from_nodes(cls, trees: Iterable[TreeNodes]) -> Self:
        roots, features, thresholds, children, values = [], [], [], [], []
        splits = leaves = 0
        for tree in trees:
            is_split = ~tree.is_leaf
            split_numbers = splits + is_split.cumsum() - 1
            leaf_numbers = leaves + tree.is_leaf.cumsum() - 1
            nodes = np.where(is_split, split_numbers, -1 - leaf_numbers).astype(np.int32)
            roots.append(nodes[0])
            features.append(tree.feature[is_split].astype(np.int32))
            thresholds.append(tree.threshold[is_split])
            children.append(np.column_stack([nodes[tree.left[is_split]], nodes[tree.right[is_split]]]))
            values.append(tree.value[tree.is_leaf])
            splits += len(features[-1])
            leaves += len(values[-1])
        return cls(
            roots=np.array(roots),
            features=np.concatenate(features),
            thresholds=np.concatenate(thresholds),
            children=np.concatenate(children),
            values=np.concatenate(values),
            leaf_weights=None,
        )

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_leaves(self) -> int:
        return len(self.features) + self.n_trees

    def check(self) -> None:
        """The kernels follow nodes without checking them."""
        if not self.n_trees:
            raise ValueError("there is no tree.")
        splits = len(self.features)
        for nodes in (self.roots, self.children):
            if ((nodes < -self.n_leaves) | (nodes >= splits)).any():
                raise ValueError("a tree points to a node that does not exist.")
        if ((self.children >= 0) & (self.children <= np.arange(splits)[:, None])).any():
            raise ValueError("a tree points back to an earlier node.")
        by_leaf = self.values if self.leaf_weights is None else self.leaf_weights
        if by_leaf.shape[0] != self.n_leaves:
            raise ValueError(f"there are {self.n_leaves:,} leaves, and values for {by_leaf.shape[0]:,}.")

    def leaves(self, features: Matrix) -> np.ndarray:
        """(rows, trees): the leaf that each row reaches in each tree. `features` hold no NaN."""
        if self.features.max(initial=-1) >= features.shape[1]:
            raise ValueError(f"The trees need more features than {features.shape[1]:,}.")
        trees = self.roots, self.features, self.thresholds, self.children
        if isinstance(features, np.ndarray):
            return _dense_leaves(np.ascontiguousarray(features), *trees).T
        return _sparse_leaves(features.data, features.indices, features.indptr, features.shape[1], *trees)

    def totals(self, features: Matrix, used: np.ndarray | None = None) -> np.ndarray:
        """For each row, the sum of the predictions of all the trees, or of those that `used` (rows, trees) marks."""
        totals = np.empty((features.shape[0], self.values.shape[1]))
        step = max(1, _LEAVES_AT_ONCE // self.n_trees)
        if isinstance(features, np.ndarray):
            step = min(step, max(_LEAST_ROWS, _CELLS_AT_ONCE // features.shape[1]))
        for first in range(0, len(totals), step):
            rows = slice(first, first + step)
            leaves = self.leaves(features[rows])
            reached = self._at_leaves(leaves, np.ones(leaves.shape) if used is None else used[rows])
            if self.leaf_weights is not None:
                reached = reached @ self.leaf_weights
            totals[rows] = reached @ self.values
        return totals

    def average_in_leaves(self, targets: np.ndarray, leaves: np.ndarray, drawn: Iterable[np.ndarray]) -> None:
        """Let each leaf predict the mean `targets` of its training rows, which are kept once for all the trees.

        Args:
            leaves: (rows, trees), the leaves of the training rows.
            drawn: For each tree, the rows that it drew, with repeats.
        """
        counts = np.column_stack([np.bincount(rows, minlength=len(targets)) for rows in drawn])
        members = self._at_leaves(leaves, counts).T.tocsr()
        members.eliminate_zeros()
        self.leaf_weights = sparse.diags_array(1 / np.maximum(members.sum(axis=1), 1)) @ members
        self.values = np.ascontiguousarray(targets)

    def _at_leaves(self, leaves: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        """(rows, all leaves), with `weights` at each row's `leaves`. Both of those are (rows, trees)."""
        row_starts = np.arange(0, leaves.size + 1, self.n_trees)
        entries = weights.astype(float, order="C", copy=False).ravel()
        return sparse.csr_array((entries, leaves.ravel(), row_starts), (len(leaves), self.n_leaves))


@kernel
def _dense_leaves(
    rows: np.ndarray, roots: np.ndarray, features: np.ndarray, thresholds: np.ndarray, children: np.ndarray
) -> np.ndarray:
    """(trees, rows). It takes one tree at a time, which then stays in the processor's cache.

    All rows descend a level together. Their steps do not wait for each other, so the processor overlaps them.
    Unsigned indices spare numba its check for negative ones.
    """
    leaves = np.empty((len(roots), len(rows)), np.int32)
    descending = np.empty(len(rows), np.uint32)
    for tree in range(len(roots)):
        nodes = leaves[tree]
        nodes[:] = roots[tree]
        for row in range(len(rows)):
            descending[row] = row
        count = len(rows) if roots[tree] >= 0 else 0
        while count:
            remaining = 0
            for position in range(count):
                row = descending[position]
                split = np.uint32(nodes[row])
                goes_right = rows[row, np.uint32(features[split])] > thresholds[split]
                child = children[split, np.uint32(goes_right)]
                nodes[row] = child
                descending[remaining] = row
                remaining += child >= 0
            count = remaining
    return -1 - leaves


@kernel
def _sparse_leaves(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    width: int,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    """(rows, trees). It takes one row at a time, which is made dense once for all the trees.

    A sparse row nearly always goes left. An inner loop for that case lets the processor run ahead.
    """
    leaves = np.empty((len(indptr) - 1, len(roots)), np.int32)
    dense_row = np.zeros(width, data.dtype)
    for row in range(len(leaves)):
        for entry in range(indptr[row], indptr[row + 1]):
            dense_row[indices[entry]] = data[entry]
        for tree in range(len(roots)):
            node = roots[tree]
            while node >= 0:
                split = np.uint32(node)
                while dense_row[np.uint32(features[split])] <= thresholds[split] and children[split, 0] >= 0:
                    split = np.uint32(children[split, 0])
                goes_right = dense_row[np.uint32(features[split])] > thresholds[split]
                node = children[split, np.uint32(goes_right)]
            leaves[row, tree] = node
        for entry in range(indptr[row], indptr[row + 1]):
            dense_row[indices[entry]] = 0
    return -1 - leaves
