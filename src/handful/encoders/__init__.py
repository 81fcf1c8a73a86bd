"""Pixels to embeddings, and the cache of embeddings."""

from handful.encoders.cache import EmbeddingCache
from handful.encoders.encoder import Encoder, EncoderSpec
from handful.encoders.joining import joined
from handful.encoders.lookup import DEFAULT_ENCODER, ENCODERS, open_encoder, restore_encoder
from handful.encoders.speeds import DEFAULT_SPEED

__all__ = [
    "DEFAULT_ENCODER",
    "DEFAULT_SPEED",
    "ENCODERS",
    "EmbeddingCache",
    "Encoder",
    "EncoderSpec",
    "joined",
    "open_encoder",
    "restore_encoder",
]
