"""Samples to features: read, look up in the cache, decode and encode, with one sample on each core."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from handful.encoders import Encoder, EncoderSpec, restore_encoder, restore_joined
from handful.errors import InputError, OutOfScaleError, UnreadableImageError
from handful.features.cache import Cache
from handful.features.samples import Features, OpenSample, Sample
from handful.graphs.idle_cores import perhaps_alone
from handful.graphs.runtime import available_cores
from handful.groups import SIGNATURE_VERSION, signature_of
from handful.heads.parallel import one_thread_if_small
from handful.images import ImageInput, Reading, decoding_key, find_reading, holding_memory

if TYPE_CHECKING:
    from handful.graphs.builder import GraphBuilder

LOOKAHEAD = 4  # samples in hand for each core

Record = dict[str, Any]
Arrays = dict[str, np.ndarray]


class Caches(NamedTuple):
    """The caches of one featurizer. Closing them writes their last entries."""

    features: Cache
    signatures: Cache

    def close(self) -> None:
        for cache in self:
            cache.close()


@dataclass(frozen=True, eq=False)
class Featurizer:
    """Gives each sample one vector. It is fitted once, so that later samples are read as the examples were.

    Attributes:
        spaces: The widths of the embedding spaces, which lie side by side in a vector.
        encoder: None for a model that is given vectors.
        reading: How images become pixels. It is None before the fit, and in older models of ordinary pictures.
    """

    spaces: tuple[int, ...]
    encoder: Encoder | None = None
    reading: Reading | None = None

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        return cls(encoder.spec.spaces, encoder)

    def fitted_to(self, images: Sequence[ImageInput]) -> Self:
        """The same featurizer with what these examples settle, such as an instrument's scale."""
        return replace(self, reading=find_reading(images))

    @property
    def network(self) -> Encoder:
        """The encoder that pictures go through."""
        if self.encoder is None:
            raise InputError("This model was fitted on vectors, not images: use it from Python, with handful.load.")
        return self.encoder

    def with_network(self, network: Encoder) -> Self:
        """The same featurizer with another encoder as its `network`."""
        return replace(self, encoder=network)

    def on(self, device: str) -> Self:
        return self.with_network(self.network.on(device))

    def self_contained(self) -> Self:
        """The same featurizer with its network's graph inside, for a machine that has neither weights nor cache."""
        return self.with_network(self.network.self_contained())

    def start(self) -> None:
        """Load the network now, so that the first sample does not wait for that."""
        self.network.start()

    @property
    def least_jpeg_side(self) -> int | None:
        """How small a JPEG may be decoded, or None if every pixel is needed."""
        return self.network.spec.least_jpeg_side

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The width and height for an export that takes one size only, or None if the user must say."""
        return self.network.spec.size, self.network.spec.size

    def __str__(self) -> str:
        if self.encoder is None:
            return "none (fitted on vectors)"
        spec = self.encoder.spec
        return f"{spec.name}, {'centre' if spec.crop else 'whole frame'} at {spec.size} px, speed {spec.precision}"

    # Features

    def features_of(self, given: Sample | ImageInput, caches: Caches | None = None, signed: bool = False) -> Features:
        """Work on the calling thread, and on idle cores. An unreadable sample is a result, and not an exception.

        Args:
            signed: Whether to add the signature that grouping needs.
        """
        with perhaps_alone():
            return self._features_of(given, caches, signed)

    @holding_memory()
    def _features_of(self, given: Sample | ImageInput, caches: Caches | None, signed: bool) -> Features:
        sample, key, signature = Sample.of(given), "", None
        try:
            opened = OpenSample(sample, self.least_jpeg_side, self.reading)
            key = opened.key
            found = self._found(opened, caches.features if caches else None)
            if signed:  # The key of an image in memory does not cover the capture time that its signature holds.
                signature = cached(caches.signatures if caches and opened.is_file else None, opened, _sign)
        except UnreadableImageError as error:
            return Features(sample, key, error=str(error), out_of_scale=isinstance(error, OutOfScaleError))
        return Features(sample, key, signature=signature, **found)

    def features_of_all(self, samples: Iterable[Sample | ImageInput], signed: bool = False) -> Iterator[Features]:
        """The results in order, through the cache. `samples` is consumed as they are needed."""
        cores, rest = available_cores(), iter(samples)
        first = list(islice(rest, 2))
        waiting: deque[Future[Features]] = deque()
        with closing(self.open_caches()) as caches, ThreadPoolExecutor(cores) as pool:
            if len(first) == 1:
                yield self.features_of(first.pop(), caches, signed)
            try:
                for sample in chain(first, rest):
                    waiting.append(pool.submit(self._features_of, sample, caches, signed))
                    if len(waiting) >= LOOKAHEAD * cores:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    @holding_memory()
    def signature_of(self, sample: Sample) -> bytes | None:
        """A sample's signature alone, or None if it cannot be read."""
        try:
            return _sign(OpenSample(sample, self.least_jpeg_side, self.reading))
        except UnreadableImageError:
            return None

    def open_caches(self) -> Caches:
        reading = decoding_key(self.reading)
        signatures = Cache("signatures", f"{SIGNATURE_VERSION}/{self.least_jpeg_side}/{reading}")
        return Caches(self._open_cache(reading), signatures)

    def _open_cache(self, reading: str) -> Cache:
        return Cache("embeddings", f"{self.network.cache_key}/{reading}")

    def _found(self, opened: OpenSample, cache: Cache | None) -> dict[str, Any]:
        """The fields of `Features` that the network gives."""
        vector, tokens = self._unpack(cached(cache, opened, self._encode))
        return {"vector": vector, "tokens": tokens}

    def _encode(self, opened: OpenSample) -> bytes:
        """The features, as the cache holds them."""
        return encoded(self.network, opened)

    def _unpack(self, content: bytes) -> tuple[np.ndarray, np.ndarray | None]:
        """The vector and the tokens."""
        return np.frombuffer(content, "<f4"), None

    def in_graph(self, graph: GraphBuilder, image: str) -> dict[str, str]:
        """Add the same steps to a graph, for its uint8 (1, height, width, 3) value `image`.

        Returns:
            The graph's value for each input of a scoring graph.
        """
        return {"embeddings": encoded_in_graph(self.network, graph, image, "encoder/")}

    # The model file

    def stored(self) -> tuple[Record, Arrays]:
        """An encoder that cannot be had again by its name is stored as its graph."""
        encoder = self.encoder
        parts = encoder.parts if encoder else ()
        record = {
            "spaces": [int(width) for width in self.spaces],
            "encoder": encoder and asdict(encoder.spec),
            "encoder_parts": [asdict(part.spec) for part in parts],
            "reading": self.reading,
        }
        networks = {f"encoder_{number}_graph": part for number, part in enumerate(parts)}
        if encoder and not parts:
            networks["encoder_graph"] = encoder
        carried = {name: network for name, network in networks.items() if not network.found_by_name}
        return record, {name: np.frombuffer(network.graph(), np.uint8) for name, network in carried.items()}

    @classmethod
    def restored(cls, record: Record, arrays: Arrays, weights: str | os.PathLike[str] | None, device: str) -> Self:
        """`weights` is a folder with the encoder's weights, for a machine that cannot download them."""

        def stored(fields: Mapping[str, Any], graph: str) -> tuple[EncoderSpec, bytes | None]:
            spec = replace(EncoderSpec(**fields), spaces=tuple(fields["spaces"]))
            return spec, arrays[graph].tobytes() if graph in arrays else None

        if not record["encoder"]:
            return cls(tuple(record["spaces"]))
        if parts := [stored(part, f"encoder_{number}_graph") for number, part in enumerate(record["encoder_parts"])]:
            encoder = restore_joined(parts, weights)
        else:
            encoder = restore_encoder(*stored(record["encoder"], "encoder_graph"), weights)
        return replace(cls.of(encoder.on(device)), reading=record["reading"])


