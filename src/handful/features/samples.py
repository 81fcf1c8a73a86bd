"""What a model is asked about, and what the encoder makes of it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import ceil, floor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from handful.boxes import Box
from handful.errors import UnreadableImageError
from handful.image_files import clip_container, is_clip
from handful.images import ImageInput, Reading, decode, read_bytes
from handful.images.capture import Capture, read_capture
from handful.images.clips import Clip, ClipFrame, ClipInput, open_clip


class DecodedFrame(NamedTuple):
    """A frame's upright pixels, the SHA-256 of its clip, and when it was taken."""

    picture: Image.Image
    digest: bytes
    capture: Capture

    @classmethod
    def of(cls, frame: ClipFrame, clip: Clip) -> DecodedFrame:
        return cls(frame.picture(), clip.digest, clip.capture_at(frame.moment))


def frame_content(clip_digest: bytes, moment: float) -> bytes:
    """What stands for a frame's content in its key."""
    return clip_digest + np.array(moment, "<f8").tobytes()


@dataclass(frozen=True)
class Sample:
    """An image or a clip's frame, or the part of it that lies in a box.

    Attributes:
        image: A path, a file's content, a PIL image or an array.
        box: x0, y0, x1 and y1, in pixels of the upright frame.
        time: For a clip, the seconds from its start.
        decoded: The frame at that time, from a reader that is going through the clip, so that it is not sought again.
    """

    image: ImageInput
    box: Box | None = None
    time: float | None = None
    decoded: DecodedFrame | None = field(default=None, compare=False, repr=False)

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

    @property
    def clip(self) -> ClipInput | None:
        """The file or the content, if it is that of a clip."""
        if isinstance(self.image, bytes):
            return self.image if clip_container(self.image) else None
        return self.image if isinstance(self.image, str | os.PathLike) and is_clip(self.image) else None

    def frame(self) -> DecodedFrame:
        """For a sample of a clip."""
        if self.decoded:
            return self.decoded
        if self.clip is None:
            raise UnreadableImageError("not a clip, and so it has no frame at a time")
        if self.time is None:
            raise UnreadableImageError("a video clip, where one image is needed")
        with open_clip(self.clip) as clip:
            return DecodedFrame.of(clip.frame_at(self.time), clip)

    @property
    def is_of_a_clip(self) -> bool:
        return self.time is not None or self.clip is not None

    def picture(self, at_least: int | None = None, reading: Reading | None = None) -> Image.Image:
        """The upright RGB pixels. The arguments are those of `decode`."""
        image = self.frame().picture if self.is_of_a_clip else self.image
        if self.box is None:
            return decode(image, at_least, reading)
        frame = decode(image, None, reading)  # The box is given in pixels of the full size.
        x0, y0, x1, y1 = self.box
        inside = max(floor(x0), 0), max(floor(y0), 0), min(ceil(x1), frame.width), min(ceil(y1), frame.height)
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            raise UnreadableImageError(f"the box {self.box} holds no pixel of the {frame.width}×{frame.height} frame")
        return frame.crop(inside)


class OpenSample:
    """A sample whose file has been read once. It is decoded at most once, and only when its picture is asked for.

    Attributes:
        key: A SHA-256 that covers the content, the time and the box. For a whole image, it is the hash of its bytes.
    """

    def __init__(self, sample: Sample, at_least: int | None, reading: Reading | None) -> None:
        if sample.is_of_a_clip:
            sample = replace(sample, decoded=sample.frame())
        elif sample.path is not None:
            sample = Sample(read_bytes(sample.path), sample.box)
        self._sample = sample
        self._decoding = at_least, reading
        self._picture: Image.Image | None = None
        content = self._sample.image
        if sample.decoded:
            content = frame_content(sample.decoded.digest, sample.time or 0.0)
        elif not isinstance(content, bytes):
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
        if self._sample.decoded:
            return self._sample.decoded.capture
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
        coarse: For an example at the speed `adaptive`, its vectors at the encoder's coarse looks, as float16.
        outputs: The head's outputs, if a stage of that speed has answered, so that the sample is not scored again.
    """

    sample: Sample
    key: str
    vector: np.ndarray | None = None
    tokens: np.ndarray | None = None
    signature: bytes | None = None
    error: str = ""
    out_of_scale: bool = False
    coarse: bytes | None = None
    outputs: Mapping[str, np.ndarray] | None = None
