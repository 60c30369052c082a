"""The Jaakkola-Jordan lower bound on the likelihood of GCRFBCb, exact or with shared covariances.

For any Gaussian N(m, V) and any ξ, with t = y − ½ and λ = tanh(ξ/2) / (4ξ), one instance has

    log P(y) ≥ Σ_i [t_i·m_i + log σ(ξ_i) − ξ_i/2 + λ_i·(ξ_i² − m_i² − V_ii)] − KL(N(m, V) ‖ N(μ, Σ))

where the sum runs over the known labels. The bound is tightest where

    ξ_i² = m_i² + V_ii        Q·(m − μ) = t − 2λm        V = (Q + 2·diag λ)⁻¹

Only the last equation costs N³. If a cluster of instances must share one V, its best choice has the
cluster's mean λ in that equation, and nothing else changes. No term here grows with Σα.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.gcrf.batches import Batch
from crfbench.gcrf.field import Field, Score
from crfbench.gcrf.linalg import Inverses, invert
from crfbench.gcrf.logistic import log_normaliser
from crfbench.gcrf.sharing import invert_shared
from crfbench.jit import kernel

FIT_TOLERANCE = 1e-5
"""The root-mean-square residual that a fit leaves in the equation for m. The bound errs by its square."""

FINE_TOLERANCE = 1e-9
TINY = 1e-300
MAX_MEAN_STEPS = 100
MAX_COVARIANCE_STEPS = 100


class Messages(NamedTuple):
    """What the labels tell the field, each (G, n, N). Unlike m and V, these move little with the weights."""

    pull: np.ndarray  # Q·(m − μ)
    precision: np.ndarray  # 1/V_ii − 1/Σ_ii


class Bound:
    """The bound as a likelihood. Each evaluation of a batch starts from where the last one ended.

    Args:
        xi: (M, N), to hold ξ at these values. By default ξ is optimised.
        tolerance: How closely to solve for m.
        membership: (M, C), to share a covariance within each of these clusters. By default none is shared.

    Attributes:
        settled: Whether each batch's last evaluation met the tolerance.
    """

    def __init__(
        self,
        xi: np.ndarray | None = None,
        tolerance: float = FIT_TOLERANCE,
        membership: sparse.csr_array | None = None,
    ) -> None:
        self.xi, self.tolerance, self.membership = xi, tolerance, membership
        self.messages: dict[Batch, Messages] = {}
        self.settled: dict[Batch, bool] = {}

    def __call__(self, field: Field) -> Score:
        return self.posterior(field).score()

    def posterior(self, field: Field) -> "Posterior":
        """Tighten the bound by turns in m and V."""
        batch = field.batch
        posterior = Posterior(
            field, self.messages.get(batch), None if self.xi is None else self.xi[batch.rows]
        )
        for _ in range(MAX_COVARIANCE_STEPS):
            posterior.solve_mean(self.tolerance)
            posterior.solve_covariance(self.membership)
            self.settled[batch] = posterior.error() <= self.tolerance
            if self.settled[batch] or self.xi is not None:
                break
        self.messages[batch] = Messages(
            posterior.pull, np.maximum(1 / posterior.variance - 1 / field.variance, 0)
        )
        return posterior


class Posterior:
    """N(m, V) and ξ for every instance of a batch, while they are being optimised."""

    covariance: Inverses

    def __init__(self, field: Field, start: Messages | None, held_xi: np.ndarray | None) -> None:
        known = field.batch.known
        start = start or Messages(np.zeros(known.shape), known / 5)
        self.field, self.xi_is_held = field, held_xi is not None
        self.centred = field.batch.targets - known / 2
        self.pull, self.shift = start.pull.copy(), start.pull @ field.covariance
        self.variance = 1 / (1 / field.variance + start.precision)
        if held_xi is not None:
            self._set_xi(np.maximum(held_xi, 1e-8))
        self._refresh()

    def error(self) -> float:
        """The root-mean-square residual of the equation for m."""
        return np.sqrt(np.vdot(self.residual, self.residual) / self.residual.size)

    def solve_mean(self, tolerance: float) -> None:
        """Solve for m by conjugate gradients at N² a step, with V held and ξ following.

        The preconditioner is Σ, rescaled to the diagonal of V, so that no V need be stored.
        Each step maximises the bound along its direction at the present ξ, so the bound never falls.
        """
        scaling = np.sqrt(self.variance / self.field.variance)
        direction, sizes = np.zeros(self.pull.shape), np.ones(self.pull.shape[:2])
        last_residual = self.residual
        for _ in range(MAX_MEAN_STEPS):
            if self.error() <= tolerance:
                return
            proposal = (self.residual * scaling) @ self.field.covariance * scaling
            _turn(direction, sizes, proposal, self.residual, last_residual)
            image, last_residual = direction @ self.field.precision, self.residual
            _step(self.shift, self.pull, direction, image, self.curvature, self.residual)
            self._refresh()

    def solve_covariance(self, membership: sparse.csr_array | None) -> None:
        """Set V to its best value at the present ξ. It is shared only if instances outnumber the clusters."""
        precision, rows = self.field.precision, self.field.batch.rows
        if membership is None or rows.shape[1] <= membership.shape[1]:
            self.covariance = invert(precision, self.curvature)
        else:
            self.covariance = invert_shared(precision, self.curvature, rows, membership)
        self.variance = self.covariance.diagonals
        self._refresh()

    def score(self) -> Score:
        """The bound and its derivatives."""
        field, known = self.field, self.field.batch.known
        value = np.vdot(self.centred, self.mean) - np.vdot(known, log_normaliser(self.xi))
        if self.xi_is_held:
            value += np.vdot(self.curvature, self.xi**2 - self.mean**2 - self.variance) / 2
        divergence = (
            np.vdot(self.shift, self.pull)
            + (np.vdot(field.precision, self.covariance.total) - known.size)
            + (self.covariance.log_determinant - known.shape[1] * field.log_determinant)
        )
        return field.score_posterior(value - divergence / 2, self.shift, self.covariance.total)

    def _refresh(self) -> None:
        self.mean = self.field.mean + self.shift
        if not self.xi_is_held:
            self._set_xi(np.sqrt(self.mean**2 + self.variance))
        self.residual = self.centred - self.curvature * self.mean - self.pull

    def _set_xi(self, xi: np.ndarray) -> None:
        self.xi = xi
        self.curvature = self.field.batch.known * np.tanh(xi / 2) / (2 * xi)  # 2λ, and 0 for an unknown label


@kernel
def _turn(
    direction: np.ndarray,
    sizes: np.ndarray,
    proposal: np.ndarray,
    residual: np.ndarray,
    last_residual: np.ndarray,
) -> None:
    """Polak and Ribière's next `direction` for each instance. `sizes` (G, n) keeps residual·proposal."""
    graphs, instances, outputs = direction.shape
    for g in range(graphs):
        for n in range(instances):
            size = overlap = 0.0
            for i in range(outputs):
                size += residual[g, n, i] * proposal[g, n, i]
                overlap += last_residual[g, n, i] * proposal[g, n, i]
            momentum, sizes[g, n] = max(size - overlap, 0.0) / (sizes[g, n] + TINY), size
            for i in range(outputs):
                direction[g, n, i] = proposal[g, n, i] + momentum * direction[g, n, i]


@kernel
def _step(
    shift: np.ndarray,
    pull: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    curvature: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Move each instance's `shift` and `pull` to the maximum along `direction`, whose `image` is Q times it."""
    graphs, instances, outputs = direction.shape
    for g in range(graphs):
        for n in range(instances):
            slope = stiffness = 0.0
            for i in range(outputs):
                slope += direction[g, n, i] * residual[g, n, i]
                stiffness += direction[g, n, i] * (image[g, n, i] + curvature[g, n, i] * direction[g, n, i])
            length = slope / (stiffness + TINY)
            for i in range(outputs):
                shift[g, n, i] += length * direction[g, n, i]
                pull[g, n, i] += length * image[g, n, i]
