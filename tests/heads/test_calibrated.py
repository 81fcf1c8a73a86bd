"""The default head with its shipped weights, beyond what every head must do."""

from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handful.heads import NO_CLASS, Examples
from handful.heads.calibrated import CalibratedHead, beliefs, scorer, subtasks
from handful.heads.calibrated import head as head_module
from handful.heads.threshold import threshold_for
from handful.model.scorer import GraphScorer
from tests.making import clusters

HEAD = CalibratedHead((32,))


def solve(examples, head=HEAD):
    fit = head.fit(examples)
    return fit, threshold_for(head.held_out(examples, fit), 0.05, head.default_threshold)


def test_the_weights_are_under_two_megabytes():
    assert len(files("handful.heads.calibrated").joinpath(head_module.WEIGHTS_FILE).read_bytes()) < 2_000_000


@settings(max_examples=8)
@given(
    sizes=st.one_of(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.sampled_from([[2] * 40, [300, 250, 2]])),
    seed=st.integers(0, 1000),
)
def test_no_result_depends_on_the_order_of_examples_or_classes(sizes, seed):
    vectors, labels = clusters(sizes, noise=1.5, seed=seed)
    random = np.random.default_rng(seed)
    order, renamed = random.permutation(len(labels)), random.permutation(len(sizes))
    fit, threshold = solve(Examples.plain(vectors, labels))
    other, other_threshold = solve(Examples.plain(vectors[order], renamed[labels[order]]))
    queries = clusters([2] * 5, noise=1.5, seed=seed + 1)[0].astype(float)
    (chances, unknown), (other_chances, other_unknown) = (HEAD.score(x.state, queries) for x in (fit, other))
    np.testing.assert_allclose(other.suspicion, fit.suspicion[order], atol=1e-9)
    np.testing.assert_array_equal(other.believed, np.append(renamed, NO_CLASS)[fit.believed[order]])
    np.testing.assert_allclose(other_chances[:, renamed], chances, atol=1e-9)
    np.testing.assert_allclose(other_unknown, unknown, atol=1e-9)
    assert other_threshold.value == pytest.approx(threshold.value, abs=1e-9)


def test_two_wrong_labels_in_every_five_are_mended():
    vectors, truth = clusters([5] * 5, noise=0.7)
    labels = np.where(np.arange(25) % 5 < 2, (truth + 1) % 5, truth)
    np.testing.assert_array_equal(HEAD.fit(Examples.plain(vectors, labels)).believed, truth)


def test_copies_that_conflict_do_not_vouch_for_each_other():
    vectors, labels = clusters([5, 5, 5, 1])
    vectors, labels = np.r_[vectors, vectors[[0, 15]]], np.r_[labels[:15], 1, 1, 2]
    examples = replace(Examples.plain(vectors, labels), duplicate_group=np.r_[np.arange(16), 0, 15])
    assert HEAD.fit(examples).believed[[0, 16, 15, 17]].tolist() == [0, 0, NO_CLASS, NO_CLASS]
    vouched = HEAD.fit(replace(examples, confirmed=np.arange(18) == 16))
    assert vouched.believed[[0, 16]].tolist() == [1, 1]


def test_a_class_whose_only_example_is_a_copy_survives():
    vectors, labels = clusters([6, 6])
    examples = Examples(np.r_[vectors, vectors[:1]], np.r_[labels, 2], np.arange(13) == 0, np.r_[np.arange(12), 0])
    fit, threshold = solve(examples)
    assert fit.believed[12] == 0
    assert np.isfinite(np.r_[HEAD.score(fit.state, vectors.astype(float))[0].ravel(), threshold.value]).all()


def test_junk_does_not_loosen_the_threshold():
    vectors, labels = clusters([10, 10, 10] + [1] * 6, noise=0.7)
    _, clean = solve(Examples.plain(vectors[:30], labels[:30]))
    fit, dirty = solve(Examples.plain(vectors, labels % 3))
    strangers = np.random.default_rng(5).standard_normal((100, 32))
    assert (fit.believed[30:] == NO_CLASS).all()
    assert dirty.rate == clean.rate
    assert (HEAD.score(fit.state, strangers)[1] > dirty.value).mean() > 0.95


