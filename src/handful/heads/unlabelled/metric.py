"""A measure of likeness that is learned from unlabelled images.

Near neighbours are mostly of one kind, so the directions in which they differ, such as pose and lighting, say little
about the kind. Whitening shrinks those directions.
"""

import numpy as np

from handful.heads.base import Array
from handful.heads.spaces import softmax, unit

NEIGHBOURS = 3  # with more, a small kind's neighbours are of other kinds
MOST_DIRECTIONS = 32  # more gained nothing on validation classes
LEAST_VARIANCE = 0.01  # of the total; a direction with much less is left as it is
SMOOTHING = 0.05  # the temperature, in cosines, of the neighbours that an image is averaged with


def cosines_to_others(units: np.ndarray) -> np.ndarray:
    """(rows, rows) cosines, with minus infinity from each row to itself."""
    cosines = units @ units.T
    np.fill_diagonal(cosines, -np.inf)
    return cosines


def whiten(vectors: Array, directions: Array) -> Array:
    """Shrink (rows, dimensions) along orthogonal `directions` (dimensions, R), each by its squared length."""
    return vectors - (vectors @ directions) @ directions.T


def learn_whitening(units: np.ndarray, rounds: int) -> np.ndarray:
    """The directions for `whiten`. Each round finds the neighbours with the whitening of the round before."""
    from scipy.linalg import eigh

    count, dimensions = units.shape
    directions = np.zeros((dimensions, 0), units.dtype)
    if count <= 2 * NEIGHBOURS:
        return directions
    centred = units - units.mean(0)
    for _ in range(rounds):
        cosines = cosines_to_others(unit(whiten(centred, directions)))
        nearest = np.argpartition(-cosines, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
        differences = (centred[:, None] - centred[nearest]).reshape(-1, dimensions)
        scatter = differences.T @ differences
        if not scatter.any():
            break
        largest = max(dimensions - MOST_DIRECTIONS, 0), dimensions - 1
        shares, axes = eigh(scatter / scatter.trace(), subset_by_index=largest)
        kept = np.sqrt(LEAST_VARIANCE / (shares.clip(0) + LEAST_VARIANCE))
        directions = axes * np.sqrt(1 - kept)
    return directions


def kind_vectors(units: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """The `units` as unit vectors whose cosines say whether two images are of one kind.

    They are centred and whitened by the `unlabelled` ones, and then moved half-way to their nearest neighbours.
    """
    whitened = unit(whiten(units - unlabelled.mean(0), learn_whitening(unlabelled, rounds=1)))
    if len(units) <= 2 * NEIGHBOURS:
        return whitened
    return unit(whitened + softmax(cosines_to_others(whitened) / SMOOTHING) @ whitened)
