from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from handful import EmbeddingClassifier
from handful.metrics.estimate import estimate_accuracy
from handful.metrics.likeness import group_alike
from handful.metrics.tally import Share
from handful.model.fitting import fit_table
from handful.report.findings import estimate_summary
from handful.report.words import percent
from tests.making import clusters


def model_of(vectors, labels):
    return EmbeddingClassifier().fit(vectors, labels)._model


@pytest.mark.parametrize(("count", "total"), [(0, 7), (8, 10), (50, 50)])
def test_wilson_interval(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert Share(count, total).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_shuffled_labels_are_near_chance_even_with_copies():
    vectors, labels = clusters([15] * 4)
    labels = np.random.default_rng(0).permutation(labels)
    accuracy = estimate_accuracy(model_of(np.tile(vectors, (3, 1)), np.tile(labels, 3))).tally.accuracy
    assert accuracy.total == 60
    assert accuracy.value < 0.42


def test_suspects_stay_in_the_estimate():
    vectors, labels = clusters([10, 10])
    labels[:2] = 1
    estimate = estimate_accuracy(model_of(vectors, labels))
    assert (estimate.tally.accuracy, estimate.trusted.accuracy) == (Share(18, 20), Share(18, 18))


def test_accuracy_is_told_apart_from_agreement_with_wrong_labels():
    vectors, labels = clusters([10] * 5)
    labels[[row for row in range(50) if row % 10 < 3]] += np.tile([1, 2, 3], 5)
    estimate = EmbeddingClassifier().fit(vectors, labels % 5).estimate()
    assert (estimate.agreement, estimate.groups) == (pytest.approx(0.7), 50)
    assert estimate.low < 0.95 < estimate.accuracy <= estimate.high == 1


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_promise_nothing(seed):
    vectors, labels = clusters([12] * 4)
    model = model_of(vectors, np.random.default_rng(seed).permutation(labels))
    estimate = estimate_accuracy(model)
    assert estimate.accuracy == estimate.agreement < 0.45
    assert "accuracy" not in estimate_summary(model, estimate)[0].lower()


def test_the_interval_is_clopper_and_pearsons_for_the_number_of_things():
    things, labels = clusters([6, 6], noise=0.3)
    shots = np.repeat(things, 4, axis=0) + 0.25 * np.random.default_rng(0).standard_normal((48, 32))
    model = EmbeddingClassifier().fit(shots, np.repeat(labels, 4), groups=np.arange(48) // 4)
    estimate = model.estimate()
    assert (estimate.accuracy, estimate.groups) == (pytest.approx(1), 12)
    assert estimate.low == pytest.approx(binomtest(12, 12).proportion_ci().low, abs=0.01)


def test_shots_do_not_vouch_for_their_own_thing():
    """The labels say nothing about the things, so only a sibling could give an answer away."""
    generator = np.random.default_rng(0)
    shots = np.repeat(generator.standard_normal((24, 32)), 4, axis=0) + 0.4 * generator.standard_normal((96, 32))
    labels, groups = np.arange(96) // 48, np.arange(96) // 4
    assert EmbeddingClassifier().fit(shots, labels).estimate().accuracy > 0.95
    assert EmbeddingClassifier().fit(shots, labels, groups=groups).estimate().accuracy < 0.75


def test_labels_that_the_model_proposed_are_not_its_test():
    model = model_of(*clusters([10, 10]))
    by = np.where(np.arange(20) % 10 < 4, "user", "model").astype(object)
    proposed = fit_table(replace(model.table, labelled_by=by), model.pipeline)
    estimate = estimate_accuracy(proposed)
    assert (estimate.groups, round(proposed.held_out.weights.sum())) == (8, 8)
    assert "not tested on the 12 labels that it proposed" in estimate_summary(proposed, estimate)[0]


def test_shots_of_one_thing_widen_an_interval():
    assert Share.of([1] * 16 + [0] * 4, np.arange(20) // 4).interval == pytest.approx(Share(4, 5).interval)


@pytest.mark.parametrize(
    ("share", "text"),
    [(248 / 249, "99.6%"), (0.99996, "99.996%"), (0.004, "0.4%"), (0.87, "87%"), (1, "100%"), (0, "0%")],
)
def test_no_share_rounds_to_all_or_to_none(share, text):
    assert percent(share) == text


def test_the_summary_names_confused_and_small_classes():
    vectors, numbers = clusters([20, 10, 2])
    labels = np.array(["left", "easy", "rare"], object)[numbers]
    labels[:10] = "right"
    model = model_of(vectors, labels)
    _, confusions, advice = estimate_summary(model, estimate_accuracy(model))
    assert confusions.startswith("It confuses left with right (")
    assert "rare (2 good examples)" in advice
    assert "easy" not in advice + confusions


@pytest.mark.parametrize(("sizes", "start"), [([5], "There is one class"), ([1, 1], "Accuracy cannot be estimated")])
def test_nothing_to_estimate(sizes, start):
    model = model_of(*clusters(sizes))
    assert estimate_summary(model, estimate_accuracy(model))[0].startswith(start)


def test_look_alikes_are_grouped_largest_first():
    vectors, labels = clusters([6, 6, 3, 5, 1])
    assert group_alike(model_of(vectors[:12], labels[:12]), vectors[12:]).tolist() == [1] * 3 + [0] * 5 + [2]
