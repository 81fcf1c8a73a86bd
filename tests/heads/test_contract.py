"""What every registered head must do."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handful.heads import HEADS, NO_CLASS, Examples
from handful.model.scorer import GraphScorer, HeadScorer
from tests.making import clusters

# "checkpoint" needs a trained run; tests/research covers it.
pytestmark = pytest.mark.parametrize("name", [name for name in HEADS.names() if name != "checkpoint"])


def fitted(name, vectors, labels, spaces=None):
    head = HEADS.get(name)(spaces or (vectors.shape[1],))
    fit = head.fit(Examples.plain(vectors, labels))
    return fit, HeadScorer(head, fit.state)


def test_finds_a_wrong_label_and_junk_and_ranks_strangers_higher(name):
    vectors, labels = clusters([8, 8, 8, 1, 5])
    labels[0], labels[24] = 1, 2
    fit, score = fitted(name, vectors[:25], labels[:25])
    assert {i: fit.believed[i] for i in np.flatnonzero(fit.believed != labels[:25])} == {0: 0, 24: NO_CLASS}
    assert set(np.argsort(-fit.suspicion)[:2]) == {0, 24}
    queries, truth = clusters([5, 5, 5], seed=1)
    probabilities, known = score(queries)
    assert (probabilities.argmax(1) == truth).all()
    assert known.max() < score(vectors[25:])[1].min()


def test_a_confirmed_example_is_not_flagged(name):
    vectors, labels = clusters([6, 6])
    labels[0] = 1
    examples = replace(Examples.plain(vectors, labels), confirmed=np.arange(12) == 0)
    fit = HEADS.get(name)((32,)).fit(examples)
    assert fit.believed[0] == 1
    assert fit.suspicion[0] < 0.5


@pytest.mark.parametrize("spaces", [(32,), (20, 12)])
def test_the_graph_is_standard_and_agrees_for_any_batch(name, spaces):
    vectors, labels = clusters([1, 2, 9], noise=1)
    _, score = fitted(name, vectors, labels, spaces)
    queries = np.r_[clusters([3] * 5, noise=1, seed=1)[0], np.zeros((1, 32), np.float32)]
    assert {node.domain for node in onnx.load_from_string(score.graph).graph.node} == {""}
    stored = GraphScorer(score.graph)
    for direct, traced, alone in zip(score(queries), stored(queries), stored(queries[3:4]), strict=True):
        np.testing.assert_allclose(traced, direct, atol=1e-4)
        np.testing.assert_allclose(alone, direct[3:4], atol=1e-4)


def test_no_class_wins_by_size(name):
    _, score = fitted(name, *clusters([1, 2, 200], noise=0.6))
    queries, truth = clusters([30, 30, 30], noise=0.6, seed=1)
    assert (score(queries)[0].argmax(1) == truth).mean() > 0.95


def test_a_zero_vector_resembles_nothing(name):
    _, score = fitted(name, *clusters([6, 6]))
    assert score(np.zeros((1, 32)))[1][0] > score(clusters([20, 20], seed=1)[0])[1].max()


@settings(max_examples=10)
@given(
    sizes=st.lists(st.integers(1, 5), min_size=1, max_size=4),
    noise=st.sampled_from([0, 0.5, 3]),
    scale=st.sampled_from([0, 1e-12, 1, 1e12]),
)
def test_any_task_gives_finite_results(name, sizes, noise, scale):
    vectors, labels = clusters(sizes, noise=noise)
    head, examples = HEADS.get(name)((32,)), Examples.plain(vectors * np.float32(scale), labels)
    fit = head.fit(examples)
    probabilities, unknown = HeadScorer(head, fit.state)(np.r_[vectors, 0 * vectors])
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert np.isfinite(np.r_[unknown, head.held_out(examples, fit).scores]).all()
    assert ((fit.suspicion >= 0) & (fit.suspicion <= 1)).all()


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_order_does_not_matter(name, seed):
    vectors, labels = clusters([3, 5, 7], noise=1.2, seed=seed)
    random = np.random.default_rng(seed)
    order, renamed = random.permutation(15), random.permutation(3)
    fit, score = fitted(name, vectors, labels)
    other_fit, other_score = fitted(name, vectors[order], renamed[labels[order]])
    np.testing.assert_allclose(other_fit.suspicion, fit.suspicion[order], atol=1e-4)
    np.testing.assert_allclose(other_score(vectors)[0][:, renamed], score(vectors)[0], atol=1e-4)


@pytest.mark.parametrize("size", [4, 12])
def test_a_clean_class_is_not_flagged_for_being_more_varied_than_the_others(name, size):
    tight, labels = clusters([size] * 4, noise=0.2)
    vectors = np.where(labels[:, None] == 3, clusters([size] * 4, noise=0.8)[0], tight)
    assert (fitted(name, vectors, labels)[0].believed != labels).sum() <= 1
