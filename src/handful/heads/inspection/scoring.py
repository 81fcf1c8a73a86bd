"""From a frame's features to its scores, in plain arithmetic that NumPy runs and the tracer records.

A patch is odd by its distance from the nearest good one, as in PatchCore (Roth et al. 2022) and AnomalyDINO (Damm et
al. 2025). Defective examples only ever multiply that distance, so a kind that was never shown keeps its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.patches import Frame, Patches, is_blank, patches_of
from handful.heads.spaces import softmax, unit

WORST_PATCHES = 3  # a count and not a share, so that a small defect is not lost in a large frame
TAUGHT_GAIN = 0.6  # a patch just like a known defect counts 1 + this many times; more would hide other kinds
POOLING_POWER = 16  # a patch that scores a tenth below the worst has a fifth of its say in the kind
SHARPNESS = 30.0  # logits for each unit of cosine between a frame and a good class
DECISIVENESS = 8.0  # log odds of a defect for each unit of log score above the pass limit
BLANK_SCORE = 1000.0  # above any limit
LEAST = 1e-4  # distances below this are rounding


@dataclass(frozen=True)
class State:
    """What is learned. A product is a good class, and a kind is a defective one.

    Attributes:
        products, kinds: Their class numbers.
        looks: (products, width) the mean frame of each product.
        reach: (products,) the distance from that at which a whole frame scores 1.
        banks: (products, width, centres) the coreset of each product's good patches.
        typical: (products,) the raw score of a typical held-out good part, which is the unit of all scores.
        origin, directions: (width,) and (width, directions), which measure a patch's content: 0 is good, 1 a defect.
        prototypes: (kinds, width) the content of each kind's odd patches.
        kind_sharpness: Logits for each unit of cosine with those.
    """

    products: np.ndarray
    looks: np.ndarray
    reach: np.ndarray
    banks: np.ndarray
    typical: np.ndarray
    kinds: np.ndarray
    origin: np.ndarray
    directions: np.ndarray
    prototypes: np.ndarray
    kind_sharpness: float = SHARPNESS


class Measured(NamedTuple):
    """A frame's scores before any limit is applied.

    Attributes:
        product_cosines: (products,).
        patch_scores: (patches,) against the nearest product.
        worst: The mean of the worst of those.
        strangeness: The score of the frame as a whole, which catches a missing part or a wrong one.
        odd_content: (width,) what the worst patches show.
    """

    product_cosines: Array
    patch_scores: Array
    worst: Array
    strangeness: Array
    odd_content: Array


class Scores(NamedTuple):
    """The answer for one frame. All grow with doubt.

    Attributes:
        probabilities: (classes,). The likeliest is a good class exactly if the frame passes, or if there is no kind.
        unknown_score: Above 1 if the frame neither passes nor resembles a kind of defect.
        defect_score: 1 for a typical good part.
        x, y: The worst spot, as shares of the upright frame's width and height.
        defect_map: (rows, columns) the patches' scores, in the units of `defect_score`.
    """

    probabilities: Array
    unknown_score: Array
    defect_score: Array
    x: Array
    y: Array
    defect_map: Array


def measure(state: State, vector: Array, patches: Patches) -> Measured:
    xp = array_namespace(vector)
    cosines = state.looks @ unit(vector)
    product = xp.argmax(cosines, axis=0)
    likeness = xp.max(patches.texture @ xp.take(state.banks, product, axis=0), axis=1)
    scores = xp.maximum(1 - likeness, LEAST) / xp.take(state.typical, product, axis=0)
    if len(state.kinds):
        resemblance = xp.max((patches.content - state.origin) @ state.directions, axis=1)
        scores = scores * (1 + TAUGHT_GAIN * xp.clip(resemblance, 0, 1))
    worst = xp.mean(xp.sort(scores, axis=0)[-WORST_PATCHES:], axis=0)
    strangeness = (1 - xp.max(cosines, axis=0)) / xp.take(state.reach, product, axis=0)
    strangeness = xp.where(is_blank(vector), BLANK_SCORE, strangeness)
    odd_content = unit((scores / xp.max(scores, axis=0)) ** POOLING_POWER @ patches.content)
    return Measured(cosines, scores, worst, strangeness, odd_content)


def score(state: State, n_classes: int, frame: Frame, pass_up_to: Array, kind_within: Array) -> Scores:
    """Score one traced frame. The two limits are no part of the state, so that a rate can change without a fit."""
    xp = array_namespace(frame.vector)
    found = measure(state, frame.vector, patches_of(frame.tokens, state.looks.shape[1]))
    defect_score = xp.maximum(found.worst, found.strangeness)
    excess = defect_score / pass_up_to
    logits, unknown_score = _best_at_zero(SHARPNESS * found.product_cosines), excess
    if len(state.kinds):
        cosines = state.prototypes @ found.odd_content
        kind_logits = _best_at_zero(state.kind_sharpness * cosines) + _log_odds(excess)
        logits = xp.concat([logits, kind_logits], axis=0)
        unlike_kinds = xp.minimum(excess, (1 - xp.max(cosines, axis=0)) / kind_within)
        unknown_score = xp.where(is_blank(frame.vector), excess, unlike_kinds)
    in_class_order = np.eye(n_classes, dtype=np.float32)[np.concatenate([state.products, state.kinds])]
    defect_map = found.patch_scores.node("Reshape", frame.tokens.node("Shape", end=2))
    x, y = _place_of_peak(xp.max(defect_map, axis=0)), _place_of_peak(xp.max(defect_map, axis=1))
    return Scores(softmax(logits) @ in_class_order, unknown_score, defect_score, x, y, defect_map)


def _best_at_zero(logits: Array) -> Array:
    return logits - array_namespace(logits).max(logits, axis=0)


def _log_odds(excess: Array) -> Array:
    """Of a defect. They are never 0, so that a frame just at the limit is of a good class."""
    xp = array_namespace(excess)
    return DECISIVENESS * xp.log(excess) + xp.where(excess > 1, LEAST, -LEAST)


def _place_of_peak(profile: Array) -> Array:
    """The centre of the highest cell, as a share of the length."""
    xp = array_namespace(profile)
    return (xp.astype(xp.argmax(profile, axis=0), xp.float32) + 0.5) / xp.sum(xp.ones_like(profile), axis=0)
