"""Trains the audit and the scorer together. A run that is stopped goes on from its checkpoint."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from handful.files import write_whole
from handful.research.head_learning import TrainableLayers
from handful.research.training.optimisation import soap_step
from tools.head_training.losses import audit_loss, draw_batch, scorer_loss, scorer_outputs
from tools.head_training.sources import Source

PEAK_RATE = 2.5e-3
WEIGHT_DECAY = 0.01
WARM_UP = 60
BATCHES = 2  # in one step, each of its own shape
CHECKPOINT_EVERY = 250

Losses = Callable[[TrainableLayers, np.random.Generator], torch.Tensor]


def learning_rate(step: int, steps: int) -> float:
    """Warms up, holds, and falls to nothing over the last two thirds."""
    return PEAK_RATE * min((step + 1) / WARM_UP, 1.0, 1.5 * (1 - step / steps))


def optimise(losses: Losses, steps: int, checkpoint: Path, seed: int = 0) -> dict[str, torch.Tensor]:
    """Minimise the losses, which share no weights, and return the weights. Step n depends only on n and the seed."""
    torch.set_flush_denormal(True)
    stored = load_file(checkpoint) if checkpoint.exists() else {}
    done, seconds = stored.pop("/progress", torch.zeros(2)).tolist()
    layers = TrainableLayers({name: value.requires_grad_() for name, value in stored.items() if "/" not in name}, seed)
    optimiser_state = {name: value for name, value in stored.items() if "/" in name}
    started, recent = time.process_time() - seconds, []
    for step in range(int(done), steps):
        for batch in range(BATCHES):
            parts = losses(layers, np.random.default_rng([seed, step, batch]))
            (parts.sum() / BATCHES).backward()
            recent.append(parts.tolist())
        for network in {name.split(".")[0] for name in layers.weights}:
            weights = [weight for name, weight in layers.weights.items() if name.startswith(network)]
            torch.nn.utils.clip_grad_norm_(weights, 1.5, error_if_nonfinite=True, foreach=True)
        with torch.no_grad():
            for name, weight in layers.weights.items():
                soap_step(weight, optimiser_state, learning_rate(step, steps), WEIGHT_DECAY, prefix=f"{name}/")
                weight.grad = None
        if (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == steps:
            seconds = time.process_time() - started
            progress = {"/progress": torch.tensor([step + 1, seconds])}
            write_whole(checkpoint, save(layers.weights | optimiser_state | progress))
            with checkpoint.with_suffix(".log").open("a") as log:
                log.write(f"step {step + 1}  CPU seconds {seconds:.0f}  losses {np.mean(recent, 0).round(4)}\n")
            recent = []
    torch.set_flush_denormal(False)
    return {name: weight.detach() for name, weight in layers.weights.items()}


def train_networks(sources: list[Source], steps: int, checkpoint: Path, seed: int = 0) -> dict[str, torch.Tensor]:
    def losses(layers: TrainableLayers, generator: np.random.Generator) -> torch.Tensor:
        batch = draw_batch(generator, sources)
        auditing, belief = audit_loss(layers, batch)
        return batch.trust * torch.stack([auditing, scorer_loss(batch, *scorer_outputs(layers, batch, belief))])

    return optimise(losses, steps, checkpoint, seed)
