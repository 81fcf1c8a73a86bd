"""Solves the detector's two stages in closed form: once without each fold of frames, and once with all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from handful.boxes import areas, iou
from handful.heads.objects import network
from handful.heads.objects.network import Level, sides

OCTAVE = 2.5  # the ratio of the largest to the smallest object that a level answers for; levels are 2 apart
SMALLEST = (2, 6)  # patches; the smallest size that a level answers for lies between these
FADE = 1.6  # Beyond its sizes, an object's heat fades out over this factor.
SPREAD = 0.16  # the deviation of the heat around a centre, as a share of the box's side
WARM = 0.1  # the heat from which a patch learns its object's box
CENTRE_WEIGHT, MOST_BOOST = 3, 8
BACKGROUND_ROWS, OBJECT_ROWS, JITTERED_ROWS, PROPOSED_ROWS = 12_000, 12_000, 3_000, 1_500  # at most, over all views
HEAT_PENALTY, BOX_PENALTY, EDGE_PENALTY, FIT_PENALTY = 0.5, 1.5, 1.0, 0.1
JITTER, SCALE_JITTER, REACHABLE = (0.03, 0.2), 0.1, 0.35


@dataclass(frozen=True)
class View:
    """An example frame as a pyramid, which may be mirrored or smaller than the one that predictions use.

    Attributes:
        tokens: Each level's, as int8. The finest comes first.
        boxes: (boxes, 4) in shares of the frame.
        weights: (boxes,) how much each object counts. A box of weight 0 is neither an object nor background.
        smallest: From `smallest_size`.
    """

    tokens: Sequence[np.ndarray]
    fold: int
    boxes: np.ndarray
    weights: np.ndarray
    smallest: float

    @property
    def levels(self) -> list[Level]:
        return [Level.of(tokens) for tokens in self.tokens]

    def on_level(self, number: int) -> "Objects":
        boxes = self.boxes * np.tile(self.tokens[number].shape[1::-1], 2)
        size = np.sqrt(areas(boxes))
        too_small = self.smallest / size if number else 1  # The finest level takes all that are smaller,
        too_large = size / (OCTAVE * self.smallest) if number < len(self.tokens) - 1 else 1  # the coarsest the larger.
        beyond = np.log(np.maximum(too_small, too_large) * np.ones(len(boxes))).clip(0)
        return Objects(boxes, self.weights, (1 - beyond / np.log(FADE)).clip(0))


class Objects(NamedTuple):
    """A view's boxes in the patches of one level. `fitness` is 1 for the sizes that it should find, and falls to 0."""

    boxes: np.ndarray
    weights: np.ndarray
    fitness: np.ndarray

    @property
    def suited(self) -> np.ndarray:
        return self.fitness > 0.6


def smallest_size(sizes: np.ndarray) -> float:
    """The least size, in patches, that a coarser level answers for. `sizes` are the objects' on the finest level."""
    return float(np.clip(np.quantile(sizes, 0.1), *SMALLEST))


def ridge_path(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    count: int,
    penalties: Sequence[float],
) -> np.ndarray:
    """(penalties, count + 1, features + 1, targets) the solutions without each fold, and then the one with all.

    The rows of fold `count` are in every solution. A penalty is a multiple of the features' mean variance.
    """
    width, weights = features.shape[1], (weights / max(weights.sum(), network.TINY)).astype(np.float32)
    mean = weights @ features
    rows = np.hstack([features - mean, np.ones((len(features), 1)), targets], dtype=np.float32)
    rows *= np.sqrt(weights)[:, None]
    moments = [(part := rows[folds == fold]).T @ part for fold in range(count + 1)]
    total = np.sum(moments, axis=0)
    variances = np.append(np.full(width, np.trace(total[:width, :width]) / width), 0)  # The intercept is free.
    solutions = np.empty((len(penalties), count + 1, width + 1, targets.shape[1]), np.float32)
    for fold, rest in enumerate([total - part for part in moments[:-1]] + [total]):
        for number, penalty in enumerate(penalties):
            gram = rest[: width + 1, : width + 1].copy()
            gram[np.diag_indices(width + 1)] += penalty * variances + network.TINY
            factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
            solutions[number, fold] = scipy.linalg.cho_solve(factor, rest[: width + 1, width + 1 :], check_finite=False)
    solutions[:, :, -1] -= mean @ solutions[:, :, :-1]
    return solutions


def ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray, count: int, penalty: float
) -> np.ndarray:
    """`ridge_path` for one penalty."""
    return np.asarray(ridge_path(features, targets, weights, folds, count, [penalty])[0])


def learn(views: Sequence[View], folds: int) -> tuple[list[dict[str, np.ndarray]], list[list[np.ndarray]]]:
    """The states without each fold and with all, and each view's `patch_maps` from the state that has not seen it."""
    rng = np.random.default_rng(0)
    states = _learn_patches(views, folds, rng)
    maps = [[network.patch_maps(states[view.fold], level) for level in view.levels] for view in views]
    for state, more in zip(states, _learn_boxes(views, maps, folds, rng), strict=True):
        state |= more
    return states, maps


def _each_level(views: Sequence[View]) -> list[tuple[View, int]]:
    return [(view, number) for view in views for number in range(len(view.tokens))]


# The first stage


