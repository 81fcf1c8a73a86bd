"""SnaTCHer: a query is unknown if putting it in its class's place disturbs the transformed prototypes.

The score and SnaTCHer-F follow the authors' code. No code was released for -T, -L, the cosine score or the
threshold, and only the paper's abstract and supplement were read, so those are reconstructions:

- "Instance normalisation" normalises each channel over the set. All moments, and -L's share, are computed afresh for
  the changed set. The supplement gives -L's blend and its max-pooling, but not the layers of its generator.
- The cosine variant sums 1 − cosine in the score, and leaves the logits Euclidean.
- The threshold is taken among the transformed prototypes, since the score lives in their space.
- -T and -L are trained by FEAT's loss, with an assumed weight of 0.1 for its second term.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from handful.heads import formulas
from handful.heads.checkpoint import describe_head
from handful.research.methods.base import Prediction, Variant
from handful.research.methods.feat import Feat, FeatSettings
from handful.research.methods.metric import cosines
from handful.research.methods.set_transforms import LayerTaskNorm, SetTransform, TaskNorm
from handful.research.modules import onnx_graph


class SnatcherSettings(FeatSettings):
    """`distance` is that of the replacement score and the threshold; the logits are always Euclidean."""

    distance: Literal["euclidean", "cosine"] = "euclidean"


class SnatcherLSettings(SnatcherSettings):
    layer_share: float | None = Field(default=None, ge=0, le=1)


class Snatcher(Feat):
    """Trained as FEAT is, with no unknown examples."""

    citation = "Jeong et al. (2021), Few-shot Open-set Recognition by Transformation Consistency"
    variants: ClassVar[Mapping[str, Variant]] = {"cosine": Variant({"distance": "cosine"})}
    settings: SnatcherSettings

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        prototypes = support.mean(2)
        adapted = self.transform(prototypes)
        logits = self.logits(queries, adapted)
        slots = functional.one_hot(logits.argmax(-1), logits.shape[-1]).to(queries.dtype)
        replaced = self.transform.replaced(prototypes, queries, slots)  # (episodes, queries, way, width)
        measure = self.settings.distance, self.settings.temperature
        scores = {
            "replacement": formulas.replacement_score(replaced, adapted, *measure),
            "distance": -logits.amax(-1),
            "nearest-cosine": 1 - cosines(queries, prototypes).amax(-1),
        }
        from_centre = formulas.row_distances(adapted, adapted.mean(1, keepdim=True), *measure)  # (episodes, way)
        return Prediction(logits, scores, from_centre.amax(-1))

    def head_files(self) -> dict[str, bytes]:
        transform = onnx_graph(self.transform, torch.zeros(3, 4, self.encoder.width), free_axes=2)
        return describe_head("snatcher", transform, **self.settings.model_dump(include={"temperature", "distance"}))


class SnatcherF(Snatcher):
    title = "SnaTCHer-F"


class SnatcherT(Snatcher):
    title = "SnaTCHer-T"

    def build_transform(self, width: int) -> SetTransform:
        return TaskNorm(width)


class SnatcherL(Snatcher):
    title = "SnaTCHer-L"
    variants: ClassVar = {
        **Snatcher.variants,
        "LN-only": Variant({"layer_share": 1}),
        "IN-only": Variant({"layer_share": 0}),
    }
    settings: SnatcherLSettings

    def build_transform(self, width: int) -> SetTransform:
        return LayerTaskNorm(width, self.settings.layer_share)
