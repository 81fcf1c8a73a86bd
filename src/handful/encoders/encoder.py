"""An encoder: one ONNX graph from pixels to embeddings, and the record of how it embeds."""

from __future__ import annotations

import hashlib
import json
import threading
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from handful.encoders.speeds import EXACT, full_look, least_jpeg_side
from handful.errors import EncoderError, InputError
from handful.files import cache_folder, replacing
from handful.graphs.idle_cores import ElasticSession
from handful.graphs.runtime import CPU, NVIDIA, device_kind, open_session, provider_for

GRAPH_VERSION = 5  # of the cached graphs; raise it when a builder's results change
CHECKSUM_BYTES = 4
# onnxruntime reads an optimised graph by its path, so its checksum goes at the end, in a form that ONNX allows there:
# the protobuf field 6, `doc_string`, of 8 hexadecimal digits.
SEAL_FORMAT, SEAL_BYTES = b"\x32\x08%08x", 10


@dataclass(frozen=True)
class EncoderSpec:
    """Everything that decides an image's embedding. It is stored in the model file and keys the cache.

    Attributes:
        name: A registered name, or the name of the user's file.
        revision: The SHA-256 of the weights.
        size: The side, in pixels, of the square that the encoder sees.
        spaces: The widths of the embedding spaces, which lie side by side in a vector.
        crop: Whether the centre square is cut out, in place of scaling the whole frame.
        precision: The speed. "exact" is full decoding and float32.
    """

    name: str
    revision: str
    size: int
    spaces: tuple[int, ...]
    crop: bool = False
    precision: str = EXACT

    @property
    def fingerprint(self) -> str:
        deciding = asdict(self) | {"name": "", "precision": full_look(self.precision)}
        return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()[:24]

    @property
    def least_jpeg_side(self) -> int | None:
        return least_jpeg_side(self.precision, self.size)

    def cached_graph(self, stem: str) -> Path:
        return cache_folder() / "encoders" / f"{stem}-{self.fingerprint}-{GRAPH_VERSION}.onnx"


class TextVectors(NamedTuple):
    """float32 (texts, width) vectors, not normalised, and the place in `EncoderSpec.spaces` of their space."""

    vectors: np.ndarray
    space: int


