"""From a pile's vectors to what a model keeps of it, and to what the user is told."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from handful.heads.base import Head
from handful.heads.examples import Examples, sort_key
from handful.heads.threshold import threshold_for
from handful.heads.unlabelled.head import MOST_THINGS, UnlabelledFit, UnlabelledHead
from handful.heads.unlabelled.landmarks import MOST_IMAGES, alike_within, near_copy_distance, summarise_pile
from handful.heads.unlabelled.metric import kind_vectors, units_of

LOOSE_RATE = 0.15  # strangers are counted at a threshold that this share of known images exceeds, and few strangers not
ONE_KIND = 0.7  # the cosine distance between kind vectors up to which a cluster grows
MOSTLY = 0.75  # of a cluster's images must be above that threshold for it to match no class
FEWEST_IN_CLUSTER = 4  # different things
MUCH_TRUST = 0.5
CLEAR_STRANGERS = 0.65  # of the trust; nine in ten validation piles without strangers stay under it


class Finding(StrEnum):
    """Why a pile is trusted as far as it is."""

    STRANGERS = "it holds the known classes and other kinds"
    KNOWN = "it holds the known classes and shows no clear other kind"
    SPARSE = "few of its images are like the examples"
    ELSEWHERE = "almost none of its images is like the examples"
    TOO_FEW = "it has too few different images that are not examples"
    NOT_NEEDED = "there are too many examples for it to add anything"


@dataclass(frozen=True)
class UnlabelledReport:
    """What a pile taught. Shares are of the images that were used.

    Attributes:
        images: How many were used.
        copies: How many were left out as copies or near-copies of examples.
        trust: From 0 to 1, how far the pile counts. At 0 the model answers as it would without it.
        unknown_share: The estimated share that is of no known class. It runs low where strangers resemble a class.
        changed: The share whose closest class the pile changed.
        clusters: Look-alikes that match no class, the largest first, as indices into the pile, the most typical first.
    """

    images: int
    copies: int
    trust: float
    reason: Finding
    unknown_share: float = 0.0
    changed: float = 0.0
    clusters: tuple[tuple[int, ...], ...] = ()


def learn_unlabelled(
    head: Head, examples: Examples, vectors: np.ndarray
) -> tuple[dict[str, np.ndarray], UnlabelledReport]:
    """The arrays for a `UnlabelledHead` round `head`, and a report, from a pile's finite (images, dimensions) vectors.

    The arrays owe nothing to the labels, so they may be kept while examples are held out, added or removed. Neither
    result depends on the order of the pile. Of more than `MOST_IMAGES`, a seeded sample is used.
    """
    rows = np.argsort(sort_key(vectors), kind="stable")
    rows = rows[np.count_nonzero(vectors, axis=1)[rows] > 0]
    rows = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_IMAGES])]
    units = units_of(vectors[rows].astype(np.float32), head.spaces)
    known = units_of(examples.embeddings, head.spaces)
    near_copy = near_copy_distance(known, examples.things)
    fresh = 1 - (units @ known.T).max(1) > near_copy
    rows, units = rows[fresh], units[fresh]
    pile = summarise_pile(units, near_copy)
    report = UnlabelledReport(len(rows), int((~fresh).sum()), 0.0, Finding.TOO_FEW)
    if not len(pile["landmarks"]):
        return pile, report
    if examples.things_a_class().sum() > MOST_THINGS:
        return pile, replace(report, reason=Finding.NOT_NEEDED)

    wrapper, queries = UnlabelledHead(head, pile), vectors[rows].astype(np.float32)
    fit = wrapper.fit(examples)
    probabilities, unknown = wrapper.score(fit.state, queries)
    before = wrapper.head.score(fit.inner.state, queries)[0]
    threshold = threshold_for(wrapper.held_out(examples, fit, budget=0), LOOSE_RATE, head.default_threshold)
    strange, by_chance = unknown > threshold.value, threshold.rate or 0.0
    clusters = _strange_clusters(units, strange, near_copy)
    return pile, replace(
        report,
        trust=fit.trust,
        reason=_finding(fit),
        unknown_share=max(0.0, float(strange.mean() - by_chance) / (1 - by_chance)),
        changed=float((probabilities.argmax(1) != before.argmax(1)).mean()),
        clusters=tuple(tuple(rows[members].tolist()) for members in clusters),
    )


def _finding(fit: UnlabelledFit) -> Finding:
    if fit.trust >= MUCH_TRUST:
        return Finding.STRANGERS if fit.stranger_trust >= CLEAR_STRANGERS * fit.trust else Finding.KNOWN
    return Finding.SPARSE if fit.trust else Finding.ELSEWHERE


def _strange_clusters(units: np.ndarray, strange: np.ndarray, near_copy: float) -> list[np.ndarray]:
    """The rows of each cluster that is mostly `strange`. One burst is no cluster."""
    kinds = kind_vectors(units, units)
    numbers = alike_within(kinds, ONE_KIND)
    clusters = []
    for number in np.argsort(-np.bincount(numbers), kind="stable"):
        members = np.flatnonzero(numbers == number)
        if strange[members].mean() >= MOSTLY and alike_within(units[members], near_copy).max() + 1 >= FEWEST_IN_CLUSTER:
            clusters.append(members[np.argsort(-kinds[members] @ kinds[members].sum(0), kind="stable")])
    return clusters
