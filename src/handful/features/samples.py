"""What a model is asked about, and what the encoder makes of it."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path

import numpy as np
from PIL import Image

from handful.boxes import Box
from handful.errors import UnreadableImageError
from handful.images import ImageInput, Reading, decode, read_bytes
from handful.images.capture import Capture, read_capture


@dataclass(frozen=True)
class Sample:
    """An image, or the part of it that lies in a box.

    Attributes:
        image: A path, a file's content, a PIL image or an array.
        box: x0, y0, x1 and y1, in pixels of the upright frame.
    """

    image: ImageInput
    box: Box | None = None

    @classmethod
    def of(cls, given: Sample | ImageInput) -> Sample:
        return given if isinstance(given, Sample) else cls(given)

    @property
    def path(self) -> str | None:
        """The path as it was given, or None for an image in memory."""
        return os.fspath(self.image) if isinstance(self.image, str | os.PathLike) else None

    @property
    def file(self) -> Path | None:
        return None if self.path is None else Path(self.path)

    def picture(self, at_least: int | None = None, reading: Reading | None = None) -> Image.Image:
        """The upright RGB pixels. The arguments are those of `decode`."""
        if self.box is None:
            return decode(self.image, at_least, reading)
        frame = decode(self.image, None, reading)  # The box is given in pixels of the full size.
        x0, y0, x1, y1 = self.box
        inside = max(floor(x0), 0), max(floor(y0), 0), min(ceil(x1), frame.width), min(ceil(y1), frame.height)
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            raise UnreadableImageError(f"the box {self.box} holds no pixel of the {frame.width}×{frame.height} frame")
        return frame.crop(inside)


class OpenSample:
    """A sample whose file has been read once. It is decoded at most once, and only when its picture is asked for.

    Attributes:
        key: A SHA-256 that covers the content and the box. For a whole file, it is the plain hash of its bytes.
    """

    def __init__(self, sample: Sample, at_least: int | None, reading: Reading | None) -> None:
        self._sample = sample if sample.path is None else Sample(read_bytes(sample.path), sample.box)
        self._decoding = at_least, reading
        self._picture: Image.Image | None = None
        content = self._sample.image
        if not isinstance(content, bytes):
            content = repr(self.picture.size).encode() + self.picture.tobytes()
        digest = hashlib.sha256(content)
        if sample.box is not None:
            digest.update(np.array(sample.box, "<f8").tobytes())
        self.key = digest.hexdigest()

    @property
    def is_file(self) -> bool:
        """Whether the key covers the metadata too, and not the pixels alone."""
        return isinstance(self._sample.image, bytes)

    @property
    def picture(self) -> Image.Image:
        if self._picture is None:  # `cached_property` would make all threads share one lock.
            self._picture = self._sample.picture(*self._decoding)
        return self._picture

    @property
    def capture(self) -> Capture | None:
        """When and with which camera it was taken."""
        image = self._sample.image
        return read_capture(image) if isinstance(image, bytes | Image.Image) else None


@dataclass(frozen=True)
class Features:
    """One sample's features, or else why it has none.

    Attributes:
        key: As in `OpenSample`, or "" if not even the file's bytes could be read.
        vector: (dimensions,) float32, or None if there is an `error`.
        tokens: int8 (rows, columns, width) patch tokens that cover the upright frame, from a featurizer of patches.
        signature: What other shots of the same object are recognised by, if that was asked for.
        out_of_scale: Whether the error is that an instrument's values lie far outside those of the examples.
    """

    sample: Sample
    key: str
    vector: np.ndarray | None = None
    tokens: np.ndarray | None = None
    signature: bytes | None = None
    error: str = ""
    out_of_scale: bool = False
