"""Whether new images are still like the examples."""

import tracemalloc

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageEnhance

from handful import EmbeddingClassifier, ImageClassifier
from handful.metrics.drift import DriftCheck, RecentDrift, chance_of_rank, chance_of_rejecting, check_drift
from tests.making import clusters, pattern, write_patterns


@pytest.fixture(scope="module")
def classifier():
    return EmbeddingClassifier(head="prototype").fit(*clusters([12] * 4))


def rows(classifier, vectors):
    return list(map(classifier._fitted.row, classifier.classify(np.random.default_rng(0).permutation(vectors))))


@given(st.integers(1, 300), st.floats(0, 1), st.floats(0.005, 0.9), st.floats(1, 500))
def test_the_chance_of_rejections_is_the_beta_binomial_tail(images, share, rate, held_out):
    rejected, shape = round(share * images), (rate * (held_out + 1), (1 - rate) * (held_out + 1))
    expected = scipy.stats.betabinom.sf(rejected - 1, images, *shape)
    assert chance_of_rejecting(rejected, images, rate, held_out) == pytest.approx(expected, abs=1e-9)


def test_both_chances_are_those_of_exchangeable_scores():
    held_out, new = np.split(np.random.default_rng(0).normal(size=(20_000, 89)), [39], axis=1)
    rejected = (new > np.sort(held_out)[:, [-2]]).sum(1)  # the second highest of 39 rejects 2 in 40
    assert chance_of_rejecting(8, 50, 0.05, 39) == pytest.approx((rejected >= 8).mean(), rel=0.15)
    ranks = (new[:, :, None] > held_out[:, None]).mean((1, 2))
    assert chance_of_rank(0.6, 50, 39) == pytest.approx((ranks > 0.6).mean(), rel=0.15)


def test_ordinary_and_lopsided_batches_seldom_raise_an_alarm_and_changed_ones_nearly_always():
    alarms = []
    for seed in range(40):
        model = EmbeddingClassifier(head="prototype").fit(*clusters([10] * 3, seed=seed))
        batches = [([17, 17, 16], 0.5), ([50], 0.5), ([40, 5, 5], 0.5), ([17, 17, 16], 0.7), ([50], 0.7)]
        alarms.append(
            [model.check(clusters(sizes, noise=noise, seed=99 + seed)[0]).drifted for sizes, noise in batches]
        )
    shares = np.mean(alarms, axis=0)
    assert shares[:3].max() <= 0.05
    assert shares[3:].min() >= 0.9


def test_the_reason_tells_a_new_kind_from_a_change_of_all_images(classifier):
    mixed = classifier.check(clusters([20] * 4 + [40], seed=1)[0])
    assert (mixed.drifted, "something new" in mixed.reason) == (True, True)
    assert (mixed.images, mixed.unknown_share) == (120, pytest.approx(1 / 3, abs=0.06))
    noisy = classifier.check(clusters([30] * 4, noise=0.62, seed=1)[0])
    assert (noisy.drifted, "less familiar too" in noisy.reason) == (True, True)


def test_images_that_all_look_less_familiar_have_drifted_even_if_none_is_rejected():
    model = EmbeddingClassifier(head="prototype").fit(*clusters([12] * 4))
    limit, model.threshold_ = model.threshold_, 1e9
    found = model.check(clusters([12] * 4, noise=1, seed=1)[0])
    assert (limit < 1e9, found.drifted, found.unknown_share) == (True, True, 0)


def test_a_few_images_and_unreadable_ones_prove_nothing_but_those_out_of_scale_do(classifier):
    scoreless = {"closest": None, "unknown_score": None}
    few = rows(classifier, clusters([0, 0, 0, 0, 9])[0]) + [scoreless | {"status": "error"}] * 50
    assert vars(check_drift(classifier._fitted, few)).items() >= {"drifted": False, "images": 9}.items()
    assert check_drift(classifier._fitted, [scoreless | {"status": "unknown"}] * 20).drifted


@pytest.mark.parametrize("kind", [DriftCheck, RecentDrift])
def test_one_image_sent_again_and_again_is_drift_only_if_it_is_rejected(classifier, kind):
    answers = sorted(rows(classifier, clusters([50] * 4, seed=1)[0]), key=lambda row: row["unknown_score"])
    accepted = [row for row in answers if row["status"] == "known"]
    for row, drifted in [(accepted[-1], False), (answers[-1], True)]:
        check = kind(classifier._fitted)
        list(check.watching([row] * 300))
        assert check.result().drifted == drifted


def test_a_model_of_one_example_a_class_notices_a_gross_change():
    model = EmbeddingClassifier(head="prototype").fit(*clusters([1] * 4, noise=0.2))
    assert not model.check(clusters([12] * 4, noise=0.2, seed=1)[0]).drifted
    assert model.check(clusters([0] * 4 + [25, 25], seed=1)[0]).drifted


def test_a_stream_raises_the_alarm_once_and_lowers_it_when_the_images_are_ordinary_again(classifier):
    ordinary, changed = (
        rows(classifier, clusters([n] * 4, noise=noise, seed=1)[0]) for n, noise in [(1250, 0.5), (100, 0.7)]
    )
    stream, states = RecentDrift(classifier._fitted), []
    for row in ordinary + changed + ordinary[:200]:
        stream.add(row)
        states.append(stream.drifted)
    raised, lowered = np.flatnonzero(np.diff(states))
    assert 5000 < raised < 5100
    assert 5400 < lowered <= 5500


@pytest.mark.parametrize("kind", [DriftCheck, RecentDrift])
def test_memory_does_not_grow_with_the_images(classifier, kind):
    check, some = kind(classifier._fitted), rows(classifier, clusters([25] * 4, seed=1)[0])
    tracemalloc.start()
    for number, row in enumerate(some * 100):
        check.add(row | {"unknown_score": row["unknown_score"] + number * 1e-9})
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 30_000


def test_predict_ends_with_the_drift_and_the_command_that_mends_it(patterns, tiny_encoder, run, tmp_path):
    file, kinds = tmp_path / "m.handful", {"ant": 0, "bee": 1, "cat": 2}
    model = ImageClassifier(encoder=tiny_encoder, head="prototype", groups="none").fit(patterns)
    model.save(file)
    usual = write_patterns(tmp_path / "usual", kinds, range(100, 110))
    assert (run("predict", file, usual).err.count("handful add"), model.check(usual).drifted) == (0, False)
    (tmp_path / "dark").mkdir()
    for number in range(30):
        ImageEnhance.Brightness(pattern(number % 3, number)).enhance(0.3).save(tmp_path / "dark" / f"{number}.png")
    found = model.check(tmp_path / "dark")
    *_, reason, advice = run("predict", file, tmp_path / "dark").err.splitlines()
    assert (found.drifted, reason, advice.endswith(f"handful add {file} FOLDER")) == (True, found.reason, True)
