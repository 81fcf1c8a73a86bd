"""Simulated shots of one thing: hand-held bursts, and the copies that augmenting tools write."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter, ImageOps


@dataclass(frozen=True)
class Shake:
    """The most by which a shot departs from the photo. Two shots may differ by twice as much."""

    degrees: float
    shift: float  # as a share of the frame, like `tilt`
    zoom: float
    tilt: float  # how far each corner moves by itself
    stops: float  # of exposure
    blur: float  # in pixels, at a side of 224
    noise: float  # in levels of 255


SHAKES = {
    "mild": Shake(degrees=4, shift=0.03, zoom=0.05, tilt=0.005, stops=0.2, blur=0.4, noise=2),
    "usual": Shake(degrees=8, shift=0.06, zoom=0.1, tilt=0.02, stops=0.4, blur=0.8, noise=3),
    "harsh": Shake(degrees=18, shift=0.12, zoom=0.2, tilt=0.05, stops=0.7, blur=1.4, noise=6),
}
FRAMING = 0.85  # a shot shows this share of the photo's side, which leaves room to move


def shot(photo: Image.Image, shake: Shake, random: np.random.Generator) -> Image.Image:
    """Another shot of the photo's scene, with its own framing, exposure, blur, noise and JPEG artefacts."""
    width, height = photo.size

    def within(limit: float, size: int | None = None) -> float | np.ndarray:
        return random.uniform(-limit, limit, size)

    corners = np.array([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j]) / 2 + within(shake.tilt, 4) + 1j * within(shake.tilt, 4)
    corners += within(shake.shift) + 1j * within(shake.shift)
    corners = corners.real * width + 1j * corners.imag * height
    corners *= FRAMING * np.exp(within(shake.zoom) + 1j * np.radians(within(shake.degrees)))
    corners += 1.5 * (width + 1j * height)
    scene = Image.fromarray(np.pad(np.asarray(photo), ((height, height), (width, width), (0, 0)), mode="reflect"))
    quad = np.column_stack([corners.real, corners.imag]).ravel().tolist()
    framed = scene.transform(photo.size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)
    framed = framed.filter(ImageFilter.GaussianBlur(random.uniform(0, shake.blur) * min(photo.size) / 224))
    pixels = np.asarray(framed) * 2 ** within(shake.stops) * (1 + within(0.04, 3))
    pixels += random.normal(0, shake.noise, pixels.shape)
    saved = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(saved, "JPEG", quality=85)
    return Image.open(saved).convert("RGB")


def augmented(photo: Image.Image) -> list[Image.Image]:
    """The photo, a flipped and turned copy, and a cropped, darker one."""
    cropped = photo.crop((photo.width // 8, photo.height // 9, photo.width * 27 // 28, photo.height * 27 // 28))
    return [photo, ImageOps.mirror(photo).rotate(15), cropped.point(lambda level: level * 0.7)]


def turned(photo: Image.Image, random: np.random.Generator) -> list[Image.Image]:
    """The photo, a quarter turn of it, a grey copy upside down, and a crop of half its area."""
    left, top = random.uniform(0, 0.3, 2) * photo.size
    cropped = photo.crop((left, top, left + 0.7 * photo.width, top + 0.7 * photo.height))
    grey = ImageOps.flip(photo).convert("L").convert("RGB")
    return [photo, photo.transpose(Image.Transpose.ROTATE_90), grey, cropped]
