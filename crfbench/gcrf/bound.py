"""The Jaakkola-Jordan lower bound on the likelihood of GCRFBCb, exact or with shared covariances.

For any Gaussian N(m, V) and any ξ, with t = y − ½ and λ = tanh(ξ/2) / (4ξ), one instance has

    log P(y) ≥ Σ_i [t_i·m_i + log σ(ξ_i) − ξ_i/2 + λ_i·(ξ_i² − m_i² − V_ii)] − KL(N(m, V) ‖ N(μ, Σ))

where the sum runs over the known labels. The bound is tightest where

    ξ_i² = m_i² + V_ii        Q·(m − μ) = t − 2λm        V = (Q + 2·diag λ)⁻¹

Only the last equation costs N³. If a cluster of instances must share one V, its best choice has the
cluster's mean λ in that equation, and nothing else changes. No term here grows with Σα.

Under soft membership an instance takes the blend Σ_c p_c·V_c. Its entropy is at least the blend of the
entropies, so the result is still a lower bound.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from crfbench.gcrf.field import Batch, Field, Score
from crfbench.gcrf.linalg import Inverses, invert
from crfbench.support.jit import kernel

FIT_TOLERANCE = 1e-5
"""The root-mean-square residual that a fit leaves in the equation for m. The bound errs by its square."""

FINE_TOLERANCE = 1e-9
SMALLEST_XI = 1e-8
TINY = 1e-300
MAX_MEAN_STEPS = 100
MAX_COVARIANCE_STEPS = 100


class WarmStart(NamedTuple):
    """A posterior relative to its prior, each (G, n, N). Unlike m and V, these move little with the weights."""

    dual: np.ndarray  # Q·(m − μ)
    added_precision: np.ndarray  # 1/V_ii − 1/Σ_ii


class Bound:
    """The bound as a likelihood. Each evaluation of a batch starts from where the last one ended.

    Args:
        xi: (M, N), to hold ξ at these values. By default ξ is optimised.
        tolerance: How closely to solve for m.
        membership: (M, C), to share a covariance within each of these clusters. By default none is shared.

    Attributes:
        converged: Whether each batch's last evaluation met the tolerance.
    """

    def __init__(
        self,
        xi: np.ndarray | None = None,
        tolerance: float = FIT_TOLERANCE,
        membership: sparse.csr_array | None = None,
    ) -> None:
        self.xi = xi
        self.tolerance = tolerance
        self.membership = membership
        self.warm_starts: dict[Batch, WarmStart] = {}
        self.converged: dict[Batch, bool] = {}

    def __call__(self, field: Field) -> Score:
        return self.posterior(field).score()

    def posterior(self, field: Field) -> "Posterior":
        """Tighten the bound by coordinate ascent in m and V."""
        batch = field.batch
        fixed_xi = None if self.xi is None else self.xi[batch.rows]
        posterior = Posterior(field, self.warm_starts.get(batch), fixed_xi)
        for _ in range(MAX_COVARIANCE_STEPS):
            posterior.solve_mean(self.tolerance)
            posterior.solve_covariance(self.membership)
            self.converged[batch] = posterior.error() <= self.tolerance
            if self.converged[batch] or posterior.xi_is_fixed:
                break
        self.warm_starts[batch] = posterior.warm_start()
        return posterior


class Posterior:
    """N(m, V) and ξ for every instance of a batch, while they are being optimised.

    Attributes, each (G, n, N) but the last:
        centred_labels: t, and 0 for an unknown label.
        mean: m.
        shift: m − μ.
        dual: Q·(m − μ).
        variance: The diagonal of V.
        xi: ξ.
        curvature: 2λ, and 0 for an unknown label.
        residual: What is left of the equation for m. It is the gradient of the bound with respect to m.
        covariance: What the bound needs of V.
    """

    covariance: Inverses

    def __init__(self, field: Field, start: WarmStart | None, fixed_xi: np.ndarray | None) -> None:
        known = field.batch.known
        if start is None:
            start = WarmStart(np.zeros(known.shape), known / 5)  # 2λ lies between 0 and ¼.
        self.field = field
        self.centred_labels = field.batch.targets - known / 2
        self.dual = start.dual.copy()
        self.shift = start.dual @ field.covariance
        self.variance = 1 / (1 / field.variance + start.added_precision)
        self.xi_is_fixed = fixed_xi is not None
        if fixed_xi is not None:
            self._set_xi(np.maximum(fixed_xi, SMALLEST_XI))
        self._update_residual()

    def warm_start(self) -> WarmStart:
        """Where to start at nearby weights."""
        added_precision = np.maximum(1 / self.variance - 1 / self.field.variance, 0)
        return WarmStart(self.dual, added_precision)

    def error(self) -> float:
        """The root-mean-square residual of the equation for m."""
        return np.sqrt(np.vdot(self.residual, self.residual) / self.residual.size)

    def solve_mean(self, tolerance: float) -> None:
        """Solve for m by conjugate gradients at N² a step, with V held and ξ following.

        The preconditioner is Σ, rescaled to the diagonal of V, so that no V need be stored.
        Each step maximises the bound along its direction at the present ξ, so the bound never falls.
        """
        scaling = np.sqrt(self.variance / self.field.variance)
        direction = np.zeros(self.dual.shape)
        squared_norms = np.ones(self.dual.shape[:2])
        last_residual = self.residual
        for _ in range(MAX_MEAN_STEPS):
            if self.error() <= tolerance:
                return
            preconditioned = (self.residual * scaling) @ self.field.covariance * scaling
            _update_direction(direction, squared_norms, preconditioned, self.residual, last_residual)
            dual_direction = direction @ self.field.precision
            _line_maximise(self.shift, self.dual, direction, dual_direction, self.curvature, self.residual)
            last_residual = self.residual
            self._update_residual()

    def solve_covariance(self, membership: sparse.csr_array | None) -> None:
        """Set V to its best value at the present ξ. It is shared only if instances outnumber the clusters."""
        batch = self.field.batch
        if membership is None or batch.rows.shape[1] <= membership.shape[1]:
            self.covariance = invert(self.field.precision, self.curvature, batch.sample_weight)
        else:
            self.covariance = _invert_shared(self.field, self.curvature, membership)
        self.variance = self.covariance.diagonals
        self._update_residual()

    def score(self) -> Score:
        """The bound and its derivatives."""
        field = self.field
        batch = field.batch
        expected = np.vdot(batch.weighted(self.centred_labels), self.mean)
        expected -= np.vdot(batch.weighted(batch.known), _log_two_cosh_half(self.xi))
        if self.xi_is_fixed:  # Otherwise ξ² = m² + V_ii, and this term is 0.
            expected += np.vdot(batch.weighted(self.curvature), self.xi**2 - self.mean**2 - self.variance) / 2

        squared_distance = np.vdot(batch.weighted(self.shift), self.dual)
        trace = np.vdot(field.precision, self.covariance.total) - batch.cell_weight
        log_ratio = self.covariance.log_determinants.sum() - batch.graph_weight.dot(field.log_determinants)
        kl_divergence = (squared_distance + trace + log_ratio) / 2
        return field.score_posterior(expected - kl_divergence, self.shift, self.covariance.total)

    def _update_residual(self) -> None:
        """Bring m, ξ and the residual up to date with `shift` and `variance`."""
        self.mean = self.field.mean + self.shift
        if not self.xi_is_fixed:
            self._set_xi(np.sqrt(self.mean**2 + self.variance))
        self.residual = self.centred_labels - self.curvature * self.mean - self.dual

    def _set_xi(self, xi: np.ndarray) -> None:
        self.xi = xi
        self.curvature = self.field.batch.known * np.tanh(xi / 2) / (2 * xi)


def _log_two_cosh_half(xi: np.ndarray) -> np.ndarray:
    """log(2·cosh(ξ/2)) = ξ/2 − log σ(ξ), for ξ ≥ 0."""
    return xi / 2 + np.log(1 + np.exp(-np.minimum(xi, 50)))


@kernel
def _update_direction(
    direction: np.ndarray,
    squared_norms: np.ndarray,
    preconditioned: np.ndarray,
    residual: np.ndarray,
    last_residual: np.ndarray,
) -> None:
    """The Polak-Ribière update of each instance's `direction`.

    `squared_norms` (G, n) carries residual·preconditioned from one step to the next.
    """
    graphs, instances, outputs = direction.shape
    for g in range(graphs):
        for n in range(instances):
            squared_norm = overlap = 0.0
            for i in range(outputs):
                squared_norm += residual[g, n, i] * preconditioned[g, n, i]
                overlap += last_residual[g, n, i] * preconditioned[g, n, i]
            momentum = max(squared_norm - overlap, 0.0) / (squared_norms[g, n] + TINY)
            squared_norms[g, n] = squared_norm
            for i in range(outputs):
                direction[g, n, i] = preconditioned[g, n, i] + momentum * direction[g, n, i]


@kernel
def _line_maximise(
    shift: np.ndarray,
    dual: np.ndarray,
    direction: np.ndarray,
    dual_direction: np.ndarray,
    curvature: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Move each instance's `shift` and `dual` to the maximum along `direction`. `dual_direction` is Q times it."""
    graphs, instances, outputs = direction.shape
    for g in range(graphs):
        for n in range(instances):
            line_grad = line_curvature = 0.0
            for i in range(outputs):
                hessian_product = dual_direction[g, n, i] + curvature[g, n, i] * direction[g, n, i]
                line_grad += direction[g, n, i] * residual[g, n, i]
                line_curvature += direction[g, n, i] * hessian_product
            step_size = line_grad / (line_curvature + TINY)
            for i in range(outputs):
                shift[g, n, i] += step_size * direction[g, n, i]
                dual[g, n, i] += step_size * dual_direction[g, n, i]


