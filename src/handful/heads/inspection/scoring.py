"""From a frame's features to its scores, in plain arithmetic that NumPy runs and the tracer records.

Each distance of `memory` is standardised on held-out good parts. The evidence of an odd patch and that of the layout
are then joined by a soft maximum, so that neither dilutes the other. Defective examples only ever multiply a patch's
distance, so a kind that was never shown keeps its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.inspection.memory import LEAST, Layout, Memory, compare_layout, mean_of_worst, patch_distances
from handful.heads.inspection.views import CELL_CENTRES, SIDE, cells_of, centres_along, interpolation
from handful.heads.patches import Frame, is_blank
from handful.heads.spaces import softmax, unit

TAUGHT_GAIN = 0.6  # A patch just like a known defect counts 1 + this many times; more would hide other kinds.
POOLING_POWER = 16  # A patch that scores a tenth below the worst has a fifth of its say in the kind.
LAYOUT_WEIGHT = 1.5  # The mean of three deviations varies less than one does.
BEYOND_DOUBT = 6.0  # deviations; the layout's evidence grows a quarter as fast above this, to keep scores readable
PLAINLY_ODD = 3.0  # deviations, from which an odd patch is the reason, whatever the layout says
SHARPNESS = 30.0  # logits for each unit of cosine between a frame and a good class
DECISIVENESS = 8.0  # log odds of a defect for each unit of log score above the pass limit
BLANK_EXCESS = 2.0  # A blank frame scores so many times the fail limit.


class Reason(StrEnum):
    """What speaks most against a part. The graph numbers them from 0, in this order."""

    ODD = "odd"
    MISPLACED = "misplaced"
    MISSING = "missing"
    UNLIKE = "unlike"
    BLANK = "blank"


class Scale(NamedTuple):
    """What one product's held-out good parts say about its distances.

    Attributes:
        centre, spread: (4,) of the logarithms of `odd`, `misplaced`, `missing` and `whole`.
        handicap: The deviations that are taken off the layout's evidence: 0 for parts that are all laid out alike.
        typical: The joined evidence of a typical good part.
        radius: The distance from the product's mean frame at which a frame scores 1 as a whole.
    """

    centre: Array
    spread: Array
    handicap: Array
    typical: Array
    radius: Array


class Kinds(NamedTuple):
    """What defective examples teach.

    Attributes:
        labels: (kinds,) their class numbers.
        origin, directions: (width,) and (width, directions), which measure a patch's content: 0 is good, 1 a defect.
        prototypes: (kinds, width) the content of each kind's odd patches.
    """

    labels: np.ndarray
    origin: np.ndarray
    directions: np.ndarray
    prototypes: np.ndarray

    def weigh(self, distances: Array, content: Array) -> Array:
        """The patches' distances, raised where their (..., width) content resembles a known defect."""
        if not len(self.labels):
            return distances
        xp = array_namespace(content)
        return distances * (1 + TAUGHT_GAIN * xp.clip(xp.max((content - self.origin) @ self.directions, axis=-1), 0, 1))


def odd_content(distances: Array, content: Array) -> Array:
    """(width,) what the worst of (patches,) show."""
    return unit((distances / array_namespace(content).max(distances, axis=0)) ** POOLING_POWER @ content)


class Judgement(NamedTuple):
    """One frame's defect score, and what stands behind it.

    Attributes:
        layout_score: The height of the layout's map, in the units of `score`.
        reason: A place in `Reason`, as a float.
    """

    score: Array
    layout_score: Array
    reason: Array


def evidence(scale: Scale, odd: Array, layout: Array) -> tuple[Array, Array, Array]:
    """In standard deviations: of `odd`, the mean of the (3,) distances of the layout, and the two joined."""
    xp = array_namespace(odd)
    deviations = (xp.log(xp.concat([odd[None], layout], axis=0)) - scale.centre) / scale.spread
    of_patches, of_layout = deviations[0], xp.mean(deviations[1:], axis=0)
    weighted = LAYOUT_WEIGHT * of_layout - scale.handicap
    weighted = xp.minimum(weighted, BEYOND_DOUBT + (weighted - BEYOND_DOUBT) / 4)
    joined = xp.maximum(of_patches, weighted) + xp.log(1 + xp.exp(-xp.abs(of_patches - weighted)))
    return of_patches, xp.minimum(of_layout, weighted), joined


def judge(scale: Scale, odd: Array, layout: Layout, cosine: Array) -> Judgement:
    """`cosine` is that of the frame with its product's mean frame. It catches a wrong part, whatever else is known.

    The score is in the units of a patch's distance: where the layout is as usual, twice the distance scores about 2.
    """
    xp = array_namespace(odd)
    of_patches, of_layout, joined = evidence(scale, odd, layout.distances)
    score, as_a_whole = xp.exp(scale.spread[0] * (joined - scale.typical)), (1 - cosine) / scale.radius
    number = {reason: float(place) for place, reason in enumerate(Reason)}
    lacks = xp.max(layout.lacking, axis=0) > xp.max(layout.strange, axis=0)
    reason = xp.where(lacks, number[Reason.MISSING], number[Reason.MISPLACED])
    reason = xp.where(of_patches >= xp.minimum(of_layout, PLAINLY_ODD), number[Reason.ODD], reason)
    reason = xp.where(as_a_whole > score, number[Reason.UNLIKE], reason)
    # The map's peak lies where the reason is.
    of_patches_score = odd / xp.exp(scale.centre[0])
    height = xp.exp(scale.spread[0] * of_layout)
    height = xp.where(reason == number[Reason.ODD], xp.minimum(height, of_patches_score), xp.maximum(height, score))
    return Judgement(xp.maximum(score, as_a_whole), height, reason)


