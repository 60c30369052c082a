"""How strongly a CRF layer ties each node to its neighbours."""

import math
from typing import NamedTuple

from torch import Tensor

SMALLEST_LOG_SIGMA = math.log(1e-6)  # a smaller one counts as this
SHORTEST_ROW = 1e-12  # a shorter one counts as zero


class Coupling(NamedTuple):
    """log g[ij] = similarity[ij] + offsets[ij], where whatever is not given counts as 0.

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

    @property
    def matrices(self) -> tuple[Tensor, Tensor] | None:
        return None if self.query is None or self.key is None else (self.query, self.key)
