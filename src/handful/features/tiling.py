"""How finely a frame is looked at, and how it is cut into overlapping tiles and put together again.

The arithmetic follows the array API, so that Python and the export cut every frame alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from array_api_compat import array_namespace

from handful.encoders import PATCH
from handful.errors import UnreadableImageError
from handful.heads.base import Array
from handful.images import ImageInput, Reading, decode

DEFAULT_SCALE = 0.5  # a scratch that is two pixels wide is still a line at half size
DEFAULT_PATCHES = (400, 4096)  # a frame: with fewer the spot is vague, and more take over two seconds of a core
PATCH_LIMITS = (16, 16_384)  # at a scale that the user sets
MOST_MEASURED = 24  # examples whose size is read
TILE_SIDE = 24  # patches; on larger tiles, attention costs more than the overlap does
WHOLE_PATCHES = 550  # of a frame that is seen whole; rounding its sides leaves it within one tile
LEAST_WHOLE_SCALE = 0.29
OVERLAP = 2  # patches, so that none is judged from the cut edge of a tile


@dataclass(frozen=True)
class Tiling:
    """Each frame is scaled by `scale`, or as near to that as gives from `fewest` to `most` patches. Its shape is kept.

    Attributes:
        area: The pixels of the examples' median frame, for which sizes are stated.
    """

    scale: float
    fewest: float
    most: float
    area: float

    @property
    def usual_scale(self) -> float:
        """What the median frame is scaled by."""
        return PATCH / self.patch_side

    @property
    def patch_side(self) -> float:
        """In pixels of the median frame."""
        return float(np.sqrt(self.area / np.clip(_patches_at(self.scale, self.area), self.fewest, self.most)))

    def whole_if_near(self) -> Tiling:
        """The tiling that sees the median frame in one piece, unless that would shrink it too far.

        That is quicker, and the encoder then knows each patch's surroundings, by which it tells what is out of place.
        """
        if _patches_at(LEAST_WHOLE_SCALE, self.area) > WHOLE_PATCHES:
            return self
        return replace(self, fewest=min(self.fewest, WHOLE_PATCHES), most=min(self.most, WHOLE_PATCHES))

    def finer(self) -> Tiling:
        """At twice the scale, but not beyond the frames' own pixels or the most patches."""
        gain = min(2, 1 / self.usual_scale) ** 2
        fewest, most = (min(gain * patches, PATCH_LIMITS[1]) for patches in (self.fewest, self.most))
        return replace(self, scale=self.scale * gain**0.5, fewest=fewest, most=most)

    def layout(self, height: Array, width: Array) -> tuple[Cuts, Cuts]:
        """The cuts down and across a frame, whose sides in pixels are float64 scalars."""
        xp, area = array_namespace(height), height * width
        patches = xp.clip(_patches_at(self.scale, area), self.fewest, self.most)
        shrink = xp.sqrt(patches / area)
        rows, columns = (xp.clip(xp.floor(side * shrink + 0.5), OVERLAP + 1, self.most) for side in (height, width))
        longest = xp.where(rows * columns > TILE_SIDE**2, TILE_SIDE, 2 * TILE_SIDE)  # a small frame stays whole
        longest = xp.astype(longest, xp.float64)
        return Cuts.along(rows, longest), Cuts.along(columns, longest)


def _patches_at(scale: float, area: Array) -> Array:
    return area * (scale / PATCH) ** 2


def choose_tiling(areas: Sequence[float], scale: float | None = None) -> Tiling:
    """The tiling for examples with so many pixels each, at the user's scale if there is one.

    No new frame gets fewer or more patches than some example did. A copy at another size is thus seen as the examples
    were, and no frame can cost more than they did.
    """
    limits = DEFAULT_PATCHES if scale is None else PATCH_LIMITS
    scale = float(scale or DEFAULT_SCALE)
    if not len(areas):
        return Tiling(scale, *limits, area=DEFAULT_PATCHES[0] * PATCH**2)
    patches = np.clip(_patches_at(scale, np.asarray(areas, np.float64)), *limits)
    return Tiling(scale, float(patches.min()), float(patches.max()), float(np.median(areas)))


def frame_sizes(images: Sequence[ImageInput], reading: Reading | None) -> list[tuple[int, int]]:
    """The width and height of a few readable images, spread evenly among all, from the smallest to the largest."""
    sizes: list[tuple[int, int]] = []
    for image in list(images)[:: len(images) // MOST_MEASURED + 1]:
        with suppress(UnreadableImageError):
            sizes.append(decode(image, None, reading).size)
    return sorted(sizes, key=prod)


@dataclass(frozen=True)
class Cuts:
    """Along one side of a frame: `count` equal tiles, each `stride` patches after the last, as float64 scalars."""

    count: Array
    stride: Array

    @classmethod
    def along(cls, patches: Array, longest: Array) -> Cuts:
        """The fewest tiles of at most `longest` patches that cover about `patches`."""
        xp = array_namespace(patches)
        count = -xp.floor((OVERLAP - patches) / (longest - OVERLAP))  # rounded up
        return cls(count, xp.floor((patches - OVERLAP) / count + 0.5))

    @property
    def patches(self) -> Array:
        return self.count * self.stride + OVERLAP

    @property
    def pixels(self) -> Array:
        """The side of the scaled frame, as int64."""
        return _whole(self.patches * PATCH)

    def pixels_of_tiles(self) -> Array:
        """(count, pixels of a tile) places in the scaled frame."""
        xp = array_namespace(self.count)
        starts = xp.arange(0, self.count, 1) * self.stride * PATCH
        return _whole(starts[:, None] + xp.arange(0, (self.stride + OVERLAP) * PATCH, 1))

    def sources(self) -> tuple[Array, Array]:
        """For each patch of the frame, the tile in which it lies furthest from a cut, and its place in that tile."""
        xp = array_namespace(self.count)
        place = xp.arange(0, self.patches, 1)
        tile = xp.clip(xp.floor((place - OVERLAP // 2) / self.stride), 0, self.count - 1)
        return tile, place - tile * self.stride


def cut(frame: Array, down: Cuts, across: Cuts) -> Array:
    """A scaled (height, width, 3) frame as (tiles, tile height, tile width, 3), row by row."""
    xp = array_namespace(frame)
    rows, columns = down.pixels_of_tiles(), across.pixels_of_tiles()
    tile = xp.arange(0, down.count * across.count, 1)
    row = xp.floor(tile / across.count)
    rows, columns = xp.take(rows, _whole(row), axis=0), xp.take(columns, _whole(tile - row * across.count), axis=0)
    return xp.take(xp.reshape(frame, (-1, 3)), rows[:, :, None] * across.pixels + columns[:, None, :], axis=0)


def stitch(tokens: Array, down: Cuts, across: Cuts, width: int) -> Array:
    """The tiles' (tiles, rows, columns, width) tokens as the frame's (rows, columns, width)."""
    xp = array_namespace(tokens)
    (tile_row, row), (tile_column, column) = down.sources(), across.sources()
    tile = tile_row[:, None] * across.count + tile_column
    place = (tile * (down.stride + OVERLAP) + row[:, None]) * (across.stride + OVERLAP) + column
    return xp.take(xp.reshape(tokens, (-1, width)), _whole(place), axis=0)


def _whole(numbers: Array) -> Array:
    xp = array_namespace(numbers)
    return xp.astype(numbers, xp.int64)
