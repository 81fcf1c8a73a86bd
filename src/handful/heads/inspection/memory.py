"""What is remembered of one product's good parts, and how far a frame lies from that.

A frame is compared in four ways, in plain arithmetic that NumPy runs and the tracer records:

- `odd`: its patches' distance from the nearest good patch anywhere, as in PatchCore (Roth et al. 2022) and AnomalyDINO
  (Damm et al. 2025).
- `misplaced`: its distance, region by region, from the one example that it is most like. Normal things in the wrong
  place, amount or combination match no single example.
- `missing`: the distance of that example's regions from the frame's, over what is usual for each region.
- `whole`: the distance of its vector from the nearest example's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.inspection.views import CELLS, SIDE, View
from handful.heads.spaces import unit

AXES, CELL_AXES = 128, 64  # principal components, in which patches and cells are compared
CHUNK = 1024  # good patches that meet a frame at a time, which bounds memory
MOST_BEHIND = 0.1  # The second nearest patch counts as at most so much farther, which spares a rare good variant.
FEWEST_PATCHES = 128  # of a view in the bank; fewer would all be its oddest
WORST = 3  # patches or cells; a count and not a share, so that a small defect is not lost in a large frame
NEAREST = 3  # examples, over which `missing` is averaged
REACHES = (1, 2, 4, SIDE)  # cells by which a region may move, from aligned parts to parts that lie anywhere
ENOUGH_REACH = 1.15  # A reach suffices if good parts' worst cells match within so many times what no limit gives.
ALIKE, UNALIKE = 0.2, 0.55  # distances between good parts' cells, over their variance, that are a variety of 0 and 1
FAR = 100.0  # above any distance
LEAST = 1e-4  # Distances below this are rounding.

Item = TypeVar("Item")

_ROW, _COLUMN = np.divmod(np.arange(CELLS, dtype=np.float32), SIDE)
APART = np.maximum(abs(_ROW[:, None] - _ROW), abs(_COLUMN[:, None] - _COLUMN))[:, None, :]


@dataclass(frozen=True)
class Memory:
    """A distance is half the squared one between unit vectors, which is 1 less their cosine.

    Attributes:
        mean, axes: (width,) and (width, AXES), the principal components of the good patches.
        bank: (chunks, AXES + 1, CHUNK) good patches on those axes, and under each minus half its squared length.
        vectors: (references, width) unit vectors of the examples that serve as references for the layout.
        cells: (CELL_AXES + 1, references * CELLS) their cells, laid out as `bank`.
        usual: (references, CELLS) how far each of those cells usually lies from another good part's nearest.
        absent: (references,) `FAR` for a reference that must not be used, and otherwise 0.
        reach: How many cells from its own place a region is looked for.
        variety: From 0 for good parts whose regions are all alike, to 1 for such as share no layout.
    """

    mean: Array
    axes: Array
    bank: Array
    vectors: Array
    cells: Array
    usual: Array
    absent: Array
    reach: Array
    variety: Array


class Layout(NamedTuple):
    """How a frame's layout differs from the good ones.

    Attributes:
        distances: (3,) `misplaced`, `missing` and `whole`.
        strange: (CELLS,) how far each of its cells lies from the nearest example's.
        lacking: (CELLS,) how far each cell of that example lies from the frame's.
    """

    distances: Array
    strange: Array
    lacking: Array


def patch_distances(memory: Memory, texture: Array, chunks: int) -> Array:
    """From (..., width) unit vectors to the nearest good patch. What lies off the axes counts in full.

    Where good parts vary much, a close match is partly luck. There the nearest patch of a second chunk, which holds
    other examples, has half of the say.
    """
    xp = array_namespace(texture)
    centred = texture - memory.mean
    placed = _with_one(centred @ memory.axes)
    nearness = [xp.max(placed @ memory.bank[chunk], axis=-1) for chunk in range(chunks)]
    return _distances(xp.sum(centred * centred, axis=-1) / 2, nearness, memory.variety)


def _distances(half_squares: Array, by_chunk: Sequence[Array], variety: Array) -> Array:
    """From half of each patch's squared length, and its largest product with the columns of each chunk."""
    xp = array_namespace(half_squares)
    first, second = by_chunk[0], by_chunk[0] - FAR
    for nearness in by_chunk[1:]:
        first, second = xp.maximum(first, nearness), xp.maximum(second, xp.minimum(first, nearness))
    behind = xp.minimum(first - second, MOST_BEHIND * variety)
    return xp.maximum(half_squares - first + behind / 2, LEAST)


def compare_layout(memory: Memory, vector: Array, cells: Array) -> Layout:
    """For a frame's vector and its (CELLS, width) cells."""
    xp = array_namespace(vector)
    within = _within_reach(_cell_distances(memory, cells), memory.reach)
    return _layout(memory, vector, xp.min(within, axis=2).T, xp.min(within, axis=0))


