"""Each formula against a case worked out by hand or by an independent, plain implementation."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import f1_score, roc_auc_score
from torch import nn

from handful.research.augmentation import Augmentation
from handful.research.backbones import BACKBONES, ImageSettings
from handful.research.backbones.resnet import DropBlock
from handful.research.benchmark.results import mean_and_interval
from handful.research.episodes import Episodes
from handful.research.methods import Step
from handful.research.methods.ideal import cluster_weights, inter_class_loss, intra_class_loss
from handful.research.methods.set_transforms import LayerTaskNorm, SetAttention, SetTransform, TaskNorm
from handful.research.methods.supervised import CosineClassifier
from handful.research.recipe import Recipe, Stage
from handful.research.runs import build_method
from handful.research.scoring import Answers
from handful.research.training.optimisation import rate_factor

STILL = {"smallest_area": 1, "aspect": 1, "flip": False, "brightness": 0, "contrast": 0, "saturation": 0}


def method(name, **settings):
    torch.manual_seed(0)
    return build_method(Recipe(name="test", method=name, settings=settings), 4).eval().requires_grad_(False)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def cosine(first, second):
    return float(first @ second / (first.norm() * second.norm()))


def shaken(module):
    torch.manual_seed(0)
    for parameter in module.requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    return module.eval()


def test_protonet_logits():
    support, query = torch.tensor([[[[0.0, 0], [2, 0]], [[0, 2], [0, 4]]]]), torch.tensor([[[1.0, 1]]])
    assert method("protonet", temperature=2).predict(support, query).logits.tolist() == [[[-0.5, -2.5]]]


def test_the_cosine_classifier_scales_by_two_and_a_learned_length():
    classifier = CosineClassifier(2, 2)
    classifier.load_state_dict({"directions": torch.tensor([[5.0, 0], [0, -1]]), "lengths": torch.tensor([1.0, 3])})
    assert classifier(torch.tensor([[3.0, 4]]))[0].tolist() == pytest.approx([1.2, -4.8])


@given(st.integers(0, 1000))
def test_inter_class_weights_come_from_scikit_learns_clusters(seed):
    support = noise(1, 4, 5, 6, seed=seed) + 1.5 * noise(1, 4, 1, 6, seed=seed + 1)
    support[0, :, 0] = support[0, :, 0].roll(1, 0)
    points = support[0].flatten(0, 1)
    centres = torch.from_numpy(KMeans(4, init=support[0].mean(1), n_init=1, tol=0).fit(points).cluster_centers_).float()
    expected = torch.tensor([[cosine(centre, point) / 0.1 for point in points] for centre in centres]).softmax(1)
    torch.testing.assert_close(cluster_weights(support, 0.1)[0], expected, atol=1e-4, rtol=0)


def test_an_empty_cluster_keeps_its_centre():
    support = torch.tensor([[[[9.0, 1], [9, 1]], [[-9, 1], [-9, 1]], [[8, 1], [-8, 1]]]])  # the third mean is (0, 1)
    expected = torch.tensor([82**-0.5] * 4 + [65**-0.5] * 2).softmax(0)
    torch.testing.assert_close(cluster_weights(support, 1)[0, 2], expected)


@pytest.mark.parametrize(
    ("variant", "alpha", "beta", "spaces"),
    [
        ("", 0.9, 0.1, [0, 1]),
        ("/no-intra-calibration", 0, 0.1, [0, 1]),
        ("/no-inter-calibration", 0.9, 0, [0, 1]),
        ("/no-contrastive-score", 0.9, 0.1, [1]),
        ("/no-meta-score", 0.9, 0.1, [0]),
        ("/uniform-weights", 0.9, 0, [0, 1]),
        ("/euclidean", 0.9, 0.1, [0, 1]),
    ],
)
def test_ideal_and_its_ablations_against_plain_loops(variant, alpha, beta, spaces):
    ideal, support, query = method(f"ideal-b{variant}"), noise(3, 5, 2, 8), noise(2, 8, seed=1)
    inter, expected = cluster_weights(support[None, :, :, 1], 0.1)[0], []
    for label, members in enumerate(support):
        similarities = torch.tensor([[cosine(one[0], other[0]) for other in members] for one in members])
        intra = [0.2] * 5 if "uniform" in variant else ideal.weight_network(similarities[None])[0]
        prototype = alpha * sum(share * member for share, member in zip(intra, members, strict=True))
        prototype += beta * sum(share * each for share, each in zip(inter[label], support.flatten(0, 1), strict=True))
        if "euclidean" in variant:
            expected.append(-sum(math.dist(query[space], prototype[space]) for space in spaces) / 2 / 0.1)
        else:
            expected.append(sum(cosine(query[space], prototype[space]) for space in spaces) / 0.1)
    assert ideal.predict(support[None], query[None, None]).logits.flatten().tolist() == pytest.approx(
        expected, abs=1e-4
    )


def test_ideals_noise_losses():
    weights, noisy = torch.tensor([[[0.5, 0.25, 0.25], [0.8, 0.1, 0.1]]]), torch.tensor([[[1, 1, 0], [0, 0, 0]]]) > 0
    assert intra_class_loss(weights, noisy) == pytest.approx(-(math.log(0.5) + math.log(0.75)) / 2)
    # Pairs: the two of class 0 have cosine 0.6; the two outsiders, 1; across, 0, 0, 0.8 and 0.8.
    features, truth = torch.tensor([[[1.0, 0], [3, 4], [0, 1], [0, 2]]]), torch.tensor([[0, 0, -1, -1]])
    assert inter_class_loss(features, truth) == pytest.approx(-2 * (0.6 - 1 - 1.6) / 16)


def test_conditional_simsiam_stops_the_gradient_at_its_teacher():
    simsiam = method("conditional-simsiam", projection_width=8, prediction_width=4, views=STILL).requires_grad_()
    simsiam.teacher.load_state_dict(simsiam.encoder.state_dict())
    images = noise(3, 3, 32, 32).sigmoid()
    losses = simsiam.image_loss(images, None, Step())
    projected = simsiam.projector(simsiam.encoder(images)).detach()
    expected = -np.mean([cosine(*pair) for pair in zip(simsiam.predictor(projected).detach(), projected, strict=True)])
    assert [loss.item() for loss in losses.values()] == pytest.approx([expected, -1], abs=1e-4)
    sum(losses.values()).backward()
    assert all(parameter.grad is None for parameter in simsiam.teacher.parameters())


def test_set_attention_against_torchs_own():
    transform, sets = shaken(SetAttention(6)), noise(2, 4, 6)
    attended = nn.functional.scaled_dot_product_attention(
        *(f(sets) for f in (transform.query, transform.key, transform.value))
    )
    torch.testing.assert_close(transform(sets), transform.norm(sets + transform.output(attended)))


def test_the_normalising_transforms_against_their_definitions():
    sets = noise(4, 6).numpy().astype(float)
    by_set, by_layer = ((sets.mean(axis, keepdims=True), sets.var(axis, keepdims=True)) for axis in (0, 1))
    task, mixed = shaken(TaskNorm(6)), shaken(LayerTaskNorm(6))
    share = torch.sigmoid(4 * task.slope + task.offset).item()
    mean = share * by_set[0] + (1 - share) * by_layer[0]
    variance = sum(w * (v + (m - mean) ** 2) for w, (m, v) in ((share, by_set), (1 - share, by_layer)))
    expected = (sets - mean) / np.sqrt(variance + 1e-5) * task.weight.numpy() + task.bias.numpy()
    np.testing.assert_allclose(task(noise(4, 6)), expected, atol=1e-5)
    share = mixed.decide(mixed.describe(noise(4, 6)).relu().amax(0)).sigmoid().item()
    blend = sum(w * (sets - m) / np.sqrt(v + 1e-5) for w, (m, v) in ((share, by_layer), (1 - share, by_set)))
    np.testing.assert_allclose(mixed(noise(4, 6)), blend * mixed.weight.numpy() + mixed.bias.numpy(), atol=1e-5)


@given(st.sampled_from([SetAttention, TaskNorm, LayerTaskNorm]), st.integers(1, 6), st.integers(0, 1000))
def test_transforms_commute_with_reordering_and_their_shortcuts_are_exact(kind, way, seed):
    transform, prototypes, queries = shaken(kind(8)), noise(2, way, 8, seed=seed), noise(2, 3, 8, seed=seed + 1)
    transform, prototypes, queries = transform.double(), prototypes.double(), queries.double()
    order = noise(way, seed=seed).argsort()
    torch.testing.assert_close(transform(prototypes[:, order]), transform(prototypes)[:, order])
    slots = torch.eye(way).double()[noise(2, 3, way, seed=seed).argmax(-1)]
    plain = SetTransform.replaced(transform, prototypes, queries, slots)
    torch.testing.assert_close(transform.replaced(prototypes, queries, slots), plain)


@pytest.mark.parametrize("name", ["snatcher-f", "snatcher-t", "snatcher-l", "snatcher-l/cosine", "snatcher-l/IN-only"])
def test_the_replacement_score_against_plain_loops(name):
    snatcher, support = shaken(method(name)), noise(4, 2, 256)
    prototypes = support.mean(1)
    queries, adapted = torch.cat([noise(3, 256, seed=1), prototypes]), snatcher.transform(prototypes)

    def distance(first, second):
        return 1 - cosine(first, second) if "cosine" in name else math.dist(first, second) ** 2 / 64

    expected = []
    for query in queries:
        changed = prototypes.clone()
        changed[(adapted - query).norm(dim=1).argmin()] = query
        expected.append(sum(map(distance, snatcher.transform(changed), adapted)))
    prediction = snatcher.predict(support[None], queries[None])
    assert prediction.unknown_scores["replacement"][0].tolist() == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert prediction.threshold.item() == pytest.approx(
        max(distance(row, adapted.mean(0)) for row in adapted), rel=1e-3
    )


def test_with_no_transform_the_score_is_the_distance_and_feats_loss_is_by_hand():
    snatcher = method("snatcher-f", temperature=2, contrastive_temperature=4, contrastive_weight=0.5)
    snatcher.transform = type("Still", (SetTransform,), {"forward": lambda self, sets: sets})()
    support, queries = torch.tensor([[[[0.0]], [[4.0]]]]), torch.tensor([[[2.0 - 1], [5.0]]])
    scores = snatcher.predict(support, queries).unknown_scores
    assert scores["replacement"].tolist() == scores["distance"].tolist() == [[0.5, 0.5]]
    labels = torch.tensor([[0, 1]])
    losses = snatcher.episode_loss(Episodes(support, queries, labels, labels[..., None], labels), Step())
    assert losses["queries"] == pytest.approx(np.log1p(np.exp([-8 / 2, -24 / 2])).mean(), rel=1e-4)
    # The centres are 0.5 and 4.5, so the images at 0, 1, 4 and 5 prefer their own by 20, 12, 12 and 20.
    assert losses["contrastive"] == pytest.approx(0.5 * np.log1p(np.exp([-20 / 4, -12 / 4])).mean(), rel=1e-4)


@given(st.lists(st.integers(0, 4), min_size=14, max_size=14))
def test_metrics_are_per_episode_and_match_scikit_learn(values):
    labels, scores = np.array([[0, 0, 1, 1, -1, -1, -1]] * 2), np.reshape(values, (2, 7))
    answers = Answers(labels, np.array([[0, 1, 1, 1, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0]]), {"own": scores})
    assert answers.accuracy().tolist() == [0.75, 0.25]
    assert answers.auroc() == pytest.approx([roc_auc_score(labels[0] < 0, row) for row in scores])
    found, rejected = answers.thresholded(np.array([1, 2])), scores > [[1], [2]]
    assert found["f1"] == pytest.approx([f1_score(labels[0] < 0, row) for row in rejected])
    assert found["thresholded_accuracy"] == pytest.approx((rejected == (labels < 0)).mean(1))


def test_the_interval_uses_the_population_deviation():
    assert mean_and_interval(np.array([1.0, 3, 1, 3])) == (2, 0.98)


def test_learning_rate_schedules():
    stepped, cycle = Stage(steps=1, milestones=(0.2, 0.6), decay=0.5), Stage(steps=1, schedule="one_cycle", warm_up=0.2)
    assert [rate_factor(stepped, at) for at in (0, 0.19, 0.2, 0.9)] == [1, 1, 0.5, 0.25]
    assert [rate_factor(cycle, at) for at in (0, 0.1, 0.2, 0.6, 1)] == pytest.approx([0.04, 0.52, 1, 0.5, 0])


def test_each_image_gets_its_own_view_and_no_augmentation_changes_nothing():
    images = noise(1, 3, 32, 32).sigmoid().expand(8, -1, -1, -1)
    torch.testing.assert_close(Augmentation(**STILL)(images, 32), images)
    for change in ({"smallest_area": 0.3}, {"brightness": 0.4}, {"contrast": 0.4}, {"hue": 0.1}, {"blur": True}):
        views = Augmentation(**STILL | change)(images, 24)
        assert views.shape == (8, 3, 24, 24) and len(views.flatten(1).unique(dim=0)) == 8
        assert views.min() >= 0 and views.max() <= 1 + 1e-6
    assert Augmentation(grey=1)(images, 32).std(1).max() < 1e-6


@pytest.mark.parametrize(
    ("name", "size", "width", "parameters"),
    [
        ("conv4", 32, 256, 112_832),
        ("conv4", 84, 1600, 112_832),
        ("conv4-pooled", 84, 64, 112_832),
        ("resnet12", 32, 640, 12_424_320),
        ("resnet18", 32, 512, 11_168_832),
    ],
)
def test_backbones_have_their_published_sizes(name, size, width, parameters):
    backbone = BACKBONES.get(name)(ImageSettings(size=size)).eval()
    assert backbone(torch.rand(1, 3, size, size)).shape == (1, width) == (1, backbone.width)
    assert sum(parameter.numel() for parameter in backbone.parameters()) == parameters


def test_dropblock_grows_to_a_tenth_in_whole_squares():
    torch.manual_seed(0)
    drop, maps = DropBlock(5), torch.ones(16, 64, 5, 5)
    assert (drop(maps) == 0).float().mean() < 0.005
    drop.passes += 40_000
    dropped = drop(maps)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.03) and dropped.mean() == pytest.approx(1)
    assert torch.equal(dropped.amin((2, 3)), dropped.amax((2, 3)))
