"""What is kept of an image in order to recognise other shots of the same object: 3 kB, and no pixels.

A signature holds the capture time, the camera and the image's keypoints: small spots that can be found again after a
shift, a turn, a zoom or a change of exposure. Keypoints are maxima of the determinant of the Hessian on a pyramid, as
in SURF (Bay et al. 2008). Each is described by the signs of its surroundings' Fourier-Bessel coefficients. Turning a
patch only shifts their phases and mirroring it only conjugates them, so no patch is ever resampled, and the mirror
image needs no descriptor of its own.
"""

import zlib
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from handful.images.capture import Capture

SIDE = 144  # pictures are scaled to this many pixels, squared: finer detail is mostly noise and blur
LEVEL_STEP = 2 ** (1 / 3)  # a descriptor survives half of this change of scale
KEPT_BY_LEVEL = (77, 61, 49, 38, 31)  # five levels span a zoom of 2.5
MOST_KEYPOINTS = sum(KEPT_BY_LEVEL)
RADIUS = 11  # of the described patch, in its level's pixels
SMOOTHINGS = 3  # passes of the kernel (1, 2, 1) before spots are sought
BLACK = 24  # added before the logarithm, which would otherwise blow up the noise in shadows
FAINTEST = 0.004**2  # a weaker response is what rounding to 8 bits leaves on a plain surface
CELL = 24  # spots are ranked partly against the best in their cell of this side, to spread them over the frame
SPREADING = 0.3
BITS = 32  # in each half of a descriptor
STEPS_A_TURN = 256

KEYPOINT = np.dtype(
    [
        ("x", "u1"),  # in 256ths of the width
        ("y", "u1"),
        ("level", "u1"),
        ("angle", "u1"),
        ("even", "<u4"),  # the bits that a mirror keeps
        ("odd", "<u4"),  # the bits that a mirror inverts
    ]
)

SIGNATURE_VERSION = 1  # model files store signatures: raise it with any change to this layout or to the keypoints
SIGNATURE = np.dtype(
    [
        ("time", "<f8"),  # 0 if unknown
        ("camera", "<u4"),  # a checksum of its name
        ("aspect", "<f4"),  # width over height
        ("count", "<u2"),  # of the keypoints in use
        ("keypoints", KEYPOINT, MOST_KEYPOINTS),
    ]
)
SIGNATURE_BYTES = SIGNATURE.itemsize


def signature_of(picture: Image.Image, capture: Capture | None = None) -> np.ndarray:
    """uint8 (SIGNATURE_BYTES,) for an upright picture. All zeros stands for an image of which nothing is known."""
    keypoints = find_keypoints(picture)
    record = np.zeros(1, SIGNATURE)
    record["aspect"] = picture.width / picture.height
    record["count"] = len(keypoints)
    record["keypoints"][0, : len(keypoints)] = keypoints
    if capture and capture.time:
        record["time"] = capture.time
        record["camera"] = zlib.crc32(capture.camera.encode(errors="replace"))
    return record.view(np.uint8)


def records_of(signatures: np.ndarray) -> np.ndarray:
    """uint8 (images, SIGNATURE_BYTES) as (images,) records of `SIGNATURE`."""
    return np.ascontiguousarray(signatures, np.uint8).view(SIGNATURE)[:, 0]


def find_keypoints(picture: Image.Image) -> np.ndarray:
    """At most `MOST_KEYPOINTS` rows of `KEYPOINT`. A blank picture, or a thin strip, has none."""
    levels = [_at_level(pixels, level) for level, pixels in enumerate(_pyramid(picture))]
    if not levels:
        return np.zeros(0, KEYPOINT)
    x, y, level, patches = map(np.concatenate, zip(*levels, strict=True))
    keypoints = np.zeros(len(x), KEYPOINT)
    keypoints["x"], keypoints["y"], keypoints["level"] = 256 * x, 256 * y, level
    keypoints["angle"], keypoints["even"], keypoints["odd"] = _described(patches)
    return keypoints


