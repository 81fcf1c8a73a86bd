"""Bring 8-bit pixels of any mode and colour space to opaque sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageChops, ImageCms, ImageStat

_STRAIGHT_ALPHA = {"RGBa": "RGBA", "La": "LA"}
_DISPLAY_GAMMA = 2.2
_FAINTEST_ON_WHITE = 16  # mean levels below white


def to_srgb(image: Image.Image) -> Image.Image:
    """Return the image in mode RGB, colour-managed and on a background. It may be `image` itself."""
    info = image.info
    if image.mode in _STRAIGHT_ALPHA:
        image = image.convert(_STRAIGHT_ALPHA[image.mode])
    grey = image.mode in ("1", "L", "LA")
    alpha = None
    if image.has_transparency_data:
        image = _convert(image, "LA" if grey else "RGBA")
        alpha = image.getchannel("A")
    if image.mode != "CMYK":
        image = _convert(image, "L" if grey else "RGB")

    profile = info.get("icc_profile")
    if profile and isinstance(profile, bytes):
        transform = _transform(profile, image.mode)
        image = transform.apply(image) if transform else image
    elif info.get("gamma") and "srgb" not in info:
        image = _apply_gamma(image, info["gamma"])
    image = _convert(image, "RGB")
    return image if alpha is None else _on_background(image, alpha)


def _convert(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The transform to sRGB, or None for a profile that is sRGB already or that a viewer would ignore as faulty."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode != "RGB":
        return transform
    probe = np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)  # (1, 216, 3)
    change = np.asarray(transform.apply(Image.fromarray(probe)), int) - probe
    return transform if np.abs(change).max() > 1 else None


def _apply_gamma(image: Image.Image, gamma: float) -> Image.Image:
    """Apply a PNG file's stated gamma, unless it is about that of sRGB or is absurd."""
    exponent = 1 / (gamma * _DISPLAY_GAMMA)
    if abs(exponent - 1) < 0.05 or not 0.1 < exponent < 10:
        return image
    return image.point(lambda level: round(255 * (level / 255) ** exponent))


def _on_background(image: Image.Image, alpha: Image.Image) -> Image.Image:
    """Lay the image on white, or on black if it is so pale that it would vanish, as a white logo does."""
    opacity = ImageStat.Stat(alpha)
    if opacity.extrema[0][0] == 255:
        return image
    on_white = Image.new("RGB", image.size, "white")
    on_white.paste(image, mask=alpha)
    ink = max(ImageStat.Stat(ImageChops.invert(on_white)).sum)
    if ink >= _FAINTEST_ON_WHITE * opacity.sum[0] / 255:
        return on_white
    on_black = Image.new("RGB", image.size, "black")
    on_black.paste(image, mask=alpha)
    return on_black
