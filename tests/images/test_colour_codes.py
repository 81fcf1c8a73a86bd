"""Colour spaces that a file states by number, against pixels that were converted from sRGB by published matrices."""

import io
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from handful.images import decode
from tests.images.test_decoding import saved

SRGB = np.array([[[200, 40, 40], [40, 180, 60], [60, 60, 200], [128, 128, 128]]]).repeat(16, 0).repeat(16, 1)
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # ITU-R BT.2087


def light_of(srgb):
    return ((np.asarray(srgb) / 255 + 0.055) / 1.055) ** 2.4


def as_srgb(light):
    return 1.055 * light ** (1 / 2.4) - 0.055


def as_pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def as_hlg(light):
    scene = 0.265 * light ** (1 / 1.2)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)


SPACES = {
    "Display P3": (12, 13, lambda light: as_srgb(light @ TO_P3.T)),
    "BT.2020": (9, 13, lambda light: as_srgb(light @ TO_2020.T)),
    "linear": (1, 8, lambda light: light),
    "PQ": (9, 16, lambda light: as_pq(light @ TO_2020.T)),
    "HLG": (9, 18, lambda light: as_hlg(light @ TO_2020.T)),
}


def avif(pixels, primaries, transfer):
    content = saved(pixels, "AVIF", quality=100, subsampling="4:4:4", speed=10)
    place = re.search(b"colrnclx", content).end()
    return content[:place] + struct.pack(">HH", primaries, transfer) + content[place + 4 :]


def heic(pixels, primaries, transfer):
    pillow_heif, file = pytest.importorskip("pillow_heif"), io.BytesIO()
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file, quality=-1, chroma=444, full_range_flag=1, **codes)
    return file.getvalue()


def png(pixels, primaries, transfer):
    content, chunk = saved(pixels), b"cICP" + bytes([primaries, transfer, 0, 1])
    return content[:33] + struct.pack(">I8sI", 4, chunk, zlib.crc32(chunk)) + content[33:]


@pytest.mark.parametrize("write", [avif, heic, png])
@pytest.mark.parametrize("space", SPACES)
def test_the_picture_comes_out_in_srgb(write, space):
    """It is judged in the file's own levels: the codecs are off by one of those, which can be many of sRGB's."""
    primaries, transfer, encode = SPACES[space]
    stored = np.rint(255 * encode(light_of(SRGB)))
    shown = decode(write(stored.astype(np.uint8), primaries, transfer))
    np.testing.assert_allclose(255 * encode(light_of(shown))[8, 8::16], stored[8, 8::16], atol=2.5)


@pytest.mark.parametrize("codes", [(1, 13), (1, 1), (2, 2), (200, 200)])
def test_srgb_video_and_unknown_numbers_change_nothing(codes):
    assert np.array_equal(decode(png(SRGB.astype(np.uint8), *codes)), SRGB)


def test_an_avif_with_alpha_is_converted_too():
    pixels = np.dstack([np.rint(SPACES["Display P3"][2](light_of(SRGB)) * 255), np.full((16, 64), 254)]).astype(
        np.uint8
    )
    np.testing.assert_allclose(np.asarray(decode(avif(pixels, 12, 13)))[8, 8::16], SRGB[8, 8::16], atol=5)
