"""The methods that need no training, against cases worked out by hand, plain loops, and easyfsl's predictions."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.optimize import brentq
from scipy.spatial.distance import cosine
from scipy.special import expit, softmax

from handful.errors import InputError
from handful.research.episodes import Episodes, Task
from handful.research.recipe import Recipe
from handful.research.runs import build_method
from handful.research.scoring import answer


def method(name, task=None, **settings):
    return build_method(Recipe(name="test", method=name, settings=settings, task=task or Task()), 1).eval()


def predict(method, support, queries):
    """For one episode."""
    return method.predict(*(torch.tensor(np.array([each]), dtype=torch.float32) for each in (support, queries)))


def distances(queries, prototypes):
    return np.array([[np.sum((query - prototype) ** 2) for prototype in prototypes] for query in queries])


@pytest.fixture
def episode():
    """Three classes of five, and seven queries."""
    random = np.random.default_rng(0)
    return random.normal(size=(3, 1, 4)) + 0.7 * random.normal(size=(3, 5, 4)), random.normal(size=(7, 4))


def test_rnnp_is_soft_k_means_on_the_supports_and_their_blends(episode):
    support, queries = episode
    points = [*support.reshape(-1, 4)]
    points += [0.9 * own[i] + 0.1 * own[j] for own in support for i in range(5) for j in range(5) if i != j]
    prototypes = support.mean(1)
    for _ in range(2):
        shares = softmax(-distances(points, prototypes) / 2, axis=1)
        prototypes = [np.average(points, axis=0, weights=shares[:, label]) for label in range(3)]
    found = predict(method("rnnp", temperature=2), support, queries).logits[0]
    np.testing.assert_allclose(found, -distances(queries, prototypes) / 2, rtol=1e-4, atol=1e-5)


def test_rnnp_gives_a_mislabelled_support_to_its_class_and_survives_an_empty_cluster():
    swapped = [[[0], [0], [30]], [[30], [30], [30]]]  # the first mean is 10
    assert predict(method("rnnp", hybrids=0), swapped, [[0]]).logits[0, 0].tolist() == pytest.approx([0, -900])
    deserted = [[[-90], [90]], [[-90], [-90]], [[90], [90]]]
    assert predict(method("rnnp", hybrids=0), deserted, [[0]]).logits.isfinite().all()


def test_nndr_divides_the_nearest_distance_by_the_second():
    support = [[[0, 1], [0, -1]], [[4, 0], [4, 0]], [[0, 50], [0, 50]]]
    ratios = predict(method("nndr"), support, [[1, 0], [2, 7], [4, 3], [4, 0]]).unknown_scores["ratio"]
    assert ratios[0].tolist() == pytest.approx([1 / 3, 1, 3 / 5, 0], abs=1e-5)
    with pytest.raises(InputError, match="way of 2"):
        predict(method("nndr"), support[:1], [[1, 0]])


def test_the_median_prototype_follows_weiszfeld_and_ends_at_the_median():
    support = [[[0], [0], [3]]]  # from the mean, 1, the squared distances are 1, 1 and 4
    one_step = 3 / math.sqrt(4.25) / (2 / math.sqrt(1.25) + 1 / math.sqrt(4.25))
    assert predict(method("median-prototype", iterations=1), support, [[0]]).logits == pytest.approx(-(one_step**2))
    converged = method("median-prototype", iterations=100, smoothing=1e-6)
    assert predict(converged, [[[0], [1], [2], [9], [40]]], [[0]]).logits == pytest.approx(-4, abs=0.02)


@pytest.mark.parametrize(
    ("similarity", "alike", "odd"),
    [("cosine", 1 / 2, 0), ("euclidean", -25 / 2, -25), ("absolute", -7 / 2, -7)],
)
def test_a_support_weighs_by_its_mean_similarity_to_its_classmates(similarity, alike, odd):
    weighted = method("weighted-prototype", similarity=similarity, weight_temperature=5)
    share = 1 / (1 + 2 * math.exp((alike - odd) / 5))
    found = predict(weighted, [[[3, 0], [0, 4], [3, 0]]], [[3, 0]]).logits
    assert found == pytest.approx(-((5 * share) ** 2), rel=1e-4)
    assert predict(weighted, [[[3, 0]]], [[0, 4]]).logits == pytest.approx(-25)


def test_simpleshot_centres_normalises_and_scores_by_the_nearest_supports():
    simple = method("simpleshot", neighbours=2)
    simple.centre = torch.tensor([1.0, 1.0])
    support = [[[9, 1], [1, 3]], [[0, 1], [1, -5]]]  # east and north; west and south
    found = predict(simple, support, [[4, 1]])  # east
    assert found.logits[0, 0].tolist() == pytest.approx([10 / math.sqrt(2), -10 / math.sqrt(2)])
    assert found.unknown_scores["k-nn"] == pytest.approx((0 + math.sqrt(2)) / 2)
    assert predict(simple, [[[9, 1]], [[0, 1]]], [[4, 1]]).unknown_scores["k-nn"] == pytest.approx(0)


def test_oslo_alternates_inlierness_assignments_and_prototypes(episode):
    support, queries = episode
    centre = np.concatenate([*support, queries]).mean(0)
    x, q = ((each - centre) / np.linalg.norm(each - centre, axis=-1, keepdims=True) for each in episode)
    means, z = x.mean(1), np.full((7, 3), 1 / 3)
    for _ in range(2):
        likeness = np.array([[1 - cosine(query, mean) for mean in means] for query in q])
        xi = expit((z * likeness).sum(1) / 0.05)
        z = softmax(xi[:, None] * likeness / 0.1, axis=1)
        means = [(x[n].sum(0) + sum(xi[j] * z[j, n] * q[j] for j in range(7))) / (5 + xi @ z[:, n]) for n in range(3)]
    found = predict(method("oslo"), support, queries)
    expected = [[10 * (1 - cosine(query, mean)) for mean in means] for query in q]
    np.testing.assert_allclose(found.logits[0], expected, atol=1e-3)
    np.testing.assert_allclose(found.unknown_scores["outlierness"][0].sigmoid(), 1 - xi, atol=1e-4)


def test_openmax_moves_a_share_of_each_logit_to_the_unknown_class():
    openmax = method("openmax", Task(way=3, shot=1))
    logits = np.array([-1.0, -4, -16])  # of a query at 1, among prototypes at 0, 3 and 5
    openmax.means[:] = torch.from_numpy(2 * logits)  # no angle, so the distance is |logits| / 200
    openmax.shapes[:], openmax.scales[:] = 2, math.sqrt(273) / 200
    found = predict(openmax, [[[0]], [[3]], [[5]]], [[1]])
    taken = np.array([15, 12 * 2 / 3, 0]) * (1 - 1 / math.e)
    revised = np.array([15, 12, 0]) - taken
    np.testing.assert_allclose(found.logits[0, 0], revised, rtol=1e-5)
    assert found.unknown_scores["openmax"].sigmoid() == pytest.approx(softmax([*revised, taken.sum()])[-1])
    with pytest.raises(InputError, match=r"task\.way=2"):
        predict(openmax, [[[0]], [[3]]], [[1]])


def test_openmax_fits_its_weibulls_to_the_tails_of_correct_answers():
    random, openmax = np.random.default_rng(0), method("openmax", Task(way=2, shot=2), tail=6)
    support, labels = np.array([[[0.0], [1]], [[3], [4]]]), np.repeat([0, 1], 40)
    queries = (3.5 * labels + random.normal(size=80))[:, None]
    tensors = [torch.tensor(np.array([each]), dtype=torch.float32) for each in (support, queries)]
    openmax.finish(lambda _: Episodes(*tensors, torch.from_numpy(labels)[None], torch.empty(0), torch.empty(0)))
    for shot in (1, 2):
        logits = -distances(queries, support[:, :shot].mean(1))
        correct = logits[(labels == 1) & (logits.argmax(1) == 1)]
        mean = correct.mean(0)
        tail = np.sort([np.linalg.norm(each - mean) / 200 + cosine(each, mean) for each in correct])[-6:]
        shape = brentq(lambda k, x=tail: np.average(np.log(x), weights=x**k) - 1 / k - np.log(x).mean(), 0.1, 50)
        assert len(correct) < 40 and openmax.means[shot - 1, 1].tolist() == pytest.approx(mean, rel=1e-4)
        assert openmax.shapes[shot - 1, 1] == pytest.approx(shape, rel=0.01)
        assert openmax.scales[shot - 1, 1] == pytest.approx(np.mean(tail**shape) ** (1 / shape), rel=0.01)


@pytest.mark.parametrize("shot", [1, 5])
@pytest.mark.parametrize("name", ["protonet", "simpleshot"])
def test_protonet_and_simpleshot_give_easyfsls_predictions(name, shot):
    """benchmarks/papers/easyfsl_scoring.py stored them, from easyfsl 1.5.0."""
    stored, ours = load_file(Path(__file__).parents[1] / "fixtures" / "easyfsl.safetensors"), method(name)
    if name == "simpleshot":
        ours.centre = stored["centre"]
    support, queries = stored[f"support/{shot}"].long(), stored[f"queries/{shot}"].long()
    answers = answer(ours, Episodes(support, queries, queries, support, queries), stored["features"].float())
    assert np.array_equal(answers.predicted, stored[f"{name}/{shot}"])
    assert not torch.equal(stored[f"protonet/{shot}"], stored[f"simpleshot/{shot}"])
