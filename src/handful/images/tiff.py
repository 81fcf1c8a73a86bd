"""The TIFF files of scientific cameras and software, which Pillow misreads or cannot open."""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageChops
from PIL.TiffImagePlugin import TiffImageFile

from handful.errors import UnreadableImageError
from handful.images.formats import check_size
from handful.images.levels import from_array

_TAG = ExifTags.Base
_ZERO_IS_WHITE, _ZERO_IS_BLACK, _RGB = 0, 1, 2
_UNSIGNED = 1
_SEPARATE_PLANES = 2

# libtiff hands over samples in the machine's byte order, and Pillow swaps these three once more.
NATIVE_LAYOUTS = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}


def has_deep_planes(image: TiffImageFile) -> bool:
    """Whether the file holds colour of over 8 bits one channel after another, which Pillow garbles."""
    planar = image.tag_v2.get(_TAG.PlanarConfiguration) == _SEPARATE_PLANES
    return planar and image.mode in ("RGB", "RGBA") and max(image.tag_v2.get(_TAG.BitsPerSample, [8])) > 8


def deep_grey(image: TiffImageFile) -> Image.Image:
    """Reduce a grey image of over 8 bits, whose sign and polarity Pillow leaves to the caller."""
    samples = np.asarray(image)
    if image.mode == "I" and image.tag_v2.get(_TAG.SampleFormat, [_UNSIGNED])[0] == _UNSIGNED:
        samples = samples.view(np.uint32)
    return _to_image(samples, image.tag_v2.get(_TAG.PhotometricInterpretation), image.info.get("icc_profile"))


def read_without_pillow(stream: BinaryIO) -> Image.Image:
    """Read the layouts that Pillow lacks, such as float colour and 64-bit samples."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream, name="image") as file:
        page = file.pages.first
        check_size(page.imagewidth, page.imagelength)
        if page.photometric not in (_ZERO_IS_WHITE, _ZERO_IS_BLACK, _RGB):
            raise UnreadableImageError("this TIFF's colour space is not supported")
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise UnreadableImageError("a TIFF of over 4 channels or of a volume is not supported")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in tifffile.TIFF.UNPREDICTORS:
            raise UnreadableImageError("this TIFF's compression needs another package: run pip install imagecodecs")
        samples = page.asarray(squeeze=False, maxworkers=1)  # (planes, 1, height, width, interleaved channels)
        samples = np.concatenate(samples[:, 0], axis=2)  # (height, width, channels)
        if not any(page.extrasamples):  # 0 marks a channel that is not alpha
            samples = samples[..., : 3 if samples.shape[2] >= 3 else 1]
        image = _to_image(samples, page.photometric, page.tags.valueof("InterColorProfile"))
        image.getexif()[_TAG.Orientation] = page.tags.valueof("Orientation", 1)
    return image


def _to_image(samples: np.ndarray, photometric: int | None, profile: bytes | None) -> Image.Image:
    image = from_array(samples)
    if photometric == _ZERO_IS_WHITE and image.mode == "L":
        image = ImageChops.invert(image)
    image.info["icc_profile"] = profile
    return image
