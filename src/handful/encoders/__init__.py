"""Pixels to embeddings, and the cache of embeddings."""

from handful.encoders.cache import EmbeddingCache
from handful.encoders.encoder import Encoder, EncoderSpec
from handful.encoders.lookup import DEFAULT_ENCODER, ENCODERS, open_encoder, restore_encoder

__all__ = [
    "DEFAULT_ENCODER",
    "ENCODERS",
    "EmbeddingCache",
    "Encoder",
    "EncoderSpec",
    "open_encoder",
    "restore_encoder",
]
