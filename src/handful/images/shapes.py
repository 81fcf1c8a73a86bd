"""An image's size and orientation, from its header where that tells."""

from contextlib import suppress
from pathlib import Path

from PIL import ExifTags

from handful.image_files import identify, open_file
from handful.images.decoding import decode
from handful.images.formats import open_image


def measure(path: Path) -> tuple[int, int, int]:
    """The upright width and height, and the EXIF orientation that turns the stored pixels upright.

    Raises:
        UnreadableImageError: As `decode` does.
    """
    with open_file(path) as stream, suppress(Exception):  # Whatever is wrong with the header, `decode` will name it.
        if identify(stream) in ("Jpeg", "Png", "WebP"):
            image = open_image(stream)
            orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
            width, height = image.size[::-1] if orientation in (5, 6, 7, 8) else image.size
            return width, height, orientation
    return *decode(path).size, 1
