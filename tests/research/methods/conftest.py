from typing import get_type_hints

import pytest
import torch

from handful.research.backbones import ImageSettings
from handful.research.episodes import Episodes, Task
from handful.research.methods import Context
from handful.research.runs import find_method


@pytest.fixture
def build():
    """A function to a method with seeded weights in double precision, on a Conv-4 of 64 features."""

    def built(name, way=2, shot=2, **settings):
        torch.manual_seed(0)
        kind, _ = find_method(name)
        context = Context("conv4", ImageSettings(size=16), Task(way=way, shot=shot), base_classes=3)
        return kind(get_type_hints(kind)["settings"](**settings), context).double().eval()

    return built


@pytest.fixture
def episode():
    """A function from one episode's (way, shot, ...) supports, queries and their labels to a batch of it alone."""

    def batch(support, queries, labels, truth=None):
        labels = torch.tensor([labels])
        truth = torch.arange(len(support))[:, None].expand(support.shape[:2]) if truth is None else torch.tensor(truth)
        return Episodes(support[None], queries[None], labels, truth[None], labels % 3)

    return batch
