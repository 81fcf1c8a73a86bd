"""A whole few-shot method in a loose file. Its recipes are in nearest_support.toml.

handful bench --suite open-world --add examples/nearest_support.py
"""

from torch import Tensor, cdist

from handful.research.methods import Method, Prediction


class NearestSupport(Method):
    title = "Nearest support"

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        """`support` is (episodes, way, shot, width), and `queries` is (episodes, queries, width)."""
        distances = cdist(queries, support.flatten(1, 2)).unflatten(2, support.shape[1:3]).amin(-1)
        return Prediction(logits=-distances, unknown_scores={"distance": distances.amin(-1)})