def layout_map(layout: Layout) -> Array:
    """(SIDE, SIDE) from 0 to 1: where the frame has what its nearest example has not, or lacks what that has."""
    xp = array_namespace(layout.strange)
    differing = layout.strange + layout.lacking + LEAST
    return xp.reshape((differing / xp.max(differing, axis=0)) ** 2, (SIDE, SIDE))


class Scores(NamedTuple):
    """The answer for one frame. The scores grow with doubt.

    Attributes:
        probabilities: (classes,). The likeliest is a good class exactly if the frame passes, or if there is no kind.
        unknown_score: Above 1 if the frame neither passes nor resembles a kind of defect.
        defect_score: 1 for a typical good part.
        x, y: The worst spot, as shares of the upright frame's width and height.
        defect_map: (rows, columns) the patches' scores, in the units of `defect_score`. Zeros for a blank frame.
        reason: A place in `Reason`.
    """

    probabilities: Array
    unknown_score: Array
    defect_score: Array
    x: Array
    y: Array
    defect_map: Array
    reason: Array


def score(state: Mapping[str, Any], n_classes: int, frame: Frame) -> Scores:
    """Score one traced frame.

    Args:
        state: The fields of `Kinds`; those of `Memory` and `Scale`, stacked by product; `products`, their class
            numbers; `looks`, their mean frames; `kind_sharpness`; and the limits of the rule.
    """
    xp, width = array_namespace(frame.vector), state["looks"].shape[1]
    cosines = state["looks"] @ unit(frame.vector)
    product = xp.argmax(cosines, axis=0)
    memory = Memory(*(_of_product(state[field.name], product) for field in fields(Memory)))
    scale = Scale(*(_of_product(state[name], product) for name in Scale._fields))
    kinds = Kinds(*(state[name] for name in Kinds._fields))

    texture = unit(xp.astype(frame.tokens[..., :width], xp.float32))
    patch_map = patch_distances(memory, texture, state["bank"].shape[1])
    if len(kinds.labels):
        content = unit(xp.astype(frame.tokens[..., width:], xp.float32))
        patch_map = kinds.weigh(patch_map, content)
    distances, layout = xp.reshape(patch_map, (-1,)), compare_layout(memory, frame.vector, cells_of(texture, width))
    judged = judge(scale, mean_of_worst(distances), layout, xp.max(cosines, axis=0))

    blank = is_blank(frame.vector)
    defect_score = xp.where(blank, BLANK_EXCESS * state["fail_above"], judged.score)
    excess = defect_score / state["pass_up_to"]
    logits, unknown_score = _best_at_zero(SHARPNESS * cosines), excess
    if len(kinds.labels):
        likeness = kinds.prototypes @ odd_content(distances, xp.reshape(content, (-1, width)))
        kind_logits = _best_at_zero(float(state["kind_sharpness"]) * likeness) + _log_odds(excess)
        logits = xp.concat([logits, kind_logits], axis=0)
        unknown_score = xp.where(
            blank, excess, xp.minimum(excess, (1 - xp.max(likeness, axis=0)) / state["kind_within"])
        )
    in_class_order = np.eye(n_classes, dtype=np.float32)[np.concatenate([state["products"], kinds.labels])]

    ys, xs = centres_along(patch_map[:, 0]), centres_along(patch_map[0])
    regions = interpolation(ys, CELL_CENTRES) @ layout_map(layout) @ interpolation(xs, CELL_CENTRES).T
    regions = regions * (judged.layout_score / xp.max(regions, axis=(0, 1)))
    defect_map = xp.maximum(patch_map / xp.exp(scale.centre[0]), regions) * xp.where(blank, 0.0, 1.0)
    x = xp.take(xs, xp.argmax(xp.max(defect_map, axis=0), axis=0), axis=0)
    y = xp.take(ys, xp.argmax(xp.max(defect_map, axis=1), axis=0), axis=0)
    reason = xp.where(blank, float(list(Reason).index(Reason.BLANK)), judged.reason)
    return Scores(softmax(logits) @ in_class_order, unknown_score, defect_score, x, y, defect_map, reason)


def _of_product(stacked: np.ndarray, product: Array) -> Array:
    """With one product, the graph holds constants and copies nothing."""
    return stacked[0] if len(stacked) == 1 else array_namespace(product).take(stacked, product, axis=0)


def _best_at_zero(logits: Array) -> Array:
    return logits - array_namespace(logits).max(logits, axis=0)


def _log_odds(excess: Array) -> Array:
    """Of a defect. They are never 0, so that a frame just at the limit is of a good class."""
    xp = array_namespace(excess)
    return DECISIVENESS * xp.log(excess) + xp.where(excess > 1, LEAST, -LEAST)