class Encoder:
    """Embeds images. Nothing is downloaded, built or loaded before the first one.

    Args:
        spec: How it embeds.
        build: Returns the graph: input `pixels`, uint8 (batch, size, size, 3); output `embeddings`, float32
            (batch, dimensions).
        kept_at: Where the optimised graph is cached. None for a graph that cannot be had again by name, which the
            model file must therefore carry.
        parts: The encoders that it joins, which the model file stores in its place.
        device: Where it runs. That is no part of a model.
        patches: Does the work of `with_patches`, for a network that has patch tokens.
        text: Turns texts into (texts, width) vectors in the first space, for a network that has a text tower.
        coarse: At the speed `adaptive`, the same network for smaller squares, smallest first.
    """

    def __init__(
        self,
        spec: EncoderSpec,
        build: Callable[[], bytes],
        kept_at: Path | None = None,
        parts: tuple[Encoder, ...] = (),
        device: str = CPU,
        *,
        patches: Callable[[tuple[int, ...]], Encoder] | None = None,
        text: Callable[[Sequence[str]], np.ndarray] | None = None,
        coarse: tuple[Encoder, ...] = (),
    ) -> None:
        self.spec, self.parts, self.coarse = spec, parts, coarse
        self._build, self._kept_at, self._device = build, kept_at, device
        self._patches, self._text = patches, text
        self._session: Any = None
        self._lock = threading.Lock()

    @classmethod
    def carrying(cls, spec: EncoderSpec, graph: bytes) -> Encoder:
        """An encoder whose graph travels in the model file."""
        return cls(spec, partial(bytes, graph))

    def self_contained(self) -> Encoder:
        """The same encoder with its graphs inside, for a machine that has neither weights nor cache."""
        return self.carrying(self.spec, self.graph())._copy(coarse=tuple(one.self_contained() for one in self.coarse))

    def __getstate__(self) -> dict[str, Any]:
        private = {name: getattr(self, f"_{name}") for name in ("build", "kept_at", "device", "patches", "text")}
        return {"spec": self.spec, "parts": self.parts, "coarse": self.coarse} | private

    def __setstate__(self, state: dict[str, Any]) -> None:
        Encoder.__init__(self, **state)

    def _copy(self, **arguments: Any) -> Encoder:
        return Encoder(**Encoder.__getstate__(self) | arguments)

    def changed(self, **fields: Any) -> Encoder:
        """The same network with other fields in its record."""
        return self._copy(spec=replace(self.spec, **fields))

    def on(self, device: str) -> Encoder:
        """The same encoder on a device, whose absence is reported at once."""
        if device == self._device:
            return self
        provider_for(device)
        return self._copy(device=device, coarse=tuple(one.on(device) for one in self.coarse))

    def with_patches(self, layers: Sequence[int]) -> Encoder:
        """An encoder that also gives the patch tokens of `layers`, counted from 1, at the same speed and device.

        Its graph takes `pixels` of any height and width that are multiples of `PATCH`. Its second output, `patches`,
        is float32 (batch, rows, columns, layers * width). Of joined encoders, the first that has patch tokens is used.
        """
        for part in self.parts or (self,):
            if part._patches:
                return part._patches(tuple(map(int, layers))).on(self._device)
        raise EncoderError(f"{self.spec.name} gives no patch tokens: use --encoder dinov2-small, dinov2-base or best.")

    @property
    def reads_text(self) -> bool:
        return any(part._text for part in self.parts or (self,))

    def embed_texts(self, texts: Sequence[str]) -> TextVectors:
        """Vectors of one or more texts, which lie near those of the images that they describe."""
        space = 0
        for part in self.parts or (self,):
            if part._text:
                return TextVectors(part._text(texts), space)
            space += len(part.spec.spaces)
        raise EncoderError(f"{self.spec.name} cannot read text: use --encoder siglip2-base or --encoder best.")

    @property
    def cache_key(self) -> str:
        """Stands for all that decides its vectors. Each kind of device rounds in its own way."""
        return f"{self.spec.fingerprint}/{device_kind(self._device)}"

    @property
    def found_by_name(self) -> bool:
        return self._kept_at is not None

    def prepare(self, image: Image.Image) -> np.ndarray:
        """An RGB image as uint8 (size, size, 3)."""
        if self.spec.crop:
            side = min(image.size)
            left, top = ((length - side) // 2 for length in image.size)
            image = image.crop((left, top, left + side, top + side))
        return resized(image, self.spec.size, self.spec.size)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (images, size, size, 3) to float32 (images, dimensions), on the calling thread.

        Images go through the graph one at a time, so that none can affect another.
        """
        session = self.start()
        return np.concatenate([session.run(None, {"pixels": image[None]})[0] for image in pixels])

    def embed_patches(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For an encoder from `with_patches`: one uint8 (height, width, 3) image's vector and its patch tokens."""
        vectors, patches = self.start().run(None, {"pixels": pixels[None]})
        return vectors[0], patches[0]

    def graph(self) -> bytes:
        """The ONNX model, for any device. It is cached, so that the weights are needed only once."""
        if self._kept_at is None or self.parts:
            return self._build()
        path = self._kept_at.with_suffix(".plain")
        graph = read_cached(path)
        if not graph:
            write_cached(path, graph := self._build())
        return graph

    def start(self) -> Any:
        """Load the graph now, if that has not been done."""
        with self._lock:
            if self._session is None:
                session = self._open()
                # Only of our own graphs do we know that more threads give the same bits.
                self._session = ElasticSession(session, self._open) if self._optimised_at else session
            return self._session

    def _open(self, threads: int = 1) -> Any:
        return self._open_optimised(threads) or self._open_fresh(threads)

    @property
    def _optimised_at(self) -> Path | None:
        """The optimised graph suits only the CPU."""
        return self._kept_at if self._device == CPU else None

    def _open_optimised(self, threads: int) -> Any:
        path = self._optimised_at
        try:
            return open_session(path, threads=threads) if path and _is_sealed(path) else None
        except Exception:  # absent, or from another version; onnxruntime's errors have no common base
            return None

    def _open_fresh(self, threads: int) -> Any:
        graph = self.graph()
        if device_kind(self._device) in NVIDIA and b"DynamicQuantizeLinear" in graph:
            warnings.warn(
                f"At the speed {self.spec.precision}, most of {self.spec.name} runs on the CPU and not on "
                f"{self._device}: fit with --speed exact.",
                stacklevel=1,
            )
        if self._optimised_at:
            with suppress(Exception), replacing(self._optimised_at) as file:  # a read-only cache only costs time
                open_session(graph, save_as=file)
                _seal(file)
        try:
            return self._open_optimised(threads) or open_session(graph, self._device, threads=threads)
        except EncoderError:
            raise
        except Exception as error:
            raise EncoderError(f"onnxruntime cannot run {self.spec.name} on {self._device}: {error}") from error


def resized(image: Image.Image, height: int, width: int) -> np.ndarray:
    """uint8 (height, width, 3). The width comes first, as in an export: Pillow's own order depends on its version."""
    image = image.resize((width, image.height), Image.Resampling.BICUBIC)
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))


def read_cached(path: Path) -> bytes | None:
    """What `write_cached` wrote, or None if that is absent or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum, content = file.read(CHECKSUM_BYTES), file.read()
        if checksum == _checksum(content):
            return content
    return None


def write_cached(path: Path, content: bytes) -> None:
    """Write the content after its checksum. A cache that cannot be written only costs time."""
    with suppress(OSError, InputError), replacing(path) as partial_path, partial_path.open("wb") as file:
        file.writelines([_checksum(content), content])


def _seal(path: Path) -> None:
    with path.open("rb+") as file:
        file.write(_seal_of(file, path.stat().st_size))


def _is_sealed(path: Path) -> bool:
    """Whether the file is as it was written. One with damaged weights would load, and give other vectors."""
    with path.open("rb") as file:
        return _seal_of(file, path.stat().st_size - SEAL_BYTES) == file.read()


def _seal_of(file: BinaryIO, length: int) -> bytes:
    checksum = 0
    for start in range(0, length, 2**20):
        checksum = zlib.crc32(file.read(min(2**20, length - start)), checksum)
    return SEAL_FORMAT % checksum


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
