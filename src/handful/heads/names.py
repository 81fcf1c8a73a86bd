"""Takes the classes' names as evidence, as far as they fit the examples.

An encoder with a text tower puts a name near the images that show it. The names know nothing of the labels, so every
example is a fair test of them, even a class's only one.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import FEWEST_TO_CHECK, Array, Fit, Head, HeldOut
from handful.heads.bursts import burst_numbers
from handful.heads.examples import Examples, shares_of
from handful.heads.grouped import with_groups
from handful.heads.spaces import softmax, split, unit
from handful.heads.wrapping import LEAST_CHANCE, WrappedFit, WrappingHead

TEMPLATES = ("{}", "a photo of {}.")
SHARPNESSES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8])  # the candidates, in logits for each deviation of a match
USELESS = 0.6  # the prior chance that the names say nothing
SLIPS = 0.1  # the prior share of wrong labels
MOST_PAIRS = 1_000_000  # of an example and a class, in judging the names
# These three were fitted on training and validation classes.
LEAST_DEVIATION = 0.02  # of the matches, in cosines. Words give twice that; codes give a third, and stay small
NAMES_WEIGHT = 0.8  # of the names' logits at full trust; it falls with the trust's square, as weak names mislead
OVERLAP = 0.55  # the share of the examples' logits that gives way at full trust, since both see the same image


def texts_for(label: Any, description: str | None = None) -> list[str]:
    """The texts whose mean vector stands for a class: its description, or else its label in plain words.

    `012.Yellow_headed_Blackbird` is "yellow headed blackbird", and `longSleeve` is "long sleeve".
    """
    words = " ".join((description or "").split())
    if not words:
        words = re.sub(r"^\d+ ?[._-] ?(?=[^\W\d_])", "", str(label))  # a number that only orders the folders
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_/\\-]|\.(?!\d)", " ", words)
        words = " ".join(words.lower().split()) or str(label)
    return [template.format(words) for template in TEMPLATES]


@dataclass(frozen=True)
class NamesFit(WrappedFit):
    """A fit, with how far it trusts the names.

    Attributes:
        name_trust: From 0, where the names say nothing of the examples, to 1, where they alone would sort them.
        kept: (examples,) True for those that the inner head was fitted on.
    """

    name_trust: float
    kept: np.ndarray


def judge_names(matches: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The posterior over `SHARPNESSES`, if each label is drawn from a softmax of its example's `matches` (E, C)."""
    rows = np.arange(0, len(labels), matches.size // MOST_PAIRS + 1)
    chances = softmax(SHARPNESSES[:, None, None] * matches[rows])[:, np.arange(len(rows)), labels[rows]]
    evidence = np.log((1 - SLIPS) * chances + SLIPS / matches.shape[1]) @ weights[rows]
    return softmax(evidence + np.log(np.where(SHARPNESSES > 0, (1 - USELESS) / (len(SHARPNESSES) - 1), USELESS)))


class NamesHead(WrappingHead):
    """The names move the class probabilities, and audit the classes that are too small to audit themselves.

    The unknown score is the inner head's, so its threshold holds as it is.

    Args:
        head: Any head.
        space: The index of the embedding space in which `Examples.name_vectors` lie.
    """

    prefix = "names."

    def __init__(self, head: Head, space: int) -> None:
        super().__init__(with_groups(head))
        self.space = space

    def fit(self, examples: Examples) -> NamesFit:
        inner, kept = self.head.fit(examples), np.ones(len(examples), bool)
        if examples.name_vectors is None or examples.n_classes < 2:
            return NamesFit(inner.state, inner.suspicion, inner.believed, inner.checked, inner, 0.0, kept)
        labels, sizes = examples.labels, examples.groups_a_class()
        weights = shares_of(burst_numbers(examples.group_ids, labels))
        images = self._images(examples.embeddings.astype(np.float64))
        centre = np.average(images, axis=0, weights=weights / sizes[labels])
        names = unit(examples.name_vectors.astype(np.float64))
        names = (names - names.mean(0)).T
        names /= max(_deviation((images - centre) @ names, weights), LEAST_DEVIATION)
        matches = (images - centre) @ names  # (examples, classes), in deviations
        posterior = judge_names(matches, labels, weights)
        trust = float(posterior @ _skills(matches, weights))

        suspicion, believed, checked = inner.suspicion.copy(), inner.believed.copy(), inner.checked.copy()
        small = np.flatnonzero((sizes[labels] < FEWEST_TO_CHECK) & ~examples.confirmed & (believed == labels))
        doubt, rival = _audit(matches[small], labels[small], posterior)
        flagged = small[doubt > 0.5]
        suspicion[small] = np.maximum(suspicion[small], doubt)
        believed[flagged], checked[flagged], kept[flagged] = rival[doubt > 0.5], True, False
        kept |= ~np.isin(labels, labels[kept])
        if not kept.all():
            inner = self.head.fit(examples.subset(kept)[0])

        slopes = NAMES_WEIGHT * trust**2 * (posterior @ SHARPNESSES) * names
        own = {"centre": centre, "slopes": slopes, "kept": 1 - OVERLAP * trust}
        return NamesFit(self.state_of(inner, own), suspicion, believed, checked, inner, trust, kept)

    def _images(self, vectors: Array) -> Array:
        return unit(split(vectors, self.spaces)[self.space])

    def adjust(
        self, own: Mapping[str, Array], queries: Array, probabilities: Array, unknown: Array
    ) -> tuple[Array, Array]:
        by_name = (self._images(queries) - own["centre"]) @ own["slopes"]
        return softmax(own["kept"] * array_namespace(queries).log(probabilities + LEAST_CHANCE) + by_name), unknown

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        named = fit if isinstance(fit, NamesFit) else self.fit(examples)
        return self.head.held_out(examples.subset(named.kept)[0], named.inner)


def _deviation(matches: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.average((matches**2).mean(1), weights=weights)))


def _skills(matches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of `SHARPNESSES`, the accuracy that the names alone would have, from 0 at chance to 1."""
    chance = 1 / matches.shape[1]
    best = np.array([np.average(softmax(sharpness * matches).max(1), weights=weights) for sharpness in SHARPNESSES])
    return (best - chance).clip(0) / (1 - chance)


def _audit(matches: np.ndarray, labels: np.ndarray, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By the names alone, the chance that each of these labels is wrong, and the likeliest other class."""
    rows, rivals = np.arange(len(labels)), matches.shape[1] - 1
    shows = np.tensordot(posterior, softmax(SHARPNESSES[:, None, None] * matches), 1)
    right = (1 - SLIPS) * shows[rows, labels]
    shows[rows, labels] = 0
    wrong = SLIPS * shows.sum(1) / rivals
    return wrong / (wrong + right), shows.argmax(1)
