"""Few-shot episodes: their shape and noise, batches of them, and the sampler that draws them.

Episode i depends on the seed, i and the task alone, so every method is shown the same episodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from handful.errors import InputError
from handful.research.data.prepared import Split
from handful.research.settings import Settings

Noise = Literal["none", "in_task", "paired", "symmetric", "out_of_task", "one_outside_class", "out_of_domain"]
IN_TASK = ("in_task", "paired", "symmetric")
OUT_OF_TASK = ("out_of_task", "one_outside_class")


class Task(Settings):
    """What to draw.

    Attributes:
        queries: Queries of each class, known or unknown.
        unknown_way: Further classes that have queries and no supports.
        noise: What fills a noisy slot. `in_task` is IDEAL's ring, in which each class receives the images taken out
            of the next. `paired` and `symmetric` (Liang et al., 2022) take fresh images of one fixed other class, or
            of any others. `out_of_task` draws from the split's other classes, `one_outside_class` from a single
            one of those, and `out_of_domain` from another data set.
        rate: Exactly round(rate × shot) supports of every class are noisy.
    """

    way: int = Field(default=5, ge=1)
    shot: int = Field(default=5, ge=1)
    queries: int = Field(default=15, ge=1)
    unknown_way: int = Field(default=0, ge=0)
    noise: Noise = "none"
    rate: float = Field(default=0.0, ge=0, le=1)

    @property
    def noisy_shots(self) -> int:
        return round(self.rate * self.shot)

    @model_validator(mode="after")
    def _noise_is_possible(self) -> Self:
        noisy = self.noisy_shots
        if self.noise == "none" and self.rate:
            raise ValueError("a rate needs a kind of noise")
        if noisy and self.noise in IN_TASK and self.way < 2:
            raise ValueError(f"{self.noise} noise needs two classes")
        if noisy and self.noise == "symmetric" and (self.shot - noisy - 1) * (self.way - 1) < noisy:
            raise ValueError("symmetric noise must leave the clean supports more numerous than any wrong class's")
        return self


OUTSIDE = -1
"""The label of an image that belongs to none of its episode's classes."""


@dataclass(frozen=True)
class Episodes:
    """Episodes of one shape. A support's given label is its position on the `way` axis.

    Attributes:
        support: (episodes, way, shot, ...).
        queries: (episodes, queries, ...), class after class with the unknown ones last.
        query_labels: (episodes, queries) from 0 to way − 1, or `OUTSIDE`.
        support_truth: (episodes, way, shot) the class that a support really shows, or `OUTSIDE`.
        query_classes: (episodes, queries) each query's class in the split that it came from.
    """

    support: Tensor
    queries: Tensor
    query_labels: Tensor
    support_truth: Tensor
    query_classes: Tensor

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, chosen: slice) -> Episodes:
        return Episodes(*(tensor[chosen] for tensor in vars(self).values()))

    @property
    def noisy(self) -> Tensor:
        """(episodes, way, shot) True where the given label is wrong."""
        return self.support_truth != torch.arange(self.support.shape[1], device=self.support_truth.device)[:, None]

    def members(self) -> Tensor:
        """(episodes, way, shot + queries of a class, ...) each class's supports, and then its queries."""
        known = self.queries[self.query_labels != OUTSIDE].unflatten(0, (*self.support.shape[:2], -1))
        return torch.cat([self.support, known], 2)

    def to(self, device: torch.device) -> Episodes:
        return Episodes(*(tensor.to(device) for tensor in vars(self).values()))

    def map(self, function: Callable[[Tensor], Tensor]) -> Episodes:
        """Pass all supports and queries through `function` as one flat batch."""
        support, queries = self.support.flatten(0, 2), self.queries.flatten(0, 1)
        support, queries = function(torch.cat([support, queries])).split([len(support), len(queries)])
        return replace(
            self,
            support=support.unflatten(0, self.support.shape[:3]),
            queries=queries.unflatten(0, self.queries.shape[:2]),
        )


