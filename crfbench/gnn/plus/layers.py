"""The two layers of crf-plus."""

import torch
from torch import Tensor, nn

from crfbench.gnn.crf import CRFLayer
from crfbench.gnn.features import Features
from crfbench.gnn.field import ReceptiveField
from crfbench.gnn.layers import Linear, spread
from crfbench.gnn.plus.designs import Design
from crfbench.gnn.sparse import aggregate, dropout, mean_field, product
from crfbench.settings.networks import PlusSettings


class Centred(Linear):
    """(dropout(X) − mean)·W + b, which leaves a sparse X sparse. With `convolve` it is a GCN's layer."""

    def __init__(self, inputs: int, design: Design, settings: PlusSettings) -> None:
        super().__init__(inputs, settings.hidden, settings.dropout)
        self.hops = int(design.convolve)
        self.mean = nn.Buffer(torch.zeros(1, inputs))

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        z = self.project(x).sub_(product(self.mean, self.weight))
        return spread(field.normalised(depth), z, self.bias) if self.hops else z.add_(self.bias)


class OutputField(Linear):
    """The logits H + b. From H = B = dropout(X)·W, it repeats the mean-field step of a CRF:

        energy = α·Σ_i ‖H_i − B_i‖²  +  β·Σ_edges g_ij·‖H_i/√d_i − H_j/√d_j‖²
        H ← (α·B + β·Â·H) / (α + β),    Â = D^-½ g D^-½,    α / (α + β) = teleport

    g is 1 on edges and self-loops, or the edge's weight. A learned similarity multiplies it, with a mean
    of 1 at each node. With a compatibility matrix M, each step sends H·M in place of H.
    """

    def __init__(self, classes: int, design: Design, settings: PlusSettings) -> None:
        super().__init__(settings.hidden, classes, settings.dropout)
        self.hops, self.design, self.symmetric = design.iterations, design, settings.symmetric
        self.crf = CRFLayer(classes, settings.similarity, learn_weights=False)
        self.turn = nn.Parameter(torch.zeros(classes, classes)) if design.compatibility else None  # M − I
        self.sharpness = nn.Buffer(torch.ones(()))

    def forward(self, x: Tensor | Features, field: ReceptiveField, depth: int) -> Tensor:
        own = self.project(x)
        logits = (self._smoothed(own, field, depth) if self.hops else own) + self.bias
        return logits if self.training else self.sharpness * logits

    def _smoothed(self, own: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        steps = [field.looped(depth + left).pattern for left in reversed(range(self.hops))]
        weights, gate = self._weights(own, field, depth + self.hops - 1), 1 - self.design.teleport
        if self.training and self.design.node_dropout:
            own = own * dropout(own.new_ones(len(own), 1), self.design.node_dropout, True)
        if self.turn is None:
            return mean_field(steps, weights, own.new_full((steps[0].rows, 1), gate), own)
        h = own
        for step in steps:
            h = own[: step.rows].lerp(aggregate(step, weights[: step.edges], h + product(h, self.turn)), gate)
        return h

    def _weights(self, own: Tensor, field: ReceptiveField, depth: int) -> Tensor:
        edges = field.normalised(depth) if self.symmetric else field.averaging(depth)
        if self.crf.similarity != "uniform":
            pattern = edges.pattern
            edges = edges.times(self.crf.shares(own, pattern) * pattern.degrees[pattern.targets, None])
        return edges.entries
