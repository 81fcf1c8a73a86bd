"""Scores a method during training, on fixed episodes of the validation classes."""

from handful.research.data import Dataset
from handful.research.episodes import Episodes, EpisodeSampler
from handful.research.features import embed
from handful.research.methods import Method
from handful.research.scoring import answer
from handful.research.training.recipe import Recipe

SEED = 1


class Validator:
    """Gives no scores for a data set without validation classes; the last weights are then kept."""

    def __init__(self, recipe: Recipe, dataset: Dataset) -> None:
        self._episodes: Episodes | None = None
        if "val" not in dataset.counts:
            return
        self._split = dataset.split("val").limited(recipe.validation.images_per_class)
        unknown_way = recipe.task.way if recipe.validation.metric == "auroc" else 0
        sampler = EpisodeSampler(recipe.tasks(unknown_way=unknown_way), self._split, seed=SEED)
        self._episodes = sampler.sample(range(recipe.validation.episodes))

    def __call__(self, method: Method, *, frozen: bool) -> dict[str, float]:
        """Accuracy, and AUROC if the recipe selects by it, in percent."""
        if self._episodes is None:
            return {}
        answers = answer(method, self._episodes, embed(method, self._split, cache=frozen))
        scores = {"accuracy": answers.accuracy()}
        if answers.unknown.any():
            scores["auroc"] = answers.auroc()
        return {name: 100 * float(values.mean()) for name, values in scores.items()}
