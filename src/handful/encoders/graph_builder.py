"""A short way to write an ONNX graph by hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 21
IR_VERSION = 10


class GraphBuilder:
    """Collects nodes. A value is its name; any other input becomes a constant."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def _value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array, name)
        )
        return name

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [f"{self._prefix}{operator}{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, [self._value(x) for x in inputs], outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def rename(self, value: str, name: str) -> str:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto], opset: int = OPSET
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "handful", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=IR_VERSION)


def pixels_input(size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, ["batch", size, size, 3])


def embeddings_output(dimensions: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info("embeddings", onnx.TensorProto.FLOAT, ["batch", dimensions])
