"""The detector's formulas, each on a case that is worked out in another way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from handful.boxes import iou
from handful.features.pyramid import Pyramid
from handful.heads.objects.head import count_threshold, trust_in
from handful.heads.objects.learning import Objects, patch_targets, ridge
from handful.heads.objects.naming import Contents, check_labels, learn_names
from handful.heads.objects.network import Level, linear, propose, suppress
from handful.tasks.detection.figures import Counter, share_of


def test_each_fold_gets_the_ridge_regression_of_the_other_rows():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(3, 1, (60, 5)).astype(np.float32), rng.normal(size=(60, 2))
    weights, folds = rng.uniform(0.5, 2, 60), np.arange(60) % 3
    variance = np.cov(features.T, aweights=weights, bias=True).trace() / 5
    for fold, solution in enumerate(ridge(features, targets, weights, folds, 3, 0.5)):
        rest = folds != fold
        reference = Ridge(0.5 * variance * weights.sum()).fit(features[rest], targets[rest], weights[rest])
        np.testing.assert_allclose(solution, np.vstack([reference.coef_.T, reference.intercept_]), atol=1e-4)


@given(st.integers(0, 1000), st.sampled_from([0.4, 0.5, 1]))
def test_suppression_keeps_a_box_unless_a_better_one_that_is_kept_overlaps_it(seed, overlap):
    rng = np.random.default_rng(seed)
    corners, scores, kept = rng.uniform(0, 10, (60, 2)), rng.random(60), []
    boxes = np.hstack([corners, corners + rng.uniform(1, 8, (60, 2))])
    for number in np.argsort(-scores):
        kept += [number] * bool((iou(boxes[[number]], boxes[kept]) <= overlap).all())
    assert suppress(boxes, scores, overlap).tolist() == kept


def test_sampling_a_ramp_gives_the_places_of_the_samples():
    level = Level.of(np.zeros((6, 9, 256), np.int8))
    ramp = np.stack(level.places[::-1], axis=1) + 0.5
    grid = level.sample(ramp, np.array([[2.0, 1, 6, 4]]), 2, 1)
    np.testing.assert_allclose(grid[0], [[[3, 1.75], [5, 1.75]], [[3, 3.25], [5, 3.25]]])


def test_perfect_maps_give_back_boxes_that_touch():
    boxes = np.array([[1.2, 1, 4.4, 5], [4.4, 1.5, 7, 4.5]])
    maps = patch_targets((8, 10), Objects(boxes, np.ones(2), np.ones(2)))[0]
    proposed, _ = propose(Level.of(np.zeros((8, 10, 256), np.int8)), maps)
    np.testing.assert_allclose(sorted(proposed.tolist()), boxes, atol=1e-4)


def test_a_region_is_neither_object_nor_background():
    targets, counts, _ = patch_targets((4, 4), Objects(np.array([[0.0, 0, 2, 4]]), np.zeros(1), np.ones(1)))
    assert not targets.any() and counts.reshape(4, 4).tolist() == [[False, False, True, True]] * 4


@pytest.mark.parametrize("seed", range(3))
def test_slips_from_a_common_class_do_not_outvote_the_true_boxes_of_a_rare_one(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1, 2], [100, 8, 8])
    centres, labels, fold, every = rng.normal(size=(3, 40)), truth.copy(), np.arange(116) % 7, np.ones(116, bool)
    labels[:12], labels[12:24], labels[100], labels[108] = 1, 2, 0, 1
    contents = Contents((centres[truth] + rng.normal(size=(116, 40))).astype(np.float32), np.arange(116), ~every)
    beliefs = check_labels(contents, labels, fold, every * 1.0, every, 4)
    assert beliefs.mended().tolist() == truth.tolist()
    np.testing.assert_allclose(beliefs.chances.sum(1), 1)
    new = centres[truth] + rng.normal(size=(116, 40))
    assert (linear(new, learn_names(contents, beliefs, fold, every * 1.0)[-1]).argmax(1) == truth).mean() > 0.97


def test_a_box_is_trusted_by_how_well_it_is_found_beside_others_of_its_size():
    sides, support = np.array([10, 10, 10, 40, 40, 42, 38]), np.array([0.4, 0.4, 0.4, 0.8, 0.8, 0.9, 0.4])
    np.testing.assert_allclose(trust_in(np.outer(sides, [0, 0, 1, 1]), support), [1, 1, 1, 1, 1, 1, 0.01], atol=0.001)


def test_the_threshold_leaves_as_many_candidates_as_there_are_objects():
    assert count_threshold(np.array([0.3, 0.9, 0.5, 0.7]), 2) == pytest.approx(0.6, abs=0.005)
    assert count_threshold(np.array([0.9, 0.7]), 2) == pytest.approx(0.35, abs=0.02)


def test_one_missing_box_does_not_move_the_threshold_out_of_a_gap():
    scores = np.concatenate([np.linspace(0.6, 0.8, 40), np.linspace(0.1, 0.3, 40)])
    assert count_threshold(scores, 39) == pytest.approx(0.45, abs=0.05)


@pytest.mark.parametrize(
    ("sides", "sizes", "follows"),
    [([1000, 2000, 3000], [30, 30, 30], "pixels"), ([1000, 2000, 3000], [30, 60, 90], "frame")],
)
def test_the_examples_tell_whether_objects_grow_with_the_frame(sides, sizes, follows):
    boxes = np.array([[0, 0, size, size] for size in sizes])
    assert Pyramid.choose(np.column_stack([sides, sides]), boxes, np.zeros(3)).follows == follows


def test_the_pyramid_reaches_from_the_smallest_objects_to_those_ten_times_as_large():
    sizes = np.geomspace(40, 400, 30)
    pyramid = Pyramid.choose(np.full((30, 2), 1000), np.outer(sizes, [0, 0, 1, 1]), np.zeros(30))
    assert 40 / pyramid.patch_side > 1.8 and 400 / pyramid.patch_side / 2 ** (pyramid.levels - 1) < 6


def simulated_frames(rng, frames, objects):
    """True, rightly found and invented counts. Some frames are much harder than others."""
    true = rng.poisson(objects, frames)
    return true, rng.binomial(true, rng.beta(8, 2, frames)), rng.poisson(rng.gamma(2, objects / 12, frames))


@pytest.mark.parametrize(("objects", "new_frames"), [(1.5, 1), (1.5, 100), (15, 1), (15, 100)])
def test_the_interval_of_a_count_holds_as_promised(objects, new_frames):
    rng, held = np.random.default_rng(0), []
    for _ in range(500):
        true, right, invented = simulated_frames(rng, 10, objects)
        counter = Counter.of(true, right + invented, right.sum(), 10)
        true, right, invented = (part.sum() for part in simulated_frames(rng, new_frames, objects))
        count = counter(right + invented, new_frames)
        held.append(count["low"] <= true <= count["high"])
    assert 0.92 < np.mean(held) < 1


def test_the_interval_of_the_recall_holds_although_frames_differ():
    rng, held = np.random.default_rng(0), []
    for _ in range(500):
        frame = np.arange(10).repeat(30)
        low, high = share_of(rng.random(300) < rng.beta(8, 2, 10)[frame], frame).interval
        held.append(low <= 0.8 <= high)
    assert 0.92 < np.mean(held) < 0.995
