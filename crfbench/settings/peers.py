"""Settings of the methods that the CRF networks are compared with."""

from typing import Annotated, Literal

from pydantic import Field

from crfbench.settings import Choice, Range, Settings
from crfbench.settings.networks import FeedForwardSettings, LayeredSettings, NetworkSettings, NetworkSize

FeatureScaling = Annotated[
    Literal["auto", "l1", "l2", "standard", "none"], NetworkSettings.model_fields["scaling"]
]


class PropagationSettings(Settings):
    class_mass: Annotated[bool, Choice((False, True))] = Field(
        True, description="Rescale each class's total score to its share of the training nodes"
    )


class ManifoldSettings(Settings):
    ambient: Annotated[float, Range(1e-6, 1, log=True)] = Field(
        1e-5, gt=0, description="L2 penalty on the weights"
    )
    intrinsic: Annotated[float, Range(1e-2, 100, log=True)] = Field(
        3.0, ge=0, description="Penalty on the mean squared difference across an edge"
    )
    scaling: FeatureScaling = "auto"


class IterativeSettings(Settings):
    iterations: int = Field(10, ge=1, le=1000, description="Most passes over the unlabelled nodes")
    links: Annotated[Literal["count", "proportion"], Choice(("count", "proportion"))] = Field(
        "count", description="How the neighbours' classes are summarised"
    )
    penalty: Annotated[float, Range(1e-4, 10, log=True)] = Field(
        0.01, gt=0, description="L2 penalty of the regression on features, against its summed loss"
    )
    link_penalty: Annotated[float, Range(0.1, 100, log=True)] = Field(
        3.0, gt=0, description="The same for the regression on neighbours' classes"
    )
    scaling: FeatureScaling = "l2"


class WalkSettings(Settings):
    dimensions: int = Field(64, ge=1, le=1024, description="Length of a node's embedding")
    walks: int = Field(10, ge=1, le=10_000, description="Random walks from each node")
    length: int = Field(20, ge=2, le=1000, description="Nodes in a walk")
    window: Annotated[int, Choice((3, 5, 10))] = Field(
        10, ge=1, le=100, description="Most steps between a node and its context"
    )
    negatives: int = Field(2, ge=1, le=100, description="Random nodes set against each context")
    embedding_lr: Annotated[float, Range(5e-3, 0.1, log=True)] = Field(
        0.025, gt=0, le=1, description="Starting learning rate of the embeddings, which falls to 0"
    )


class DeepWalkSettings(WalkSettings):
    penalty: Annotated[float, Range(1e-2, 100, log=True)] = Field(
        10.0, gt=0, description="L2 penalty of the logistic regression, against its summed loss"
    )


class PlanetoidSettings(WalkSettings, NetworkSettings):
    label_pairs: Annotated[int, Choice((0, 20, 100))] = Field(
        20, ge=0, le=100_000, description="Contexts of its own class drawn for a training node, on average"
    )
    hidden: int = Field(64, ge=1, le=8192, description="Width of the layer on each of the two inputs")
    dropout: Annotated[float, Range(0.0, 0.8)] = Field(
        0.5, ge=0, lt=1, description="Share of each layer's inputs dropped"
    )

    def network_size(self) -> NetworkSize:
        return NetworkSize(hidden=self.hidden, embedding=self.dimensions)


class SemiEmbeddingSettings(FeedForwardSettings):
    strength: Annotated[float, Range(1e-2, 10, log=True)] = Field(
        1.0, ge=0, description="Weight of the embedding loss"
    )
    margin: Annotated[float, Range(0.5, 8, log=True)] = Field(
        2.0, ge=0, description="Distance up to which random pairs are pushed apart"
    )
    pairs: int = Field(256, ge=1, le=1_000_000, description="Edges, and random pairs, drawn for each step")


class ChebyshevSettings(LayeredSettings):
    order: Annotated[int, Choice((1, 2, 3))] = Field(
        2, ge=1, le=100, description="Degree of the polynomial, K: the hops that a layer takes"
    )


class MixtureSettings(LayeredSettings):
    kernels: Annotated[int, Choice((1, 3, 5))] = Field(1, ge=1, le=256, description="Gaussians of a layer")
    coordinates: int = Field(2, ge=1, le=256, description="Learned pseudo-coordinates of an edge, r")


class InitialResidualSettings(LayeredSettings):
    layers: int = Field(16, ge=1, le=256, description="Graph convolutions between the two linear layers")
    teleport: Annotated[float, Range(0.05, 0.5)] = Field(
        0.1,
        ge=0,
        le=1,
        description="Share of the first layer's output that each convolution adds back, alpha",
    )
    theta: float = Field(
        0.5, gt=0, description="Weight of a convolution's matrix against the identity, lambda"
    )
    mixing_decay: float = Field(0.01, ge=0, description="L2 penalty on the convolutions' matrices")
