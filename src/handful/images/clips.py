"""A video clip to upright frames, through PyAV. Frames are chosen by their timestamps, because frame rates vary."""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import floor
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from handful.errors import MissingExtraError, UnreadableImageError, require_extra
from handful.image_files import clip_container, is_clip, open_file
from handful.images.capture import Capture

ClipInput = str | os.PathLike[str] | bytes

STEP = 0.5  # seconds between sampled frames
TICK = 0.001  # seconds to which a moment is rounded
MAX_FRAME_PIXELS = 8192 * 4352
SKETCH_SIDE = 56
CHANGED_LEVELS = 12  # of 255; the noise of a sensor or a codec stays below this in a sketch
CHANGED_SHARE = 0.003  # of a sketch; a clock in the corner changes less, and an animal of 1% of the frame more
SHORTFALL = 0.5  # seconds by which a whole clip may end before its header says
USUAL_RATE = 25  # frames a second, for a clip that states none
EARLIEST_YEAR = 1980  # A clock that was never set gives 1904 or 1970.
PREVIEW_SIDE = 256
_FRAME_NAME = re.compile(r"(.+)#t=(\d+(?:\.\d+)?)(?:\.jpg|\.png)?", re.DOTALL)
_INDEXED = ("mov", "matroska")  # the containers in which a seek finds the same frame as reading from the start does


class ClipFrame(NamedTuple):
    """A decoded frame.

    Attributes:
        moment: Seconds from the start of the clip.
        pixel_shape: A pixel's width over its height.
        sketcher: The clip's own scaler. Making one for each frame would cost more than decoding it.
    """

    moment: float
    decoded: Any
    pixel_shape: float
    sketcher: Any

    def picture(self) -> Image.Image:
        """The RGB pixels as a player shows them."""
        picture: Image.Image = self.decoded.to_image(width=round(self.decoded.width * self.pixel_shape), threads=1)
        return picture.rotate(self.decoded.rotation, expand=True) if self.decoded.rotation else picture

    def sketch(self) -> np.ndarray:
        """int16 (SKETCH_SIDE, SKETCH_SIDE, 3) mean colours, by which frames are compared."""
        small = self.sketcher.reformat(self.decoded, SKETCH_SIDE, SKETCH_SIDE, "rgb24", interpolation="AREA", threads=1)
        return np.asarray(small.to_ndarray(), np.int16)


def changed_share(sketches: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The share of each of the (..., side, side, 3) sketches that differs from the other one."""
    red, green, blue = np.moveaxis(np.abs(sketches - other) > CHANGED_LEVELS, -1, 0)
    return np.asarray((red | green | blue).mean((-1, -2)))


class Clip:
    """An open clip, whose frames can be read once.

    Attributes:
        length: The seconds that have been read so far.
        warning: Once the frames have been read, what was wrong with the file, or None.
    """

    def __init__(self, source: ClipInput, container: Any, kind: str) -> None:
        self._source, self._container, self._kind = source, container, kind
        self._stream = container.streams.best("video")
        if self._stream is None or self._stream.codec_context is None:
            raise UnreadableImageError("the clip holds no video that can be decoded")
        if self._stream.width * self._stream.height > MAX_FRAME_PIXELS:
            raise UnreadableImageError("the clip's frames are over the limit of 8K")
        self._stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self.frame_rate = float(self._stream.average_rate or self._stream.guessed_rate or USUAL_RATE)
        self._origin = float((self._stream.start_time or 0) * self._stream.time_base)
        self.length = 0.0
        self.warning: str | None = None

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 of the file."""
        return digest_of(self._source)

    @cached_property
    def capture(self) -> Capture:
        """A time is taken as it is written, since a trail camera writes its own clock and calls that UTC."""
        tags = {name.lower().removeprefix("com.apple.quicktime."): text for name, text in self._tags.items()}
        camera = " ".join(filter(None, (tags.get(name, "").strip() for name in ("make", "model"))))
        for name in ("creationdate", "creation_time", "date"):
            with suppress(KeyError, ValueError):
                start = datetime.fromisoformat(tags[name].strip())
                if start.year >= EARLIEST_YEAR and ":" in tags[name]:
                    return Capture(start.replace(tzinfo=UTC).timestamp(), camera)
        return Capture(None, camera)

    def capture_at(self, moment: float) -> Capture:
        return Capture(self.capture.time and self.capture.time + moment, self.capture.camera)

    @property
    def _tags(self) -> dict[str, str]:
        return {**self._stream.metadata, **self._container.metadata}

    @cached_property
    def stated_length(self) -> float:
        """The seconds of video that the header promises, or 0."""
        stream = self._stream
        if self._kind == "avi":  # FFmpeg shortens the duration of a cut-off AVI to suit the file's size.
            return float(stream.frames * stream.time_base)
        if stream.duration:
            return float(stream.duration * stream.time_base)
        if found := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            return int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3]) - self._origin
        return float(self._container.duration or 0) / 1e6 - self._origin

    def sampled(self) -> Iterator[ClipFrame]:
        """The frames that a player shows every `STEP` seconds, each once, and the last one."""
        shown, due = None, 0.0
        for frame in self._frames():
            if shown and frame.moment > due:
                yield shown
                due = STEP * (floor((frame.moment - TICK / 2) / STEP) + 1)
            shown = frame
        if shown is None:
            raise UnreadableImageError("the clip is cut off or damaged, and no frame can be read")
        yield shown
        if self.length < self.stated_length - max(SHORTFALL, 2 / self.frame_rate):
            self.warning = f"the clip is cut off after {self.length:.1f} of {self.stated_length:.1f} seconds"

    def frame_at(self, moment: float) -> ClipFrame:
        """The frame that a player shows at this moment."""
        if self._kind in _INDEXED and 0 < moment <= self.stated_length:
            self._container.seek(int((moment + self._origin) / self._stream.time_base), stream=self._stream)
        shown = None
        for frame in self._frames():
            if shown and frame.moment > moment + TICK / 2:
                return shown
            shown = frame
        if shown is None or moment > self.length + TICK:
            raise UnreadableImageError(f"the clip has no frame at {moment:g} seconds")
        return shown

    def _frames(self) -> Iterator[ClipFrame]:
        """All that can be decoded, with moments that never go back."""
        from av.video.reformatter import VideoReformatter

        sketcher = VideoReformatter()
        pixel_shape = min(max(float(self._stream.sample_aspect_ratio or 1), 0.25), 4)
        origin, latest, usual = self._origin, 0.0, 1 / self.frame_rate
        for frame in self._decoded():
            stamp = origin + self.length if frame.time is None else frame.time
            if stamp - origin < latest - 1:  # Two recordings were joined, and the clock starts again.
                origin = stamp - self.length
            latest = max(latest, stamp - origin)
            self.length = latest + (float(frame.duration * self._stream.time_base) or usual)
            yield ClipFrame(round(latest, 3), frame, pixel_shape, sketcher)

    def _decoded(self) -> Iterator[Any]:
        import av

        damaged = "the clip is cut off or damaged, and some frames are missing"
        try:
            for packet in self._container.demux(self._stream):
                if packet.is_corrupt:
                    self.warning = damaged
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.warning = damaged
        except (av.FFmpegError, IndexError):  # The latter comes of a stream that the header did not announce.
            self.warning = damaged
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)


