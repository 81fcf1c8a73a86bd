"""Stacks, measurements on one scale, raw files and big metadata."""

import io
import json
import sys
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from handful.errors import UnreadableImageError
from handful.images import decode, describe_reading, find_reading

# A ramp from 0 to 255 in blocks of 2 by 2 pixels.
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(2, axis=0).repeat(2, axis=1)
COUNTS = RAMP.astype(np.uint16)


def tiff(samples, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, samples, **options)
    return stream.getvalue()


def saved(samples, kind="PNG", **options):
    stream = io.BytesIO()
    Image.fromarray(samples).save(stream, kind, **options)
    return stream.getvalue()


def seen(image, examples=None):
    """The image as a model with these examples reads it, after a trip through the model file's JSON."""
    reading = json.loads(json.dumps(find_reading(examples or [image])))
    return np.asarray(decode(image, reading=reading), int)


def pages(planes, **options):
    return saved(planes[0], "TIFF", save_all=True, append_images=list(map(Image.fromarray, planes[1:])), **options)


def one_at_a_time(planes):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        for plane in planes:
            file.write(plane)
    return stream.getvalue()


STACKS = {
    "imagej": lambda planes: tiff(planes, imagej=True, metadata={"axes": "CYX"}),
    "ome": lambda planes: tiff(planes, ome=True, photometric="minisblack", metadata={"axes": "CYX"}),
    "with depth": lambda planes: tiff(np.stack([planes * 0, planes]), imagej=True, metadata={"axes": "ZCYX"}),
    "with time": lambda planes: tiff(np.stack([planes, planes * 0]), imagej=True, metadata={"axes": "TCYX"}),
    "bands": lambda planes: tiff(planes, photometric="minisblack", planarconfig="separate", metadata=None),
    "interleaved": lambda planes: tiff(np.dstack(planes), photometric="minisblack", planarconfig="contig"),
    "pages": pages,
    "pages written apart": one_at_a_time,
    "pages in LZW": lambda planes: pages(planes, compression="tiff_lzw"),
}


@pytest.mark.parametrize("kind", STACKS)
@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("ramp", [RAMP, COUNTS * 9 + 1], ids=["8 bits", "16 bits"])
def test_every_channel_counts(kind, count, ramp):
    full = np.stack([ramp] * count)
    example = STACKS[kind](full)
    whole = seen(example)
    np.testing.assert_allclose(whole, np.dstack([RAMP] * 3), atol=4)
    changes = set()
    for channel in range(count):
        without = full.copy()
        without[channel] = 0
        changes.add(tuple((whole - seen(STACKS[kind](without), [example]))[-1, -1]))
    assert len(changes) == count
    assert min(map(max, changes)) > 80


def test_three_channels_are_red_green_and_blue():
    planes = np.stack([RAMP * 0, RAMP, RAMP.T])
    assert np.array_equal(seen(STACKS["imagej"](planes)), np.dstack(planes))


def test_imagej_channels_with_a_tint():
    planes, red = np.stack([RAMP * 0, RAMP, RAMP.T]), np.outer([257, 0, 0], range(256)).astype(np.uint16)
    assert np.array_equal(seen(tiff(planes, imagej=True, colormap=red, metadata={"axes": "CYX"})), np.dstack(planes))


def test_sparse_counts_share_one_scale():
    faint, bright = np.zeros((2, 8, 8), np.uint16)
    faint[::3, ::3], bright[::3, ::3] = 2, 10
    assert [seen(image, [faint, bright]).max() for image in (faint, bright)] == [51, 255]


def test_without_a_reading_a_stack_is_its_first_page():
    assert np.array_equal(np.asarray(decode(STACKS["imagej"](np.stack([RAMP, RAMP.T]))))[..., 1], RAMP)


