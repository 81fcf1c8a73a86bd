"""A head for Handful that stands each class for the median of its examples, which a few wrong labels barely move."""

from collections.abc import Mapping

import numpy as np
from array_api_compat import array_namespace

from handful.heads import NO_CLASS, Array, Examples, Fit, Head


def unit(vectors: Array) -> Array:
    xp = array_namespace(vectors)
    return vectors / xp.sqrt(xp.sum(vectors * vectors, axis=1, keepdims=True) + 1e-12)


class MedianHead(Head):
    name = "median"
    default_threshold = 0.5  # This is used only if there are too few examples to calibrate a threshold.

    def fit(self, examples: Examples) -> Fit:
        vectors, labels = unit(examples.embeddings), examples.labels
        medians = unit(np.array([np.median(vectors[labels == label], axis=0) for label in range(examples.n_classes)]))
        cosines = vectors @ medians.T  # (examples, classes)
        believed = np.where(cosines.max(axis=1) < 0.3, NO_CLASS, cosines.argmax(axis=1))
        checked = np.bincount(labels)[labels] >= 3  # Of two examples that disagree, neither is the odd one out.
        judged = checked & ~examples.confirmed
        return Fit(
            state={"medians": medians},
            suspicion=judged * (1 - cosines[np.arange(len(labels)), labels]).clip(0, 1),
            believed=np.where(judged, believed, labels),
            checked=checked,
        )

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        xp = array_namespace(queries)
        cosines = unit(queries) @ state["medians"].T  # (queries, classes)
        odds = xp.exp(10 * cosines)
        return odds / xp.sum(odds, axis=1, keepdims=True), 1 - xp.max(cosines, axis=1)
