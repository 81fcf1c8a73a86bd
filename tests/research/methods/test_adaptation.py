"""MAML and S2M2, which take gradient steps on each episode, against plain PyTorch on one episode."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from handful.errors import InputError
from handful.research.methods import Step
from handful.research.methods.supervised import CosineClassifier

LABELS = torch.tensor([0, 0, 1, 1])


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def maml(build, name, **settings):
    method = build(name, steps=2, step_size=0.1, shared_blocks=3, **settings)
    nn.init.normal_(method.learner.head.weight, std=0.1)
    return method


def fine_tuned(method, support):
    """An ordinary network with the learner's weights, after two steps of SGD, with the supports' statistics."""
    convolution = copy.deepcopy(method.learner.back.blocks[0][0])
    norm, head = nn.BatchNorm2d(64, momentum=1).double(), copy.deepcopy(method.learner.head)
    network = nn.Sequential(convolution, norm, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), head)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(2):
        cross_entropy(network(support), LABELS).backward()
        optimizer.step()
        optimizer.zero_grad()
    network(support)
    norm.running_var *= 15 / 16  # from the unbiased estimate over 4 × 2 × 2 values
    return network.eval()


def test_maml_answers_as_a_network_fine_tuned_on_the_supports(build):
    method, support, queries = maml(build, "maml"), noise(2, 2, 64, 2, 2), noise(3, 64, 2, 2)
    before = copy.deepcopy(method.state_dict())
    with torch.no_grad():
        logits = method.predict(support[None], queries[None]).logits[0]
    torch.testing.assert_close(logits, fine_tuned(method, support.flatten(0, 1))(queries))
    torch.testing.assert_close(method.state_dict(), before)
    with pytest.raises(InputError, match=r"task\.way=3"):
        method.predict(noise(1, 3, 2, 64, 2, 2), queries[None])


def test_transductive_maml_normalises_the_queries_by_their_own_statistics(build):
    method, support, queries = maml(build, "maml", statistics="queries"), noise(2, 2, 64, 2, 2), noise(3, 64, 2, 2)
    wanted = fine_tuned(method, support.flatten(0, 1)).train()(queries)
    torch.testing.assert_close(method.predict(support[None], queries[None]).logits[0], wanted)
    assert method.transductive and not maml(build, "maml").transductive


def test_mamls_gradient_passes_through_its_steps_and_the_first_order_one_does_not(build, episode):
    batch = episode(noise(2, 2, 64, 2, 2), noise(3, 64, 2, 2), [0, 1, 1])
    second, first = maml(build, "maml").train(), maml(build, "maml-first-order").train()
    for method in (second, first):
        method.episode_loss(batch, Step())["queries"].backward()
    adapted = fine_tuned(first, batch.support.flatten(0, 2))
    cross_entropy(adapted(batch.queries[0]), batch.query_labels[0]).backward()
    torch.testing.assert_close(first.learner.head.weight.grad, adapted[-1].weight.grad)

    weight, direction, losses = second.learner.head.weight, noise(2, 64), []
    for shift in (1e-6, -2e-6):
        weight.data += shift * direction
        losses.append(second.episode_loss(batch, Step())["queries"].item())
    slope = (losses[0] - losses[1]) / 2e-6
    assert (weight.grad * direction).sum().item() == pytest.approx(slope, rel=1e-4)
    assert (first.learner.head.weight.grad * direction).sum().item() != pytest.approx(slope, rel=0.05)


def test_s2m2_fits_each_episodes_head_as_baseline_plus_plus_does(build):
    method = build("s2m2", head_epochs=5, head_batch_size=3, head_learning_rate=0.5)
    support, queries, random = noise(2, 2, 2, 64), noise(2, 3, 64), torch.Generator().manual_seed(0)
    head = CosineClassifier(64, 2)
    head.directions.data = ((2 * torch.rand(2, 64, generator=random) - 1) / 8).double()
    head.lengths.data = head.directions.data.norm(dim=1)
    optimizer = torch.optim.SGD(head.parameters(), 0.5, momentum=0.9, dampening=0.9, weight_decay=1e-3)
    for _ in range(5):
        for chosen in torch.randperm(4, generator=random).split(3):
            optimizer.zero_grad()
            cross_entropy(head(support[1].flatten(0, 1)[chosen]), LABELS[chosen]).backward()
            optimizer.step()
    torch.testing.assert_close(method.predict(support, queries).logits[1], head(queries[1]))


def test_s2m2_labels_each_turn_of_each_image(build):
    method, images = build("s2m2"), torch.tensor([[[[1.0, 0], [0, 0]]], [[[2, 0], [0, 0]]]])
    method.encoder, method.rotation = nn.Flatten(), nn.Linear(4, 4, bias=False)
    method.classifier = nn.Linear(4, 2, bias=False)
    method.rotation.weight.data = torch.eye(4)[[0, 2, 3, 1]]  # the bright corner goes anticlockwise
    method.classifier.weight.data = torch.tensor([[0.0] * 4, [1.0] * 4])
    losses = {name: loss.item() for name, loss in method.image_loss(images, LABELS[1:3], Step("rotation")).items()}
    classes = (math.log(1 + math.e) + math.log(1 + math.exp(-2))) / 4
    rotation = (math.log(1 + 3 / math.e) + math.log(1 + 3 / math.e**2)) / 4
    assert losses == pytest.approx({"classes": classes, "rotation": rotation})


def test_s2m2_mixes_maps_and_labels_in_the_same_shares(build):
    method, images, partners = build("s2m2"), noise(4, 3, 16, 16), torch.tensor([2, 3, 1, 0])
    targets = 0.3 * torch.eye(3)[LABELS] + 0.7 * torch.eye(3)[LABELS[partners]]
    features = method.encoder(images)
    for depth, mixed in (
        (0, method.encoder(0.3 * images + 0.7 * images[partners])),
        (4, 0.3 * features + 0.7 * features[partners]),
    ):
        wanted = cross_entropy(method.classifier(mixed), targets.double())
        torch.testing.assert_close(method.mixup_loss(images, LABELS, partners, 0.3, depth), wanted)
    assert method.image_loss(images, LABELS, Step("mixup")).keys() == {"mixup", "classes", "rotation"}