def encoded(encoder: Encoder, opened: OpenSample) -> bytes:
    """A sample's vector, as the cache holds it."""
    vector = encoder.embed(encoder.prepare(opened.picture)[None])[0]
    if not np.isfinite(vector).all():
        raise UnreadableImageError("the encoder gave values that are not finite")
    return bytes(vector.astype("<f4"))


def encoded_in_graph(encoder: Encoder, graph: GraphBuilder, image: str, prefix: str) -> str:
    """The (1, dimensions) vector of a graph's uint8 (1, height, width, 3) value `image`."""
    from handful.encoders.resizing import squared  # onnx is slow to import

    # `Compress` keeps the one image, but hides that there is one, as the encoder's own input does. A runtime that
    # knew would fuse other operators, and 8-bit products turn their last bits into a different score.
    square = squared(graph, image, encoder.spec.size, encoder.spec.crop)
    pixels = graph("Compress", square, graph.constant(np.ones(1, bool)), axis=0)
    return graph.include(encoder.graph(), prefix, pixels)[0]


def cached(cache: Cache | None, opened: OpenSample, work_out: Callable[[OpenSample], bytes], kind: str = "") -> bytes:
    """`kind` tells apart several entries for one sample."""
    content = cache.read(opened.key + kind) if cache else None
    if content is None:
        content = work_out(opened)
        if cache:
            cache.write(opened.key + kind, content)
    return content


def _sign(opened: OpenSample) -> bytes:
    picture, capture = opened.picture, opened.capture
    with one_thread_if_small(1):  # Otherwise BLAS's idle threads would spin on the cores that are encoding.
        return signature_of(picture, capture).tobytes()
