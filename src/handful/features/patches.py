"""A picture to the features of the whole frame and of its patches: in Python, and as the same steps in a graph."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from array_api_compat import array_namespace
from PIL import Image

from handful.encoders import Encoder
from handful.encoders.encoder import resized
from handful.errors import UnreadableImageError
from handful.features.cache import Cache
from handful.features.featurizer import Arrays, Featurizer, Record
from handful.features.samples import OpenSample
from handful.features.tiling import Tiling, choose_tiling, cut, frame_sizes, stitch
from handful.heads.base import Array
from handful.heads.patches import LEVELS, Frame
from handful.heads.spaces import TINY
from handful.images import ImageInput

if TYPE_CHECKING:
    from handful.graphs.builder import GraphBuilder

LAYERS = (9, 10, 12)
"""For `Encoder.with_patches`. The first two tell best that a patch is odd, and the last what it shows."""

FRAME_VERSION = 1  # of what a `Frame` holds, for the cache's key
SHAPE = struct.Struct("<3I")
BLANK_RANGE = 4  # levels of 255: no colour of a blank frame varies by more


@dataclass(frozen=True, eq=False, kw_only=True)
class TokenFeaturizer(Featurizer):
    """What all featurizers of patch tokens share. They read frames at their own shape, so every pixel is decoded.

    Attributes:
        layers: Those of the encoder whose tokens are taken.
        patch_encoder: The version of `encoder` that gives them. Of joined encoders, only one part has them.
    """

    layers: ClassVar[tuple[int, ...]]
    patch_encoder: Encoder

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        patch_encoder = encoder.with_patches(cls.layers)
        return cls(patch_encoder.spec.spaces, encoder, patch_encoder=patch_encoder)

    @property
    def network(self) -> Encoder:
        return self.patch_encoder

    def with_network(self, network: Encoder) -> Self:
        return replace(self, patch_encoder=network)

    @property
    def least_jpeg_side(self) -> None:
        return None


def encode_tile(encoder: Encoder, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vector and the (rows, columns, width) tokens of uint8 (height, width, 3) pixels."""
    vector, tokens = encoder.embed_patches(tile)
    if not np.isfinite(tokens).all():
        raise UnreadableImageError("the encoder gave values that are not finite")
    return vector, tokens


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchFeaturizer(TokenFeaturizer):
    """Reads a frame in overlapping tiles, at its own shape, and gives its patch tokens beside its vector.

    Attributes:
        frame_size: The width and height of the median example, if that is known.
    """

    layers: ClassVar[tuple[int, ...]] = LAYERS
    tiling: Tiling = field(default_factory=lambda: choose_tiling([]))
    frame_size: tuple[int, int] | None = None

    def fitted_to(self, images: Sequence[ImageInput], scale: float | None = None) -> Self:
        """`scale` is what frames are scaled by, if their size is not to decide."""
        fitted = super().fitted_to(images)
        sizes = frame_sizes(images, fitted.reading)
        tiling = choose_tiling([width * height for width, height in sizes], scale)
        return replace(fitted, tiling=tiling, frame_size=sizes[len(sizes) // 2] if sizes else None)

    @property
    def input_size(self) -> tuple[int, int] | None:
        return self.frame_size

    def __str__(self) -> str:
        spec = self.network.spec
        return f"{spec.name}, in tiles at scale {self.tiling.usual_scale:.2g}, speed {spec.precision}"

    def _open_cache(self, reading: str) -> Cache:
        tiling = f"{self.tiling.scale}/{self.tiling.fewest}/{self.tiling.most}"
        return Cache("patches", f"{self.network.cache_key}/{FRAME_VERSION}/{tiling}/{reading}")

    def _frame(self, opened: OpenSample) -> Frame:
        return encode_frame(opened.picture, self.network, self.tiling)

    def _encode(self, opened: OpenSample) -> bytes:
        frame = self._frame(opened)
        return SHAPE.pack(*frame.tokens.shape) + bytes(frame.vector.astype("<f4")) + bytes(frame.tokens)

    def _unpack(self, content: bytes) -> tuple[np.ndarray, np.ndarray]:
        vector = np.frombuffer(content, "<f4", sum(self.spaces), SHAPE.size)
        tokens = np.frombuffer(content, np.int8, offset=SHAPE.size + vector.nbytes)
        return vector, tokens.reshape(SHAPE.unpack_from(content))

    def in_graph(self, graph: GraphBuilder, image: str) -> dict[str, str]:
        return dict(zip(Frame._fields, frame_in_graph(graph, image, self.network, self.tiling), strict=True))

    def stored(self) -> tuple[Record, Arrays]:
        record, arrays = super().stored()
        return record | {"tiling": asdict(self.tiling), "frame_size": self.frame_size}, arrays

    @classmethod
    def restored(cls, record: Record, arrays: Arrays, weights: str | os.PathLike[str] | None, device: str) -> Self:
        restored, size = super().restored(record, arrays, weights, device), record["frame_size"]
        return replace(restored, tiling=Tiling(**record["tiling"]), frame_size=size and tuple(size))


def encode_frame(picture: Image.Image, encoder: Encoder, tiling: Tiling) -> Frame:
    """Encode an upright RGB picture tile by tile, with an encoder from `with_patches(LAYERS)`."""
    down, across = tiling.layout(np.asarray(picture.height, np.float64), np.asarray(picture.width, np.float64))
    frame = resized(picture, int(down.pixels), int(across.pixels))
    vectors, tokens = map(
        np.stack, zip(*(encode_tile(encoder, tile) for tile in cut(frame, down, across)), strict=True)
    )
    width = vectors.shape[1]
    return Frame(_frame_vector(vectors, frame), _as_bytes(stitch(tokens, down, across, len(LAYERS) * width), width))


def frame_in_graph(graph: GraphBuilder, image: str, encoder: Encoder, tiling: Tiling) -> tuple[str, str]:
    """`encode_frame` for an upright uint8 (1, height, width, 3) value of a graph. Returns the values of a `Frame`."""
    import onnx  # It is slow to import, and only an export needs it.

    from handful.encoders.resizing import scaled
    from handful.graphs.batching import one_at_a_time
    from handful.graphs.tracing import Namespace, Traced

    sides = Namespace(graph).astype(Traced(graph, graph("Shape", image)), np.float64)
    down, across = tiling.layout(sides[1], sides[2])
    frame = Traced(graph, scaled(graph, image, down.pixels.name, across.pixels.name), np.uint8)[0]
    each_tile = one_at_a_time(onnx.load_from_string(encoder.graph())).SerializeToString()
    vectors, tokens = (
        Traced(graph, name) for name in graph.include(each_tile, "tiles/", cut(frame, down, across).name)
    )
    width = sum(encoder.spec.spaces)
    return _frame_vector(vectors, frame).name, _as_bytes(stitch(tokens, down, across, len(LAYERS) * width), width).name


def _as_bytes(tokens: Array, width: int) -> Array:
    """The layers' tokens as those of a `Frame`. Only their directions count, so each is stretched to fill a byte."""
    xp = array_namespace(tokens)
    earlier, later, last = (tokens[..., layer * width : (layer + 1) * width] for layer in range(len(LAYERS)))
    parts = [part / (xp.max(xp.abs(part), axis=-1, keepdims=True) + TINY) for part in (earlier + later, last)]
    return xp.astype(xp.floor(xp.concat(parts, axis=-1) * LEVELS + 0.5), np.int8)


def _frame_vector(vectors: Array, frame: Array) -> Array:
    xp = array_namespace(vectors)
    levels = xp.astype(xp.reshape(xp.permute_dims(frame, (2, 0, 1)), (3, -1)), xp.float32)
    spread = xp.max(xp.max(levels, axis=1) - xp.min(levels, axis=1), axis=0)
    return xp.mean(vectors, axis=0) * xp.astype(spread > BLANK_RANGE, xp.float32)