def test_a_faint_dye_is_raised_and_an_empty_channel_is_not():
    noise = np.random.default_rng(0).integers(1, 9, RAMP.shape, np.uint16)
    pixels = seen(STACKS["imagej"](np.stack([noise, COUNTS + 1, COUNTS * 200 + 1])))
    assert pixels[..., 0].max() < 40
    np.testing.assert_allclose(pixels[..., 1:], np.dstack([RAMP] * 2), atol=4)


def test_a_preview_page_is_passed_over():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        file.write(RAMP[::8, ::8], subfiletype=1)
        file.write(RAMP)
    assert np.array_equal(seen(stream.getvalue())[..., 0], RAMP)


MEASUREMENTS = {
    "counts in a TIFF": lambda levels: tiff(levels + 29_300),
    "counts in a PNG": lambda levels: saved(levels + 29_300),
    "counts in a PGM": lambda levels: saved(levels + 29_300, "PPM"),
    "kelvin": lambda levels: tiff((levels / 20 + 290).astype(np.float32)),
    "below zero": lambda levels: tiff(levels.astype(np.int16) - 1200),
    "tiny floats": lambda levels: tiff(levels * 1e-9),
    "an array": lambda levels: levels.astype(np.int32) + 10**8,
    "a PIL image": lambda levels: Image.fromarray(levels + 29_300),
}


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_measurements_share_one_scale(kind):
    cold, warm, unseen = COUNTS // 4, COUNTS // 2 + 128, COUNTS // 8 + 60
    examples = [MEASUREMENTS[kind](levels) for levels in (cold, warm)]
    for levels in (cold, warm, unseen):
        np.testing.assert_allclose(seen(MEASUREMENTS[kind](levels), examples)[..., 0], levels, atol=4)


def test_faulty_pixels_and_a_stray_image_do_not_flatten_the_rest():
    faulty = COUNTS + 29_300
    faulty[5], faulty[9, 9], faulty[20:24, :4] = 12, 60_000, 0
    reading = find_reading([faulty] * 11 + [COUNTS * 250 + 1])
    assert reading["levels"] == {"integer grey": [29_300, 29_556]}
    assert "from 29300 to 29556" in describe_reading(reading)[0]


def test_the_same_counts_as_floats_get_the_same_scale():
    examples = [COUNTS + 29_300]
    assert np.array_equal(seen(examples[0].astype(float), examples), seen(examples[0]))
    assert np.array_equal(seen(RAMP / 255, [COUNTS * 16])[..., 0], RAMP)


def test_data_that_fills_a_usual_range_keeps_its_pixels():
    example, dark = COUNTS * 12, COUNTS // 8
    assert np.array_equal(seen(example), decode(example))
    assert seen(dark, [example]).max() == 2  # 31 of 4,095, though alone it would be stretched to white


def test_ordinary_pictures_need_no_reading(tmp_path):
    colour = np.dstack([RAMP, RAMP.T, RAMP])
    pictures = [saved(colour, kind) for kind in ("JPEG", "PNG", "TIFF")] + [
        pages([colour, colour]),
        pages([RAMP > 9] * 2),
    ]
    widened = [tiff(colour.astype(np.uint16) * 257, photometric="rgb"), saved(COUNTS * 257)]
    with_alpha = saved(np.dstack([RAMP, RAMP]), "TIFF")
    assert find_reading([*pictures, *widened, with_alpha, colour, b"junk", tmp_path / "missing"]) == {}


