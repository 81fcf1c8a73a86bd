"""The layers that DINOv2 and SigLIP 2 share, as ONNX nodes. Tokens are (batch, tokens, width) throughout."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from handful.encoders.weights import Weights
from handful.graphs.builder import GraphBuilder

DEPTH = 12  # blocks, in each of the networks
HEAD_WIDTH = 64
QUERY_GAIN = HEAD_WIDTH**-0.5
IMAGENET_MEAN, IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
EPSILON = 1e-6  # of the layer normalisations

# Without VNNI, an x86 processor adds each two neighbouring products of a byte and a weight in 16 bits, and clips.
PAIR_LIMIT = (2**15 - 1) // 255


def quantised_weights(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(inputs, outputs) floats as int8 and a step for each output: the finest at which no processor clips."""
    pairs = matrix.reshape(-1, 2, matrix.shape[1])
    reach = np.maximum(np.abs(pairs.sum(1)).max(0), np.abs(matrix).max(0))
    step = np.where(reach > 0, reach / (PAIR_LIMIT - 1), 1).astype(np.float32)  # two roundings add at most 1
    return np.rint(matrix / step).astype(np.int8), step


class IntegerProducts:
    """Matrix products in 8-bit integers, with standard ONNX operators.

    Each value is rounded to 256 levels of its own range, so a graph that uses this takes one image at a time.
    """

    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph
        self._rounded: dict[str, list[str]] = {}

    def __call__(self, value: str, matrix: np.ndarray) -> str:
        graph = self._graph
        if value not in self._rounded:
            self._rounded[value] = graph.several(3, "DynamicQuantizeLinear", value)
        levels, scale, zero = self._rounded[value]
        weights, steps = quantised_weights(matrix)
        product = graph("Cast", graph("MatMulInteger", levels, weights, zero), to=TensorProto.FLOAT)
        return graph("Mul", product, graph("Mul", scale, steps))


class Transformer:
    """Adds layers to `graph`. A layer is known by the name of its arrays in the weights file.

    Args:
        integers: Whether matrix products are in 8-bit integers, except for the layers in `unrounded`.
    """

    def __init__(self, weights: Weights, width: int, integers: bool = False, unrounded: Collection[str] = ()) -> None:
        self.graph = GraphBuilder()
        self.weights, self.width = weights, width
        self.integers, self.unrounded = integers, unrounded
        self._integer_product = IntegerProducts(self.graph)

    def patches(self, name: str, mean: ArrayLike, deviation: ArrayLike, grid: Sequence[int] | str) -> str:
        """`pixels`, cut into a `grid` of (rows, columns), normalised and projected. The bias is left to the caller."""
        graph, kernel = self.graph, self.weights[f"{name}.weight"].transpose(2, 3, 1, 0)  # (side, side, 3, width)
        side = len(kernel)
        rows, columns = (graph("Gather", grid, [axis]) for axis in range(2))
        patches = graph("Reshape", "pixels", graph("Concat", [0], rows, [side], columns, [side * 3], axis=0))
        patches = graph("Reshape", graph("Transpose", patches, perm=[0, 1, 3, 2, 4]), [0, -1, side * side * 3])
        patches = graph("Sub", graph("Cast", patches, to=TensorProto.FLOAT), np.tile(np.multiply(255, mean), side**2))
        return graph("MatMul", patches, (kernel / np.multiply(255, deviation)[:, None]).reshape(-1, self.width))

    def normalise(self, tokens: str, name: str) -> str:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.graph("LayerNormalization", tokens, scale, bias, epsilon=EPSILON)

    def linear(self, tokens: str, name: str, gain: np.ndarray | float = 1.0) -> str:
        matrix, bias = self.weights[f"{name}.weight"].T * gain, self.weights[f"{name}.bias"] * gain
        rounded = self.integers and name not in self.unrounded
        product = self._integer_product(tokens, matrix) if rounded else self.graph("MatMul", tokens, matrix)
        return self.graph("Add", product, bias)

    def feed_forward(self, tokens: str, name: str, approximate: bool, gain: np.ndarray | float = 1.0) -> str:
        """With `approximate`, the GELU is the one made of a tanh."""
        hidden = self.graph("Gelu", self.linear(tokens, f"{name}.fc1"), approximate="tanh" if approximate else "none")
        return self.linear(hidden, f"{name}.fc2", gain)

    def attend(self, tokens: str, query: str, key: str, value: str) -> str:
        """Self-attention with these three layers, before its output layer."""
        graph = self.graph

        def heads(name: str, order: list[int], gain: float = 1.0) -> str:
            projected = self.linear(tokens, name, gain)
            return graph("Transpose", graph("Reshape", projected, [0, 0, -1, HEAD_WIDTH]), perm=order)

        queries = heads(query, [0, 2, 1, 3], QUERY_GAIN)  # (batch, heads, tokens, 64)
        attention = graph("Softmax", graph("MatMul", queries, heads(key, [0, 2, 3, 1])), axis=-1)
        mixed = graph("MatMul", attention, heads(value, [0, 2, 1, 3]))
        return graph("Reshape", graph("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self.width])

    def attend_once(
        self, tokens: str, query: str | np.ndarray, keys: np.ndarray, values: np.ndarray, value_bias: np.ndarray
    ) -> str:
        """Attention from one projected and scaled query, (batch, 1, width), without any token's key or value.

        The query is taken back through the key matrix, and the tokens are mixed before the value matrix. The key's
        bias adds the same to every score, and so drops out.
        """
        graph = self.graph
        keys, values = keys.reshape(-1, HEAD_WIDTH, self.width), values.reshape(-1, HEAD_WIDTH, self.width)
        query = graph("MatMul", graph("Reshape", query, [0, -1, 1, HEAD_WIDTH]), keys)  # (batch, heads, 1, width)
        # The tokens are the rows of this product, since threads that shared out its columns would round differently.
        scores = graph("MatMul", tokens, graph("Transpose", graph("Squeeze", query, [2]), perm=[0, 2, 1]))
        scores = graph("Transpose", scores, perm=[0, 2, 1])  # (batch, heads, tokens)
        mixed = graph("Unsqueeze", graph("MatMul", graph("Softmax", scores, axis=-1), tokens), [2])
        mixed = graph("Reshape", graph("MatMul", mixed, values.transpose(0, 2, 1)), [0, 1, self.width])
        return graph("Add", mixed, value_bias)


def stretched(positions: np.ndarray, side: int) -> np.ndarray:
    """A square grid of position vectors, (positions, width), interpolated to (side * side, width)."""
    trained_side = round(len(positions) ** 0.5)
    stretch = _cubic_weights(trained_side, side)
    grid = positions.reshape(trained_side, trained_side, -1)
    result: np.ndarray = np.einsum("yi,xj,ijd->yxd", stretch, stretch, grid, optimize=True)
    return result.reshape(side * side, -1)


def _cubic_weights(old: int, new: int) -> np.ndarray:
    """(new, old) weights of cubic convolution (Keys 1981) with a = -0.75 and repeated edges, as in training."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(centres[:, None] - taps)
    kernel = np.where(gap <= 1, 1.25 * gap**3 - 2.25 * gap**2 + 1, -0.75 * (gap**3 - 5 * gap**2 + 8 * gap - 4))
    weights = np.zeros((new, old))
    np.add.at(weights, (np.arange(new)[:, None], taps.clip(0, old - 1).astype(int)), kernel)
    return weights
