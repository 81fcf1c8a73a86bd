"""The detector's arithmetic, from the patch tokens of one level of an image pyramid to boxes.

It has two stages, as Faster R-CNN has (Ren et al. 2015). In the first, each patch says how near it lies to an object's
centre and where that object's box is, as in CenterNet and FCOS. The second samples a grid around each proposed box,
moves the box's edges, predicts how well it then fits (Jiang et al. 2018) and names it. Every step is linear in features
that need no training, so ridge regression can solve it.

All of it follows the array API, so that the tracer can record it. Boxes are in patches of their level.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from handful.boxes import paired_iou
from handful.heads.base import Array
from handful.heads.spaces import unit

State = Mapping[str, Array]

WIDTH = 256  # of a token, whose dimensions are principal components
TOKEN_STEP = 0.2  # Tokens are stored as bytes, in multiples of this.
NEIGHBOUR_WIDTH = 24  # leading dimensions that are taken of each neighbour
ADJACENT = np.array([(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across], np.float32)
NEIGHBOURS = np.concatenate([distance * ADJACENT for distance in (1, 2, 4)])

LEAST_HEAT = 0.05  # of a proposal
PROPOSAL_OVERLAP, OBJECT_OVERLAP = 0.5, 0.4  # the IoUs above which the weaker of two boxes is dropped
GRID, CONTEXT = 12, 1.5  # samples along a side, and the times that they span the box
MARGIN = 2  # of those samples lie outside each edge
GRID_WIDTH, LAYOUT_WIDTH = 16, 4  # leading dimensions that are sampled, and that are kept with their places
PROFILE_GAIN, SIZE_GAIN = 30, 5  # bring these features to the scale of the tokens
LONGEST_MOVE = 0.45  # of an edge, as a share of the box's side
LEAST_SIDE = 0.1
TINY = 1e-6


class Level(NamedTuple):
    """A frame at one scale: float32 (rows * columns, WIDTH) tokens, row by row, and its two sides as scalars."""

    tokens: Array
    rows: Array
    columns: Array

    @classmethod
    def of(cls, tokens: Array) -> "Level":
        """From int8 (rows, columns, WIDTH) tokens."""
        xp = array_namespace(tokens)
        sides = np.array(tokens.shape) if isinstance(tokens, np.ndarray) else tokens.node("Shape")
        sides = xp.astype(sides, xp.float32)
        return cls(xp.astype(xp.reshape(tokens, (-1, WIDTH)), xp.float32) * TOKEN_STEP, sides[0], sides[1])

    @property
    def extent(self) -> Array:
        """(4,) what a box that is given in shares of the frame is multiplied by."""
        return array_namespace(self.tokens).stack([self.columns, self.rows] * 2, axis=0)

    @property
    def places(self) -> tuple[Array, Array]:
        """Each patch's row and column."""
        xp = array_namespace(self.tokens)
        number = xp.astype(xp.arange(0, self.rows * self.columns, 1), xp.float32)
        row = xp.floor((number + 0.5) / self.columns)
        return row, number - row * self.columns

    def lookup(self, table: Array, row: Array, column: Array) -> Array:
        """The rows of a (patches, width) table at whole-numbered places, and zeros outside the frame."""
        xp = array_namespace(table)
        inside = (row >= 0) & (row < self.rows) & (column >= 0) & (column < self.columns)
        number = xp.where(inside, row * self.columns + column + 1, 0)
        return xp.take(xp.concat([table[:1] * 0, table], axis=0), xp.astype(number, xp.int64), axis=0)

    def around(self, table: Array, offsets: np.ndarray) -> Array:
        """(patches, offsets, width) the table at each patch's neighbours."""
        row, column = self.places
        return self.lookup(table, row[:, None] + offsets[:, 0], column[:, None] + offsets[:, 1])

    def sample(self, table: Array, boxes: Array, side: int, span: float) -> Array:
        """(boxes, side, side, width) the table on a grid over `span` times each box, by bilinear interpolation."""
        xp = array_namespace(table)
        steps = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5) * span + 0.5
        x, y = (boxes[:, axis, None] + steps * sides(boxes)[:, axis, None] - 0.5 for axis in range(2))
        x, y = x[:, None, :], y[:, :, None]
        left, top = xp.floor(x), xp.floor(y)
        upper, lower = (
            _mixed(self.lookup(table, row, left), self.lookup(table, row, left + 1), x - left) for row in (top, top + 1)
        )
        return _mixed(upper, lower, y - top)

    def clipped(self, boxes: Array) -> Array:
        xp = array_namespace(boxes)
        start = xp.minimum(xp.maximum(boxes[:, :2], 0), self.extent[:2] - LEAST_SIDE)
        return xp.concat([start, xp.minimum(xp.maximum(boxes[:, 2:], start + LEAST_SIDE), self.extent[:2])], axis=1)


