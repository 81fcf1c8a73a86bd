"""MatchingNet, RelationNet, DKT and PEELER, each on a case worked by hand or by an independent route."""

import math

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct
from torch import nn

from handful.errors import InputError
from handful.research.backbones import ImageSettings
from handful.research.methods import Context, Step
from handful.research.methods.relationnet import RelationNet, RelationNetSettings
from handful.research.training.recipe_files import load_recipe


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def test_matchingnet_without_context_sums_attention_over_a_class(build):
    method = build("matchingnet", sharpness=math.log(4))
    for parameter in method.parameters():
        nn.init.zeros_(parameter)  # the LSTMs then add nothing
    axes = torch.eye(64).double()
    support = torch.stack([3 * axes[0], axes[1], -axes[0], axes[2]]).view(1, 2, 2, 64)  # cosines 1, 0, −1 and 0
    chances = method.predict(support, axes[None, :1]).logits.exp()
    assert chances.flatten().tolist() == pytest.approx([5 / 7, 2 / 7], abs=1e-5)


def test_matchingnets_query_reads_the_supports_once_for_each(build):
    method, memory, queries = build("matchingnet"), noise(2, 3, 64) / 4, noise(2, 5, 64)
    cell = {name: tensor.numpy() for name, tensor in method.query_context.state_dict().items()}
    rows, query = memory[1].numpy(), queries[1, 3].numpy()
    state, carried = query, 0
    for _ in range(3):
        read = np.exp(rows @ state) @ rows / np.exp(rows @ state).sum()
        gates = cell["weight_ih"] @ np.r_[query, read] + cell["weight_hh"] @ state + cell["bias_ih"] + cell["bias_hh"]
        admit, keep, _, emit = np.split(1 / (1 + np.exp(-gates)), 4)
        carried = keep * carried + admit * np.tanh(np.split(gates, 4)[2])
        state = query + emit * np.tanh(carried)
    np.testing.assert_allclose(method.embed_queries(queries, memory)[1, 3].detach(), state)
    changed = torch.cat([memory[:, :1], -memory[:, 1:2], memory[:, 2:]], 1)
    assert (method.embed_support(memory) - method.embed_support(changed)).abs().sum(-1).min() > 0  # both directions


def test_relationnet_scores_each_pair_of_joined_maps(build, episode):
    method, support, queries = build("relationnet"), noise(2, 2, 64, 4, 4), noise(3, 64, 4, 4)
    relation = method.relation
    kernel = torch.cat([relation.of_class.weight, relation.of_query.weight], 1)
    pairs = [torch.cat([(shots[0] + shots[1]) / 2, query]) for query in queries for shots in support]
    wanted = relation.rest(nn.functional.conv2d(torch.stack(pairs), kernel, padding=1)).view(3, 2)
    batch = episode(support, queries, [1, 0, -1])
    torch.testing.assert_close(method.predict(batch.support, batch.queries).logits[0], wanted)
    (a, b), (c, d), _ = wanted.sigmoid().tolist()
    loss = method.episode_loss(batch, Step())["queries"].item()
    assert loss == pytest.approx((a**2 + (1 - b) ** 2 + (1 - c) ** 2 + d**2) / 4)


def test_relationnet_keeps_large_maps_at_the_published_size():
    method = RelationNet(RelationNetSettings(), Context(images=ImageSettings(size=84)))
    assert method.encoder(torch.rand(1, 3, 84, 84)).shape == (1, 64, 21, 21)
    assert method.relation.rest[-3].in_features == 64 * 3 * 3


def test_dkt_is_scikit_learns_gaussian_process(build, episode):
    method, support, queries = build("dkt"), noise(2, 2, 64), noise(3, 64)
    means, scales = [0.3, -0.2], [0.5, 2.0]
    method.processes.means.data = torch.tensor(means).double()
    method.processes.raw_scales.data = torch.tensor(scales).double().expm1().log()
    rows = nn.functional.normalize(torch.cat([support.flatten(0, 1), queries])).numpy()
    batch, labels = episode(support, queries, [0, 1, -1]), np.array([0, 0, 1, 1, 0, 1])

    def fitted(label, count):
        kernel = ConstantKernel(scales[label], "fixed") * DotProduct(0, "fixed")
        targets = np.where(labels[:count] == label, 1, -1) - means[label]
        return GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(rows[:count], targets)

    wanted = np.stack([means[label] + fitted(label, 4).predict(rows[4:]) for label in range(2)], 1)
    np.testing.assert_allclose(method.predict(batch.support, batch.queries).logits[0].detach(), wanted, atol=1e-6)
    surprise = -sum(fitted(label, 6).log_marginal_likelihood_value_ for label in range(2)) / 12
    assert method.episode_loss(batch, Step())["evidence"].item() == pytest.approx(surprise - math.log(2 * math.pi) / 2)
    assert method.predict(noise(1, 3, 2, 64), batch.queries).logits.shape == (1, 3, 3)


@pytest.mark.parametrize(("progress", "base_weight"), [(0, 0.5), (0.2, 0.3), (0.5, 0.1), (0.7, 0)])
def test_peeler_scales_each_difference_and_spreads_the_unknown_queries(build, episode, progress, base_weight):
    def features(*rows):
        """A mean map and a scale map for each row, with two channels in use."""
        return nn.functional.pad(torch.tensor(rows).double(), (0, 62)).view(len(rows), 2, 64, 1, 1)

    method = build("peeler")
    method.episode_scale, method.class_scale = nn.Identity(), nn.Conv2d(128, 64, 1, bias=False).double()
    method.class_scale.weight.data = torch.eye(64).repeat(1, 2).double()[..., None, None]  # own plus the episode's
    for parameter in method.classifier.parameters():
        nn.init.zeros_(parameter)
    support = features([[0, 0], [2, 0]], [[1, 0], [0, 2]])[:, None]  # scales (3, 1) and (1, 3)
    batch = episode(support, features([[1, 4], [9, 9]], [[0, 0], [9, 9]]), [0, -1])
    assert method.predict(batch.support, batch.queries).logits.flatten().tolist() == [-5, -12, 0, -1]
    near = 1 / (1 + math.exp(-1))
    losses = {name: loss.item() for name, loss in method.episode_loss(batch, Step(progress=progress)).items()}
    assert losses == pytest.approx(
        {
            "queries": math.log(1 + math.exp(-7)),
            "classes": base_weight * math.log(3),
            "entropy": 0.5 * (near * math.log(near) + (1 - near) * math.log(1 - near)),
        }
    )


@pytest.mark.parametrize("name", ["maml", "peeler", "relationnet"])
def test_a_method_on_feature_maps_refuses_an_encoder_without_them(name):
    with pytest.raises(InputError, match="feature maps"):
        load_recipe(name, "smoke", {"images.size": 28}, backbone="dinov2-small")