class _Seekable:
    """A damaged index may point anywhere. FFmpeg copes with a seek that fails, but not with one that raises."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read, self.tell, self._seek = stream.read, stream.tell, stream.seek

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, OverflowError, ValueError):
            return -1


@contextmanager
def open_clip(source: ClipInput) -> Iterator[Clip]:
    """Open a file, or its content.

    FFmpeg follows the paths and addresses in a playlist. So it gets an open stream and no name, is told which
    container that is, and is allowed no protocol.

    Raises:
        UnreadableImageError: With the cause, which may be that the extra `video` is missing.
    """
    try:
        require_extra("video", "av")
    except MissingExtraError as error:
        raise UnreadableImageError(f"a video clip. {error}".removesuffix(".")) from error
    import av

    with _opened(source) as stream:
        kind = clip_container(stream.read(1024))
        if kind is None:
            raise UnreadableImageError("not a clip in a supported format; a playlist is never followed")
        stream.seek(0)
        allowed = {"protocol_whitelist": "none", "format_whitelist": kind}
        try:
            options: dict[str, Any] = {"format": kind, "container_options": allowed, "metadata_errors": "replace"}
            with av.open(_Seekable(stream), "r", **options) as container:
                yield Clip(source, container, kind)
        except av.FFmpegError as error:
            raise UnreadableImageError("the clip is cut off or damaged, and no frame can be read") from error


def digest_of(source: ClipInput) -> bytes:
    with _opened(source) as stream:
        return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]


def frame_name(clip_name: str, moment: float) -> str:
    """As in a web address: `fox/1.mp4#t=2.5`."""
    return f"{clip_name}#t={moment:.10g}"


def split_frame_name(name: str) -> tuple[str, float | None]:
    """The clip and the moment in a frame's name, also if it was saved as a file. Any other name has no moment."""
    found = _FRAME_NAME.fullmatch(name)
    return (found[1], float(found[2])) if found and is_clip(found[1]) else (name, None)


@dataclass(frozen=True)
class FrameInClip:
    """Where a frame lies, so that it can be shown. `preview` is a JPEG within `PREVIEW_SIDE`, which spares a seek."""

    clip: ClipInput
    moment: float
    preview: bytes

    def picture(self) -> Image.Image:
        with open_clip(self.clip) as clip:
            return clip.frame_at(self.moment).picture()


def file_of(place: Path | FrameInClip) -> Path:
    """For what an example table has as the path of a source's row."""
    return Path(os.fsdecode(place.clip)) if isinstance(place, FrameInClip) else place


def _opened(source: ClipInput) -> AbstractContextManager[BinaryIO]:
    return io.BytesIO(source) if isinstance(source, bytes) else open_file(source, any_size=True)
