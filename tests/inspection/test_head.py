"""The head on made-up tokens, where what is right can be worked out, and which need no encoder."""

from dataclasses import replace

import numpy as np
import pytest

from handful.graphs.runtime import open_session
from handful.heads import Examples
from handful.heads.inspection.coreset import coreset
from handful.heads.inspection.head import InspectionHead
from handful.heads.inspection.kinds import discriminants
from handful.heads.inspection.memory import (
    APART,
    CHUNK,
    FAR,
    REACHES,
    Remembered,
    _lacking_by_reach,
    compare_layout,
    patch_distances,
)
from handful.heads.inspection.scoring import Reason
from handful.heads.inspection.trials import Parts, Trials
from handful.heads.inspection.views import SIDE, cell_bytes, cells_of, study_of, views_of
from handful.heads.patches import Frame, compact
from handful.heads.spaces import unit
from handful.model.table import objects
from handful.tasks.inspection.sensitivity import shortest_found

WIDTH, GRID = 160, 16
LOOKS = np.random.default_rng(0).standard_normal((8, WIDTH))
GROUND, BODY, SCREW, LABEL, RUST, OTHER_BODY, DENT = range(7)
SCREWS = ((4, 4), (4, 10), (10, 4), (10, 10))
LIMITS = {"pass_up_to": 1.2, "fail_above": 1.5, "kind_within": 0.5}


def frame(seed, screws=SCREWS, label=(7, 7), spot=None, body=BODY, shuffled=False):
    random, shows = np.random.default_rng(seed), np.full((GRID, GRID), GROUND)
    shows[2:14, 2:14] = body
    for (row, column), look in [*((screw, SCREW) for screw in screws), (label, LABEL)]:
        shows[row : row + 2, column : column + 2] = look
    if spot:
        shows[12, 6:9] = spot
    if shuffled:
        shows = random.permutation(shows.ravel()).reshape(GRID, GRID)
    tokens = LOOKS[shows] + 0.25 * random.standard_normal((GRID, GRID, WIDTH))
    vector = (LOOKS[body] + 0.1 * random.standard_normal(WIDTH)).astype(np.float32)
    return Frame(vector, np.tile(25 * tokens, 2).clip(-127, 127).astype(np.int8))


def examples_of(frames, labels=None):
    plain = Examples.plain(np.array([one.vector for one in frames]), np.array(labels or [0] * len(frames)))
    studies = objects(study_of(cell_bytes(one.tokens)) for one in frames)
    return replace(plain, patches=objects(map(compact, frames)), studies=studies)


def fitted(examples, good=(True,)):
    head = InspectionHead((WIDTH,), np.array(good))
    fit = head.fit(examples)
    session = open_session(head.graph(fit.state))
    limits = {name: np.asarray(limit, np.float32) for name, limit in LIMITS.items()}
    return fit, lambda query: dict(zip(head.outputs(), session.run(None, query._asdict() | limits), strict=True))


@pytest.fixture(scope="module")
def good():
    return examples_of([frame(seed) for seed in range(10)])


@pytest.fixture(scope="module")
def answer(good):
    return fitted(good)[1]


@pytest.mark.parametrize(
    ("fault", "reason", "place"),
    [
        ({"spot": RUST}, Reason.ODD, (12, 7)),
        ({"screws": SCREWS[:3]}, Reason.MISSING, (10.5, 10.5)),
        ({"screws": [*SCREWS, (0, 7)]}, Reason.MISPLACED, (0.5, 7.5)),
    ],
    ids=["odd", "missing", "one too many"],
)
def test_each_sort_of_fault_is_stopped_with_its_reason_and_its_place(answer, fault, reason, place):
    found = answer(frame(50, **fault))
    assert found["defect_score"] > 1.5 > 1.2 > answer(frame(50))["defect_score"]
    assert list(Reason)[int(found["reason"])] is reason
    assert (found["y"] * GRID - 0.5, found["x"] * GRID - 0.5) == pytest.approx(place, abs=1.01)


