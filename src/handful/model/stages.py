"""Chooses the stages of the speed `adaptive` from held-out examples, and calibrates the whole of them.

1. Each coarse look is translated to the full one by a ridge regression on the examples' pairs of vectors.
2. Held-out examples are scored at every look. A stage's margin follows from how far its scores stray.
3. Of all sequences of stages, the one that would have cost least is kept, if it saves enough.
4. An image is unknown only if no stage is sure of it, and so the threshold is taken from that same event.

The constants were chosen on validation sets, with `benchmarks.classify.adaptive`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from handful.features.stages import COARSE_TYPE, LEAST_CONFIDENCE, Stage
from handful.heads import Examples, Head, HeldOut
from handful.heads.examples import held_out_folds, shares_of
from handful.heads.parallel import one_thread_if_small
from handful.heads.spaces import unit_spaces
from handful.model.groups import Merged
from handful.model.model import Model
from handful.model.scorer import HeadScorer

PENALTY = 3.0  # of the regression, in units of the coarse vectors' variance. Less would pull unknowns towards a class.
MARGIN = 0.75  # in root mean squares of a stage's error in the unknown score
FOLDS = 10
FEWEST_TESTED, ENOUGH_TESTED = 10, 200  # groups
OVERHEAD = 0.08  # what a stage costs beside its patches, as a share of the full look
MOST_COST = 0.85  # A smaller saving might be a loss on other images than the examples.
LEAST_CHANCE = 1e-9


class _Trial(NamedTuple):
    """How held-out examples were answered. Scores are in log odds.

    Attributes:
        rows: (tested,) the examples.
        full: (tested,) the unknown scores at the full look.
        coarse: (looks, tested) those at each coarse look.
        confidence: (looks, tested).
    """

    rows: np.ndarray
    full: np.ndarray
    coarse: np.ndarray
    confidence: np.ndarray


def with_stages(model: Model, head: Head, merged: Merged) -> Model:
    """The calibrated model with the stages that pay, if its examples have coarse vectors."""
    table, examples, spaces = model.examples, merged.examples, model.featurizer.spaces
    if not head.gives_chances or model.held_out.rows is None or not all(table.coarse[table.readable]):
        return model
    firsts = np.flatnonzero(table.readable)[np.unique(merged.row[table.readable], return_index=True)[1]]
    looks = np.frombuffer(b"".join(table.coarse[firsts]), COARSE_TYPE).reshape(len(firsts), -1, sum(spaces))
    looks = looks.swapaxes(0, 1).astype(np.float64)  # (looks, examples, dimensions)
    with one_thread_if_small(len(examples)):
        trial = _held_out(head, examples, looks, ~model.audit.suspect[firsts], spaces)
        if len(np.unique(examples.group_ids[trial.rows])) < FEWEST_TESTED:
            return model
        weights = shares_of(examples.group_ids[trial.rows])
        margins = MARGIN * np.sqrt(np.average((trial.coarse - trial.full) ** 2, axis=1, weights=weights))
        stages = [
            replace(translation(look, looks[look], examples.embeddings, spaces), margin=float(margin))
            for look, margin in enumerate(margins)
        ]
    encoder, threshold = model.featurizer.network, model.rule.unknown_above
    costs = [OVERHEAD + (coarse.spec.size / encoder.spec.size) ** 2 for coarse in encoder.coarse]
    sure = [
        stage.is_sure(trial.confidence[stage.look], _chance(trial.coarse[stage.look]), threshold) for stage in stages
    ]
    chosen, cost = cheapest(costs, sure, weights)
    if cost > MOST_COST:
        return model
    kept = tuple(stages[look] for look in chosen)
    model = replace(model, stages=kept, provenance=replace(model.provenance, staged_cost=cost))
    return model.calibrated_by(_through_stages(model.held_out, trial, kept))


def translation(look: int, coarse: np.ndarray, full: np.ndarray, spaces: tuple[int, ...]) -> Stage:
    """A stage without a margin, from the (examples, dimensions) vectors of both looks."""
    units = unit_spaces(coarse, spaces)
    differences = unit_spaces(full.astype(np.float64), spaces) - units
    centre, shift = units.mean(0), differences.mean(0)
    left, lengths, axes = np.linalg.svd(units - centre, full_matrices=False)
    penalty = PENALTY * (lengths**2).sum() / len(units) + np.finfo(np.float32).eps
    slopes = (lengths / (lengths**2 + penalty))[:, None] * (left.T @ (differences - shift))
    return Stage(look, 0.0, *(np.ascontiguousarray(array, np.float32) for array in (centre, shift, axes.T, slopes)))


def cheapest(costs: Sequence[float], sure: Sequence[np.ndarray], weights: np.ndarray) -> tuple[tuple[int, ...], float]:
    """The looks that answer the tested examples at the least mean cost, and that cost. The full look costs 1.

    Args:
        sure: For each look, (tested,) True where it would answer.
    """

    def cost_of(looks: tuple[int, ...]) -> float:
        waiting, cost = weights / weights.sum(), 0.0
        for look in looks:
            cost += costs[look] * waiting.sum()
            waiting = waiting * ~sure[look]
        return float(cost + waiting.sum())

    choices = [looks for count in range(len(costs) + 1) for looks in combinations(range(len(costs)), count)]
    best = min(choices, key=cost_of)
    return best, cost_of(best)


def _held_out(
    head: Head, examples: Examples, looks: np.ndarray, trusted: np.ndarray, spaces: tuple[int, ...]
) -> _Trial:
    """Neither the head nor the translation sees the examples that it answers."""
    rows: list[int] = []
    scores, confidence = [np.zeros((1 + len(looks), 0))], [np.zeros((1 + len(looks), 0))]
    for rest, asked in held_out_folds(examples, FOLDS, trusted & ~examples.is_proposed, trusted):
        if len(np.unique(examples.group_ids[rows])) >= ENOUGH_TESTED:
            break
        scorer = HeadScorer(head, head.fit(examples.subset(rest)[0]).state)
        translated = [
            translation(look, coarse[rest], examples.embeddings[rest], spaces).translate(coarse[asked], spaces)
            for look, coarse in enumerate(looks)
        ]
        probabilities, unknown = scorer(np.concatenate([examples.embeddings[asked], *translated]))
        scores.append(_log_odds(unknown).reshape(1 + len(looks), -1))
        confidence.append(probabilities.max(1).reshape(1 + len(looks), -1))
        rows += np.flatnonzero(asked).tolist()
    all_scores = np.hstack(scores)
    return _Trial(np.array(rows, int), all_scores[0], all_scores[1:], np.hstack(confidence)[1:])


def _through_stages(held_out: HeldOut, trial: _Trial, stages: Sequence[Stage]) -> HeldOut:
    """Each held-out score, lowered to the least threshold at which some stage would accept its example."""
    accepted_at = trial.full
    for stage in stages:
        is_confident = trial.confidence[stage.look] > LEAST_CONFIDENCE
        accepted_at = np.minimum(accepted_at, np.where(is_confident, trial.coarse[stage.look] + stage.margin, np.inf))
    assert held_out.rows is not None
    lowered = dict(zip(trial.rows.tolist(), (trial.full - accepted_at).tolist(), strict=True))
    by = np.array([lowered.get(row, 0.0) for row in held_out.rows.tolist()])
    return replace(held_out, scores=np.where(by > 0, _chance(_log_odds(held_out.scores) - by), held_out.scores))


def _log_odds(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE)
    return np.asarray(np.log(chances / (1 - chances)))


def _chance(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-log_odds)))
