"""Blocks of test rows, and sums with each block left out: the delete-a-block jackknife.

Every metric is a function of sums over rows. So it is computed once, as a vector of *replicates*:
replicate 0 is of all the rows, and replicate 1 + b is of all but those of block b.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crfbench.problem import Dependence
from crfbench.registry import JACKKNIFE_BLOCKS

_SHUFFLE_SEED = 2_718_281


@dataclass(frozen=True, eq=False)
class Blocks:
    """The block of each scored row, numbered from 0. Some of the `count` blocks may hold no row.

    Attributes:
        in_time: whether the blocks are consecutive stretches of time.
    """

    of_row: np.ndarray
    count: int = JACKKNIFE_BLOCKS
    in_time: bool = False

    @classmethod
    def single(cls, rows: int) -> "Blocks":
        """For a caller that wants only the scores of all the rows."""
        return cls(np.zeros(rows, np.uint8), count=1)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The positions of each block's rows."""
        return [np.flatnonzero(self.of_row == block) for block in range(self.count)]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(rows, ...) values summed over the rows, as (replicates, ...)."""
        by_block = np.stack([values[rows].sum(axis=0) for rows in self.rows])
        return replicates(values.sum(axis=0), by_block)

    def pooled_sums(self, values: np.ndarray) -> np.ndarray:
        """(rows, ...) values summed over all the cells, as (replicates,)."""
        return self.sums(values.reshape(len(values), -1).sum(axis=1))

    def bincount(self, codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        """The number of rows with each code below `size`, or their total weight, as (replicates, size)."""
        block_and_code = self.of_row.astype(np.intp) * size + codes
        by_block = np.bincount(block_and_code, weights, self.count * size).reshape(self.count, size)
        return replicates(np.bincount(codes, weights, size), by_block)


def replicates(total: np.ndarray, by_block: np.ndarray) -> np.ndarray:
    """The total, and then the total less each block's share of it."""
    return np.concatenate([[total], total - by_block])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN, which stands for undefined, wherever the denominator is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def blocks_of(rows: np.ndarray, dependence: Dependence, data_rows: int) -> Blocks:
    """The blocks of these test rows, out of `data_rows` in all. A group is never parted.

    Rows with times are cut into stretches of time. If they make only one, they are divided as if they had no time.
    """
    groups = np.arange(data_rows) if dependence.groups is None else dependence.groups
    if dependence.steps is not None:
        stretch_of_row = _stretches(groups[rows], dependence.steps[rows])
        if stretch_of_row.max() > 0:
            return Blocks(stretch_of_row.astype(np.uint8), in_time=True)
    block_of_group = _block_of_group(groups.max() + 1)
    return Blocks(block_of_group[groups[rows]].astype(np.uint8))


def _block_of_group(groups: int) -> np.ndarray:
    """The same for every split and seed, so that a row which several runs test is left out of all at once."""
    return np.random.default_rng(_SHUFFLE_SEED).permutation(groups) % JACKKNIFE_BLOCKS


def _stretches(groups: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Consecutive stretches of time with about as many rows each. A whole group stands at its first time."""
    first_steps = np.full(groups.max() + 1, steps.max())
    np.minimum.at(first_steps, groups, steps)
    times = first_steps[groups]
    earlier_rows = np.searchsorted(np.sort(times), times)
    stretches = earlier_rows * JACKKNIFE_BLOCKS // len(times)
    _, numbered_without_gaps = np.unique(stretches, return_inverse=True)
    return numbered_without_gaps
