from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from handful.heads import HEADS, Examples
from handful.heads.threshold import threshold_for
from handful.heads.unlabelled import MOST_IMAGES, Finding, UnlabelledHead, learn_unlabelled
from handful.heads.unlabelled.landmarks import MOST_LANDMARKS
from handful.heads.unlabelled.metric import learn_whitening, whiten
from handful.heads.unlabelled.spreading import FLOW, _propagate
from handful.model.scorer import GraphScorer, HeadScorer
from tests.making import clusters

ANY_HEAD = pytest.mark.parametrize("name", ["calibrated", "prototype"])
KNOWN, KINDS = 4, 7


def images(sizes, seed, noise=1.5):
    """So many of each of the `KINDS`, of which the first `KNOWN` have examples."""
    return clusters([*sizes, *[0] * (KINDS - len(sizes))], noise=noise, seed=seed)


def learned(pile, name="calibrated", examples=None, spaces=(32,)):
    examples = examples or Examples.plain(*images([5] * KNOWN, seed=0))
    head = HEADS.get(name)(spaces)
    arrays, report = learn_unlabelled(head, examples, pile)
    return UnlabelledHead(head, arrays), examples, report


def answers(head, examples, queries):
    return HeadScorer(head, head.fit(examples).state)(queries)


@ANY_HEAD
def test_a_pile_with_strangers_helps_to_classify_and_to_reject(name):
    examples = Examples.plain(*images([3] * KNOWN, seed=0))
    head = learned(images([30] * KINDS, seed=1)[0], name, examples)[0]
    queries, truth = images([100] * KINDS, seed=2)
    (before, doubt_before), (after, doubt_after) = (answers(one, examples, queries) for one in (head.head, head))
    assert (after.argmax(1) == truth).sum() > (before.argmax(1) == truth).sum()
    assert roc_auc_score(truth >= KNOWN, doubt_after) > roc_auc_score(truth >= KNOWN, doubt_before) + 0.03


def test_the_report_finds_the_strangers_and_their_clusters():
    pile, truth = images([20] * (KNOWN + 2), seed=1, noise=0.8)
    examples = Examples.plain(*images([8] * KNOWN, seed=0, noise=0.8))
    report = learned(pile, examples=examples)[2]
    assert report.reason is Finding.UNKNOWNS
    assert report.unknown_share == pytest.approx(1 / 3, abs=0.15)
    assert sorted(set(truth[list(cluster)].tolist()).pop() for cluster in report.clusters) == [KNOWN, KNOWN + 1]
    assert all(len(set(truth[list(cluster)])) == 1 and len(cluster) > 15 for cluster in report.clusters)
    without = learned(pile[truth < KNOWN], examples=examples)[2]
    assert (without.reason, without.clusters) == (Finding.KNOWN, ())


@pytest.mark.parametrize(
    ("pile", "reason"),
    [
        (images([30] * KINDS, seed=1)[0] + np.arange(32) % 2 * 4, Finding.ELSEWHERE),
        (images([2] * KNOWN, seed=1)[0], Finding.TOO_FEW),
        (np.repeat(images([1] * KNOWN, seed=1)[0], 30, axis=0), Finding.TOO_FEW),
        (images([5] * KNOWN, seed=0)[0] * 1.5, Finding.TOO_FEW),
        (np.zeros((30, 32), np.float32), Finding.TOO_FEW),
        (np.zeros((0, 32), np.float32), Finding.TOO_FEW),
    ],
    ids=["elsewhere", "tiny", "four bursts", "the examples", "zeros", "empty"],
)
def test_a_useless_pile_changes_nothing(pile, reason):
    head, examples, report = learned(pile)
    assert (report.reason, report.trust, report.changed) == (reason, 0, 0)
    queries = images([3] * KINDS, seed=2)[0]
    np.testing.assert_equal(answers(head, examples, queries), answers(head.head, examples, queries))


def test_with_one_example_a_class_the_pile_classifies_and_leaves_the_unknown_score_to_its_fixed_threshold():
    examples = Examples.plain(*images([1] * KNOWN, seed=0, noise=1.1))
    head = learned(images([30] * KNOWN, seed=1, noise=1.1)[0], examples=examples)[0]
    queries, truth = images([100] * KNOWN, seed=2, noise=1.1)
    (before, doubt_before), (after, doubt_after) = (answers(one, examples, queries) for one in (head.head, head))
    assert (after.argmax(1) == truth).mean() > (before.argmax(1) == truth).mean() + 0.05
    np.testing.assert_allclose(doubt_after, doubt_before, atol=1e-5)


def test_a_class_that_fills_the_pile_is_not_taken_for_a_stranger():
    head, examples, report = learned(images([240, 20, 20, 20], seed=1)[0])
    queries, truth = images([100] * KINDS, seed=2)
    before, after = (answers(one, examples, queries)[1] for one in (head.head, head))
    assert report.reason is not Finding.UNKNOWNS
    assert roc_auc_score(truth >= KNOWN, after) > roc_auc_score(truth >= KNOWN, before) - 0.01


