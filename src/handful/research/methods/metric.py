"""Comparisons between every row of one batch of vectors and every row of another."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def cosines(first: Tensor, second: Tensor) -> Tensor:
    """(..., m, d) and (..., n, d) to (..., m, n)."""
    return normalize(first, dim=-1) @ normalize(second, dim=-1).mT


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """(..., m, d) and (..., n, d) to (..., m, n), in at least single precision."""
    with torch.autocast(first.device.type, enabled=False):  # the three terms nearly cancel
        precision = torch.promote_types(first.dtype, torch.float32)
        first, second = first.to(precision), second.to(precision)
        lengths = first.square().sum(-1)[..., None] + second.square().sum(-1)[..., None, :]
        return (lengths - 2 * first @ second.mT).clamp(min=0)
