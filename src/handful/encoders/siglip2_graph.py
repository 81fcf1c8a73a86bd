"""SigLIP 2's two towers (Tschannen et al. 2025) as ONNX graphs, built from the official weights."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from handful.encoders.encoder import EncoderSpec
from handful.encoders.signature import embeddings_output, pixels_input
from handful.encoders.transformer import DEPTH, QUERY_GAIN, Transformer, stretched
from handful.encoders.weights import Weights
from handful.graphs.builder import tensor
from handful.graphs.runtime import available_cores, open_session

MEAN = DEVIATION = (0.5, 0.5, 0.5)


class Siglip2(Transformer):
    def image_graph(self, spec: EncoderSpec) -> bytes:
        projection = "vision_model.embeddings.patch_embedding"
        graph, weights, side = self.graph, self.weights, spec.size // self.weights[f"{projection}.weight"].shape[-1]
        positions = stretched(weights["vision_model.embeddings.position_embedding.weight"], side)
        patches = self.patches(projection, MEAN, DEVIATION, [side, side])
        tokens = graph("Add", patches, positions + weights[f"{projection}.bias"])
        for layer in range(DEPTH):
            tokens = self._block(tokens, f"vision_model.encoder.layers.{layer}")
        vector = self._pooled(self.normalise(tokens, "vision_model.post_layernorm"), "vision_model.head")
        output = embeddings_output(graph, [vector], spec.spaces)
        return graph.model([pixels_input(spec.size)], [output]).SerializeToString()

    def text_graph(self, layer: int) -> bytes:
        """One block, from `tokens` to tokens. The last goes on to the text's vector, which its last token gives."""
        result = self._block("tokens", f"text_model.encoder.layers.{layer}")
        if layer == DEPTH - 1:
            last = self.normalise(self.graph("Gather", result, -1, axis=1), "text_model.final_layer_norm")
            result = self.linear(last, "text_model.head")
        tokens = tensor("tokens", np.float32, ["batch", "tokens", self.width])
        return self.graph.model([tokens], [tensor(result, np.float32, None)]).SerializeToString()

    def _block(self, tokens: str, name: str) -> str:
        projections = (f"{name}.self_attn.{role}_proj" for role in "qkv")
        mixed = self.attend(self.normalise(tokens, f"{name}.layer_norm1"), *projections)
        tokens = self.graph("Add", tokens, self.linear(mixed, f"{name}.self_attn.out_proj"))
        normalised = self.normalise(tokens, f"{name}.layer_norm2")
        return self.graph("Add", tokens, self.feed_forward(normalised, f"{name}.mlp", approximate=True))

    def _pooled(self, tokens: str, name: str) -> str:
        """(batch, width): what one learned query finds among the tokens."""
        queries, keys, values = np.split(self.weights[f"{name}.attention.in_proj_weight"], 3)
        query_bias, _, value_bias = np.split(self.weights[f"{name}.attention.in_proj_bias"], 3)
        query = (self.weights[f"{name}.probe"] @ queries.T + query_bias) * QUERY_GAIN
        pooled = self.linear(self.attend_once(tokens, query, keys, values, value_bias), f"{name}.attention.out_proj")
        change = self.feed_forward(self.normalise(pooled, f"{name}.layernorm"), f"{name}.mlp", approximate=True)
        return self.graph("Squeeze", self.graph("Add", pooled, change), [1])


def embed_tokens(weights: Weights, width: int, numbers: np.ndarray) -> np.ndarray:
    """Token numbers, (texts, 64), to float32 (texts, width). Padding is attended to, as it was in training.

    All texts pass one block before the next is built, so that only a twelfth of the tower is in memory.
    """
    values = weights.rows("text_model.embeddings.token_embedding.weight", numbers)
    values += weights["text_model.embeddings.position_embedding.weight"]
    for layer in range(DEPTH):
        values = _run_each(open_session(Siglip2(weights, width).text_graph(layer)), values)
    return values


def _run_each(session: Any, texts: np.ndarray) -> np.ndarray:
    with ThreadPoolExecutor(available_cores()) as pool:
        return np.concatenate(list(pool.map(lambda text: session.run(None, {"tokens": text[None]})[0], texts)))
