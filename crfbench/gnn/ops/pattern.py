"""What the operations take besides tensors: where a graph has edges, and what they weigh."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MIN_LOG_SIGMA = math.log(1e-6)  # A smaller log σ is clamped to this.
MIN_NORM = 1e-12  # In a cosine, a row with a smaller norm counts as zero.


@dataclass(frozen=True, eq=False)
class Pattern:
    """The sparsity pattern of a CSR matrix: edges, grouped by the row that receives them.

    Attributes:
        indptr: (rows + 1,) int64. The edges of row i are `indptr[i]` up to `indptr[i + 1]`.
        sources: (edges,) int32, the column of each edge. The kernels assume that each is under `columns`.
    """

    indptr: Tensor
    sources: Tensor
    columns: int

    @classmethod
    def of_csr(cls, indptr: np.ndarray, sources: np.ndarray, columns: int, device: torch.device) -> "Pattern":
        return cls(
            torch.as_tensor(indptr, dtype=torch.int64, device=device),
            torch.as_tensor(sources, dtype=torch.int32, device=device),
            columns,
        )

    @cached_property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def edges(self) -> int:
        return len(self.sources)

    @cached_property
    def degrees(self) -> Tensor:
        return self.indptr.diff()

    @cached_property
    def targets(self) -> Tensor:
        """(edges,) the row of each edge."""
        return torch.repeat_interleave(self.degrees, output_size=self.edges)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """`indptr` and `sources` for the kernels. They are unsigned, which spares a test for negative indices."""
        return self.indptr.numpy().view(np.uint64), self.sources.numpy().view(np.uint32)

    def leading(self, rows: int, columns: int) -> "Pattern":
        """The first `rows` rows, whose sources must all be under `columns`."""
        edges = int(self.indptr[rows])
        return Pattern(self.indptr[: rows + 1], self.sources[:edges], columns)


@dataclass(frozen=True, eq=False)
class Edges:
    """A pattern with numbers on its edges.

    Attributes:
        weights: (edges, 1), or None if every edge weighs 1.
        counts: (edges, 1). In a sample, how many of the graph's edges each one stands for. Otherwise None.
    """

    pattern: Pattern
    weights: Tensor | None
    counts: Tensor | None = None

    @property
    def values(self) -> Tensor:
        """The weights of edges that `scaled_by` returned, which always has some."""
        assert self.weights is not None
        return self.weights

    def scaled_by(self, factors: Tensor) -> "Edges":
        """The same edges, whose weights are `factors` times these weights and counts."""
        if self.weights is not None:
            factors = factors * self.weights
        if self.counts is not None:
            factors = factors * self.counts
        return Edges(self.pattern, factors)

    def leading(self, rows: int, columns: int) -> "Edges":
        """The edges into the first `rows` rows."""
        pattern = self.pattern.leading(rows, columns)
        weights = None if self.weights is None else self.weights[: pattern.edges]
        counts = None if self.counts is None else self.counts[: pattern.edges]
        return Edges(pattern, weights, counts)


class Coupling(NamedTuple):
    """How strongly a CRF layer ties each node to its neighbours: α, β and the parameters of g.

    log g[ij] = similarity[ij] + offsets[ij], where a term that is not given counts as 0.

    Attributes:
        log_sigma: (), for a similarity of cos(x[i], x[j]) / σ². The cosine with a zero row is 0.
        query, key: (channels, channels), for a similarity of (x[i] @ query) · (x[j] @ key).
        offsets: (edges, 1).
        normalised: whether g is then divided by its sum at each row.
    """

    log_alpha: Tensor
    log_beta: Tensor
    log_sigma: Tensor | None = None
    query: Tensor | None = None
    key: Tensor | None = None
    offsets: Tensor | None = None
    normalised: bool = False
