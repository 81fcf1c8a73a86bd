"""Which of the scorer's inputs help: scorers that differ in nothing else are trained briefly and compared."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch

from handful.heads.calibrated.inputs import Features
from handful.heads.calibrated.layers import Layers, total
from handful.heads.calibrated.query_features import query_features
from handful.heads.calibrated.scorer import score_logits
from handful.heads.calibrated.summary import summarise
from tools.head_training.losses import Batch, audit_loss, draw_batch, scorer_loss
from tools.head_training.sources import Source
from tools.head_training.tasks import KNOWN_QUERIES
from tools.head_training.training import BATCHES, optimise

VARIANTS = {
    "as shipped": ("replacement",),
    "with the replacement score": (),
    "without neighbours": ("replacement", "neighbours"),
    "without ridge": ("replacement", "ridge"),
}
"""The groups of features that each variant sees as zeros."""

Prepared = tuple[Batch, Features, Features, Features]


def replacement_score(centroids: torch.Tensor, points: torch.Tensor, outside: torch.Tensor) -> torch.Tensor:
    """SnaTCHer's score (Q, C): how far the transformed set of centroids moves when a query replaces each one.

    The transform centres the set and scales it to length 1, since a learned one would be tied to one encoder.

    Args:
        centroids: (R, C).
        points: (Q, R) the queries.
        outside: (Q, 1) their squared distance from the span of the coordinates.
    """
    centred = centroids - centroids.mean(-1, keepdim=True)
    size = total(total(centred * centred), -2) + 1e-6
    along = points @ centred - total(centroids * centred, -2)
    distance = total(points * points) + outside + total(centroids * centroids, -2) - 2 * points @ centroids
    moved = size + 2 * along + (1 - 1 / centroids.shape[-1]) * distance
    return (2 - 2 * (size + along) / (size * moved.abs()).sqrt()).abs()


@torch.no_grad()
def _prepare(auditor: Layers, batch: Batch) -> Prepared:
    state = summarise(batch.examples, audit_loss(auditor, batch)[1], torch.ones_like(batch.confirmed))
    pair, query = query_features(state, batch.queries, batch.outside)
    points = (batch.queries - state["centre"]) / state["variance"].sqrt()
    score = replacement_score(state["centroids"], points, batch.outside / state["variance"])
    pair["replacement"] = -3 * (score * score.shape[-1] + 0.02).log()
    return batch, {name: state[name] for name in ("of_task", "of_class")}, pair, query


def _outputs(layers: Layers, prepared: Prepared, hidden: tuple[str, ...]) -> tuple[list[torch.Tensor], torch.Tensor]:
    _, state, *features = prepared
    pair, query = ({name: value * (not name.startswith(hidden)) for name, value in x.items()} for x in features)
    return score_logits(layers, state, pair, query)


def _loss(take: Callable[[], Prepared], hidden: tuple[str, ...], layers: Layers, _: object) -> torch.Tensor:
    prepared = take()
    return prepared[0].trust * scorer_loss(prepared[0], *_outputs(layers, prepared, hidden))[None]


def _figures(layers: Layers, prepared: Prepared, hidden: tuple[str, ...]) -> torch.Tensor:
    """(tasks, 2) accuracy and unknown AUROC, in percent."""
    blocks, unknown = _outputs(layers, prepared, hidden)
    right = (blocks[-1].argmax(-1) == prepared[0].answers)[:, :KNOWN_QUERIES]
    ordered = unknown[:, :KNOWN_QUERIES, None] < unknown[:, None, KNOWN_QUERIES:]
    return 100 * torch.stack([right.float().mean(1), ordered.float().mean((1, 2))], dim=1)


def ablate(
    weights: Mapping[str, torch.Tensor], training: list[Source], validation: list[Source], steps: int, folder: Path
) -> Iterator[dict[str, object]]:
    """One row a variant: its figures on validation tasks, and their paired 95% intervals against the first."""
    auditor, generator = Layers(weights), np.random.default_rng(1)
    batches = [_prepare(auditor, draw_batch(generator, training)) for _ in range(steps * BATCHES)]
    tests = [_prepare(auditor, draw_batch(generator, validation)) for _ in range(steps // 2)]
    first = None
    for variant, hidden in VARIANTS.items():
        checkpoint = folder / f"{variant.replace(' ', '-')}.safetensors"
        checkpoint.unlink(missing_ok=True)
        layers = Layers(optimise(partial(_loss, iter(batches).__next__, hidden), steps, checkpoint))
        figures = torch.cat([_figures(layers, prepared, hidden) for prepared in tests])
        first = figures if first is None else first
        means, intervals = figures.mean(0), 1.96 * (figures - first).std(0) / len(figures) ** 0.5
        values = (round(float(x), 2) for x in (means[0], intervals[0], means[1], intervals[1]))
        columns = ("accuracy", "accuracy_interval", "unknown_auroc", "unknown_auroc_interval")
        yield {"variant": variant, "tasks": len(figures)} | dict(zip(columns, values, strict=True))
