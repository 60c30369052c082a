"""Data sets of any size: tables drawn from a Gaussian CRF, and graphs from a stochastic block model.

A sample must have the same hash on every machine, so a table's arithmetic is exact or has a fixed order.
"""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy import sparse

from crfbench.data.graphs import make_graph
from crfbench.data.neighbours import on_exact_grid
from crfbench.problem import Graph, Table, as_structure
from crfbench.schema import Input, Schema
from crfbench.spec import Spec, TaskName
from crfbench.support.limits import MAX_NODES, MAX_OUTPUTS, require_memory

_HYBRID_OFFSET = 10.0  # Lifts a hybrid sample's values clear of 0, which means null.


class _RingSample(Spec):
    """z ~ N(μ, Σ) around one linear base predictor, with the outputs on a ring. The ring is the table's structure."""

    rows: int = Field(2000, ge=10, le=100_000_000)
    outputs: int = Field(14, ge=1, le=MAX_OUTPUTS)
    features: int = Field(20, ge=1, le=1_000_000)
    alpha: float = Field(0.2, ge=1e-6, le=1e6, description="Weight of the base predictor")
    beta: float = Field(0.5, ge=0, le=1e6, description="Weight of each edge of the ring")
    signal: float = Field(3.0, ge=0, le=1e6, description="Standard deviation of the base predictor")
    seed: int = Field(0, ge=0)

    def generate(self, name: str) -> Table:
        cells = self.rows * (3 * self.features + 5 * self.outputs) + 3 * self.outputs * self.features
        require_memory(8 * cells, f"Generating {name}")
        generator = np.random.default_rng(self.seed)
        features = generator.standard_normal((self.rows, self.features))
        task, targets = self._draw_targets(features, generator)
        schema = Schema(
            task=task,
            width=self.features,
            inputs=tuple(Input(name=f"x{number}") for number in range(self.features)),
            targets=tuple(f"y{number}" for number in range(self.outputs)),
        )
        return Table(
            name,
            task,
            features,
            targets,
            schema.features,
            schema.targets,
            structure=as_structure(self._ring()),
            schema=schema,
        )

    def _draw_targets(
        self, features: np.ndarray, generator: np.random.Generator
    ) -> tuple[TaskName, np.ndarray]:
        raise NotImplementedError

    def _ring(self) -> sparse.csr_array:
        nodes = np.arange(self.outputs)
        following = (nodes + 1) % self.outputs
        edges = sparse.csr_array((nodes != following, (nodes, following)), (self.outputs, self.outputs))
        return (edges + edges.T).astype(float)

    def _draw_outputs(self, features: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """z, of shape (rows, outputs)."""
        ring = self._ring()
        precision = 2 * (sparse.diags_array(self.alpha + self.beta * ring.sum(axis=1)) - self.beta * ring)
        weights = generator.normal(0, self.signal / np.sqrt(self.features), (self.features, self.outputs))
        base = on_exact_grid(weights.T) @ on_exact_grid(features).T
        noise = generator.standard_normal((self.rows, self.outputs))
        return np.ascontiguousarray(_draw_on_ring(precision, 2 * self.alpha * base, noise.T).T)

    def _draw_logits(self, features: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Each is positive with probability σ(z)."""
        return self._draw_outputs(features, generator) + generator.logistic(size=(self.rows, self.outputs))


class LabelSample(_RingSample):
    """Labels, each of which is 1 with probability σ(z)."""

    def _draw_targets(
        self, features: np.ndarray, generator: np.random.Generator
    ) -> tuple[TaskName, np.ndarray]:
        return "multilabel", (self._draw_logits(features, generator) > 0).astype(float)


class TargetSample(_RingSample):
    """Real targets, which are z itself."""

    def _draw_targets(
        self, features: np.ndarray, generator: np.random.Generator
    ) -> tuple[TaskName, np.ndarray]:
        return "regression", self._draw_outputs(features, generator)


class HybridSample(_RingSample):
    """Real targets, of which a second Gaussian CRF makes some null."""

    outputs: int = Field(6, ge=1, le=MAX_OUTPUTS)
    nulls: float = Field(0.25, ge=0, lt=1, description="Share of the targets that are null")
    null_signal: float = Field(10.0, ge=0, le=1e6, description="`signal` of the field that picks the nulls")

    def _draw_targets(
        self, features: np.ndarray, generator: np.random.Generator
    ) -> tuple[TaskName, np.ndarray]:
        values = _HYBRID_OFFSET + self._draw_outputs(features, generator)
        null_model = self.model_copy(update={"signal": self.null_signal})
        logits = null_model._draw_logits(features, generator)
        return "hybrid", np.where(logits < np.quantile(logits, self.nulls), 0.0, values)


def _draw_on_ring(precision: sparse.csr_array, linear: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Draws from N(Q⁻¹·b, Q⁻¹), as U⁻ᵀ·(U⁻¹·b + noise) with U·Uᵀ = Q. Each array is (outputs, rows)."""
    diagonal, to_previous, to_first = _factor_ring(precision)
    values = linear.copy()
    for i in reversed(range(1, len(values))):
        values[i] /= diagonal[i]
        values[i - 1] -= to_previous[i] * values[i]
        values[0] -= to_first[i] * values[i]
    values[0] /= diagonal[0]
    values += noise
    values[0] /= diagonal[0]
    for i in range(1, len(values)):
        values[i] = (values[i] - to_previous[i] * values[i - 1] - to_first[i] * values[0]) / diagonal[i]
    return values


def _factor_ring(precision: sparse.csr_array) -> tuple[list[float], list[float], list[float]]:
    """The upper triangular U with U·Uᵀ = Q, by Cholesky's method from the last output to the first.

    Its column i holds only U[i, i], U[i − 1, i] and U[0, i]. For i = 1 the last two are one, kept as the last.
    """
    diagonal = precision.diagonal().tolist()
    to_previous = [0.0, 0.0, *precision.diagonal(1)[1:].tolist()]
    to_first = precision[[0]].toarray()[0].tolist()
    for i in reversed(range(1, len(diagonal))):
        diagonal[i] = math.sqrt(diagonal[i])
        to_previous[i] /= diagonal[i]
        to_first[i] /= diagonal[i]
        diagonal[i - 1] -= to_previous[i] * to_previous[i]
        diagonal[0] -= to_first[i] * to_first[i]
        to_first[i - 1] -= to_previous[i] * to_first[i]
    diagonal[0] = math.sqrt(diagonal[0])
    return diagonal, to_previous, to_first


class BlockModel(Spec):
    """Classes of equal size, whose features are Gaussian around a mean for each class."""

    nodes: int = Field(2000, ge=10, le=MAX_NODES)
    degree: float = Field(10, ge=0, description="Mean degree, before repeated edges are merged")
    features: int = Field(32, ge=1)
    classes: int = Field(5, ge=2)
    homophily: float = Field(0.7, ge=0, le=1, description="Share of edges that stay within a class")
    signal: float = Field(1.0, ge=0, description="Length of a class's mean; the noise has variance 1")
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fits_the_nodes(self) -> Self:
        if self.nodes < 3 * self.classes or self.degree >= self.nodes:
            raise ValueError("nodes must be more than degree, and at least three times classes")
        return self

    def generate(self, name: str) -> Graph:
        require_memory(self.nodes * (4 * self.features + 30 * self.degree + 50), f"Generating {name}")
        generator = np.random.default_rng(self.seed)
        labels = np.arange(self.nodes) % self.classes
        edges = self._edges(labels, generator)
        return make_graph(name, self._features(generator), edges, labels)

    def _edges(self, labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        count = round(self.nodes * self.degree / 2)
        source = generator.integers(self.nodes, size=count, dtype=np.int32)
        changes_class = generator.random(count) >= self.homophily
        shift = generator.integers(1, self.classes, count, dtype=np.int32)
        target_class = (source + changes_class * shift) % self.classes
        class_sizes = np.bincount(labels).astype(np.int32)
        member = generator.integers(class_sizes[target_class], dtype=np.int32)
        return np.stack([source, target_class + self.classes * member])

    def _features(self, generator: np.random.Generator) -> np.ndarray:
        means = generator.standard_normal((self.classes, self.features), dtype=np.float32)
        means *= self.signal / np.linalg.norm(means, axis=1, keepdims=True)
        features = generator.standard_normal((self.nodes, self.features), dtype=np.float32)
        for label, mean in enumerate(means):
            features[label :: self.classes] += mean
        return features
