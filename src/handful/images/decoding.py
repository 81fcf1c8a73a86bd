"""Decode one image to what a person sees in a good viewer."""

from PIL import Image

from handful.images.clips import FrameInClip
from handful.images.colour import to_srgb
from handful.images.formats import UPRIGHT, orientation_of
from handful.images.loading import ImageInput, load, plain_causes
from handful.images.memory import holding_memory
from handful.images.reading import check_layout
from handful.images.samples import Samples
from handful.images.scales import Reading, to_picture


@holding_memory()
def decode(
    image: ImageInput | FrameInClip,
    at_least: int | None = None,
    reading: Reading | None = None,
    *,
    checked: bool = True,
) -> Image.Image:
    """Return upright 8-bit sRGB pixels, as a new image of mode RGB without metadata.

    It is safe to call from threads, and waits until the memory budget has room. Threads that go on to work with the
    full picture should do so inside `holding_memory`.

    Args:
        image: A path, a file's content, a PIL image, or an array of shape (height, width[, channels]).
        at_least: Lets a JPEG be decoded smaller, which is faster, while both sides keep this many pixels.
        reading: How a model reads images, from `find_reading`. With None, an image of over 8 bits is scaled by
            itself, and a stack is read as its first page.
        checked: Whether to refuse an image that cannot be read as the model's examples were. Turn it off only to
            show the image to a person.

    Raises:
        OutOfScaleError: If its values lie far outside the model's scale.
        UnreadableImageError: For any other cause, in a few words that hold no path.
    """
    picture = load(image.picture() if isinstance(image, FrameInClip) else image, at_least, reading)
    with plain_causes("the image is cut off or damaged"):
        if checked and reading is not None:
            check_layout(picture, reading)
        # Each step rebinds `picture`, which frees the memory of the step before.
        if isinstance(picture, Samples):
            orientation, picture = picture.orientation, to_picture(picture, reading, checked)
        else:
            orientation = orientation_of(picture)
        picture = to_srgb(picture)
        if orientation in UPRIGHT:
            picture = picture.transpose(UPRIGHT[orientation])
    picture.info = {}
    return picture
