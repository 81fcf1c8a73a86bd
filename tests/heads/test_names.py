from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handful.heads import HEADS, Examples
from handful.heads.names import SHARPNESSES, SLIPS, USELESS, NamesHead, judge_names, texts_for
from handful.heads.unlabelled import UnlabelledHead, learn_unlabelled
from handful.model.scorer import GraphScorer, HeadScorer
from tests.making import clusters

CLASSES = 8
SPACES = (8, 24)
NAMES = clusters([1] * CLASSES, noise=0.5, seed=5)[0][:, SPACES[0] :] + 3  # texts lie apart from images
QUERIES, TRUTH = clusters([60] * CLASSES, noise=1.5, seed=9)


def named(sizes, names=NAMES, noise=1.5, seed=0):
    return replace(Examples.plain(*clusters(sizes, noise=noise, seed=seed)), name_vectors=names)


def head_of(name="calibrated"):
    return NamesHead(HEADS.get(name)(SPACES), space=1)


def accuracy(head, examples):
    return (HeadScorer(head, head.fit(examples).state)(QUERIES)[0].argmax(1) == TRUTH).mean()


@pytest.mark.parametrize(
    ("label", "description", "words"),
    [
        ("long_sleeve", None, "long sleeve"),
        ("012.Yellow_headed_Blackbird", None, "yellow headed blackbird"),
        ("03 - Granny-Smith", None, "granny smith"),
        ("longSleeve", " ", "long sleeve"),
        ("7up", None, "7up"),
        ("2 euro", None, "2 euro"),
        ("1.5_litre", None, "1.5 litre"),
        ("Äpfel/grün", None, "äpfel grün"),
        (12, None, "12"),
        ("__", None, "__"),
        ("rs", "Rolled-in {scale},\n on steel", "Rolled-in {scale}, on steel"),
    ],
)
def test_a_label_becomes_plain_words(label, description, words):
    assert all(words in text for text in texts_for(label, description))
    assert texts_for(label, description)[0] == words


@pytest.mark.parametrize("name", ["calibrated", "prototype"])
def test_good_names_help_one_example_a_class(name):
    head, examples = head_of(name), named([1] * CLASSES)
    assert accuracy(head, examples) > accuracy(head.head, examples) + 0.1
    assert head.fit(examples).name_trust > 0.5


@pytest.mark.parametrize("kind", ["shuffled", "meaningless", "all alike"])
def test_bad_names_do_no_harm(kind):
    head, gains, trusts = head_of(), [], []
    for seed in range(6):
        random = np.random.default_rng(seed)
        names = {"shuffled": np.roll(NAMES, seed + 1, axis=0), "meaningless": random.standard_normal(NAMES.shape)}
        examples = named([1] * CLASSES, names.get(kind, np.ones_like(NAMES)), seed=seed)
        gains.append(accuracy(head, examples) - accuracy(head.head, examples))
        trusts.append(head.fit(examples).name_trust)
        assert (head.fit(examples).believed == examples.labels).all()
    assert np.mean(gains) > -0.005
    assert np.mean(trusts) < 0.1


@pytest.mark.parametrize("size", [1, 2])
def test_names_find_a_wrong_example_in_a_small_class(size):
    examples = named([size] + [4] * (CLASSES - 1), noise=0.5)
    examples.embeddings[0] = clusters([0, 0, 1], seed=3)[0]
    head = head_of("prototype")
    assert head.head.fit(examples).believed[0] == 0
    fit = head.fit(examples)
    assert {row: fit.believed[row] for row in np.flatnonzero(fit.believed != examples.labels)} == {0: 2}
    assert fit.checked[0] and fit.suspicion[0] > 0.5
    assert fit.kept[0] == (size == 1)  # a class never loses its last example
    assert len(head.held_out(examples, fit).scores) == 4 * (CLASSES - 1)
    assert head.fit(replace(examples, confirmed=np.arange(len(examples)) == 0)).believed[0] == 0


def test_the_unknown_score_and_its_calibration_are_the_inner_heads():
    head, examples = head_of(), named([4] * CLASSES)
    scores = [one.score(one.fit(examples).state, QUERIES)[1] for one in (head, head.head)]
    np.testing.assert_equal(*scores)
    np.testing.assert_equal(*(one.held_out(examples, one.fit(examples)).scores for one in (head, head.head)))


def test_a_burst_is_one_witness_for_the_names():
    examples = named([1] * CLASSES)
    rows = np.r_[np.zeros(20, int), np.arange(CLASSES)]
    burst = replace(examples.subset(rows)[0], duplicate_group=np.arange(len(rows)), group=rows)
    assert head_of().fit(burst).name_trust == pytest.approx(head_of().fit(examples).name_trust)


def test_names_and_a_pile_go_together_and_their_graph_agrees():
    examples, inner = named([2] * CLASSES), head_of()
    head = UnlabelledHead(
        inner, learn_unlabelled(inner, examples, clusters([15] * (CLASSES + 2), noise=1.5, seed=4)[0])[0]
    )
    fit = head.fit(examples)
    assert fit.trust > 0.5
    assert fit.name_trust == inner.fit(examples).name_trust
    score = HeadScorer(head, fit.state)
    for direct, traced in zip(score(QUERIES), GraphScorer(score.graph)(QUERIES), strict=True):
        np.testing.assert_allclose(traced, direct, atol=1e-4)
    assert accuracy(head, examples) > accuracy(inner.head, examples) + 0.05


def test_the_posterior_for_one_example_of_two_classes():
    likelihood = (1 - SLIPS) / (1 + np.exp(-2 * SHARPNESSES)) + SLIPS / 2
    expected = likelihood * np.r_[USELESS, [(1 - USELESS) / (len(SHARPNESSES) - 1)] * (len(SHARPNESSES) - 1)]
    np.testing.assert_allclose(judge_names(np.array([[1.0, -1]]), np.array([0]), np.ones(1)), expected / expected.sum())


@settings(max_examples=10)
@given(sizes=st.lists(st.integers(1, 3), min_size=1, max_size=4), scale=st.sampled_from([0, 1e-12, 1, 1e12]))
def test_any_task_gives_finite_results(sizes, scale):
    head, examples = head_of(), named(sizes, NAMES[: len(sizes)] * scale)
    fit = head.fit(replace(examples, embeddings=examples.embeddings * np.float32(scale)))
    np.testing.assert_allclose(HeadScorer(head, fit.state)(QUERIES[:9])[0].sum(1), 1, atol=1e-5)
    assert 0 <= fit.name_trust <= 1
    assert ((fit.suspicion >= 0) & (fit.suspicion <= 1)).all()
