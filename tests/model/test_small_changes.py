"""A model keeps its held-out results, and an edit redoes only what it affects."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import EmbeddingClassifier, ImageClassifier, load
from handful.groups import comparisons
from handful.heads import HeldOut
from handful.heads.calibrated import subtasks
from handful.heads.calibrated.head import CalibratedHead
from handful.heads.threshold import least_rejecting_rate, threshold_for
from handful.metrics.estimate import estimate_accuracy
from handful.model.carrying import _regrouped
from handful.model.fitting import fit_table
from handful.model.model_file import load_model, save_model
from handful.model.table import objects
from tests.making import clusters, write_patterns

CLASSES, SIZE, NOISE = 20, 30, 1.2
# As docs/classify.md states them.
RATE_TOLERANCE, ESTIMATE_TOLERANCE = 0.02, 0.03


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The file of a model of 600 examples, and further vectors of its classes with their labels."""
    vectors, labels = clusters([SIZE + 100] * CLASSES, noise=NOISE)
    is_example, path = np.arange(len(labels)) % (SIZE + 100) < SIZE, tmp_path_factory.mktemp("large") / "m"
    EmbeddingClassifier().fit(vectors[is_example], labels[is_example]).save(path)
    order = np.random.default_rng(0).permutation(np.flatnonzero(~is_example))
    return path, vectors[order], labels[order]


@pytest.fixture
def calls(monkeypatch):
    """The names of the default head's slow methods, as they are called."""
    names = []

    def noting(method):
        return lambda *arguments: names.append(method.__name__) or method(*arguments)

    for method in (CalibratedHead.fit, CalibratedHead.held_out):
        monkeypatch.setattr(CalibratedHead, method.__name__, noting(method))
    return names


def test_a_saved_model_estimates_and_counts_without_a_fit(tmp_path, calls):
    vectors, labels = clusters([8] * 3, noise=1)
    model = EmbeddingClassifier().fit(vectors, labels)
    model.save(tmp_path / "m")
    calls.clear()
    loaded = load(tmp_path / "m")
    assert loaded.summary() == model.summary()
    assert loaded.count(vectors) == model.count(vectors)
    assert calls == []


def test_the_commands_save_what_they_have_tested(run, patterns, tiny_encoder, tmp_path, calls):
    file = tmp_path / "m.handful"
    write_patterns(tmp_path / "more", {"new": 4}, [50, 51])
    edits = ["fit", patterns, "-o", file, "--encoder", tiny_encoder], ["add", file, tmp_path / "more"]
    for edit in (*edits, ["remove", file, next((tmp_path / "more").rglob("*.png"))]):
        run(*edit)
        calls.clear()
        assert "estimated" in run("predict", file, patterns, "--counts").out
        assert calls == []


@pytest.mark.parametrize("with_unlabelled", [False, True])
def test_the_kept_answers_serve_another_rate(tmp_path, with_unlabelled):
    vectors, labels = clusters([40] * 4, noise=1)
    known = np.arange(160) % 40 < 12
    unlabelled = vectors[~known] if with_unlabelled else None
    model = EmbeddingClassifier().fit(vectors[known], labels[known], unlabelled=unlabelled)._model
    model = fit_table(replace(model.table, sites=objects("01" * 24)), model.pipeline)
    save_model(model.task.tested(model), tmp_path / "m")
    before, fresh = estimate_accuracy(model), estimate_accuracy(model.with_rate(0.4))
    after = estimate_accuracy(load_model(tmp_path / "m").with_rate(0.4))
    assert bool(model.pipeline.head.unlabelled) == with_unlabelled
    assert (after.unknowns_caught, after.by_site) == (fresh.unknowns_caught, fresh.by_site)
    assert after.unknowns_caught > before.unknowns_caught
    assert after.by_site["0"].rejected > before.by_site["0"].rejected


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([0.25, 0.5, 1])), max_size=30), st.integers(0, 99))
def test_a_score_is_rejected_exactly_from_its_least_rate(tests, percent):
    scores, weights = np.array(tests, float).reshape(-1, 2).T
    held_out, asked, rate = HeldOut(scores, weights), np.arange(-1, 11, 0.5), percent / 100
    rejected = asked > threshold_for(held_out, rate, 4).value
    assert (least_rejecting_rate(held_out, asked, 4) <= rate).tolist() == rejected.tolist()


