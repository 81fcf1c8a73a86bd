"""Images of more than 8 bits, written without Pillow, against the 8-bit picture that they were made from."""

import io
import struct
import zlib
from importlib.util import find_spec

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from handful.errors import UnreadableImageError
from handful.images import decode, find_reading

# Short of white, so that stretching to the brightest pixel would show.
PICTURE = np.random.default_rng(0).integers(0, 200, (40, 50, 3), np.uint8)


def at_depth(bits, channels):
    return np.rint(PICTURE[..., :channels] / 255 * (2**bits - 1))


def assert_is_picture(image, channels=3):
    np.testing.assert_allclose(np.asarray(image, int), np.broadcast_to(PICTURE[..., :channels], (40, 50, 3)), atol=1)


def png(samples):
    height, width, channels = samples.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def tiff(samples, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, samples.squeeze(), **options)
    return stream.getvalue()


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_depth_in_sixteen_bits(bits, channels):
    samples = at_depth(bits, channels).astype(np.uint16)
    with_alpha = np.dstack([samples, np.full((40, 50), 65535, np.uint16)])
    alpha_tiff = tiff(with_alpha, photometric="rgb" if channels == 3 else "minisblack", extrasamples=[2])
    for image in (samples, png(samples), png(with_alpha), alpha_tiff):
        assert_is_picture(decode(image), channels)


@pytest.mark.parametrize(
    ("kind", "white"),
    [("u2", 4095), ("i2", 4095), ("u4", 2**32 - 1), ("i4", 65535), ("f2", 1), ("f4", 1), ("f4", 255), ("f8", 1)],
)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiff_layouts(kind, white, order, compression):
    samples = (PICTURE / 255 * white).astype(kind)
    options = {"byteorder": order, "compression": compression}
    assert_is_picture(decode(tiff(samples[..., 0], **options)), 1)
    assert_is_picture(decode(tiff(samples, photometric="rgb", tile=(16, 16), **options)))
    assert_is_picture(decode(tiff(np.moveaxis(samples, 2, 0), photometric="rgb", planarconfig="separate", **options)))


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
@pytest.mark.parametrize("order", "<>")
def test_tiff_in_which_zero_is_white(kind, order):
    negative = (255 - PICTURE[..., 0]).astype(kind)
    assert_is_picture(decode(tiff(negative, photometric="miniswhite", byteorder=order)), 1)


@pytest.mark.parametrize("kind", ["u2", "f4"])
@pytest.mark.parametrize("channels", [1, 3])
def test_deep_tiff_is_turned_once(kind, channels):
    stored = np.rot90(at_depth(12, channels)).astype(kind)
    options = {"photometric": "rgb" if channels == 3 else "minisblack", "extratags": [(274, "H", 1, 6)]}
    assert_is_picture(decode(tiff(stored, **options)), channels)


def test_a_missing_codec_is_named():
    if find_spec("imagecodecs"):
        pytest.skip("the codec is installed")
    uncompressed, lzw = (struct.pack("<HHIH", 259, 3, 1, scheme) for scheme in (1, 5))
    with pytest.raises(UnreadableImageError, match="pip install imagecodecs"):
        decode(tiff(PICTURE / 255, photometric="rgb", byteorder="<").replace(uncompressed, lzw))


def test_many_channels_are_refused():
    with pytest.raises(UnreadableImageError, match="over 4 channels"):
        decode(tiff(np.zeros((9, 9, 7), np.float32), photometric="minisblack", planarconfig="contig"))


def test_a_stuck_pixel_does_not_darken_the_rest():
    samples = at_depth(12, 1).astype(np.uint16)
    samples[0, 0] = 65535
    seen = np.asarray(decode(samples))[..., 0]
    assert seen[0, 0] == 255
    assert np.array_equal(seen[1:], PICTURE[1:, :, 0])


@pytest.mark.parametrize(
    ("values", "kind", "seen"),
    [
        ([False, True], bool, [0, 255]),
        ([0, 1], "u2", [0, 255]),
        ([0, 10, 30], "u2", [0, 85, 255]),
        ([0, 257, 5140], "u2", [0, 1, 20]),
        ([0, 1, 20], "u1", [0, 1, 20]),
        ([0, 51, 200], "i8", [0, 51, 200]),
        ([0, 0], "f4", [0, 0]),
        ([0.2, 0.2], "f4", [51, 51]),
        ([-1, -0.6, 1], "f4", [0, 51, 255]),
        ([0, 2e-6, 1e-5], "f8", [0, 51, 255]),
        ([0, 0.4, 2], "f4", [0, 51, 255]),
        ([-100, -80, -50], "i2", [0, 102, 255]),
        ([np.nan, -np.inf, -3e38, 0.2, np.inf], "f4", [0, 0, 0, 51, 255]),
        ([0] * 2000 + [32767], "i2", [0] * 2000 + [127]),
    ],
)
def test_levels_worked_by_hand(values, kind, seen):
    assert np.asarray(decode(np.array([values], kind)))[0, :, 0].tolist() == seen


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(["u2", ">u2", "i1", "i4", "u8", "f2", "f4", "f8"]), st.data())
def test_brighter_values_never_come_out_darker(kind, data):
    values = data.draw(arrays.arrays(kind, (1, 6), elements={"allow_nan": False} if "f" in kind else None))
    values[0, 0] = 1
    seen = np.asarray(decode(np.sort(values)), int)[0, :, 0]
    assert (np.diff(seen) >= 0).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("ends", [(0, 5e-324), (0, 1e-310)])
def test_values_at_the_limits_of_a_float_give_a_picture(ends):
    values = np.repeat(np.array(ends, np.float64), 128).reshape(16, 16)
    assert decode(values, None, find_reading([values, values.T])).size == (16, 16)