class EpisodeSampler:
    """Episodes of image numbers, which run through `sources` one after another.

    Tasks that differ only in their noise or their unknown classes share classes, clean supports and known queries.

    Args:
        tasks: One task, or several of one shape from which each episode draws its own.
        known: Gives the episode's classes and the out-of-task noise.
        unknown: Gives the unknown classes, if not `known`.
        foreign: Gives the out-of-domain noise.
    """

    def __init__(
        self,
        tasks: Task | Sequence[Task],
        known: Split,
        *,
        unknown: Split | None = None,
        foreign: Split | None = None,
        seed: int = 0,
    ) -> None:
        self.tasks = [tasks] if isinstance(tasks, Task) else list(tasks)
        self.seed = seed
        self.known, self.unknown, self.foreign = known, unknown or known, foreign
        self.sources = list(dict.fromkeys(split for split in (known, unknown, foreign) if split is not None))
        self._offsets = dict(zip(self.sources, np.cumsum([0, *map(len, self.sources)]), strict=False))
        for task in self.tasks:
            self._check(task)

    def sample(self, indices: Iterable[int]) -> Episodes:
        columns = zip(*map(self._episode, indices), strict=True)
        return Episodes(*(torch.from_numpy(np.stack(column)) for column in columns))

    def pixels(self, number: int) -> np.ndarray:
        """(size, size, 3) uint8, the image of that number."""
        source = next(source for source in reversed(self.sources) if number >= self._offsets[source])
        return source.pixels(np.array(number - self._offsets[source]))

    def _check(self, task: Task) -> None:
        noise = task.noise if task.noisy_shots else "none"
        if noise == "out_of_domain" and self.foreign is None:
            raise InputError("Out-of-domain noise needs a second data set to draw from: name one with --foreign.")
        spare = {"paired": task.noisy_shots, "symmetric": task.noisy_shots * (task.way - 1)}.get(noise, 0)
        classes = task.way + (noise in OUT_OF_TASK) + task.unknown_way * (self.unknown is self.known)
        _require(self.known, classes, task.shot + task.queries + spare)
        if task.unknown_way:
            _require(self.unknown, task.unknown_way, task.queries)

    def _shuffled(self, split: Split, label: int, random: np.random.Generator) -> np.ndarray:
        return self._offsets[split] + split.starts[label] + random.permutation(split.counts[label])

    def _episode(self, index: int) -> tuple[np.ndarray, ...]:
        random, noise_random = (np.random.default_rng([self.seed, index, stream]) for stream in range(2))
        task = self.tasks[noise_random.integers(len(self.tasks))]
        classes, others = np.split(random.permutation(len(self.known.classes)), [task.way])
        images = [self._shuffled(self.known, label, random) for label in classes]
        support = np.stack([numbers[: task.shot] for numbers in images])
        queries = [numbers[task.shot : task.shot + task.queries] for numbers in images]

        if self.unknown is self.known:
            unknown, others = np.split(others, [task.unknown_way])  # no noisy support shows an unknown query's class
        else:
            taken = {self.known.classes[label] for label in classes}
            free = [label for label, name in enumerate(self.unknown.classes) if name not in taken]
            if len(free) < task.unknown_way:
                raise InputError("The unknown classes' data set shares too many class names with the known classes'.")
            unknown = random.permutation(free)[: task.unknown_way].astype(np.int64)
        queries += [self._shuffled(self.unknown, label, random)[: task.queries] for label in unknown]

        truth = np.repeat(np.arange(task.way)[:, None], task.shot, axis=1)
        if task.noisy_shots:
            slots = np.arange(task.way)[:, None], noise_random.random(support.shape).argsort()[:, : task.noisy_shots]
            spare = [numbers[task.shot + task.queries :] for numbers in images]
            support[slots], truth[slots] = self._noise(task, support[slots], spare, others, noise_random)
        labels = np.r_[np.arange(task.way), np.full(task.unknown_way, OUTSIDE)].repeat(task.queries)
        return support, np.concatenate(queries), labels, truth, np.r_[classes, unknown].repeat(task.queries)

    def _noise(
        self, task: Task, removed: np.ndarray, spare: list[np.ndarray], others: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The images that fill the noisy slots and their true classes, both (way, noisy shots)."""
        outside = np.full(removed.shape, OUTSIDE)
        if task.noise in OUT_OF_TASK:
            others = others if task.noise == "out_of_task" else others[:1]  # they are in random order
            sizes = self.known.counts[others]
            drawn = random.choice(others, removed.shape, p=sizes / sizes.sum())
            return self.known.starts[drawn] + random.integers(self.known.counts[drawn]), outside
        if task.noise == "out_of_domain" and self.foreign is not None:
            return self._offsets[self.foreign] + random.integers(len(self.foreign), size=removed.shape), outside
        sources = _source_classes(task, random)
        if task.noise == "in_task":
            return removed[sources[:, 0]], sources
        fresh = [iter(numbers) for numbers in spare]
        return np.array([[next(fresh[source]) for source in row] for row in sources]), sources


def _source_classes(task: Task, random: np.random.Generator) -> np.ndarray:
    """(way, noisy shots) the class of the episode that each noisy slot is filled from."""
    own = np.arange(task.way)
    if task.noise == "symmetric":
        most = task.shot - task.noisy_shots - 1
        return np.stack([random.permutation(np.delete(own, label).repeat(most))[: task.noisy_shots] for label in own])
    partner = np.roll(own, -1) if task.noise == "in_task" else own
    while (partner == own).any():
        partner = random.permutation(own)
    return partner[:, None].repeat(task.noisy_shots, axis=1)


def _require(split: Split, classes: int, images: int) -> None:
    if len(split.classes) < classes:
        raise InputError(
            f"These episodes need {classes} classes, and this split of {split.dataset.name} has "
            f"{len(split.classes)}: lower the way or add classes."
        )
    smallest = split.counts.argmin()
    if split.counts[smallest] < images:
        raise InputError(
            f"These episodes need {images} images of each class, and {split.classes[smallest]!r} in "
            f"{split.dataset.name} has {split.counts[smallest]}: lower the shot or the queries, or add images."
        )
