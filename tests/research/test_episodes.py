from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handful.errors import InputError
from handful.research.episodes import OUTSIDE, EpisodeSampler, Task

KINDS = ["in_task", "paired", "symmetric", "out_of_task", "one_outside_class", "out_of_domain"]


def draw(toy, count=20, seed=0, **task):
    return EpisodeSampler(Task(**task), toy.split("test"), foreign=toy.split("val"), seed=seed).sample(range(count))


def test_an_episode_depends_on_its_index_and_seed_alone(toy):
    sampler = EpisodeSampler(Task(noise="paired", rate=0.4, unknown_way=2), toy.split("test"))
    assert torch.equal(sampler.sample([7]).support[0], sampler.sample(range(9)).support[7])
    assert not torch.equal(draw(toy, seed=0).support, draw(toy, seed=1).support)


def test_one_outside_class_fills_all_noisy_slots_of_an_episode(toy):
    episodes = draw(toy, noise="one_outside_class", rate=0.4, unknown_way=2)
    shown = toy.split("test").labels[episodes.support[episodes.noisy].view(len(episodes), -1)]
    assert (shown == shown[:, :1]).all() and len(set(shown[:, 0])) > 5
    assert (shown[:, :1] != episodes.query_classes.numpy()).all()


def test_the_episodes_of_the_committed_results_never_change(toy):
    episode = draw(toy, 1, way=2, shot=3, queries=1, noise="out_of_task", rate=0.3, unknown_way=1)
    assert episode.support.tolist() == [[[116, 64, 138], [175, 74, 189]]]
    assert episode.queries.tolist() == [[114, 178, 217]]


@given(st.sampled_from(KINDS), st.integers(3, 5), st.integers(5, 7), st.sampled_from([0, 0.2, 0.4]), st.integers(0, 3))
def test_the_recorded_truth_is_the_images_own(toy, noise, way, shot, rate, unknown_way):
    test = toy.split("test")
    episodes = draw(toy, 4, noise=noise, way=way, shot=shot, rate=rate, unknown_way=unknown_way, queries=3)
    labels = np.r_[test.labels, np.full(len(toy.split("val")), 99)]
    assert (episodes.noisy.sum(-1) == round(rate * shot)).all()
    for support, queries, query_labels, truth, classes in zip(*vars(episodes).values(), strict=True):
        assert labels[queries].tolist() == classes.tolist()
        slots = {int(label): slot for slot, label in enumerate(classes[: way * 3 : 3])}
        assert len(set(classes.tolist())) == way + unknown_way
        assert [slots.get(label, OUTSIDE) for label in labels[support.flatten()]] == truth.flatten().tolist()
        assert [slots.get(label, OUTSIDE) for label in labels[queries]] == query_labels.tolist()
        inside = [*support[truth != OUTSIDE].tolist(), *queries.tolist()]
        assert len(set(inside)) == len(inside)
        outsiders = set(labels[support[truth == OUTSIDE].numpy()])
        assert not outsiders & set(classes.tolist())
        assert (outsiders == {99}) == (noise == "out_of_domain" and rate > 0)


@pytest.mark.parametrize("noise", KINDS)
def test_noise_changes_only_the_noisy_slots_and_these_move(toy, noise):
    clean, noisy = draw(toy), draw(toy, noise=noise, rate=0.4)
    assert torch.equal(clean.queries, noisy.queries)
    assert torch.equal(clean.support != noisy.support, noisy.noisy)
    assert noisy.noisy.float().mean((0, 1)).sub(0.4).abs().max() < 0.2


def test_the_ring_passes_images_on_from_the_next_class(toy):
    clean, ring = draw(toy), draw(toy, noise="in_task", rate=0.4)
    assert torch.equal(clean.support.flatten(1).sort().values, ring.support.flatten(1).sort().values)
    assert (ring.support_truth[ring.noisy].view(-1, 5, 2) == torch.tensor([1, 2, 3, 4, 0])[:, None]).all()


def test_paired_noise_is_a_derangement_and_symmetric_noise_never_ties_the_clean_supports(toy):
    paired = draw(toy, noise="paired", rate=0.4)
    sources = paired.support_truth[paired.noisy].view(-1, 5, 2)
    assert torch.equal(sources[..., 0], sources[..., 1])
    assert (sources[..., 0].sort().values == torch.arange(5)).all()
    assert len(sources[..., 0].unique(dim=0)) > 1
    symmetric = draw(toy, noise="symmetric", rate=0.6, queries=5)
    for wrong in symmetric.support_truth[symmetric.noisy].view(-1, 3):
        assert max(Counter(wrong.tolist()).values()) == 1


def test_unknowns_can_come_from_another_domain(toy):
    test, other = toy.split("test"), toy.split("val")
    sampler = EpisodeSampler(Task(unknown_way=5), test, unknown=other)
    episodes = sampler.sample(range(5))
    assert torch.equal(episodes.queries >= len(test), episodes.query_labels == OUTSIDE)
    assert np.array_equal(sampler.pixels(len(test) + 3), other.pixels(np.array([3]))[0])


def test_base_and_novel_classes_can_be_joined(toy):
    assert toy.split("base+novel").classes == toy.split("train").classes + toy.split("test").classes


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"way": 7, "unknown_way": 5}, "need 12 classes"),
        ({"way": 11, "noise": "out_of_task", "rate": 0.2}, "need 12 classes"),
        ({"shot": 20}, "need 35 images"),
        ({"noise": "out_of_domain", "rate": 0.2}, "--foreign"),
        ({"rate": 0.2}, "needs a kind of noise"),
        ({"noise": "symmetric", "rate": 0.8}, "more numerous"),
        ({"way": 1, "noise": "paired", "rate": 0.2}, "two classes"),
    ],
)
def test_an_impossible_task_says_why(toy, task, message):
    with pytest.raises(InputError, match=message):
        EpisodeSampler(Task.checked(task, "The task"), toy.split("test"))
