import numpy as np
import onnx

from handful.encoders.transformer import IntegerProducts
from handful.graphs.batching import one_at_a_time
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.runtime import open_session


def test_each_item_gets_the_answer_that_it_gets_alone():
    random, graph = np.random.default_rng(0), GraphBuilder()
    graph.rename(IntegerProducts(graph)("values", random.standard_normal((4, 2))), "product")
    graph.rename(graph("Greater", graph("ReduceSum", "product", [1, 2], keepdims=0), 0.0), "positive")
    outputs = [tensor("product", np.float32, [1, "rows", 2]), tensor("positive", bool, [1])]
    single = graph.model([tensor("values", np.float32, [1, "rows", 4])], outputs)
    onnx.helper.set_model_props(single, {"note": "kept"})
    batched = one_at_a_time(single)
    onnx.checker.check_model(batched, full_check=True)

    values = random.standard_normal((3, 5, 4), np.float32) * np.float32([1, 1000, 0.001])[:, None, None]
    session = open_session(batched.SerializeToString())
    alone = [open_session(single.SerializeToString()).run(None, {"values": item[None]}) for item in values]
    for found, expected in zip(session.run(None, {"values": values}), zip(*alone, strict=True), strict=True):
        np.testing.assert_array_equal(found, np.concatenate(expected))
    assert [output.name for output in session.get_outputs()] == ["product", "positive"]
    assert session.get_modelmeta().custom_metadata_map == {"note": "kept"}
