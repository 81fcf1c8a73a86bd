"""Put boxes into the pixels of the upright frame, whichever way round the annotation tool showed it.

Most tools show a photo upright, as its EXIF orientation says. Some show the pixels as they are stored. A quarter turn
swaps width and height, so the size that a tool recorded tells which kind it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.errors import InputError, UnreadableImageError
from handful.images.shapes import measure
from handful.sources.boxes.formats import Annotation
from handful.sources.left_out import LeftOut
from handful.sources.source import listing

SHAPE_TOLERANCE = 0.02  # by which the ratio of a scaled copy's sides may differ
OVERHANG = 0.5  # of a box's area; with more outside the frame, it was drawn on some other image
DECIMALS = 1  # Formats round differently, and the same boxes are to give the same model in each.

# For each EXIF orientation: whether the stored x and y change places, and whether the upright x and y are mirrored.
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


@dataclass(frozen=True)
class AnnotatedFrame:
    """An image whose objects somebody marked. Without boxes, it is known to be empty.

    Attributes:
        boxes: (n, 4) in pixels of the upright frame, from the top down.
        labels: Each box's class, or "" for a region with an unknown number of objects.
    """

    path: Path
    boxes: np.ndarray
    labels: list[str]


@dataclass(frozen=True)
class Located:
    """An annotation, with the file that holds it and the image that it is about."""

    annotation: Annotation
    file: Path
    image: Path

    @property
    def boxes(self) -> np.ndarray:
        return np.array([box for _, box in self.annotation.boxes], np.float64).reshape(-1, 4)

    def refusal(self, cause: str) -> InputError:
        return InputError(f"Cannot take boxes from {self.file}: for the image {self.image.name}, {cause}.")


def place(found: Sequence[Located], notes: list[str], left_out: LeftOut) -> list[AnnotatedFrame]:
    """The frames whose images can be read."""
    shapes = []
    for located in found:
        try:
            shapes.append((located, *measure(located.image)))
        except UnreadableImageError as error:
            left_out.add(f"annotated images that cannot be read ({error})", located.image.name)
    evidence = [_drawn_as_stored(*shape) for shape in shapes]
    usually_stored = evidence.count(True) > evidence.count(False)
    remarks: dict[str, list[str]] = {}
    frames = []
    for (located, width, height, orientation), proof in zip(shapes, evidence, strict=True):
        as_stored = orientation in _TURNS and (usually_stored if proof is None else proof)
        frame, said = _place(located, np.array([width, height]), orientation if as_stored else 1)
        if as_stored:
            said.append("Turned the boxes upright with their photos, since they were drawn on the stored pixels")
        elif orientation in _TURNS and frame.labels and not any(known is not None for known in evidence):
            said.append("Took the boxes of turned photos to be drawn upright. Check them in the report")
        for remark in said:
            remarks.setdefault(remark, []).append(located.image.name)
        frames.append(frame)
    notes.extend(f"{remark}: {listing(names, 3)}." for remark, names in remarks.items())
    return frames


def _same_shape(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> bool:
    return bool(abs(np.log(first[0] * second[1] / (first[1] * second[0]))) < SHAPE_TOLERANCE)


def _drawn_as_stored(located: Located, width: int, height: int, orientation: int) -> bool | None:
    """Whether the tool showed this photo as it is stored, or None if nothing tells."""
    if orientation not in (5, 6, 7, 8) or _same_shape((width, height), (height, width)):
        return None
    if size := located.annotation.size:
        return _same_shape(size, (height, width))
    reach = located.boxes[:, 2:].max(axis=0, initial=0) * (1 - SHAPE_TOLERANCE)
    fits_upright, fits_stored = (reach <= (width, height)).all(), (reach <= (height, width)).all()
    return None if fits_upright == fits_stored else bool(fits_stored)


def _place(located: Located, size: np.ndarray, orientation: int) -> tuple[AnnotatedFrame, list[str]]:
    """`size` is the upright frame's, and `orientation` is the turn that the boxes still need."""
    annotation, boxes, remarks = located.annotation, located.boxes, []
    swap, *mirrored = _TURNS.get(orientation, (0, 0, 0))
    shown = size[::-1] if swap else size
    if annotation.size and not annotation.relative and tuple(shown) != annotation.size:
        if not _same_shape(annotation.size, shown):
            stated = "{:g}×{:g}".format(*annotation.size)
            raise located.refusal(f"the boxes were drawn on {stated} pixels, but it has {size[0]}×{size[1]}")
        remarks.append("Scaled the boxes of images that have another size than when they were annotated")
    if (backwards := (boxes[:, 2:] < boxes[:, :2]).any(axis=1)).any():
        raise located.refusal(f"the box {boxes[backwards][0].tolist()} ends before it starts")
    shares = boxes.reshape(-1, 2, 2)  # (boxes, corners, x and y)
    shares = shares if annotation.relative else shares / (annotation.size or shown)
    whole, inside = (np.diff(corners, axis=1)[:, 0].prod(axis=1) for corners in (shares, shares.clip(0, 1)))
    if (outside := inside < (1 - OVERHANG) * whole).any():
        raise located.refusal(f"the box {boxes[outside][0].tolist()} lies outside its {size[0]}×{size[1]} pixels")
    shares = shares[..., ::-1] if swap else shares
    shares = np.sort(np.where(mirrored, 1 - shares, shares).clip(0, 1), axis=1)
    placed = (shares * size).reshape(-1, 4).round(DECIMALS).tolist()
    rows = [(y0, x0, y1, x1, label) for (x0, y0, x1, y1), (label, _) in zip(placed, annotation.boxes, strict=True)]
    kept = sorted({row for row in rows if min(row[2] - row[0], row[3] - row[1]) > 1})
    if len(kept) < len(rows):
        remarks.append("Left out boxes that are repeated, or no more than a pixel wide, in")
    upright = np.array([(x0, y0, x1, y1) for y0, x0, y1, x1, _ in kept]).reshape(-1, 4)
    return AnnotatedFrame(located.image, upright, [row[4] for row in kept]), remarks
