"""Lets easyfsl 1.5 run, unmodified, on a current PyTorch. Import this before easyfsl."""

import importlib
import sys

import torch

# easyfsl's TaskSampler passes an argument that PyTorch's Sampler no longer takes.
torch.utils.data.Sampler.__init__ = lambda self, data_source=None: None

try:
    importlib.import_module("torchvision")
except RuntimeError:
    # PyPI's torchvision cannot load its compiled operators beside a CPU-only PyTorch. easyfsl uses none of them,
    # and the import needs only the names of these two.
    for name in [name for name in sys.modules if name.partition(".")[0] == "torchvision"]:
        del sys.modules[name]
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float overlap) -> Tensor")
