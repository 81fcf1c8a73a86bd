"""Learns to name a box from its contents, and finds the boxes whose labels are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from handful.heads.centroid_audit import class_sums
from handful.heads.examples import shares_of
from handful.heads.objects import network
from handful.heads.objects.learning import View, jittered, ridge_path
from handful.heads.spaces import unit

ROWS, MOST_COPIES = 2_000, 6  # Each box is seen several times, a little moved, as the detector will find it.
PENALTIES = (0.5, 2.5)
SHARPNESSES = np.geomspace(3, 30, 11)  # what the regression's outputs are multiplied by, before the softmax
NOISES = np.array([0.02, 0.05, 0.1, 0.2, 0.3])  # shares of wrong labels
NOISE_DOUBT = 5  # the log likelihood by which a share of 1 would have to be the better explanation
MIRROR_DOUBT = 3  # the same, for classes that a mirror turns into each other
SURE = 0.5  # the chance of a wrong label from which a box is flagged
RELABELLED = 0.8  # the chance of another class from which a box is learnt as that
# While labels are checked, classes are only half balanced, or the slips from a common class could outvote the true
# boxes of a rare one. The classifier that is kept balances them fully, and has this share of the chosen penalty.
BALANCE, FINAL_PENALTY = 0.5, 0.5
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
            levels = view.levels
            for number, level in enumerate(levels):
                objects = view.on_level(number)
                suited = np.flatnonzero(objects.suited).repeat(copies)
                boxes = level.clipped(jittered(objects.boxes[suited], rng, 0.5))
                vectors = network.contents_of(levels, number, boxes)
                parts.append((vectors, its_numbers[suited], np.full(len(suited), is_mirrored)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def means(self, count: int) -> np.ndarray:
        """(count, width) each box's mean contents, in the views that are not mirrored."""
        sums, box = np.zeros((count, self.vectors.shape[1]), np.float32), self.box[~self.mirrored]
        np.add.at(sums, box, self.vectors[~self.mirrored])
        return sums / np.bincount(box, minlength=count).clip(1)[:, None].astype(np.float32)


@dataclass(frozen=True)
class Beliefs:
    """What classifiers made of the examples that they had not seen.

    Attributes:
        chances: (examples, classes) of each box's true class, given its contents and its label.
        with_mirrored: With `penalty` and `sharpness`, the settings that explained the labels best.
    """

    labels: np.ndarray
    chances: np.ndarray
    with_mirrored: bool = True
    penalty: float = PENALTIES[0]
    sharpness: float = 1

    @classmethod
    def as_labelled(cls, labels: np.ndarray) -> "Beliefs":
        return cls(labels, np.eye(labels.max() + 1)[labels])

    @property
    def wrong(self) -> np.ndarray:
        """(examples,) the chance that the label is wrong; 0 where that could not be checked."""
        return np.clip(1 - self.chances[np.arange(len(self.labels)), self.labels], 0, 1)

    def mended(self) -> np.ndarray:
        """(examples,) the labels, with the likeliest other class in place of each that is probably wrong."""
        rivals = np.where(np.arange(self.chances.shape[1]) == self.labels[:, None], -1, self.chances).argmax(1)
        return np.where(self.wrong > SURE, rivals, self.labels)

    def lessons(self, trust: np.ndarray, balance: float) -> tuple[np.ndarray, np.ndarray]:
        """(examples,) the class that each box is to be learnt as, and its weight.

        A doubtful box counts for little. With a `balance` of 1 all classes weigh the same, and with 0 all boxes.
        """
        classes = np.where(self.chances.max(1) > RELABELLED, self.chances.argmax(1), self.labels.clip(0))
        trust = trust * self.chances[np.arange(len(classes)), classes] ** 2
        return classes, trust / (np.bincount(classes, trust) + 1)[classes] ** balance


def check_labels(
    contents: Contents, labels: np.ndarray, fold: np.ndarray, trust: np.ndarray, checked: np.ndarray, rounds: int
) -> Beliefs:
    """Each round learns from what the last one believed, as in expectation-maximisation.

    Its settings are chosen by the held-out likelihood of the labels, of which some share may be wrong.

    Args:
        trust: (examples,) from 0 to 1, how far each box is taken to hold an object.
        checked: (examples,) whether its label may be doubted.
    """
    beliefs, tested = Beliefs.as_labelled(labels), np.flatnonzero((trust > 0) & checked)
    means = contents.means(len(labels))
    for _ in range(rounds):
        tried = []
        for with_mirrored in (True, False):
            path = _solve(contents, replace(beliefs, with_mirrored=with_mirrored), fold, trust, BALANCE, PENALTIES)
            for penalty, solutions in zip(PENALTIES, path, strict=True):
                likelihood, found = _explain(held_out_outputs(means[tested], fold[tested], solutions), labels, tested)
                found = replace(found, with_mirrored=with_mirrored, penalty=penalty)
                tried.append((likelihood + MIRROR_DOUBT * with_mirrored, found))
        beliefs = max(tried, key=lambda pair: pair[0])[1]
    return beliefs


def learn_names(contents: Contents, beliefs: Beliefs, fold: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """(folds + 1, width + 1, classes) the weights of a classifier's logits, without each fold and with all."""
    solutions = _solve(contents, beliefs, fold, trust, 1, [beliefs.penalty * FINAL_PENALTY])[0]
    return np.asarray(solutions * beliefs.sharpness, np.float32)


def held_out_outputs(vectors: np.ndarray, fold: np.ndarray, solutions: np.ndarray) -> np.ndarray:
    """(rows, classes) for each row from the solution that has not seen its fold."""
    outputs = np.zeros((len(vectors), solutions.shape[2]))
    for number in np.unique(fold):
        outputs[fold == number] = network.linear(vectors[fold == number], solutions[number])
    return outputs


def _solve(
    contents: Contents,
    beliefs: Beliefs,
    fold: np.ndarray,
    trust: np.ndarray,
    balance: float,
    penalties: Sequence[float],
) -> np.ndarray:
    classes, weights = beliefs.lessons(trust, balance)
    rows = (trust[contents.box] > 0) & (beliefs.with_mirrored | ~contents.mirrored)
    box, one_hot = contents.box[rows], np.eye(beliefs.chances.shape[1])
    return ridge_path(contents.vectors[rows], one_hot[classes[box]], weights[box], fold[box], fold.max() + 1, penalties)


def _explain(outputs: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> tuple[float, Beliefs]:
    """The best log likelihood of the `tested` labels, given their (tested, classes) outputs, and what then follows."""
    by_contents = scipy.special.softmax(SHARPNESSES[:, None, None] * outputs, axis=2)
    own, slip = by_contents[:, np.arange(len(tested)), labels[tested]], NOISES / max(outputs.shape[1] - 1, 1)
    of_label = (1 - NOISES[:, None, None]) * own + slip[:, None, None] * (1 - own)  # (noises, sharpnesses, tested)
    doubt = NOISE_DOUBT * NOISES[:, None] + 4 * np.log(SHARPNESSES / np.median(SHARPNESSES)) ** 2
    likelihood = np.log(of_label).sum(2) - doubt
    noise, sharpness = np.unravel_index(likelihood.argmax(), likelihood.shape)
    chances = Beliefs.as_labelled(labels).chances
    to_label = np.where(chances[tested], 1 - NOISES[noise], slip[noise])
    chances[tested] = by_contents[sharpness] * to_label / of_label[noise, sharpness, :, None]
    return float(likelihood[noise, sharpness]), Beliefs(labels, chances, sharpness=float(SHARPNESSES[sharpness]))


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