class Found(NamedTuple):
    """Boxes, and what the second stage makes of each.

    Attributes:
        boxes: (n, 4) in shares of the frame's width and height.
        scores: (n,) from 0 to 1, growing with the belief that the box fits an object.
        contents: (n, features) what the box holds, which its class is told from.
    """

    boxes: Array
    scores: Array
    contents: Array

    def rows(self, numbers: Array) -> "Found":
        return Found(*(array_namespace(part).take(part, numbers, axis=0) for part in self))


def _mixed(first: Array, second: Array, share: Array) -> Array:
    return first + (second - first) * share[..., None]


def sides(boxes: Array) -> Array:
    return boxes[:, 2:] - boxes[:, :2]


def linear(features: Array, weights: Array) -> Array:
    """The last row of the weights is the intercept."""
    return features @ weights[:-1] + weights[-1]


def suppress(boxes: Array, scores: Array, overlap: float) -> Array:
    """The numbers of the boxes that greedy non-maximum suppression keeps, the best first."""
    if not isinstance(boxes, np.ndarray):
        kept = boxes[None].node("NonMaxSuppression", scores[None, None], [2**31 - 1], [float(overlap)])
        return array_namespace(kept).astype(kept[:, 2], np.int64)
    alive, kept = np.ones(len(boxes), bool), []
    by_top = np.argsort(boxes[:, 1], kind="stable")
    # A box that overlaps another this much starts within this band of it.
    reach = sides(boxes)[:, 1] * (1 / overlap - 1)
    first, last = (np.searchsorted(boxes[by_top, 1], edge) for edge in (boxes[:, 1] - reach, boxes[:, 3]))
    for number in np.argsort(-scores, kind="stable"):
        if alive[number]:
            kept.append(number)
            near = by_top[first[number] : last[number]]
            alive[near[paired_iou(boxes[number], boxes[near]) > overlap]] = False
    return np.array(kept, np.int64)


def _where_true(mask: Array) -> Array:
    return np.flatnonzero(mask) if isinstance(mask, np.ndarray) else mask.node("NonZero", dtype=np.int64)[0]


# The first stage


def patch_features(level: Level) -> Array:
    xp = array_namespace(level.tokens)
    neighbours = level.around(level.tokens[:, :NEIGHBOUR_WIDTH], NEIGHBOURS)
    return xp.concat([level.tokens, xp.reshape(neighbours, (-1, len(NEIGHBOURS) * NEIGHBOUR_WIDTH))], axis=1)


def patch_maps(state: State, level: Level) -> Array:
    """(patches, 6) the heat of a centre, whether the patch is in a box, the way to its centre and its log size."""
    return linear(patch_features(level), state["patch_weights"])


def propose(level: Level, maps: Array) -> tuple[Array, Array]:
    """Boxes and their heat. There is always one. Each is the mean of those that agree with it among its neighbours."""
    xp = array_namespace(maps)
    row, column = level.places
    centres, half = xp.stack([column, row], axis=1) + 0.5 + maps[:, 2:4], xp.exp(xp.clip(maps[:, 4:], -1, 5)) / 2
    boxes, heat = level.clipped(xp.concat([centres - half, centres + half], axis=1)), maps[:, 0]
    warm = _where_true(heat >= xp.minimum(xp.max(heat, axis=0), LEAST_HEAT))
    table = xp.concat([boxes, xp.maximum(heat, 0)[:, None] + TINY], axis=1)
    row, column, boxes, heat = (xp.take(part, warm, axis=0) for part in (row, column, boxes, heat))
    offsets = np.concatenate([ADJACENT, np.zeros((1, 2), np.float32)])
    near = level.lookup(table, row[:, None] + offsets[:, 0], column[:, None] + offsets[:, 1])
    votes = xp.maximum(paired_iou(boxes[:, None], near[..., :4]) - PROPOSAL_OVERLAP, 0) * near[..., 4] * near[..., 4]
    boxes = xp.sum(votes[..., None] * near[..., :4], axis=1) / xp.sum(votes, axis=1, keepdims=True)
    kept = suppress(boxes, heat, PROPOSAL_OVERLAP)
    return xp.take(boxes, kept, axis=0), xp.take(heat, kept, axis=0)


# The second stage