def _pyramid(picture: Image.Image) -> list[np.ndarray]:
    """The logarithm of the brightness, in which exposure is a mere offset, at each scale that has room for a patch."""
    scale = SIDE / (picture.width * picture.height) ** 0.5
    scales = [scale / LEVEL_STEP**level for level in range(len(KEPT_BY_LEVEL))]
    sizes = [(round(picture.width * scale), round(picture.height * scale)) for scale in scales]
    sizes = [size for size in sizes if min(size) > 2 * RADIUS]
    if not sizes:
        return []
    grey = picture.convert("L").reduce(max(int(0.5 / scale), 1))  # a cheap first step for a large photo
    finest = np.log(np.asarray(grey.convert("F").resize(sizes[0], Image.Resampling.BILINEAR)) + BLACK)
    brightness = Image.fromarray(finest)
    return [finest] + [np.asarray(brightness.resize(size, Image.Resampling.BILINEAR)) for size in sizes[1:]]


def _at_level(pixels: np.ndarray, level: int) -> tuple[np.ndarray, ...]:
    """The spots' x and y as shares of the frame, their level, and their patches."""
    rows, columns = _spots(pixels, KEPT_BY_LEVEL[level])
    patches = sliding_window_view(pixels, (2 * RADIUS + 1,) * 2)[rows, columns]
    height, width = pixels.shape
    return (columns + RADIUS + 0.5) / width, (rows + RADIUS + 0.5) / height, np.full(len(rows), level), patches


def _spots(pixels: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the top left corners of the best spots' patches."""
    margin = RADIUS - SMOOTHINGS - 3  # the derivatives use up two more pixels, and the search for maxima one
    smooth = pixels[margin:-margin, margin:-margin]
    for _ in range(2 * SMOOTHINGS):
        smooth = smooth[1:] + smooth[:-1]
        smooth = smooth[:, 1:] + smooth[:, :-1]
    smooth /= 16**SMOOTHINGS
    twice = 2 * smooth[2:-2, 2:-2]
    across = smooth[2:-2, 4:] + smooth[2:-2, :-4] - twice
    down = smooth[4:, 2:-2] + smooth[:-4, 2:-2] - twice
    mixed = smooth[3:-1, 3:-1] + smooth[1:-3, 1:-3] - smooth[3:-1, 1:-3] - smooth[1:-3, 3:-1]
    response = across * down - mixed**2
    highest = np.maximum(np.maximum(response[2:], response[:-2]), response[1:-1])
    highest = np.maximum(np.maximum(highest[:, 2:], highest[:, :-2]), highest[:, 1:-1])
    rows, columns = np.nonzero((response[1:-1, 1:-1] == highest) & (highest > FAINTEST))
    strength = highest[rows, columns]
    cell = rows // CELL * pixels.shape[1] + columns // CELL
    best_in_cell = np.zeros(cell.max(initial=0) + 1, np.float32)
    np.maximum.at(best_in_cell, cell, strength)
    best = np.argsort(-strength / best_in_cell[cell] ** SPREADING, kind="stable")[:kept]
    return rows[best], columns[best]


def _described(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's angle, and the even and odd bits of the patch as it would be if turned to angle zero."""
    waves, orders = _waves()
    coefficients = (patches.reshape(-1, len(waves)) @ waves).view(np.complex64)  # (patches, waves)
    angle = np.angle(coefficients[:, 0])  # the first wave is the slope across the patch
    phases = orders * angle[:, None]
    upright = (coefficients * (np.cos(phases) - 1j * np.sin(phases)))[:, 1:]
    even = upright.real[:, :BITS] > 0
    odd = upright.imag[:, orders[1:] > 0] > 0
    values = 1 << np.arange(BITS, dtype=np.uint32)
    return np.round(angle / (2 * np.pi) * STEPS_A_TURN) % STEPS_A_TURN, even @ values, odd @ values


@cache
def _waves() -> tuple[np.ndarray, np.ndarray]:
    """The slowest waves on a disc, as (pixels, 2 × waves) real and imaginary parts, and each one's angular order."""
    from scipy.special import jnp_zeros, jv

    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1, 1)
    radius = np.hypot(x, y) / (RADIUS + 0.5)
    window = np.exp(-(radius**2) / 2) * (radius < 1)
    frequencies, orders = np.array(sorted((zero, order) for order in range(BITS) for zero in jnp_zeros(order, 8))).T
    needed = np.cumsum(orders > 0) <= BITS + 1  # waves of order zero have no odd part, and the first fixes the angle
    frequencies, orders = frequencies[needed], orders[needed].astype(np.float32)
    waves = jv(orders, frequencies * radius) * np.exp(1j * orders * np.arctan2(y, x)) * window
    waves -= window * waves.sum(0) / window.sum()  # blind to the patch's mean
    return waves.astype(np.complex64).view(np.float32), orders