def patch_targets(grid: Sequence[int], objects: Objects) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(patches, 6) what `patch_maps` should give, whether each patch counts at all, and its weight for the box."""
    rows, columns = grid[:2]
    targets, claim = np.zeros((rows, columns, 6), np.float32), np.zeros((rows, columns))
    emphasis, ignored = np.zeros((rows, columns)), np.zeros((rows, columns), bool)
    middles = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5
    for box, weight, fitness in zip(*objects, strict=True):
        (left, top), (right, bottom) = np.floor(box[:2] - 1).clip(0).astype(int), np.ceil(box[2:] + 1).astype(int)
        window = slice(top, bottom), slice(left, right)
        way, size = (box[:2] + box[2:]) / 2 - middles[window], box[2:] - box[:2]
        inside = (np.abs(way) <= np.maximum(size / 2, 0.5)).all(-1)
        if not weight:
            ignored[window] |= inside
            continue
        bell = np.exp(-0.5 * ((way / np.maximum(size * SPREAD, 0.5)) ** 2).sum(-1))
        own = bell * (fitness + 0.01) > claim[window]  # Where objects overlap, a patch serves the nearer centre.
        claim[window][own] = bell[own] * (fitness + 0.01)
        part = targets[window]
        part[own, 0], part[inside, 1], part[own, 2:4], part[own, 4:] = bell[own] * fitness, 1, way[own], np.log(size)
        emphasis[window][own] = weight / max(size.prod(), 6)
    heat = targets[..., 0].ravel()
    return targets.reshape(-1, 6), ~ignored.ravel() | (heat > WARM), emphasis.ravel() * heat * (heat > WARM)


def _learn_patches(views: Sequence[View], folds: int, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
    levels = _each_level(views)
    wanted = [patch_targets(view.tokens[number].shape, view.on_level(number)) for view, number in levels]
    warm_share = min(1, OBJECT_ROWS / max(sum(np.count_nonzero(emphasis) for _, _, emphasis in wanted), 1))
    parts = []
    for (view, number), (targets, counts, emphasis) in zip(levels, wanted, strict=True):
        chance = np.where(emphasis > 0, warm_share, min(1, BACKGROUND_ROWS / len(levels) / len(targets)))
        taken = counts & (rng.random(len(targets)) < chance)
        features = network.patch_features(Level.of(view.tokens[number]))
        columns = features, targets, 1 / chance, emphasis, np.full(len(targets), view.fold)
        parts.append([column[taken] for column in columns])
    features, targets, stands_for, emphasis, fold = map(np.concatenate, zip(*parts, strict=True))
    heat, warm = targets[:, 0], emphasis > 0
    # Small objects have few patches, and rare classes few objects, so their patches count for more.
    boost = (emphasis / heat.clip(WARM) / np.median(emphasis[warm] / heat[warm])).clip(1, MOST_BOOST)
    heats = ridge(features, targets[:, :2], stands_for * (1 + CENTRE_WEIGHT * heat * boost), fold, folds, HEAT_PENALTY)
    boxes = ridge(features[warm], targets[warm, 2:], emphasis[warm], fold[warm], folds, BOX_PENALTY)
    return [{"patch_weights": np.hstack(pair)} for pair in zip(heats, boxes, strict=True)]


# The second stage


def jittered(boxes: np.ndarray, rng: np.random.Generator, strength: float = 1) -> np.ndarray:
    """Boxes that are about as wrong as the first stage's."""
    centres, size = np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2), np.tile(sides(boxes), 2)
    moves = strength * rng.standard_normal(boxes.shape) * rng.uniform(*JITTER, (len(boxes), 1))
    zoom = np.exp(strength * SCALE_JITTER * rng.standard_normal((len(boxes), 1)))
    moved = boxes + moves.clip(-network.LONGEST_MOVE, network.LONGEST_MOVE) * size
    return np.asarray((moved - centres) * zoom + centres, np.float32)


def _learn_boxes(
    views: Sequence[View], maps: Sequence[Sequence[np.ndarray]], folds: int, rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """It learns from the first stage's held-out maps, since those of the frames that it has seen are too good."""
    all_objects = [view.on_level(number) for view, number in _each_level(views)]
    copies_each = JITTERED_ROWS / sum(objects.weights @ objects.suited for objects in all_objects)
    parts = []
    for view, its_maps in zip(views, maps, strict=True):
        levels = view.levels
        for number, level in enumerate(levels):
            objects = view.on_level(number)
            copies = (copies_each * objects.weights * objects.suited + rng.random(len(view.boxes))).astype(int)
            proposed = network.propose(level, its_maps[number])[0][: PROPOSED_ROWS // len(all_objects) + 1]
            boxes = level.clipped(np.vstack([jittered(objects.boxes.repeat(copies.clip(0, 100), 0), rng), proposed]))
            truth, weights = np.vstack([np.zeros(4), objects.boxes]), np.append(1, objects.weights)
            overlaps = iou(boxes, truth)
            nearest = overlaps.argmax(1)
            features = (
                network.outline_features(levels, its_maps, number, boxes),
                network.contents_of(levels, number, boxes),
            )
            moves = (truth[nearest] - boxes) / np.tile(sides(boxes), 2)
            columns = *features, moves, overlaps.max(1), np.full(len(boxes), view.fold)
            parts.append([column[weights[nearest] > 0] for column in columns])
    outlines, contents, moves, overlap, fold = map(np.concatenate, zip(*parts, strict=True))
    near, ones = overlap > REACHABLE, np.ones(len(fold))
    edges = ridge(outlines[near], moves[near], ones[near], fold[near], folds, EDGE_PENALTY)
    fits = ridge(np.hstack([outlines, contents]), overlap[:, None], ones, fold, folds, FIT_PENALTY)
    return [{"edge_weights": edge, "fit_weights": fit} for edge, fit in zip(edges, fits, strict=True)]
