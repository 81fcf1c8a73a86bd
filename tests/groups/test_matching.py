"""Keypoints, the RANSAC matcher and the shortlists, on cases whose answers are known by construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from handful.groups.matching import Match, _affine, by_embedding, by_keypoints, match
from handful.groups.signatures import find_keypoints, records_of, signature_of
from tests.groups.making import GRID, keypoints, mixed, moved, signature

SCENE = keypoints(0)
EVERY_OTHER = np.flatnonzero((GRID // 18).sum(1) % 2)  # 32 points, as on a chessboard


def compared(first, second):
    return match(signature(first).tobytes(), signature(second).tobytes())


def texture(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(144, 144)), 2)
    return Image.fromarray((128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8))


def test_the_strongest_keypoint_is_at_the_centre_of_a_blob():
    y, x = np.mgrid[:144, :144]
    blob = 40 + 200 * np.exp(-((x - 50) ** 2 + (y - 90) ** 2) / (2 * 2.5**2))
    strongest = find_keypoints(Image.fromarray(blob.astype(np.uint8)))[0]
    assert (strongest["x"], strongest["y"]) == (int(256 * 50.5 / 144), int(256 * 90.5 / 144))


@pytest.mark.parametrize("size", [(200, 200), (4000, 9)], ids=["blank", "strip"])
def test_a_picture_without_details_has_no_keypoints(size):
    assert len(find_keypoints(Image.new("L", size, 128))) == 0


def test_a_quarter_turn_keeps_the_descriptor_and_a_mirror_inverts_its_odd_half():
    picture = texture(0)
    plain, turned, mirrored = (
        find_keypoints(one)[0]
        for one in (picture, *map(picture.transpose, (Image.Transpose.ROTATE_270, Image.Transpose.FLIP_LEFT_RIGHT)))
    )
    assert (turned["even"], turned["odd"]) == (plain["even"], plain["odd"])
    assert (int(turned["angle"]) - int(plain["angle"])) % 256 == 64
    assert (mirrored["even"], mirrored["odd"]) == (plain["even"], ~plain["odd"])


def test_the_affine_fit_is_that_of_least_squares_on_real_coordinates():
    random = np.random.default_rng(0)
    start = random.uniform(-0.5, 0.5, (2000, 2))
    end = start @ [[0.9, 0.3], [-0.1, 1.2]] + [0.05, -0.02] + random.normal(0, 0.01, start.shape)
    terms = np.c_[start, np.ones(len(start))]
    expected = terms @ np.linalg.lstsq(terms, end)[0]
    points = start @ [1, 1j]
    turn, stretch, shift = _affine(points, end @ [1, 1j], 1)
    assert turn * points + stretch * points.conj() + shift == pytest.approx(expected @ [1, 1j], abs=1e-4)


@given(st.integers(-30, 30), st.integers(-30, 30))
def test_every_keypoint_is_an_inlier_after_a_shift(right, down):
    found = compared(SCENE, moved(SCENE, right, down))
    assert (found.inliers, found.repeatability, found.same_scale, found.partial) == (64, 1, True, False)
    assert found.still == (np.hypot(right, down) / 256 < 0.04)


def test_a_quarter_turn_a_zoom_and_a_mirror_are_each_found():
    turned, zoomed, mirrored = SCENE.copy(), SCENE.copy(), SCENE.copy()
    turned["x"], turned["y"], turned["angle"] = 255 - SCENE["y"], SCENE["x"], SCENE["angle"] + 64
    zoomed["x"], zoomed["y"] = (128 + (GRID.T - 128) * 2 ** (1 / 3)).round()
    zoomed["level"] = 1
    mirrored["x"], mirrored["angle"], mirrored["odd"] = 255 - SCENE["x"], 128 - SCENE["angle"], ~SCENE["odd"]
    found = [compared(SCENE, other) for other in (turned, zoomed, mirrored)]
    assert [(one.inliers, one.same_scale, one.still) for one in found] == [(64, True, False), *[(64, False, False)] * 2]


def test_correspondences_at_the_wrong_positions_are_outliers():
    other, wrong = moved(SCENE, 20), np.setdiff1d(np.arange(64), EVERY_OTHER)
    for axis in "xy":  # each goes to where the one opposite it was
        other[axis][wrong] = other[axis][wrong[::-1]]
    assert compared(SCENE, other).inliers == 32


def test_repeatability_is_the_share_of_keypoints_that_are_found_again():
    found = compared(SCENE, moved(mixed(SCENE, EVERY_OTHER, 1), 20))
    assert (found.inliers, found.repeatability, found.shows_one_object) == (32, 0.5, True)


def test_the_same_keypoints_in_another_arrangement_do_not_match():
    for seed in range(200):
        other = SCENE.copy()
        other["x"], other["y"] = np.random.default_rng(seed).permutation(GRID).T
        assert compared(SCENE, other) == Match()


def test_a_shared_surround_with_another_middle_is_not_one_object():
    surround = np.flatnonzero(abs(GRID - 127).max(1) > 50)  # the outer ring
    found = compared(SCENE, moved(mixed(SCENE, surround, 1), 20))
    assert (found.inliers, found.centre_agrees, found.shows_one_object) == (28, False, False)


def test_a_camera_that_has_not_moved_must_repeat_most_keypoints():
    other = mixed(SCENE, EVERY_OTHER[:24], 1)
    assert not compared(SCENE, other).shows_one_object and compared(SCENE, moved(other, 20)).shows_one_object


def test_the_shortlist_by_embedding_goes_round_by_round():
    def at(*degrees):
        return np.c_[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]

    assert by_embedding(at(0, 80), at(90, 10, 50)).tolist() == [[0, 1], [1, 0], [0, 2], [1, 2], [0, 0], [1, 1]]


def test_the_shortlist_by_keypoints_finds_a_dark_copy_on_its_side():
    pictures = [texture(seed) for seed in range(6)]
    pictures.append(pictures[2].point(lambda level: level * 0.6).transpose(Image.Transpose.ROTATE_90))
    assert by_keypoints(records_of(np.array(list(map(signature_of, pictures)))))[0].tolist() == [2, 6]
