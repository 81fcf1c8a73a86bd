"""The speed `adaptive`: the encoder first sees a small picture, and the full one only if the model is then unsure.

A stage's vector is translated to the one that the full picture would probably give, so one head and one threshold
serve all stages. `model/stages.py` chooses them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from handful.encoders import Encoder
from handful.features.cache import Cache
from handful.features.featurizer import Arrays, Featurizer, cached, encoded, encoded_in_graph
from handful.features.samples import OpenSample
from handful.heads.base import Array
from handful.heads.parallel import one_thread_if_small
from handful.heads.spaces import unit_spaces

if TYPE_CHECKING:
    from handful.graphs.builder import GraphBuilder

COARSE_TYPE = "<f2"  # of the coarse vectors that examples keep


@dataclass(frozen=True, eq=False)
class Stage:
    """One of the encoder's coarse looks, with its translation, which is a ridge regression between unit vectors.

    Attributes:
        look: Its place in `Encoder.coarse`.
        margin: How far the unknown score must lie below the threshold, in log odds.
        least_confidence: Of an answer that it gives.
        centre: (dimensions,) the mean coarse vector of the examples.
        shift: (dimensions,) how their mean full vector differs from that.
        axes: (dimensions, R) the principal axes of their coarse vectors.
        slopes: (R, dimensions) the further difference for a step along each axis.
    """

    look: int
    margin: float
    least_confidence: float
    centre: np.ndarray
    shift: np.ndarray
    axes: np.ndarray
    slopes: np.ndarray

    def translate(self, coarse: Array, spaces: tuple[int, ...]) -> Array:
        """(images, dimensions) coarse vectors to their likely full ones."""
        units = unit_spaces(coarse, spaces)
        return units + self.shift + ((units - self.centre) @ self.axes) @ self.slopes

    def is_sure(self, confidence: Array, unknown_score: Array, threshold: float) -> Array:
        """Whether the stage may answer. It never answers "unknown"."""
        limit = float(threshold / (threshold + (1 - threshold) * np.exp(self.margin)))
        return (confidence > self.least_confidence) & (unknown_score < limit)

    def stored(self) -> Arrays:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def restored(cls, arrays: Arrays) -> Stage:
        values: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        return cls(**values)


class _LikeAnother(Featurizer):
    @classmethod
    def like(cls, other: Featurizer, **more: Any) -> Self:
        return cls(**{declared.name: getattr(other, declared.name) for declared in fields(Featurizer)}, **more)

    def _look(self, encoder: Encoder, opened: OpenSample, cache: Cache | None) -> np.ndarray:
        """(1, dimensions) the vector from one of the coarse encoders."""
        content = cached(cache, opened, partial(encoded, encoder), f"/{encoder.spec.size}")
        return np.frombuffer(content, "<f4")[None]


class TeachingFeaturizer(_LikeAnother):
    """For examples. It gives every coarse vector beside the full one, and a fit learns the stages from those."""

    def _found(self, opened: OpenSample, cache: Cache | None) -> dict[str, Any]:
        looks = np.concatenate([self._look(encoder, opened, cache) for encoder in self.network.coarse])
        return super()._found(opened, cache) | {"coarse": looks.astype(COARSE_TYPE).tobytes()}


@dataclass(frozen=True, eq=False, kw_only=True)
class StagedFeaturizer(_LikeAnother):
    """For new images. It gives the translated vector of the first stage that is sure, or else the full vector.

    Attributes:
        scorer: The model's, from vectors to probabilities and unknown scores. Its `graph` does the same.
    """

    stages: Sequence[Stage]
    scorer: Any
    threshold: float

    def start(self) -> None:
        super().start()
        for stage in self.stages:
            self.network.coarse[stage.look].start()

    def _found(self, opened: OpenSample, cache: Cache | None) -> dict[str, Any]:
        for stage in self.stages:
            coarse = self._look(self.network.coarse[stage.look], opened, cache)
            with one_thread_if_small(1):
                vectors = stage.translate(coarse, self.spaces)
            (probabilities,), (unknown_score,) = self.scorer(vectors)
            if stage.is_sure(probabilities.max(), unknown_score, self.threshold):
                outputs = {"probabilities": probabilities, "unknown_score": unknown_score}
                return {"vector": vectors[0], "outputs": outputs}
        return super()._found(opened, cache)

    def in_graph(self, graph: GraphBuilder, image: str) -> dict[str, str]:
        from handful.graphs.tracing import Namespace, Traced  # onnx is slow to import

        def from_stage(number: int, graph: GraphBuilder) -> str:
            if number == len(self.stages):
                return encoded_in_graph(self.network, graph, image, "encoder/")
            stage, prefix = self.stages[number], f"stage{number}/"
            coarse = encoded_in_graph(self.network.coarse[stage.look], graph, image, f"{prefix}encoder/")
            vectors = stage.translate(Traced(graph, coarse), self.spaces).name
            probabilities, score = graph.include(self.scorer.graph, f"{prefix}head/", vectors)
            confidence = Namespace(graph).max(Traced(graph, probabilities), axis=1)
            is_sure = stage.is_sure(confidence, Traced(graph, score), self.threshold)
            branches: list[Callable[[GraphBuilder], str]] = [lambda _: vectors, partial(from_stage, number + 1)]
            return graph.either(is_sure.name, *branches)

        return {"embeddings": from_stage(0, graph)}
