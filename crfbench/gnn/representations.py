"""What a trained network makes of each node, at the layers worth looking at."""

import numpy as np
import torch

from crfbench.gnn.layers import Activation, Smoothing
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import Network
from crfbench.problem import Graph


@torch.no_grad()
def representations(model: TrainedModule, graph: Graph) -> dict[str, np.ndarray]:
    """The first hidden layer, before and after its CRF layer if it has one, and the last layer."""
    network = model.predictor().eval()
    batch = network.prepare(*model.inputs(graph), np.arange(len(graph.labels)))
    if not isinstance(network, Network):
        return {"last layer": network(batch).numpy()}
    found: dict[str, torch.Tensor] = {}
    for layer, _, before, after in network.trace(batch):
        if isinstance(layer, Activation) and not found:
            found = {"hidden layer": after}
        elif isinstance(layer, Smoothing) and "hidden layer" in found:
            found = {"CRF input": before, "CRF output": after}
    return {name: values.numpy() for name, values in (found | {"last layer": after}).items()}
