"""Describes an image by how it spreads over a fixed vocabulary of nouns, and gives that to any head as a further space.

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

from handful.heads.base import Array, Fit, Head, HeldOut
from handful.heads.examples import Examples
from handful.heads.spaces import softmax, split, unit
from handful.heads.wrapping import WrappingHead

VOCABULARY_FILE = "vocabulary.safetensors"
ENCODER = "siglip2-base"  # in whose space the words lie
SHARPNESS = 100.0  # logits for each unit of cosine; chosen on validation classes
WIDTH = 1024  # of the space of concepts. The vocabulary's size is a multiple of it.
CHUNK = 512  # examples at a time, which bounds memory


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words and their text vectors, which are `axes @ codes` less a common mean.

    Attributes:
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
        """The words that best fit a group of images, the best first."""
        total = sum(self.chances(chunk).sum(0) for chunk in np.array_split(images, len(images) // CHUNK + 1))
        return [self.words[word] for word in np.argsort(-np.asarray(total), kind="stable")[:count]]


@cache
def vocabulary() -> Vocabulary:
    stored = load(files(__package__).joinpath(VOCABULARY_FILE).read_bytes())
    return Vocabulary(json.loads(stored["words"].tobytes()), stored["axes"].astype(np.float32), stored["codes"])


class ConceptsHead(WrappingHead):
    """The inner head gets the concepts as its last space, and weighs it as it does any other.

    Args:
        head: Any head, whose last space has the width `WIDTH`.
        space: The number of the space in which SigLIP 2's embeddings lie.
    """

    prefix = "concepts."

    def __init__(self, head: Head, space: int) -> None:
        super().__init__(head)
        self.spaces, self.space = head.spaces[:-1], space

    def prepare(self, queries: Array) -> Array:
        concepts = vocabulary().concepts(split(queries, self.spaces)[self.space])
        return array_namespace(queries).concat([queries, concepts], axis=1)

    def _described(self, examples: Examples) -> Examples:
        chunks = np.array_split(examples.embeddings, len(examples) // CHUNK + 1)
        return replace(examples, embeddings=np.concatenate([self.prepare(chunk) for chunk in chunks]))

    def fit(self, examples: Examples) -> Fit:
        return self.head.fit(self._described(examples))

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        return self.head.held_out(self._described(examples), fit)
