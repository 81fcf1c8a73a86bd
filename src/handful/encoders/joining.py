"""Several encoders as one, whose embedding is theirs side by side."""

import hashlib
from collections.abc import Sequence
from functools import partial

from handful.encoders.encoder import Encoder, EncoderSpec
from handful.errors import InputError


def joined(parts: Sequence[Encoder]) -> Encoder:
    """It sees the largest of their squares, and scales that down for the others. They share `crop` and the speed."""
    parts = [member for part in parts for member in part.parts or (part,)]
    if not parts:
        raise InputError("The list of encoders is empty: give at least one.")
    if len(parts) == 1:
        return parts[0]
    specs = [part.spec for part in parts]
    if len({spec.fingerprint for spec in specs}) < len(specs):
        raise InputError("The same encoder is given twice: give each once.")
    spec = EncoderSpec(
        name=" + ".join(spec.name for spec in specs),
        revision=hashlib.sha256("".join(spec.fingerprint for spec in specs).encode()).hexdigest(),
        size=max(spec.size for spec in specs),
        spaces=tuple(width for spec in specs for width in spec.spaces),
        crop=specs[0].crop,
        precision=specs[0].precision,
    )
    coarse = tuple(map(joined, zip(*(part.coarse for part in parts), strict=False)))  # None, if a part has none.
    return Encoder(spec, partial(_build, spec, tuple(parts)), spec.cached_graph("joined"), tuple(parts), coarse=coarse)


def _build(spec: EncoderSpec, parts: Sequence[Encoder]) -> bytes:
    from handful.encoders.resizing import squared
    from handful.encoders.signature import embeddings_output, pixels_input
    from handful.graphs.builder import GraphBuilder

    graph, vectors = GraphBuilder("joined/"), []
    for number, part in enumerate(parts):
        pixels = "pixels" if part.spec.size == spec.size else squared(graph, "pixels", part.spec.size)
        vectors += graph.include(part.graph(), f"part{number}/", pixels)
    return graph.model([pixels_input(spec.size)], [embeddings_output(graph, vectors, spec.spaces)]).SerializeToString()
