"""The one builder of ONNX graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import compose, helper, numpy_helper, version_converter

from handful.errors import EncoderError

OPSET = 21
IR_VERSION = 10


class GraphBuilder:
    """Collects nodes. A value is its name; any other input becomes a constant, with floats as float32."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._included: list[onnx.ModelProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [f"{self._prefix}{operator}{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(operator, [self._value(x) for x in inputs], outputs, **attributes))
        return outputs

    def _value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        return self.constant(array.astype(np.float32) if array.dtype == float else array)

    def constant(self, array: np.ndarray) -> str:
        """A constant of exactly this type."""
        self.constants.append(numpy_helper.from_array(array, f"{self._prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def rename(self, value: str, name: str) -> str:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def include(self, graph: bytes, prefix: str, *given: str) -> list[str]:
        """Add a whole model, with the given values as its inputs, and return its outputs."""
        part = onnx.load_from_string(graph)
        opset = next(entry.version for entry in part.opset_import if entry.domain in ("", "ai.onnx"))
        try:
            part = part if opset == OPSET else version_converter.convert_version(part, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise EncoderError(f"A network's opset {opset} cannot be converted: export it as opset {OPSET}.") from error
        compose.add_prefix(part, prefix, inplace=True)
        for value, taken in zip(given, part.graph.input, strict=False):  # old files list their constants as inputs
            self.rename(value, taken.name)
        self.nodes += part.graph.node
        self.constants += part.graph.initializer
        self._included.append(part)
        return [output.name for output in part.graph.output]

    def either(self, condition: str, *branches: Callable[[GraphBuilder], str]) -> str:
        """The float32 value of the first branch if `condition` holds, and else of the second. Only that one runs.

        A branch adds its nodes to the builder that it is given, and may use any value of this one.
        """
        bodies = {}
        for role, branch in zip(("then_branch", "else_branch"), branches, strict=True):
            inner = GraphBuilder(f"{self._prefix}{role}{len(self.nodes)}/")
            result = tensor(inner("Identity", branch(inner)), np.float32, None)
            bodies[role] = inner.model([], [result]).graph
        return self("If", condition, **bodies)

    def model(self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        used = {node.domain for node in self.nodes} - {""}
        others = {entry.domain: entry for part in self._included for entry in part.opset_import if entry.domain in used}
        functions = [function for part in self._included for function in part.functions]
        imports = [helper.make_opsetid("", OPSET), *others.values()]
        graph = helper.make_graph(self.nodes, "handful", inputs, outputs)
        model = helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=IR_VERSION)
        model.graph.initializer.extend(self.constants)  # only now, since each step above copies what it is given
        return with_named_nodes(model)


def tensor(name: str, dtype: DTypeLike, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    """Declares an input or an output of a model. A word in `shape` is a free length."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def with_named_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Older runtimes name a fused node after its parts, and refuse a graph in which two come out alike."""
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return model