def _outline(level: Level, maps: Array, boxes: Array) -> tuple[Array, Array]:
    """Profiles across each box and beyond it, and a coarse picture of it. Both are (boxes, features).

    The profiles run along each axis, and are of the heat, of being in a box, of being in the frame, and of resembling
    the box's middle. None of these depends on what an object looks like, so a few objects are enough to learn from.
    """
    xp = array_namespace(maps)
    table = xp.concat([level.tokens[:, :GRID_WIDTH], maps[:, :2], xp.ones_like(maps[:, :1]) / 2], axis=1)
    grid = level.sample(table, boxes, GRID, CONTEXT)
    tokens, middle = grid[..., :GRID_WIDTH], slice(GRID // 3, -GRID // 3)
    centre = unit(xp.mean(tokens[:, middle, middle], axis=(1, 2)))
    likeness = xp.reshape(unit(xp.reshape(tokens, (-1, GRID**2, GRID_WIDTH))) @ centre[..., None], (-1, GRID, GRID, 1))
    planes = xp.concat([grid[..., GRID_WIDTH:], likeness], axis=3)
    bands = ((planes[:, MARGIN:-MARGIN], 1), (planes[:, :, MARGIN:-MARGIN], 2))
    profiles = xp.concat([pool(band, axis=axis) for band, axis in bands for pool in (xp.max, xp.mean)], axis=1)
    cells = xp.reshape(tokens[..., :LAYOUT_WIDTH], (-1, GRID // 2, 2, GRID // 2, 2, LAYOUT_WIDTH))
    picture = xp.reshape(xp.mean(cells, axis=(2, 4)), (-1, GRID**2 // 4 * LAYOUT_WIDTH))
    return PROFILE_GAIN * xp.reshape(profiles, (-1, 16 * GRID)), picture


def outline_features(levels: Sequence[Level], maps: Sequence[Array], number: int, boxes: Array) -> Array:
    """(boxes, features) which show where each object ends, on the level of this `number` and on the finest."""
    xp = array_namespace(boxes)
    profiles, picture = _outline(levels[number], maps[number], boxes)
    fine = _outline(levels[0], maps[0], boxes / levels[number].extent * levels[0].extent)[0] if number else profiles
    return xp.concat([profiles, fine, picture, SIZE_GAIN * xp.log(sides(boxes))], axis=1)


def contents_of(levels: Sequence[Level], number: int, boxes: Array) -> Array:
    """(boxes, WIDTH) each box's mean token on the level of this `number`, plus its middle's on the finest."""
    xp, level, finest = array_namespace(boxes), levels[number], levels[0]
    whole = xp.mean(level.sample(level.tokens, boxes, 3, 0.7), axis=(1, 2))
    return whole + xp.mean(finest.sample(finest.tokens, boxes / level.extent * finest.extent, 2, 0.4), axis=(1, 2))


def detect(state: State, levels: Sequence[Level], maps: Sequence[Array] | None = None) -> Found:
    """Every candidate in a frame, the best first.

    Its score is the geometric mean of its heat and of the IoU that its box is thought to have.

    Args:
        levels: The finest first.
        maps: Their `patch_maps`, if those are at hand.
    """
    xp, parts = array_namespace(levels[0].tokens), []
    maps = maps or [patch_maps(state, level) for level in levels]
    for number, level in enumerate(levels):
        boxes, heat = propose(level, maps[number])
        moves = linear(outline_features(levels, maps, number, boxes), state["edge_weights"])
        moves = xp.clip(moves, -LONGEST_MOVE, LONGEST_MOVE) * xp.concat([sides(boxes)] * 2, axis=1)
        boxes = level.clipped(boxes + moves)
        contents = contents_of(levels, number, boxes)
        features = xp.concat([outline_features(levels, maps, number, boxes), contents], axis=1)
        fit = linear(features, state["fit_weights"])[:, 0]
        parts.append(Found(boxes / level.extent, xp.sqrt(xp.clip(heat, TINY, 1) * xp.clip(fit, TINY, 1)), contents))
    found = Found(*(xp.concat(part, axis=0) for part in zip(*parts, strict=True)))
    return found.rows(suppress(found.boxes, found.scores, OBJECT_OVERLAP))


def class_probabilities(state: State, contents: Array) -> Array:
    """(boxes, classes) chances, given that a box shows a known class."""
    xp = array_namespace(contents)
    logits = linear(contents, state["class_weights"])
    odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return odds / xp.sum(odds, axis=1, keepdims=True)


def unknown_scores(state: State, contents: Array) -> Array:
    """(boxes,) the cosine distance to the nearest example, once what varies within a class is played down."""
    return 1 - array_namespace(contents).max(unit(contents @ state["whitening"]) @ state["bank"].T, axis=1)
