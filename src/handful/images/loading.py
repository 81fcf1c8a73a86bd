"""From a file, an array or a PIL image to what it stores: an 8-bit picture, or an instrument's samples."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from handful.errors import UnreadableImageError
from handful.image_files import identify, open_file
from handful.images import raw, tiff
from handful.images.formats import MAX_PIXELS, check_size, colour_codes, open_image, orientation_of
from handful.images.memory import reserve_pixels
from handful.images.samples import Samples, strips_of
from handful.images.scales import Reading

ImageInput = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

# The most bytes that a pixel needs on its way to sRGB. Pillow keeps a colour pixel in 4, and each step makes a copy.
BYTES_A_PIXEL = 13
BYTES_A_DEEP_PIXEL = 17
BYTES_IN_THE_CODEC = {"WEBP": 8, "AVIF": 10, "HEIF": 10, "JPEG2000": 16}
BYTES_IN_A_PROGRESSIVE_JPEG = 6  # of the full size, however small it is decoded

OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
DEEP_COLOUR = ("RGB;16", "RGBA;16", "RGBX;16", "LA;16")
GREY_STEPS = {"L;2": 85, "L;4": 17}

# A caller's PIL image may not be loaded yet, and may be given to several threads at once.
_loading = threading.Lock()


def load(image: ImageInput, at_least: int | None, reading: Reading | None) -> Image.Image | Samples:
    """Decode an image, with the metadata that is still to be applied. Call it inside `holding_memory`.

    The arguments are those of `decode`. The result never is the caller's own PIL image.
    """
    if isinstance(image, str | os.PathLike | bytes):
        opened = io.BytesIO(image) if isinstance(image, bytes) else open_file(image)
        with opened as stream, plain_causes("the image is cut off or damaged"):
            return _from_file(stream, at_least, reading)
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if not isinstance(image, Image.Image):
        raise UnreadableImageError(
            f"{type(image).__name__} is not an image: use a path, bytes, a PIL image or an array"
        )
    check_size(*image.size)
    reserve_pixels(image.width * image.height * BYTES_A_DEEP_PIXEL)
    with plain_causes("the PIL image is closed, cut off or damaged"):
        with _loading:
            image.load()
            copy = image.copy()
            copy.getexif()[ExifTags.Base.Orientation] = orientation_of(image)
        return _samples_of(copy, np.asarray(copy)) if is_deep_grey(copy) else copy


@contextmanager
def plain_causes(otherwise: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an `UnreadableImageError`."""
    try:
        yield
    except UnreadableImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        limit = min(MAX_PIXELS, Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
        raise UnreadableImageError(f"the image is over the limit of {limit / 10**6:g} megapixels") from error
    except MemoryError as error:
        raise UnreadableImageError("not enough memory to decode the image") from error
    except Exception as error:  # decoders raise nearly every built-in type on damaged data
        raise UnreadableImageError(otherwise) from error


def is_deep_grey(image: Image.Image) -> bool:
    """Whether the image is in one of Pillow's integer or float modes, which `convert` clips."""
    return image.mode.startswith(("I", "F"))


def _from_array(values: np.ndarray) -> Samples:
    if values.shape[2:] == (2,):
        raise UnreadableImageError(f"an array of shape {values.shape} is not an image: use 1, 3 or 4 channels")
    samples = Samples.of_array(np.asarray(values))
    reserve_pixels(values.shape[0] * values.shape[1] * BYTES_A_DEEP_PIXEL)
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fi":  # as rasterio and netCDF4 give no data
        mark = np.nan if values.dtype.kind == "f" else int(np.iinfo(values.dtype).min)
        return Samples.of_array(values.filled(mark), no_data=mark)
    return samples


def _from_file(stream: BinaryIO, at_least: int | None, reading: Reading | None) -> Image.Image | Samples:
    if raw.is_raw(stream):
        return raw.develop(stream)
    is_tiff = identify(stream) == "Tiff"
    if is_tiff and reading is not None and tiff.is_stack(stream, reading):
        return tiff.read_stack(stream, reading)
    try:
        image = open_image(stream)
    except SyntaxError as error:  # Pillow's word for a header that it cannot use
        if is_tiff:
            return tiff.read_without_pillow(stream)
        raise UnreadableImageError("the image is cut off, damaged or of an unsupported kind") from error
    if isinstance(image, TiffImageFile):
        tiff.check_strips(image)
        if tiff.has_deep_planes(image):
            return tiff.read_without_pillow(stream)
    return _first_frame(stream, image, at_least)


def _first_frame(stream: BinaryIO, image: ImageFile.ImageFile, at_least: int | None) -> Image.Image | Samples:
    raw_mode, full_size = _raw_mode(image), image.width * image.height
    if image.format == "JPEG" and at_least:
        image.draft(None, (at_least, at_least))
    is_deep = is_deep_grey(image) or raw_mode.startswith(DEEP_COLOUR)
    each = (BYTES_A_DEEP_PIXEL if is_deep else BYTES_A_PIXEL) + BYTES_IN_THE_CODEC.get(image.format or "", 0)
    coefficients = full_size * BYTES_IN_A_PROGRESSIVE_JPEG if image.info.get("progressive") else 0
    reserve_pixels(image.width * image.height * each + coefficients)

    if isinstance(image, TiffImageFile):
        if image.tile[0].codec_name == "libtiff" and raw_mode in tiff.NATIVE_RAW_MODES:
            _set_raw_mode(image, tiff.NATIVE_RAW_MODES[raw_mode])
        if is_deep_grey(image):
            return tiff.deep_grey(image)
    image.load()
    if codes := colour_codes(stream, image):
        image.info["nclx_profile"] = codes
    if raw_mode.startswith(DEEP_COLOUR):
        samples = _samples_of(image, _sixteen_bits(stream, image, raw_mode))
        return replace(samples, no_data=tiff.no_data_of(image)) if isinstance(image, TiffImageFile) else samples
    if is_deep_grey(image):
        return _samples_of(image, np.asarray(image))
    if raw_mode in GREY_STEPS and image.info.get("transparency", 255) * GREY_STEPS[raw_mode] <= 255:
        image.info["transparency"] *= GREY_STEPS[raw_mode]  # Pillow widens the pixels but not the transparent value
    return image


def _samples_of(image: Image.Image, values: np.ndarray) -> Samples:
    """Values of shape (height, width[, channels]) with the metadata of `image`."""
    info = dict(image.info)
    transparent = info.pop("transparency", None)
    samples = Samples.of_array(values, orientation=orientation_of(image), info=info)
    if transparent is None:
        return samples
    return replace(samples, alpha=(np.atleast_3d(values) != transparent).any(axis=2, keepdims=True) * np.uint8(255))


def _raw_mode(image: ImageFile.ImageFile) -> str:
    """How a PNG or TIFF file stores a pixel, in Pillow's notation."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _set_raw_mode(image: ImageFile.ImageFile, mode: str) -> None:
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode) for tile in image.tile
    ]


def _sixteen_bits(stream: BinaryIO, high_bytes: Image.Image, raw_mode: str) -> np.ndarray:
    """Full 16-bit colour samples, of shape (height, width, channels).

    Pillow keeps each sample's high byte, which leaves 12-bit data nearly black. Told the other byte order,
    it keeps the low one.
    """
    again = open_image(stream)
    if raw_mode.startswith("LA"):  # there is no other order for grey with alpha, but its bytes pass as an RGBA pixel
        _set_raw_mode(again, "RGBA")
        return np.asarray(again).view(">u2")
    _set_raw_mode(again, raw_mode[:-1] + OTHER_BYTE_ORDER[raw_mode[-1]])
    again.load()
    values = np.empty((again.height, again.width, len(again.getbands())), np.uint16)
    for rows in strips_of(values):
        box = (0, rows.start, again.width, min(rows.stop, again.height))
        values[rows] = np.asarray(high_bytes.crop(box)).astype(np.uint16) << 8 | np.asarray(again.crop(box))
    return values
