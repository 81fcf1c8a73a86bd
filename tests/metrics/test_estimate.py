from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from handful import EmbeddingClassifier, load
from handful.metrics.cross_validation import CrossValidation
from handful.metrics.estimate import estimate_accuracy, expected_accuracy
from handful.metrics.likeness import group_alike
from handful.metrics.tally import Share
from handful.model.fitting import fit_table
from handful.model.table import ExampleTable
from handful.report.findings import advice, estimate_summary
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
    assert estimate.low < estimate.accuracy == pytest.approx(0.7)  # The cautious reading leads.
    assert 0.95 < estimate.without_suspects <= estimate.high == 1


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_promise_nothing(seed):
    vectors, labels = clusters([12] * 4)
    model = model_of(vectors, np.random.default_rng(seed).permutation(labels))
    estimate = estimate_accuracy(model)
    assert estimate.accuracy == estimate.agreement < 0.45
    assert estimate_summary(model, estimate)[0].startswith(("Nothing can be promised", "It is too early"))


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
    assert "tests on 8 examples" in estimate_summary(proposed, estimate)[0]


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
    estimate = estimate_accuracy(model)
    confusions, (next_steps,) = estimate_summary(model, estimate)[1], advice(model, estimate)
    assert "left were called right" in confusions or "right were called left" in confusions
    assert "rare" in next_steps
    assert "easy" not in next_steps + confusions


@pytest.mark.parametrize(("sizes", "start"), [([5], "There is one class"), ([1, 1], "Accuracy cannot be estimated")])
def test_nothing_to_estimate(sizes, start):
    model = model_of(*clusters(sizes))
    assert estimate_summary(model, estimate_accuracy(model))[0].startswith(start)


def test_look_alikes_are_grouped_largest_first():
    vectors, labels = clusters([6, 6, 3, 5, 1])
    assert group_alike(model_of(vectors[:12], labels[:12]), vectors[12:]).tolist() == [1] * 3 + [0] * 5 + [2]


def test_the_blend_with_unlabelled_images_on_a_worked_case():
    """Six of ten are right at a confidence of 0.8, so 2 fewer than believed: 0.9 - 2 / 50 = 0.86 for the unlabelled."""
    probabilities, labels = np.tile([0.8, 0.2], (10, 1)), np.array([0] * 6 + [1] * 4)
    tested = CrossValidation(probabilities, probabilities, labels, np.arange(10), np.ones(10), np.ones(10, bool))
    assert expected_accuracy(tested, np.ones(10), np.zeros(0))[0] == pytest.approx(0.6)
    assert expected_accuracy(tested, np.ones(10), np.array([0.85, 0.95]))[0] == pytest.approx(0.25 * 0.6 + 0.75 * 0.86)


def test_hard_examples_do_not_drag_down_the_estimate_for_the_images_that_they_came_from(tmp_path):
    """Half of the examples lie halfway to another class, and none of the other images does."""
    vectors, labels = clusters([60] * 4, noise=1)
    chosen = np.flatnonzero(np.arange(240) % 60 < 10)
    examples = vectors[chosen].copy()
    examples[::2] = (examples[::2] + vectors[(chosen[::2] + 90) % 240]) / 2
    rest = np.setdiff1d(np.arange(240), chosen)
    model = EmbeddingClassifier().fit(examples, labels[chosen], unlabelled=vectors[rest])
    estimate, truth = model.estimate(), model.score(*clusters([100] * 4, noise=1, seed=1))
    assert abs(estimate.accuracy - truth) < abs(estimate.agreement - truth)
    assert estimate.low <= truth <= estimate.high
    assert "like your unlabelled ones" in model.summary()
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").estimate().accuracy == pytest.approx(estimate.accuracy, abs=1e-3)


def test_accepted_look_alikes_still_stand_for_the_images_to_come():
    """Without them, the sample would hold only the images that were too hard to be offered."""
    vectors, labels = clusters([30] * 3)
    by = np.array(["user"] * 3 + ["model"] * 17 + [""] * 10, object)[np.arange(90) % 30]
    table = ExampleTable(vectors, labels, labelled_by=by, confirmed=by == "user")[by != ""]
    model = fit_table(table, model_of(vectors, labels).pipeline).with_reference(vectors)
    assert sorted(model.reference.tolist()) == sorted(vectors[by != "user"].tolist())
    assert estimate_accuracy(model).groups == 9  # Their labels are still no test.


def test_doubtful_images_that_review_added_are_no_test_of_a_class_that_has_its_own():
    model = model_of(*clusters([8, 8, 4]))
    by = np.where((np.arange(20) % 8 < 5) & (np.arange(20) < 16), "source", "user").astype(object)
    assert estimate_accuracy(fit_table(replace(model.table, labelled_by=by), model.pipeline)).groups == 5 + 5 + 4


def test_four_right_answers_give_no_headline():
    model = model_of(*clusters([2, 2]))
    estimate = estimate_accuracy(model)
    assert estimate.accuracy == 1 and model.task.headline(model, estimate).value is None
    assert estimate_summary(model, estimate)[0].startswith("It is too early to say")


@pytest.mark.parametrize("noise", [0.6, 1.6, 2.5])
def test_the_stated_share_of_unknowns_comes_true_on_further_classes(noise):
    stated, found = [], []
    for seed in range(4):
        vectors, labels = clusters([8] * 6 + [20] * 10, noise=noise, seed=seed)
        model = EmbeddingClassifier().fit(vectors[:48], labels[:48])
        stated.append(model.estimate().unknowns_caught)
        found.append(model.is_unknown(vectors[48:]).mean())
    assert np.mean(stated) == pytest.approx(np.mean(found), abs=0.1)
