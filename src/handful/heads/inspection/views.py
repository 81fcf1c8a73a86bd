"""What inspection keeps of each example beside its patches, and the views of parts that a fit works on.

A frame's layout is a coarse grid of cells, each the mean look of a region. An example's study holds those cells. It may
also hold turned copies of the example, and the patches around marks that were drawn on it. With these a model is fitted
again, and its sensitivity measured again, without any image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from safetensors.numpy import load, save

from handful.heads.base import Array
from handful.heads.examples import Examples
from handful.heads.patches import LEVELS, Frame, Patches, compact, restore
from handful.heads.spaces import TINY, unit

SIDE = 16  # cells along each side of a frame, whatever its shape
CELLS = SIDE * SIDE
TURNED_PATCHES = 256  # that are kept of a turned copy
MARK_LENGTHS = (0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0, 11.0)  # in patches. Model files rely on this order.
CELL_CENTRES = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE


def centres_along(profile: Array) -> Array:
    """The centre of each entry of a one-dimensional array, as a share of its length."""
    xp = array_namespace(profile)
    ones = xp.ones_like(profile)
    return (xp.cumulative_sum(ones, axis=0) - 0.5) / xp.sum(ones, axis=0)


def interpolation(wanted: Array, given: Array) -> Array:
    """(wanted, given) weights that resample between two sets of `centres_along`, and average where they shrink."""
    xp = array_namespace(wanted if isinstance(given, np.ndarray) else given)
    step = 2 * xp.maximum(wanted[:1], given[:1])
    weights = xp.maximum(1 - xp.abs(wanted[:, None] - given[None, :]) / step, 0)
    return weights / xp.sum(weights, axis=1, keepdims=True)


def cells_of(texture: Array, width: int) -> Array:
    """(CELLS, width) unit vectors, row by row, for a frame's (rows, columns, width) unit vectors."""
    xp = array_namespace(texture)
    down, across = (interpolation(CELL_CENTRES, centres_along(edge)) for edge in (texture[:, 0, 0], texture[0, :, 0]))
    return unit(xp.reshape(down @ xp.reshape(across @ texture, (-1, SIDE * width)), (CELLS, width)))


def cell_bytes(tokens: np.ndarray) -> np.ndarray:
    """The cells of a `Frame`'s tokens, as int8. Only their directions count."""
    width = tokens.shape[-1] // 2
    cells = cells_of(unit(tokens[..., :width].astype(np.float32)), width)
    return np.asarray(np.rint(cells * LEVELS / (np.abs(cells).max(1, keepdims=True) + TINY)), np.int8)


def study_of(cells: np.ndarray, turned: Sequence[Frame] = (), marks: np.ndarray | None = None) -> bytes:
    """An example's study, as the table keeps it.

    Args:
        cells: Its `cell_bytes`.
        marks: int8 (MARK_LENGTHS, patches, 2 * width) tokens around each mark; zeros for a mark that did not fit.
    """
    arrays = {"cells": cells} | ({} if marks is None else {"marks": marks})
    for number, frame in enumerate(turned):
        records = np.frombuffer(compact(frame), np.int8).reshape(-1, frame.tokens.shape[-1] + 2)[:TURNED_PATCHES]
        turn = {"vector": frame.vector, "cells": cell_bytes(frame.tokens), "records": records}
        arrays |= {f"{number}/{name}": array for name, array in turn.items()}
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def has_marks(study: bytes | None) -> bool:
    return study is not None and "marks" in load(study)


@dataclass(frozen=True, eq=False)
class View:
    """An example as it was given, or a turned copy of it.

    Attributes:
        row: The example's number.
        part: Equal for the views that must be held out together.
        records: Its patches, as the table keeps them.
        layout: Its `cell_bytes`, or None if they are lost.
        marks: As in `study_of`, or None.
    """

    row: int
    part: int
    vector: np.ndarray
    records: bytes
    layout: np.ndarray | None
    marks: np.ndarray | None = None

    @property
    def size(self) -> int:
        """How many of its patches are kept."""
        return len(self.records) // (2 * len(self.vector) + 2)

    def patches(self, most: int | None = None) -> Patches:
        return restore(self.records, len(self.vector), most)[0]

    def texture(self, most: int | None = None) -> np.ndarray:
        """That half of its `patches` alone."""
        records = np.frombuffer(self.records, np.int8).reshape(self.size, -1)
        return np.asarray(unit(records[:most, : len(self.vector)].astype(np.float32)))

    def place(self, patch: int) -> np.ndarray:
        """A patch's x and y, as shares of the frame."""
        record = len(self.records) // self.size
        return np.asarray(restore(self.records[patch * record :][:record], len(self.vector))[1][0])

    def cells(self) -> np.ndarray:
        shape = CELLS, len(self.vector)
        return np.zeros(shape, np.float32) if self.layout is None else unit(self.layout.astype(np.float32))


def views_of(examples: Examples) -> list[View]:
    """One view for each example, in order, and after those the turned copies."""
    assert examples.patches is not None
    given, turned = [], []
    for row, part in enumerate(examples.held_out_together().tolist()):
        records, vector = examples.patches[row], examples.embeddings[row]
        study = None if examples.studies is None else examples.studies[row]
        arrays = load(study) if study else {}
        cells = arrays["cells"] if study else _cells_of_records(records, len(vector))
        given.append(View(row, part, vector, records, cells, arrays.get("marks")))
        for number in range(sum(name.endswith("/vector") for name in arrays)):
            copy = [arrays[f"{number}/{name}"] for name in ("vector", "records", "cells")]
            turned.append(View(row, part, copy[0], copy[1].tobytes(), copy[2]))
    return given + turned


def _cells_of_records(records: bytes, width: int) -> np.ndarray | None:
    """For an example of an older model, which has no study. None unless the table has kept all of its patches."""
    table = np.frombuffer(records, np.int8).reshape(-1, 2 * width + 2)
    columns, rows = (len(np.unique(table[:, axis])) for axis in (-2, -1))
    if rows * columns != len(table):
        return None
    return cell_bytes(table[np.lexsort((table[:, -2], table[:, -1])), :-2].reshape(rows, columns, -1))
