import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import EmbeddingClassifier
from handful.metrics.counts import posterior_in_batch
from tests.making import clusters


def test_the_piles_shares_are_recovered_from_calibrated_answers():
    """A sensor that is right 4 times in 5 says "first" for 0.9 × 0.8 + 0.1 × 0.2 = 74% of a pile of 90% firsts."""
    probabilities = np.repeat([[0.8, 0.2], [0.2, 0.8]], [7400, 2600], axis=0)
    assert posterior_in_batch(probabilities).mean(0) == pytest.approx([0.9, 0.1], abs=0.002)


def test_corrected_counts_beat_plain_ones_on_a_lopsided_pile():
    truth, plain, corrected, held = np.array([300, 30, 10]), 0, 0, []
    for seed in range(5):
        model = EmbeddingClassifier().fit(*clusters([10] * 3, noise=2.2, seed=seed))
        rows = model.count(clusters(truth, noise=2.2, seed=100 + seed)[0])[:3]
        plain += sum(abs(row["counted"] - size) for row, size in zip(rows, truth, strict=True))
        corrected += sum(abs(row["estimated"] - size) for row, size in zip(rows, truth, strict=True))
        held += [row["low"] <= size <= row["high"] for row, size in zip(rows, truth, strict=True)]
    assert corrected < 0.8 * plain
    assert np.mean(held) > 0.85


def test_strangers_are_counted_in_a_row_without_a_label():
    vectors, labels = clusters([60, 60, 40])
    known = (np.arange(160) % 60 < 20) & (labels < 2)
    *_, strangers = EmbeddingClassifier().fit(vectors[known], labels[known]).count(vectors[~known])
    assert strangers["label"] is None
    assert strangers["low"] <= 40 <= strangers["high"]
    assert strangers["estimated"] == pytest.approx(40, abs=6)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 30), st.sampled_from([0, 0.05, 0.5]))
def test_counts_add_up_and_lie_in_their_intervals(sizes, pile, rate):
    model = EmbeddingClassifier(head="prototype", false_reject_rate=rate).fit(*clusters(sizes, noise=1.5))
    rows = model.count(clusters([pile], noise=1.5, seed=1)[0])
    assert sum(row["counted"] for row in rows) == sum(row["estimated"] for row in rows) == pile
    assert all(0 <= row["low"] <= row["estimated"] <= row["high"] <= pile for row in rows)
