"""What crf-plus adds to the training loss, and how it scores the validation nodes."""

import torch
from torch import Tensor
from torch.nn import functional

_WARM_UP_EPOCHS = 100
_NUDGE = 1.1
_SHARPNESS = (0.1, 10.0)
_LEAST_SHARE = 1e-12


class Teacher:
    """The consistency loss: a pass with dropout should give the sharpened prediction of the last pass without.

    Sharpening feeds the classes that are already large, until some vanish. So each class's probabilities
    are first divided by its share of all nodes, to the power `balance`.

    Arrays here are (classes, nodes), since torch's softmax is several times as fast that way round.
    """

    def __init__(self, weight: float, temperature: float, balance: float) -> None:
        self.weight, self.temperature, self.balance, self.lessons = weight, temperature, balance, 0

    def watch(self, logits: Tensor) -> None:
        if self.weight:
            scores = logits.T.contiguous()
            shares = scores.softmax(0).mean(1, keepdim=True).clamp_min(_LEAST_SHARE)
            self.target = ((scores - self.balance * shares.log()) / self.temperature).softmax(0)
            self.lessons += 1

    def loss(self, logits: Tensor) -> Tensor | float:
        if not self.lessons:
            return 0.0
        gaps = functional.mse_loss(logits.T.softmax(0), self.target, reduction="sum")
        return self.weight * min(1, self.lessons / _WARM_UP_EPOCHS) / len(logits) * gaps


def recalibrate(sharpness: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The least Brier score with the logits' factor as it is, or a nudge either way, which `sharpness` takes.

    Stopping on it judges what the network knows, and not how boldly it says so. The log loss would stop
    before the consistency loss has done its work, at the first few mistakes that it makes bold.

    With no mistake on n nodes the factor would grow without end. So it falls whenever the mean confidence
    passes (n + 1) / (n + 2), which is all that they can vouch for.

    Args:
        weights: of the nodes, summing to 1.
    """
    factors = (sharpness * logits.new_tensor([1, _NUDGE, 1 / _NUDGE])).clamp(*_SHARPNESS)
    probabilities = (factors[:, None, None] * logits.T).softmax(1)
    gaps = probabilities - functional.one_hot(labels, logits.shape[1]).T
    scores = gaps.square().sum(1) @ weights
    too_bold = probabilities.amax(1).mean(1) > (len(labels) + 1) / (len(labels) + 2)
    place = -1 if too_bold[-1] else scores.masked_fill(too_bold, torch.inf).argmin()
    sharpness.copy_(factors[place])
    return scores[place]
