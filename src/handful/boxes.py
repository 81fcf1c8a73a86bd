"""The geometry of boxes. A box is x0, y0, x1 and y1, and several are the rows of an (n, 4) array."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

Box = tuple[float, float, float, float]

SAME_OBJECT = 0.5
"""The intersection over union (IoU) from which two boxes are taken to show one object, as in Pascal VOC."""

LEAST_AREA = 1e-9


def areas(boxes: Any) -> Any:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(first: Any, second: Any) -> Any:
    """The area that each pair of boxes shares. The two arrays are broadcast, and may be traced."""
    xp = array_namespace(first)
    width, height = (
        xp.maximum(xp.minimum(first[..., end], second[..., end]) - xp.maximum(first[..., start], second[..., start]), 0)
        for start, end in ((0, 2), (1, 3))
    )
    return width * height


def paired_iou(first: Any, second: Any) -> Any:
    """The IoU of each pair of boxes. The two arrays are broadcast, and may be traced."""
    shared = intersections(first, second)
    return shared / (areas(first) + areas(second) - shared + LEAST_AREA)


def iou(first: Any, second: Any) -> Any:
    """The (n, m) IoU of each of n boxes with each of m."""
    return paired_iou(first[:, None], second[None])


def match(overlaps: np.ndarray, least: float = SAME_OBJECT) -> np.ndarray:
    """For each found box, the true box that it stands for, or -1.

    As in COCO, each found box in turn takes the free true box that it overlaps most.

    Args:
        overlaps: The (found, true) IoU, with the surest found box first.
    """
    free, matched = overlaps.copy(), np.full(len(overlaps), -1)
    for row in np.flatnonzero(overlaps.max(axis=1, initial=-1) >= least - LEAST_AREA):
        best = free[row].argmax()
        if free[row, best] >= least - LEAST_AREA:
            matched[row], free[:, best] = best, -1
    return matched
