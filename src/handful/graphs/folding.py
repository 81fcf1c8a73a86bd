"""Specialises a graph to the fixed shapes of its inputs: constant folding, and loops unrolled."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from handful.errors import EncoderError
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.runtime import open_session
from handful.graphs.selection import padded_nonzero, padded_suppression

MOST_SHAPE_VALUES = 64  # a larger constant is data, and cannot decide a shape


@dataclass(frozen=True, eq=False)
class Variable:
    """A value that depends on the input's content. Its shape does not."""

    shape: tuple[int, ...]
    dtype: np.dtype = field(default=np.dtype(np.float32))


Operand = Variable | np.ndarray


class Step(NamedTuple):
    """A node, with its constants worked out. An optional input that is left out is None."""

    operator: str
    inputs: list[Any]
    outputs: list[Variable]
    attributes: dict[str, Any]


class Program(NamedTuple):
    """Straight-line code. It holds only the steps that the outputs need, in order."""

    inputs: dict[str, Variable]
    steps: list[Step]
    outputs: dict[str, Operand]


def folded(model: onnx.ModelProto, most_boxes: int | None = None) -> Program:
    """The model as a program. No input of it may have a free length.

    Args:
        most_boxes: For a detector, how many boxes a suppression keeps. Selections are then padded with repeats.
    """
    inputs = {given.name: _variable(given.type, given.name) for given in model.graph.input}
    folder = _Folder(model, most_boxes)
    results = folder.run(model.graph, dict(inputs))
    needed, steps = {id(result) for result in results}, []
    for step in reversed(folder.steps):
        if any(id(output) in needed for output in step.outputs):
            needed.update(map(id, step.inputs))
            steps.append(step)
    names = [output.name for output in model.graph.output]
    return Program(inputs, steps[::-1], dict(zip(names, results, strict=True)))


class _Folder:
    def __init__(self, model: onnx.ModelProto, most_boxes: int | None) -> None:
        self._most_boxes = most_boxes
        self._imports = list(model.opset_import)
        self._opset = next(entry.version for entry in self._imports if not entry.domain)
        self.steps: list[Step] = []

    def run(self, graph: onnx.GraphProto, values: dict[str, Any]) -> list[Operand]:
        """The graph's outputs, given its inputs and the values of the graphs around it."""
        for constant in graph.initializer:
            if constant.name not in values:
                values[constant.name] = numpy_helper.to_array(constant)
        for node in graph.node:
            inputs = [values[name] if name else None for name in node.input]
            values.update(zip(node.output, self._node(node, inputs, values), strict=True))
        return [values[output.name] for output in graph.output]

    def _node(self, node: onnx.NodeProto, inputs: list[Any], values: dict[str, Any]) -> list[Any]:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.domain:
            raise EncoderError(f"The operator {node.op_type} of {node.domain} is not standard ONNX.")
        if node.op_type == "Identity":
            return inputs
        if node.op_type == "Shape":
            return [np.array(inputs[0].shape[attributes.get("start", 0) : attributes.get("end")], np.int64)]
        if node.op_type == "Scan" and len(inputs) == attributes["num_scan_inputs"] and len(attributes) == 2:
            return self._unrolled(attributes["body"], inputs, values)
        if node.op_type == "If" and not isinstance(inputs[0], Variable):
            return self.run(attributes["then_branch" if inputs[0].item() else "else_branch"], dict(values))
        if node.op_type == "Compress" and "axis" in attributes and not isinstance(inputs[1], Variable):
            return self._emit("Gather", [inputs[0], np.flatnonzero(inputs[1])], axis=attributes["axis"])
        if self._most_boxes and node.op_type == "NonZero" and isinstance(inputs[0], Variable):
            return self.run(padded_nonzero(*inputs[0].shape), {"mask": inputs[0]})
        if self._most_boxes and node.op_type == "NonMaxSuppression":
            suppression = padded_suppression(inputs[0].shape[1], inputs[3].item(), self._most_boxes)
            return self.run(suppression, {"boxes": inputs[0], "scores": inputs[1]})
        named = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        if not any(isinstance(value, Variable) for value in inputs):
            return self._evaluated(node, named)
        outputs = self._inferred(node, named)
        self.steps.append(Step(node.op_type, inputs, outputs, attributes))
        return outputs

    def _emit(self, operator: str, inputs: list[Any], **attributes: Any) -> list[Any]:
        names = [f"input{index}" for index in range(len(inputs))]
        return self._node(helper.make_node(operator, names, ["output"], **attributes), inputs, {})

    def _unrolled(self, body: onnx.GraphProto, inputs: list[Any], values: dict[str, Any]) -> list[Any]:
        """A plain `Scan` along the first axis, as one copy of its body for each item. The copies share constants."""
        shared, rounds = values | {one.name: numpy_helper.to_array(one) for one in body.initializer}, []
        for index in range(inputs[0].shape[0]):
            items = [self._emit("Gather", [batch, np.array(index)], axis=0)[0] for batch in inputs]
            results = self.run(body, shared | dict(zip((given.name for given in body.input), items, strict=True)))
            rounds.append([self._emit("Unsqueeze", [result, np.array([0])])[0] for result in results])
        return [self._emit("Concat", list(parts), axis=0)[0] for parts in zip(*rounds, strict=True)]

    def _evaluated(self, node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> list[np.ndarray]:
        graph = GraphBuilder()
        graph.nodes.append(node)
        model = graph.model(_declared(constants.items()), list(map(helper.make_empty_tensor_value_info, node.output)))
        return list(open_session(model.SerializeToString()).run(None, constants))

    def _inferred(self, node: onnx.NodeProto, inputs: dict[str, Operand]) -> list[Variable]:
        types = {declared.name: declared.type for declared in _declared(inputs.items())}
        small = {
            name: numpy_helper.from_array(value)
            for name, value in inputs.items()
            if isinstance(value, np.ndarray) and value.size <= MOST_SHAPE_VALUES
        }
        schema = onnx.defs.get_schema(node.op_type, self._opset)
        found = shape_inference.infer_node_outputs(schema, node, types, small, opset_imports=self._imports)
        return [_variable(found.get(name, onnx.TypeProto()), node.op_type) for name in node.output]


def _declared(values: Iterable[tuple[str, Operand]]) -> list[onnx.ValueInfoProto]:
    return [tensor(name, value.dtype, value.shape) for name, value in values]


def _variable(kind: onnx.TypeProto, origin: str) -> Variable:
    lengths = kind.tensor_type.shape.dim
    if not kind.tensor_type.HasField("shape") or not all(length.HasField("dim_value") for length in lengths):
        raise EncoderError(f"The size of what {origin} gives depends on the image.")
    dtype = helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
    return Variable(tuple(length.dim_value for length in lengths), np.dtype(dtype))