def test_the_largest_change_that_is_carried_over_gives_a_fresh_fit_within_the_tolerance(large, calls):
    path, vectors, labels = large
    model = load(path)
    model.add(vectors[:4], labels[:4])
    model.remove([0, 45])
    estimate = model.estimate()
    assert calls == ["fit", "fit"]

    table = model._model.table
    fresh = EmbeddingClassifier().fit(table.embeddings, table.labels)
    assert model.audit_.verdict.tolist() == fresh.audit_.verdict.tolist()
    np.testing.assert_array_equal(model.predict_proba(vectors), fresh.predict_proba(vectors))
    np.testing.assert_array_equal(model.unknown_score(vectors), fresh.unknown_score(vectors))
    assert model.is_unknown(vectors).mean() == pytest.approx(fresh.is_unknown(vectors).mean(), abs=RATE_TOLERANCE)
    assert 0.5 < estimate.accuracy < 0.97
    assert estimate.accuracy == pytest.approx(fresh.estimate().accuracy, abs=ESTIMATE_TOLERANCE)
    assert estimate.groups == CLASSES * SIZE - 2


def test_small_changes_add_up_across_files_until_all_is_tested_again(large, tmp_path, calls):
    path, vectors, labels = large
    model = load(path)
    model.add(vectors[:5], labels[:5])
    model.save(tmp_path / "m")
    assert "held_out" not in calls
    model = load(tmp_path / "m")
    model.add(vectors[5:7], labels[5:7])
    assert "held_out" in calls
    assert model._model.held_out_answers is None
    assert not any(model._model.provenance.edited)


def test_a_relabelled_example_is_tested_against_its_new_label(large):
    model = load(large[0])._model
    answers = model.held_out_answers.log_probabilities.argmax(1)
    row = np.flatnonzero(answers != model.table.labels)[0]
    labels = model.table.labels.copy()
    labels[row] = answers[row]
    order = np.random.default_rng(0).permutation(len(labels))
    mended = fit_table(replace(model.table, labels=labels)[order], model.pipeline, earlier=model)
    assert estimate_accuracy(mended).agreement == pytest.approx(estimate_accuracy(model).agreement + 1 / len(labels))


@pytest.mark.parametrize("change", ["a new class", "much of one class", "another release", "an older file"])
def test_what_the_earlier_tests_cannot_speak_for_is_tested_afresh(large, change):
    path, vectors, labels = large
    model = load(path)._model
    new = replace(model.table[[0, 1]], embeddings=vectors[labels == 0][:2])
    if change == "a new class":
        new = replace(new, labels=np.full(2, CLASSES))
    elif change == "much of one class":
        model = fit_table(model.table[np.arange(SIZE - 5, CLASSES * SIZE)], model.pipeline)
    else:
        told = {"version": "0.0.1"} if change == "another release" else {"edited": None}
        model = replace(model, provenance=replace(model.provenance, **told))
    assert fit_table(model.table + new, model.pipeline, earlier=model).held_out is not model.held_out


def test_of_many_classes_only_those_near_an_edit_are_audited_again(tmp_path, monkeypatch):
    vectors, labels = clusters([4] * 70, noise=0.8)
    vectors[:, 0] += 6 * (np.digitize(labels, [23, 46]) - 1)  # The classes form three families, as real ones do.
    EmbeddingClassifier().fit(vectors[1:], labels[1:]).save(tmp_path / "m")
    audited, audit = [], subtasks.audit_whole
    monkeypatch.setattr(subtasks, "audit_whole", lambda *inputs: audited.append(len(inputs[1])) or audit(*inputs))
    fresh = EmbeddingClassifier().fit(vectors, labels)
    assert len(audited) == 3
    model = load(tmp_path / "m")
    model.add(vectors[:1], labels[:1])
    assert len(audited) == 4
    np.testing.assert_array_equal(np.roll(model.audit_.suspicion, 1), fresh.audit_.suspicion)


def test_examples_count_as_regrouped_if_they_gain_or_lose_another():
    assert _regrouped(np.array([0, 0, 1, 2, 3, 3, 4]), np.array([7, 7, 5, 5, 1, 2, 0])) == 4


def test_adding_an_image_compares_no_pair_again_even_without_the_cache(
    demo_folder, tiny_encoder, tmp_path, monkeypatch
):
    compared, match = [], comparisons.match
    monkeypatch.setattr(comparisons, "match", lambda *pair: compared.append(frozenset(pair)) or match(*pair))
    *images, last = sorted((demo_folder / "examples").glob("*/*"))

    def fitted(images):
        return ImageClassifier(encoder=tiny_encoder).fit(images, [image.parent.name for image in images])

    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "first"))
    fitted(images).save(tmp_path / "m")
    first = set(compared)
    compared.clear()
    fitted(images)
    assert len(first) > len(images)
    assert not compared

    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "second"))
    model = load(tmp_path / "m")
    model.add([last], [last.parent.name])
    assert compared
    assert not first & set(compared)
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "third"))
    assert model._model.table.comparisons.tolist() == fitted([*images, last])._model.table.comparisons.tolist()
