"""Load a file's pixels, including the samples that Pillow would cut to 8 bits or cannot hold."""

import sys
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from handful.errors import UnreadableImageError
from handful.images.formats import check_size, identify, open_image
from handful.images.levels import from_array

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_DEEP_COLOUR = ("RGB;16", "RGBA;16", "RGBX;16", "LA;16")
_GREY_STEPS = {"L;2": 85, "L;4": 17}


def load_pixels(stream: BinaryIO, at_least: int | None) -> Image.Image:
    """Decode a file's first frame, with its metadata and with nothing yet applied to it."""
    try:
        image = open_image(stream)
    except SyntaxError:  # Pillow's word for a header that it cannot use
        if identify(stream) != "Tiff":
            raise
        return _scientific_tiff(stream)
    layout = _layout(image)
    if image.format == "TIFF" and _has_deep_planes(image):
        return _scientific_tiff(stream)
    if image.format == "JPEG" and at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    if layout.startswith(_DEEP_COLOUR):
        return with_samples(image, _sixteen_bits(stream, image, layout))
    if layout in _GREY_STEPS and image.info.get("transparency", 255) * _GREY_STEPS[layout] <= 255:
        image.info["transparency"] *= _GREY_STEPS[layout]  # Pillow widens the pixels but not the transparent value
    return image


def with_samples(image: Image.Image, samples: np.ndarray) -> Image.Image:
    """An 8-bit image of `samples`, of shape (height, width[, channels]), that keeps the metadata of `image`."""
    result = from_array(samples)
    result.info = dict(image.info)
    transparent = result.info.pop("transparency", None)
    if transparent is not None:
        result.putalpha(Image.fromarray((np.atleast_3d(samples) != transparent).any(axis=2)))
    return result


def _layout(image: ImageFile.ImageFile) -> str:
    """How a PNG or TIFF file stores a pixel, as one of Pillow's raw modes."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _sixteen_bits(stream: BinaryIO, high_bytes: Image.Image, layout: str) -> np.ndarray:
    """Full 16-bit colour samples, of shape (height, width, channels).

    Pillow keeps each sample's high byte, which leaves 12-bit data nearly black. Told the other byte order,
    it keeps the low one.
    """
    grey = layout.startswith("LA")
    swapped = "RGBA" if grey else layout[:-1] + _OTHER_BYTE_ORDER[layout[-1]]
    again = open_image(stream)
    again.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in again.tile
    ]
    if grey:  # there is no other order for grey with alpha, but its four bytes pass as one RGBA pixel
        return np.asarray(again).view(">u2")
    return np.asarray(high_bytes).astype(np.uint16) << 8 | np.asarray(again)


def _has_deep_planes(image: Image.Image) -> bool:
    """Whether a TIFF file holds colour of over 8 bits one channel after another, which Pillow garbles."""
    tags = image.getexif()
    planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    return planar and image.mode in ("RGB", "RGBA") and np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8


def _scientific_tiff(stream: BinaryIO) -> Image.Image:
    """Read the TIFF layouts that Pillow lacks, such as float colour and 64-bit samples."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream, name="image") as file:
        page = file.pages.first
        check_size(page.imagewidth, page.imagelength)
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            raise UnreadableImageError("this TIFF's colour space is not supported")
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise UnreadableImageError("a TIFF of over 4 channels or of a volume is not supported")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in tifffile.TIFF.UNPREDICTORS:
            raise UnreadableImageError("this TIFF's compression needs another package: run pip install imagecodecs")
        samples = page.asarray(squeeze=False, maxworkers=1)  # (planes, 1, height, width, interleaved channels)
        samples = np.concatenate(samples[:, 0], axis=2)  # (height, width, channels)
        has_alpha = any(page.extrasamples)  # 0 stands for a channel of no stated meaning
        image = from_array(samples if has_alpha else samples[..., : 3 if samples.shape[2] >= 3 else 1])
        image.info["icc_profile"] = page.tags.valueof("InterColorProfile")
        image.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
    return image
