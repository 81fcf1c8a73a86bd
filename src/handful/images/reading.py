"""Find from a model's examples how it reads images, and refuse an image that cannot be read as they were."""

import io
import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from handful.errors import UnreadableImageError
from handful.image_files import identify, open_file
from handful.images import tiff
from handful.images.formats import open_image
from handful.images.loading import ImageInput, is_deep_grey, load
from handful.images.memory import holding_memory
from handful.images.raw import is_raw
from handful.images.samples import Samples
from handful.images.scales import Measure, Reading, find_levels, find_reach, is_picture_scale, kind_of, measure

DECODING_VERSION = 2  # raise it whenever some file gives other pixels, or another error, than before
MOST_MEASURED = 300  # of more examples of one layout, this many are measured, at even steps
MOST_ALPHA_TRIALS = 15
PNG_DEPTH_AT = 24  # the place of the bit depth in a PNG file

PICTURE = "8-bit pictures"  # the layout of an ordinary image; the others are made by `layout_of`
HOW_READ = {
    "stack": "In a TIFF stack, every channel gets a colour, and slices in depth are merged by their brightest pixels.",
    "raw": "Camera raw files are developed with the camera's white balance, and their thumbnails are not used.",
}

Item = TypeVar("Item")


class Header(NamedTuple):
    """What an image is, as far as can be told without decoding it.

    Attributes:
        kind: "picture", "raw", "stack" or "deep".
        form: Equal for images that have the same channels and type of sample.
        plain_pages: The number of a TIFF's grey pages, if it does not say what they are.
        has_alpha: Whether it is a TIFF with a sample that it calls alpha.
    """

    kind: str
    form: tuple[object, ...] = ()
    plain_pages: int = 0
    has_alpha: bool = False


def find_reading(images: Sequence[ImageInput]) -> Reading:
    """How a model with these examples reads images. It is empty if they are all ordinary pictures.

    Only the files whose headers show a stack or over 8 bits are decoded. Unreadable ones are passed over.
    """
    known = [(image, header) for image in images if (header := _header(image))]
    reading = _pages_and_alpha(known)
    unusual, layouts, kinds = defaultdict(list), set(), set()
    for image, header in known:
        kind = "stack" if header.has_alpha and reading.get("alpha") == "channel" else header.kind
        kinds.add(kind)
        if kind in ("deep", "stack"):
            unusual[header].append(image)
        else:
            layouts.add(PICTURE)

    measures: dict[str, list[Measure]] = defaultdict(list)
    for alike in unusual.values():
        for image in _at_even_steps(alike, MOST_MEASURED):
            with suppress(UnreadableImageError):
                layouts.add(_measure_into(measures, image, reading))
    levels = find_levels(measures)
    met = [kind for kind in HOW_READ if kind in kinds]
    if not (levels or met or reading):
        return Reading()
    reading |= Reading(levels=levels, layouts=sorted(layouts))
    if reach := find_reach(measures, levels):
        reading["reach"] = reach
    if met:
        reading["met"] = met
    return reading


@holding_memory()
def _measure_into(measures: dict[str, list[Measure]], image: ImageInput, reading: Reading) -> str:
    """Add an example's measures to those of their kind, and return its layout."""
    loaded = load(image, None, reading)
    for channel in loaded.channels() if isinstance(loaded, Samples) else ():
        if (kind := kind_of(channel)) and (measured := measure(channel)):
            measures[kind].append(measured)
    return layout_of(loaded)


def _pages_and_alpha(known: Sequence[tuple[ImageInput, Header]]) -> Reading:
    """Settle once, for all images, the two things that a TIFF may leave open."""
    reading = Reading()
    if counts := Counter(header.plain_pages for _, header in known if header.plain_pages):
        ((usual, times),) = counts.most_common(1)
        # An instrument has a fixed number of channels, whereas the number of slices follows the specimen.
        if usual > tiff.MOST_PLAIN_CHANNELS or times < counts.total() / 2:
            reading["pages"] = "slices"
    trials = _at_even_steps([image for image, header in known if header.has_alpha], MOST_ALPHA_TRIALS)
    if channels := sum(bool(_from_file(image, tiff.alpha_looks_measured)) for image in trials):
        reading["alpha"] = "channel" if channels > len(trials) / 2 else "transparency"
    return reading


def _at_even_steps(items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: math.ceil(len(items) / most) or 1]


def _header(image: ImageInput) -> Header | None:
    if isinstance(image, np.ndarray):
        is_deep = image.dtype not in (np.uint8, np.bool_)
        return Header("deep", (image.dtype.kind, image.shape[2:])) if is_deep else Header("picture")
    if isinstance(image, Image.Image):
        return Header("deep", (image.mode,)) if is_deep_grey(image) else Header("picture")
    return _from_file(image, _file_header)


