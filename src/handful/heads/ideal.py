"""IDEAL's calibration (An et al. 2023) and SnaTCHer's score (Jeong et al. 2021), in a form that needs no training.

Departures: the intra-class weights are a softmax of each example's similarity to its classmates, in place of a
learned network, so classes may have any size; vectors are normalised; the transform is layer normalisation.
"""

from collections.abc import Mapping

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array, Examples, Fit, Head
from handful.heads.centroid_audit import audited, class_sums, cosines_left_out
from handful.heads.spaces import softmax, unit, unit_spaces

INTRA_SHARE = 0.9  # the paper's alpha; beta is the rest
TEMPERATURE = 0.1  # the paper's tau and T
INTRA_TEMPERATURE = 0.15
MOST_ITERATIONS = 20


class IdealHead(Head):
    """Modified prototypes, compared by the sum of cosines over the spaces."""

    name = "ideal"
    default_threshold = 1.2

    def fit(self, examples: Examples) -> Fit:
        units = unit_spaces(examples.embeddings.astype(np.float64), self.spaces)
        joined = unit(units)
        intra = intra_class_weights(joined, examples)
        inter = inter_class_weights(joined, examples.labels)
        prototypes = INTRA_SHARE * class_sums(units, examples.labels, intra, examples.n_classes)
        prototypes += (1 - INTRA_SHARE) * inter @ units
        state = {
            "prototypes": unit_spaces(prototypes, self.spaces).astype(np.float32),
            "transformed": unit_spaces(prototypes, self.spaces, centred=True).astype(np.float32),
        }
        return audited(state, joined, examples, intra)

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        """Under layer normalisation, replacing the closest prototype by the query changes that row alone.

        Its mean squared change is 2 - 2 * correlation, which is averaged over the spaces.
        """
        xp = array_namespace(queries)
        similarity = unit_spaces(queries, self.spaces) @ state["prototypes"].T  # (queries, classes)
        replaced = xp.take(state["transformed"], xp.argmax(similarity, axis=1), axis=0)  # (queries, dimensions)
        correlation = xp.sum(unit_spaces(queries, self.spaces, centred=True) * replaced, axis=1) / len(self.spaces)
        return softmax(similarity / TEMPERATURE), 2 - 2 * correlation


def intra_class_weights(units: np.ndarray, examples: Examples) -> np.ndarray:
    """(examples,) weights that sum to 1 in each class. A confirmed example weighs as much as the best of its class."""
    labels = examples.labels
    agreement = cosines_left_out(units, examples, np.ones(len(labels)))[np.arange(len(labels)), labels]
    best = np.full(examples.n_classes, -1.0)
    np.maximum.at(best, labels, agreement)
    powers = np.where(examples.confirmed, 1, np.exp((agreement - best[labels]) / INTRA_TEMPERATURE))
    return powers / np.bincount(labels, powers)[labels]


def inter_class_weights(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes, examples) weights that sum to 1 in each row, from k-means started at the class means."""
    n_classes, ones = labels.max() + 1, np.ones(len(labels))
    centres, members = np.zeros((n_classes, units.shape[1])), labels
    for _ in range(MOST_ITERATIONS):
        sizes = np.bincount(members, minlength=n_classes)[:, None]
        centres = np.where(sizes > 0, class_sums(units, members, ones, n_classes) / np.maximum(sizes, 1), centres)
        nearest = ((centres**2).sum(1) - 2 * units @ centres.T).argmin(1)
        if np.array_equal(nearest, members):
            break
        members = nearest
    return softmax(unit(centres) @ units.T / TEMPERATURE)
