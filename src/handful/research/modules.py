"""What is done with any torch module: evaluating it, copying its weights, and exporting it as an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from handful.graphs.builder import OPSET


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients; afterwards each submodule has its own mode back."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


def device_of(module: nn.Module) -> torch.device:
    return next((tensor.device for tensor in module.state_dict().values()), torch.device("cpu"))


def snapshot(module: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights that safetensors can store."""
    return {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}


def onnx_graph(module: nn.Module, example: Tensor, free_axes: int) -> bytes:
    """`module` in evaluation mode, for inputs like `example` of any size along the first `free_axes` axes."""
    shapes = [dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of every optional package that is absent
    with evaluating(module), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module, (example,), input_names=["input"], dynamic_shapes=shapes, opset_version=OPSET, verbose=False
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with the paths of the machine that trained it
    return model.SerializeToString()