def _layout(memory: Memory, vector: Array, strange: Array, lacking: Array) -> Layout:
    """From two (references, CELLS): the distances of the frame's cells to each reference's nearest, and the reverse."""
    xp = array_namespace(vector)
    by_example = mean_of_worst(strange + lacking) + memory.absent
    nearest = xp.argmax(-by_example, axis=0)
    missing = xp.sort(mean_of_worst(lacking / memory.usual) + memory.absent, axis=0)[:NEAREST]
    missing = xp.where(missing < FAR, missing, missing[:1])  # There may be fewer references than that.
    whole = xp.min(1 - memory.vectors @ unit(vector) + memory.absent, axis=0)
    distances = xp.stack([xp.min(by_example, axis=0), xp.mean(missing, axis=0), whole], axis=0)
    return Layout(xp.maximum(distances, LEAST), xp.take(strange, nearest, axis=0), xp.take(lacking, nearest, axis=0))


def mean_of_worst(values: Array) -> Array:
    """Along the last axis."""
    xp = array_namespace(values)
    return xp.mean(xp.sort(values, axis=-1)[..., -WORST:], axis=-1)


def _with_one(points: Array) -> Array:
    xp = array_namespace(points)
    return xp.concat([points, xp.ones_like(points[..., :1])], axis=-1)


def _cell_distances(memory: Memory, cells: Array) -> Array:
    """(the frame's cells, references, their cells)."""
    xp = array_namespace(cells)
    placed = (cells - memory.mean) @ memory.axes[:, :CELL_AXES]
    distances = xp.sum(placed * placed, axis=1, keepdims=True) / 2 - _with_one(placed) @ memory.cells
    return xp.reshape(distances, (CELLS, -1, CELLS))


def _within_reach(distances: Array, reach: Array) -> Array:
    """`_cell_distances`, in which cells that lie further apart than `reach` are far from each other."""
    return distances + array_namespace(distances).maximum(APART - reach, 0.0) * FAR


class _Stretch(NamedTuple):
    """The columns of one chunk of the bank that hold one view's patches."""

    chunk: int
    columns: slice
    owner: View


