"""Camera raw files. Most are TIFFs whose first page is a thumbnail, which must never stand in for the picture."""

from contextlib import suppress
from typing import BinaryIO

from PIL import Image

from handful.errors import MissingExtraError, UnreadableImageError, require_extra
from handful.image_files import identify
from handful.images.formats import check_size
from handful.images.memory import reserve_pixels
from handful.images.tiff import open_tiff

_SENSOR_DATA = (32803, 34892)  # the photometric interpretations "colour filter array" and "linear raw"
_DNG_VERSION, _PRIVATE_DATA = 50706, 50740  # tags; Sony puts the second beside its thumbnail
_MOST_SUBPAGES = 8
_BYTES_A_PIXEL = 12  # of the sensor, while it is developed


def is_raw(stream: BinaryIO) -> bool:
    """Whether a file holds a camera's sensor data, by its header."""
    kind = identify(stream)
    if kind != "Tiff":
        return kind == "Raw"
    with suppress(Exception), open_tiff(stream) as file:  # decoding reports a damaged file
        first = file.pages.first
        if first.photometric in _SENSOR_DATA or _DNG_VERSION in first.tags:
            return True
        if _PRIVATE_DATA in first.tags and first.is_reduced:
            return True
        subpages = first.pages[:_MOST_SUBPAGES] if first.subifds else []
        return any(page.photometric in _SENSOR_DATA for page in subpages)
    return False


def develop(stream: BinaryIO) -> Image.Image:
    """Upright sRGB pixels with the camera's white balance, at half size: one pixel for each block of the filter."""
    try:
        require_extra("raw", "rawpy")
    except MissingExtraError as error:
        raise UnreadableImageError(f"a camera raw file. {error}") from error
    import rawpy

    stream.seek(0)
    try:
        with rawpy.RawPy() as file:
            file.open_buffer(stream)
            check_size(file.sizes.raw_width, file.sizes.raw_height)
            reserve_pixels(file.sizes.raw_width * file.sizes.raw_height * _BYTES_A_PIXEL)
            file.unpack()
            # Brightening each picture by itself would hide what exposure tells.
            return Image.fromarray(file.postprocess(use_camera_wb=True, no_auto_bright=True, half_size=True).squeeze())
    except rawpy.LibRawError as error:
        raise UnreadableImageError("a camera raw file that is damaged or of an unknown kind: convert it") from error