def test_the_good_parts_decide_whether_places_count(good):
    def learned(examples):
        state = Trials(Parts(examples, np.array([True])), np.ones(len(examples), bool)).state()
        return state["reach"][0], state["handicap"][0]

    reach, handicap = learned(good)
    assert reach <= 2 and handicap == 0
    assert learned(examples_of([frame(seed, shuffled=True) for seed in range(6)]))[0] >= 4


def test_a_blank_frame_has_no_spots_and_a_score_near_the_limits(answer):
    found = answer(frame(50)._replace(vector=np.zeros(WIDTH, np.float32)))
    assert (list(Reason)[int(found["reason"])], found["defect_score"], found["defect_map"].any()) == ("blank", 3, False)


@pytest.mark.parametrize(("variety", "combine"), [(0, np.min), (1, np.mean)])
def test_a_distance_is_to_the_nearest_patch_of_another_part_or_to_two_if_parts_vary(good, variety, combine):
    views = views_of(good)[:8]  # Four examples fill a chunk.
    remembered = Remembered(views, 2 * CHUNK, 3)
    memory = remembered.memory = replace(remembered.memory, variety=variety)
    query, *others = (view.patches().texture for view in views)
    # A good patch is remembered by its place on the axes.
    chunks = [np.concatenate(chunk) - memory.mean for chunk in (others[:3], others[3:])]
    chunks = [memory.mean + chunk @ memory.axes @ memory.axes.T for chunk in chunks]
    nearest = [(((query[:40, None] - chunk) ** 2).sum(2) / 2).min(1) for chunk in chunks]
    distances, _ = remembered.compare(views[0], np.ones(len(good), bool))
    np.testing.assert_allclose(distances[:40], combine(nearest, 0), atol=1e-5)


