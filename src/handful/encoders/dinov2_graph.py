"""DINOv2 (Oquab et al. 2023) as an ONNX graph, built from the official weights.

It is apart from `dinov2` because importing onnx is slow, and is needed only until the graph has been cached.
"""

from collections.abc import Sequence

import numpy as np

from handful.encoders.encoder import EncoderSpec
from handful.encoders.signature import embeddings_output, pixels_input
from handful.encoders.transformer import DEPTH, IMAGENET_DEVIATION, IMAGENET_MEAN, QUERY_GAIN, Transformer, stretched
from handful.graphs.builder import tensor

PROJECTION = "embeddings.patch_embeddings.projection"


class Dinov2(Transformer):
    def embedding_graph(self, spec: EncoderSpec) -> bytes:
        """The CLS token, followed by the mean patch token if `spec` has two spaces."""
        graph, side, only_cls = self.graph, spec.size // self._patch, len(spec.spaces) == 1
        positions = stretched(self._positions[1:], side) + self.weights[f"{PROJECTION}.bias"]
        tokens = self._tokens([side, side], positions)
        for layer in range(DEPTH):
            tokens = self._block(tokens, layer, only_cls=only_cls and layer == DEPTH - 1)
        tokens = self.normalise(tokens, "layernorm")
        spaces = [graph("Gather", tokens, 0, axis=1)]
        if not only_cls:
            spaces.append(graph("ReduceMean", self._without_cls(tokens), [1], keepdims=0))
        output = embeddings_output(graph, spaces, spec.spaces)
        return graph.model([pixels_input(spec.size)], [output]).SerializeToString()

    def patch_graph(self, layers: Sequence[int]) -> bytes:
        """The graph that `Encoder.with_patches` describes."""
        graph = self.graph
        grid = graph("Div", graph("Shape", "pixels", start=1, end=3), self._patch)  # (rows, columns)
        outputs = [self._tokens(grid, self._positions_of(grid))]
        for layer in range(DEPTH):
            outputs.append(self._block(outputs[-1], layer, only_cls=layer == DEPTH - 1 and DEPTH not in layers))
        first = graph("Gather", self.normalise(outputs[-1], "layernorm"), 0, axis=1)
        patches = [self._without_cls(self.normalise(outputs[layer], "layernorm")) for layer in layers]
        shape = graph("Concat", [0], grid, [-1], axis=0)
        graph.rename(graph("Reshape", graph("Concat", *patches, axis=2), shape), "patches")
        pixels = tensor("pixels", np.uint8, ["batch", "height", "width", 3])
        tokens = tensor("patches", np.float32, ["batch", "rows", "columns", len(layers) * self.width])
        return graph.model([pixels], [embeddings_output(graph, [first], [self.width]), tokens]).SerializeToString()

    @property
    def _patch(self) -> int:
        """The pixels along a patch's side."""
        return int(self.weights[f"{PROJECTION}.weight"].shape[-1])

    @property
    def _positions(self) -> np.ndarray:
        """(1 + patches, width), as trained."""
        positions: np.ndarray = self.weights["embeddings.position_embeddings"][0]
        return positions

    def _positions_of(self, grid: str) -> str:
        """`stretched`, for a grid that only the image tells. Resizing an identity matrix gives each axis's weights."""
        graph, trained = self.graph, self._positions[1:] + self.weights[f"{PROJECTION}.bias"]
        side = round(len(trained) ** 0.5)
        sizes = [graph("Concat", graph("Gather", grid, [axis]), [side], axis=0) for axis in range(2)]
        down, across = (graph("Resize", np.eye(side), "", "", size, mode="cubic") for size in sizes)
        positions = graph("Reshape", graph("MatMul", down, trained.reshape(side, -1)), [0, side, self.width])
        return graph("Reshape", graph("MatMul", across, positions), [-1, self.width])

    def _tokens(self, grid: Sequence[int] | str, positions: np.ndarray | str) -> str:
        graph, patches = self.graph, self.patches(PROJECTION, IMAGENET_MEAN, IMAGENET_DEVIATION, grid)
        first = self._positions[:1] + self.weights["embeddings.cls_token"][0]
        patches = graph("Pad", patches, [0, 1, 0, 0, 0, 0])  # a row of zeros for CLS
        return graph("Add", patches, graph("Concat", first, positions, axis=0))

    def _block(self, tokens: str, layer: int, only_cls: bool) -> str:
        """With `only_cls` the patches are attended to but not updated, and are dropped."""
        graph, weights, name = self.graph, self.weights, f"encoder.layer.{layer}"
        query, key, value = (f"{name}.attention.attention.{role}" for role in ("query", "key", "value"))
        normalised = self.normalise(tokens, f"{name}.norm1")
        if only_cls:
            tokens, asking = self._only_cls(tokens), self.linear(self._only_cls(normalised), query, QUERY_GAIN)
            keys, values = weights[f"{key}.weight"], weights[f"{value}.weight"]
            mixed = self.attend_once(normalised, asking, keys, values, weights[f"{value}.bias"])
        else:
            mixed = self.attend(normalised, query, key, value)
        gains = [weights[f"{name}.layer_scale{number}.lambda1"] for number in (1, 2)]
        tokens = graph("Add", tokens, self.linear(mixed, f"{name}.attention.output.dense", gains[0]))
        normalised = self.normalise(tokens, f"{name}.norm2")
        return graph("Add", tokens, self.feed_forward(normalised, f"{name}.mlp", self.integers, gains[1]))

    def _only_cls(self, tokens: str) -> str:
        return self.graph("Slice", tokens, [0], [1], [1])

    def _without_cls(self, tokens: str) -> str:
        return self.graph("Slice", tokens, [1], [2**31], [1])
