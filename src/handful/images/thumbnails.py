"""Small JPEGs of images, for pages."""

import base64
import io

from PIL import Image

from handful.errors import UnreadableImageError
from handful.images.clips import PREVIEW_SIDE, FrameInClip
from handful.images.decoding import decode
from handful.images.loading import ImageInput
from handful.images.memory import holding_memory
from handful.images.scales import Reading


def thumbnail(image: ImageInput, side: int = 160, reading: Reading | None = None) -> bytes:
    """A JPEG within `side` pixels each way. Raises `UnreadableImageError`."""
    return as_jpeg(small_picture(image, side, reading))


@holding_memory()
def small_picture(image: ImageInput | FrameInClip, side: int, reading: Reading | None) -> Image.Image:
    """The picture within `side` pixels each way. An image that the model refuses is shown too, as well as it can be."""
    if isinstance(image, FrameInClip) and side <= PREVIEW_SIDE:
        image = image.preview
    picture = decode(image, side, reading, checked=False)
    picture.thumbnail((side, side))
    return picture


def as_jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80)
    return content.getvalue()


def thumbnail_address(image: ImageInput | None, side: int = 160, reading: Reading | None = None) -> str:
    """A thumbnail as a data address, for a page that stands alone. It is "" if there is no readable image."""
    try:
        return "" if image is None else data_address(thumbnail(image, side, reading))
    except UnreadableImageError:
        return ""


def data_address(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