class Remembered:
    """The memory of some views of good parts, with which a view can be compared as if some of them were absent.

    A view's patches meet the bank only once. Their nearest patch in each stretch of it is kept, and from those follow
    the distances for any choice of absent views.

    Args:
        patches, references: The most that the memory may hold. It is padded to exactly these sizes.
    """

    def __init__(self, views: Sequence[View], patches: int, references: int) -> None:
        chosen = spread(views, patches // FEWEST_PATCHES)
        samples = [view.texture(patches // len(chosen)) for view in chosen]
        mean, axes = _principal_components(points := np.concatenate(samples))
        bank = _as_columns(np.resize((points - mean) @ axes, (patches, axes.shape[1])))
        owners = np.resize(np.repeat(np.arange(len(chosen)), list(map(len, samples))), patches)
        starts = np.flatnonzero(np.diff(owners, prepend=-1) | (np.arange(patches) % CHUNK == 0)).tolist()
        self._stretches = [
            _Stretch(start // CHUNK, slice(start % CHUNK, (stop - 1) % CHUNK + 1), chosen[owners[start]])
            for start, stop in pairwise([*starts, patches])
        ]
        self._met: dict[View, tuple[np.ndarray, np.ndarray]] = {}

        self._references = chosen = spread(views, references)
        padded = [chosen[number % len(chosen)] for number in range(references)]
        self._parts, self._present = np.array([view.part for view in padded]), np.arange(references) < len(chosen)
        self._rows = np.array([view.row for view in padded])
        cells = (np.concatenate([view.cells() for view in padded]) - mean) @ axes[:, :CELL_AXES]
        blank = np.zeros((), np.float32)
        self.memory = Memory(
            mean=mean,
            axes=axes,
            bank=np.stack(np.split(bank, patches // CHUNK, axis=1)),
            vectors=unit(np.array([view.vector for view in padded])),
            cells=_as_columns(cells),
            usual=blank,
            absent=blank,
            reach=blank,
            variety=blank,
        )
        reach, variety, self._lacking = self._alignment(chosen, float(cells.var(0).sum()) / 2)
        self.memory = replace(self.memory, reach=np.float32(reach), variety=np.float32(variety))
        self.memory = self._among(self._present)

    def _alignment(self, chosen: Sequence[View], variance: float) -> tuple[int, float, np.ndarray]:
        """The reach that the good parts need, their variety, and (chosen, references, CELLS) what each one lacks."""
        lacking = np.array([_lacking_by_reach(_cell_distances(self.memory, view.cells())) for view in chosen])
        pairs = self._pairs(self._present)[: len(chosen)]
        if not pairs.any():
            return SIDE, 0.0, lacking[:, -1]
        worst = np.where(pairs[:, None], mean_of_worst(lacking), np.inf)  # (chosen, reaches, references)
        nearest = np.median(worst.min(2), axis=0)
        number = int(np.argmax(nearest <= ENOUGH_REACH * nearest[-1] + LEAST))
        apart = float(np.median(lacking[:, number][pairs].mean(1))) / max(variance, LEAST)
        return REACHES[number], float(np.clip((apart - ALIKE) / (UNALIKE - ALIKE), 0, 1)), lacking[:, number]

    def _pairs(self, present: np.ndarray) -> np.ndarray:
        """(references, references) True for two present references that show different parts."""
        return np.asarray((self._parts[:, None] != self._parts) & present[:, None] & present)

    def _among(self, present: np.ndarray) -> Memory:
        pairs = self._pairs(present)[: len(self._lacking)].astype(np.float32)
        usual = np.einsum("qr,qrc->rc", pairs, self._lacking) / pairs.sum(0).clip(1)[:, None]
        # Half of the divisor is the same everywhere, since a few examples say little about one cell.
        usual += max(usual[present].mean(), LEAST) if pairs.any() else 1
        return replace(self.memory, usual=usual, absent=np.where(present, 0, FAR).astype(np.float32))

    def compare(self, view: View, used: np.ndarray) -> tuple[np.ndarray, Layout] | None:
        """The view's `patch_distances` and its layout, beside the `used` examples of other parts. None without any."""
        present = self._present & (self._parts != view.part) & used[self._rows]
        if not present.any() or not self._counting(view, used).any():
            return None
        if view not in self._met:
            self._met[view] = self._meet(view.texture())
        return self._distances(*self._met[view], self._counting(view, used)), self._layout(view, self._among(present))

    def distances(self, texture: np.ndarray, view: View, used: np.ndarray) -> np.ndarray:
        """As in `compare`, for further (patches, width) unit vectors of the view."""
        return self._distances(*self._meet(texture), self._counting(view, used))

    def _counting(self, view: View, used: np.ndarray) -> np.ndarray:
        """(stretches,) True for those that may judge this view."""
        return np.array([owner.part != view.part and used[owner.row] for _, _, owner in self._stretches])

    def _meet(self, texture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half of each patch's squared length, and (stretches, patches) its largest product with each stretch."""
        centred, bank = texture - self.memory.mean, self.memory.bank
        placed = _with_one(centred @ self.memory.axes).T
        nearness = [(bank[chunk, :, columns].T @ placed).max(0) for chunk, columns, _ in self._stretches]
        return np.einsum("pw,pw->p", centred, centred) / 2, np.array(nearness)

    def _distances(self, half_squares: np.ndarray, nearness: np.ndarray, counting: np.ndarray) -> np.ndarray:
        chunks = np.array([stretch.chunk for stretch in self._stretches])
        by_chunk = [nearness[counting & (chunks == chunk)].max(0) for chunk in np.unique(chunks[counting])]
        return np.asarray(_distances(half_squares, by_chunk, self.memory.variety))

    def _layout(self, view: View, memory: Memory) -> Layout:
        """A reference has met all others already, and what is strange in one is what the other lacks."""
        if view not in self._references:
            return compare_layout(memory, view.vector, view.cells())
        number = self._references.index(view)
        strange = np.resize(self._lacking[:, number], self._lacking.shape[1:])  # padded as the references are
        return _layout(memory, view.vector, strange, self._lacking[number])


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, at even steps."""
    return [items[place] for place in np.linspace(0, len(items), min(most, len(items)), endpoint=False).astype(int)]


def _lacking_by_reach(distances: np.ndarray) -> np.ndarray:
    """(REACHES, references, CELLS). The reach is a square, so the least distance is sought down and then across."""
    by_row = distances.reshape(SIDE, SIDE, -1, SIDE, SIDE)  # its row and column, the reference, their row and column
    lacking = []
    for reach in REACHES[:-1]:
        down = [by_row[max(row - reach, 0) : row + reach + 1, :, :, row].min(0) for row in range(SIDE)]
        too_far = np.maximum(APART[:SIDE, :, None, :SIDE] - reach, 0) * FAR
        lacking.append((np.stack(down, axis=2) + too_far).min(0).reshape(-1, CELLS))
    return np.array([*lacking, distances.min(0)])


def _principal_components(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = points.mean(0)
    centred = points - mean
    axes = np.linalg.eigh(centred.T @ centred)[1]
    return mean, np.ascontiguousarray(axes[:, : -AXES - 1 : -1])


def _as_columns(points: np.ndarray) -> np.ndarray:
    """Columns whose product with (x, 1) is |x|² / 2 less the distance from x."""
    return np.vstack([points.T, -np.sum(points * points, axis=1) / 2])
