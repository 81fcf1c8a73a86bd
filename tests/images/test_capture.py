import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin

from handful.images.capture import Capture, read_capture
from tests.images.test_instruments import tiff

Tag = ExifTags.Base
NOON = 1_709_294_400  # 1 March 2024, 12:00, from `date -u -d "2024-03-01 12:00" +%s`


def photo(main=None, details=None, kind="JPEG"):
    exif = Image.Exif()
    exif.update(main or {})
    exif.get_ifd(ExifTags.IFD.Exif).update(details or {})
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, kind, exif=exif.tobytes())
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_time_with_its_fraction_and_camera(kind):
    details = {Tag.DateTimeOriginal: "2024:03:01 12:00:05", Tag.SubsecTimeOriginal: "025", Tag.BodySerialNumber: "7"}
    content = photo({Tag.Make: "Acme ", Tag.Model: "One\0", Tag.DateTime: "2025:01:01 09:00:00"}, details, kind)
    assert read_capture(content) == Capture(NOON + 5.025, "Acme One 7")
    assert read_capture(Image.open(io.BytesIO(content))) == read_capture(content)


TAKEN = {Tag.Model: "One"}, {Tag.DateTimeOriginal: "2024:03:01 12:00:00"}


def as_tiff(main, details=None):
    """EXIF without its JPEG: the layout of a TIFF, with no pixels."""
    return Image.open(io.BytesIO(photo(main, details))).info["exif"].removeprefix(b"Exif\0\0")


def box(name, content):
    return struct.pack(">I", len(content) + 8) + name + content


def test_heic_needs_no_registered_plugin(monkeypatch):
    pillow_heif, file = pytest.importorskip("pillow_heif"), io.BytesIO()
    pillow_heif.from_pillow(Image.new("RGB", (16, 16))).save(file, exif=b"Exif\0\0" + as_tiff(*TAKEN))
    monkeypatch.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])
    assert read_capture(file.getvalue()) == Capture(NOON, "One")


TAGS = [(Tag.Model, "s", 0, "One"), (Tag.DateTimeOriginal, "s", 0, "2024:03:01 12:00:00")]
CANON = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + b"".join(map(box, (b"CMT1", b"CMT2"), map(as_tiff, TAKEN)))
BEYOND_PILLOW = {
    "dng": tiff(np.zeros((8, 8), np.uint16), photometric=32803, extratags=TAGS),
    "float colour": tiff(np.zeros((8, 8, 3)), photometric="rgb", extratags=TAGS),
    "BigTIFF": tiff(np.zeros((8, 8, 3)), photometric="rgb", extratags=TAGS, bigtiff=True, byteorder="<"),
    "orf": b"MMOR" + as_tiff(*TAKEN)[4:],
    "raf": b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">II", 92, len(photo(*TAKEN))) + photo(*TAKEN),
    "cr3": box(b"ftyp", b"crx \0\0\0\1") + box(b"moov", box(b"uuid", CANON)),
}


@pytest.mark.parametrize("kind", BEYOND_PILLOW)
def test_files_whose_pixels_pillow_cannot_read(kind):
    assert read_capture(BEYOND_PILLOW[kind]) == Capture(NOON, "One")


def test_a_png_is_not_decoded_for_its_time(monkeypatch):
    content, plain = photo(*TAKEN, kind="PNG"), io.BytesIO()
    Image.new("RGB", (8, 8)).save(plain, "PNG")
    start, end = content.index(b"eXIf") - 4, content.index(b"IDAT") - 4
    after_the_pixels = content[:start] + content[end:-12] + content[start:end] + content[-12:]
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda _: pytest.fail("it was decoded"))
    assert (read_capture(after_the_pixels), read_capture(plain.getvalue())) == (Capture(NOON, "One"), Capture())


def test_the_time_of_saving_counts_only_when_a_camera_wrote_it():
    assert read_capture(photo({Tag.DateTime: "2024:03:01 12:00:00"})) == Capture()
    assert read_capture(photo({Tag.DateTime: "2024:03:01 12:00:00", Tag.Model: "One"})) == Capture(NOON, "One")


@pytest.mark.parametrize(
    "stamp", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2024:03:01 00:00:00", "2024:13:01 12:00:00"]
)
def test_an_unset_clock_gives_no_time(stamp):
    assert read_capture(photo({Tag.Model: "One"}, {Tag.DateTimeOriginal: stamp})) == Capture(None, "One")


def test_a_bad_fraction_leaves_the_whole_seconds():
    assert (
        read_capture(photo({}, {Tag.DateTimeOriginal: "2024-03-01T12:00:00", Tag.SubsecTimeOriginal: "x"})).time == NOON
    )


def test_what_is_no_image_has_no_capture():
    assert read_capture(b"") == read_capture(b"words") == read_capture(Image.new("L", (2, 2))) == Capture()


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(20, 120), st.binary(min_size=1, max_size=6))
def test_damaged_metadata_never_raises(start, damage):
    content = photo({Tag.Model: "One"}, {Tag.DateTimeOriginal: "2024:03:01 12:00:00"})
    assert isinstance(read_capture(content[:start] + damage + content[start + len(damage) :]), Capture)
