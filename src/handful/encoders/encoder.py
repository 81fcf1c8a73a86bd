"""An encoder: one ONNX graph from pixels to embeddings, and the record of how it embeds."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.errors import EncoderError, InputError
from handful.files import write_whole
from handful.runtime import open_session


@dataclass(frozen=True)
class EncoderSpec:
    """Everything that decides an image's embedding. It is stored in the model file and keys the cache.

    Attributes:
        name: A registered name, or the name of the user's file.
        revision: The SHA-256 of the weights.
        size: The side, in pixels, of the square that the encoder sees.
        spaces: The widths of the embedding spaces, which lie side by side in a vector.
        crop: Whether the centre square is cut out, in place of scaling the whole frame.
        precision: How exactly it works. "exact" is full decoding and float32.
    """

    name: str
    revision: str
    size: int
    spaces: tuple[int, ...]
    crop: bool = False
    precision: str = "exact"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self) | {"name": ""}).encode()).hexdigest()[:24]


class Encoder:
    """Embeds images. Nothing is downloaded, built or loaded before the first one.

    Args:
        spec: How it embeds.
        build: Returns the graph: input `pixels`, uint8 (batch, size, size, 3); output `embeddings`, float32
            (batch, dimensions).
        kept_at: Where the built graph is cached. None for a graph that cannot be had again by name, which the
            model file must therefore carry.
    """

    def __init__(self, spec: EncoderSpec, build: Callable[[], bytes], kept_at: Path | None = None) -> None:
        self.spec = spec
        self.graph = build
        self._kept_at = kept_at
        self._session: Any = None
        self._lock = threading.Lock()

    @classmethod
    def carrying(cls, spec: EncoderSpec, graph: bytes) -> Encoder:
        """An encoder whose graph travels in the model file."""
        return cls(spec, partial(bytes, graph))

    def __getstate__(self) -> dict[str, Any]:
        return {"spec": self.spec, "build": self.graph, "kept_at": self._kept_at}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Encoder.__init__(self, **state)

    @property
    def found_by_name(self) -> bool:
        return self._kept_at is not None

    def prepare(self, image: Image.Image) -> np.ndarray:
        """An RGB image as uint8 (size, size, 3)."""
        if self.spec.crop:
            side = min(image.size)
            left, top = ((length - side) // 2 for length in image.size)
            image = image.crop((left, top, left + side, top + side))
        return np.asarray(image.resize((self.spec.size, self.spec.size), Image.Resampling.BICUBIC))

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (images, size, size, 3) to float32 (images, dimensions), on the calling thread.

        Images go through the graph one at a time, so that none can affect another.
        """
        session = self.start()
        return np.concatenate([session.run(None, {"pixels": image[None]})[0] for image in pixels])

    def start(self) -> Any:
        """Load the graph now, if that has not been done."""
        with self._lock:
            if self._session is None:
                self._session = self._open_kept() or self._open_fresh()
            return self._session

    def _open_kept(self) -> Any:
        try:
            return open_session(self._kept_at) if self._kept_at else None
        except Exception:  # absent or damaged; onnxruntime's errors have no common base
            return None

    def _open_fresh(self) -> Any:
        graph = self.graph()
        try:
            session = open_session(graph)
        except Exception as error:
            raise EncoderError(f"onnxruntime cannot run the encoder {self.spec.name}: {error}") from error
        if self._kept_at:
            with suppress(OSError, InputError):  # a read-only cache costs time and nothing else
                write_whole(self._kept_at, graph)
        return session
