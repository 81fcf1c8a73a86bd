"""COCO's average precision (Lin et al. 2014), without its limit of 100 boxes a frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handful.boxes import SAME_OBJECT, areas, intersections, iou, match

COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


class Comparison(NamedTuple):
    """One frame's found boxes, and its true ones.

    Attributes:
        found: (n, 4), in order of falling `scores`.
        regions: (r, 4) crowds. A box that is found inside one is neither right nor wrong.
    """

    found: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    regions: np.ndarray = np.zeros((0, 4))

    def judged(self, least: float = SAME_OBJECT) -> tuple[np.ndarray, np.ndarray]:
        """For each found box, the true one that it stands for or -1, and whether it counts."""
        matched = match(iou(self.found, self.truth), least)
        covered = intersections(self.found[:, None], self.regions[None]).max(axis=1, initial=-1)
        return matched, (matched >= 0) | (covered < least * areas(self.found))


def average_precision(frames: Sequence[Comparison], overlaps: Sequence[float] | np.ndarray = (SAME_OBJECT,)) -> float:
    """The mean, over these least IoUs and over 101 recalls, of the best precision at that recall or more.

    It is NaN if there is no true box.
    """
    objects = sum(len(frame.truth) for frame in frames)
    if not objects:
        return float("nan")
    order = np.argsort(-np.concatenate([frame.scores for frame in frames]), kind="stable")
    precisions = []
    for least in overlaps:
        matched, counts = (np.concatenate(part)[order] for part in zip(*(f.judged(least) for f in frames), strict=True))
        right = np.cumsum(matched[counts] >= 0)
        best_from_here = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
        precisions.append(np.append(best_from_here, 0)[np.searchsorted(right / objects, RECALLS)])
    return float(np.mean(precisions))
