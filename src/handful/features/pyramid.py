"""A frame as patch tokens at several scales, so that objects of any size are a few patches wide on one of them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import scipy
from array_api_compat import array_namespace
from PIL import Image, ImageOps
from safetensors.numpy import save

from handful.boxes import areas
from handful.encoders import PATCH
from handful.encoders.encoder import resized
from handful.errors import InputError, UnreadableImageError
from handful.features.cache import Cache
from handful.features.featurizer import Arrays, Record
from handful.features.patches import TokenFeaturizer, encode_tile
from handful.features.samples import OpenSample
from handful.features.tiling import OVERLAP, Cuts, cut, stitch
from handful.heads.base import Array
from handful.heads.objects.head import MIRRORED, PLAIN, RESCALED, SMALLER, EncodedFrame
from handful.heads.objects.learning import OCTAVE, smallest_size
from handful.heads.objects.network import TOKEN_STEP, WIDTH

if TYPE_CHECKING:
    from handful.graphs.builder import GraphBuilder

LAYERS = (6, 9, 12)
PYRAMID_VERSION = 1  # of what is cached
TILE_SIDE = 24  # patches
SMALL_OBJECT, SMALL_OBJECT_AT_LEAST = 2.5, 1.8  # patches along its side, on the finest level
FEWEST_PATCHES, PLENTY_OF_PATCHES, MAX_PATCHES = 640, 4_096, 65_536  # of a frame's finest level
COARSEST = 30  # patches of a level, at least
MOST_ENLARGED = 3
SAME_SIZE = 1.25  # Frames whose areas differ by less than this factor count as equally large.
PROJECTION_TILES = 12
WHITENING = 0.25  # from 0, which keeps the components' variances, to 1, which makes them equal


class Follows(StrEnum):
    """What an object's size in pixels depends on, and so how a frame of another size is read."""

    FRAME = "frame"  # as in photos: each frame is scaled to the same number of patches
    PIXELS = "pixels"  # as on a scanner: each is scaled by the same factor
    EITHER = "either"  # The examples are of one size and cannot tell, so a frame of another is read in both ways.


