"""How unlike the empty examples a frame's oddest spot is, and the limit below which the frame is empty.

A whole frame's vector hardly changes for a small animal. Its patches do: each is compared with the nearest patch of
any empty example, as in PatchCore (Roth et al. 2022). A spot is a block of 2 × 2 patches, and a frame's novelty is the
mean cosine distance of its oddest spot, less a part of the distance that its ordinary patches have.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from handful.encoders import PATCH
from handful.encoders.encoder import Encoder, resized
from handful.errors import UnreadableImageError
from handful.features.cache import Cache
from handful.features.featurizer import Featurizer
from handful.features.patches import PatchFeaturizer
from handful.features.samples import OpenSample
from handful.heads import HeldOut
from handful.heads.patches import LEVELS, Frame
from handful.heads.spaces import TINY, unit
from handful.heads.threshold import Threshold, threshold_for
from handful.images import ImageInput

PATCHES = 768  # of a frame, so that an animal of 1% of it covers a few spots
LAST_LAYER = 12
KEPT_SPOTS = 64  # of an example
SAMPLE_SPOTS = 8  # The first records of a frame hold no real spots, but an even sample of its patches.
# New light or a new camera makes all patches odder. With more of that taken off, animals are lost at a new camera.
SCENE_SHARE = 0.25
MEMORY_PATCHES = 6144
MOST_REMEMBERED = 96  # empty examples


@dataclass(frozen=True, eq=False, kw_only=True)
class SpotFeaturizer(PatchFeaturizer):
    """Sees a frame whole, at its own shape. Its tokens are those of the last layer alone."""

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        patch_encoder = encoder.with_patches([LAST_LAYER])
        return cls(patch_encoder.spec.spaces, encoder, patch_encoder=patch_encoder)

    def fitted_to(self, images: Sequence[ImageInput], scale: float | None = None) -> Self:
        return Featurizer.fitted_to(self, images)

    @property
    def least_jpeg_side(self) -> int:  # type: ignore[override]
        return 2 * round(PATCHES**0.5) * PATCH

    def __str__(self) -> str:
        spec = self.network.spec
        return f"{spec.name}, whole frame in {PATCHES} patches, speed {spec.precision}"

    def _open_cache(self, reading: str) -> Cache:
        return Cache("patches", f"{self.network.cache_key}/spots/{PATCHES}/{reading}")

    def _frame(self, opened: OpenSample) -> Frame:
        width, height = opened.picture.size
        rows = min(max(round((PATCHES * height / width) ** 0.5), 2), PATCHES // 2)
        vector, tokens = self.network.embed_patches(resized(opened.picture, rows * PATCH, PATCHES // rows * PATCH))
        if not np.isfinite(tokens).all():
            raise UnreadableImageError("the encoder gave values that are not finite")
        return Frame(vector, np.rint(tokens * LEVELS / (np.abs(tokens).max(-1, keepdims=True) + TINY)).astype(np.int8))


def in_spots(grid: np.ndarray) -> np.ndarray:
    """(rows, columns, ...) values of patches as (spots, 4, ...)."""
    corners = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]], axis=2)
    return corners.reshape(-1, *corners.shape[2:])


def even_sample(grid: np.ndarray) -> np.ndarray:
    """(SAMPLE_SPOTS, 4, ...) values of patches from all over the frame."""
    flat = grid.reshape(-1, *grid.shape[2:])
    places = np.linspace(0, len(flat) - 1, 4 * SAMPLE_SPOTS + 2)[1:-1].astype(int)
    return flat[places].reshape(SAMPLE_SPOTS, 4, *grid.shape[2:])


def novelty_of(sample: np.ndarray, spots: np.ndarray) -> float:
    """From the distances of a frame's `even_sample` and of its (spots, 4) patches."""
    return float(spots.mean(1).max() - SCENE_SHARE * np.median(sample))


def varied_spots(tokens: np.ndarray) -> bytes:
    """What the model keeps of a frame: its `even_sample`, and spots that are each the farthest from those before."""
    spots = in_spots(tokens)
    centres = unit(unit(spots.astype(np.float32)).mean(1))
    likeness, chosen = centres @ unit(centres.mean(0)), []
    for _ in range(KEPT_SPOTS):
        chosen.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, centres @ centres[chosen[-1]])
    return even_sample(tokens).tobytes() + spots[chosen].tobytes()


def spots_in(kept: bytes, width: int) -> np.ndarray:
    return np.frombuffer(kept, np.int8).reshape(-1, 4, width)


class Memory:
    """Patches of the empty examples, each with the group that it comes from."""

    def __init__(self, kept: Sequence[bytes], groups: Sequence[int], width: int) -> None:
        rows = range(0, len(kept), len(kept) // MOST_REMEMBERED + 1)
        parts = [spots_in(kept[row], width).reshape(-1, width)[: MEMORY_PATCHES // len(rows)] for row in rows]
        self._patches = unit(np.concatenate([np.zeros((0, width)), *parts]).astype(np.float32))
        self._groups = np.repeat([groups[row] for row in rows], list(map(len, parts))).astype(int)

    def distances(self, tokens: np.ndarray, without: int | None = None) -> np.ndarray:
        """For (..., width) tokens, the cosine distance to the nearest patch that is not of the group `without`."""
        likeness = unit(tokens.reshape(-1, tokens.shape[-1]).astype(np.float32)) @ self._patches.T
        if without is not None:
            likeness[:, self._groups == without] = -1
        return np.asarray(1 - likeness.max(1, initial=-1)).reshape(tokens.shape[:-1])

    def of_frame(self, tokens: np.ndarray) -> float:
        distances = self.distances(tokens)
        return novelty_of(even_sample(distances), in_spots(distances))

    def of_spots(self, spots: np.ndarray, without: int | None = None) -> float:
        """At most the novelty of the frame that they were kept of."""
        distances = self.distances(spots, without)
        return novelty_of(distances[:SAMPLE_SPOTS], distances[SAMPLE_SPOTS:])


def limit_for(novelties: Iterable[float], miss_rate: float) -> Threshold:
    """The conformal quantile below which that share of such scores lies. Without any score, nothing lies below it."""
    scores = np.fromiter(novelties, float)
    found = threshold_for(HeldOut(-scores, np.ones(len(scores))), miss_rate, default=0.0)
    return Threshold(-found.value, found.rate)
