"""The baselines that refine ProtoNet, each on a case worked by hand or by an independent route."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from handful.errors import InputError
from handful.research.methods import Step
from handful.research.methods.masked_soft_kmeans import summary
from handful.research.methods.prwn import walk_losses


def points(*values):
    return torch.tensor(values, dtype=torch.float64)


class Fixed(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, _):
        return self.value


def test_the_masks_summary_is_scipys():
    values = np.array([0.1, 0.4, 0.5, 3.0, 1.0])
    wanted = [0.1, 3.0, values.var(), stats.skew(values), stats.kurtosis(values)]
    assert summary(torch.tensor(values)).tolist() == pytest.approx(wanted)
    assert summary(torch.ones(4)).isfinite().all()


def test_masked_soft_kmeans_moves_a_prototype_by_assignment_times_mask(build):
    method = build("masked-soft-kmeans", temperature=8)
    method.mask = Fixed(points(0, math.log(2)))  # threshold 1, slope 2
    # Prototypes 0 and 4; the points 1 and 3 lie at (1, 9) and (9, 1), or 0.2 and 1.8 of the mean distance.
    refined = method.prototypes(points([[[0]], [[4]]]), points([[1], [3]]))
    near, far = 1 / (1 + math.exp(-1)) / (1 + math.exp(-1.6)), 1 / (1 + math.exp(1)) / (1 + math.exp(1.6))
    first = (near + 3 * far) / (1 + near + far)
    assert refined.flatten().tolist() == pytest.approx([first, 4 - first])


@pytest.mark.parametrize(("unlabelled", "transductive"), [("supports", False), ("queries", True)])
def test_masked_soft_kmeans_is_transductive_exactly_when_it_says_so(build, unlabelled, transductive):
    method, support = build("masked-soft-kmeans", unlabelled=unlabelled), points([[[0], [1]], [[3], [4]]])
    first, second = (method.predict(support, points([[1], [other]])).logits[0, 0] for other in (0, 2))
    assert method.transductive == transductive == (not torch.equal(first, second))


def test_prwns_losses_sum_over_every_walk():
    prototypes, places = [0.0, 2.0], [0.2, 0.9, 2.5]

    def chance(start, end, options):
        return math.exp(-((start - end) ** 2) / 2) / sum(math.exp(-((start - each) ** 2) / 2) for each in options)

    def leave(prototype, place):
        return 0.9 * chance(prototype, place, places) + 0.1 / 3

    def returning(prototype, path):
        moves = (a != b and chance(a, b, set(places) - {a}) for a, b in itertools.pairwise(path))
        return leave(prototype, path[0]) * math.prod(moves) * (0.9 * chance(path[-1], prototype, prototypes) + 0.05)

    walk = sum(
        -weight / 2 * math.log(sum(returning(prototype, path) for path in itertools.product(places, repeat=length)))
        for length, weight in enumerate([1, 0.7, 0.49, 0.35], 1)
        for prototype in prototypes
    )
    visit = -sum(math.log((leave(0, place) + leave(2, place)) / 2) for place in places) / 3
    losses = walk_losses(points(prototypes)[..., None], points(places)[..., None], temperature=2)
    assert [loss.item() for loss in losses] == pytest.approx([walk, visit])


def test_rapnet_weighs_its_supports_and_is_charged_for_the_noisy_ones(build, episode):
    method = build("rapnet")
    method.weight_network = Fixed(points([0.75, 0.25], [0.5, 0.5]))
    batch = episode(points([[0], [4]], [[3], [5]]), points([2]), [0], truth=[[0, 1], [1, 1]])  # prototypes 1 and 4
    assert method.predict(batch.support, batch.queries).logits.flatten().tolist() == [-1, -4]
    losses = {name: loss.item() for name, loss in method.episode_loss(batch, Step()).items()}
    assert losses == pytest.approx({"queries": math.log(1 + math.exp(-3)), "noise": -0.1 * math.log(0.75) / 2})
    assert method.predict(batch.support[:, :, :1], batch.queries).logits.flatten().tolist() == [-4, -1]
    with pytest.raises(InputError, match=r"task\.shot=3"):
        method.predict(torch.ones(1, 2, 3, 1), batch.queries)


def test_tranfs_losses_aim_at_the_mean_of_the_clean_supports(build, episode):
    method = build("tranfs", width=8, temperature=2)
    method.transformed = lambda _: (points([[1], [4]]), None)
    method.noise_head = Fixed(points([[[0], [math.log(3)]], [[0], [0]]]))
    batch = episode(points([[0], [9]], [[5], [7]]), points([2]), [0], truth=[[0, -1], [1, 1]])  # clean means 0 and 6
    losses = {name: loss.item() for name, loss in method.episode_loss(batch, Step()).items()}
    noise = 0.5 * (3 * math.log(2) + math.log(4 / 3)) / 4
    assert losses == pytest.approx({"queries": math.log(1 + math.exp(-1.5)), "clean_mean": 5 / 2 / 2, "noise": noise})


def test_tranfs_reads_the_labels_but_not_the_order_of_the_supports(build):
    method, support = build("tranfs", way=3, width=8), torch.randn(1, 3, 4, 64, dtype=torch.float64)
    torch.testing.assert_close(method.down.weight @ method.up.weight, torch.eye(8).double(), atol=1e-5, rtol=0)
    prototypes = method.transformed(support)[0]
    torch.testing.assert_close(method.transformed(support.flip(2))[0], prototypes)
    assert not torch.allclose(method.transformed(support.flip(1))[0], prototypes, atol=1e-3)
    with pytest.raises(InputError, match=r"task\.way=4"):
        method.transformed(support.transpose(1, 2))


def test_css_mixes_an_episodes_images_by_the_squared_graph_of_its_guides(build, episode):
    method = build("css")
    method.projection, method.encoder.width = nn.Identity(), 2
    # The first and last guide agree, and each is at 60° to the second: the degrees are 1.5, 1 and 1.5.
    guides = points([1, 0], [0.5, math.sqrt(0.75)], [2, 0])
    graph = points([1, 1 / 6, 4 / 9], [1 / 6, 1, 1 / 6], [4 / 9, 1 / 6, 1])
    torch.testing.assert_close(method.graph(guides[None])[0], graph)
    features = points([1, 0], [0, 1], [3, 4])

    def loss(rows):
        own, other = (rows[2] @ row / rows[2].norm() / row.norm() for row in rows[:2])
        return math.log(1 + math.exp(10 * (other - own)))

    joined = torch.cat([features, guides], 1)
    losses = method.episode_loss(episode(joined[:2, None], joined[2:], [0]), Step())
    assert [each.item() for each in losses.values()] == pytest.approx([loss(features), loss(graph @ features)])


def test_css_leaves_its_guides_as_they_are(build):
    method = build("css").train()
    before = {name: tensor.clone() for name, tensor in method.prior.state_dict().items()}
    method.training_features(torch.rand(4, 3, 16, 16).double()).sum().backward()
    torch.testing.assert_close(dict(method.prior.state_dict()), before)
    trained = {name.split(".")[0] for name, each in method.named_parameters() if each.grad is not None}
    assert trained == {"encoder"}
