"""Random graphs of any size from a stochastic block model."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from crfbench.data.graphs import make_graph
from crfbench.limits import MAX_NODES, require_memory
from crfbench.problem import Graph
from crfbench.spec import Spec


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
        leaves = generator.random(count) >= self.homophily
        shift = generator.integers(1, self.classes, count, dtype=np.int32)
        target_class = (source + leaves * shift) % self.classes
        member = generator.integers(np.bincount(labels).astype(np.int32)[target_class], dtype=np.int32)
        return np.stack([source, target_class + self.classes * member])

    def _features(self, generator: np.random.Generator) -> np.ndarray:
        means = generator.standard_normal((self.classes, self.features), dtype=np.float32)
        means *= self.signal / np.linalg.norm(means, axis=1, keepdims=True)
        features = generator.standard_normal((self.nodes, self.features), dtype=np.float32)
        for label, mean in enumerate(means):
            features[label :: self.classes] += mean
        return features
