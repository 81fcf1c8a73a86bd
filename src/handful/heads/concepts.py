"""Describes an image by how it spreads over a fixed vocabulary of nouns, and gives that to the head as a further space.

SigLIP 2 puts an image near the words for what it shows. Two kinds that look alike, such as a calculator and a keyboard,
lie close as images but fall on different words. No class name is needed. `tools/vocabulary.py` builds the vocabulary.
"""

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from array_api_compat import array_namespace
from safetensors.numpy import load

from handful.heads.base import Array, Fit, HeldOut
from handful.heads.calibrated import CalibratedHead
from handful.heads.examples import Examples
from handful.heads.spaces import softmax, split, unit
from handful.heads.wrapping import WrappingHead

VOCABULARY_FILE = "vocabulary.safetensors"
ENCODER = "siglip2-base"  # in whose space the words lie
PERSON = "person"  # the vocabulary's only word for people
WIDTH = 1024  # of the space of concepts. The vocabulary's size is a multiple of it.
CHUNK = 256  # images at a time, which bounds memory
# These were chosen on training and validation classes.
SHARPNESS = 130.0  # logits for each unit of cosine
DISCOUNT = 0.2  # on the weight that the concepts would get as an encoder's space
FAMILIAR = 1000  # the place in the vocabulary beyond which a word needs more evidence to be offered
LIKELY_PERSON = 30  # images show a person if that word is among so many of their best


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words and their text vectors, which are `axes @ codes` less a common mean.

    Attributes:
        words: The most familiar first.
        axes: (768, rank) float32.
        codes: (rank, words) int8.
    """

    words: list[str]
    axes: np.ndarray
    codes: np.ndarray

    @cached_property
    def _floats(self) -> np.ndarray:
        return self.codes.astype(np.float32)

    def chances(self, images: Array) -> Array:
        """(images, words) float32 shares that sum to 1, from (images, 768) embeddings."""
        xp = array_namespace(images)
        # A graph stores the bytes, which are a quarter of the size, and its runtime converts them once.
        codes = self._floats if isinstance(images, np.ndarray) else xp.astype(self.codes, xp.float32)
        return softmax(SHARPNESS * (xp.astype(unit(images), xp.float32) @ self.axes) @ codes)

    def concepts(self, images: Array) -> Array:
        """(images, WIDTH) vectors whose cosines approximate the Bhattacharyya coefficients of the `chances`.

        The words are folded into `WIDTH` sums with random signs, as in feature hashing (Weinberger et al. 2009).
        """
        xp = array_namespace(images)
        signs = np.sign(self.codes[-1] + np.float32(0.5))  # The last axis carries next to no meaning.
        folded = xp.reshape(xp.sqrt(self.chances(images)) * signs, (-1, len(self.words) // WIDTH, WIDTH))
        return xp.astype(xp.sum(folded, axis=1), images.dtype)

    def words_for(self, images: np.ndarray, count: int = 3) -> list[str]:
        """The words that best fit a group of images, the best first. A familiar word is preferred to a rare one.

        People get the one word for them, since the next best would call them dolls or worse.
        """
        total = sum(self.chances(chunk).sum(0) for chunk in _chunks(images))
        scores = total / np.sqrt(FAMILIAR + np.arange(len(self.words)))
        best = [self.words[word] for word in np.argsort(-scores, kind="stable")[: max(count, LIKELY_PERSON)]]
        return [PERSON] if PERSON in best[:LIKELY_PERSON] else best[:count]


def _chunks(images: np.ndarray) -> list[np.ndarray]:
    return np.array_split(images, len(images) // CHUNK + 1)


@cache
def vocabulary() -> Vocabulary:
    stored = load(files(__package__).joinpath(VOCABULARY_FILE).read_bytes())
    return Vocabulary(json.loads(stored["words"].tobytes()), stored["axes"].astype(np.float32), stored["codes"])


class _DiscountingHead(CalibratedHead):
    """Its last space holds concepts.

    The network that weighs spaces was trained on encoders' own. Concepts keep a few examples further apart than those
    do, without being as much better on new images, so it would give them too much.
    """

    def weigh_spaces(self, parts: list[np.ndarray], given: np.ndarray) -> np.ndarray:
        weights = super().weigh_spaces(parts, given)
        weights[-1] *= DISCOUNT
        return np.asarray(weights / weights.sum())


class ConceptsHead(WrappingHead):
    """The default head, with the concepts as a further space. The labels decide its weight.

    Args:
        spaces: The widths of the encoder's embedding spaces.
        space: The number of the one in which SigLIP 2's embeddings lie.
    """

    prefix = "concepts."

    def __init__(self, spaces: tuple[int, ...], space: int) -> None:
        super().__init__(_DiscountingHead((*spaces, WIDTH)))
        self.spaces, self.space = spaces, space

    def prepare(self, queries: Array) -> Array:
        xp, images = array_namespace(queries), split(queries, self.spaces)[self.space]
        if isinstance(images, np.ndarray):
            concepts = np.concatenate([vocabulary().concepts(chunk) for chunk in _chunks(images)])
        else:
            concepts = vocabulary().concepts(images)
        return xp.concat([queries, concepts], axis=1)

    def _described(self, examples: Examples) -> Examples:
        return replace(examples, embeddings=self.prepare(examples.embeddings))

    def fit(self, examples: Examples) -> Fit:
        return self.head.fit(self._described(examples))

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        return self.head.held_out(self._described(examples), fit)
