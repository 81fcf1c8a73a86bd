"""Open an image with the one Pillow plugin that its first bytes call for, and find the metadata that Pillow misses.

No other plugin is ever tried, so a file cannot start an external program, as PostScript starts Ghostscript.
"""

import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from handful.errors import MissingExtraError, UnreadableImageError, require_extra
from handful.image_files import identify

MAX_PIXELS = 250_000_000

# What makes an image of each EXIF orientation upright.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit, which is lower than ours and which its TIFF reader applies, exists only process-wide.
# A limit that the host program chose is left alone.
_PILLOW_DEFAULT_LIMIT = 2**30 // 12
if Image.MAX_IMAGE_PIXELS == _PILLOW_DEFAULT_LIMIT:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# An editor's history can make a PNG's XMP many megabytes long. Pillow's bound on all of a file's text still holds.
_PILLOW_DEFAULT_TEXT_CHUNK = 2**20
if PngImagePlugin.MAX_TEXT_CHUNK == _PILLOW_DEFAULT_TEXT_CHUNK:
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

# Cameras often write faulty EXIF, on which Pillow remarks without naming the file. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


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
    try:
        image = getattr(plugin, f"{name}ImageFile")(stream)
    except ValueError as error:
        if "MAX_TEXT" not in str(error):
            raise
        limit = PngImagePlugin.MAX_TEXT_CHUNK // 2**20
        raise UnreadableImageError(f"the PNG's metadata is over the limit of {limit} MB") from error
    check_size(*image.size)
    return image


def check_size(width: int, height: int) -> None:
    """Refuse an image with no pixels or too many."""
    if width * height == 0:
        raise UnreadableImageError("the image has no pixels")
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation. `ImageOps.exif_transpose` also rewrites the other tags, and fails on faulty ones."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a viewer shows the pixels whatever the state of the metadata
        return 1


def colour_codes(stream: BinaryIO, image: Image.Image) -> dict[str, int] | None:
    """The colour space that an AVIF or PNG file states by the numbers of ITU-T H.273, as pillow-heif gives a HEIC's."""
    with suppress(struct.error, LookupError, ValueError):  # a viewer ignores faulty metadata
        if image.format == "PNG":
            stated = (stream.read(2) for name, _ in png_chunks(stream, until=b"IDAT") if name == b"cICP")
            primaries, transfer = next(stated, b"")
        elif image.format == "AVIF":
            stated = (box[4:8] for name, box in _primary_properties(stream) if (name, box[:4]) == (b"colr", b"nclx"))
            primaries, transfer = struct.unpack(">HH", next(stated, b""))
        else:
            return None
        return {"color_primaries": primaries, "transfer_characteristics": transfer}
    return None


def png_chunks(stream: BinaryIO, until: bytes = b"IEND") -> Iterator[tuple[bytes, int]]:
    """Each chunk's name and length, with the stream at the start of its content."""
    place = stream.seek(8)
    while len(header := stream.read(8)) == 8 and header[4:] != until:
        length = int.from_bytes(header[:4])
        yield header[4:], length
        place = stream.seek(place + length + 12)


def top_box(stream: BinaryIO, wanted: bytes) -> bytes:
    """The content of a top-level box in an ISO media file, as AVIF and Canon's CR3 are, or nothing."""
    place = stream.seek(0)
    while len(header := stream.read(8)) == 8 and (length := int.from_bytes(header[:4])) >= 8:
        if header[4:] == wanted:
            return stream.read(min(length - 8, PngImagePlugin.MAX_TEXT_MEMORY))
        place = stream.seek(place + length)
    return b""


def boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and content of each box that lies directly in another."""
    place = 0
    while (length := int.from_bytes(content[place : place + 4])) >= 8:
        yield content[place + 4 : place + 8], content[place + 8 : place + length]
        place += length


def _primary_properties(stream: BinaryIO) -> list[tuple[bytes, bytes]]:
    """The property boxes of an AVIF's main picture. Its alpha, thumbnail or gain map may state other colours."""
    meta = dict(boxes(top_box(stream, b"meta")[4:]))  # a version and flags take the first 4 bytes of some boxes
    primary, parts = int.from_bytes(meta[b"pitm"][4:]), dict(boxes(meta[b"iprp"]))
    properties, links = list(boxes(parts[b"ipco"])), parts[b"ipma"]
    id_bytes, index_bytes = 4 if links[0] else 2, 2 if links[3] & 1 else 1
    place = 8
    while True:
        item, count = int.from_bytes(links[place : place + id_bytes]), links[place + id_bytes]
        start, place = place + id_bytes + 1, place + id_bytes + 1 + count * index_bytes
        if item == primary:
            indices = (int.from_bytes(links[at : at + index_bytes]) for at in range(start, place, index_bytes))
            return [properties[index % 2 ** (8 * index_bytes - 1) - 1] for index in indices]  # less the top bit, a flag
