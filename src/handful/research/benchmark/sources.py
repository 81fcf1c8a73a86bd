"""Opens the data sets that conditions name, each once."""

from collections.abc import Callable
from functools import cache

from handful.errors import InputError
from handful.progress import Progress
from handful.research.benchmark.suites import Condition
from handful.research.data import DATASETS, Dataset, Split, open_dataset, prepared_datasets
from handful.research.data.preparing import split_limit
from handful.research.episodes import EpisodeSampler


def is_named(data: str) -> bool:
    """Whether a run's `data` can be opened again. Of a folder, a run records only the last name."""
    whole = split_limit(data)[0]
    return whole in DATASETS or any(whole == each.name for each in prepared_datasets())


def require_home(condition: Condition, title: str, home: str) -> None:
    if not (condition.data or is_named(home)):
        raise InputError(f"{title} was trained on the folder {home}: name test images with --data.")


class Sources:
    """Plain folders are prepared at `size`."""

    def __init__(self, size: int, progress: Progress, note: Callable[[str], None]) -> None:
        self._dataset = cache(lambda data: open_dataset(data, size, progress, note))
        self._split = cache(self._open_split)

    def sampler(self, condition: Condition, seed: int) -> EpisodeSampler:
        """For a condition that is `resolved`."""
        unknown_data, unknown_classes = condition.unknown_source()
        known = self._split(condition.data, condition.classes)
        unknown = self._split(unknown_data, unknown_classes) if unknown_data else None
        foreign = self._split(condition.foreign, "novel") if condition.foreign else None
        return EpisodeSampler(condition.task, known, unknown=unknown, foreign=foreign, seed=seed)

    def _open_split(self, data: str, classes: str) -> Split:
        """Plain class folders have one split, which serves as their novel classes."""
        dataset: Dataset = self._dataset(data)
        only = next(iter(dataset.counts))
        return dataset.split(only if classes == "novel" and len(dataset.counts) == 1 else classes)