@dataclass(frozen=True)
class Pyramid:
    """A frame of the examples' usual `width` and `height` has `patches` on its finest level. Levels halve its sides."""

    width: int = 1
    height: int = 1
    patches: float = FEWEST_PATCHES
    levels: int = 1
    follows: str = Follows.FRAME.value

    @classmethod
    def choose(cls, frames: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> Pyramid:
        """For (objects, 2) widths and heights of their frames, (objects, 4) boxes, and their classes."""
        sizes, sides = np.sqrt(areas(boxes)), np.sqrt(frames.prod(1))
        width, height = frames[np.argsort(sides, kind="stable")[len(sides) // 2]].tolist()
        usual_side, follows = np.sqrt(width * height), Follows.FRAME
        if (sides.max() / sides.min()) ** 2 < SAME_SIZE:
            follows = Follows.EITHER if np.median(sizes / sides) < 1 / 4 else Follows.FRAME
        elif np.log(sizes).std() < 0.7 * np.log(sizes / sides).std():
            follows = Follows.PIXELS
        shares = sizes / (usual_side if follows == Follows.PIXELS else sides)
        by_class = [np.median(shares[labels == label]) for label in np.unique(labels) if (labels == label).sum() > 1]
        small = min([np.quantile(shares, 0.1), *by_class])
        smallest = min(small, 1.1 * np.quantile(shares, 0.01))  # Wrong labels can hide a rare class of small objects.
        wanted = min((SMALL_OBJECT / smallest) ** 2, max((SMALL_OBJECT_AT_LEAST / small) ** 2, PLENTY_OF_PATCHES))
        patches = np.clip(min(wanted, (MOST_ENLARGED * usual_side / PATCH) ** 2), FEWEST_PATCHES, MAX_PATCHES)
        # In steps of half an octave, so that a few more boxes seldom change the scale.
        patches = min(FEWEST_PATCHES * 2 ** (np.round(2 * np.log2(patches / FEWEST_PATCHES)) / 2), MAX_PATCHES)
        on_finest = shares * np.sqrt(patches)
        # There is always one level more than the examples need, for objects that are larger than any of them.
        levels = 2 + np.ceil(np.log2(max(np.quantile(on_finest, 0.97) / (1.1 * OCTAVE * smallest_size(on_finest)), 1)))
        return cls(
            int(width),
            int(height),
            float(patches),
            int(min(levels, 1 + np.log2(patches / COARSEST) / 2)),
            follows.value,
        )

    @property
    def patch_side(self) -> float:
        """In pixels of the usual frame."""
        return float(np.sqrt(self.width * self.height / self.patches))

    def patches_of(self, area: Array, follows: str | None = None) -> Array:
        """Those of the finest level of a frame with so many pixels."""
        in_pixels = (follows or self.follows) == Follows.PIXELS
        return area / self.patch_side**2 if in_pixels else area * 0 + self.patches

    def cuts(self, height: Array, width: Array, patches: Array) -> list[tuple[Cuts, Cuts]]:
        """For each level, the cuts down and across a frame. The arguments are float64 scalars."""
        xp, cuts = array_namespace(height), []
        for level in range(self.levels):
            shrink = xp.sqrt(patches / (height * width)) / 2**level
            rows, columns = (xp.maximum(xp.floor(side * shrink + 0.5), OVERLAP + 1) for side in (height, width))
            longest = xp.astype(xp.where(rows * columns > 1.2 * TILE_SIDE**2, TILE_SIDE, 2 * TILE_SIDE), xp.float64)
            cuts.append((Cuts.along(rows, longest), Cuts.along(columns, longest)))
        return cuts


@dataclass(frozen=True, eq=False, kw_only=True)
class PyramidFeaturizer(TokenFeaturizer):
    """Its features' `tokens` are the bytes of an `EncodedFrame`.

    Attributes:
        projection: (token width + 1, WIDTH) from the encoder's tokens to their principal components, with an intercept.
        for_examples: None for frames that are asked about. Otherwise, whether to add the views that a fit learns from.
    """

    layers: ClassVar = LAYERS
    pyramid: Pyramid = Pyramid()
    projection: np.ndarray = field(default_factory=lambda: np.zeros((1, WIDTH), np.float32))
    for_examples: bool | None = None

    @property
    def input_size(self) -> tuple[int, int]:
        return self.pyramid.width, self.pyramid.height

    def __str__(self) -> str:
        spec, pyramid = self.network.spec, self.pyramid
        return f"{spec.name}, {pyramid.levels} scales from {PATCH / pyramid.patch_side:.2g}, speed {spec.precision}"

    def projecting(self, pictures: Sequence[Callable[[], Image.Image]], boxes: Sequence[np.ndarray]) -> Self:
        """The featurizer with the principal components of some tiles around these frames' boxes."""
        rng, tokens = np.random.default_rng(0), []
        for number in range(PROJECTION_TILES):
            frame = number * len(pictures) // PROJECTION_TILES
            try:
                picture, box = pictures[frame](), boxes[frame][rng.integers(len(boxes[frame]))]
            except UnreadableImageError:  # It is cut off behind its header. The audit will list it.
                continue
            area, size = picture.width * picture.height, np.array(picture.size)
            patch = np.sqrt(area / self.pyramid.patches_of(area)) * 2 ** (number % 3 / 2)  # in pixels
            grid = np.clip(size // patch, 1, TILE_SIDE).astype(int)
            span = np.minimum(grid * patch, size)
            corner = np.clip((box[:2] + box[2:] - span) / 2, 0, size - span)
            tile = resized(picture.crop((*corner, *(corner + span))), *(grid[::-1] * PATCH).tolist())
            found = self.network.embed_patches(np.ascontiguousarray(tile[:, :: 1 - number % 2 * 2]))[1]
            tokens.append(found.reshape(grid.prod(), -1))
        if not tokens:
            raise InputError("None of the images with boxes can be read: check them.")
        return replace(self, projection=principal_components(np.concatenate(tokens)))

    # Features

    def _open_cache(self, reading: str) -> Cache:
        settings = hashlib.sha256(repr((asdict(self.pyramid), self.for_examples)).encode() + self.projection.tobytes())
        return Cache("pyramids", f"{self.network.cache_key}/{PYRAMID_VERSION}/{settings.hexdigest()[:24]}/{reading}")

    def _views(self, picture: Image.Image) -> dict[str, tuple[Image.Image, float]]:
        """Each view's picture, and the patches of its finest level."""
        area, pyramid = picture.width * picture.height, self.pyramid
        patches, by_pixels = pyramid.patches_of(area), pyramid.patches_of(area, Follows.PIXELS)
        is_in_doubt = pyramid.follows == Follows.EITHER and abs(np.log(by_pixels / patches)) > np.log(SAME_SIZE)
        if patches > MAX_PATCHES + 1:
            most = MAX_PATCHES * pyramid.patch_side**2 / 1e6
            raise UnreadableImageError(f"the frame is over this model's limit of {most:.3g} megapixels: cut it up")
        views = {PLAIN: (picture, patches)}
        if self.for_examples:
            views |= {MIRRORED: (mirrored := ImageOps.mirror(picture), patches), SMALLER: (mirrored, patches / 2)}
        elif self.for_examples is None and is_in_doubt:
            views[RESCALED] = picture, min(by_pixels, MAX_PATCHES)
        return views

    def _encode(self, opened: OpenSample) -> bytes:
        arrays = {"size": np.array(opened.picture.size)}
        for name, (picture, patches) in self._views(opened.picture).items():
            shape = (np.asarray(value, np.float64) for value in (picture.height, picture.width, patches))
            for number, (down, across) in enumerate(self.pyramid.cuts(*shape)):
                frame = resized(picture, int(down.pixels), int(across.pixels))
                picture = Image.fromarray(frame)  # The next level is made from this one.
                vectors, tokens = zip(*map(self._encode_tile, cut(frame, down, across)), strict=True)
                arrays[f"{name}/{number}"] = stitch(np.stack(tokens), down, across, WIDTH)
                if name == PLAIN:
                    arrays["vector"] = np.mean(vectors, axis=0)
        return arrays.pop("vector").astype("<f4").tobytes() + save(arrays)

    def _encode_tile(self, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vector, tokens = encode_tile(self.network, tile)
        return vector, self._projected(tokens.reshape(-1, tokens.shape[-1])).reshape(*tokens.shape[:2], WIDTH)

    def _projected(self, tokens: Array) -> Array:
        xp, steps = array_namespace(tokens), tokens @ self.projection[:-1] + self.projection[-1]
        return xp.astype(xp.clip(xp.floor(steps + 0.5), -127, 127), np.int8)

    def _unpack(self, content: bytes) -> tuple[np.ndarray, np.ndarray]:
        vector = np.frombuffer(content, "<f4", sum(self.spaces))
        return vector, np.frombuffer(content, np.int8, offset=vector.nbytes)

    def in_graph(self, graph: GraphBuilder, image: str) -> dict[str, str]:
        """The plain view of `_encode`. One loop cannot take tiles of several shapes, so each level has its own."""
        import onnx  # It is slow to import, and only an export needs it.

        from handful.encoders.resizing import scaled
        from handful.graphs.batching import one_at_a_time
        from handful.graphs.tracing import Namespace, Traced

        each_tile = one_at_a_time(onnx.load_from_string(self.network.graph()))
        # The loops share one copy of the weights, which therefore stands outside them.
        weights = each_tile.graph.node[0].attribute[0].g.initializer
        graph.constants += list(weights)
        del weights[:]
        shape = Namespace(graph).astype(Traced(graph, graph("Shape", image)), np.float64)
        cuts, levels = self.pyramid.cuts(shape[1], shape[2], self.pyramid.patches_of(shape[1] * shape[2])), {}
        for number, (down, across) in enumerate(cuts):
            image = scaled(graph, image, down.pixels.name, across.pixels.name)
            tiles = cut(Traced(graph, image, np.uint8)[0], down, across)
            tokens = graph.several(
                2, "Scan", tiles.name, body=each_tile.graph.node[0].attribute[0].g, num_scan_inputs=1
            )[1]
            levels[f"level_{number}"] = stitch(self._projected(Traced(graph, tokens)), down, across, WIDTH).name
        return levels

    # The model file

    def stored(self) -> tuple[Record, Arrays]:
        record, arrays = super().stored()
        return record | {"pyramid": asdict(self.pyramid)}, arrays | {"projection": self.projection}

    @classmethod
    def restored(cls, record: Record, arrays: Arrays, weights: str | os.PathLike[str] | None, device: str) -> Self:
        restored = super().restored(record, arrays, weights, device)
        return replace(restored, pyramid=Pyramid(**record["pyramid"]), projection=arrays["projection"])


def frame_of(tokens: np.ndarray | None) -> EncodedFrame:
    """What the `tokens` of a readable sample's features hold."""
    assert tokens is not None
    return EncodedFrame.of(tokens.tobytes())


def principal_components(tokens: np.ndarray) -> np.ndarray:
    """A `projection` under which each layer counts alike, and the mean component deviates by 1 / TOKEN_STEP."""
    mean = tokens.mean(0)
    layers = (tokens - mean).reshape(len(tokens), len(LAYERS), -1)
    deviations = np.sqrt((layers**2).mean((0, 2))).repeat(layers.shape[2]) + 1e-6
    centred, width = (tokens - mean) / deviations, tokens.shape[1]
    variances, axes = scipy.linalg.eigh(centred.T @ centred / len(tokens), subset_by_index=(width - WIDTH, width - 1))
    variances, axes = variances[::-1].clip(1e-4), axes[:, ::-1]
    gains = variances ** (-WHITENING / 2)
    matrix = axes / deviations[:, None] * gains / np.sqrt((gains**2 * variances).mean()) / TOKEN_STEP
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)
