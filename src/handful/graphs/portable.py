"""Rewrites a graph in the small part of ONNX that OpenCV 4, OpenVINO and the browser all run alike.

OpenCV 4 is the strictest. It computes in float32 alone, needs every shape in advance, and has no tensor of fewer than
two axes. So the graph is first specialised to its input's size. Then each value is kept as float32, whole numbers and
truth values too, and each operator gets its operands in one plain shape, such as (before, axis, after).
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from handful.errors import EncoderError
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.folding import Operand, Step, Variable, folded

OPSET, IR_VERSION = 17, 8
LARGEST = float(np.finfo(np.float32).max)
BYTE = 255
RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
ONE_BY_ONE = {"Abs", "Ceil", "Cos", "Elu", "Erf", "Exp", "Floor", "HardSigmoid", "HardSwish", "LeakyRelu", "Log"}
ONE_BY_ONE |= {"Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt", "Tanh"}
ARITHMETIC = {name: name for name in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min")}
ARITHMETIC |= {"Sum": "Add", "And": "Mul", "Or": "Max"}
COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
LAYERS = ("Conv", "BatchNormalization", "Gemm", "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool")
"""The usual layers of convolutional encoders, which every runtime takes as they are."""

Shape = Sequence[int]
Rule = Callable[["_Writer", Step], Any]
RULES: dict[str, Rule] = {}


def portable_graph(model: onnx.ModelProto, most_boxes: int | None = None) -> onnx.ModelProto:
    """The same function, for a model whose inputs have fixed shapes. An output gains axes of 1 until it has two.

    Args:
        most_boxes: As for `folded`.

    Raises:
        EncoderError: If the model has an operator that cannot be rewritten, or a shape that depends on the image.
    """
    program, writer = folded(model, most_boxes), _Writer()
    if foreign := sorted({step.operator for step in program.steps} - set(RULES)):
        raise EncoderError(f"Not every runtime has the operator {', '.join(foreign)}.")
    for name, variable in program.inputs.items():
        writer.hold(variable, name, variable.shape)
    for step in program.steps:
        results = RULES[step.operator](writer, step)
        for output, result in zip(step.outputs, results if isinstance(results, list) else [results], strict=False):
            writer.alias(output, result)
    outputs = [
        tensor(writer.graph.rename(writer.name(value, _padded(value.shape)), name), np.float32, _padded(value.shape))
        for name, value in program.outputs.items()
    ]
    inputs = [tensor(name, np.float32, variable.shape) for name, variable in program.inputs.items()]
    rewritten = writer.graph.model(inputs, outputs)
    rewritten.opset_import[0].version, rewritten.ir_version = OPSET, IR_VERSION
    return rewritten


def _padded(shape: Shape, rank: int = 2) -> tuple[int, ...]:
    return (*[1] * (rank - len(shape)), *shape)


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as (before, axis, after)."""
    axis %= len(shape)
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


