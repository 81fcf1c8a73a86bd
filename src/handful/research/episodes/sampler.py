"""Draws episodes. Episode i depends on the seed, i and the task alone."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from handful.errors import InputError
from handful.research.data.prepared import Split
from handful.research.episodes.batch import OUTSIDE, Episodes
from handful.research.episodes.task import Task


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
        classes = task.way + (noise == "out_of_task") + task.unknown_way * (self.unknown is self.known)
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
        if task.noise == "out_of_task":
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
