"""Which images look alike."""

from collections.abc import Sequence

import numpy as np

from handful.heads.concepts import vocabulary
from handful.heads.spaces import split, unit_spaces, units_of
from handful.heads.unlabelled.metric import kind_vectors
from handful.model.audit import TRUSTED
from handful.model.model import Model

MOST_CLUSTERED = 4_000  # the rest join the nearest group
LOOSEST = 0.6  # the grouping distance when the model's classes say nothing
SHORTLIST = 300  # look-alikes are judged among so many images near the named one, and as many from the whole set
ALIKE = 0.65  # the cosine between kind vectors that a look-alike must reach
NEARLY_AS_ALIKE = 0.8  # and this share of the third nearest image's, so that a small, tight kind ends where it should


def resembling(model: Model, vector: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """Indices of the `count` examples most like `vector`, nearest first, from those where `among` is True."""
    candidates = np.flatnonzero(among & model.examples.readable)
    spaces = model.featurizer.spaces
    similarity = unit_spaces(model.examples.embeddings[candidates], spaces) @ unit_spaces(vector[None], spaces)[0]
    return candidates[np.argsort(-similarity, kind="stable")[:count]]


def look_alikes(
    vectors: np.ndarray,
    spaces: tuple[int, ...],
    index: int,
    among: np.ndarray,
    count: int = 12,
    rivals: Sequence[int] | np.ndarray = (),
) -> np.ndarray:
    """Indices of up to `count` images that are likely to be of the same kind as image `index`, nearest first.

    Args:
        vectors: (images, dimensions) of a whole unlabelled set.
        spaces: The widths of the embedding spaces in a vector.
        index: The image that the user has named.
        among: (images,) True for those that may be offered.
        count: The most to offer.
        rivals: Images known to be of other kinds. One that is nearer to any of these is not offered.
    """
    units, others = units_of(vectors, spaces), np.asarray(rivals, int)
    readable = np.flatnonzero(units.any(1))
    if index not in readable:
        return readable[:0]
    nearest = readable[np.argsort(-(units @ units[index])[readable], kind="stable")]
    background = np.random.default_rng(0).permutation(readable)[:SHORTLIST]
    nearest_rivals = nearest[np.isin(nearest, others)][:SHORTLIST]
    rows = np.unique(np.r_[index, nearest[:SHORTLIST], nearest_rivals, background])
    kinds = kind_vectors(units[rows], units[background])
    likeness = kinds @ kinds[np.searchsorted(rows, index)]
    rivalry = (kinds @ kinds[np.isin(rows, others)].T).max(1, initial=-1)
    least = max(ALIKE, NEARLY_AS_ALIKE * np.sort(likeness)[-4:][0])  # the nearest of all is the image itself
    offered = among[rows] & (rows != index) & ~np.isin(rows, others) & (likeness > np.maximum(rivalry, least))
    return rows[offered][np.argsort(-likeness[offered], kind="stable")[:count]]


def group_alike(model: Model, vectors: np.ndarray) -> np.ndarray:
    """(images,) group numbers from 0, the largest first. A group is about as varied as a class of the model."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) < 2:
        return np.zeros(len(vectors), int)
    units, limit = units_of(vectors, model.featurizer.spaces), _class_width(model)
    sample = units[:: -(-len(units) // MOST_CLUSTERED)]
    distances = squareform((1 - sample @ sample.T).clip(0), checks=False)
    group = fcluster(linkage(distances, "average"), limit, "distance") - 1
    if len(sample) < len(units):
        means = np.array([sample[group == number].mean(0) for number in range(group.max() + 1)])
        group = np.array([(means @ row).argmax() for row in units])
    _, first, group, sizes = np.unique(group, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[group]


def words_for_groups(model: Model, vectors: np.ndarray, groups: np.ndarray) -> list[list[str]]:
    """For each group number from 0, up to three guesses at what it shows. A model without concepts has none."""
    space, numbers = model.pipeline.head.concept_space, range(groups.max(initial=-1) + 1)
    if space is None or not len(vectors):
        return [[] for _ in numbers]
    images = split(vectors, model.featurizer.spaces)[space]
    return [vocabulary().words_for(images[groups == number]) for number in numbers]


def _class_width(model: Model) -> float:
    """A cosine distance a third of the way from that between classmates to that between classes."""
    good = model.examples[np.isin(model.audit.verdict, TRUSTED)]
    good = good[np.argsort(good.labels, kind="stable")[:MOST_CLUSTERED]]
    units = units_of(good.embeddings, model.featurizer.spaces)
    distances, same = 1 - units @ units.T, good.labels[:, None] == good.labels
    within = distances[same & ~np.eye(len(good), dtype=bool)]
    if not within.size:
        return LOOSEST
    between = distances[~same].mean() if not same.all() else 1.0
    return float((2 * within.mean() + between) / 3)
