import numpy as np
import pytest

from handful import EmbeddingClassifier, HandfulError, compare
from handful.metrics.comparison import paired_interval
from tests.making import clusters


def test_the_interval_on_a_case_worked_by_hand():
    """8 wins and 2 losses of 50: squares of (10 - 50 × 0.12²) × 50/49 + 1 = 10.469, and t(49) = 2.0096."""
    ours, theirs = np.arange(50) < 8, np.arange(50) >= 48
    half = 2.0096 * np.sqrt(10.469) / 50
    assert paired_interval(ours, theirs, np.arange(50), 0.05) == pytest.approx((0.12 - half, 0.12 + half), abs=1e-4)


@pytest.mark.parametrize(("things", "shots"), [(20, 1), (200, 1), (30, 6)])
def test_equal_models_are_seldom_called_different(things, shots):
    generator, groups, different = np.random.default_rng(0), np.repeat(np.arange(things), shots), 0
    for _ in range(1000):
        ours, theirs = (generator.random((2, things)) < 0.8)[:, groups]
        low, high = paired_interval(ours, theirs, groups, 0.05)
        different += not low <= 0 <= high
    assert different <= 65


def test_a_better_model_is_found_with_the_images_on_which_they_differ():
    test = clusters([60] * 3, noise=2, seed=9)
    weak, strong = (EmbeddingClassifier().fit(*clusters([size] * 3, noise=2)) for size in (1, 20))
    result = compare({"old": weak, "new": strong}, test)
    (found,) = result.deciding
    assert (found.model, found.against, found.measure, found.total) == ("new", "old", "accuracy", 180)
    assert found.difference == pytest.approx(strong.score(*test) - weak.score(*test))
    assert found.low > 0
    labels = ([answer.label for answer in model.classify(test[0])] for model in (weak, strong))
    assert [row["path"] for row in result.images] == [
        f"#{i}" for i, (a, b) in enumerate(zip(*labels, strict=True)) if a != b
    ]


def test_a_model_with_one_more_class_is_judged_on_all_images():
    vectors, labels = clusters([10] * 3)
    models = [EmbeddingClassifier().fit(vectors[:size], labels[:size]) for size in (20, 30)]
    (found,) = compare(models, clusters([10] * 3, seed=1)).deciding
    assert (found.measure, found.total) == ("right_answers", 30)
    with pytest.raises(HandfulError, match="at least two"):
        compare(models[:1], (vectors, labels))
