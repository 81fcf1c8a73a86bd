"""What every registered method must do."""

import pytest
import torch

from handful.research.episodes import EpisodeSampler, Task
from handful.research.features import embed
from handful.research.methods import METHODS, Step
from handful.research.runs import load_run
from handful.research.training.recipe_files import PRESETS, load_recipe

pytestmark = pytest.mark.parametrize("name", METHODS.names())


def features(run, toy, **task):
    split = toy.split("test").limited(8)
    episodes = EpisodeSampler(Task(queries=3, **task), split).sample(range(2))
    return episodes.map(embed(run.method, split).__getitem__)


def test_its_recipes_say_how_they_depart_and_its_variants_are_valid(name):
    for preset in PRESETS:
        recipe = load_recipe(name, preset)
        assert recipe.note and recipe.name == preset
        for source in recipe.start.values():
            method, _, other = source.partition(":")[0].partition("@")
            earlier = load_recipe(method, other or preset)
            assert earlier.data == recipe.data
            assert other or (earlier.images, earlier.backbone) == (recipe.images, recipe.backbone)
    for variant in METHODS.get(name).variants:
        assert load_recipe(f"{name}/{variant}", "smoke").method.endswith(variant)


def test_a_query_depends_on_other_queries_only_if_it_is_marked_transductive(name, smoke_runs, toy):
    run = load_run(smoke_runs / name)
    episodes = features(run, toy, unknown_way=2)
    with torch.no_grad():
        together = run.method.predict(episodes.support, episodes.queries)
        alone = run.method.predict(episodes.support[1:], episodes.queries[1:, 4:5])
    assert together.logits.shape == (2, 21, 5)
    if run.method.transductive:
        assert not torch.allclose(alone.logits, together.logits[1:, 4:5], atol=1e-3, rtol=1e-3)
        return
    torch.testing.assert_close(alone.logits, together.logits[1:, 4:5], atol=1e-3, rtol=1e-3)
    for score, values in alone.unknown_scores.items():
        torch.testing.assert_close(values, together.unknown_scores[score][1:, 4:5], atol=1e-3, rtol=1e-3)


def test_it_survives_saving_and_loading(name, smoke_runs, toy, tmp_path):
    run = load_run(smoke_runs / name)
    with torch.no_grad():
        for parameter in run.method.parameters():
            parameter.mul_(1.01)  # so that only what is saved now can give the same answers
    run.save(tmp_path)
    again, episodes = load_run(tmp_path), features(run, toy)
    assert again.recipe == run.recipe and again.training_classes == toy.split("train").classes
    assert torch.equal(
        embed(again.method, toy.split("val").limited(2), cache=False), embed(run.method, toy.split("val").limited(2))
    )
    assert torch.equal(*(each.method.predict(episodes.support, episodes.queries).logits for each in (run, again)))


def test_its_loss_falls_on_one_small_batch(name, smoke_runs, toy):
    run, split = load_run(smoke_runs / name), toy.split("train")
    if not run.recipe.stages:
        pytest.skip("it has no training of its own")
    for stage in run.recipe.stages:
        totals = losses_of_steps(run.method.train(), stage, run.recipe, split)
        assert totals[-1] < totals[0], stage.name


def losses_of_steps(method, stage, recipe, split):
    episode = EpisodeSampler(recipe.tasks(way=2, queries=2, unknown_way=stage.unknown_way), split).sample([1])
    labels = torch.from_numpy(split.labels[episode.support.flatten().numpy()])
    episode = episode.map(lambda rows: recipe.images.evaluation_view(torch.from_numpy(split.pixels(rows.numpy()))))
    optimizer, totals = torch.optim.Adam(method.parameters(), 3e-4), []
    for _ in range(4):
        torch.manual_seed(0)
        if stage.sampling == "images":
            losses = method.image_loss(episode.support.flatten(0, 2), labels, Step(stage.name))
        else:
            losses = method.episode_loss(episode.map(method.training_features), Step(stage.name))
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        totals.append(sum(losses.values()).item())
    return totals
