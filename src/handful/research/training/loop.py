"""The training loop, on Lightning Fabric."""

import csv
import io
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric

from handful.errors import InputError
from handful.files import write_whole
from handful.progress import Progress
from handful.research.data import Dataset
from handful.research.methods import Method, Step
from handful.research.training.batches import Objective
from handful.research.training.optimisation import build_optimizer, frozen_modules, rate_factor
from handful.research.training.recipe import Recipe
from handful.research.training.state import TrainingState, snapshot
from handful.research.training.validation import Validator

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
