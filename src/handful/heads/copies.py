"""The one rule for near-copies: images that are far more alike than the distinct images of their set."""

import numpy as np

from handful.heads.examples import number_by_appearance
from handful.heads.spaces import unit

# Near-copies are judged against the set's own variety, since one fixed camera makes all frames alike.
NEAR_SHARE = 0.2  # of the cosine distance between distinct classmates
NEAR_AT_MOST = 0.05
SAME = 1e-5  # what float32 makes of a distance of zero
FEWEST_DIMENSIONS = 16  # below this, unrelated vectors are near by chance
CHUNK = 512


def near_copy_limit(units: np.ndarray, labels: np.ndarray) -> float:
    """The cosine distance under which two of these unit vectors are copies. Unlabelled ones all get the label 0."""
    return max(min(NEAR_SHARE * _variety(units, labels), NEAR_AT_MOST), SAME)


def united(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers that are equal for rows which are joined by either numbering, directly or through other rows."""
    if len(np.unique(first)) == len(first):  # Without copies, an inspector's fit need not load SciPy's graphs at all.
        return number_by_appearance(second)
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = len(first)
    second = size + np.unique(second, return_inverse=True)[1]
    links = csr_array((np.ones(size, bool), (first, second)), (2 * size, 2 * size))
    return number_by_appearance(connected_components(links, directed=False)[1][first])


def copy_groups(embeddings: np.ndarray, labels: np.ndarray, near: bool = True) -> np.ndarray:
    """(examples,) numbers that are equal for copies, counted in order of first appearance."""
    _, first, group = np.unique(embeddings, axis=0, return_index=True, return_inverse=True)
    if near and embeddings.shape[1] >= FEWEST_DIMENSIONS:
        units = unit(embeddings)
        group = _tight_groups(units[first], near_copy_limit(units, labels))[group]
    return number_by_appearance(group)


def _variety(units: np.ndarray, labels: np.ndarray) -> float:
    """How far apart distinct classmates are: a lower quartile, which wrong labels do not raise, in the median class."""
    quartiles = []
    for label in range(labels.max() + 1):
        members = units[labels == label]
        members = members[np.argsort(members[:, 0])][:: len(members) // CHUNK + 1]
        distances = (1 - members @ members.T)[np.triu_indices(len(members), 1)]
        if (distances > SAME).any():
            quartiles.append(np.quantile(distances[distances > SAME], 0.25, method="lower"))
    return float(np.median(quartiles)) if quartiles else 0.0


def _tight_groups(units: np.ndarray, limit: float) -> np.ndarray:
    """Link rows nearer than `limit`. A chain that drifts, such as a slow video, is split with a tighter limit."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    group = np.arange(len(units))
    for start in range(0, len(units), CHUNK):
        rows, columns = np.nonzero(units[start : start + CHUNK] @ units[start:].T > 1 - limit)
        links = csr_array((np.ones(len(rows), bool), (group[rows + start], group[columns + start])), (len(units),) * 2)
        group = connected_components(links, directed=False)[1][group]
    for number in np.flatnonzero(np.bincount(group) > 2):
        members = np.flatnonzero(group == number)
        if limit > SAME and (units[members] @ unit(units[members].sum(0))).min() < 1 - limit:
            group[members] = group.max() + 1 + _tight_groups(units[members], limit / 2)
    return group