class _Writer:
    """Writes the new graph. A variable is a float32 tensor in it, reshaped only when an operator needs that."""

    def __init__(self) -> None:
        self.graph = GraphBuilder("p")
        self._names: dict[Variable, dict[tuple[int, ...], str]] = {}
        self._constants: dict[tuple[int, tuple[int, ...]], tuple[str, np.ndarray]] = {}

    def hold(self, variable: Variable, name: str, shape: Shape) -> Variable:
        self._names[variable] = {tuple(shape): name}
        return variable

    def alias(self, variable: Variable, same: Variable) -> Variable:
        """Let `variable` be the numbers of `same`, in its own shape."""
        self._names[variable] = self._names[same]
        return variable

    def view(self, value: Any, shape: Shape) -> Any:
        return self.alias(Variable(tuple(shape)), value) if isinstance(value, Variable) else np.reshape(value, shape)

    def name(self, value: Any, shape: Shape) -> str:
        """The tensor that holds a variable or a constant in this shape."""
        shape = tuple(shape)
        if isinstance(value, Variable):
            names = self._names[value]
            if shape not in names:
                names[shape] = self.graph("Reshape", next(iter(names.values())), shape)
            return names[shape]
        if (id(value), shape) not in self._constants:  # the value is kept too, so that its id stays its own
            numbers = np.clip(np.asarray(value, np.float64), -LARGEST, LARGEST).astype(np.float32)
            self._constants[id(value), shape] = self.graph.constant(numbers.reshape(shape)), value
        return self._constants[id(value), shape][0]

    def node(self, operator: str, shape: Shape, *inputs: Any, **attributes: Any) -> Variable:
        """A node on named tensors, whose result has this shape."""
        return self.hold(Variable(tuple(shape)), self.graph(operator, *inputs, **attributes), shape)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Variable:
        """An operator that works element by element, with NumPy's broadcasting."""
        shapes = [value.shape if isinstance(value, Variable) else np.shape(value) for value in operands]
        result = np.broadcast_shapes(*shapes)
        shapes = [_padded(shape, len(result)) for shape in shapes]
        axes = [axis for axis, length in enumerate(result) if length != 1]
        plain = _padded([result[axis] for axis in axes])
        names = [
            self.name(value, _padded([shape[axis] for axis in axes]))
            for value, shape in zip(operands, shapes, strict=True)
        ]
        if operator == "Where":
            names[0] = self.graph("Cast", names[0], to=TensorProto.BOOL)
        if operator in COMPARISONS:
            return self.view(self.node("Cast", plain, self.graph(operator, *names), to=TensorProto.FLOAT), result)
        return self.view(self.node(operator, plain, *names, **attributes), result)

    def reduce(self, operator: str, value: Variable, axis: int) -> Variable:
        """The axis is kept, with the length 1."""
        before, length, after = _around(value.shape, axis)
        if length == 1:
            return value
        shape = (before, length, after) if after > 1 else (before, length)
        inputs, attributes = ([[1]], {}) if operator == "ReduceSum" else ([], {"axes": [1]})
        result = self.node(operator, (before, 1, *shape[2:]), self.name(value, shape), *inputs, **attributes)
        return self.view(result, _with_length(value.shape, axis, 1))

    def take(self, value: Operand, indices: Operand, axis: int) -> Variable:
        """`Gather`, with all the indices along the one axis."""
        before, length, after = shape = _around(value.shape, axis)
        count, name = prod(indices.shape), self.name(value, shape)
        if isinstance(indices, Variable):
            places = self.graph("Cast", self.name(indices, (1, count)), to=TensorProto.INT64)
            result = self.node("Gather", (before, 1, count, after), name, places, axis=1)
        elif (np.diff(flat := indices.ravel().astype(np.int64) % length) == 1).all():
            result = self.node("Slice", (before, count, after), name, flat[:1], flat[-1:] + 1, [1])
        else:
            result = self.node("Gather", (before, 1, count, after), name, flat[None], axis=1)
        return self.view(result, _with_length(value.shape, axis, count))

    def concat(self, parts: Sequence[Operand], axis: int) -> Variable:
        length = sum(part.shape[axis] for part in parts)
        shape = _with_length(parts[0].shape, axis, length)
        names = [self.name(part, _around(part.shape, axis)) for part in parts if prod(part.shape)]
        if len(names) == 1:
            return self.hold(Variable(shape), names[0], _around(shape, axis))
        return self.view(self.node("Concat", _around(shape, axis), *names, axis=1), shape)

    def transposed(self, value: Variable, order: Sequence[int]) -> Variable:
        axes = [axis for axis, length in enumerate(value.shape) if length != 1]
        plain_order, shape = [axes.index(axis) for axis in order if axis in axes], [value.shape[a] for a in order]
        if plain_order == sorted(plain_order):
            return self.view(value, shape)
        plain = [value.shape[axis] for axis in axes]
        result = self.node("Transpose", [plain[a] for a in plain_order], self.name(value, plain), perm=plain_order)
        return self.view(result, shape)

    def expanded(self, value: Any, shape: Shape) -> Any:
        if prod(value.shape) == prod(shape):
            return value
        return (
            self.apply("Add", value, np.zeros(shape)) if isinstance(value, Variable) else np.broadcast_to(value, shape)
        )

    def matmul(self, left: Operand, right: Operand) -> Variable:
        """The result is flat in its leading axes."""
        *left_batch, rows, inner = _padded(left.shape)
        *right_batch, _, columns = right.shape if len(right.shape) > 1 else (inner, 1)
        if prod(right_batch) == 1:
            rows *= prod(left_batch)
            # The first axis keeps OpenVINO from fusing a chain of small products, which crashes it on one thread.
            names = self.name(left, (1, rows, inner)), self.name(right, (inner, columns))
            return self.node("MatMul", (1, rows, columns), *names)
        batch = np.broadcast_shapes(tuple(left_batch), tuple(right_batch))
        first = self.name(self.expanded(left, (*batch, rows, inner)), (prod(batch), rows, inner))
        second = self.name(self.expanded(right, (*batch, inner, columns)), (prod(batch), inner, columns))
        return self.node("MatMul", (prod(batch), rows, columns), first, second)


def _with_length(shape: Shape, axis: int, length: int) -> tuple[int, ...]:
    return tuple(length if place == axis % len(shape) else old for place, old in enumerate(shape))


