"""Images to features: read, look up in the cache, decode and encode, one image on each core."""

from __future__ import annotations

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from handful.encoders.cache import Cache, EmbeddingCache
from handful.errors import UnreadableImageError
from handful.graphs.runtime import available_cores
from handful.groups.signatures import SIGNATURE_VERSION, signature_of
from handful.heads.parallel import one_thread_if_small
from handful.images import ImageInput, decode, read_bytes
from handful.images.capture import read_capture
from handful.model.setup import Setup

if TYPE_CHECKING:
    from handful.model.inspection.frames import Frame
    from handful.model.inspection.setup import InspectionSetup

LOOKAHEAD = 4  # images in hand for each core


@dataclass(frozen=True)
class Embedded:
    """One image's features, or else why it has none.

    Attributes:
        content_hash: "" if not even its bytes could be read.
        signature: What other shots of the same thing are recognised by, if that was asked for.
        frame: For inspection, the features of its patches.
    """

    image: ImageInput
    content_hash: str
    vector: np.ndarray | None
    error: str = ""
    signature: bytes | None = None
    frame: Frame | None = None


class Caches:
    """The caches of one way of reading and embedding images."""

    def __init__(self, setup: Setup) -> None:
        variant = json.dumps(setup.reading, sort_keys=True) if setup.reading else ""
        self.vectors = EmbeddingCache(setup.image_encoder.spec, variant)
        self.signatures = Cache("signatures", f"{SIGNATURE_VERSION}/{setup.least_jpeg_side}/{variant}")
        self.frames = Cache("patches", f"{setup.inspection.fingerprint}/{variant}") if setup.inspection else None

    def close(self) -> None:
        self.vectors.close()
        self.signatures.close()
        if self.frames:
            self.frames.close()


def embed_image(setup: Setup, image: ImageInput, caches: Caches | None = None, signed: bool = False) -> Embedded:
    """Embed on the calling thread. An unreadable image is a result, not an exception."""
    digest = ""
    try:
        opened = _Opened(setup, image)
        digest = opened.digest
        frame = opened.frame(setup.inspection, caches.frames if caches else None) if setup.inspection else None
        vector = frame.vector if frame else caches.vectors.get(digest) if caches else None
        if vector is None:
            vector = opened.vector()
            if caches:
                caches.vectors.put(digest, vector)
        # The hash of an image in memory does not cover the capture time that its signature holds.
        kept = caches.signatures if caches and opened.content is not None else None
        signature = _remembered(kept, digest, opened.signature) if signed else None
    except UnreadableImageError as error:
        return Embedded(image, digest, None, str(error))
    return Embedded(image, digest, vector, signature=signature, frame=frame)


def sign_image(setup: Setup, image: ImageInput) -> bytes | None:
    """An image's signature alone, or None if it cannot be read."""
    try:
        return _Opened(setup, image).signature()
    except UnreadableImageError:
        return None


def _remembered(cache: Cache | None, digest: str, work_out: Callable[[], bytes]) -> bytes:
    content = cache.read(digest) if cache else None
    if content is None:
        content = work_out()
        if cache:
            cache.write(digest, content)
    return content


class _Opened:
    """One image, which is decoded at most once, and only if something is not in the cache."""

    def __init__(self, setup: Setup, image: ImageInput) -> None:
        self._setup, self._image = setup, image
        self.content = read_bytes(image) if isinstance(image, str | os.PathLike) else None
        if isinstance(image, bytes):
            self.content = image
        hashed = repr(self.picture.size).encode() + self.picture.tobytes() if self.content is None else self.content
        self.digest = hashlib.sha256(hashed).hexdigest()

    @property
    def picture(self) -> Image.Image:
        if not hasattr(self, "_picture"):  # `cached_property` would make all threads share one lock
            given = self._image if self.content is None else self.content
            self._picture = decode(given, self._setup.least_jpeg_side, self._setup.reading)
        return self._picture

    def vector(self) -> np.ndarray:
        encoder = self._setup.image_encoder
        vector: np.ndarray = encoder.embed(encoder.prepare(self.picture)[None])[0]
        if not np.isfinite(vector).all():
            raise UnreadableImageError("the encoder gave values that are not finite")
        return vector

    def frame(self, inspection: InspectionSetup, cache: Cache | None) -> Frame:
        from handful.model.inspection.frames import Frame, look_at

        def encode() -> bytes:
            return look_at(self.picture, inspection.encoder, inspection.tiling).to_bytes()

        return Frame.from_bytes(_remembered(cache, self.digest, encode))

    def signature(self) -> bytes:
        with_metadata = self._image if isinstance(self._image, Image.Image) else self.content
        picture, capture = self.picture, None if with_metadata is None else read_capture(with_metadata)
        with one_thread_if_small(1):  # or BLAS's idle threads would spin on the cores that are embedding
            return signature_of(picture, capture).tobytes()


def embed_images(setup: Setup, images: Iterable[ImageInput], signed: bool = False) -> Iterator[Embedded]:
    """Results in order. `images` is consumed as they are needed."""
    cores = available_cores()
    waiting: deque[Future[Embedded]] = deque()
    with closing(Caches(setup)) as caches, ThreadPoolExecutor(cores) as pool:
        try:
            for image in images:
                waiting.append(pool.submit(embed_image, setup, image, caches, signed))
                if len(waiting) >= LOOKAHEAD * cores:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