def _invert_shared(field: Field, curvature: np.ndarray, membership: sparse.csr_array) -> Inverses:
    """Like `invert`, with each instance's `curvature` (G, n, N) replaced by its cluster's weighted mean.

    The kernels take `rows` (G, n), the batch's places in the membership, and then its three CSR arrays.
    """
    batch = field.batch
    members = batch.rows, membership.indptr, membership.indices, membership.data
    graphs, _, outputs = curvature.shape
    cluster_weight = np.zeros((graphs, membership.shape[1]))
    sums = np.zeros((graphs, membership.shape[1], outputs))
    _sum_by_cluster(*members, batch.sample_weight, curvature, sums, cluster_weight)
    mean_curvature = sums / np.where(cluster_weight > 0, cluster_weight, 1)[:, :, None]
    shared = invert(field.precision, mean_curvature, cluster_weight)
    variance = np.zeros(curvature.shape)
    _blend_clusters(*members, shared.diagonals, variance)
    return Inverses(variance, shared.total, shared.log_determinants)


@kernel
def _sum_by_cluster(
    rows: np.ndarray,
    indptr: np.ndarray,
    clusters: np.ndarray,
    shares: np.ndarray,
    sample_weight: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    cluster_weight: np.ndarray,
) -> None:
    """Add each instance's weighted `values` (G, n, N) to `sums` (G, C, N), and its weight to `cluster_weight`."""
    for graph in range(len(rows)):
        for instance, row in enumerate(rows[graph]):
            for entry in range(indptr[row], indptr[row + 1]):
                cluster = clusters[entry]
                weight = shares[entry] * sample_weight[graph, instance]
                cluster_weight[graph, cluster] += weight
                for output in range(values.shape[2]):
                    sums[graph, cluster, output] += weight * values[graph, instance, output]


@kernel
def _blend_clusters(
    rows: np.ndarray,
    indptr: np.ndarray,
    clusters: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
    blends: np.ndarray,
) -> None:
    """Add to each instance's row of `blends` (G, n, N) its shares of its clusters' `values` (G, C, N)."""
    for graph in range(len(rows)):
        for instance, row in enumerate(rows[graph]):
            for entry in range(indptr[row], indptr[row + 1]):
                cluster = clusters[entry]
                share = shares[entry]
                for output in range(values.shape[2]):
                    blends[graph, instance, output] += share * values[graph, cluster, output]
