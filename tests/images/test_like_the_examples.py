"""An instrument's image is read as the model's examples were, or is not answered."""

import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from handful.errors import OutOfScaleError, UnreadableImageError
from handful.images import decode, describe_reading, find_reading
from handful.images.thumbnails import small_picture
from tests.images.test_decoding import STORED, exif
from tests.images.test_instruments import COUNTS, RAMP, STACKS, pages, saved, seen, tiff
from tests.images.test_levels import png

GEOTIFF = [(33550, "d", 3, (0.6, 0.6, 0), True)]  # the size of a pixel on the ground
GRAIN = np.random.default_rng(0).integers(20, 230, (32, 32, 4), np.uint8)


def with_corner(values, mark):
    values = values.copy()
    values[:8, :8] = mark
    return values


def declaring(mark, values, **options):
    return tiff(with_corner(values, mark), extratags=[(42113, "s", 0, str(mark), True)], **options)


KELVIN = (COUNTS / 25 + 290).astype(np.float32)
WITH_GAPS = {
    "float": declaring(-9999, KELVIN),
    "float, above the data": declaring(9999, KELVIN),
    "64 bits": declaring(-1.5, KELVIN.astype(float)),
    "signed": declaring(-1, COUNTS.astype(np.int16) + 7000),
    "unsigned": declaring(60_000, COUNTS + 7000),
    "colour": declaring(60_000, np.dstack([COUNTS + 7000] * 3), photometric="rgb"),
    "bands": declaring(-5, np.dstack([KELVIN] * 5), photometric="minisblack", planarconfig="contig"),
    "not declared": tiff(with_corner(KELVIN, -9999)),
    "a masked array": np.ma.masked_equal(with_corner(KELVIN, 5), 5),
}


@pytest.mark.parametrize("kind", WITH_GAPS)
def test_no_data_is_black_and_sets_no_scale(kind):
    expected = with_corner((RAMP.astype(float) - 4) * 255 / 251, 0)  # the darkest value outside the corner is 4
    np.testing.assert_allclose(seen(WITH_GAPS[kind])[..., 1], expected, atol=5)


def test_a_tile_of_nothing_but_no_data_is_an_error():
    with pytest.raises(UnreadableImageError, match="no data"):
        seen(declaring(-9999, KELVIN[:8, :8]), [WITH_GAPS["float"]])


def test_an_older_model_still_reads_no_data_as_it_read_its_examples():
    pixels = np.asarray(decode(WITH_GAPS["unsigned"], reading={"levels": {"integer grey": [7000, 7256]}}))
    assert pixels[0, 0].tolist() == [255] * 3


FOUR_BANDS = {
    "a GeoTIFF": lambda bands: tiff(bands, photometric="rgb", extrasamples=[2], extratags=GEOTIFF),
    "tifffile's default": lambda bands: tiff(bands, photometric="rgb"),
    "16 bits": lambda bands: tiff(bands.astype(np.uint16) * 9, photometric="rgb"),
    "planes": lambda bands: tiff(np.moveaxis(bands, 2, 0), photometric="rgb", planarconfig="separate"),
    "LZW": lambda bands: saved(bands, "TIFF", compression="tiff_lzw"),
}


@pytest.mark.parametrize("kind", FOUR_BANDS)
def test_a_measured_fourth_band_is_a_channel(kind):
    example, cloud = FOUR_BANDS[kind](GRAIN), np.dstack([GRAIN[..., :3], np.full((32, 32), 255, np.uint8)])
    depth = (lambda bands: bands.astype(np.uint16) * 9) if kind == "16 bits" else np.asarray
    example_stack = STACKS["interleaved"](np.moveaxis(depth(GRAIN), 2, 0))
    for bands in (GRAIN, cloud):
        stack = STACKS["interleaved"](np.moveaxis(depth(bands), 2, 0))
        assert np.array_equal(seen(FOUR_BANDS[kind](bands), [example]), seen(stack, [example_stack]))
    assert "near-infrared" in " ".join(describe_reading(find_reading([example])))


@pytest.mark.parametrize(
    ("alpha", "tags"),
    [(with_corner(RAMP * 0 + 255, 0), GEOTIFF), (RAMP, []), (RAMP * 0 + 128, [])],
    ids=["the edge of a map", "a fade", "a veil"],
)
def test_true_alpha_stays_transparency(alpha, tags):
    pixels = np.dstack([GRAIN[..., :3], alpha])
    assert np.array_equal(seen(tiff(pixels, photometric="rgb", extratags=tags)), decode(pixels))


def thermal(rise, side=60, seed=0):
    counts = np.random.default_rng(seed).normal(29_500, 4, (160, 160))
    counts[40 : 40 + side, 40 : 40 + side] += rise
    return counts.clip(0, 65_535).astype(np.uint16)


THERMAL = [thermal(rise, seed=seed) for rise in (700, 1500) for seed in range(6)]


@pytest.fixture(scope="module", params=["new", "older"])
def thermal_reading(request):
    reading = find_reading(THERMAL)
    return reading if request.param == "new" else {"levels": reading["levels"]}


@pytest.mark.parametrize(
    ("query", "side"),
    [
        (thermal(7500), "above"),
        (thermal(3500), "above"),
        (thermal(9000, side=4), "above"),
        (thermal(99_999), "above"),
        (thermal(7500).astype(np.float32), "above"),
        (thermal(-5000), "below"),
        (thermal(700) / 100, "below"),
        (thermal(0) * 0, "below"),
    ],
    ids=["far hotter", "hotter", "a small spot", "saturated", "as floats", "colder", "other units", "dead"],
)
def test_an_image_far_outside_the_scale_is_refused_but_can_be_shown(query, side, thermal_reading):
    with pytest.raises(OutOfScaleError, match=f"far {side} the scale of the examples"):
        decode(tiff(query), reading=thermal_reading)
    assert small_picture(tiff(query), 16, thermal_reading).size == (16, 16)


