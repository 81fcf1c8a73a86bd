"""A batch of tasks, and what the audit and the scorer lose on it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from handful.heads.calibrated.audit import audit
from handful.heads.calibrated.layers import Layers
from handful.heads.calibrated.query_features import query_features
from handful.heads.calibrated.scorer import score_logits
from handful.heads.calibrated.summary import project, subspace, summarise, with_all_shots
from handful.heads.examples import shares_of
from handful.research.head_learning import answers_loss, last_beliefs, rounds_loss
from tools.head_training.sources import Source
from tools.head_training.tasks import KNOWN_QUERIES, UNKNOWN_QUERIES, Task, draw_shots_of, draw_sizes, draw_task

PAIRS = 5000  # of a row and a class, in one batch
MOST_AUDITED_PAIRS = 7000
FULL_BATCH = 10  # tasks


@dataclass(frozen=True)
class Batch:
    """The fields of T tasks of one shape, stacked, with their vectors in the coordinates of each task's subspace.

    If the examples have further shots, `shots` (T, S, R) holds all of them, the examples included, and `shots_of`
    (S,) says which example each is a shot of.
    """

    examples: torch.Tensor
    gram: torch.Tensor
    queries: torch.Tensor
    outside: torch.Tensor
    given: torch.Tensor
    confirmed: torch.Tensor
    truth: torch.Tensor
    answers: torch.Tensor
    shots: torch.Tensor | None = None
    shots_of: np.ndarray | None = None

    @property
    def trust(self) -> float:
        """The weight of its loss: a few large tasks give a noisier gradient than many small ones."""
        return min(1.0, len(self.given) / FULL_BATCH) ** 0.5


def label_tensors(tasks: list[Task]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
    """The fields of a `Batch` from `given` to `answers`."""
    fields = [(task.given, task.confirmed[:, None].astype(np.float32), task.truth, task.answers) for task in tasks]
    given, confirmed, truth, answers = (torch.from_numpy(np.stack(field)) for field in zip(*fields, strict=True))
    return given, confirmed, truth, answers


def draw_batch(generator: np.random.Generator, sources: list[Source]) -> Batch:
    sizes = draw_sizes(generator)
    size = sizes.sum()
    shots_of = draw_shots_of(generator, size)
    rows = size + len(shots_of) + KNOWN_QUERIES + UNKNOWN_QUERIES
    count = max(1, int(PAIRS / (rows * (len(sizes) + 2 + size / 60))))
    tasks = [draw_task(generator, sources, sizes, shots_of=shots_of) for _ in range(count)]
    width = min(size + len(shots_of) + 1, max(task.examples.shape[1] for task in tasks))
    fields = []
    for task in tasks:
        vectors = torch.from_numpy(np.concatenate([task.examples, task.shots]))
        axes = subspace(vectors)
        shots, (queries, outside) = project(axes, vectors)[0], project(axes, torch.from_numpy(task.queries))
        shots, queries = (functional.pad(x, (0, width - x.shape[1])) for x in (shots, queries))
        fields.append((shots, vectors[:size] @ vectors[:size].T, queries, outside))
    shots, gram, queries, outside = map(torch.stack, zip(*fields, strict=True))
    batch = Batch(shots[:, :size], gram, queries, outside, *label_tensors(tasks))
    return replace(batch, shots=shots, shots_of=np.r_[np.arange(size), shots_of]) if len(shots_of) else batch


def softened_truth(batch: Batch) -> torch.Tensor:
    """(T, E, C) the beliefs of a very good audit."""
    return 0.96 * functional.one_hot(batch.truth, batch.given.shape[-1] + 1)[..., :-1] + 0.02 * batch.given


def audit_loss(layers: Layers, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss, and the beliefs (T, E, C). A task too large to audit whole is told the truth, softened."""
    _, size, classes = batch.given.shape
    if size == 1 or size * classes > MOST_AUDITED_PAIRS:
        return torch.zeros(()), softened_truth(batch)
    rounds = audit(layers, batch.gram, batch.given, batch.confirmed)
    return rounds_loss(rounds, batch.truth, batch.confirmed), last_beliefs(rounds, batch.given, batch.confirmed)


def scorer_outputs(layers: Layers, batch: Batch, belief: torch.Tensor) -> tuple[list[torch.Tensor], torch.Tensor]:
    state = summarise(batch.examples, belief, torch.ones_like(batch.confirmed))
    if batch.shots_of is not None:
        shares = torch.from_numpy(shares_of(batch.shots_of)).float()[:, None].expand(len(belief), -1, -1)
        state = with_all_shots(state, batch.shots, belief[:, batch.shots_of], shares)
    return score_logits(layers, state, *query_features(state, batch.queries, batch.outside))


def scorer_loss(batch: Batch, blocks: list[torch.Tensor], unknown: torch.Tensor) -> torch.Tensor:
    return answers_loss(blocks, unknown, batch.answers[:, :KNOWN_QUERIES])
