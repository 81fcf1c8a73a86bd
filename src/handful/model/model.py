"""A fitted model. It needs no scikit-learn, so that the commands start quickly."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from handful.encoders import Encoder
from handful.errors import InputError
from handful.heads import HEADS, Head, HeldOut
from handful.heads.threshold import Threshold, threshold_for
from handful.images import ImageInput
from handful.model.audit import Audit
from handful.model.embedding import Embedded, embed_images
from handful.model.examples import ExampleSet
from handful.model.scorers import GraphScorer, HeadScorer

PREDICTION_COLUMNS = ("path", "status", "label", "closest", "confidence", "unknown_score", "error")


@dataclass(frozen=True)
class Prediction:
    """The answer for one input, with the columns of `handful predict`.

    Attributes:
        path: The path as given, or None for an input in memory.
        label: The class if the status is "known"; otherwise None.
        closest: The best known class, even for an unknown image.
        confidence: The chance that `closest` is right if the image is of a known class.
        unknown_score: Grows with doubt that the image is of any known class.
        error: Why the image could not be read, if the status is "error".
    """

    path: str | None
    status: Literal["known", "unknown", "error"]
    label: Any = None
    closest: Any = None
    confidence: float | None = None
    unknown_score: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class HeadChoice:
    """Which head a model uses, and all that is needed to make it again."""

    name: str
    spaces: tuple[int, ...]
    assets: Mapping[str, bytes] = field(default_factory=dict)

    def build(self) -> Head:
        return HEADS.get(self.name)(self.spaces, self.assets)


@dataclass(frozen=True, eq=False)
class Model:
    """Examples, their audit, and the rule that answers queries.

    Attributes:
        encoder: None for a model of vectors.
        decisions: The review decisions that shaped `examples`, as in the decisions file.
    """

    examples: ExampleSet
    classes: np.ndarray
    audit: Audit
    head: HeadChoice
    scorer: HeadScorer | GraphScorer
    held_out: HeldOut
    false_reject_rate: float
    threshold: Threshold
    encoder: Encoder | None = None
    decisions: Mapping[str, Any] = field(default_factory=dict)

    def with_rate(self, false_reject_rate: float) -> Model:
        """The same model with the threshold for another rate. Nothing is fitted again."""
        check_rate(false_reject_rate)
        threshold = threshold_for(self.held_out, false_reject_rate, self.threshold.value)
        return replace(self, false_reject_rate=false_reject_rate, threshold=threshold)

    def calibrated_by(self, held_out: HeldOut) -> Model:
        return replace(self, held_out=held_out).with_rate(self.false_reject_rate)

    @property
    def image_encoder(self) -> Encoder:
        if self.encoder is None:
            raise InputError("This model was fitted on vectors, not images: use it from Python, with handful.load.")
        return self.encoder

    def classify_vectors(self, vectors: np.ndarray) -> list[Prediction]:
        probabilities, scores = self.scorer(vectors)
        closest = self.classes[probabilities.argmax(1)].tolist()
        return [
            Prediction(None, "unknown", None, best, confidence, score)
            if score > self.threshold.value
            else Prediction(None, "known", best, best, confidence, score)
            for best, confidence, score in zip(closest, probabilities.max(1).tolist(), scores.tolist(), strict=True)
        ]

    def answer(self, embedded: Embedded) -> Prediction:
        """Scored alone, so that the answer is the same to the last bit in any job."""
        path = os.fspath(embedded.image) if isinstance(embedded.image, str | os.PathLike) else None
        if embedded.vector is None:
            return Prediction(path, "error", error=embedded.error)
        return replace(self.classify_vectors(embedded.vector[None])[0], path=path)

    def classify(self, images: Iterable[ImageInput]) -> Iterator[Prediction]:
        """Answers in order, for any number of images, in constant memory."""
        return map(self.answer, embed_images(self.image_encoder, images))


def check_rate(false_reject_rate: Any) -> None:
    if not (isinstance(false_reject_rate, int | float | np.floating) and 0 <= false_reject_rate < 1):
        raise InputError(
            f"The false-reject rate is {false_reject_rate!r}: give a share from 0 to below 1, such as 0.05."
        )
