"""Tells an object from its background by colour and fineness alone, and swaps backgrounds.

Pictures are uint8 (side, side, 3) squares. The constants were chosen on validation sets.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

CELLS, CELL_SIDE = 6, 16  # For `stands_out`, a picture is so many cells across, of so many pixels.
STEPS, STEP_SIDE, MOST_MARGIN = 20, 4, 6  # For `outline`, a box's edges move in steps, at most so many inwards.
RIM = 1 / 8  # the share of the side, along each edge, that is taken for pure background


class Outline(NamedTuple):
    """Where a picture's object lies.

    Attributes:
        box: x0, y0, x1 and y1, as shares of the side.
        clarity: From 0 to 1, how much a pixel's look says about whether it is inside the box.
    """

    box: np.ndarray
    clarity: float

    @property
    def size(self) -> float:
        return float(np.sqrt(np.prod(self.box[2:] - self.box[:2])))


def outline(picture: np.ndarray) -> Outline:
    """The box around the middle whose inside differs most from its outside, by mutual information."""
    from scipy.special import xlogy

    light, red, yellow, slope = _looks(picture, STEPS * STEP_SIDE)
    levels = (
        np.digitize(light, [0.15, 0.3, 0.45, 0.6, 0.75, 0.9]),
        np.digitize(red, [-0.1, -0.02, 0.02, 0.1]),
        np.digitize(yellow, [-0.07, -0.015, 0.015, 0.07]),
        slope > 0.02,
    )
    kinds = np.unique(np.ravel_multi_index(levels, (7, 5, 5, 2)), return_inverse=True)[1].reshape(light.shape)
    counts, step = np.zeros((STEPS + 1, STEPS + 1, kinds.max() + 1)), np.arange(len(light)) // STEP_SIDE + 1
    np.add.at(counts, (step[:, None], step, kinds), 1)
    counts = counts.cumsum(0).cumsum(1)  # an integral histogram
    margins = np.array(list(product(range(1, MOST_MARGIN + 1), repeat=4)))
    x0, y0, x1, y1 = boxes = np.concatenate([margins.T[:2], STEPS - margins.T[2:]])
    inside, whole = counts[y1, x1] - counts[y0, x1] - counts[y1, x0] + counts[y0, x0], counts[-1, -1]

    def entropy(histograms: np.ndarray) -> np.ndarray:
        """Summed over the pixels."""
        return np.asarray(-xlogy(histograms, histograms / histograms.sum(-1, keepdims=True)).sum(-1))

    information = entropy(whole) - entropy(inside) - entropy(whole - inside)
    best = information.argmax()
    areas = np.array([inside[best].sum(), whole.sum() - inside[best].sum()])
    return Outline(boxes[:, best] / STEPS, float(information[best] / entropy(areas)))


def in_place_of(picture: np.ndarray, own: Outline, host: np.ndarray, hosts: Outline) -> np.ndarray:
    """The host with the picture's object over its own. The object is trimmed, so that none of its background comes."""
    x0, y0, x1, y1 = np.round(hosts.box * len(host)).astype(int).tolist()
    left, top, right, bottom = (own.box + np.array([1, 1, -1, -1]) / (2 * STEPS)) * len(picture)
    result = host.copy()
    size, box = (x1 - x0, y1 - y0), (left, top, right, bottom)
    result[y0:y1, x0:x1] = Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC, box)
    return result


def on_rim_of(picture: np.ndarray, host: np.ndarray, middle: float) -> np.ndarray:
    """The `middle` share of a picture on the host's rim, which is mirrored inwards to cover the host's object."""
    side = len(picture)
    rim, margin = max(round(RIM * side), 1), round((1 - middle) / 2 * side)
    inwards = np.pad(np.arange(rim), (0, side), "symmetric")  # for each distance from the edge, the one to copy
    places = np.arange(side)
    depth = np.minimum(places, places[::-1])
    source = np.where(places == depth, inwards[depth], side - 1 - inwards[depth])
    result = np.where((depth[:, None] <= depth)[..., None], host[source], host[:, source])
    inside = slice(margin, side - margin)
    result[inside, inside] = picture[inside, inside]
    return result


def stands_out(picture: np.ndarray) -> float:
    """The chance that a cell in the middle is less like the border than a cell of the border is.

    Cells are compared by colour, contrast and fineness, each with the most alike border cell that does not touch it.
    """
    light, red, yellow, slope = _looks(picture, CELLS * CELL_SIDE)

    def cells(values: np.ndarray) -> np.ndarray:
        return values.reshape(CELLS, CELL_SIDE, CELLS, CELL_SIDE).swapaxes(1, 2).reshape(CELLS**2, -1)

    looks = np.column_stack(
        [
            cells(light).mean(1),
            2 * cells(red).mean(1),
            3 * cells(yellow).mean(1),
            2 * cells(light).std(1),
            0.15 * np.log(cells(slope).mean(1) + 0.005),
        ]
    )
    places = np.indices((CELLS, CELLS)).reshape(2, -1).T
    depth = np.minimum(places, CELLS - 1 - places).min(1)
    comparable = (depth == 0) & (np.abs(places[:, None] - places).max(2) > 1)
    oddness = np.where(comparable, np.linalg.norm(looks[:, None] - looks, axis=2), np.inf).min(1)
    return float((oddness[depth == depth.max(), None] > oddness[depth == 0]).mean())


def _looks(picture: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(side, side) each: the lightness, red against green, yellow against blue, and the lightness's slope."""
    pixels = np.asarray(Image.fromarray(picture).resize((side, side), Image.Resampling.BOX)) / 255
    light = pixels.mean(2)
    return light, pixels[..., 0] - pixels[..., 1], light - pixels[..., 2], np.hypot(*np.gradient(light))
