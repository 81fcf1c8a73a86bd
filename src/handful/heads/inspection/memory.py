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
    first, *others = (xp.max(placed @ memory.bank[chunk], axis=-1) for chunk in range(chunks))
    second = first - FAR
    for nearness in others:
        first, second = xp.maximum(first, nearness), xp.maximum(second, xp.minimum(first, nearness))
    behind = xp.minimum(first - second, MOST_BEHIND * memory.variety)
    return xp.maximum(xp.sum(centred * centred, axis=-1) / 2 - first + behind / 2, LEAST)


def compare_layout(memory: Memory, vector: Array, cells: Array) -> Layout:
    """For a frame's vector and its (CELLS, width) cells."""
    xp = array_namespace(vector)
    strange, lacking = _nearest_cells(_cell_distances(memory, cells), memory.reach)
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


def _nearest_cells(distances: Array, reach: Array) -> tuple[Array, Array]:
    """Two (references, CELLS): from the frame's cells to each reference's nearest within reach, and the reverse."""
    xp = array_namespace(distances)
    within = distances + xp.maximum(APART - reach, 0.0) * FAR
    return xp.min(within, axis=2).T, xp.min(within, axis=0)


class Remembered:
    """The memory of some views of good parts, which can also be had without any one part.

    Args:
        patches, references: The most that the memory may hold. It is padded to exactly these sizes.
    """

    def __init__(self, views: Sequence[View], patches: int, references: int) -> None:
        chosen = spread(views, patches // FEWEST_PATCHES)
        samples = [view.patches(patches // len(chosen)).texture for view in chosen]
        mean, axes = _principal_components(np.concatenate(samples))
        bank = _as_columns((np.resize(np.concatenate(samples), (patches, len(mean))) - mean) @ axes)
        owners = np.repeat([view.part for view in chosen], list(map(len, samples)))
        self._owners = np.resize(owners, (patches // CHUNK, CHUNK))

        chosen = spread(views, references)
        padded = [chosen[number % len(chosen)] for number in range(references)]
        self._parts, self._present = np.array([view.part for view in padded]), np.arange(references) < len(chosen)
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

    def without(self, part: int) -> Memory | None:
        """The memory that has not seen this part, or None if it knows no other."""
        present, own = self._present & (self._parts != part), self._owners == part
        if own.all() or not present.any():
            return None
        bank = self.memory.bank.copy()
        bank[:, -1][own] = -FAR
        return replace(self._among(present), bank=bank)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, at even steps."""
    return [items[place] for place in np.linspace(0, len(items), min(most, len(items)), endpoint=False).astype(int)]


def _lacking_by_reach(distances: np.ndarray) -> np.ndarray:
    return np.array([_nearest_cells(distances, reach)[1] for reach in REACHES])


def _principal_components(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = points.mean(0)
    axes = np.linalg.eigh((points - mean).T @ (points - mean))[1]
    return mean, np.ascontiguousarray(axes[:, : -AXES - 1 : -1])


def _as_columns(points: np.ndarray) -> np.ndarray:
    """Columns whose product with (x, 1) is |x|² / 2 less the distance from x."""
    return np.vstack([points.T, -np.sum(points * points, axis=1) / 2])
