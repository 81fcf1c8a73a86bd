"""Learns to name a box from its contents, and finds the boxes whose labels are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from handful.heads.centroid_audit import class_sums
from handful.heads.examples import shares_of
from handful.heads.objects import network
from handful.heads.objects.learning import View, jittered, ridge
from handful.heads.spaces import unit

ROWS, MOST_COPIES = 4_000, 8  # Each box is seen several times, a little moved, as the detector will find it.
PENALTIES = (0.5, 2.5)
SHARPNESSES = np.geomspace(3, 30, 11)  # what the regression's outputs are multiplied by, before the softmax
NOISES = np.array([0.02, 0.05, 0.1, 0.2, 0.3])  # shares of wrong labels
NOISE_DOUBT = 5  # the log likelihood by which a share of 1 would have to be the better explanation
MIRROR_DOUBT = 3  # the same, for classes that a mirror turns into each other
SURE = 0.5  # the chance of a wrong label from which a box is flagged
ROUNDS = 3
MOST_IN_BANK = 1_500
SHRINKAGE, LEAST_VARIANCE = 2, 0.01  # of the covariance within classes


@dataclass(frozen=True)
class Contents:
    """Several rows for each labelled box, from the views and levels that suit its size.

    Attributes:
        box: (rows,) the number of the box among all examples.
    """

    vectors: np.ndarray
    box: np.ndarray
    mirrored: np.ndarray

    @classmethod
    def of(cls, views: Sequence[View], numbers: Sequence[np.ndarray], mirrored: Sequence[bool]) -> "Contents":
        """`numbers` are those of each view's boxes, and `mirrored` says which views are."""
        rng, parts = np.random.default_rng(0), []
        copies = int(np.clip(ROWS // sum(map(len, numbers)), 1, MOST_COPIES))
        for view, its_numbers, is_mirrored in zip(views, numbers, mirrored, strict=True):
            for number, level in enumerate(view.levels):
                objects = view.on_level(number)
                suited = np.flatnonzero(objects.suited).repeat(copies)
                vectors = network.contents_of(level, level.clipped(jittered(objects.boxes[suited], rng, 0.5)))
                parts.append((vectors, its_numbers[suited], np.full(len(suited), is_mirrored)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def means(self, count: int) -> np.ndarray:
        """(count, width) each box's mean contents, in the views that are not mirrored."""
        sums, box = np.zeros((count, self.vectors.shape[1]), np.float32), self.box[~self.mirrored]
        np.add.at(sums, box, self.vectors[~self.mirrored])
        return sums / np.bincount(box, minlength=count).clip(1)[:, None].astype(np.float32)


@dataclass(frozen=True)
class Naming:
    """A classifier of boxes, and what it made of each example that it had not seen.

    Attributes:
        weights: (folds + 1, width + 1, classes) without each fold, and with all.
        wrong: (examples,) the chance that the label is wrong; 0 where that could not be checked.
        rival: (examples,) the likeliest other class.
    """

    weights: np.ndarray
    wrong: np.ndarray
    rival: np.ndarray


def learn_names(
    contents: Contents, labels: np.ndarray, fold: np.ndarray, trusted: np.ndarray, checked: np.ndarray
) -> Naming:
    """In each round a box counts as far as the last one believed its label, as in expectation-maximisation.

    The arrays are (examples,). A box is `checked` if another fold has one of its class.
    """
    naming = _learn_once(contents, labels, fold, trusted * 1.0, checked & trusted)
    for _ in range(ROUNDS - 1):
        naming = _learn_once(contents, labels, fold, trusted * (1 - naming.wrong), checked & trusted)
    return naming


def _learn_once(
    contents: Contents, labels: np.ndarray, fold: np.ndarray, trust: np.ndarray, checked: np.ndarray
) -> Naming:
    """Choose the settings by the held-out likelihood of the labels, of which some share may be wrong."""
    means, classes, folds = contents.means(len(labels)), labels.max() + 1, fold.max() + 1
    tested, best = np.flatnonzero(checked), None
    for with_mirrored in (True, False):
        rows = (trust[contents.box] > 0) & (with_mirrored | ~contents.mirrored)
        box = contents.box[rows]
        targets, weights = np.eye(classes)[labels[box]], trust[box] / np.sqrt(np.bincount(labels[box]))[labels[box]]
        for penalty in PENALTIES:
            solutions = ridge(contents.vectors[rows], targets, weights, fold[box], folds, penalty)
            outputs = np.zeros((len(labels), classes))
            for number in range(folds):
                outputs[fold == number] = network.linear(means[fold == number], solutions[number])
            likelihood, sharpness, wrong = _explain(outputs[tested], labels[tested])
            likelihood += MIRROR_DOUBT * with_mirrored
            if best is None or likelihood > best[0]:
                best = likelihood, (solutions * sharpness).astype(np.float32), wrong, outputs
    assert best is not None
    _, solutions, wrong, outputs = best
    outputs[np.arange(len(labels)), labels] = -np.inf
    return Naming(solutions, np.bincount(tested, wrong, len(labels)), outputs.argmax(1))


def _explain(outputs: np.ndarray, labels: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The best log likelihood of the labels, the sharpness that gives it, and each label's chance of being wrong."""
    own = softmax(SHARPNESSES[:, None, None] * outputs, axis=2)[:, np.arange(len(labels)), labels]
    slipped = NOISES[:, None, None] * (1 - own) / max(outputs.shape[1] - 1, 1)  # (noises, sharpnesses, examples)
    chance = (1 - NOISES[:, None, None]) * own + slipped
    prior = -NOISE_DOUBT * NOISES[:, None] - 4 * np.log(SHARPNESSES / np.median(SHARPNESSES)) ** 2
    likelihood = np.log(chance).sum(2) + prior
    best = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return float(likelihood[best]), float(SHARPNESSES[best[1]]), (slipped / chance)[best]


def bank_of(means: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The state of `unknown_scores`, from the mean contents of trusted boxes. Rare classes keep all of theirs."""
    order = np.argsort(labels, kind="stable")
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    kept = order[np.argsort(rank_in_class, kind="stable")[:MOST_IN_BANK]]
    deviations = means - class_sums(means, labels, shares_of(labels), labels.max() + 1)[labels]
    covariance = deviations.T @ deviations / len(means)
    covariance += (SHRINKAGE * covariance.trace() / len(covariance) + LEAST_VARIANCE) * np.eye(len(covariance))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance).T).astype(np.float32)
    return {"bank": unit(means[kept] @ whitening), "whitening": whitening}
