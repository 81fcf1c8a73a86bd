"""Groups of shots, for every registered head and for one that has never heard of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handful.heads import HEADS, Examples, Fit, Head, with_groups
from handful.heads.bursts import find_bursts
from handful.heads.calibrated.query_features import query_features
from handful.heads.calibrated.summary import summarise, with_all_shots
from handful.heads.spaces import softmax, unit
from handful.heads.threshold import threshold_for
from handful.model.scorer import GraphScorer
from tests.making import clusters

BUILT_IN = [name for name in HEADS.names() if name != "checkpoint"]


class Neighbours(Head):
    """A third party's head: the three nearest examples vote, and so do an example's when it is audited."""

    name, default_threshold = "neighbours", 0.5

    def fit(self, examples):
        state = {"units": unit(examples.embeddings), "votes": np.eye(examples.n_classes)[examples.labels]}
        cosines = state["units"] @ state["units"].T - 2 * np.eye(len(examples))
        votes = state["votes"][np.argsort(-cosines, axis=1)[:, :3]].mean(1)
        suspicion = (1 - votes[np.arange(len(examples)), examples.labels]) * ~examples.confirmed
        believed = np.where(suspicion > 0.7, votes.argmax(1), examples.labels)
        return Fit(state, suspicion, believed, np.ones(len(examples), bool))

    def score(self, state, queries):
        cosines = unit(queries) @ state["units"].T
        return softmax(state["votes"][np.argsort(-cosines, axis=1)[:, :3]].sum(1)), 1 - cosines.max(1)


@pytest.fixture(params=[*BUILT_IN, "a third party's"], scope="module")
def bare(request):
    return (HEADS.get(request.param) if request.param in BUILT_IN else Neighbours)((32,))


@pytest.fixture(scope="module")
def head(bare):
    return with_groups(bare)


def shots_of(vectors, labels, shots, seed=0):
    """Examples with so many slightly different shots of each vector."""
    group = np.arange(len(labels)).repeat(shots)
    shaken = vectors[group] + 0.1 * np.random.default_rng(seed).standard_normal((len(group), 32))
    return replace(Examples.plain(shaken.astype(np.float32), labels[group]), group=group)


def test_groups_of_one_change_nothing(bare, head):
    plain = Examples.plain(*clusters([1, 4, 9], noise=1.5))
    grouped, queries = replace(plain, group=np.arange(14)[::-1] * 3), clusters([3] * 4, seed=1)[0].astype(float)
    fit, other = bare.fit(plain), head.fit(grouped)
    np.testing.assert_array_equal(other.suspicion, fit.suspicion)
    np.testing.assert_array_equal(head.score(other.state, queries)[0], bare.score(fit.state, queries)[0])
    np.testing.assert_array_equal(head.held_out(grouped, other).scores, bare.held_out(plain, fit).scores)


def test_a_second_shot_of_one_thing_changes_little(head):
    vectors, labels = clusters([8] * 3, noise=0.8)
    queries, found = clusters([5] * 4, noise=0.8, seed=1)[0].astype(float), []
    for shots in (1, np.r_[2, [1] * 23]):
        examples = shots_of(vectors, labels, shots)
        examples = replace(examples, embeddings=vectors[examples.group] + 0.01 * examples.embeddings)
        fit = head.fit(examples)
        threshold = threshold_for(head.held_out(examples, fit), 0.1, 0)
        found.append(np.r_[fit.suspicion[-23:], head.score(fit.state, queries)[1], threshold.value])
    np.testing.assert_allclose(*found, atol=0.01)


def test_a_mislabelled_burst_of_twenty_is_flagged_as_one_and_outvotes_nobody(head):
    vectors, truth = clusters([6, 5, 5], noise=0.6)
    examples = shots_of(vectors, np.r_[1, truth[1:]], np.r_[20, [1] * 15])
    fit = head.fit(examples)
    np.testing.assert_array_equal(fit.believed, truth[examples.group])
    assert len(set(fit.suspicion[:20])) == 1
    queries, answers = clusters([20] * 3, noise=0.6, seed=1)
    np.testing.assert_array_equal(head.score(fit.state, queries.astype(float))[0].argmax(1), answers)


@pytest.mark.parametrize("fault", ["label", "image"])
def test_one_bad_shot_of_a_burst_is_found(head, fault):
    examples = shots_of(*clusters([5] * 3, noise=0.6), 4)
    truth = examples.labels.copy()
    if fault == "label":
        examples.labels[2] = 1
    else:
        examples.embeddings[2], truth[2] = clusters([1, 1], noise=0.6, seed=1)[0][1], 1
    np.testing.assert_array_equal(head.fit(examples).believed, truth)


def test_confirming_one_shot_confirms_those_like_it(head):
    vectors, truth = clusters([6, 5], noise=0.6)
    examples = replace(shots_of(vectors, np.r_[1, truth[1:]], 3), confirmed=np.arange(33) == 1)
    assert head.fit(examples).believed[:3].tolist() == [1, 1, 1]


def test_every_shot_helps_to_classify(head):
    examples = shots_of(*clusters([4, 4], noise=1), 3)
    queries = examples.embeddings.astype(float)
    before = head.score(head.fit(examples).state, queries)[1]
    for shot in range(3):
        moved = examples.embeddings + np.float32(0.05) * (np.arange(24) == shot)[:, None]
        after = head.score(head.fit(replace(examples, embeddings=moved)).state, queries)[1]
        assert np.abs(after - before).max() > 1e-6


def test_a_class_of_one_thing_is_unchecked_and_not_held_out(head):
    examples = shots_of(*clusters([1, 4, 4]), 5)
    fit = head.fit(examples)
    assert fit.checked.tolist() == [False] * 5 + [True] * 40
    np.testing.assert_array_equal(fit.believed, examples.labels)
    held_out = head.held_out(examples, fit)
    assert len(held_out.scores) == 40
    assert threshold_for(held_out, 0.05, 0).rate == pytest.approx(1 / 9, abs=0.005)


@pytest.mark.parametrize("shots", [2, 5])  # one thing at a time, and in folds
def test_the_threshold_keeps_its_rate_on_new_things(bare, head, shots):
    def rejected(head, examples, seed):
        fit = head.fit(examples)
        threshold = threshold_for(head.held_out(examples, fit), 0.1, 0)
        queries = shots_of(*clusters([30] * 3, noise=0.9, seed=100 + seed), 1).embeddings.astype(float)
        return np.mean(head.score(fit.state, queries)[1] > threshold.value)

    tasks = [shots_of(*clusters([10] * 3, noise=0.9, seed=seed), shots) for seed in range(6)]
    assert 0.02 < np.mean([rejected(head, task, seed) for seed, task in enumerate(tasks)]) < 0.15
    if bare.name in ("calibrated", "neighbours"):  # the fault that groups mend
        assert rejected(bare, replace(tasks[0], group=None), 0) > 0.5


@settings(max_examples=10)
@given(sizes=st.lists(st.integers(1, 7), min_size=1, max_size=4), groups=st.integers(1, 12), seed=st.integers(0, 99))
def test_any_grouping_gives_finite_results_that_ignore_order(head, sizes, groups, seed):
    random, (vectors, labels) = np.random.default_rng(seed), clusters(sizes, noise=1, seed=seed)
    examples = replace(Examples.plain(vectors, labels), group=random.integers(groups, size=len(labels)))
    fit, order = head.fit(examples), random.permutation(len(labels))
    chances, unknown = head.score(fit.state, vectors.astype(float))
    held_out = head.held_out(examples, fit)
    assert np.isfinite(np.r_[chances.ravel(), unknown, held_out.scores]).all()
    assert held_out.weights.sum() <= len(set(examples.group)) + 1e-9
    np.testing.assert_allclose(head.fit(examples.subset(order)[0]).suspicion, fit.suspicion[order], atol=1e-4)
    folds = examples.folds(3)
    assert all(len(set(folds[examples.group == group])) <= 1 for group in range(groups))


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_graph_agrees(name):
    head, examples = with_groups(HEADS.get(name)((20, 12))), shots_of(*clusters([3, 4], noise=1), 3)
    state, queries = head.fit(examples).state, clusters([3] * 3, noise=1, seed=1)[0]
    for direct, traced in zip(head.score(state, queries), GraphScorer(head.graph(state))(queries), strict=True):
        np.testing.assert_allclose(traced, direct, atol=1e-4)


def test_a_turn_has_one_shot_of_each_burst_and_unlike_shots_get_their_own():
    angles = np.radians([0, 1, 2, 90, 30, 60])
    bursts = find_bursts(np.c_[np.cos(angles), np.sin(angles)], np.array([7, 7, 7, 7, 3, 5]), np.zeros(6, int))
    assert bursts.turns.tolist() == [[2, 4, 5], [3, 4, 5]]
    assert bursts.leader.tolist() == [2, 2, 2, 3, 4, 5]
    assert bursts.shares.tolist() == [0.25] * 4 + [1, 1]


def test_identical_shots_sum_up_as_one():
    vectors, labels = clusters([3, 4], noise=1)
    vectors, belief, group = unit(vectors.astype(float)), 0.9 * np.eye(2)[labels], np.r_[0, 0, 0, np.arange(7)]
    once = summarise(vectors, belief, np.ones((7, 1)))
    often = with_all_shots(once, vectors[group], belief[group], np.where(group == 0, 0.25, 1)[:, None])
    queries = unit(clusters([2, 2], noise=1, seed=1)[0].astype(float)), np.zeros((4, 1))
    for name, value in query_features(once, *queries)[0].items():
        np.testing.assert_allclose(query_features(often, *queries)[0][name], value, atol=1e-9, err_msg=name)


def test_a_subset_keeps_its_groups_and_its_classes_names():
    examples = replace(shots_of(*clusters([1, 1, 1]), 2), name_vectors=np.eye(3))
    subset, _ = examples.subset(examples.labels != 1)
    assert subset.group.tolist() == [0, 0, 2, 2]
    assert subset.name_vectors.argmax(1).tolist() == [0, 2]


def test_a_proposed_label_is_no_test_and_does_not_vouch_for_the_example_that_it_resembles(head):
    vectors, labels = clusters([8] * 3, noise=0.9)
    shots = shots_of(vectors, labels, 3)
    examples = replace(shots, group=None, proposed=np.arange(72) % 3 > 0)
    assert (examples.folds(5).reshape(24, 3) == examples.folds(5)[::3, None]).all()
    assert len(set(examples.folds(5))) == 5
    fit, queries = head.fit(examples), clusters([50] * 3, noise=0.9, seed=1)[0].astype(float)
    held_out = head.held_out(examples, fit)
    assert 20 <= len(held_out.scores) <= 24
    assert np.mean(head.score(fit.state, queries)[1] > threshold_for(held_out, 0.1, 0).value) < 0.25
