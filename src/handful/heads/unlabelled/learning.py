"""From an unlabelled set's vectors to what a model keeps of it, and to what the user is told."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from handful.heads.base import Head
from handful.heads.examples import Examples, sort_key
from handful.heads.spaces import units_of
from handful.heads.threshold import threshold_for
from handful.heads.unlabelled.head import MOST_GROUPS, UnlabelledFit, UnlabelledHead
from handful.heads.unlabelled.landmarks import MOST_IMAGES, alike_within, burst_distance, summarise_unlabelled
from handful.heads.unlabelled.metric import kind_vectors

LOOSE_RATE = 0.15  # unknowns are counted at a threshold that this share of known images exceeds, and few unknowns not
ONE_KIND = 0.7  # the cosine distance between kind vectors up to which a cluster grows
MOSTLY = 0.75  # of a cluster's images must be above that threshold for it to match no class
FEWEST_IN_CLUSTER = 4  # different objects
MUCH_TRUST = 0.5
CLEAR_UNKNOWNS = 0.65  # of the trust; nine in ten validation unlabelled sets without unknowns stay under it


class Finding(StrEnum):
    """Why an unlabelled set is trusted as far as it is."""

    UNKNOWNS = "it holds the known classes and other kinds"
    KNOWN = "it holds the known classes and shows no clear other kind"
    SPARSE = "few of its images are like the examples"
    ELSEWHERE = "almost none of its images is like the examples"
    TOO_FEW = "it has too few different images that are not examples"
    NOT_NEEDED = "there are too many examples for it to add anything"


@dataclass(frozen=True)
class UnlabelledReport:
    """What was learned from unlabelled images. Shares are of the images that were used.

    Attributes:
        images: How many were used.
        copies: How many were left out as copies or near-copies of examples.
        trust: From 0 to 1, how far the unlabelled set counts. At 0 the model answers as it would without it.
        unknown_share: The estimated share that is of no known class. It runs low where unknowns resemble a class.
        changed: The share whose closest class the unlabelled set changed.
        clusters: Look-alikes that match no class, the largest first, as rows of the set, the most typical first.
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
    """The arrays for an `UnlabelledHead` around `head`, and a report, from finite (images, dimensions) vectors.

    The arrays owe nothing to the labels, so they may be kept while examples are held out, added or removed. Neither
    result depends on the order of the unlabelled set. Of more than `MOST_IMAGES`, a seeded sample is used.
    """
    rows = np.argsort(sort_key(vectors), kind="stable")
    rows = rows[np.count_nonzero(vectors, axis=1)[rows] > 0]
    rows = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_IMAGES])]
    units = units_of(vectors[rows].astype(np.float32), head.spaces)
    known = units_of(examples.embeddings, head.spaces)
    burst = burst_distance(known, examples.group_ids)
    fresh = 1 - (units @ known.T).max(1) > burst
    rows, units = rows[fresh], units[fresh]
    unlabelled = summarise_unlabelled(units, burst)
    report = UnlabelledReport(len(rows), int((~fresh).sum()), 0.0, Finding.TOO_FEW)
    if not len(unlabelled["landmarks"]):
        return unlabelled, report
    if examples.groups_a_class().sum() > MOST_GROUPS:
        return unlabelled, replace(report, reason=Finding.NOT_NEEDED)

    wrapper, queries = UnlabelledHead(head, unlabelled), vectors[rows].astype(np.float32)
    fit = wrapper.fit(examples)
    probabilities, unknown = wrapper.score(fit.state, queries)
    before = wrapper.head.score(fit.inner.state, queries)[0]
    threshold = threshold_for(wrapper.held_out(examples, fit, budget=0), LOOSE_RATE, head.default_threshold)
    doubted, by_chance = unknown > threshold.value, threshold.rate or 0.0
    clusters = _unknown_clusters(units, doubted, burst)
    return unlabelled, replace(
        report,
        trust=fit.trust,
        reason=_finding(fit),
        unknown_share=max(0.0, float(doubted.mean() - by_chance) / (1 - by_chance)),
        changed=float((probabilities.argmax(1) != before.argmax(1)).mean()),
        clusters=tuple(tuple(rows[members].tolist()) for members in clusters),
    )


def _finding(fit: UnlabelledFit) -> Finding:
    if fit.trust >= MUCH_TRUST:
        return Finding.UNKNOWNS if fit.unknowns_trust >= CLEAR_UNKNOWNS * fit.trust else Finding.KNOWN
    return Finding.SPARSE if fit.trust else Finding.ELSEWHERE


def _unknown_clusters(units: np.ndarray, doubted: np.ndarray, burst: float) -> list[np.ndarray]:
    """The rows of each cluster that is mostly `doubted`. One burst is no cluster."""
    kinds = kind_vectors(units, units)
    numbers = alike_within(kinds, ONE_KIND)
    clusters = []
    for number in np.argsort(-np.bincount(numbers), kind="stable"):
        members = np.flatnonzero(numbers == number)
        if doubted[members].mean() >= MOSTLY and alike_within(units[members], burst).max() + 1 >= FEWEST_IN_CLUSTER:
            clusters.append(members[np.argsort(-kinds[members] @ kinds[members].sum(0), kind="stable")])
    return clusters
