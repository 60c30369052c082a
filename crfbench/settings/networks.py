"""Settings of the graph networks. The registry gives each model its own defaults."""

from typing import Annotated, Literal

from pydantic import Field

from crfbench.settings import Choice, Range, Settings

Auto = Literal["auto"]


class NetworkSettings(Settings):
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


class FeedForwardSettings(NetworkSettings):
    hidden: Annotated[int, Choice((8, 16, 32, 64))] = Field(
        16, ge=1, le=8192, description="Width of a hidden layer, or of each attention head"
    )
    layers: int = Field(2, ge=1, le=256, description="Number of layers, the output layer included")
    dropout: Annotated[float, Range(0.0, 0.8)] = Field(
        0.5, ge=0, lt=1, description="Share of each layer's inputs, and of attention weights, dropped"
    )


class LayeredSettings(FeedForwardSettings):
    batch_size: int = Field(0, ge=0, description="Training nodes drawn for each step; 0 takes all, unsampled")
    fanout: int = Field(
        5, ge=1, le=1_000_000, description="With batch_size, the most neighbours drawn for each node"
    )


class AttentionSettings(LayeredSettings):
    heads: int = Field(8, ge=1, le=256, description="Attention heads of a hidden layer, concatenated")
    output_heads: int = Field(1, ge=1, le=256, description="Attention heads of the last layer, averaged")


class PageRankSettings(LayeredSettings):
    iterations: int = Field(10, ge=0, le=1000, description="Propagation steps")
    teleport: Annotated[float, Range(0.05, 0.5)] = Field(
        0.1, ge=0, le=1, description="Share of a node's own prediction kept at each step"
    )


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
