"""Sums up unlabelled images as a whitening and a few hundred landmarks, each the mean of similar images."""

import numpy as np

from handful.heads.centroid_audit import class_sums
from handful.heads.examples import shares_of, sort_key
from handful.heads.spaces import unit
from handful.heads.unlabelled.metric import learn_whitening, whiten

MOST_IMAGES = 2_000  # five for each landmark; more only make the same landmarks a little steadier
MOST_LANDMARKS = 400
FEWEST_IMAGES = 10  # different ones; fewer teach nothing
BURST_SHARE = 0.4  # of the usual cosine distance from an example to the nearest other object
SAME = 1e-5  # what float32 makes of a distance of zero


def means_by(vectors: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The mean of the rows that bear each number from 0."""
    return class_sums(vectors, numbers, shares_of(numbers), numbers.max() + 1)


def cosine_distances(units: np.ndarray) -> np.ndarray:
    """Between all pairs, in the condensed form that SciPy clusters."""
    from scipy.spatial.distance import squareform

    return squareform((1 - units @ units.T).clip(0), checks=False)


def alike_within(units: np.ndarray, limit: float) -> np.ndarray:
    """(rows,) numbers from 0 of the clusters that average linkage makes up to this cosine distance."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(units) < 2:
        return np.zeros(len(units), int)
    return fcluster(linkage(cosine_distances(units), "average"), limit, "distance") - 1


def burst_distance(examples: np.ndarray, group_ids: np.ndarray) -> float:
    """The cosine distance under which two images are taken for shots of one object, from the examples' unit vectors."""
    sample = np.argsort(sort_key(examples))[:: len(examples) // MOST_IMAGES + 1]
    distances = np.where(
        group_ids[sample, None] == group_ids[sample], np.inf, 1 - examples[sample] @ examples[sample].T
    )
    usual = np.median(distances.min(1))
    return max(BURST_SHARE * float(usual), SAME) if np.isfinite(usual) else SAME


def summarise_unlabelled(units: np.ndarray, burst: float) -> dict[str, np.ndarray]:
    """What a model keeps of an unlabelled set's (images, dimensions) unit vectors. A burst counts as one image.

    Returns:
        `directions` (dimensions, R) to whiten by, `landmarks` (L, dimensions), and `counts` (L,) of their images.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(units):
        units = unit(means_by(units, alike_within(units, burst)))
    if len(units) < FEWEST_IMAGES:
        directions, landmarks, counts = units[:0].T, units[:0], np.zeros(0, int)
    else:
        directions = learn_whitening(units, rounds=2)
        whitened = unit(whiten(units - units.mean(0), directions))
        tree = linkage(np.sqrt(cosine_distances(whitened)), "ward")
        numbers = fcluster(tree, min(MOST_LANDMARKS, len(units) // 2), "maxclust") - 1
        landmarks, counts = means_by(units, numbers), np.bincount(numbers)
    arrays = {"directions": directions, "landmarks": landmarks, "counts": counts}
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
