"""SOAP (Vyas et al. 2024, "SOAP: Improving and Stabilizing Shampoo using Adam")."""

from collections.abc import Mapping

import torch

MOMENTUM = 0.95
MEMORY = 0.99
REFRESH = 30  # steps between two eigendecompositions


class Soap:
    """Adam in the eigenbasis of each matrix's gradient covariance, which suits strongly correlated inputs.

    Its whole state is the flat dictionary `state`, so that a checkpoint is one safetensors file.
    """

    def __init__(self, state: dict[str, torch.Tensor], weight_decay: float = 0.01) -> None:
        self.state = state
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, weights: Mapping[str, torch.Tensor], rate: float) -> None:
        """Move each of the weights that has a gradient, and clear the gradient."""
        for name, weight in weights.items():
            if weight.grad is not None:
                change = self._direction(name, torch.atleast_2d(weight.grad)).reshape(weight.shape)
                weight.mul_(1 - rate * self.weight_decay).sub_(change, alpha=rate)
                weight.grad = None

    def _direction(self, name: str, gradient: torch.Tensor) -> torch.Tensor:
        keys = [f"{name}/{part}" for part in ("steps", "mean", "square", "rows", "columns", "left", "right")]
        if keys[0] not in self.state:
            height, width = gradient.shape
            shapes = [(), (height, width), (height, width), (height, height), (width, width)]
            self.state |= dict(zip(keys, [*map(torch.zeros, shapes), torch.eye(height), torch.eye(width)], strict=True))
        steps, mean, square, rows, columns, left, right = (self.state[key] for key in keys)
        count = int(steps.add_(1))
        mean.lerp_(gradient, 1 - MOMENTUM)
        if gradient.shape[0] == 1:  # a bias takes Adam's own step
            square.lerp_(gradient * gradient, 1 - MEMORY)
            return mean / (square.sqrt() + 1e-8) * ((1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count))
        rows.addmm_(gradient, gradient.T, beta=MEMORY, alpha=1 - MEMORY)
        columns.addmm_(gradient.T, gradient, beta=MEMORY, alpha=1 - MEMORY)
        if count % REFRESH == 0 or count < 5:
            old_left, old_right = left.clone(), right.clone()
            left.copy_(torch.linalg.eigh(rows.double())[1])
            right.copy_(torch.linalg.eigh(columns.double())[1])
            square.copy_((left.T @ old_left).square() @ square @ (old_right.T @ right).square())
        square.lerp_((left.T @ gradient @ right).square_(), 1 - MEMORY)
        scaled = left.T @ mean @ right / (square.sqrt() + 1e-8)
        return left @ scaled @ right.T * ((1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count))
