"""Find examples in folders and tables, and decode one image to upright sRGB pixels."""

from handful.images.decoding import ImageInput, decode
from handful.images.examples import find_examples
from handful.images.formats import MAX_PIXELS
from handful.images.reading import read_bytes
from handful.images.sheets import spreadsheet_text
from handful.images.source import MAX_CLASSES, MAX_EXAMPLES, Source
from handful.images.walking import find_images

__all__ = [
    "MAX_CLASSES",
    "MAX_EXAMPLES",
    "MAX_PIXELS",
    "ImageInput",
    "Source",
    "decode",
    "find_examples",
    "find_images",
    "read_bytes",
    "spreadsheet_text",
]
