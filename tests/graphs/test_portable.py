"""A portable graph computes what the original does, in float32 tensors of fixed shapes with at least two axes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from handful import HandfulError
from handful.encoders.resizing import scaled
from handful.graphs.batching import one_at_a_time
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.portable import portable_graph
from handful.graphs.runtime import open_session
from handful.graphs.selection import is_repeat
from handful.graphs.tracing import Namespace, Traced

SHAPE = (2, 3, 4)
RANDOM = np.random.default_rng(0)
MATRIX, KERNEL = RANDOM.normal(size=(4, 5)), RANDOM.normal(size=(3, 2, 2, 2))


def quantised_product(xp, x):
    levels, scale, zero = x.graph.several(3, "DynamicQuantizeLinear", x.name)
    product = x.graph("MatMulInteger", levels, x.graph.constant((20 * MATRIX).astype(np.int8)), zero)
    return Traced(x.graph, x.graph("Mul", x.graph("Cast", product, to=TensorProto.FLOAT), scale))


def item_by_item(xp, x):
    body = GraphBuilder()
    item = Traced(body, "item")
    centred = item - Namespace(body).mean(item, axis=(0, 1, 2)) + MATRIX[:, 0]
    single = body.model([tensor("item", np.float32, [1, 3, 4])], [tensor(centred.name, np.float32, [1, 3, 4])])
    return Traced(x.graph, x.graph.include(one_at_a_time(single).SerializeToString(), "loop/", x.name)[0])


def resized(xp, x):
    image = xp.astype(xp.permute_dims(xp.clip(x * 60 + 128, 0, 255), (0, 2, 1))[None], np.uint8)
    return Traced(x.graph, scaled(x.graph, image.name, 5, 3), np.uint8)


CASES = {
    "broadcasting": lambda xp, x: x[:, :, None] * x[0, :, :, None] - x[1, 2, 3] / (2 + xp.abs(x[0, 0])),
    "a scalar": lambda xp, x: xp.sqrt(xp.sum(x**2, axis=(0, 1, 2))),
    "reductions": lambda xp, x: xp.max(x, axis=(0, 2)) + xp.min(xp.mean(x, axis=0), axis=-1),
    "truth values": lambda xp, x: ((x > 0) & ~(x >= 1)) | (x <= x[0, 0, 0]) | (x == x[1]),
    "a choice": lambda xp, x: xp.where(x[0] < 0, x, -np.inf) > -0.5,
    "whole numbers": lambda xp, x: xp.astype(x * 9, np.int64) / 4 + xp.astype(xp.astype(x, bool), np.int64),
    "the row of a maximum": lambda xp, x: xp.take(MATRIX, xp.argmax(x, axis=2), axis=0),
    "fixed places": lambda xp, x: xp.take(x, np.array([[2, -1], [0, 0]]), axis=1),
    "a reversed slice": lambda xp, x: x.node("Slice", [-1], [-100], [2], [-2]),
    "sorting": lambda xp, x: xp.concat([xp.sort(x, axis=1), xp.sort(x, descending=True)], axis=0),
    "a running sum": lambda xp, x: xp.cumulative_sum(x, axis=1),
    "products": lambda xp, x: (x @ MATRIX)[:, None] @ (MATRIX.T @ xp.permute_dims(x, (0, 2, 1))) @ MATRIX[:3, 0],
    "padding": lambda xp, x: x.node("Pad", [0, 1, 0, 1, 0, 2], 7.0).node("Pad", [0, 0, 2, 0, 1, 0], mode="edge"),
    "a filled shape": lambda xp, x: xp.ones_like(x) + x[0, 0].node("Expand", [3, 4]),
    "a transformer's layers": lambda xp, x: (
        x.node("LayerNormalization", MATRIX[:, 0], MATRIX[:, 1]).node("Gelu").node("Softmax", axis=1)
        + x.node("Gelu", approximate="tanh")
    ),
    "a convolution": lambda xp, x: x[None].node("Conv", KERNEL).node("Relu").node("GlobalAveragePool").node("Flatten"),
    "8-bit products": quantised_product,
    "a loop": item_by_item,
    "resizing": resized,
}


def model_of(function):
    graph = GraphBuilder()
    graph.rename(function(Namespace(graph), Traced(graph, "x")).name, "y")
    return graph.model([tensor("x", np.float32, SHAPE)], [helper.make_empty_tensor_value_info("y")])


@pytest.mark.parametrize("name", CASES)
def test_the_same_numbers_from_plain_tensors(name):
    original = model_of(CASES[name])
    rewritten = onnx.shape_inference.infer_shapes(portable_graph(original), strict_mode=True)
    onnx.checker.check_model(rewritten)
    consumers = {value: node.op_type for node in rewritten.graph.node for value in node.input}
    for value in (*rewritten.graph.value_info, *rewritten.graph.output):
        kind = value.type.tensor_type
        assert len(kind.shape.dim) >= 2 and all(length.dim_value for length in kind.shape.dim)
        assert kind.elem_type == TensorProto.FLOAT or consumers.get(value.name) in ("Cast", "Where", "Gather", None)
    assert not any(attribute.HasField("g") for node in rewritten.graph.node for attribute in node.attribute)
    sessions = [open_session(model.SerializeToString()) for model in (original, rewritten)]
    for seed in range(5):
        given = {"x": np.random.default_rng(seed).normal(size=SHAPE).astype(np.float32)}
        expected, found = (session.run(None, given)[0] for session in sessions)
        assert (found.dtype, found.shape) == (np.float32, np.atleast_2d(expected).shape)
        np.testing.assert_allclose(found, np.atleast_2d(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "message"), [("NonZero", "what NonZero gives depends on the image"), ("Hardmax", "operator Hardmax")]
)
def test_what_cannot_be_rewritten_is_named(operator, message):
    with pytest.raises(HandfulError, match=message):
        portable_graph(model_of(lambda xp, x: x.node(operator)))


@pytest.mark.parametrize(("count", "most"), [(1, 5), (60, 100), (300, 10)])
def test_a_padded_suppression_keeps_the_boxes_of_the_greedy_one(count, most):
    graph = GraphBuilder()
    xp, rows = Namespace(graph), Traced(graph, "x")
    warm = (rows[:, 4] >= xp.minimum(xp.max(rows[:, 4], axis=0), 0.3)).node("NonZero", dtype=np.int64)[0]
    rows = xp.take(rows, warm, axis=0)
    kept = rows[None, :, :4].node("NonMaxSuppression", rows[None, None, :, 4], [most], [0.3], dtype=np.int64)[:, 2]
    boxes = xp.take(rows[:, :4], kept, axis=0)
    outputs = [helper.make_empty_tensor_value_info(value.name) for value in (boxes, is_repeat(boxes))]
    original = graph.model([tensor("x", np.float32, [count, 5])], outputs)
    sessions = [open_session(model.SerializeToString()) for model in (original, portable_graph(original, most))]
    for seed in range(10):
        x = np.random.default_rng(seed).random((count, 5), np.float32)
        x[:, 2:4] = x[:, :2] + 0.1 + x[:, 2:4] / 4
        (expected, _), (found, repeats) = (session.run(None, {"x": x}) for session in sessions)
        assert len(found) == min(count, most)
        np.testing.assert_array_equal(found[repeats[0] == 0], expected)