def test_a_reading_leaves_pictures_of_eight_bits_alone():
    for examples in ([COUNTS + 29_300, RAMP], [COUNTS * 16]):
        assert np.array_equal(seen(saved(RAMP // 2), examples)[..., 0], RAMP // 2)
    from_an_older_model = {"levels": {"integer grey": [29_300, 29_556]}}
    assert np.array_equal(np.asarray(decode(saved(RAMP // 2), reading=from_an_older_model))[..., 0], RAMP // 2)


def raw_file(tags=((50706, "B", 4, (1, 4, 0, 0), True),)):
    """A black thumbnail, and under it the sensor's data: dark above and bright below."""
    stream = io.BytesIO()
    filter_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(stream) as file:
        file.write(np.zeros((6, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=tags)
        file.write(COUNTS.repeat(4, axis=0).repeat(4, axis=1) * 100, photometric=32803, extratags=filter_tags)
    return stream.getvalue()


RAW_FILES = {
    "dng": raw_file(),
    "nef": raw_file(tags=()),
    "cr2": b"II*\0\x10\0\0\0CR\x02\0" + bytes(64),
    "cr3": b"\0\0\0\x18ftypcrx " + bytes(64),
    "raf": b"FUJIFILMCCD-RAW " + bytes(64),
    "rw2": b"IIU\0" + bytes(64),
}


@pytest.mark.parametrize("kind", RAW_FILES)
def test_a_raw_file_names_its_extra(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(UnreadableImageError, match=r"camera raw file.*extra 'raw'"):
        decode(RAW_FILES[kind])


def test_a_raw_file_is_developed():
    pytest.importorskip("rawpy")
    pixels = seen(RAW_FILES["dng"])
    assert pixels.shape == (64, 64, 3)
    assert [note[:10] for note in describe_reading(find_reading([RAW_FILES["dng"]]))] == ["Camera raw"]
    assert pixels[-8:].mean() > pixels[:8].mean() + 50
    with pytest.raises(UnreadableImageError, match="camera raw file that is damaged"):
        decode(RAW_FILES["cr3"])


@pytest.mark.parametrize("kind", ["xmp", "text", "profile"])
def test_big_metadata(kind):
    notes, history = PngImagePlugin.PngInfo(), "<rdf:li>edit</rdf:li>" * 100_000
    (notes.add_itxt if kind == "xmp" else notes.add_text)("XML:com.adobe.xmp", history, zip=True)
    options = {"icc_profile": history.encode()} if kind == "profile" else {"pnginfo": notes}
    assert np.array_equal(seen(saved(RAMP, **options))[..., 0], RAMP)


def test_metadata_past_the_limit_is_named(monkeypatch):
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 2**20)
    with pytest.raises(UnreadableImageError, match="metadata is over the limit of 1 MB"):
        decode(saved(RAMP, icc_profile=bytes(2**21)))


@pytest.mark.parametrize("planes", [RAMP, COUNTS / 7, np.stack([COUNTS] * 3)], ids=["bytes", "float", "stack"])
def test_a_tiff_that_states_more_rows_than_it_holds_is_refused(planes):
    stream = io.BytesIO(tiff(planes, photometric="minisblack", planarconfig="separate", metadata=None))
    with tifffile.TiffFile(stream) as file:
        file.pages.first.tags["ImageLength"].overwrite(3200)
    with pytest.raises(UnreadableImageError, match="fewer pixels than it states"):
        seen(stream.getvalue())


@pytest.mark.parametrize("count", [3, 150])
def test_pages_that_form_a_ring_are_refused(count):
    content = bytearray(pages(np.zeros((count, 2, 2), np.uint8)))
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        link, first = file.pages.next_page_offset, file.pages.first.offset
    content[link : link + 4] = first.to_bytes(4, "little")
    with pytest.raises(UnreadableImageError, match="form a ring"):
        seen(bytes(content))


@given(st.sampled_from(sorted(STACKS)), st.floats(0, 0.99), st.binary(min_size=1, max_size=4))
def test_damage_gives_pixels_or_our_error(kind, place, junk):
    content = STACKS[kind](np.stack([COUNTS[:4, :4]] * 3))
    at = int(len(content) * place)
    with suppress(UnreadableImageError):
        assert seen(content[:at] + junk + content[at + len(junk) :]).shape[2] == 3


@given(st.integers(1, 60_000), st.lists(st.integers(0, 5_000), min_size=2, max_size=5))
def test_a_warmer_image_is_never_darker(base, offsets):
    examples = [COUNTS + base + offset for offset in sorted(offsets)]
    means = [seen(example, examples).mean() for example in examples]
    assert means == sorted(means)