def test_copies_bursts_and_order_make_no_difference():
    pile = images([15] * KINDS, seed=1)[0]
    head, examples, _ = learned(pile)
    shots = np.repeat(pile[:30], 5, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (150, 32))
    other, _, report = learned(np.r_[shots, examples.embeddings, pile[::-1]].astype(np.float32))
    assert report.copies == len(examples)
    for plain, messy in zip(answers(head, examples, pile), answers(other, examples, pile), strict=True):
        np.testing.assert_allclose(messy, plain, atol=0.01)


def test_what_is_kept_owes_nothing_to_the_labels_and_does_not_grow_with_the_pile():
    pile = images([400] * KINDS, seed=1)[0]
    head, examples, report = learned(pile, "prototype")
    shuffled = replace(examples, labels=np.random.default_rng(0).permutation(examples.labels))
    np.testing.assert_equal(learned(pile, "prototype", shuffled)[0].unlabelled, head.unlabelled)
    assert report.images + report.copies == MOST_IMAGES
    assert len(head.unlabelled["landmarks"]) == MOST_LANDMARKS


def test_the_audit_is_the_inner_heads_and_a_wrong_label_is_not_spread():
    vectors, labels = images([6] * KNOWN, seed=0, noise=0.8)
    vectors[0] = images([0] * KNOWN + [1], seed=3, noise=0.8)[0]
    pile, truth = images([20] * (KNOWN + 1), seed=1, noise=0.8)
    head, examples, _ = learned(pile, examples=Examples.plain(vectors, labels))
    assert np.flatnonzero(head.fit(examples).believed != labels).tolist() == [0]
    np.testing.assert_equal(head.fit(examples).suspicion, head.head.fit(examples).suspicion)
    assert roc_auc_score(truth == KNOWN, answers(head, examples, pile)[1]) > 0.99


@pytest.mark.parametrize("shots", [1, 3])
def test_the_rate_holds_for_new_images_and_for_the_piles_own(shots):
    rates = []
    for seed in range(6):
        vectors, labels = (np.repeat(column, shots, axis=0) for column in images([6] * KNOWN, seed=10 + seed))
        vectors += np.random.default_rng(seed).normal(0, 0.2, vectors.shape).astype(np.float32)
        examples = replace(Examples.plain(vectors, labels), group=np.arange(len(labels)) // shots)
        pile, truth = images([20] * KINDS, seed=20 + seed)
        head = learned(pile, "prototype", examples)[0]
        threshold = threshold_for(head.held_out(examples, head.fit(examples)), 0.2, 0).value
        asked = images([50] * KNOWN, seed=30 + seed)[0], pile[truth < KNOWN]
        rates.append([(answers(head, examples, queries)[1] > threshold).mean() for queries in asked])
    assert np.mean(rates, axis=0) == pytest.approx([0.2, 0.2], abs=0.09)


@ANY_HEAD
def test_the_graph_agrees_for_any_batch(name):
    pile = images([12] * KINDS, seed=1)[0]
    head, examples, report = learned(pile, name, spaces=(20, 12))
    assert report.trust > 0
    score = HeadScorer(head, head.fit(examples).state)
    stored, queries = GraphScorer(score.graph), np.r_[pile[::9], examples.embeddings[:2], np.zeros((1, 32), np.float32)]
    for direct, traced, alone in zip(score(queries), stored(queries), stored(queries[3:4]), strict=True):
        np.testing.assert_allclose(traced, direct, atol=1e-4)
        np.testing.assert_allclose(alone, direct[3:4], atol=1e-4)


@settings(max_examples=15)
@given(
    sizes=st.lists(st.integers(1, 3), min_size=1, max_size=3),
    pile=st.lists(st.integers(0, 20), min_size=1, max_size=KINDS),
    noise=st.sampled_from([0, 0.5, 3]),
    scale=st.sampled_from([1e-12, 1, 1e12]),
    dimensions=st.sampled_from([1, 2, 32]),
)
def test_any_task_gives_finite_results(sizes, pile, noise, scale, dimensions):
    (vectors, labels), unlabelled = images(sizes, 0, noise), images(pile, 1, noise)[0][:, :dimensions]
    examples = Examples.plain(vectors[:, :dimensions] * np.float32(scale), labels)
    head = learned(unlabelled * np.float32(scale), examples=examples, spaces=(dimensions,))[0]
    probabilities, unknown = answers(head, examples, np.r_[examples.embeddings, unlabelled])
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert ((unknown >= 0) & (unknown <= 1)).all()


def test_whitening_shrinks_the_direction_in_which_neighbours_differ():
    points = np.c_[np.repeat([0.0, 50], 10), np.tile(np.arange(10.0), 2)]
    directions = learn_whitening(points, rounds=1)
    # All of the neighbours' variance is along the second axis: the factor is sqrt(0.01 / (1 + 0.01)).
    np.testing.assert_allclose(whiten(np.eye(2), directions), np.diag([1, 0.0995]), atol=1e-4)


def test_propagation_equals_a_walk_that_is_followed_step_by_step():
    links = np.array([[0, 1, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 1, 0]])
    degrees = np.array([1.0, 2, 2, 1])  # as weights, they make the path's links equally strong
    walker, visits = np.eye(4)[0], np.zeros(4)
    for step in range(200):
        visits += (1 - FLOW) * FLOW**step * walker
        walker = walker @ links
    expected = links @ (visits / (degrees / degrees.sum()))
    np.testing.assert_allclose(_propagate(links, degrees, np.ones((1, 1)))[:, 0], expected)
