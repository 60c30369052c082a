"""A user's torch module as a model, trained by the shared loop."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from crfbench.errors import FitError
from crfbench.gnn.model import TrainedModule
from crfbench.gnn.network import NodeClassifier
from crfbench.gnn.whole_graph import WholeGraph
from crfbench.plugins import loading as plugins
from crfbench.plugins.entries import keywords_of
from crfbench.problem import Matrix
from crfbench.settings.networks import NetworkSettings


class PluginNetwork(TrainedModule):
    """`Net(in_channels, out_channels, **settings)`, whose `forward(x, edge_index)` gives every node's logits."""

    def __init__(self, settings: NetworkSettings, name: str) -> None:
        super().__init__(settings)
        self.module = plugins.class_of(name)

    def new_network(self, in_channels: int, classes: int) -> NodeClassifier:
        keywords = {key: getattr(self.settings, key) for key in keywords_of(self.module)}
        return _OnWholeGraph(self.module(in_channels, classes, **keywords), classes)

    def predictor(self) -> NodeClassifier:
        """A new module each time, since layers such as `GCNConv(cached=True)` remember their first graph."""
        fresh = self.new_network(self.scaling.columns, self.classes).to(self.runtime.device)
        fresh.load_state_dict(self.network.state_dict())
        return fresh


class _OnWholeGraph(NodeClassifier):
    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module = module
        self.classes = classes
        self.device_marker = nn.Buffer(torch.empty(0), persistent=False)  # It moves with the module.

    def prepare(self, features: Matrix, adjacency: sparse.csr_array, nodes: np.ndarray) -> WholeGraph:
        graph = WholeGraph.of(features, adjacency, nodes, torch.strided, self.device_marker.device)
        if any(nn.parameter.is_lazy(parameter) for parameter in self.parameters()):
            self(graph)  # The first pass gives them their shapes.
        return graph

    def forward(self, graph: WholeGraph) -> Tensor:
        logits = self.module(graph.x, graph.edge_index)
        expected = (len(graph.x), self.classes)
        found = getattr(logits, "shape", None)
        if found != expected:
            raise FitError(
                f"forward(x, edge_index) must return logits of shape {expected}, not {found or type(logits)}."
            )
        return logits[graph.nodes]
