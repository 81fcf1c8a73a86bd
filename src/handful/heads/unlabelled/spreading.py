"""Spreads the examples' labels over an unlabelled set's landmarks, by label propagation (Zhou et al. 2004).

The examples and the landmarks are the N nodes of one graph, the examples first. Labels flow freely within a kind and
hardly between kinds, so almost no label reaches a kind that has no example. The constants were chosen on training and
validation classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from handful.heads.base import Array
from handful.heads.spaces import softmax, unit
from handful.heads.unlabelled.metric import cosines_to_others, whiten

LINK_TEMPERATURE = 0.04  # in cosines: a node's links go to its few nearest
READ_TEMPERATURE = 0.12  # a query hears from more nodes than that, which evens out their luck
FLOW = 0.8  # the share of what reaches a node that it passes on
LEAST_LABEL = 0.02  # where less arrives, of an average of 1, it tells nothing more
EXAMPLE_RIDGE, NODE_RIDGE = 0.5, 1.0  # of the regressions on the examples alone, and on all nodes
RIDGE_WEIGHT = 8.0  # turns a regression's prediction into a logit
LANDMARK_WEIGHT = 2.0  # in examples, for a landmark of the usual size
MOST_CROWDED = 2.0  # the landmarks nearest to one class weigh at most this many times those of the median class
WELL_KNOWN = 0.75  # the quantile of the landmarks that stands for a known class, even if half are unknowns
LEAST_CROWD = 3.0  # in examples; stands in for that median where most classes have no landmark


@dataclass(frozen=True)
class Spread:
    """What the labels' spreading found.

    Attributes:
        centre: (dimensions,) of the whitened nodes.
        nodes: (N, dimensions) unit vectors about that centre.
        weights: (N,) in examples.
        reached: (N,) the logarithm of how much of any one label reached each node.
        resemblance: (N,) each node's highest prediction by a regression on the examples, less a well-known one's.
        slopes: (dimensions, classes) of a regression on all nodes, with the labels that reached them.
        nearness: The usual cosine from an example to its second nearest node.
        mingling: The share of the examples' links that go to landmarks: 0 for an unlabelled set from elsewhere.
        evenness: The share of the unlabelled set's weight that is left after thinning: 1 unless one kind fills it.
        shortfall: How much less `reached` the landmarks are than a held-out example: about 0 without unknowns.
    """

    centre: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    reached: np.ndarray
    resemblance: np.ndarray
    slopes: np.ndarray
    nearness: float
    mingling: float
    evenness: float
    shortfall: float


def attention(cosines: Array, log_weights: Array, temperature: float = READ_TEMPERATURE) -> Array:
    """(rows, N) shares that favour the nearest and heaviest nodes."""
    return softmax(cosines / temperature + log_weights)


def spread_labels(examples: np.ndarray, labels: np.ndarray, unlabelled: Mapping[str, np.ndarray]) -> Spread:
    """From the examples' unit vectors, one a group, and the landmarks' arrays. Every class must have an example."""
    count, given = len(labels), np.eye(labels.max() + 1)[labels]
    whitened = whiten(np.concatenate([examples, unlabelled["landmarks"]]), unlabelled["directions"])
    sizes = LANDMARK_WEIGHT * unlabelled["counts"] / unlabelled["counts"].mean()
    thinning = np.r_[np.ones(count), _thin_crowds(whitened[:count], given, whitened[count:], sizes)]
    weights = np.r_[np.ones(count), sizes] * thinning
    centre = np.average(whitened, axis=0, weights=weights)
    nodes = unit(whitened - centre)
    cosines, to_others = nodes @ nodes.T, cosines_to_others(nodes)

    links = attention(to_others, np.log(weights), LINK_TEMPERATURE)
    flows = _propagate(links, weights, given)
    arrived = np.log(flows @ given + LEAST_LABEL)
    balance = given @ given.sum(0) / given.sum(0).mean()  # so that no class wins by its size
    predicted = cosines[:, :count] @ np.linalg.solve(cosines[:count, :count] + np.diag(EXAMPLE_RIDGE * balance), given)
    guessed = np.concatenate([given, softmax(arrived + RIDGE_WEIGHT * predicted)[count:]])
    slopes = nodes.T @ np.linalg.solve(cosines + np.diag(NODE_RIDGE / thinning), guessed - guessed.mean(0))

    reached, resemblance = arrived.max(1), predicted.max(1)
    around = attention(to_others, np.log(weights))
    return Spread(
        centre=centre,
        nodes=nodes,
        weights=weights,
        reached=reached,
        resemblance=resemblance - np.quantile(around[count:] @ resemblance, WELL_KNOWN),
        slopes=slopes,
        nearness=float(np.median(np.sort(to_others[:count], axis=1)[:, -2])),
        mingling=float(links[:count, count:].sum() / count),
        evenness=float(np.average(thinning[count:], weights=sizes)),
        shortfall=_shortfall(flows, given, around, weights),
    )


def _thin_crowds(examples: np.ndarray, given: np.ndarray, landmarks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(L,) factors that keep a class that fills the set from moving its centre and diluting its own label."""
    centre = examples.mean(0)
    prototypes = unit(given.T @ unit(examples - centre))
    nearest = ((landmarks - centre) @ prototypes.T).argmax(1)
    crowds = np.bincount(nearest, sizes, len(prototypes))
    usual = max(np.quantile(crowds, 0.5, method="lower"), LEAST_CROWD)
    return np.minimum(1, MOST_CROWDED * usual / crowds[nearest])


def _propagate(links: np.ndarray, weights: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(N, examples) how much of each example's label lies on a node's neighbours.

    Every class has as much to give as any other, and a node gets about 1 in all.
    """
    graph = weights[:, None] * links
    graph = graph + graph.T
    degrees = graph.sum(1)
    amounts = (1 - FLOW) * degrees.sum() / given.shape[1] / (given @ given.sum(0))
    return links @ np.linalg.solve(np.diag(degrees) - FLOW * graph, np.eye(len(links), len(given)) * amounts)


def _shortfall(flows: np.ndarray, given: np.ndarray, around: np.ndarray, weights: np.ndarray) -> float:
    """How much less the labels reach the unlabelled set than an example that is held out; 0 if none can be.

    Each landmark is compared with the examples of the class that reaches it most, since the label of a class that
    fills the set is spread thin.

    Args:
        flows: (N, examples) from `_propagate`.
        given: (examples, classes) the labels, one-hot.
        around: (N, N) each node's `attention` to the others.
        weights: (N,) of the nodes.
    """
    count, labels, sizes = len(given), given.argmax(1), given @ given.sum(0)
    arrived = flows @ given
    best, ranked = arrived.argmax(1), np.sort(np.c_[np.zeros(len(arrived)), arrived], axis=1)
    from_classmates = (arrived[:, labels] - flows) * sizes / (sizes - 1).clip(1)  # (N, examples)
    from_rivals = np.where(best[:, None] == labels, ranked[:, -2:-1], ranked[:, -1:])
    held_out = (around[:count] * np.log(np.maximum(from_classmates, from_rivals) + LEAST_LABEL).T).sum(1)
    in_unlabelled = around[count:] @ np.log(ranked[:, -1] + LEAST_LABEL)
    shares = np.bincount(best[count:], weights[count:], given.shape[1])[labels] / sizes * (sizes > 1)
    if not shares.any():
        return 0.0
    return float(np.average(held_out, weights=shares) - np.average(in_unlabelled, weights=weights[count:]))
