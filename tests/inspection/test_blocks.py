"""Missing screws, turned parts and the stated sensitivity, with the real encoder on drawn wooden blocks."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import handful
from handful import ImageClassifier
from handful.features.tiling import choose_tiling
from handful.heads.inspection.views import study_of
from handful.model.table import ExampleTable, objects
from handful.tasks.inspection import sensitivity
from handful.tasks.inspection.studying import marks_due, with_scratch

SIDE = 196
SCREWS = ((60, 70), (136, 70), (60, 126), (136, 126))


def block(seed, screws=SCREWS):
    random = np.random.default_rng(seed)
    wood = np.array([215, 180, 90]) + random.normal(0, 7, (SIDE, 1, 1)) + random.normal(0, 3, (SIDE, SIDE, 1))
    picture = Image.fromarray(random.normal((60, 70, 65), 4, (SIDE, SIDE, 3)).astype(np.uint8))
    x, y = random.integers(-3, 4, 2)
    picture.paste(Image.fromarray(wood.clip(0, 255).astype(np.uint8)[:104, :124]), (36 + x, 46 + y))
    for centre in screws:
        ImageDraw.Draw(picture).circle(np.add(centre, (x, y)).tolist(), 9, (170, 172, 178), (50, 50, 55), 2)
    return picture


def on_the_belt(picture, degrees):
    """The block is turned, and its background is not."""
    belt = Image.fromarray(np.random.default_rng(0).normal((60, 70, 65), 4, (SIDE, SIDE, 3)).astype(np.uint8))
    wood = picture.getchannel("R").point(lambda level: 255 * (level > 100)).filter(ImageFilter.MaxFilter(5))
    belt.paste(picture.rotate(degrees, Image.Resampling.BICUBIC), mask=wood.rotate(degrees))
    return belt


def fit(count, **options):
    return ImageClassifier(good="ok", groups="none", **options).fit([*map(block, range(count))], ["ok"] * count)


@pytest.fixture(scope="module")
def model():
    return fit(12, scale=1)


def test_a_block_without_a_screw_is_stopped_and_the_spot_is_where_the_screw_belongs(model):
    answers = model.classify([block(50 + gone, SCREWS[:gone] + SCREWS[gone + 1 :]) for gone in range(4)])
    assert [answer.decision for answer in answers] == ["fail"] * 4
    np.testing.assert_allclose([(answer.x, answer.y) for answer in answers], np.divide(SCREWS, SIDE), atol=0.08)


def test_scratches_of_the_stated_length_are_stopped_and_located(model):
    length, random = model.estimate().sensitivity.length, np.random.default_rng(0)
    middles, angles = random.uniform(length / 2, SIDE - length / 2, (20, 2)), random.uniform(0, np.pi, 20)
    halves = length / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    ends = np.stack([middles - halves, middles + halves], axis=1)
    answers = model.classify([with_scratch(block(100 + number), one, 60, random) for number, one in enumerate(ends)])
    apart = np.linalg.norm([(answer.x * SIDE, answer.y * SIDE) for answer in answers] - middles, axis=1)
    assert np.mean([answer.decision != "pass" for answer in answers] & (apart < length / 2 + 14)) >= 0.9


@pytest.mark.parametrize(("present", "marked", "new", "due"), [(20, 16, 1, 0), (20, 16, 20, 8), (3, 3, 1, 13)])
def test_added_parts_get_their_share_of_the_test_scratches(present, marked, new, due):
    studies = [study_of(np.zeros(1), marks=np.zeros(1) if row < marked else None) for row in range(present)]
    assert marks_due(ExampleTable(np.zeros((present, 1)), np.zeros(present), studies=objects(studies)), new) == due


def test_turned_parts_are_good_only_with_the_option_which_lasts_through_a_refit(model, tmp_path):
    fit(5, scale=1, orientation="any").save(tmp_path / "any.handful")
    turning = handful.load(tmp_path / "any.handful")
    turning.add([block(5)], ["ok"])
    turned = [on_the_belt(block(200 + angle), angle) for angle in (90, 270, 30, 115, 220)]
    assert [answer.decision for answer in model.classify(turned)] == ["fail"] * 5
    assert "fail" not in [answer.decision for answer in turning.classify(turned)]
    assert turning.classify([on_the_belt(block(50, ()), 90)])[0].decision == "fail"


@pytest.mark.parametrize(("lengths", "scale"), [((300, 100), 1), ((None, 100), 1), ((300, 220), 0.5), ((100,), 0.5)])
def test_the_finer_scale_is_chosen_only_where_it_finds_what_the_default_misses(monkeypatch, lengths, scale):
    # The least number of patches is lowered, so that these small frames are halved as large ones are.
    monkeypatch.setattr("handful.features.tiling.DEFAULT_PATCHES", (16, 4096))
    found = iter(lengths)
    monkeypatch.setattr(sensitivity, "_trial", lambda *_: sensitivity.Sensitivity(next(found), 0, 9, 0))
    assert fit(9).estimate().sensitivity.scale == pytest.approx(scale)


@pytest.mark.parametrize(("size", "tiles"), [((640, 640), 1), ((1024, 1024), 1), ((800, 1600), 1), ((1600, 1200), 6)])
def test_a_frame_of_about_a_megapixel_is_seen_whole(size, tiles):
    down, across = choose_tiling([np.prod(size)]).whole_if_near().layout(*np.array(size, float)[:, None])
    assert down.count * across.count == tiles
