"""The raster formats that Handful reads, told by their first bytes.

No other Pillow plugin is ever tried, so a file cannot start an external program, as PostScript starts Ghostscript.
"""

import re
import warnings
from importlib import import_module
from typing import BinaryIO

from PIL import Image, ImageFile

from handful.errors import MissingExtraError, UnreadableImageError, require_extra

MAX_PIXELS = 250_000_000
SIGNATURE_BYTES = 64

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".webp", ".tif", ".tiff", ".bmp", ".jp2"}
    | {".j2k", ".avif", ".avifs", ".heic", ".heif", ".hif", ".pbm", ".pgm", ".ppm", ".pnm"}
)

# By the name of Pillow's plugin. AVIF comes before HEIF, of which it is a kind.
_SIGNATURES = {
    "Jpeg": rb"\xff\xd8\xff",
    "Png": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "Tiff": rb"II[*+]\x00|MM\x00[*+]",
    "Gif": rb"GIF8[79]a",
    "Bmp": rb"BM.{13}\x00\x00\x00",
    "Avif": rb"....ftyp(....)*avi[fs]",
    "Heif": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "Jpeg2K": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "Ppm": rb"P[1-6]\s+(#|\d+\s+\d+\s)",
}

# Pillow's own limit, which is lower than ours and which its TIFF reader applies, exists only process-wide.
# A limit that the host program chose is left alone.
_PILLOW_DEFAULT_LIMIT = 2**30 // 12
if Image.MAX_IMAGE_PIXELS == _PILLOW_DEFAULT_LIMIT:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Cameras often write faulty EXIF, on which Pillow remarks without naming the file. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def identify(stream: BinaryIO) -> str | None:
    """Name the format of a stream's content, or return None if it is not one of ours."""
    stream.seek(0)
    start = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def open_image(stream: BinaryIO) -> ImageFile.ImageFile:
    """Read an image's header, and none of its pixels."""
    name = identify(stream)
    if name is None:
        raise UnreadableImageError("not an image in a supported format" if stream.read(1) else "the file is empty")
    if name == "Heif":
        try:
            require_extra("heic", "pillow_heif")
        except MissingExtraError as error:
            raise UnreadableImageError(f"a HEIC image. {error}") from error
    plugin = import_module("pillow_heif" if name == "Heif" else f"PIL.{name}ImagePlugin")
    image = getattr(plugin, f"{name}ImageFile")(stream)
    check_size(*image.size)
    return image


def check_size(width: int, height: int) -> None:
    """Refuse an image with no pixels or too many."""
    if width * height == 0:
        raise UnreadableImageError("the image has no pixels")
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
