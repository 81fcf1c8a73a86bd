"""The TIFF files of scientific cameras and software: stacks, and the layouts that Pillow misreads or cannot open."""

import logging
import math
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from handful.errors import UnreadableImageError
from handful.image_files import MAX_FILE_BYTES
from handful.images.formats import UPRIGHT, check_size, orientation_of
from handful.images.memory import reserve_pixels
from handful.images.samples import Samples
from handful.images.scales import Reading

MAX_CHANNELS = 256
MAX_PAGES = 100_000
MOST_PLAIN_CHANNELS = 16  # more pages than this, with nothing to say what they are, count as slices in depth
LEAST_GRAIN = 0.03  # the share of a measured band's pixels that are above or below both their neighbours
BYTES_A_PIXEL = 12  # beside the samples, on their way to sRGB

Tag = ExifTags.Base
GDAL_NO_DATA = 42113  # a tag
GEO_TAGS = (33550, 33922, 34264, 34735)  # those that place a GeoTIFF on the earth
ZERO_IS_WHITE, ZERO_IS_BLACK, RGB, PALETTE = 0, 1, 2, 3  # photometric interpretations
PREMULTIPLIED_ALPHA, ALPHA = 1, 2  # kinds of extra sample
UNSIGNED = 1  # a sample format
SEPARATE_PLANES = 2  # a planar configuration
# tifffile's letters for the axes of a stack. Of any other axis, such as time or position, the first entry counts.
CHANNEL_AXES, DEPTH_AXIS, UNNAMED_AXES = "CSE", "Z", "QI"
LACKS_PIXELS = "the TIFF is damaged: it holds fewer pixels than it states"

# libtiff hands over samples in the machine's byte order, and Pillow swaps these three once more.
NATIVE_RAW_MODES = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}

# tifffile remarks on faulty tags without naming the file. A program that sets up logging still gets the remarks.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(stream: BinaryIO, **flags: Any) -> Any:
    """A `tifffile.TiffFile` that reads this stream alone, and none of the files that its metadata may name."""
    import tifffile

    stream.seek(0)
    return tifffile.TiffFile(stream, name="image", _multifile=False, **flags)


# One page.


def has_deep_planes(image: TiffImageFile) -> bool:
    """Whether the file holds colour of over 8 bits one channel after another, which Pillow garbles."""
    planar = image.tag_v2.get(Tag.PlanarConfiguration) == SEPARATE_PLANES
    return planar and image.mode in ("RGB", "RGBA") and max(image.tag_v2.get(Tag.BitsPerSample, [8])) > 8


def deep_grey(image: TiffImageFile) -> Samples:
    """A grey image of over 8 bits, whose sign and polarity Pillow leaves to the caller. Pillow turns it upright."""
    values = np.asarray(image)
    if image.mode == "I" and image.tag_v2.get(Tag.SampleFormat, [UNSIGNED])[0] == UNSIGNED:
        values = values.view(np.uint32)
    return Samples.of_array(
        values,
        no_data=no_data_of(image),
        zero_is_white=image.tag_v2.get(Tag.PhotometricInterpretation) == ZERO_IS_WHITE,
        info={"icc_profile": image.info.get("icc_profile")},
    )


