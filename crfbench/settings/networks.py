"""Settings of the graph networks. The registry gives each model its own defaults."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from crfbench.errors import UserError
from crfbench.settings import Choice, Range, Settings

Auto = Literal["auto"]


@dataclass(frozen=True)
class NetworkSize:
    """What decides how much memory a network needs.

    Attributes:
        iterations: the passes over the edges beside those of its layers.
        embedding: the values that it learns for each node.
    """

    hidden: int = 0
    heads: int = 1
    layers: int = 2
    iterations: int = 0
    embedding: int = 0
    batch_size: int = 0
    fanout: int = 0


class NetworkSettings(Settings):
    warm_up = {"epochs": 3}

    epochs: int = Field(400, ge=1, le=1_000_000, description="Most training steps")
    patience: int = Field(
        100, ge=0, description="Epochs without a better validation loss before stopping; 0 keeps the last"
    )
    lr: Annotated[float, Range(1e-3, 5e-2, log=True)] = Field(0.01, gt=0, description="Adam's learning rate")
    weight_decay: Annotated[float, Range(1e-6, 5e-3, log=True)] = Field(
        5e-4, ge=0, description="L2 penalty on the layers' matrices"
    )
    decayed: Literal["all", "first"] = Field("all", description="The layers whose matrices decay")
    class_weight: Literal["none", "balanced"] = Field("none", description="Weights of classes in the loss")
    scaling: Literal["auto", "l1", "l2", "standard", "none"] = Field(
        "auto", description="Scale rows to unit sum or length, or standardise columns; auto suits the data"
    )

    def network_size(self) -> NetworkSize:
        return NetworkSize()


class FeedForwardSettings(NetworkSettings):
    hidden: Annotated[int, Choice((8, 16, 32, 64))] = Field(
        16, ge=1, le=8192, description="Width of a hidden layer, or of each attention head"
    )
    layers: int = Field(2, ge=1, le=256, description="Number of layers, the output layer included")
    dropout: Annotated[float, Range(0.0, 0.8)] = Field(
        0.5, ge=0, lt=1, description="Share of each layer's inputs, and of attention weights, dropped"
    )

    def network_size(self) -> NetworkSize:
        return replace(super().network_size(), hidden=self.hidden, layers=self.layers)


class LayeredSettings(FeedForwardSettings):
    batch_size: int = Field(0, ge=0, description="Training nodes drawn for each step; 0 takes all, unsampled")
    fanout: int = Field(
        5, ge=1, le=1_000_000, description="With batch_size, the most neighbours drawn for each node"
    )

    def network_size(self) -> NetworkSize:
        return replace(super().network_size(), batch_size=self.batch_size, fanout=self.fanout)

    def require_engine(self, engine: str, model: str) -> None:
        if self.batch_size and engine != "native":
            raise UserError(f"{model} takes batch_size only on the native engine, not on {engine}.")


class AttentionSettings(LayeredSettings):
    heads: int = Field(8, ge=1, le=256, description="Attention heads of a hidden layer, concatenated")
    output_heads: int = Field(1, ge=1, le=256, description="Attention heads of the last layer, averaged")

    def network_size(self) -> NetworkSize:
        return replace(super().network_size(), heads=self.heads)


class PageRankSettings(LayeredSettings):
    iterations: int = Field(10, ge=0, le=1000, description="Propagation steps")
    teleport: Annotated[float, Range(0.05, 0.5)] = Field(
        0.1, ge=0, le=1, description="Share of a node's own prediction kept at each step"
    )

    def network_size(self) -> NetworkSize:
        return replace(super().network_size(), iterations=self.iterations)


class CRFSettings(LayeredSettings):
    layers: int = Field(2, ge=2, le=256, description="Number of layers, the output layer included")
    iterations: int = Field(2, ge=0, le=1000, description="Mean-field steps, K")
    alpha: float = Field(1.0, gt=0, description="Starting weight of a node's own features")
    beta: Annotated[float, Range(0.05, 20, log=True)] = Field(
        1.0, gt=0, description="Starting weight of its neighbours"
    )
    learn_weights: bool = Field(True, description="Learn alpha and beta")
    self_loops: bool = Field(True, description="Count a node among its own neighbours")
    residual: bool = Field(False, description="Add the CRF layer's input to its output")

    def network_size(self) -> NetworkSize:
        return replace(super().network_size(), iterations=self.iterations)


class GaussianCRFSettings(CRFSettings):
    sigma: float = Field(1.0, gt=0, description="Starting width of the Gaussian similarity")


class NeuralCRFSettings(CRFSettings):
    similarity_decay: Annotated[float, Range(5e-4, 0.5, log=True)] = Field(
        5e-2, ge=0, description="L2 penalty on the similarity's two matrices"
    )


class GaussianAttentionSettings(GaussianCRFSettings, AttentionSettings):
    pass


class NeuralAttentionSettings(NeuralCRFSettings, AttentionSettings):
    pass


class PlusSettings(NetworkSettings):
    """Each setting that is `auto` follows the design that does best on the validation nodes."""

    hidden: Annotated[int, Choice((16, 32, 64))] = Field(
        32, ge=1, le=8192, description="Width of the hidden layer"
    )
    dropout: Annotated[float, Range(0.0, 0.8)] = Field(
        0.55, ge=0, lt=1, description="Share of each layer's inputs dropped"
    )
    iterations: Annotated[int, Field(ge=0, le=1000)] | Auto = Field("auto", description="Mean-field steps")
    teleport: Annotated[float, Field(ge=0, le=1)] | Auto = Field(
        "auto", description="Share of a node's own output kept at each step: alpha / (alpha + beta)"
    )
    convolve: bool | Auto = Field("auto", description="Make the hidden layer a graph convolution")
    compatibility: bool | Auto = Field("auto", description="Learn how each class bears on a neighbour's")
    node_dropout: Annotated[float, Field(ge=0, lt=1)] | Auto = Field(
        "auto", description="Share of nodes whose own outputs are dropped before the steps"
    )
    consistency: Annotated[float, Field(ge=0)] | Auto = Field(
        "auto", description="Weight of the loss that holds every node to its own sharpened prediction"
    )
    temperature: Annotated[float, Field(ge=1e-3)] | Auto = Field(
        "auto", description="The lower it is, the more that prediction is sharpened"
    )
    balance: Annotated[float, Field(ge=0, le=1)] | Auto = Field(
        "auto", description="How far that prediction is evened out between the classes"
    )
    symmetric: bool = Field(
        True, description="Weigh an edge by the degrees at both ends, not the target's alone"
    )
    similarity: Literal["uniform", "gaussian", "nn"] = Field("uniform", description="g, from the outputs")
    similarity_decay: float = Field(5e-2, ge=0, description="L2 penalty on the nn similarity's two matrices")

    def network_size(self) -> NetworkSize:
        return NetworkSize(hidden=self.hidden, iterations=0 if self.iterations == "auto" else self.iterations)
