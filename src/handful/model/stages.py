"""Chooses the stages of the speed `adaptive` from held-out examples, and calibrates the whole of them.

1. Each coarse look is translated to the full one by a ridge regression on the examples' pairs of vectors.
2. Held-out examples are scored at every look. A stage's two cuts follow from how far its scores stray.
3. Of all sequences of stages, the one that would have cost least is kept, if it saves enough.
4. An image is unknown only if no stage is sure of it, and so the threshold is taken from that same event.

The constants were chosen on training and validation sets. `benchmarks.classify.adaptive` checks them on others.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from handful.features.stages import COARSE_TYPE, Stage
from handful.heads import Examples, Head, HeldOut
from handful.heads.examples import held_out_folds, shares_of
from handful.heads.parallel import one_thread_if_small
from handful.heads.spaces import unit_spaces
from handful.model.groups import Merged
from handful.model.model import Model
from handful.model.scorer import HeadScorer

PENALTY = 3.0  # of the regression, in units of the coarse vectors' variance. Less would pull unknowns towards a class.
MARGIN = 0.65  # in root mean squares of a stage's error in the unknown score
ALLOWANCE = 0.8  # in log odds; by so much a stage's confidence may fall short of its root mean square error
FOLDS = 10
FEWEST_TESTED, ENOUGH_TESTED = 10, 200  # groups
OVERHEAD = 0.08  # what a stage costs beside its patches, as a share of the full look
MOST_COST = 0.85  # A smaller saving might be a loss on other images than the examples.
LEAST_CHANCE = 1e-9


class _Trial(NamedTuple):
    """How held-out examples were answered, in log odds. The first row is of the full look, and the others follow.

    Attributes:
        rows: (tested,) the examples.
        unknown: (1 + looks, tested) their unknown scores.
        confidence: (1 + looks, tested).
    """

    rows: np.ndarray
    unknown: np.ndarray
    confidence: np.ndarray

    def answers(self, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
        """The stage's confidences and unknown scores, as chances."""
        return _chance(self.confidence[1 + stage.look]), _chance(self.unknown[1 + stage.look])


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
        stages = [
            _with_cuts(translation(look, coarse, examples.embeddings, spaces), trial, weights)
            for look, coarse in enumerate(looks)
        ]
    encoder, threshold = model.featurizer.network, model.rule.unknown_above
    costs = [OVERHEAD + (coarse.spec.size / encoder.spec.size) ** 2 for coarse in encoder.coarse]
    sure = [stage.is_sure(*trial.answers(stage), threshold) for stage in stages]
    chosen, cost = cheapest(costs, sure, weights)
    if cost > MOST_COST:
        return model
    kept = tuple(stages[look] for look in chosen)
    model = replace(model, stages=kept, provenance=replace(model.provenance, staged_cost=cost))
    return model.calibrated_by(_through_stages(model.held_out, trial, kept))


def translation(look: int, coarse: np.ndarray, full: np.ndarray, spaces: tuple[int, ...]) -> Stage:
    """A stage without its cuts, from the (examples, dimensions) vectors of both looks."""
    units = unit_spaces(coarse, spaces)
    differences = unit_spaces(full.astype(np.float64), spaces) - units
    centre, shift = units.mean(0), differences.mean(0)
    left, lengths, axes = np.linalg.svd(units - centre, full_matrices=False)
    penalty = PENALTY * (lengths**2).sum() / len(units) + np.finfo(np.float32).eps
    slopes = (lengths / (lengths**2 + penalty))[:, None] * (left.T @ (differences - shift))
    return Stage(look, 0.0, 0.0, *(np.ascontiguousarray(one, np.float32) for one in (centre, shift, axes.T, slopes)))


def _with_cuts(stage: Stage, trial: _Trial, weights: np.ndarray) -> Stage:
    unknown_error, confidence_error = (
        np.sqrt(np.average((scores[1 + stage.look] - scores[0]) ** 2, weights=weights))
        for scores in (trial.unknown, trial.confidence)
    )
    least_confidence = float(_chance(confidence_error - ALLOWANCE))
    return replace(stage, margin=float(MARGIN * unknown_error), least_confidence=least_confidence)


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
    answers = [np.zeros((2, 1 + len(looks), 0))]
    for rest, asked in held_out_folds(examples, FOLDS, trusted & ~examples.is_proposed, trusted):
        if len(np.unique(examples.group_ids[rows])) >= ENOUGH_TESTED:
            break
        scorer = HeadScorer(head, head.fit(examples.subset(rest)[0]).state)
        translated = [
            translation(look, coarse[rest], examples.embeddings[rest], spaces).translate(coarse[asked], spaces)
            for look, coarse in enumerate(looks)
        ]
        probabilities, unknown = scorer(np.concatenate([examples.embeddings[asked], *translated]))
        answers.append(_log_odds(np.array([unknown, probabilities.max(1)])).reshape(2, 1 + len(looks), -1))
        rows += np.flatnonzero(asked).tolist()
    return _Trial(np.array(rows, int), *np.concatenate(answers, axis=2))


def _through_stages(held_out: HeldOut, trial: _Trial, stages: Sequence[Stage]) -> HeldOut:
    """Each held-out score, lowered to the least threshold at which some stage would accept its example."""
    accepted_at = full = trial.unknown[0]
    for stage in stages:
        by_stage = trial.unknown[1 + stage.look] + stage.margin
        is_confident = trial.answers(stage)[0] > stage.least_confidence
        accepted_at = np.where(is_confident, np.minimum(accepted_at, by_stage), accepted_at)
    assert held_out.rows is not None
    lowered = dict(zip(trial.rows.tolist(), (full - accepted_at).tolist(), strict=True))
    by = np.array([lowered.get(row, 0.0) for row in held_out.rows.tolist()])
    return replace(held_out, scores=np.where(by > 0, _chance(_log_odds(held_out.scores) - by), held_out.scores))


def _log_odds(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE)
    return np.asarray(np.log(chances / (1 - chances)))


def _chance(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-log_odds)))