def test_a_fit_compares_a_view_as_the_graph_does_with_a_memory_that_lacks_the_absent_examples(good):
    views = views_of(good)[:8]
    remembered, used = Remembered(views, 2 * CHUNK, 10), np.arange(len(good)) != 5
    distances, layout = remembered.compare(views[1], used)
    memory, size = remembered._among(~np.isin(np.arange(10), [1, 5, 8, 9])), views[0].size
    memory.bank[:, -1, size : 2 * size] = -FAR  # The second of each chunk's four examples.
    np.testing.assert_allclose(distances, patch_distances(memory, views[1].patches().texture, 2), atol=1e-5)
    for found, expected in zip(layout, compare_layout(memory, views[1].vector, views[1].cells()), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_what_a_frame_lacks_is_sought_within_a_square():
    distances = np.random.default_rng(0).random((SIDE * SIDE, 2, SIDE * SIDE), np.float32)
    expected = [np.where(reach >= APART, distances, np.inf).min(0) for reach in REACHES]
    np.testing.assert_array_equal(_lacking_by_reach(distances), expected)


@pytest.mark.parametrize("shape", [(3, 40), (16, 16), (64, 48)])
def test_cells_keep_the_places_of_a_frame_of_any_shape(shape):
    texture = np.zeros((*shape, 2), np.float32)
    texture[:, : shape[1] // 2, 0] = texture[:, shape[1] // 2 :, 1] = 1
    cells = cells_of(texture, 2).reshape(SIDE, SIDE, 2)
    np.testing.assert_allclose(cells[:, :7], np.broadcast_to([1, 0], (SIDE, 7, 2)), atol=1e-6)
    np.testing.assert_allclose(cells[:, ::-1, ::-1], cells, atol=1e-5)


def test_new_good_parts_score_no_higher_than_the_held_out_ones_did(good):
    fit, answer = fitted(good)
    new = [answer(frame(seed))["defect_score"] for seed in range(100, 130)]
    assert 0.9 < np.median(new) / np.median(fit.held_out.scores) < 1.01  # They are judged by one more example.


def test_flagged_examples_set_no_limit_and_are_not_learned():
    fit, answer = fitted(examples_of([frame(seed, spot=RUST if seed < 2 else None) for seed in range(12)]))
    assert (fit.believed != 0).tolist() == [True] * 2 + [False] * 10
    assert len(fit.held_out.scores) == 10 and fit.held_out.scores.max() < 1.2
    assert answer(frame(50, spot=RUST))["defect_score"] > 1.5


def test_a_proposed_defect_counts_for_the_promise_once_it_is_confirmed():
    examples = examples_of([frame(seed, spot=RUST if seed > 5 else None) for seed in range(9)], [0] * 6 + [1] * 3)
    examples = replace(examples, proposed=np.arange(9) > 6, confirmed=np.arange(9) == 7)
    assert fitted(examples, (True, False))[0].held_out.details["defective"].sum() == 2


def test_each_product_is_judged_by_its_own_parts_and_each_kind_is_named():
    makes = [{}] * 5 + [{"body": OTHER_BODY, "screws": SCREWS[:2]}] * 3 + [{"spot": RUST}, {"spot": DENT}] * 2
    examples = examples_of([frame(seed, **make) for seed, make in enumerate(makes)], [0] * 5 + [1] * 3 + [2, 3] * 2)
    answer = fitted(examples, (True, True, False, False))[1]
    assert [answer(frame(50, **makes[row]))["probabilities"].argmax() for row in (0, 5, 8, 9)] == [0, 1, 2, 3]
    assert answer(frame(50, screws=SCREWS[:2]))["defect_score"] > 1.5


@pytest.mark.parametrize(("kept", "knows_layout"), [(GRID**2, True), (100, False)])
def test_examples_without_a_study_have_a_layout_only_if_all_their_patches_were_kept(good, kept, knows_layout):
    older = replace(good, studies=None, patches=objects(records[: kept * (2 * WIDTH + 2)] for records in good.patches))
    answer = fitted(older)[1]
    assert answer(frame(50, spot=RUST))["defect_score"] > 1.5 > 1.2 > answer(frame(50))["defect_score"]
    assert (answer(frame(50, screws=SCREWS[:3]))["defect_score"] > 1.5) == knows_layout


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_examples_make_a_model(count):
    answer = fitted(examples_of([frame(seed) for seed in range(count)]))[1]
    assert answer(frame(50, spot=RUST))["defect_score"] > 2.5 > 1.5 > answer(frame(50))["defect_score"]


def test_the_coreset_gives_a_rare_cluster_its_own_centre():
    vectors = unit(np.repeat(np.eye(3), [200, 200, 4], axis=0) + np.random.default_rng(0).normal(0, 0.01, (404, 3)))
    np.testing.assert_allclose((coreset(vectors, 3) @ np.eye(3)).max(0), 1, atol=1e-3)


def test_a_discriminant_discounts_the_direction_in_which_good_patches_vary():
    # The variances are 9 and 1, and their mean of 5 is added to each. So (1, 1) turns to (1 / 14, 1 / 6).
    origin, directions = discriminants(np.array([[3.0, 1], [3, -1], [-3, 1], [-3, -1]]), np.array([[1.0, 1]]))
    np.testing.assert_allclose([origin, directions[:, 0]], [[0, 0], [0.3, 0.7]], atol=1e-6)


@pytest.mark.parametrize(
    ("tried", "missed", "first"),
    [
        (16, [9, 1, 0, 0], 2),
        (16, [0, 0, 8, 0], None),  # A lucky length is not stated while a longer one is missed.
        (30, [9, 2, 1, 0], 2),
        (5, [4, 0, 0, 0], 2),
        (16, [9, 8, 5, 1], None),
    ],
)
def test_the_stated_length_is_the_first_that_is_missed_less_than_once_in_ten(tried, missed, first):
    assert shortest_found(np.full(4, tried), np.array(missed)) == first


@pytest.mark.parametrize("frames", [6, 12, 16])
def test_marks_of_the_stated_length_are_found_nine_times_in_ten_on_average(frames):
    random, found = np.random.default_rng(0), []
    for middle in random.uniform(1, 4, 400):
        chances = 1 / (1 + np.exp(middle - np.arange(9)))
        first = shortest_found(np.full(9, frames), random.binomial(frames, 1 - chances))
        found += [] if first is None else [chances[first]]
    assert len(found) > 300 and np.mean(found) >= 0.9
