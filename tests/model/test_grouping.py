"""What `auto` joins and what it leaves apart, with the real encoder."""

import io
import warnings
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.groups.bursts import SHAKES, shot, turned
from handful import ImageClassifier
from handful.demo.drawing import KNOWN, draw
from handful.demo.inspection import draw_part
from handful.heads.examples import number_by_appearance
from tests.making import pattern


def found(images, labels, **options):
    with warnings.catch_warnings(action="ignore"):
        model = ImageClassifier(head="prototype", **options).fit(images, labels)
    return number_by_appearance(model.audit_.group).tolist()


@pytest.fixture(scope="module")
def photos(image_set):
    """Four each of two classes."""
    folders = [image_set("clothing") / label for label in ("dress", "shoes")]
    return [(Image.open(file).convert("RGB"), one.name) for one in folders for file in sorted(one.iterdir())[:4]]


@pytest.mark.parametrize(
    "copies",
    [turned, lambda photo, random: [shot(photo, SHAKES["usual"], random) for _ in range(4)]],
    ids=["turned, grey and cropped", "hand-held"],
)
def test_shots_of_one_thing_are_joined_in_any_order(photos, copies):
    random = np.random.default_rng(0)
    shots = [(copy, label, thing) for thing, (photo, label) in enumerate(photos) for copy in copies(photo, random)]
    images, labels, things = zip(*(shots[row] for row in random.permutation(len(shots))), strict=True)
    assert found(list(images), list(labels)) == number_by_appearance(np.array(things)).tolist()


@pytest.mark.parametrize("seed", [1, 2])
def test_different_parts_of_one_shape_stay_apart(seed):
    random, labels = np.random.default_rng(seed), [kind for kind in KNOWN for _ in range(8)]
    assert len(set(found([draw(kind, random) for kind in labels], labels))) >= 24  # of 32; some are drawn almost alike


def test_an_inspectors_good_parts_under_one_camera_stay_apart():
    random = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="share a fixed camera"):
        model = ImageClassifier(good="good", scale=0.4).fit(
            [draw_part("good", random)[0] for _ in range(8)], ["good"] * 8
        )
    assert len(set(model.audit_.group)) == 8


def taken_at(seconds, variant):
    """Too small to have keypoints, so that only its time can join it to another."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Model] = "Camera"
    time = datetime(2024, 5, 1, 10, 15) + timedelta(seconds=seconds)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time.strftime("%Y:%m:%d %H:%M:%S")
    Image.blend(pattern(0, variant), pattern(100 + variant, 0), 0.5).resize((8, 8)).save(file, "JPEG", exif=exif)
    return file.getvalue()


@pytest.mark.parametrize(
    ("seconds", "groups"),
    [
        ([0, 1, 2, 60, 61, 62, 120, 121, 122], [0, 0, 0, 1, 1, 1, 2, 2, 2]),
        (range(9), range(9)),  # one sitting, or a conveyor
        ([0] * 9, range(9)),  # stamped alike by some program
    ],
)
def test_pauses_in_the_capture_times_mark_the_things(seconds, groups, tiny_encoder):
    images = [taken_at(second, variant) for variant, second in enumerate(seconds)]
    assert found(images, ["leaf"] * 9, encoder=tiny_encoder) == list(groups)
