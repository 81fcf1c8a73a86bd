"""Runs methods on a condition's episodes.

Each data set is opened once and each image embedded once. Answers are kept in the cache, so nothing is scored twice.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from handful import __version__
from handful.errors import InputError
from handful.files import cache_folder, write_whole
from handful.progress import Progress, silent
from handful.research.benchmark.suites import Condition
from handful.research.data import DATASETS, Dataset, Split, open_dataset, prepared_datasets
from handful.research.data.preparing import split_limit
from handful.research.episodes import Episodes, EpisodeSampler
from handful.research.features import embed
from handful.research.hardware import describe_hardware
from handful.research.methods import Method
from handful.research.modules import device_of
from handful.research.runs import Run
from handful.research.scoring import Answers, answer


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


def method_digest(method: Method) -> str:
    """Covers the release, the settings, the weights, and the source files of the method's and its parts' classes."""
    described = __version__, type(method).__qualname__, method.settings, method.context, device_of(method).type
    digest = hashlib.sha256(ascii(described).encode())
    for tensor in method.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    kinds = dict.fromkeys(kind for part in method.modules() for kind in type(part).__mro__)
    for kind in kinds:
        if kind not in Method.__mro__ and not kind.__module__.startswith("torch."):
            with suppress(OSError, TypeError):  # a class from a notebook has no file
                digest.update(Path(inspect.getfile(kind)).read_bytes())
    return digest.hexdigest()


def answers_file(digest: str, sampler: EpisodeSampler, episodes: Episodes) -> Path:
    """Named after the method's digest and the very images that it is shown."""
    key = hashlib.sha256(digest.encode())
    for split in sampler.sources:
        key.update(split.dataset.fingerprint.encode() + split.rows.tobytes())
    for numbers in (episodes.support, episodes.queries, episodes.query_labels):
        key.update(ascii(tuple(numbers.shape)).encode() + numbers.numpy().tobytes())
    return cache_folder() / "answers" / f"{key.hexdigest()[:32]}.safetensors"


def read_answers(file: Path, episodes: Episodes) -> tuple[Answers, str] | None:
    """The answers and the hardware that gave them; nothing if the file is absent or damaged."""
    with suppress(OSError, SafetensorError, KeyError, TypeError, ValueError), safe_open(file, "np") as stored:
        arrays, described = {name: stored.get_tensor(name) for name in stored.keys()}, stored.metadata()  # noqa: SIM118
        scores = {name: arrays[f"scores/{name}"] for name in json.loads(described["scores"])}
        predicted = arrays["predicted"].astype(np.int64)
        return Answers(episodes.query_labels.numpy(), predicted, scores, arrays.get("threshold")), described["hardware"]
    return None


