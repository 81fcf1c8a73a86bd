import numpy as np
import pytest

from handful import EmbeddingClassifier
from handful.heads.copies import copy_groups
from tests.making import clusters


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_count_once(jitter):
    vectors, labels = clusters([6, 6, 6])
    labels[0] = 1
    copies = vectors[[0, 0, 0, 0, 7]] + jitter * np.random.default_rng(0).standard_normal((5, 32), np.float32)
    plain = EmbeddingClassifier().fit(vectors, labels)
    copied = EmbeddingClassifier().fit(np.r_[vectors, copies], np.r_[labels, [1] * 5])
    assert copied.audit_.verdict[[0, 7, 18, 21, 22]].tolist() == [
        "mislabelled",
        "ok",
        *["mislabelled"] * 2,
        "duplicate",
    ]
    assert copied.threshold_ == pytest.approx(plain.threshold_, abs=1e-5 + 5 * jitter)
    np.testing.assert_allclose(copied.predict_proba(vectors), plain.predict_proba(vectors), atol=1e-5 + jitter)


def test_a_copy_in_the_wrong_class_is_the_suspect():
    vectors, labels = clusters([6, 6])
    audit = EmbeddingClassifier().fit(np.r_[vectors, vectors[:1]], np.r_[labels, 1]).audit_
    assert audit.verdict[[0, 12]].tolist() == ["ok", "mislabelled"]
    assert np.flatnonzero(audit.conflict).tolist() == [0, 12]


def test_a_conflict_that_cannot_be_settled_is_reported_on_both_sides():
    audit = EmbeddingClassifier().fit(np.ones((2, 32)), ["a", "b"]).audit_
    assert audit.verdict.tolist() == ["duplicate", "duplicate"]
    assert audit.copy_of.tolist() == [1, 0]


def test_three_conflicting_copies_are_not_corrected_to_one_another():
    audit = EmbeddingClassifier().fit(np.ones((3, 32)), ["a", "b", "c"]).audit_
    assert audit.verdict.tolist() == ["duplicate"] * 3


def test_frames_that_are_all_alike_are_not_copies():
    vectors, labels = clusters([10, 10], noise=0.02)
    assert len(set(copy_groups(vectors, labels))) == 20


def test_a_slow_video_does_not_become_one_example():
    angles = np.linspace(0, np.pi / 2, 200)
    frames = np.c_[np.cos(angles), np.sin(angles), np.zeros((200, 30))].astype(np.float32)
    assert len(set(copy_groups(frames, np.zeros(200, int)))) > 5