def _rule(*operators: str) -> Callable[[Rule], Rule]:
    """Register how to write these operators. A rule returns the right numbers in order, in any shape."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


def _input(step: Step, index: int) -> Any:
    """An optional input, or None."""
    return step.inputs[index] if index < len(step.inputs) else None


@_rule(*RESHAPING, "Dropout")
def _reshape(writer: _Writer, step: Step) -> Any:
    return step.inputs[0]


@_rule(*ONE_BY_ONE, *COMPARISONS, "Where")
def _elementwise(writer: _Writer, step: Step) -> Variable:
    return writer.apply(step.operator, *step.inputs, **step.attributes)


@_rule(*ARITHMETIC)
def _arithmetic(writer: _Writer, step: Step) -> Any:
    result, *others = step.inputs
    for other in others:
        result = writer.apply(ARITHMETIC[step.operator], result, other)
    return _truncated(writer, result) if step.operator == "Div" and step.outputs[0].dtype.kind != "f" else result


def _truncated(writer: _Writer, value: Variable) -> Variable:
    return writer.apply("Mul", writer.apply("Sign", value), writer.apply("Floor", writer.apply("Abs", value)))


@_rule("Cast")
def _cast(writer: _Writer, step: Step) -> Any:
    (value,), kind = step.inputs, step.outputs[0].dtype.kind
    if kind == "b":
        return writer.apply("Greater", writer.apply("Abs", value), 0)
    return _truncated(writer, value) if kind in "iu" and value.dtype.kind == "f" else value


@_rule("Not")
def _not(writer: _Writer, step: Step) -> Variable:
    return writer.apply("Sub", 1, step.inputs[0])


@_rule("Clip")
def _clip(writer: _Writer, step: Step) -> Any:
    value = step.inputs[0]
    for operator, limit in zip(("Max", "Min"), step.inputs[1:], strict=False):
        value = value if limit is None else writer.apply(operator, value, limit)
    return value


@_rule("Gelu")
def _gelu(writer: _Writer, step: Step) -> Variable:
    (x,), apply = step.inputs, writer.apply
    if step.attributes.get("approximate") == b"tanh":
        gain = np.sqrt(2 / np.pi)
        curve = apply("Tanh", apply("Mul", x, apply("Add", apply("Mul", apply("Mul", x, x), 0.044715 * gain), gain)))
    else:
        curve = apply("Erf", apply("Mul", x, np.sqrt(0.5)))
    return apply("Mul", apply("Mul", x, 0.5), apply("Add", curve, 1))


@_rule("Expand")
def _expand(writer: _Writer, step: Step) -> Any:
    return writer.expanded(step.inputs[0], step.outputs[0].shape)


@_rule(*REDUCTIONS, "ReduceL2")
def _reduce(writer: _Writer, step: Step) -> Variable:
    value, axes, is_norm = step.inputs[0], _input(step, 1), step.operator == "ReduceL2"
    value = writer.apply("Mul", value, value) if is_norm else value
    for axis in range(len(value.shape)) if axes is None else axes.tolist():
        value = writer.reduce("ReduceSum" if is_norm else step.operator, value, axis)
    return writer.apply("Sqrt", value) if is_norm else value


@_rule("ArgMax", "ArgMin")
def _place_of_extreme(writer: _Writer, step: Step) -> Variable:
    shape = before, _, after = _around(step.inputs[0].shape, step.attributes.get("axis", 0))
    attributes = step.attributes | {"axis": 1, "keepdims": 1}
    places = writer.graph(step.operator, writer.name(step.inputs[0], shape), **attributes)
    return writer.node("Cast", (before, 1, after), places, to=TensorProto.FLOAT)


@_rule("TopK")
def _top(writer: _Writer, step: Step) -> list[Variable]:
    value, count, largest = step.inputs[0], int(step.inputs[1][0]), step.attributes.get("largest", 1)
    value = writer.view(value, _around(value.shape, step.attributes.get("axis", -1)))
    before, _, after = value.shape
    # OpenCV cannot take all the values of an axis, so each gets one more, which comes last.
    value = writer.concat([value, np.full((before, 1, after), -LARGEST if largest else LARGEST)], 1)
    top, places = writer.graph.several(2, "TopK", writer.name(value, value.shape), [count], axis=1, largest=largest)
    shape = before, count, after
    return [writer.hold(Variable(shape), top, shape), writer.node("Cast", shape, places, to=TensorProto.FLOAT)]


@_rule("CumSum")
def _cumulative_sum(writer: _Writer, step: Step) -> Variable:
    shape = _around(step.inputs[0].shape, int(step.inputs[1].item()))
    return writer.node("CumSum", shape, writer.name(step.inputs[0], shape), np.int32(1), **step.attributes)


@_rule("Softmax")
def _softmax(writer: _Writer, step: Step) -> Variable:
    shape = _around(step.inputs[0].shape, step.attributes.get("axis", -1))
    plain = shape if shape[2] > 1 else shape[:2]
    return writer.node("Softmax", plain, writer.name(step.inputs[0], plain), axis=1)


@_rule("LayerNormalization")
def _layer_normalisation(writer: _Writer, step: Step) -> Variable:
    value, *weights = step.inputs
    width = prod(value.shape[step.attributes.get("axis", -1) :])
    shape, attributes = (1, prod(value.shape) // width, width), step.attributes | {"axis": -1}
    names = [writer.name(one, (width,)) for one in weights if one is not None]
    return writer.node("LayerNormalization", shape, writer.name(value, shape), *names, **attributes)


@_rule("Gather")
def _gather(writer: _Writer, step: Step) -> Variable:
    return writer.take(step.inputs[0], step.inputs[1], step.attributes.get("axis", 0))


@_rule("Slice")
def _slice(writer: _Writer, step: Step) -> Any:
    value, starts, ends = step.inputs[:3]
    axes = np.arange(len(starts)) if _input(step, 3) is None else step.inputs[3]
    strides = np.ones_like(starts) if _input(step, 4) is None else step.inputs[4]
    for axis, *bounds in zip(*(column.tolist() for column in (axes, starts, ends, strides)), strict=True):
        value = writer.take(value, np.arange(value.shape[axis])[slice(*bounds)], axis)
    return value


@_rule("Split")
def _split(writer: _Writer, step: Step) -> list[Variable]:
    axis = step.attributes.get("axis", 0)
    ends = np.cumsum([0, *(part.shape[axis] for part in step.outputs)])
    return [writer.take(step.inputs[0], np.arange(start, end), axis) for start, end in pairwise(ends)]


@_rule("Concat")
def _concat(writer: _Writer, step: Step) -> Variable:
    return writer.concat(step.inputs, step.attributes["axis"])


@_rule("Pad")
def _pad(writer: _Writer, step: Step) -> Any:
    value, mode, filling = step.inputs[0], step.attributes.get("mode", b"constant").decode(), _input(step, 2)
    axes = range(len(value.shape)) if _input(step, 3) is None else step.inputs[3].tolist()
    for axis, widths in zip(axes, step.inputs[1].reshape(2, -1).T.tolist(), strict=True):
        if any(widths) and mode == "constant":
            fill = 0 if filling is None else filling.item()
            first, last = (np.full(_with_length(value.shape, axis, width), fill) for width in widths)
            value = writer.concat([first, value, last], axis)
        elif any(widths):
            value = writer.take(value, np.pad(np.arange(value.shape[axis]), widths, mode), axis)
    return value


@_rule("Transpose")
def _transpose(writer: _Writer, step: Step) -> Variable:
    (value,) = step.inputs
    return writer.transposed(value, step.attributes.get("perm", range(len(value.shape))[::-1]))


@_rule("MatMul")
def _matmul(writer: _Writer, step: Step) -> Variable:
    return writer.matmul(*step.inputs)


@_rule("DynamicQuantizeLinear")
def _quantise(writer: _Writer, step: Step) -> list[Variable]:
    """The levels, their step and the level of zero, rounded just as in 8 bits."""
    apply, value = writer.apply, step.inputs[0]
    flat = writer.view(value, (prod(value.shape),))
    low = apply("Min", writer.reduce("ReduceMin", flat, 0), 0)
    high = apply("Max", writer.reduce("ReduceMax", flat, 0), 0)
    scale = apply("Max", apply("Div", apply("Sub", high, low), BYTE), np.finfo(np.float32).tiny)
    zero = apply("Round", apply("Div", apply("Neg", low), scale))
    levels = apply("Add", apply("Round", apply("Div", value, scale)), zero)
    return [apply("Max", apply("Min", levels, BYTE), 0), scale, zero]


@_rule("MatMulInteger")
def _integer_product(writer: _Writer, step: Step) -> Variable:
    sides = [(step.inputs[side], _input(step, side + 2)) for side in range(2)]
    return writer.matmul(*(levels if zero is None else writer.apply("Sub", levels, zero) for levels, zero in sides))


@_rule(*LAYERS)
def _layer(writer: _Writer, step: Step) -> Variable:
    names = [writer.name(value, value.shape) for value in step.inputs if value is not None]
    known = onnx.defs.get_schema(step.operator, OPSET).attributes
    attributes = {name: value for name, value in step.attributes.items() if name in known}
    return writer.node(step.operator, step.outputs[0].shape, *names, **attributes)
