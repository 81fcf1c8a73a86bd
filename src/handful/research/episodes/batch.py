"""A batch of episodes, whose items are image numbers, images or features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

OUTSIDE = -1
"""The label of an image that belongs to none of its episode's classes."""


@dataclass(frozen=True)
class Episodes:
    """Episodes of one shape. A support's given label is its position on the `way` axis.

    Attributes:
        support: (episodes, way, shot, ...).
        queries: (episodes, queries, ...), class after class with the unknown ones last.
        query_labels: (episodes, queries) from 0 to way − 1, or `OUTSIDE`.
        support_truth: (episodes, way, shot) the class that a support really shows, or `OUTSIDE`.
        query_classes: (episodes, queries) each query's class in the split that it came from.
    """

    support: Tensor
    queries: Tensor
    query_labels: Tensor
    support_truth: Tensor
    query_classes: Tensor

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, chosen: slice) -> Episodes:
        return Episodes(*(tensor[chosen] for tensor in vars(self).values()))

    @property
    def noisy(self) -> Tensor:
        """(episodes, way, shot) True where the given label is wrong."""
        return self.support_truth != torch.arange(self.support.shape[1], device=self.support_truth.device)[:, None]

    def to(self, device: torch.device) -> Episodes:
        return Episodes(*(tensor.to(device) for tensor in vars(self).values()))

    def map(self, function: Callable[[Tensor], Tensor]) -> Episodes:
        """Pass all supports and queries through `function` as one flat batch."""
        support, queries = self.support.flatten(0, 2), self.queries.flatten(0, 1)
        support, queries = function(torch.cat([support, queries])).split([len(support), len(queries)])
        return replace(
            self,
            support=support.unflatten(0, self.support.shape[:3]),
            queries=queries.unflatten(0, self.queries.shape[:2]),
        )
