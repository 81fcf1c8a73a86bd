"""Which evidence joins two photos and which keeps them apart, without an encoder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handful.groups import find_groups, find_leaks, signature_of
from handful.groups.grouping import NO_PAUSES, ONE_SETTING
from handful.groups.signatures import records_of
from handful.groups.timing import runs
from handful.heads.examples import number_by_appearance
from handful.images.capture import read_capture
from tests.groups.making import keypoints, mixed, moved, signature

NOON, DAY = 1.7e9, 86_400
SCENE = keypoints(0)


def embeddings_of(objects):
    """Far apart for different objects, and near for shots of one."""
    return np.eye(max(objects) + 1)[objects] + np.random.default_rng(0).normal(
        0, 0.01, (len(objects), max(objects) + 1)
    )


def grouped(signatures, objects=None, labels=None):
    objects = range(len(signatures)) if objects is None else objects
    labels = np.zeros(len(signatures)) if labels is None else np.array(labels)
    found = find_groups(embeddings_of(list(objects)), labels, np.array(signatures))
    return number_by_appearance(found.group).tolist(), found.doubt


def timed(seconds):
    return [signature(time=NOON + second) for second in seconds]


def others(count):
    return [signature(keypoints(100 + seed)) for seed in range(count)]


def test_a_run_needs_pauses_three_times_its_longest_gap():
    def found(*seconds):
        return [(rows.tolist(), gap) for rows, gap in runs(records_of(np.array(timed(seconds))))]

    assert found(0, 2, 4, 10, 100) == [([0, 1, 2], 2), ([0, 1, 2, 3], 6)]
    assert found(0, 2, 4, 9, 100) == [([0, 1, 2, 3], 5)]


def test_one_trigger_is_a_burst_even_if_it_is_its_whole_class_or_has_several_labels():
    photos = timed([0, 1, 1, DAY, DAY, DAY + 1])
    assert grouped(photos, labels=["fox", "fox", "fox", "deer", "hare", "empty"])[0] == [0, 0, 0, 1, 1, 1]


def test_the_shifts_of_a_production_line_are_no_bursts():
    line = timed([3600 * shift + 2 * part for shift in range(3) for part in range(20)])
    assert grouped(line) == (list(range(60)), NO_PAUSES)


@pytest.mark.parametrize(
    ("pause", "shift", "camera", "joined"),
    [(50, 0, 0, True), (70, 0, 0, False), (500, 20, 0, True), (700, 20, 0, False), (DAY, 20, 1, True)],
)
def test_one_cameras_capture_times_outrank_a_perfect_match(pause, shift, camera, joined):
    pair = [signature(SCENE, NOON), signature(moved(SCENE, shift), NOON + pause, camera)]
    assert (grouped(pair + others(4), [0, 0, 1, 2, 3, 4])[0][1] == 0) == joined
    vector = np.ones((1, 2))
    assert (find_leaks(vector, pair[0][None], vector, pair[1][None])[0] == 0) == joined


def test_a_photo_without_a_time_does_not_bridge_two_days():
    photos = [signature(SCENE, NOON), signature(SCENE, NOON + DAY), signature(SCENE), *others(6)]
    monday, tuesday, untimed = grouped(photos, [0, 0, 0, *range(1, 7)])[0][:3]
    assert monday != tuesday and untimed in (monday, tuesday)


def part(seed):
    """On a line, all parts share 40 of their 64 keypoints, and arrive at slightly different positions."""
    return moved(mixed(SCENE, np.random.default_rng(0).permutation(64)[:40], seed), 3 * seed - 30)


@pytest.mark.parametrize("count", [3, 8, 20])
def test_parts_on_a_line_stay_apart_and_the_user_is_told(count):
    assert grouped([signature(part(seed)) for seed in range(1, count + 1)]) == (list(range(count)), ONE_SETTING)


def test_a_second_shot_of_a_part_on_a_line_is_still_found():
    photos = [signature(part(seed)) for seed in range(1, 13)] + [signature(moved(part(5), 0, 15))]
    assert grouped(photos, [*range(12), 4])[0] == [*range(12), 4]


def test_a_long_burst_from_a_tripod_is_one_object_among_others():
    photos = [signature(moved(SCENE, shift % 4, shift // 4)) for shift in range(16)] + others(20)
    assert grouped(photos, [0] * 16 + list(range(1, 21)))[0] == [0] * 16 + list(range(1, 21))


@given(st.permutations(range(12)), st.integers(1, 12))
def test_any_subset_in_any_order_is_grouped_by_its_objects(order, count):
    objects = [row // 3 for row in order[:count]] + list(range(4, 12))
    photos = [signature(moved(keypoints(row // 3), 15 * (row % 3))) for row in order[:count]] + others(8)
    assert grouped(photos, objects)[0] == number_by_appearance(np.array(objects)).tolist()


def test_a_camera_trap_gives_one_group_a_trigger_whatever_is_left_out(image_set):
    files = sorted((image_set("camera_trap") / "SDZG_1").iterdir())  # 20 triggers of 3 photos, hours apart
    pictures = [Image.open(file).convert("RGB") for file in files]
    captures = [read_capture(file.read_bytes()) for file in files]
    signatures = np.array(list(map(signature_of, pictures, captures)))
    thumbnails = np.array([np.asarray(picture.resize((8, 8))).ravel() / 255 - 0.5 for picture in pictures])
    for kept in (np.arange(60), *(np.sort(np.random.default_rng(seed).permutation(60)[6:]) for seed in range(5))):
        found = find_groups(thumbnails[kept], np.zeros(len(kept)), signatures[kept])
        assert number_by_appearance(found.group).tolist() == number_by_appearance(kept // 3).tolist()
