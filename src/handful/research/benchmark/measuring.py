"""Runs methods on a condition's episodes, embedding each image once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from handful.errors import InputError
from handful.progress import Progress, silent
from handful.research.benchmark.suites import Condition
from handful.research.data import DATASETS, Dataset, Split, open_dataset, prepared_datasets
from handful.research.episodes import Episodes, EpisodeSampler, Task
from handful.research.features import device_of, embed
from handful.research.hardware import describe_hardware
from handful.research.runs import Run
from handful.research.scoring import Answers, answer

CALIBRATION_EPISODES = 200
CALIBRATION_IMAGES_PER_CLASS = 100
FALSE_REJECT_RATE = 0.05


@dataclass(frozen=True)
class Measurement:
    """One method's answers under one condition.

    Attributes:
        dataset: The title, as `known=X;unknown=Y` across domains.
        calibrated_threshold: The score above which 5% of the known queries of validation episodes lie.
    """

    run: Run
    condition: Condition
    dataset: str
    data_fingerprint: str
    hardware: str
    sampler: EpisodeSampler
    episodes: Episodes
    answers: Answers
    calibrated_threshold: float | None

    def values(self) -> dict[tuple[str, str], np.ndarray]:
        """(method's name, metric) to the (episodes,) values. Other scores and thresholds go by `method/what`."""
        title, answers = self.run.title, self.answers
        values = {(title, "accuracy"): answers.accuracy()}
        if self.condition.task.unknown_way:
            for position, score in enumerate(answers.scores):
                values[f"{title}/{score}" if position else title, "auroc"] = answers.auroc(score)
            for name, threshold in ((title, answers.threshold), (f"{title}/calibrated", self.calibrated_threshold)):
                if threshold is not None:
                    values |= {(name, metric): each for metric, each in answers.thresholded(threshold).items()}
        return {key: each if key[1] == "f1" else 100 * each for key, each in values.items()}


class Benchmark:
    """Scores every run on the same episodes.

    Args:
        note: Receives warnings for the user, each once.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        *,
        episodes: int = 600,
        seed: int = 0,
        progress: Progress = silent,
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        titles = [run.title for run in runs]
        if len(set(titles)) < len(titles):
            twice = max(titles, key=titles.count)
            raise InputError(
                f"Two of the runs are both {twice}: score them in two calls, which draw the same episodes."
            )
        self.runs, self.episodes, self.seed, self._progress = runs, episodes, seed, progress
        self._note = cache(note)
        size = max(run.recipe.images.frame for run in runs)
        self._dataset = cache(lambda data: open_dataset(data, size, progress, note))
        self._split = cache(self._open_split)
        self._features = cache(lambda method, split: embed(method, split, progress=progress))

    def measure(self, conditions: Sequence[Condition]) -> list[Measurement]:
        """One measurement for each condition and run. A condition that cannot be drawn is refused before any work."""
        samplers = [self._sampler(condition) for condition in conditions]
        measurements = []
        for condition, sampler in zip(conditions, samplers, strict=True):
            episodes = sampler.sample(range(self.episodes))
            for run in self.runs:
                measurements.append(self._measure(run, condition, sampler, episodes))
                self._progress("Scoring", len(measurements), len(conditions) * len(self.runs))
        return measurements

    def notes(self, measurements: Sequence[Measurement]) -> list[str]:
        """What must stand under a table of these measurements: the data, and how each recipe departs from its paper."""
        splits = (split for measurement in measurements for split in measurement.sampler.sources)
        data = dict.fromkeys(f"{split.dataset.title} {split.dataset.fingerprint}" for split in splits)
        notes = [f"Data: {', '.join(data)}. Seed {self.seed}."]
        for run in self.runs:
            name = f"{run.method.title}{' (transductive)' * run.method.transductive}, {run.recipe.name} recipe"
            changed = " Changed from that recipe: see its run.json." * run.recipe.name.endswith("*")
            notes.append(f"{name}: {run.recipe.note}{changed}")
        return list(dict.fromkeys(notes))

    def features(self, run: Run, sampler: EpisodeSampler) -> torch.Tensor:
        """What the image numbers of the sampler's episodes index."""
        return torch.cat([self._features(run.method, split) for split in sampler.sources])

    def _open_split(self, data: str, classes: str) -> Split:
        """Plain class folders have one split, which serves as their novel classes."""
        dataset: Dataset = self._dataset(data)
        only = next(iter(dataset.counts))
        return dataset.split(only if classes == "novel" and len(dataset.counts) == 1 else classes)

    def _sampler(self, condition: Condition) -> EpisodeSampler:
        data = condition.data or self.runs[0].recipe.data
        if not (condition.data or data in DATASETS or any(data == each.name for each in prepared_datasets())):
            raise InputError(f"{self.runs[0].title} was trained on the folder {data}: name test images with --data.")
        known = self._split(data, condition.classes)
        unknown = foreign = None
        if condition.unknown_data and condition.task.unknown_way:
            data, _, classes = condition.unknown_data.rpartition(":")
            named = bool(data) and classes.replace("+", "").isidentifier()
            unknown = self._split(data, classes) if named else self._split(condition.unknown_data, "novel")
        if condition.task.noise == "out_of_domain":
            usual = DATASETS.get(known.dataset.name).foreign if known.dataset.name in DATASETS else None
            partner = condition.foreign or usual
            foreign = self._split(partner, "novel") if partner else None
        return EpisodeSampler(condition.task, known, unknown=unknown, foreign=foreign, seed=self.seed)

    def _measure(self, run: Run, condition: Condition, sampler: EpisodeSampler, episodes: Episodes) -> Measurement:
        for split in sampler.sources:
            if seen := sorted(set(split.classes) & set(run.training_classes)):
                self._note(
                    f"{run.title} was trained on {len(seen)} of the {len(split.classes)} classes drawn from "
                    f"{split.dataset.name} (such as {seen[0]}): this is no test on novel classes."
                )
        known, unknown = sampler.known.dataset.title, sampler.unknown.dataset.title
        across = condition.unknown_data and condition.task.unknown_way
        return Measurement(
            run,
            condition,
            f"known={known};unknown={unknown}" if across else known,
            "+".join(dict.fromkeys(split.dataset.fingerprint for split in sampler.sources)),
            describe_hardware(device_of(run.method)),
            sampler,
            episodes,
            answer(run.method, episodes, self.features(run, sampler)),
            self._calibrate(run, condition.task, sampler) if condition.task.unknown_way else None,
        )

    def _calibrate(self, run: Run, task: Task, tested: EpisodeSampler) -> float | None:
        """On the same task, drawn from the validation classes of the known classes' data set."""
        dataset = tested.known.dataset
        try:
            split = dataset.split("val").limited(max(CALIBRATION_IMAGES_PER_CLASS, 2 * (task.shot + task.queries)))
            known_only = task.model_copy(update={"unknown_way": 0})
            sampler = EpisodeSampler(known_only, split, foreign=tested.foreign, seed=self.seed + 1)
        except InputError:
            self._note(f"{dataset.name} has too few validation classes to calibrate a threshold on.")
            return None
        features = torch.cat([embed(run.method, source) for source in sampler.sources])
        scores = answer(run.method, sampler.sample(range(CALIBRATION_EPISODES)), features).own_score
        return float(np.quantile(scores, 1 - FALSE_REJECT_RATE))
