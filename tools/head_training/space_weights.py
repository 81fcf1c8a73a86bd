"""Trains the network that weighs several embedding spaces, through the finished scorer."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from handful.heads.calibrated.fusion import space_features, space_weights
from handful.heads.calibrated.layers import Layers
from handful.heads.spaces import split, unit
from tools.head_training.losses import Batch, label_tensors, scorer_loss, scorer_outputs, softened_truth
from tools.head_training.sources import SET_SHARES, Source, read_spaces, side_by_side
from tools.head_training.tasks import Task, draw_sizes, draw_task
from tools.head_training.training import TrainableLayers, optimise

TASKS = 8  # in a batch
MOST_EXAMPLES = 80


def read_side_by_side(folder: Path) -> list[tuple[Source, tuple[int, ...]]]:
    """Each image set with all its spaces, of all encoders, side by side, and their widths."""
    found = []
    for images_set, share in SET_SHARES.items():
        spaces = [space for file in sorted(folder.glob(f"{images_set}-*.npz")) for space in read_spaces(file)]
        if len(spaces) > 1:
            widths = tuple(space.shape[-1] for space in spaces)
            found.append((Source(images_set, side_by_side(spaces), share), widths))
    return found


def _some_spaces(generator: np.random.Generator, task: Task, widths: tuple[int, ...], count: int) -> list[np.ndarray]:
    """The examples and queries in `count` of the spaces, some of which are made narrower or noisier."""
    spaces = split(np.concatenate([task.examples, task.queries]), widths)
    chosen = []
    for number in generator.choice(len(spaces), count, replace=len(spaces) < count):
        space = unit(spaces[number])
        if generator.random() < 0.15:
            space = space + generator.uniform(0.5, 4) * space.std(0) * generator.standard_normal(space.shape)
        if generator.random() < 0.25:
            space = space + generator.uniform(-0.9, 2) * space.mean(0)
        chosen.append(unit(space).astype(np.float32))
    return chosen


def train_space_weights(
    folder: Path, weights: Mapping[str, torch.Tensor], steps: int, checkpoint: Path
) -> dict[str, torch.Tensor]:
    """The weights named `spaces.*`, given the scorer's `weights` and a folder of embeddings."""
    sets = read_side_by_side(folder)
    widths = {source.name: spaces for source, spaces in sets}

    def losses(layers: TrainableLayers, generator: np.random.Generator) -> torch.Tensor:
        while (size := (sizes := draw_sizes(generator)).sum()) > MOST_EXAMPLES or len(sizes) > 20:
            pass
        count = generator.choice([2, 2, 3])
        tasks = [draw_task(generator, [source for source, _ in sets], sizes, distort=False) for _ in range(TASKS)]
        spaces = [_some_spaces(generator, task, widths[task.source], count) for task in tasks]
        described = [[space_features(x[:size], task.given) for x in xs] for task, xs in zip(tasks, spaces, strict=True)]
        grams = torch.from_numpy(np.array([[x @ x[:size].T for x in xs] for xs in spaces]))
        shares = space_weights(layers, torch.from_numpy(np.array(described, np.float32)))
        gram = (shares[..., None, None] * grams).sum(1)

        # A Cholesky factor gives coordinates, as the head's subspace does, and has a stable gradient.
        examples = torch.linalg.cholesky(gram[:, :size] + 1e-4 * torch.eye(size))
        queries = torch.linalg.solve_triangular(examples.mT, gram[:, size:], upper=True, left=False)
        outside = (1 - queries.square().sum(-1, keepdim=True)).abs()
        examples, queries = (functional.pad(x, (1, 0)) for x in (examples, queries))  # a level of 0
        batch = Batch(examples, gram[:, :size], queries, outside, *label_tensors(tasks))
        return scorer_loss(batch, *scorer_outputs(Layers(weights), batch, softened_truth(batch)))[None]

    return optimise(losses, steps, checkpoint)