def write_answers(file: Path, answers: Answers, hardware: str) -> None:
    arrays = {"predicted": answers.predicted.astype(np.int32)}
    arrays |= {f"scores/{name}": scores for name, scores in answers.scores.items()}
    arrays |= {} if answers.threshold is None else {"threshold": answers.threshold}
    described = {"scores": json.dumps(list(answers.scores)), "hardware": hardware}
    with suppress(OSError):
        write_whole(file, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, described))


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
        calibrate: Whether tasks with unknown queries also get a threshold from the validation classes.
        stored: `write` keeps each method's answers to each condition in the cache, and `use` also reads them.
        note: Receives warnings for the user, each once.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        *,
        episodes: int = 600,
        seed: int = 0,
        calibrate: bool = True,
        stored: Literal["use", "write"] | None = None,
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
        self._calibrates, self._stored, self._note = calibrate, stored, cache(note)
        self._sources = Sources(max(run.recipe.images.frame for run in runs), progress, note)
        self._features = lru_cache(4)(lambda method, split: embed(method, split, progress=progress))
        self._digest, self._calibration = cache(method_digest), cache(self._draw_calibration)

    def measure(self, conditions: Sequence[Condition]) -> list[Measurement]:
        """One measurement for each condition and run. A condition that cannot be drawn is refused before any work."""
        first, samplers = self.runs[0], []
        for condition in conditions:
            require_home(condition, first.title, first.recipe.data)
            samplers.append(self._sources.sampler(condition.resolved(first.recipe.data), self.seed))
        drawn = [sampler.sample(range(self.episodes)) for sampler in samplers]
        by_condition: list[list[Measurement]] = [[] for _ in conditions]
        for run_number, run in enumerate(self.runs):  # one run's features are in memory at a time
            for position, (condition, sampler, episodes) in enumerate(zip(conditions, samplers, drawn, strict=True)):
                if not self._has_met(run, sampler):
                    by_condition[position].append(self._measure(run, condition, sampler, episodes))
                self._progress("Scoring", run_number * len(conditions) + position + 1, len(conditions) * len(self.runs))
        return [measurement for measurements in by_condition for measurement in measurements]

    def _has_met(self, run: Run, sampler: EpisodeSampler) -> bool:
        """Whether a network that comes with the method was trained on classes of these episodes. The user is told."""
        for split in sampler.sources:
            if seen := sorted(set(split.classes) & run.method.shipped_classes):
                sentence = (
                    f"{run.title} is not scored on {split.dataset.name}: its shipped network was trained on "
                    f"{len(seen)} of the {len(split.classes)} classes drawn (such as {seen[0]})."
                )
                if len(self.runs) == 1:
                    raise InputError(f"{sentence} Test it on other classes.")
                self._note(sentence)
                return True
        return False

    def notes(self, measurements: Sequence[Measurement]) -> list[str]:
        """What must stand under a table of these measurements: the data, and how each recipe departs from its paper."""
        splits = (split for measurement in measurements for split in measurement.sampler.sources)
        data = dict.fromkeys(f"{split.dataset.title} {split.dataset.fingerprint}" for split in splits)
        notes = [f"Data: {', '.join(data)}. Seed {self.seed}."]
        for run in self.runs:
            title = "/".join([run.method.title, *run.recipe.method.split("/")[1:]])
            name = f"{title}{' (transductive)' * run.method.transductive}, {run.recipe.name} recipe"
            changed = " Changed from that recipe: see its run.json." * run.recipe.name.endswith("*")
            notes.append(f"{name}: {run.recipe.note}{changed}")
        return list(dict.fromkeys(notes))

    def features(self, run: Run, sampler: EpisodeSampler) -> torch.Tensor:
        """What the image numbers of the sampler's episodes index."""
        parts = [self._features(run.method, split) for split in sampler.sources]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _measure(self, run: Run, condition: Condition, sampler: EpisodeSampler, episodes: Episodes) -> Measurement:
        for split in sampler.sources:
            if seen := sorted(set(split.classes) & set(run.training_classes)):
                self._note(
                    f"{run.title} was trained on {len(seen)} of the {len(split.classes)} classes drawn from "
                    f"{split.dataset.name} (such as {seen[0]}): this is no test on novel classes."
                )
        known, unknown = sampler.known.dataset.title, sampler.unknown.dataset.title
        across = condition.unknown_data and condition.task.unknown_way
        answers, hardware = self._answers(run, sampler, episodes)
        return Measurement(
            run,
            condition,
            f"known={known};unknown={unknown}" if across else known,
            "+".join(dict.fromkeys(split.dataset.fingerprint for split in sampler.sources)),
            hardware,
            sampler,
            episodes,
            answers,
            self._calibrate(run, sampler) if condition.task.unknown_way and self._calibrates else None,
        )

    def _answers(self, run: Run, sampler: EpisodeSampler, episodes: Episodes) -> tuple[Answers, str]:
        """With the hardware that gave them."""
        file = answers_file(self._digest(run.method), sampler, episodes) if self._stored else None
        if file and self._stored == "use" and (found := read_answers(file, episodes)):
            return found
        found = answer(run.method, episodes, self.features(run, sampler)), describe_hardware(device_of(run.method))
        if file:
            write_answers(file, *found)
        return found

    def _calibrate(self, run: Run, tested: EpisodeSampler) -> float | None:
        drawn = self._calibration(tested, run.method.transductive)
        if drawn is None:
            return None
        answers, _ = self._answers(run, *drawn)
        return float(np.quantile(answers.own_score[~answers.unknown], 1 - FALSE_REJECT_RATE))

    def _draw_calibration(self, tested: EpisodeSampler, transductive: bool) -> tuple[EpisodeSampler, Episodes] | None:
        """The same task on the validation classes. Unknown queries are drawn only if they can move the known ones."""
        dataset, task = tested.known.dataset, tested.tasks[0]
        try:
            split = dataset.split("val").limited(max(CALIBRATION_IMAGES_PER_CLASS, 2 * (task.shot + task.queries)))
            task = task if transductive else task.model_copy(update={"unknown_way": 0})
            sampler = EpisodeSampler(task, split, foreign=tested.foreign, seed=self.seed + 1)
        except InputError:
            self._note(f"{dataset.name} has too few validation classes to calibrate a threshold on.")
            return None
        return sampler, sampler.sample(range(CALIBRATION_EPISODES))