def _from_file(image: ImageInput, read: Callable[[BinaryIO], Item]) -> Item | None:
    with suppress(Exception), _opened(image) as stream:  # decoding reports what is wrong with a file
        return read(stream)
    return None


@contextmanager
def _opened(image: ImageInput) -> Iterator[BinaryIO]:
    assert isinstance(image, bytes | str | os.PathLike)
    with holding_memory(), io.BytesIO(image) if isinstance(image, bytes) else open_file(image) as stream:
        yield stream


def _file_header(stream: BinaryIO) -> Header | None:
    name = identify(stream)
    if name in ("Raw", "Tiff") and is_raw(stream):
        return Header("raw")
    if name == "Tiff":
        found = tiff.structure_of(stream)
        kind = "stack" if found.is_stack else "deep" if found.bits > 8 else "picture"
        form = (found.dtype, found.channels, found.slices > 1)
        return Header(kind, form, min(found.plain_pages, tiff.MOST_PLAIN_CHANNELS + 1), found.has_alpha)
    if name == "Png":
        depth, colour_type = stream.read(PNG_DEPTH_AT + 2)[PNG_DEPTH_AT:]
        return Header("deep", (name, colour_type)) if depth > 8 else Header("picture")
    if name in ("Jpeg2K", "Ppm") and is_deep_grey(open_image(stream)):
        return Header("deep", (name,))
    return Header("picture") if name else None


def layout_of(loaded: Image.Image | Samples) -> str:
    """An image's channels, slices and depth, in words. Two images with the same layout are read in the same way."""
    if isinstance(loaded, Image.Image):
        return PICTURE
    channels = loaded.channels()
    is_deep = any(map(kind_of, channels))
    if len(channels) > 1:
        name = f"{len(channels)} channels"
    elif is_deep or loaded.has_slices:
        name = channels[0].name
    else:
        return PICTURE
    return f"{name}{' in slices' if loaded.has_slices else ''} of {'over ' if is_deep else ''}8 bits"


def check_layout(loaded: Image.Image | Samples, reading: Reading) -> None:
    """Refuse an image whose channels, slices or depth differ from those of all the examples."""
    layout = layout_of(loaded)
    levels = reading.get("levels", {})
    layouts = reading.get("layouts", [PICTURE])
    if layout in layouts:
        return
    if reading and "layouts" not in reading:
        _check_by_levels(layout, reading)
        return
    if PICTURE in layouts and layout in ("grey of over 8 bits", "colour of over 8 bits"):
        return
    if layout == PICTURE:
        is_grey = loaded.values.shape[2] == 1 if isinstance(loaded, Samples) else loaded.mode in ("1", "L", "LA")
        name = "grey" if is_grey else "colour"
        scales = [scale for kind, scale in levels.items() if kind.endswith(name)]
        if f"{name} of over 8 bits" in layouts and all(is_picture_scale(*scale) for scale in scales):
            return
        layout = f"{name} of 8 bits"
    raise UnreadableImageError(f"it holds {layout}, but the examples hold {' or '.join(layouts)}: give one like them")


def _check_by_levels(layout: str, reading: Reading) -> None:
    """A model without `layouts` still tells whether it had stacks, and which samples of over 8 bits it had."""
    counts = {int(kind.rpartition(" ")[2]) for kind in reading["levels"] if "channel" in kind}
    channels = re.match(r"(\d+) channels", layout)
    if channels or "slices" in layout:
        is_other_count = channels and counts and "over" in layout and int(channels[1]) not in counts
        differs = "stack" not in reading.get("met", []) or bool(is_other_count)
    else:
        differs = layout.startswith("grey") and bool(counts) and not any("grey" in kind for kind in reading["levels"])
    if differs:
        raise UnreadableImageError(f"it holds {layout}, unlike the examples: give one like them")


def decoding_key(reading: Reading | None) -> str:
    """Stands for all that decides a file's pixels under this reading, for the keys of caches."""
    return f"{DECODING_VERSION}/{json.dumps(reading, sort_keys=True)}"


def describe_reading(reading: Reading | None) -> list[str]:
    """Sentences that tell a user how the images are read."""
    if not reading:
        return []
    ranges = [f"{kind} from {black:.7g} to {white:.7g}" for kind, (black, white) in reading["levels"].items()]
    sentences = [HOW_READ[kind] for kind in reading.get("met", [])]
    if reading.get("alpha") == "channel":
        sentences.append("What the TIFFs call transparency looks measured, as near-infrared does, so it is a channel.")
    if ranges:
        shown = "; ".join(ranges[:4]) + ("; and more" if len(ranges) > 4 else "")
        sentences.append(f"All images of over 8 bits share one scale from black to white: {shown}.")
    return sentences
