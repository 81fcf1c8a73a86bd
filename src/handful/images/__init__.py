"""One file to upright sRGB pixels."""

from handful.images.decoding import decode
from handful.images.formats import MAX_PIXELS
from handful.images.loading import ImageInput
from handful.images.memory import holding_memory, read_bytes
from handful.images.reading import decoding_key, describe_reading, find_reading
from handful.images.scales import Reading

__all__ = [
    "MAX_PIXELS",
    "ImageInput",
    "Reading",
    "decode",
    "decoding_key",
    "describe_reading",
    "find_reading",
    "holding_memory",
    "read_bytes",
]
