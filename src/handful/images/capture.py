"""When, and with which camera, a photo was taken, from its EXIF."""

import io
import re
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from handful.image_files import identify
from handful.images.formats import boxes, open_image, png_chunks, top_box
from handful.images.memory import holding_memory, reserve_pixels

Tag = ExifTags.Base
_FUJI_PREVIEW_AT = 84  # the place of the offset and length of the JPEG in a RAF file
_CANON_BOX = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")  # the UUID of the box that holds a CR3's metadata
_EXIF_AS_TEXT = b"Raw profile type exif"  # the name under which ImageMagick keeps it in a PNG
_DATE_AND_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")


@dataclass(frozen=True)
class Capture:
    """What a file says of its taking.

    Attributes:
        time: Seconds since 1970 on the camera's own clock, or None. Only one camera's times can be compared.
        camera: Its make, model and serial number, as far as they are recorded.
    """

    time: float | None = None
    camera: str = ""


def read_capture(image: bytes | Image.Image) -> Capture:
    """Read a file's content, or a PIL image that still has its metadata. What is absent or damaged is left empty."""
    try:
        tags = _file_tags(image) if isinstance(image, bytes) else _all_tags(image.getexif())
    except Exception:  # Pillow raises nearly every built-in type on damaged metadata
        return Capture()
    camera = " ".join(filter(None, (_text(tags.get(tag)) for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber))))
    stamps = [(Tag.DateTimeOriginal, Tag.SubsecTimeOriginal), (Tag.DateTimeDigitized, Tag.SubsecTimeDigitized)]
    if camera:  # without one, this is only when some program saved the file
        stamps.append((Tag.DateTime, Tag.SubsecTime))
    times = (_seconds(_text(tags.get(stamp)), _text(tags.get(fraction))) for stamp, fraction in stamps)
    return Capture(next(filter(None, times), None), camera)


def _all_tags(exif: Image.Exif) -> dict[int, Any]:
    return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}


def _file_tags(content: bytes) -> dict[int, Any]:
    """The EXIF tags of any file that `decode` reads, without its pixels."""
    stream = io.BytesIO(content)
    kind = identify(stream)
    if kind == "Tiff":  # also the raw files and stacks whose pixels Pillow cannot read
        return _tiff_tags(content)
    if kind == "Raw":
        return _raw_tags(content)
    return _png_tags(stream) if kind == "Png" else _all_tags(open_image(stream).getexif())


def _tiff_tags(content: bytes) -> dict[int, Any]:
    """EXIF is laid out as a TIFF file is."""
    exif = Image.Exif()
    exif.endian, exif.bigtiff = "<" if content.startswith(b"II") else ">", b"+" in content[2:4]
    (start,) = struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), content)
    exif.load_from_fp(io.BytesIO(content), start)
    return _all_tags(exif)


def _raw_tags(content: bytes) -> dict[int, Any]:
    if content.startswith(b"FUJIFILM"):  # its preview has the tags
        start, length = struct.unpack_from(">II", content, _FUJI_PREVIEW_AT)
        return _all_tags(open_image(io.BytesIO(content[start : start + length])).getexif())
    if content[4:8] == b"ftyp":  # Canon's CR3 has one box for the main tags and one for those of the exposure
        movie = boxes(top_box(io.BytesIO(content), b"moov"))
        parts = dict(boxes(next(box for _, box in movie if box.startswith(_CANON_BOX)).removeprefix(_CANON_BOX)))
        return _tiff_tags(parts[b"CMT1"]) | _tiff_tags(parts[b"CMT2"])
    return _tiff_tags(content)  # the others are TIFFs under another mark


@holding_memory()
def _png_tags(stream: BinaryIO) -> dict[int, Any]:
    """Pillow decodes a whole PNG to see whether EXIF follows its pixels, so the chunks are searched first."""
    is_text = False
    for name, length in png_chunks(stream):
        if name == b"eXIf":
            return _tiff_tags(stream.read(length).removeprefix(b"Exif\0\0"))
        is_text |= name in (b"tEXt", b"zTXt", b"iTXt") and stream.read(len(_EXIF_AS_TEXT)) == _EXIF_AS_TEXT
    if not is_text:
        return {}
    image = open_image(stream)
    reserve_pixels(4 * image.width * image.height)
    return _all_tags(image.getexif())


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    return value.strip("\0 ") if isinstance(value, str) else ""


def _seconds(stamp: str, fraction: str) -> float | None:
    if not (found := _DATE_AND_TIME.match(stamp)):
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:  # a clock that was never set writes zeros
        return None
    if moment.time() == time():  # a date with no time of day
        return None
    return moment.timestamp() + (float(f"0.{fraction}") if fraction.isdecimal() else 0)