def test_a_little_warmer_and_a_sensors_faults_are_answered(thermal_reading):
    faulty = with_corner(thermal(2200), 0)
    faulty[:, 120], faulty[130:132], faulty[20:22, 20:22] = 65_535, 9, 50_000
    assert decode(faulty, reading=thermal_reading).getpixel((70, 70)) == (255, 255, 255)


def test_one_channel_outside_its_scale_is_named():
    planes = np.stack([COUNTS + 1] * 3)
    with pytest.raises(OutOfScaleError, match="channel 2 of 3"):
        seen(pages(planes * np.array([1, 9, 1], np.uint16)[:, None, None]), [pages(planes)])


def test_a_rare_hot_class_is_kept_and_one_stray_does_not_turn_the_check_off():
    usual, hot = THERMAL * 2, [thermal(9000), thermal(20_000)]
    reading = find_reading(usual + hot)
    assert reading["levels"] == find_reading(usual)["levels"]
    for image in hot:
        decode(image, reading=reading)
    for query, examples in ((thermal(30_000), usual + hot), (thermal(7500), usual + hot[1:])):
        with pytest.raises(OutOfScaleError):
            seen(query, examples)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(-29_000, 40_000), st.integers(1, 100)), min_size=1, max_size=6))
def test_the_examples_that_set_the_scale_are_never_outside_it(spots):
    examples = [thermal(*spot) for spot in spots] * 2
    reading = find_reading(examples)
    for example in examples:
        decode(example, reading=reading)


@pytest.mark.parametrize(
    "write", [png, lambda values: tiff(values, photometric="rgb"), lambda values: values / 65_535], ids=range(3)
)
def test_deep_colour_at_a_quarter_of_the_exposure_is_darker(write):
    colour = np.dstack([COUNTS, COUNTS.T, COUNTS]) * 250
    for part in (4, 16):
        np.testing.assert_allclose(seen(write(colour // part), [write(colour)]), colour / 257 / part, atol=1)
    assert np.array_equal(seen(write(colour), [write(colour)]), decode(write(colour)))


def planes(count, ramp=COUNTS + 29_300):
    return np.stack([ramp] * count)


LAYOUTS = {
    "a photo": saved(np.dstack([RAMP] * 3), "JPEG"),
    "deep grey": tiff(planes(1)[0]),
    "deep colour": tiff(np.dstack(planes(3)), photometric="rgb"),
    "2 channels": STACKS["imagej"](planes(2)),
    "3 channels": STACKS["imagej"](planes(3)),
    "3 channels of 8 bits": STACKS["imagej"](planes(3, RAMP)),
    "3 channels in slices": tiff(np.stack([planes(3)] * 2), imagej=True, metadata={"axes": "ZCYX"}),
    "4 bands": FOUR_BANDS["a GeoTIFF"](GRAIN),
    "20 pages": pages(planes(20)),
}


@pytest.mark.parametrize("example", LAYOUTS)
def test_other_channels_or_pages_than_the_examples_are_an_error(example):
    reading, answered = find_reading([LAYOUTS[example]]), set()
    for name, query in LAYOUTS.items():
        try:
            decode(query, reading=reading)
            answered.add(name)
        except UnreadableImageError as error:
            assert "but the examples hold" in str(error)
    assert answered == ({example, "deep grey", "deep colour"} if example == "a photo" else {example})


def test_an_older_model_refuses_what_its_levels_rule_out():
    reading = find_reading([LAYOUTS["3 channels"]])
    del reading["layouts"]
    decode(LAYOUTS["3 channels"], reading=reading)
    grey = {"levels": {"integer grey": [29_300, 29_556]}}
    for query, older in (("2 channels", reading), ("deep grey", reading), ("3 channels", grey), ("20 pages", grey)):
        with pytest.raises(UnreadableImageError, match="unlike the examples"):
            decode(LAYOUTS[query], reading=older)


def test_a_rare_layout_among_many_examples_is_read():
    assert seen(COUNTS / 9, [COUNTS[:4, :4] + 9] * 301 + [COUNTS / 9, COUNTS[:4, :4] + 9]).max() > 250


@pytest.mark.parametrize("counts", [(14, 15, 18, 19), (20, 20, 12), (3, 5, 8)])
def test_pages_whose_number_varies_are_slices_in_every_image(counts):
    stacks = [pages(np.concatenate([planes(1, RAMP), planes(count - 1, RAMP * 0)])) for count in counts]
    for stack in stacks:
        assert np.array_equal(seen(stack, stacks), np.dstack([RAMP] * 3))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_stack_in_lzw_is_turned_once(orientation, kind):
    stored = np.ascontiguousarray(np.moveaxis(STORED[orientation], 2, 0), kind)
    turned = pages(stored, compression="tiff_lzw", exif=exif(orientation))
    with Image.open(io.BytesIO(turned)) as image:
        assert image.tag_v2[274] == orientation
    assert np.array_equal(seen(turned), seen(pages(np.ascontiguousarray(np.moveaxis(STORED[1], 2, 0), kind))))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["a GeoTIFF", "LZW", "16 bits"]), st.floats(0, 0.99), st.binary(min_size=1, max_size=4))
@settings(max_examples=40, deadline=None)
def test_damage_gives_pixels_or_our_error(kind, place, junk):
    content = FOUR_BANDS[kind](GRAIN[:4, :4])
    at = int(len(content) * place)
    with suppress(UnreadableImageError):
        assert seen(content[:at] + junk + content[at + len(junk) :]).shape[2] == 3
