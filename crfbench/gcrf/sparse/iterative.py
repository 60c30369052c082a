"""Solves by conjugate gradients, with estimated determinants and variances, where a factor would fill in.

Q is scaled to a unit diagonal, as D^½·(I − W)·D^½. W is non-negative, and its eigenvalues lie within ±1.
Every random draw has a fixed seed, so each result is a repeatable and smooth function of Q.
"""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
from scipy import sparse

from crfbench.errors import FitError
from crfbench.gcrf.linalg import LANES, SINGULAR
from crfbench.support.jit import kernel

TOLERANCE = 1e-7
SAMPLE_TOLERANCE = 1e-3
"""Bounds on the error of a solve, relative to its right-hand side."""

MAX_STEPS = 20_000
POWER_STEPS = 16

PROBES = 32
"""The random vectors that estimate the determinants of one evaluation."""

SAMPLES = 128
"""The draws that estimate variances. A standard deviation then has a relative error under 1/√(2·SAMPLES)."""


class ConjugateGradients:
    """A solver for a symmetric, diagonally dominant `matrix` with no positive entry off its diagonal.

    Attributes:
        diagonal: D.
        scaling: D^−½.
        adjacency: D − Q.
        normalised: W, the adjacency scaled on both sides.
        radius: An upper bound on the spectral radius of W.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.diagonal = matrix.diagonal()
        self.scaling = sparse.diags_array(self.diagonal**-0.5)
        self.adjacency = _adjacency(matrix)
        self.normalised = self.scaling @ self.adjacency @ self.scaling
        is_dominant = (self.adjacency.sum(axis=1) < self.diagonal).all()
        if not is_dominant:
            raise FitError(SINGULAR)
        self.radius = self._spectral_radius_bound()

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Q⁻¹·rhs, for `rhs` (N, n)."""
        return self.scaling @ self._solve_scaled(self.scaling @ rhs)

    def variances(self) -> np.ndarray:
        """The diagonal of Q⁻¹, as each output's variance given the others plus that of its mean given them.

        The first is 1/Q_ii. The second is measured on draws Q⁻¹·B·noise, where B·Bᵀ = Q.
        """
        generator = np.random.default_rng(0)
        root = self.scaling @ self._square_root()
        sum_of_squares = 0.0
        for _ in range(SAMPLES // LANES):
            noise = _random_signs(generator, root.shape[1], LANES)
            draws = self._solve_scaled(root @ noise, tolerance=SAMPLE_TOLERANCE)
            conditional_means = self.normalised @ draws
            sum_of_squares += (conditional_means**2).sum(axis=1)
        return (1 + sum_of_squares / SAMPLES) / self.diagonal

    def log_determinant(
        self, directions: Sequence[sparse.csr_array], share: float, seed: int
    ) -> tuple[float, np.ndarray]:
        """An unbiased estimate of log|Q|, and the derivative of that estimate along each direction.

            log|I − W| = −E ∫₀¹ zᵀ·W·(I − t·W)⁻¹·z dt        for random signs z

        With x = (I − t·W)⁻¹·z, the integrand changes by xᵀ·dW·x.

        Args:
            directions: Symmetric changes to Q.
            share: The part of an evaluation's `PROBES` that this matrix gets.
            seed: Differs between the matrices of an evaluation, so that their errors cancel.
        """
        probes = _random_signs(np.random.default_rng(seed), len(self.diagonal), ceil(share * PROBES))
        changes = [self.scaling @ _adjacency(direction) @ self.scaling for direction in directions]
        value = np.log(self.diagonal).sum()
        grad_through_adjacency = np.zeros(len(changes))
        grad_log_diagonal = 1.0
        for t, mass in self._quadrature():
            weight = mass / probes.shape[1]
            solution = self._solve_scaled(probes, t)
            product = self.normalised @ solution
            value -= weight * np.vdot(probes, product)
            grad_through_adjacency -= [weight * np.vdot(solution, change @ solution) for change in changes]
            grad_log_diagonal += weight * np.einsum("in,in->i", solution, product)
        grad_diagonal = grad_log_diagonal / self.diagonal
        grad_through_diagonal = [direction.diagonal() @ grad_diagonal for direction in directions]
        return value, grad_through_adjacency + grad_through_diagonal

    def _spectral_radius_bound(self) -> float:
        """Any positive v bounds the eigenvalues of W by max(adjacency·v / D·v). Power steps tighten it at hubs."""
        vector = np.ones(len(self.diagonal))
        for _ in range(POWER_STEPS):
            vector = 1 + self.adjacency @ vector / self.diagonal
        return (self.adjacency @ vector / (self.diagonal * vector)).max()

    def _quadrature(self) -> Iterator[tuple[float, float]]:
        """Nodes t and their masses: Gauss-Legendre in atanh(radius·t), which keeps the integrand's poles far off."""
        yield 0.0, -1.0  # A control variate: zᵀ·W·z has mean 0, and taking it away removes most of the noise.
        length = np.arctanh(self.radius)
        nodes, masses = np.polynomial.legendre.leggauss(ceil(3 + 2 * length))
        for node, mass in zip((nodes + 1) * length / 2, masses * length / 2, strict=True):
            yield np.tanh(node) / self.radius, mass / np.cosh(node) ** 2 / self.radius

    def _square_root(self) -> sparse.csr_array:
        """B with B·Bᵀ = Q. It has a column for each edge and for each output."""
        edges = sparse.triu(self.adjacency, format="coo")
        roots = np.sqrt(edges.data)
        values = np.concatenate([roots, -roots])
        rows = np.concatenate(edges.coords)
        columns = np.tile(np.arange(edges.nnz), 2)
        incidence = sparse.csr_array((values, (rows, columns)), (len(self.diagonal), edges.nnz))
        excess = sparse.diags_array(np.sqrt(self.diagonal - self.adjacency.sum(axis=1)))
        return sparse.hstack([incidence, excess], format="csr")

    def _solve_scaled(self, rhs: np.ndarray, t: float = 1.0, tolerance: float = TOLERANCE) -> np.ndarray:
        """(I − t·W)⁻¹·rhs."""
        least_eigenvalue = 1 - t * self.radius
        return _conjugate_gradients(t * self.normalised, rhs, tolerance * least_eigenvalue)


def _adjacency(matrix: sparse.csr_array) -> sparse.csr_array:
    """Minus what lies off the diagonal."""
    return sparse.diags_array(matrix.diagonal(), format="csr") - matrix


def _random_signs(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return generator.integers(2, size=shape, dtype=bool) * 2.0 - 1


def _conjugate_gradients(matrix: sparse.csr_array, rhs: np.ndarray, tolerance: float) -> np.ndarray:
    """(I − matrix)⁻¹·rhs for all columns side by side, until each residual has shrunk by the factor `tolerance`."""
    csr = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data
    solution = np.zeros(rhs.shape)
    residual = rhs.copy(order="C")
    direction = rhs.copy(order="C")
    product = np.empty(rhs.shape)
    squared_norm = np.einsum("in,in->n", rhs, rhs)
    goal = tolerance**2 * squared_norm
    for _ in range(MAX_STEPS):
        active = squared_norm > goal
        if not active.any():
            return solution
        step_size, momentum, curvature, next_squared_norm = np.zeros((4, len(active)))
        _multiply(*csr, direction, product, curvature)
        np.divide(squared_norm, curvature, out=step_size, where=active)
        _update_residual(residual, product, step_size, next_squared_norm)
        np.divide(next_squared_norm, squared_norm, out=momentum, where=active)
        _update_solution(solution, direction, residual, step_size, momentum)
        squared_norm = next_squared_norm
    raise FitError(SINGULAR)


@kernel
def _multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    direction: np.ndarray,
    product: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Set `product` to (I − matrix)·direction, and add its inner products with `direction` to `curvature`."""
    outputs, lanes = direction.shape
    row = np.empty(lanes)
    for i in range(outputs):
        for lane in range(lanes):
            row[lane] = direction[i, lane]
        for p in range(indptr[i], indptr[i + 1]):
            j = indices[p]
            value = data[p]
            for lane in range(lanes):
                row[lane] -= value * direction[j, lane]
        for lane in range(lanes):
            product[i, lane] = row[lane]
            curvature[lane] += row[lane] * direction[i, lane]


@kernel
def _update_residual(
    residual: np.ndarray, product: np.ndarray, step_size: np.ndarray, squared_norm: np.ndarray
) -> None:
    """Take a step out of `residual`, and add the squares of what is left to `squared_norm`."""
    for i in range(len(residual)):
        for lane in range(len(step_size)):
            left = residual[i, lane] - step_size[lane] * product[i, lane]
            residual[i, lane] = left
            squared_norm[lane] += left * left


@kernel
def _update_solution(
    solution: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    step_size: np.ndarray,
    momentum: np.ndarray,
) -> None:
    """Add the step to `solution`, and set `direction` for the next one."""
    for i in range(len(residual)):
        for lane in range(len(step_size)):
            solution[i, lane] += step_size[lane] * direction[i, lane]
            direction[i, lane] = residual[i, lane] + momentum[lane] * direction[i, lane]
