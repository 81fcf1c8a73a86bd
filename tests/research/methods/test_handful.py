"""The `handful` method, its pre-training and its backbone."""

import numpy as np
import onnxruntime
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from handful.errors import InputError
from handful.research.backbones import ImageSettings
from handful.research.backbones.conv4 import Conv4, CovarianceConv4, approximate_root
from handful.research.methods import Step
from handful.research.methods.handful import TrainingClasses
from handful.research.modules import onnx_graph


@given(st.integers(0, 1000), st.integers(2, 6))
def test_the_iteration_tends_to_the_square_root(seed, size):
    factor = np.random.default_rng(seed).normal(size=(size, 2 * size))
    matrix = factor @ factor.T
    expected = scipy.linalg.sqrtm(matrix / np.linalg.norm(matrix))
    np.testing.assert_allclose(approximate_root(torch.from_numpy(matrix), steps=25), expected, atol=1e-6)


def test_covariance_pooling_takes_a_conv4s_weights_and_ignores_places():
    torch.manual_seed(0)
    backbone = CovarianceConv4(ImageSettings(size=32)).eval()
    backbone.load_state_dict(Conv4(ImageSettings(size=84)).state_dict())
    assert [backbone(torch.rand(2, 3, side, side)).shape for side in (24, 48)] == [(2, 2080)] * 2
    images = torch.rand(1, 3, 24, 24)
    torch.testing.assert_close(backbone(images.flip(-1)), backbone(images))
    maps = torch.rand(1, 64, 3, 3)
    torch.testing.assert_close(backbone.pool(maps.flip(2).mT), backbone.pool(maps))
    assert not backbone.pool(torch.zeros_like(maps)).any()


@pytest.mark.slow
def test_covariance_pooling_is_exported():
    backbone, images = CovarianceConv4(ImageSettings()).eval(), torch.rand(3, 3, 32, 32)
    session = onnxruntime.InferenceSession(onnx_graph(backbone, images, free_axes=1))
    (found,) = session.run(None, {"input": images[:2].numpy()})
    np.testing.assert_allclose(found, backbone(images[:2]).detach(), atol=1e-5)


def test_each_image_is_classified_by_the_centroids_of_the_other_turns(build, episode):
    members = torch.randn(3, 4, 8, generator=torch.Generator().manual_seed(0)).double()
    units, losses = normalize(members, dim=-1), []
    for label, turn in np.ndindex(3, 4):
        centroids = normalize(units[:, [other for other in range(4) if other != turn]].mean(1), dim=-1)
        losses.append(-(5 * centroids @ units[label, turn]).log_softmax(0)[label].item())
    batch = episode(members[:, :2], members[:, 2:].flatten(0, 1), [0, 0, 1, 1, 2, 2])
    found = build("centroids", sharpness=5).episode_loss(batch, Step())["queries"]
    assert found.item() == pytest.approx(np.mean(losses), rel=1e-5)


def test_the_space_shrinks_the_direction_in_which_a_class_varies():
    """Two classes differ in y, and each varies in z alone. So z is the knee, and is divided by the root of 2."""
    features = torch.tensor([[2.0, y, z] for y in (1, -1) for z in (2, -2)])  # each of length 3
    classes = TrainingClasses(width=3, classes=2, directions=2)
    classes.fit(features, torch.tensor([0, 0, 1, 1]), knee=1)
    torch.testing.assert_close(classes(features[0]), normalize(torch.tensor([0, 1, 2 / 2**0.5]), dim=0))
    torch.testing.assert_close(classes.centroids, torch.tensor([[0.0, 1, 0], [0, -1, 0]]))


@pytest.fixture
def handful(build):
    method = build("handful").float()
    method.begin(lambda _: (torch.rand(30, 64), torch.arange(30) % 3))
    return method


def test_training_does_not_see_an_episodes_own_classes_in_the_cohort(handful, episode):
    batch = episode(torch.rand(2, 3, 64), torch.rand(3, 64), [0, 1, -1])
    batch.query_classes[0, 2] = 1  # so that only class 2 is left for the cohort
    losses = [handful.episode_loss(batch, Step())["queries"]]
    for label in (0, 2):
        handful.training_classes.centroids[label] = handful.training_classes(batch.queries[0, 0])
        losses.append(handful.episode_loss(batch, Step())["queries"])
    assert losses[0] == losses[1] != losses[2]


def test_the_order_of_supports_and_classes_changes_no_answer(handful):
    support, queries = torch.rand(1, 3, 4, 64), torch.rand(1, 5, 64)
    first, second = handful.predict(support, queries), handful.predict(support.flip(1, 2), queries)
    torch.testing.assert_close(second.logits.flip(-1), first.logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(second.unknown_scores["unknown"], first.unknown_scores["unknown"], atol=1e-3, rtol=0)


def test_every_array_is_made_on_the_methods_device(handful):
    support, queries = torch.rand(1, 2, 2, 64), torch.rand(1, 3, 64)
    expected = handful.predict(support, queries).logits
    with torch.device("meta"):  # as on a GPU, the default device is now not the method's
        assert torch.equal(handful.predict(support, queries).logits, expected)


def test_training_without_unknown_queries_names_the_cure(handful, episode):
    with pytest.raises(InputError, match="unknown_way"):
        handful.episode_loss(episode(torch.rand(2, 2, 64), torch.rand(2, 64), [0, 1]), Step())