@pytest.mark.parametrize("size", [10, 60])  # one at a time, and in folds
def test_the_threshold_keeps_its_rate(size):
    rejected = []
    for seed in range(200 // size):
        fit, threshold = solve(Examples.plain(*clusters([size] * 4, noise=1.1, seed=seed)))
        queries = clusters([50] * 4, noise=1.1, seed=100 + seed)[0].astype(float)
        rejected.append(HEAD.score(fit.state, queries)[1] > threshold.value)
    assert 0.015 < np.mean(rejected) < 0.085


def test_lone_examples_are_unchecked_and_not_held_out():
    examples = Examples.plain(*clusters([1, 1, 4]))
    fit = HEAD.fit(examples)
    assert fit.checked.tolist() == [False] * 2 + [True] * 4
    assert len(HEAD.held_out(examples, fit).scores) == 4


def test_one_class_tells_its_own_from_strangers():
    vectors, labels = clusters([28, 20])
    fit, threshold = solve(Examples.plain(vectors[:8], labels[:8]))
    unknown = HEAD.score(fit.state, vectors[8:].astype(float))[1]
    assert unknown[:20].max() < unknown[20:].min() > threshold.value


def test_a_wrong_label_is_mended_across_groups_of_classes():
    vectors, truth = clusters([6] * 70, noise=0.5)
    labels = np.where(np.arange(420) % 30 == 0, (truth + 33) % 70, truth)
    assert len(subtasks.cluster_classes(vectors[::6])) == 3
    np.testing.assert_array_equal(HEAD.fit(Examples.plain(vectors, labels)).believed, truth)


def test_a_large_state_lists_members_and_gives_the_same_answers(monkeypatch):
    examples, queries = Examples.plain(*clusters([3, 9, 20], noise=0.8)), clusters([4] * 5, noise=0.8, seed=1)[0]
    dense = HEAD.score(HEAD.fit(examples).state, queries.astype(float))
    monkeypatch.setattr(beliefs, "MOST_DENSE", 0)
    monkeypatch.setattr(scorer, "MOST_PAIRS", 10)
    state = HEAD.fit(examples).state
    assert len(state["belief"]) < len(examples)
    listed, traced = HEAD.score(state, queries.astype(float)), GraphScorer(HEAD.graph(state))(queries)
    for ours, stored, whole in zip(listed, traced, dense, strict=True):
        np.testing.assert_allclose(stored, ours, atol=1e-4)
        np.testing.assert_allclose(ours, whole, atol=0.05)


@pytest.mark.parametrize(("dimensions", "shift", "noise"), [(2, 0, 0.3), (384, 0, 3), (384, 30, 1), (32, 0, 0)])
def test_the_graph_agrees_on_flat_wide_narrow_and_identical_vectors(dimensions, shift, noise):
    vectors, labels = clusters([4, 12, 40], dimensions, noise)
    queries = np.r_[clusters([5] * 5, dimensions, noise, seed=1)[0], vectors[:5]] + shift
    head = CalibratedHead((dimensions,))
    state = head.fit(Examples.plain(vectors + shift, labels)).state
    direct, traced = head.score(state, queries.astype(float)), GraphScorer(head.graph(state))(queries)
    for ours, stored in zip(direct, traced, strict=True):
        np.testing.assert_allclose(stored, ours, atol=1e-4)


@pytest.mark.parametrize("useful", [0, 1])
def test_a_space_of_noise_gets_little_weight(useful):
    vectors, labels = clusters([6] * 4, noise=0.8)
    spaces = [np.random.default_rng(3).standard_normal(vectors.shape)] * 2
    spaces[useful] = vectors
    scales = CalibratedHead((32, 32)).fit(Examples.plain(np.hstack(spaces), labels)).state["scales"]
    assert scales[useful] ** 2 > 2 / 3
