"""Pixels to embeddings."""

from handful.encoders.dinov2 import PATCH
from handful.encoders.encoder import Encoder, EncoderSpec, TextVectors
from handful.encoders.joining import joined
from handful.encoders.lookup import (
    BEST,
    BEST_COST,
    DEFAULT_ENCODER,
    ENCODERS,
    open_encoder,
    restore_encoder,
    restore_joined,
)
from handful.encoders.speeds import DEFAULT_SPEED

__all__ = [
    "BEST",
    "BEST_COST",
    "DEFAULT_ENCODER",
    "DEFAULT_SPEED",
    "ENCODERS",
    "PATCH",
    "Encoder",
    "EncoderSpec",
    "TextVectors",
    "joined",
    "open_encoder",
    "restore_encoder",
    "restore_joined",
]
