"""How odd a frame's oddest spot is.

A whole frame's vector hardly changes for a small animal. Its patches do: each is compared with the nearest patch of
any empty example, as in PatchCore (Roth et al. 2022). But a post in front of a new camera is as unlike those as a small
animal is. So a patch's oddness adds how far it lies towards the examples' animals, along Fisher's linear discriminant.

A spot is a block of 3 × 3 patches. A frame's novelty is the mean oddness of its oddest spot, less a part of the
oddness that its ordinary patches have.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from handful.encoders import PATCH
from handful.encoders.encoder import resized
from handful.features.cache import Cache
from handful.features.featurizer import Featurizer
from handful.features.patches import PatchFeaturizer, encode_tile
from handful.features.samples import OpenSample
from handful.heads.patches import LEVELS, Frame
from handful.heads.spaces import TINY, unit
from handful.images import ImageInput

PATCHES = 768  # of a frame, so that an animal of 1% of it covers a few spots
LAST_LAYER = 12
SPOT_SIDE = 3  # patches, which cover about 1% of the frame
SPOT = SPOT_SIDE**2
KEPT_SPOTS = 40  # of an example
SAMPLE_SPOTS = 4  # The first records of a frame hold no real spots, but an even sample of its patches.
# New light or a new camera makes all patches odder. To take all of that off loses small animals at a new camera, so
# it is done only for a burst in which nothing moves. A frame whose ordinary patches are odder yet may be all animal.
SCENE_SHARE, MOST_SCENE = 0.25, 0.3
LIKENESS_WEIGHT = 0.5  # of the way towards the animals, beside the cosine distance
RIDGE = 0.01
MEMORY_PATCHES = 6144
MIDDLE_FIRST = [4, 0, 8, 2, 6, 1, 7, 3, 5]  # the patches of a spot
MOST_REMEMBERED = 96  # empty examples


@dataclass(frozen=True, eq=False, kw_only=True)
class SpotFeaturizer(PatchFeaturizer):
    """Sees a frame whole, at its own shape. Its tokens are those of the last layer alone."""

    layers: ClassVar[tuple[int, ...]] = (LAST_LAYER,)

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
        rows = min(max(round((PATCHES * height / width) ** 0.5), SPOT_SIDE), PATCHES // SPOT_SIDE)
        vector, tokens = encode_tile(self.network, resized(opened.picture, rows * PATCH, PATCHES // rows * PATCH))
        return Frame(vector, np.rint(tokens * LEVELS / (np.abs(tokens).max(-1, keepdims=True) + TINY)).astype(np.int8))


def in_spots(grid: np.ndarray, side: int = SPOT_SIDE) -> np.ndarray:
    """(rows, columns, ...) values of patches as (spots, side², ...). The spots overlap."""
    windows = sliding_window_view(grid, (side, side), axis=(0, 1))
    return np.moveaxis(windows, (-2, -1), (2, 3)).reshape(-1, side**2, *grid.shape[2:])


def even_sample(grid: np.ndarray) -> np.ndarray:
    """(SAMPLE_SPOTS, SPOT, ...) values of patches from all over the frame."""
    flat = grid.reshape(-1, *grid.shape[2:])
    places = np.linspace(0, len(flat) - 1, SPOT * SAMPLE_SPOTS + 2)[1:-1].astype(int)
    return flat[places].reshape(SAMPLE_SPOTS, SPOT, *grid.shape[2:])


def novelties_of(sample: np.ndarray, spots: np.ndarray) -> tuple[float, float]:
    """A frame's novelty alone, and in a burst in which nothing moves.

    Both come from the oddness of its `even_sample` and of its (spots, SPOT) patches.
    """
    oddest, scene = float(spots.mean(1).max()), float(np.median(sample))
    return oddest - SCENE_SHARE * scene, oddest - min(scene, MOST_SCENE)


def varied_spots(tokens: np.ndarray) -> bytes:
    """What the model keeps of a frame: its `even_sample`, and spots that are each the farthest from those before."""
    spots = in_spots(tokens)
    centres = unit(in_spots(directions(tokens)).mean(1))
    likeness, chosen = centres @ unit(centres.mean(0)), []
    for _ in range(KEPT_SPOTS):
        chosen.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, centres @ centres[chosen[-1]])
    return even_sample(tokens).tobytes() + spots[chosen].tobytes()


def spots_in(kept: bytes, width: int) -> np.ndarray:
    return np.frombuffer(kept, np.int8).reshape(-1, SPOT, width)


@dataclass(frozen=True)
class Memory:
    """Patches of the empty examples.

    Attributes:
        patches: int8 (patches, width).
        groups: The group of examples that each comes from, while the limit is being found.
    """

    patches: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, kept: Sequence[bytes], groups: Sequence[int], width: int) -> Self:
        rows = range(0, len(kept), len(kept) // MOST_REMEMBERED + 1)
        # Neighbours are alike, so every spot gives one patch before any gives a second.
        spread = (spots_in(kept[row], width)[:, MIDDLE_FIRST].swapaxes(0, 1).reshape(-1, width) for row in rows)
        parts = [patches[: MEMORY_PATCHES // len(rows)] for patches in spread]
        patches = np.concatenate([np.zeros((0, width), np.int8), *parts])
        return cls(patches, np.repeat([groups[row] for row in rows], list(map(len, parts))).astype(int))

    @cached_property
    def units(self) -> np.ndarray:
        return directions(self.patches)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.asarray(self.units.sum(0) / max(len(self.units), 1))

    def distances(self, tokens: np.ndarray, without: int | None = None) -> np.ndarray:
        """For (..., width) tokens, the cosine distance to the nearest patch that is not of the group `without`."""
        likeness = directions(tokens.reshape(-1, tokens.shape[-1])) @ self.units.T
        if without is not None:
            likeness[:, self.groups == without] = -1
        return np.asarray(1 - likeness.max(1, initial=-1)).reshape(tokens.shape[:-1])

    def discriminants(self, animals: np.ndarray) -> np.ndarray:
        """For each of the (..., width) mean patches, Fisher's direction, scaled to give 0 at the centre and 1 there."""
        spread = self.units - self.centre
        covariance = spread.T @ spread / max(len(spread), 1) + RIDGE * np.eye(spread.shape[1])
        offsets = animals - self.centre
        slopes = np.linalg.solve(covariance, offsets.T).T
        return np.asarray(slopes / ((slopes * offsets).sum(-1, keepdims=True) + TINY), np.float32)

    def oddness(self, tokens: np.ndarray, discriminant: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Of each patch, from its `distances`."""
        return np.asarray(distances + LIKENESS_WEIGHT * (directions(tokens) - self.centre) @ discriminant)


def directions(tokens: np.ndarray) -> np.ndarray:
    return np.asarray(unit(tokens.astype(np.float32)))
