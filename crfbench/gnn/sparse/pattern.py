"""Where a sparse matrix has entries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pattern:
    """Edges grouped by the row that receives them, as in CSR.

    Attributes:
        starts: (rows + 1,) int64. The edges of row i are `starts[i]` up to `starts[i + 1]`.
        sources: (edges,) int32, each under `columns`. The kernels rely on that, and check nothing.
    """

    starts: Tensor
    sources: Tensor
    columns: int

    @classmethod
    def of_csr(cls, starts: np.ndarray, sources: np.ndarray, columns: int, device: torch.device) -> "Pattern":
        return cls(
            torch.as_tensor(starts, dtype=torch.int64, device=device),
            torch.as_tensor(sources, dtype=torch.int32, device=device),
            columns,
        )

    @cached_property
    def rows(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def edges(self) -> int:
        return len(self.sources)

    @cached_property
    def degrees(self) -> Tensor:
        return self.starts.diff()

    @cached_property
    def targets(self) -> Tensor:
        """(edges,) the row of each edge."""
        return torch.repeat_interleave(self.degrees, output_size=self.edges)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Unsigned, which spares the kernels a test for negative indices."""
        return self.starts.numpy().view(np.uint64), self.sources.numpy().view(np.uint32)

    def first(self, rows: int, columns: int) -> "Pattern":
        """The leading rows, whose sources must all be under `columns`."""
        return Pattern(self.starts[: rows + 1], self.sources[: int(self.starts[rows])], columns)
