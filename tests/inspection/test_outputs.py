"""Heat maps, masks and stored models."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

import handful
from handful.model.upgrade import upgrade
from handful.tasks.inspection.drawing import heatmap
from handful.tasks.inspection.masks import MaskFinder
from handful.tasks.inspection.rule import InspectedPart, InspectionRule
from tests.making import pattern

RULE = InspectionRule(1.0, 0.05, pass_up_to=1.2, fail_above=1.6, kind_within=0.5, escape_rate=None, stop_rate=0.2)
STORED = Path(__file__).parents[1] / "release" / "stored_2" / "inspection.handful"


def outputs(score):
    scores = np.full((20, 20), 0.6, np.float32)
    scores[4:6, 14:16] = score
    return {"defect_map": scores, "defect_score": score, "reason": "odd"}


@pytest.mark.parametrize("ground", ["gold", "red", "white", "black", "grey"])
@pytest.mark.parametrize("score", [1.21, 5.0])
def test_a_stopped_part_shows_its_spot_on_any_colour(ground, score):
    picture = Image.new("RGB", (400, 400), ground)
    change = np.abs(np.asarray(heatmap(picture, outputs(score), RULE), int) - np.asarray(picture)).max(2)
    assert change[100, 300] > 40 and change[80:120, 280:320].max() > 120
    assert not change[150:350].any()
    assert change[370:].max() > 120  # The legend keeps away from the spot.


def test_a_passing_part_has_a_ring_and_no_colour():
    picture = Image.new("RGB", (400, 400), "grey")
    changed = (np.asarray(heatmap(picture, outputs(1.1), RULE)) != np.asarray(picture)).any(2)
    assert changed[:150].any() and not changed[80:105, 280:305].any()


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3)])
def test_a_map_can_be_drawn_on_a_picture_of_any_size(size):
    assert heatmap(Image.new("L", size), outputs(3.0), RULE).size == size


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("test/dent/1.png", "ground_truth/dent/1_mask.png"),
        ("test/dent/1.png", "ground_truth/dent/1/000.png"),
        ("dent/1.jpg", "dent/1_mask.png"),
        ("tiles/dent/1.jpg", "tile_masks/dent/1.png"),
        ("Images/Anomaly/1.JPG", "Masks/Anomaly/1.png"),
    ],
)
@pytest.mark.parametrize("level", [1, 255])
def test_a_mask_is_found_beside_the_data_and_compared_with_the_map(tmp_path, image, mask, level):
    def locate(x):
        part = InspectedPart(str(tmp_path / image), "unknown", x=x, y=0.25).keeping(outputs(2.0))
        return MaskFinder().locate(part)

    assert locate(0.75) is None
    pixels = np.zeros((100, 100), np.uint8)
    pixels[20:30, 70:80] = level
    (tmp_path / mask).parent.mkdir(parents=True)
    Image.fromarray(pixels).save(tmp_path / mask)
    assert [locate(x).is_near for x in (0.75, 0.85, 0.87)] == [True, True, False]
    assert locate(0.75).auroc > 0.99


def test_a_stored_model_of_good_parts_gains_the_review_band_and_keeps_the_unit_of_its_scores():
    with safe_open(STORED, "numpy") as file:
        record, arrays = json.loads(file.metadata()["model"]), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    good = {"scores": np.arange(1, 20) / 10, "defective": np.zeros(19, bool), "group": np.arange(19)}
    arrays |= {f"held_out_parts/{name}": values for name, values in good.items()}
    record["limits"] |= {"pass_up_to": 1.9, "fail_above": 1.9, "false_reject_rate": 0.05}
    upgrade(record, arrays, 2)
    rule = InspectionRule(**record["rule"])
    assert [rule.decision(score) for score in (1.55, 1.65, 1.95)] == ["pass", "review", "fail"]
    unit = rule.limits(["pass_up_to"])["pass_up_to"]
    assert unit == pytest.approx(1.9) and [rule.is_unknown(score / unit) for score in (1.55, 1.65)] == [False, True]


def test_a_stored_model_can_be_added_to_and_removed_from():
    model = handful.load(STORED)
    model.add([pattern(0, 7)], ["ant"])
    assert [answer.label for answer in model.classify([pattern(0, 1), pattern(1, 8)])] == ["ant", "bee"]
    model.remove(classes=["bee"])
    assert [answer.decision for answer in model.classify([pattern(0, 2), pattern(1, 8)])] == ["pass", "fail"]
