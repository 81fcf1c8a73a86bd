"""Clips on the review page, where each is the few frames that `fit` would take of it."""

import hashlib
import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from PIL import ExifTags, Image

from handful.errors import InputError, UnreadableImageError
from handful.features.clips import example_moments, frames_at
from handful.features.samples import DecodedFrame, Features, OpenSample, Sample
from handful.images.clips import FrameInClip, frame_name

NewClip = dict[str, Features]
"""A new clip's frames by name, or its own name and its error."""


class NewClips:
    """Makes photos of a new clip's frames, so that they can be added as any image is, and the clip is not copied."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="handful-frames-", ignore_cleanup_errors=True)

    def read(self, name: str, clip: bytes | Path, encode: Callable[[bytes | Path], Features]) -> NewClip:
        """The frames of a dropped clip are dropped images, and those of a folder's clip are files."""
        frames = {}
        try:
            for sample in frames_at(clip, example_moments(clip)[0]):
                photo = _as_photo(sample.frame())
                frames[f"{frame_name(name, sample.time or 0)}.jpg"] = encode(
                    photo if isinstance(clip, bytes) else self._saved(photo)
                )
        except UnreadableImageError as error:
            return {name: Features(Sample(clip), "", error=str(error))}
        return frames

    def _saved(self, photo: bytes) -> Path:
        path = Path(self._scratch.name, f"{hashlib.sha256(photo).hexdigest()}.jpg")
        if not path.exists():
            path.write_bytes(photo)
        return path

    def close(self) -> None:
        self._scratch.cleanup()


def _as_photo(frame: DecodedFrame) -> bytes:
    """A JPEG that records the frame's time and camera."""
    exif, content = Image.Exif(), io.BytesIO()
    if frame.capture.time:
        with suppress(OverflowError, ValueError):  # A damaged clip may state any time.
            taken = datetime.fromtimestamp(frame.capture.time, UTC)
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken.strftime("%Y:%m:%d %H:%M:%S")
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.SubsecTimeOriginal] = taken.strftime("%f")
        exif[ExifTags.Base.Model] = frame.capture.camera[:200]
    frame.picture.save(content, "JPEG", quality=95, subsampling=0, exif=exif)
    return content.getvalue()


def unchanged_frame(name: str, frame: FrameInClip, key: str) -> bytes:
    """A frame as a PNG, if its clip is still the one that was reviewed."""
    try:
        opened = OpenSample(Sample(frame.clip, time=frame.moment), None, None)
    except UnreadableImageError as error:
        raise InputError(f"{name} has gone since the review began ({error}): start handful review again.") from error
    if opened.key != key:
        raise InputError(f"{name} has changed since the review began: start handful review again.")
    content = io.BytesIO()
    opened.picture.save(content, "PNG", compress_level=1)
    return content.getvalue()
