"""Bring 8-bit pixels of any mode and colour space to opaque sRGB."""

import io
import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms, ImageStat

_STRAIGHT_ALPHA = {"RGBa": "RGBA", "La": "LA"}
_DISPLAY_GAMMA = 2.2
_FAINTEST_ON_WHITE = 16  # mean levels below white

# The colour spaces that HEIC, AVIF and PNG files state by number (ITU-T H.273): x and y of red, green, blue and white.
_D65, _ILLUMINANT_C, _DCI_WHITE = (0.3127, 0.3290), (0.310, 0.316), (0.314, 0.351)
_SRGB = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060), _D65)
_SMPTE_C = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070), _D65)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES = {
    4: ((0.67, 0.33), (0.21, 0.71), (0.14, 0.08), _ILLUMINANT_C),
    5: ((0.64, 0.33), (0.29, 0.60), (0.15, 0.06), _D65),
    6: _SMPTE_C,
    7: _SMPTE_C,
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),  # BT.2020
    11: (*_P3, _DCI_WHITE),
    12: (*_P3, _D65),  # Display P3
    22: ((0.630, 0.340), (0.295, 0.605), (0.155, 0.077), _D65),
}
_D50 = np.array([0.9642, 1.0, 0.8249])  # the white of ICC profiles, as XYZ
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HDR_WHITE_NITS, _HLG_WHITE_SIGNAL = 203, 0.75  # where white paper lies in an HDR picture (ITU-R BT.2408)
_KNEE = 0.8  # of that white's light; what is brighter in an HDR picture is squeezed into the rest


def to_srgb(image: Image.Image) -> Image.Image:
    """Return the image in mode RGB, colour-managed and on a background. It is never `image` itself."""
    given, info = image, image.info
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
    if not profile and (codes := info.get("nclx_profile")):
        profile = _profile_for(codes["color_primaries"], codes["transfer_characteristics"])
        image = _convert(image, "RGB") if profile else image
    if profile and isinstance(profile, bytes):
        transform = _transform(profile, image.mode)
        image = transform.apply(image) if transform else image
    elif info.get("gamma") and "srgb" not in info:
        image = _apply_gamma(image, info["gamma"])
    image = _convert(image, "RGB")
    if alpha is not None:
        image = _on_background(image, alpha)
    return image.copy() if image is given else image  # a copy holds on to neither the file nor its EXIF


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
    result = Image.new("RGB", image.size, "white")
    result.paste(image, mask=alpha)
    ink = 255 * image.width * image.height - min(ImageStat.Stat(result).sum)
    if ink < _FAINTEST_ON_WHITE * opacity.sum[0] / 255:
        result.paste("black", (0, 0, *image.size))
        result.paste(image, mask=alpha)
    return result


def _srgb_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq_light(signal: np.ndarray) -> np.ndarray:
    """The perceptual quantiser of SMPTE ST 2084."""
    root = signal ** (32 / 2523)
    nits = 10_000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return _tone_mapped(nits / _HDR_WHITE_NITS)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    """Hybrid log-gamma (ITU-R BT.2100). Its system gamma of 1.2 is applied to each colour, and not to luminance."""
    signal = np.append(signal, _HLG_WHITE_SIGNAL)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _tone_mapped((scene[:-1] / scene[-1]) ** 1.2)


def _tone_mapped(light: np.ndarray) -> np.ndarray:
    return np.where(light <= _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))


# From a signal to light, by the number of the transfer function. Those of ordinary video are shown as sRGB's.
_TRANSFERS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _pq_light,
    17: lambda signal: signal**2.6,
    18: _hlg_light,
}


@lru_cache(maxsize=16)
def _profile_for(primaries: int, transfer: int) -> bytes | None:
    """An ICC profile of version 2, with a matrix and one curve, for a colour space of H.273. None for sRGB."""
    if primaries not in _PRIMARIES and transfer not in _TRANSFERS:
        return None
    x, y = np.array(_PRIMARIES.get(primaries, _SRGB)).T
    as_xyz = np.array([x / y, np.ones(4), (1 - x - y) / y])
    colours, white = as_xyz[:, :3], as_xyz[:, 3]
    to_d50 = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white)) @ _BRADFORD)
    red, green, blue = (to_d50 @ (colours * np.linalg.solve(colours, white))).T
    light = _TRANSFERS.get(transfer, _srgb_light)(np.linspace(0, 1, 256))

    def fixed_point(xyz: np.ndarray) -> bytes:
        return np.rint(xyz * 65536).astype(">i4").tobytes()

    curve = b"curv" + struct.pack(">4xI", len(light)) + np.rint(light * 65535).astype(">u2").tobytes()
    points = {b"rXYZ": red, b"gXYZ": green, b"bXYZ": blue, b"wtpt": _D50}
    tags = {name: b"XYZ " + bytes(4) + fixed_point(xyz) for name, xyz in points.items()}
    tags |= dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    table, place = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, place, len(content))
        place += len(content)
    header = struct.pack(">I4xB3x12s12x4s28x12s48x", place, 2, b"mntrRGB XYZ ", b"acsp", fixed_point(_D50))
    return header + table + b"".join(tags.values())
