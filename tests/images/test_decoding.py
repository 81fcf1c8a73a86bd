"""Formats, metadata and faults, on images made here from known pixels."""

import io
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from handful.errors import UnreadableImageError
from handful.images import decode, read_bytes

pytestmark = pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")

COLOURS = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[0, 0, 0], [128, 128, 128], [255, 255, 255]]])
PICTURE = COLOURS.astype(np.uint8).repeat(16, axis=0).repeat(16, axis=1)
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM"]

# What a camera stores for each orientation, from the EXIF standard's account of row 0 and column 0.
STORED = {
    1: PICTURE,
    2: PICTURE[:, ::-1],
    3: PICTURE[::-1, ::-1],
    4: PICTURE[::-1],
    5: PICTURE.swapaxes(0, 1),
    6: PICTURE[:, ::-1].swapaxes(0, 1),
    7: PICTURE[::-1, ::-1].swapaxes(0, 1),
    8: PICTURE[::-1].swapaxes(0, 1),
}


def saved(image, kind="PNG", **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(stream, kind, **options)
    return stream.getvalue()


def assert_is_picture(image, tolerance=8):
    assert (image.mode, image.size) == ("RGB", (48, 32))
    np.testing.assert_allclose(np.asarray(image, int)[8::16, 8::16], COLOURS, atol=tolerance)


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


def png_claiming(width, height):
    content = saved(PICTURE)
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize("kind", FORMATS)
def test_content_decides_the_format(kind, tmp_path):
    (tmp_path / "wrong.EPS").write_bytes(saved(PICTURE, kind))
    assert_is_picture(decode(tmp_path / "wrong.EPS"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(kind, orientation):
    content = saved(STORED[orientation], kind, exif=exif(orientation))
    assert_is_picture(decode(content))
    assert_is_picture(decode(Image.open(io.BytesIO(content))))
    assert_is_picture(decode(decode(content)))


def test_faulty_metadata_is_ignored():
    assert_is_picture(decode(saved(PICTURE, "JPEG", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")))
    assert_is_picture(decode(saved(PICTURE, exif=exif(9))))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "MPO", "AVIF"])
def test_first_frame(kind):
    assert_is_picture(decode(saved(PICTURE, kind, save_all=True, append_images=[Image.fromarray(255 - PICTURE)])))


@pytest.mark.parametrize("mode", ["P", "PA", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"])
def test_colour_modes(mode):
    image = Image.fromarray(PICTURE)
    start = image.quantize() if mode in ("P", "PA") else image.convert("RGBA") if mode == "RGBa" else image
    assert_is_picture(decode(start.convert(mode)), 16 if mode == "LAB" else 3)  # 8-bit Lab is coarse


@pytest.mark.parametrize("mode", ["1", "L", "LA", "I", "I;16", "F"])
def test_grey_modes(mode):
    image = Image.fromarray(np.array([[0, 255]], np.uint8)).convert(mode)
    assert np.asarray(decode(image)).tolist() == [[[0, 0, 0], [255, 255, 255]]]


@pytest.mark.parametrize("alpha", [False, True])
def test_icc_profile_is_applied(alpha):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    image = Image.fromarray(PICTURE[..., ::-1]).convert("RGBA" if alpha else "RGB")
    assert_is_picture(decode(saved(image, icc_profile=red_for_blue)))
    assert np.array_equal(decode(saved(PICTURE, icc_profile=srgb)), PICTURE)


@pytest.mark.parametrize(
    ("pixels", "seen"),
    [
        ([(0, 0, 0, 255), (0, 0, 0, 0), (255, 0, 0, 51)], [[0, 0, 0], [255, 255, 255], [255, 204, 204]]),
        ([(255, 255, 255, 255), (255, 255, 255, 0)], [[255, 255, 255], [0, 0, 0]]),
        ([(9, 9, 9, 0)], [[255, 255, 255]]),
    ],
    ids=["dark on white", "white on black", "nothing"],
)
def test_transparent_content_stays_visible(pixels, seen):
    assert np.asarray(decode(saved(np.array([pixels], np.uint8)))).tolist() == [seen]


def test_the_callers_image_is_left_alone():
    image = Image.open(io.BytesIO(saved(STORED[6], "JPEG", exif=exif(6))))
    info = dict(image.info)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: decode(image, at_least=4), range(8)):
            assert_is_picture(result)
    assert (image.size, image.info, image.getexif()[274]) == ((32, 48), info, 6)
    plain = Image.fromarray(PICTURE)
    decode(plain).paste("red", (0, 0, 48, 32))
    assert np.array_equal(plain, PICTURE)


@pytest.mark.parametrize(("at_least", "size"), [(None, (1000, 500)), (224, (500, 250)), (251, (1000, 500))])
def test_jpeg_is_reduced_no_further_than_asked(at_least, size):
    assert decode(saved(Image.new("RGB", (1000, 500)), "JPEG"), at_least).size == size


def test_the_largest_image_opens_without_a_warning():
    assert decode(saved(Image.new("L", (20_000, 12_500)), "JPEG"), at_least=224).size == (2500, 1563)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (b"BMW parts, as listed in the catalogue", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (png_claiming(20_000, 12_501), "20000 x 12501 pixels is over the limit of 250 megapixels"),
        (png_claiming(2**30, 2**30), "250 megapixels"),
        (np.zeros((3, 8, 8)), r"shape \(3, 8, 8\)"),
        (np.zeros(8), "shape"),
        (np.zeros((8, 8, 2)), "1, 3 or 4 channels"),
        (np.zeros((0, 8)), "no pixels"),
        (np.full((2, 2), np.nan), "NaN"),
        (np.array([["a"]]), "use numbers"),
        (None, "NoneType is not an image"),
    ],
    ids=range(13),
)
def test_cause_is_named(image, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        decode(image)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_cut_off_file(kind, share):
    content = saved(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    with pytest.raises(UnreadableImageError, match="cut off"):
        decode(content[: int(len(content) * share)])


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@given(st.sampled_from(FORMATS), st.floats(0, 0.99), st.binary(min_size=1, max_size=4))
def test_damage_gives_pixels_or_our_error(kind, place, junk):
    content = saved(PICTURE, kind)
    at = int(len(content) * place)
    try:
        assert decode(content[:at] + junk + content[at + len(junk) :]).mode == "RGB"
    except UnreadableImageError as error:
        assert "0x" not in str(error)


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImageError, match=r"HEIC.*extra 'heic'"):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and sparse files")
@pytest.mark.parametrize("read", [decode, read_bytes])
def test_file_faults_are_named_without_the_path(read, tmp_path):
    (tmp_path / "a").touch()
    os.mkfifo(tmp_path / "b")
    (tmp_path / "c").touch()
    os.truncate(tmp_path / "c", 3 * 10**9)
    (tmp_path / "d").symlink_to("d")
    causes = {"a": "empty", "b": "pipe", "c": "2 GB", "d": "cannot be read", "": "folder", "e": "missing"}
    for name, cause in (causes | {"a/b": "missing", "\0": "missing", "x" * 999: "too long"}).items():
        with pytest.raises(UnreadableImageError, match=cause) as error:
            read(tmp_path / name)
        assert tmp_path.name not in str(error.value)


def test_forbidden_file(tmp_path):
    (tmp_path / "a.png").write_bytes(b"content")
    assert read_bytes(tmp_path / "a.png") == b"content"
    (tmp_path / "a.png").chmod(0)
    if os.access(tmp_path / "a.png", os.R_OK):
        pytest.skip("this user may read anything")
    with pytest.raises(UnreadableImageError, match="no permission"):
        read_bytes(tmp_path / "a.png")


def test_import_is_light():
    code = "import sys, handful.images; print(*{'chardet', 'openpyxl', 'tifffile', 'pillow_heif'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
