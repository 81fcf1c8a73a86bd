"""A stage's batches. Each follows from the seed and its number, whichever process draws it and whenever."""

import numpy as np
import torch
from torch import Tensor, nn

from handful.errors import InputError
from handful.research.backbones.base import as_images
from handful.research.data import Split
from handful.research.episodes import EpisodeSampler
from handful.research.features import embed
from handful.research.methods import Losses, Method, Step
from handful.research.training.recipe import Recipe, Stage


class Objective(nn.Module):
    """Draws a batch and returns its losses. It is one `forward`, as distributed training requires."""

    def __init__(self, method: Method, recipe: Recipe, position: int, base: Split) -> None:
        super().__init__()
        self.method = method
        self.stage: Stage = recipe.stages[position]
        self._size = recipe.images.size
        self._base = base.limited(self.stage.images_per_class)
        self._seed = _mixed(recipe.seed, position)
        self._features: Tensor | None = None
        self._epoch, self._order = -1, np.empty(0, np.int64)
        self._batches_per_epoch = len(self._base) // self.stage.batch_size
        if self.stage.sampling == "episodes":
            tasks = recipe.tasks(**self.stage.model_dump(include={"way", "shot", "queries", "unknown_way"}))
            self.sampler = EpisodeSampler(tasks, self._base, seed=self._seed)
        elif not self._batches_per_epoch:
            raise InputError(f"A batch_size of {self.stage.batch_size} exceeds the {len(self._base)} training images.")
        epoch_steps = max(1, self._batches_per_epoch // self.stage.batches_per_step)
        self.steps = self.stage.steps or (self.stage.epochs or 0) * epoch_steps

    def forward(self, step: Step, part: int, device: torch.device) -> Losses:
        """The losses of one of the step's `batches_per_step` batches."""
        number = step.number * self.stage.batches_per_step + part
        if self.stage.cached and self._features is None:
            self._features = embed(self.method, self._base).to(device)
        torch.manual_seed(_mixed(self._seed, number))  # for the augmentation and for dropout

        def views(numbers: Tensor) -> Tensor:
            size = self.stage.small_size if step.progress < self.stage.small_share else self._size
            pixels = torch.from_numpy(self._base.pixels(numbers.cpu().numpy())).to(device)
            return self.stage.augmentation(as_images(pixels), min(size, self._size))

        if self.stage.sampling == "images":
            numbers = self._image_numbers(number)
            labels = torch.from_numpy(self._base.labels[numbers]).to(device)
            return self.method.image_loss(views(torch.from_numpy(numbers)), labels, step)
        first = number * self.stage.batch_size
        episodes = self.sampler.sample(range(first, first + self.stage.batch_size)).to(device)
        if self._features is not None:
            return self.method.episode_loss(episodes.map(self._features.__getitem__), step)
        features = episodes.map(lambda numbers: self.method.training_features(views(numbers)))
        return self.method.episode_loss(features, step)

    def _image_numbers(self, number: int) -> np.ndarray:
        size = self.stage.batch_size
        if self.stage.batch_classes:
            random = np.random.default_rng([self._seed, number])
            classes = random.permutation(len(self._base.classes))[: self.stage.batch_classes]
            shuffled = (self._base.starts[label] + random.permutation(self._base.counts[label]) for label in classes)
            return np.concatenate([numbers[: -(-size // len(classes))] for numbers in shuffled])
        epoch, batch = divmod(number, self._batches_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self._seed, epoch]).permutation(len(self._base))
        return self._order[batch * size : (batch + 1) * size]


def _mixed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])
