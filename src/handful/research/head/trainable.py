"""The head's layers as torch parameters."""

import zlib

import torch
from torch.nn import functional

from handful.heads.calibrated.layers import LIMIT, Layers


class TrainableLayers(Layers):
    """Creates each weight when the network first uses it, so that no second list of shapes exists."""

    weights: dict[str, torch.Tensor]

    def __init__(self, weights: dict[str, torch.Tensor], seed: int = 0) -> None:
        super().__init__({name: weight.requires_grad_() for name, weight in weights.items()})
        self.seed = seed

    def linear(self, name: str, inputs: torch.Tensor, width: int, gain: float = 1.0) -> torch.Tensor:
        if f"{name}.weight" not in self.weights:
            generator = torch.Generator().manual_seed(zlib.crc32(name.encode()) + self.seed)
            weight = torch.randn(inputs.shape[-1], width, generator=generator) * 0.7 * gain / inputs.shape[-1] ** 0.5
            self.weights[f"{name}.weight"] = weight.requires_grad_()
            self.weights[f"{name}.bias"] = torch.zeros(width, requires_grad=True)
        return functional.linear(inputs, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def rectify(self, values: torch.Tensor) -> torch.Tensor:
        return values.relu()

    def bound(self, values: torch.Tensor) -> torch.Tensor:
        return functional.hardtanh(values, -LIMIT, LIMIT)