def read_without_pillow(stream: BinaryIO) -> Samples:
    """Read the layouts that Pillow lacks, such as float colour and 64-bit samples."""
    with open_tiff(stream) as file:
        page = file.pages.first
        _check_page(page)
        if page.photometric not in (ZERO_IS_WHITE, ZERO_IS_BLACK, RGB):
            raise UnreadableImageError("this TIFF's colour space is not supported")
        if page.samplesperpixel > 4 or page.imagedepth > 1:
            raise UnreadableImageError("a TIFF of over 4 channels or of a volume is not supported")
        _check_codec(page)
        _reserve(page, page.nbytes)
        values = page.asarray(squeeze=False, maxworkers=1)  # (planes, 1, height, width, interleaved channels)
        values = np.moveaxis(values[:, 0], 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        if not any(page.extrasamples):  # 0 marks a channel that is not alpha
            values = values[..., : 3 if values.shape[2] >= 3 else 1]
        return Samples.of_array(values, info={"icc_profile": page.tags.valueof("InterColorProfile")}, **_details(page))


def no_data_of(image: TiffImageFile) -> float | None:
    return _number(image.tag_v2.get(GDAL_NO_DATA))


def _details(page: Any) -> dict[str, Any]:
    """The fields of `Samples` that a page's tags give."""
    return {
        "no_data": _number(page.tags.valueof(GDAL_NO_DATA)),
        "zero_is_white": page.photometric == ZERO_IS_WHITE,
        "orientation": int(_number(page.tags.valueof("Orientation")) or 1),
    }


def _number(value: Any) -> float | None:
    try:
        return float(value.strip("\0").replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        return None


def check_strips(image: TiffImageFile) -> None:
    """Refuse an image whose strips do not cover its stated size. Pillow would leave the rest black."""
    boxes = [strip.extents for strip in image.tile if strip.extents]
    if sum((right - left) * (bottom - top) for left, top, right, bottom in boxes) < image.width * image.height:
        raise UnreadableImageError(LACKS_PIXELS)


def _check_page(page: Any) -> None:
    """Refuse a page that is too large, or that lacks strips for its stated size. tifffile would make up each one."""
    check_size(page.imagewidth, page.imagelength)
    if math.prod(page.chunked) > len(page.dataoffsets):
        raise UnreadableImageError(LACKS_PIXELS)


def _has_codec(page: Any) -> bool:
    from tifffile import TIFF

    return page.compression in TIFF.DECOMPRESSORS and page.predictor in TIFF.UNPREDICTORS


def _check_codec(page: Any) -> None:
    if not _has_codec(page):
        raise UnreadableImageError("this TIFF's compression needs another package: run pip install imagecodecs")


def _reserve(page: Any, sample_bytes: int) -> None:
    """Samples may be held twice, while they are decompressed or reordered."""
    reserve_pixels(2 * sample_bytes + page.imagewidth * page.imagelength * BYTES_A_PIXEL)


# Stacks, from microscopes and multispectral cameras, in which every channel counts.


class Structure(NamedTuple):
    """What a TIFF's header says of its picture.

    Attributes:
        is_stack: Whether the first page's grey or colour is not the whole picture.
        plain_pages: The number of grey pages, if there are several and nothing says what they are.
        has_alpha: Whether it is one page of grey or colour, with one more sample that it calls alpha.
    """

    is_stack: bool
    bits: int = 8
    dtype: str = ""
    channels: int = 1
    slices: int = 1
    plain_pages: int = 0
    has_alpha: bool = False


def structure_of(stream: BinaryIO) -> Structure:
    if _is_endless(stream):
        return Structure(is_stack=True)  # which `read_stack` refuses
    with _open_series(stream) as file:
        series = _picture(file)
        page, roles = series.keyframe, _roles(series, {})
        bits = int(np.max(page.bitspersample))
        is_tinted = page.photometric == PALETTE and file.is_imagej  # ImageJ keeps a channel's tint as a palette
        if not (is_tinted or page.photometric in (ZERO_IS_WHITE, ZERO_IS_BLACK, RGB)) or bits < 8:
            return Structure(False, bits)
        slices, channels = (_length(series.shape, roles, role) for role in "ZC")
        has_alpha = any(kind in (PREMULTIPLIED_ALPHA, ALPHA) for kind in page.extrasamples)
        plain_channels = (3 if page.photometric == RGB else 1) + has_alpha
        is_stack = slices > 1 or channels > plain_channels or page.offset != file.pages.first.offset
        unnamed = math.prod(size for axis, size in zip(series.axes, series.shape, strict=True) if axis in UNNAMED_AXES)
        plain_pages = unnamed if unnamed > 1 and page.photometric != RGB else 0
        has_alpha = ALPHA in page.extrasamples and not is_stack
        return Structure(is_stack, bits, series.dtype.kind, channels, slices, plain_pages, has_alpha)


def is_stack(stream: BinaryIO, reading: Reading) -> bool:
    """Whether a model with this reading takes the TIFF for a stack."""
    with suppress(Exception):  # decoding reports a damaged file
        found = structure_of(stream)
        if not found.has_alpha:
            return found.is_stack
        if "alpha" in reading:
            return reading["alpha"] == "channel"
        is_from_before = "levels" in reading and "layouts" not in reading  # it took all alpha for transparency
        return not is_from_before and alpha_looks_measured(stream)
    return False


def alpha_looks_measured(stream: BinaryIO) -> bool:
    """Whether the sample that a TIFF calls alpha is one more band, such as near-infrared.

    GDAL and tifffile call any fourth band alpha unless they are told otherwise. In a map, true alpha is opaque
    wherever there is data. Elsewhere it may also be a veil or a smooth fade, but it lacks a measurement's grain.
    """
    with open_tiff(stream) as file:
        page = file.pages.first
        _check_page(page)
        _reserve(page, page.nbytes)
        is_map = any(tag in page.tags for tag in GEO_TAGS)
        if _has_codec(page):
            alpha = np.moveaxis(page.asarray(maxworkers=1), page.axes.index("S"), 0)[-1]
        else:
            stream.seek(0)
            alpha = np.asarray(TiffImageFile(stream).getchannel("A"))
    some_rows = alpha[:: math.ceil(alpha.size / 10**6)]
    visible = some_rows[some_rows > 0]
    if not visible.size:
        return False
    if is_map and alpha.dtype.kind == "u":
        return bool(np.mean(visible == np.iinfo(alpha.dtype).max) < 0.5)
    steps = np.sign(np.diff(np.nan_to_num(some_rows.astype(np.float32)), axis=1))
    turns = np.count_nonzero(steps[:, 1:] * steps[:, :-1] < 0)
    return bool(np.mean(visible == visible.max()) < 0.5 and turns > LEAST_GRAIN * visible.size)


def read_stack(stream: BinaryIO, reading: Reading) -> Samples:
    """Every channel, with each pixel's brightest slice."""
    if _is_endless(stream):
        raise UnreadableImageError(f"the stack is over the limit of {MAX_PAGES:,} pages, or they form a ring")
    with _open_series(stream) as file:
        series = _picture(file)
        page, roles = series.keyframe, _roles(series, reading)
        _check_page(page)
        if series.nbytes > MAX_FILE_BYTES:
            raise UnreadableImageError(f"the stack is over the limit of {MAX_FILE_BYTES // 10**9} GB")
        if _length(series.shape, roles, "C") > MAX_CHANNELS:
            raise UnreadableImageError(f"the stack is over the limit of {MAX_CHANNELS} channels")
        _reserve(page, series.nbytes)
        values = series.asarray(maxworkers=1) if _has_codec(page) else _pages_through_pillow(stream, series)
        has_slices = _length(series.shape, roles, "Z") > 1
        values = _as_channels(values.reshape(series.shape), roles)
        is_photo = page.photometric == RGB and values.shape[2] == 3 and values.dtype == np.uint8  # behind a preview
        return Samples(values, is_stack=not is_photo, has_slices=has_slices, **_details(page))


def _is_endless(stream: BinaryIO) -> bool:
    """Whether the pages are too many, or lead back to an earlier one, which tifffile would follow for ever."""
    with open_tiff(stream) as file:
        try:
            return file.pages[MAX_PAGES] is not None
        except IndexError:
            return False


def _open_series(stream: BinaryIO) -> Any:
    """Open a TIFF so that pages which were written one at a time, each with a note of its shape, form one series."""
    file = open_tiff(stream)
    if file.is_shaped and len(file.series) > 1 and all(len(series.pages) == 1 for series in file.series):
        return open_tiff(stream, is_shaped=False)
    return file


def _picture(file: Any) -> Any:
    """The file's first series of pages that is not marked as a preview."""
    return next((series for series in file.series if not series.keyframe.is_reduced), file.series[0])


def _roles(series: Any, reading: Reading) -> str:
    """A letter for each axis: C for channels, Z for depth, Y and X, or "-" for one whose first entry counts."""
    is_colour = series.keyframe.photometric == RGB
    roles = ""
    for axis, length in zip(series.axes, series.shape, strict=True):
        if axis in UNNAMED_AXES and not is_colour:  # colour pages are those of a document or a film
            roles += "Z" if length > MOST_PLAIN_CHANNELS or reading.get("pages") == "slices" else "C"
        elif axis in CHANNEL_AXES:
            roles += "C"
        else:
            roles += axis if axis in DEPTH_AXIS + "YX" else "-"
    return roles


def _length(shape: tuple[int, ...], roles: str, role: str) -> int:
    return math.prod(length for length, letter in zip(shape, roles, strict=True) if letter == role)


def _pages_through_pillow(stream: BinaryIO, series: Any) -> np.ndarray:
    """A series that tifffile has no codec for, such as one in LZW, if Pillow gives its samples unchanged."""
    page = series.keyframe
    is_grey = page.samplesperpixel == 1 and series.dtype in (np.uint8, np.uint16)
    is_bytes_with_alpha = series.dtype == np.uint8 and tuple(page.extrasamples) == (ALPHA,)
    if page.photometric not in (ZERO_IS_BLACK, RGB) or not (is_grey or is_bytes_with_alpha):
        _check_codec(page)
    indices, pages = [page.index for page in series.pages], []
    stream.seek(0)
    with Image.open(stream, formats=["TIFF"]) as image:
        for index in indices:
            image.seek(index)
            # Pillow turns each page upright as it loads, which is undone. Only the two quarter turns need the other.
            orientation = orientation_of(image)
            undo = UPRIGHT.get({6: 8, 8: 6}.get(orientation, orientation))
            image.load()
            values = np.asarray(image if undo is None else image.transpose(undo))
            pages.append(np.moveaxis(values, 2, 0) if page.axes[0] == "S" else values)
    return np.stack(pages)


def _as_channels(values: np.ndarray, roles: str) -> np.ndarray:
    """Values whose axes have these roles, as (height, width, channels)."""
    values = values[tuple(0 if role == "-" else slice(None) for role in roles)]
    roles = roles.replace("-", "")
    if "Z" in roles:
        values = np.fmax.reduce(values, axis=tuple(axis for axis, role in enumerate(roles) if role == "Z"))
        roles = roles.replace("Z", "")
    values = np.moveaxis(values, (roles.index("Y"), roles.index("X")), (0, 1))
    return values.reshape(*values.shape[:2], -1)
