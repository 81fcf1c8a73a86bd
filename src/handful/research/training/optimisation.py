"""A stage's optimiser, and its learning rate as a function of progress alone."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from handful.errors import InputError
from handful.research.recipe import Stage

WEAKEST_DIRECTION = 1e-6  # of the strongest one's square; below it a direction is rounding error, and stays small


class Muon(torch.optim.SGD):
    """Muon (Jordan et al., 2024) for kernels, and SGD for the rest: a short training gets further than by SGD alone.

    It moves a kernel equally far in every direction of its momentum, by the learning rate times its own length.

    A batch norm follows each kernel, so its length means nothing. It is kept as it is, in place of a weight decay.
    `torch.optim.Muon` takes only matrices, and works in bfloat16, which many processors only emulate.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.ndim == 4 and kernel.grad is not None:
                    self._turn(kernel, kernel.grad, group["lr"], group["momentum"])
                    kernel.grad = None  # so that SGD passes over it
        super().step()

    def _turn(self, kernel: Tensor, gradient: Tensor, rate: float, momentum: float) -> None:
        velocity = self.state[kernel].setdefault("momentum_buffer", torch.zeros_like(kernel))
        velocity.mul_(momentum).add_(gradient)
        direction = orthogonalised(gradient.add(velocity, alpha=momentum).flatten(1)).view(kernel.shape)
        length = kernel.norm()
        kernel.sub_(direction, alpha=float(rate * length / min(kernel.flatten(1).shape) ** 0.5))
        kernel.mul_(length / kernel.norm())


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value set to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    squares, directions = torch.linalg.eigh(matrix @ matrix.T)
    floor = (WEAKEST_DIRECTION * squares[-1]).clamp(min=torch.finfo(matrix.dtype).tiny)
    return (directions * squares.clamp(min=floor).rsqrt()) @ directions.T @ matrix


SOAP_MOMENTUM = 0.95
SOAP_MEMORY = 0.99
SOAP_REFRESH = 30  # steps between two eigendecompositions


class Soap(torch.optim.Optimizer):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariance.

    It suits small networks with strongly correlated inputs.
    """

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                soap_step(weight, self.state[weight], group["lr"], group["weight_decay"])


def soap_step(weight: Tensor, state: dict[str, Tensor], rate: float, weight_decay: float, prefix: str = "") -> None:
    """Move the weight if it has a gradient. What is remembered of it is in `state`, under keys with this prefix."""
    if weight.grad is not None:
        direction = _soap_direction(torch.atleast_2d(weight.grad).flatten(1), state, prefix)
        weight.mul_(1 - rate * weight_decay).sub_(direction.reshape(weight.shape), alpha=rate)


def _soap_direction(gradient: Tensor, state: dict[str, Tensor], prefix: str) -> Tensor:
    keys = [f"{prefix}{part}" for part in ("steps", "mean", "square", "rows", "columns", "left", "right")]
    if keys[0] not in state:
        height, width = gradient.shape
        shapes = [(), (height, width), (height, width), (height, height), (width, width)]
        fresh = [*map(torch.zeros, shapes), torch.eye(height), torch.eye(width)]
        state |= {key: value.to(gradient) for key, value in zip(keys, fresh, strict=True)}
    steps, mean, square, rows, columns, left, right = (state[key] for key in keys)
    count = int(steps.add_(1))
    mean.lerp_(gradient, 1 - SOAP_MOMENTUM)
    if gradient.shape[0] == 1:  # a bias takes Adam's own step
        square.lerp_(gradient * gradient, 1 - SOAP_MEMORY)
        return mean / (square.sqrt() + 1e-8) * ((1 - SOAP_MEMORY**count) ** 0.5 / (1 - SOAP_MOMENTUM**count))
    rows.addmm_(gradient, gradient.T, beta=SOAP_MEMORY, alpha=1 - SOAP_MEMORY)
    columns.addmm_(gradient.T, gradient, beta=SOAP_MEMORY, alpha=1 - SOAP_MEMORY)
    if count % SOAP_REFRESH == 0 or count < 5:
        old_left, old_right = left.clone(), right.clone()
        left.copy_(torch.linalg.eigh(rows.double())[1])
        right.copy_(torch.linalg.eigh(columns.double())[1])
        square.copy_((left.T @ old_left).square() @ square @ (old_right.T @ right).square())
    square.lerp_((left.T @ gradient @ right).square_(), 1 - SOAP_MEMORY)
    scaled = left.T @ mean @ right / (square.sqrt() + 1e-8)
    return left @ scaled @ right.T * ((1 - SOAP_MEMORY**count) ** 0.5 / (1 - SOAP_MOMENTUM**count))


ONE_CYCLE_WARM_UP = 0.15


def rate_factor(stage: Stage, progress: float) -> float:
    """The share of the peak learning rate at this share of the stage."""
    one_cycle = stage.schedule == "one_cycle"
    warm_up = ONE_CYCLE_WARM_UP * one_cycle if stage.warm_up is None else stage.warm_up
    if progress < warm_up:
        return 0.04 + 0.96 * progress / warm_up
    if one_cycle:
        return (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2
    return stage.decay ** sum(progress >= milestone for milestone in stage.milestones)


def frozen_modules(method: nn.Module, stage: Stage) -> list[nn.Module]:
    """The submodules that this stage leaves as they are, batch statistics included."""
    factors = stage.rate_factors | ({"encoder": 0.0} if stage.cached else {})
    modules = dict(method.named_modules())
    for name in factors:
        if name not in modules:
            children = ", ".join(child for child, _ in method.named_children())
            raise InputError(f"rate_factors names {name!r}, which the method lacks: it has {children}.")
    return [modules[name] for name, factor in factors.items() if factor == 0]


def build_optimizer(method: nn.Module, stage: Stage) -> torch.optim.Optimizer:
    """Freeze what the stage freezes and optimise the rest. Each group keeps its top rate under "peak"."""
    method.requires_grad_(True)
    for module in frozen_modules(method, stage):
        module.requires_grad_(False)
    by_factor = defaultdict(list)
    for name, parameter in method.named_parameters():
        owner = max((owner for owner in stage.rate_factors if name.startswith(f"{owner}.")), key=len, default="")
        if parameter.requires_grad:
            by_factor[stage.rate_factors.get(owner, 1.0)].append(parameter)
    if not by_factor:
        raise InputError(f"Stage {stage.name!r} has nothing to train: remove it, or unfreeze a part of the method.")
    groups = [{"params": group, "peak": stage.learning_rate * factor} for factor, group in by_factor.items()]
    if stage.optimizer in ("sgd", "muon"):
        descent = torch.optim.SGD if stage.optimizer == "sgd" else Muon
        return descent(groups, momentum=stage.momentum, nesterov=stage.momentum > 0, weight_decay=stage.weight_decay)
    if stage.optimizer == "soap":
        return Soap(groups, stage.weight_decay)
    kind = torch.optim.Adam if stage.optimizer == "adam" else torch.optim.AdamW
    return kind(groups, weight_decay=stage.weight_decay)
