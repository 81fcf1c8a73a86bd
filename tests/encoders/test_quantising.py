import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from onnx import TensorProto, helper

from handful.encoders.transformer import IntegerProducts, quantised_weights
from handful.graphs.builder import GraphBuilder
from handful.graphs.runtime import open_session


def integer_product(values, matrix):
    graph = GraphBuilder("test/")
    graph.rename(IntegerProducts(graph)("values", matrix), "product")
    sides = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("values", "product")]
    return open_session(graph.model(*sides).SerializeToString()).run(None, {"values": values})[0]


def test_a_worked_case():
    """The first column is limited by its pair's sum, 1.27; the second by its largest weight, 2.54."""
    weights, steps = quantised_weights(np.array([[1.0, 2.54, 0], [0.27, -1.0, 0]]))
    assert weights.tolist() == [[100, 127, 0], [27, -50, 0]]
    np.testing.assert_allclose(steps, [0.01, 0.02, 1])


@given(arrays(np.float32, (8, 3), elements=st.integers(-(10**6), 10**6).map(lambda number: number / 1024)))
def test_weights_are_the_nearest_that_sixteen_bits_can_sum(matrix):
    weights, steps = quantised_weights(matrix)
    assert (np.abs(weights * steps - matrix) <= 0.501 * steps).all()
    assert 255 * np.abs(weights.astype(int).reshape(-1, 2, 3).sum(1)).max() < 2**15


def test_the_largest_values_against_the_largest_weights_are_not_clipped():
    values, matrix = np.full((4, 64), 3, np.float32), np.full((64, 16), 0.5, np.float32)
    np.testing.assert_allclose(integer_product(values, matrix), 64 * 3 * 0.5, rtol=0.01)


def test_a_product_is_close_to_the_real_one():
    random = np.random.default_rng(0)
    values, matrix = random.standard_normal((20, 64), np.float32), random.standard_normal((64, 16), np.float32)
    assert np.linalg.norm(integer_product(values, matrix) - values @ matrix) < 0.02 * np.linalg.norm(values @ matrix)
