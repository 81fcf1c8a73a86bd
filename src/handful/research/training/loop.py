"""The training loop, on Lightning Fabric, with its batches and its validation.

Each batch follows from the seed and its number, whichever process draws it and whenever. Validation uses fixed
episodes of the validation classes.
"""

import csv
import io
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from handful.errors import InputError
from handful.files import write_whole
from handful.progress import Progress
from handful.research.backbones.base import as_images
from handful.research.data import Dataset, Split
from handful.research.episodes import Episodes, EpisodeSampler
from handful.research.features import embed
from handful.research.methods import Losses, Method, Step
from handful.research.modules import snapshot
from handful.research.recipe import Recipe, Stage
from handful.research.scoring import answer
from handful.research.training.optimisation import build_optimizer, frozen_modules, rate_factor
from handful.research.training.state import TrainingState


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


STATE_FILE = "resume.safetensors"
CURVES_FILE = "curves.csv"
SECONDS_BETWEEN_SAVES = 60


class Loop:
    """Takes a method through its recipe's stages.

    A step's batches are shared among the processes and their gradients averaged, so the number of processes changes
    the speed and not the gradient. The first process validates and writes.
    """

    def __init__(self, fabric: Fabric, method: Method, recipe: Recipe, dataset: Dataset, folder: Path) -> None:
        self.fabric, self.method, self.recipe, self.folder = fabric, method, recipe, folder
        for stage in recipe.stages:
            frozen_modules(method, stage)
            if stage.batches_per_step % fabric.world_size:
                raise InputError(
                    f"{fabric.world_size} processes cannot share the {stage.batches_per_step} batches of a step: "
                    f"add --set stages.batches_per_step={fabric.world_size}."
                )
        base = dataset.split("train")
        self._objectives = [Objective(method, recipe, position, base) for position in range(len(recipe.stages))]
        self._validator = Validator(recipe, dataset)
        self._scaler = getattr(fabric.strategy.precision, "scaler", None)

    def run(self, state: TrainingState, progress: Progress) -> None:
        """Go on from wherever `state` stands."""
        self.state = state
        self._clock, self._saved = time.process_time(), time.monotonic()
        if self.state.weights:
            self.method.load_state_dict(self.state.weights)
        if self._scaler and self.state.scaler:
            self._scaler.load_state_dict(self.state.scaler)
        for objective in self._objectives[self.state.stage :]:
            self._run_stage(objective, progress)
            if self.state.best_weights:
                self.method.load_state_dict(self.state.best_weights)
            self.state.next_stage()

    def _run_stage(self, objective: Objective, progress: Progress) -> None:
        stage, state = objective.stage, self.state
        self.method.train()
        for module in frozen_modules(self.method, stage):
            module.eval()
        model, optimizer = self.fabric.setup(objective, build_optimizer(self.method, stage))
        state.restore(optimizer)
        recent: dict[str, list[float]] = defaultdict(list)
        for number in range(state.step, objective.steps):
            step = Step(stage.name, number, number / objective.steps)
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_factor(stage, step.progress)
            optimizer.zero_grad()
            for name, value in self._accumulate(model, step, stage.batches_per_step):
                recent[name].append(value)
            optimizer.step()
            state.step = number + 1
            if not self.fabric.is_global_zero:
                continue
            due = state.step % stage.validate_every == 0 or state.step == objective.steps
            if due:
                self._validate(objective, recent)
                recent.clear()
            if due or time.monotonic() - self._saved > SECONDS_BETWEEN_SAVES:
                self._save(optimizer)
            progress(f"{self.recipe.method}: {stage.name}", state.step, objective.steps)

    def _accumulate(self, model: Any, step: Step, batches: int) -> list[tuple[str, float]]:
        """Add up this process's share of the step's gradient, and return the losses by name."""
        parts = range(self.fabric.global_rank, batches, self.fabric.world_size)
        values = []
        for part in parts:
            with self.fabric.no_backward_sync(model, enabled=part != parts[-1]):
                losses = model(step, part, self.fabric.device)
                total = torch.stack(list(losses.values())).sum()
                if not total.isfinite():
                    raise InputError(f"The loss is not finite at step {step.number}: lower the learning_rate.")
                self.fabric.backward(total / len(parts))
            values += [(name, loss.item()) for name, loss in losses.items()]
        return values

    def _validate(self, objective: Objective, recent: dict[str, list[float]]) -> None:
        stage, state = objective.stage, self.state
        scores = self._validator(self.method, frozen=stage.cached)
        score = scores.get(self.recipe.validation.metric)
        if stage.keep == "best" and score is not None and (state.best_score is None or score > state.best_score):
            state.best_score, state.best_weights = score, snapshot(self.method)
        values = {f"loss/{name}": sum(losses) / len(losses) for name, losses in recent.items()}
        values |= {f"validation/{name}": value for name, value in scores.items()}
        state.curves += [
            {"stage": stage.name, "step": state.step, "curve": name, "value": round(value, 5)}
            for name, value in values.items()
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(state.curves[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(state.curves)
        write_whole(self.folder / CURVES_FILE, text.getvalue())

    def _save(self, optimizer: Any) -> None:
        state, now = self.state, time.process_time()
        state.cpu_seconds += now - self._clock
        self._clock, self._saved = now, time.monotonic()
        state.weights = snapshot(self.method)
        state.scaler = self._scaler.state_dict() if self._scaler else {}
        state.remember(optimizer)
        state.save(self.folder / STATE_FILE)
