"""First guesses, for the time before there is a model: the places in a frame that look like a box that was drawn.

This is template matching on patch tokens, which needs no fit, so that one box is enough. Its boxes are looser than
the detector's, and it knows nothing of what is background.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from handful.boxes import areas, intersections
from handful.encoders import PATCH, Encoder
from handful.encoders.encoder import resized
from handful.errors import UnreadableImageError
from handful.features.pyramid import LAYERS
from handful.features.tiling import Tiling, cut, stitch
from handful.images import decode, holding_memory
from handful.model.box_decisions import MarkedBox

OBJECT_PATCHES = 6  # along a drawn box's side, within half an octave
FRAME_PATCHES = (100, 4_096)
CELLS = (np.arange(3) - 1) / 3  # where a box is sampled along each side, in shares of that side from its centre
FINER = 4  # places that are tried along the side of a patch
FAINT, SURE = 0.3, 0.45  # the least likeness, where that of a drawn box to itself is 1
NEARLY_BEST = 0.8  # of the best likeness in a frame; a guess with less is not sure
MOST_COVERED = 0.5  # of the smaller of two guesses
MOST_PEAKS = 500  # for one drawn box


class Exemplar(NamedTuple):
    """A box that was drawn on the image at `path`, whose width and height are `size`."""

    path: Path
    size: tuple[int, int]
    box: MarkedBox


class Guess(NamedTuple):
    label: str
    corners: np.ndarray
    likeness: float


class Matcher:
    """Any thread may use it. It keeps the tokens of the last few frames."""

    def __init__(self, encoder: Encoder) -> None:
        """`encoder` is a detector's, whose tokens end with those of the last layer."""
        self._encoder = encoder
        self._tokens = lru_cache(maxsize=8)(self._encode)
        self._template = lru_cache(maxsize=256)(self._template_of)

    def guesses(self, path: Path, size: tuple[int, int], exemplars: Sequence[Exemplar]) -> list[Guess]:
        """The likest first. An object is taken to fill the same share of every frame."""
        by_patches = defaultdict(list)
        for exemplar in exemplars:
            by_patches[_patches_for(exemplar)].append(exemplar)
        found = []
        for patches, alike in by_patches.items():
            tokens = self._tokens(path, patches)
            per_pixel = np.divide(tokens.shape[1::-1], size)
            for exemplar in alike:
                try:
                    mean, cells, own_likeness = self._template(exemplar)
                except UnreadableImageError:  # Its file has gone, which is no fault of this frame.
                    continue
                sides = np.diff(np.reshape(exemplar.box.corners, (2, 2)), axis=0)[0]
                sides = sides * np.sqrt(np.prod(size) / np.prod(exemplar.size)) * per_pixel
                boxes, likeness = _peaks(_unit(tokens - mean) @ cells.T / own_likeness, sides)
                boxes = (boxes / np.tile(per_pixel, 2)).clip(0, np.tile(size, 2))
                found += [Guess(exemplar.box.label, *one) for one in zip(boxes, likeness.tolist(), strict=True)]
        return _apart(sorted(found, key=lambda guess: -guess.likeness))

    @holding_memory()
    def _encode(self, path: Path, patches: float) -> np.ndarray:
        """(rows, columns, width) the tokens of a frame that is scaled to about so many patches."""
        picture = decode(path, checked=False)
        shape = (np.asarray(side, np.float64) for side in (picture.height, picture.width))
        down, across = Tiling(1, patches, patches, patches * PATCH**2).layout(*shape)
        tiles = cut(resized(picture, int(down.pixels), int(across.pixels)), down, across)
        tokens = np.stack([self._encoder.embed_patches(tile)[1] for tile in tiles])
        width = tokens.shape[-1] // len(LAYERS)  # Earlier layers tell like objects apart by their shade and place.
        return np.asarray(stitch(tokens[..., -width:], down, across, width))

    def _template_of(self, exemplar: Exemplar) -> tuple[np.ndarray, np.ndarray, float]:
        """Its frame's mean token, the (cells, width) tokens in the box, and how like those the box itself comes out."""
        tokens = self._tokens(exemplar.path, _patches_for(exemplar))
        mean = tokens.mean((0, 1))
        start, end = np.reshape(exemplar.box.corners, (2, 2)) / exemplar.size * tokens.shape[1::-1]
        x, y = ((start + end) / 2 + CELLS[:, None] * (end - start)).T
        cells = _sampled(_unit(tokens - mean), x, y)
        # Mixed with its mirror images, a template also suits objects that are lit or turned otherwise.
        template = _unit(5 * cells + cells[::-1] + cells[:, ::-1] + cells[::-1, ::-1])
        return mean, template.reshape(len(CELLS) ** 2, -1), float((template * cells).sum(-1).mean())


def _unit(tokens: np.ndarray) -> np.ndarray:
    return np.asarray(tokens / np.linalg.norm(tokens, axis=-1, keepdims=True).clip(1e-6))


def _patches_for(exemplar: Exemplar) -> float:
    """In steps of an octave, so that boxes of about one size share the encoder's work."""
    wanted = OBJECT_PATCHES**2 * np.prod(exemplar.size) / areas(np.array(exemplar.box.corners))
    octaves = np.round(np.log2(wanted / FRAME_PATCHES[1]) / 2)
    return float(np.clip(4**octaves * FRAME_PATCHES[1], *FRAME_PATCHES))


def _sampled(grid: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(len(y), len(x), ...) by linear interpolation. Places are in patches, whose centres lie at the halves."""
    for axis, places in enumerate((y, x)):
        places = (places - 0.5).clip(0, grid.shape[axis] - 1)
        low = np.floor(places).astype(int)
        weight = np.expand_dims(places - low, [other for other in range(grid.ndim) if other != axis])
        grid = (1 - weight) * grid.take(low, axis) + weight * grid.take(low + 1, axis, mode="clip")
    return grid


def _peaks(maps: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes, in patches, in which the (rows, columns, cells) likenesses to a template's cells peak."""
    y, x = ((np.arange(count * FINER) + 0.5) / FINER for count in maps.shape[:2])
    offsets = np.array([(across, down) for down in CELLS for across in CELLS]) * sides
    best = np.mean([_sampled(maps[..., n], x + across, y + down) for n, (across, down) in enumerate(offsets)], axis=0)
    is_peak = (best == scipy.ndimage.maximum_filter(best, FINER + 1)) & (best > FAINT)
    rows, columns = np.argwhere(is_peak)[np.argsort(-best[is_peak])[:MOST_PEAKS]].T
    centres = np.column_stack([x[columns], y[rows]])
    return np.hstack([centres - sides / 2, centres + sides / 2]), best[rows, columns]


def least_sure(guesses: Sequence[Guess]) -> float:
    """The likeness from which a guess is proposed. How alike objects come out differs much between kinds of image."""
    return max(SURE, NEARLY_BEST * max((guess.likeness for guess in guesses), default=0))


def _apart(guesses: Sequence[Guess]) -> list[Guess]:
    """Each in turn, unless it lies on an earlier one."""
    boxes = np.array([guess.corners for guess in guesses]).reshape(-1, 4)
    alive, sizes = np.ones(len(boxes), bool), areas(boxes)
    for number, box in enumerate(boxes):
        if alive[number]:
            covered = intersections(box, boxes) > MOST_COVERED * np.minimum(sizes, sizes[number])
            alive[number + 1 :] &= ~covered[number + 1 :]
    return [guess for guess, lives in zip(guesses, alive, strict=True) if lives]
