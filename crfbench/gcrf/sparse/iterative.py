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
from crfbench.gcrf.sparse.conjugate import conjugate_gradients

TOLERANCE = 1e-7
SAMPLE_TOLERANCE = 1e-3
"""Bounds on the error of a solve, relative to its right-hand side."""

WALK_STEPS = 16

PROBES = 32
"""The random vectors that estimate the determinants of one evaluation."""

SAMPLES = 128
"""The draws that estimate variances. A standard deviation then has a relative error under 1/√(2·SAMPLES)."""


class Iterative:
    """A symmetric, diagonally dominant `matrix` with no positive entry off its diagonal."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.diagonal = matrix.diagonal()
        self.scaling = sparse.diags_array(self.diagonal**-0.5)
        self.links = _links(matrix)
        self.coupling = self.scaling @ self.links @ self.scaling
        if not (self.links.sum(axis=1) < self.diagonal).all():
            raise FitError(SINGULAR)
        self.radius = self._eigenvalue_bound()

    def solve(self, sides: np.ndarray) -> np.ndarray:
        """Q⁻¹·sides, for `sides` (N, n)."""
        return self.scaling @ self._resolve(self.scaling @ sides)

    def variances(self) -> np.ndarray:
        """The diagonal of Q⁻¹, as each output's variance given the others plus that of its mean given them.

        The first is 1/Q_ii. The second is measured on draws Q⁻¹·B·noise, where B·Bᵀ = Q.
        """
        generator, root, total = np.random.default_rng(0), self.scaling @ self._square_root(), 0.0
        for _ in range(SAMPLES // LANES):
            draws = self._resolve(root @ _signs(generator, root.shape[1], LANES), tolerance=SAMPLE_TOLERANCE)
            total += ((self.coupling @ draws) ** 2).sum(axis=1)
        return (1 + total / SAMPLES) / self.diagonal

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
        probes = _signs(np.random.default_rng(seed), len(self.diagonal), ceil(share * PROBES))
        changes = [self.scaling @ _links(direction) @ self.scaling for direction in directions]
        value, by_links, by_log_diagonal = np.log(self.diagonal).sum(), np.zeros(len(changes)), 1.0
        for damping, mass in self._quadrature():
            solution, weight = self._resolve(probes, damping), mass / probes.shape[1]
            coupled = self.coupling @ solution
            value -= weight * np.vdot(probes, coupled)
            by_links -= [weight * np.vdot(solution, change @ solution) for change in changes]
            by_log_diagonal += weight * np.einsum("in,in->i", solution, coupled)
        by_diagonal = by_log_diagonal / self.diagonal
        return value, by_links + [direction.diagonal() @ by_diagonal for direction in directions]

    def _eigenvalue_bound(self) -> float:
        """Any positive v bounds the eigenvalues of W by max(links·v / D·v). A few walks tighten that at hubs."""
        walks = np.ones(len(self.diagonal))
        for _ in range(WALK_STEPS):
            walks = 1 + self.links @ walks / self.diagonal
        return (self.links @ walks / (self.diagonal * walks)).max()

    def _quadrature(self) -> Iterator[tuple[float, float]]:
        """Gauss-Legendre in atanh(radius·t), which keeps the poles of the integrand at a distance."""
        yield 0.0, -1.0  # zᵀ·W·z has mean 0, and taking it away removes most of the noise.
        length = np.arctanh(self.radius)
        nodes, masses = np.polynomial.legendre.leggauss(ceil(3 + 2 * length))
        for node, mass in zip((nodes + 1) * length / 2, masses * length / 2, strict=True):
            yield np.tanh(node) / self.radius, mass / np.cosh(node) ** 2 / self.radius

    def _square_root(self) -> sparse.csr_array:
        """B, with a column for each edge and for each output."""
        edges = sparse.triu(self.links, format="coo")
        roots, numbers = np.sqrt(edges.data), np.tile(np.arange(edges.nnz), 2)
        incidence = sparse.csr_array(
            (np.concatenate([roots, -roots]), (np.concatenate(edges.coords), numbers)),
            (len(self.diagonal), edges.nnz),
        )
        excess = sparse.diags_array(np.sqrt(self.diagonal - self.links.sum(axis=1)))
        return sparse.hstack([incidence, excess], format="csr")

    def _resolve(self, sides: np.ndarray, damping: float = 1.0, tolerance: float = TOLERANCE) -> np.ndarray:
        """(I − damping·W)⁻¹·sides."""
        least_eigenvalue = 1 - damping * self.radius
        return conjugate_gradients(damping * self.coupling, sides, tolerance * least_eigenvalue)


def _links(matrix: sparse.csr_array) -> sparse.csr_array:
    """Minus what lies off the diagonal."""
    return sparse.diags_array(matrix.diagonal(), format="csr") - matrix


def _signs(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return generator.integers(2, size=shape, dtype=bool) * 2.0 - 1
