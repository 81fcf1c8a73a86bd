"""What training the networks of `handful.heads.calibrated` takes: weights that torch can change, and the losses.

Shapes: T tasks, E examples, Q queries, C classes.
"""

import zlib

import torch
from torch import Tensor
from torch.nn import functional

from handful.heads.calibrated.layers import LIMIT, Layers

ROUND_WEIGHTS = (0.1, 0.1, 0.2, 1.0)
BLOCK_WEIGHTS = (0.1, 0.1, 1.0)


class TrainableLayers(Layers):
    """Creates each weight when the network first uses it, so that no second list of shapes exists."""

    weights: dict[str, Tensor]

    def __init__(self, weights: dict[str, Tensor], seed: int = 0) -> None:
        super().__init__(weights)
        self.seed = seed

    def linear(self, name: str, inputs: Tensor, width: int, gain: float = 1.0) -> Tensor:
        if f"{name}.weight" not in self.weights:
            generator = torch.Generator().manual_seed(zlib.crc32(name.encode()) + self.seed)
            weight = torch.randn(inputs.shape[-1], width, generator=generator) * 0.7 * gain / inputs.shape[-1] ** 0.5
            self.weights[f"{name}.weight"] = weight.requires_grad_()
            self.weights[f"{name}.bias"] = torch.zeros(width, requires_grad=True)
        return functional.linear(inputs, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def rectify(self, values: Tensor) -> Tensor:
        return values.relu()

    def bound(self, values: Tensor) -> Tensor:
        return functional.hardtanh(values, -LIMIT, LIMIT)


def rounds_loss(rounds: list[Tensor], truth: Tensor, confirmed: Tensor) -> Tensor:
    """Cross-entropy of the audit's logits (T, E, C + 1) in each round, over the examples that are open to doubt."""
    open_to_doubt = 1 - confirmed[..., 0]
    losses = [functional.cross_entropy(logits.mT, truth, reduction="none") * open_to_doubt for logits in rounds]
    return torch.stack([loss.mean() for loss in losses]) @ confirmed.new_tensor(ROUND_WEIGHTS)


def last_beliefs(rounds: list[Tensor], given: Tensor, confirmed: Tensor) -> Tensor:
    """(T, E, C) what the audit concludes, without a gradient. A confirmed example keeps its label."""
    return torch.lerp(rounds[-1].detach().softmax(-1)[..., :-1], given, confirmed)


def answers_loss(blocks: list[Tensor], unknown: Tensor, answers: Tensor) -> Tensor:
    """Cross-entropy of the class and of "unknown", and a loss on the order of each task's unknown scores.

    Args:
        blocks: The scorer's class logits (T, Q, C) in each block.
        unknown: (T, Q) its logits of "unknown".
        answers: (T, known queries) the classes of the first queries. The rest are unknown.
    """
    count = answers.shape[1]
    naming = torch.stack([functional.cross_entropy(logits[:, :count].mT, answers) for logits in blocks])
    known, others = unknown[:, :count], unknown[:, count:]
    rejecting = (functional.softplus(known).mean() + functional.softplus(-others).mean()) / 2
    ranking = functional.softplus(known[:, :, None] - others[:, None, :]).mean()
    return naming @ unknown.new_tensor(BLOCK_WEIGHTS) + rejecting + 2 * ranking
