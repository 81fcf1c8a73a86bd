"""What the model makes of the images that have no label, and which of them are most worth one."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from handful.groups import find_leaks
from handful.heads.spaces import unit
from handful.metrics.likeness import group_alike, look_alikes, words_for_groups
from handful.metrics.suggestions import suggest
from handful.model.decisions import NO_LABEL
from handful.model.groups import signature_matrix
from handful.model.model import Model
from handful.model.rule import Prediction, Status
from handful.review.journal import History
from handful.review.library import Snapshot

SUGGESTIONS = 8  # enough to go on with while the next ones are chosen
LOOK_ALIKES = 12
MOST_COMPARED = 8  # of an image's nearest neighbours, to see whether they are shots of the same object
RECENT_NAMES, FEWEST_NAMES = 10, 5  # by which to judge whether more labels help
MOSTLY = 0.8


class Basis(NamedTuple):
    """Which model gave the answers."""

    revision: int
    is_calibrated: bool
    rate: float


@dataclass(frozen=True, eq=False)
class Sorted:
    """By id: each image's answer, and for an unknown one the number of its cluster of look-alikes.

    Attributes:
        guesses: For each cluster, words for what it may be.
    """

    basis: Basis | None = None
    answers: dict[str, Prediction] = field(default_factory=dict)
    clusters: dict[str, int] = field(default_factory=dict)
    guesses: list[list[str]] = field(default_factory=list)


def sort_waiting(snapshot: Snapshot, model: Model | None, basis: Basis, earlier: Sorted) -> Sorted:
    """Images that the same model has answered `earlier` are not scored again."""
    rows = np.flatnonzero(snapshot.is_waiting)
    if model is None or not len(rows):
        return Sorted(basis)
    ids, known = np.array(snapshot.images.ids)[rows], earlier.answers if earlier.basis == basis else {}
    missing = np.array([id not in known for id in ids.tolist()])
    if missing.any():
        known = known | dict(
            zip(ids[missing].tolist(), model.classify_rows(snapshot.table[rows[missing]]), strict=True)
        )
    answers = {id: known[id] for id in ids.tolist()}
    unknown = np.array([answer.status is Status.UNKNOWN for answer in answers.values()])
    vectors = snapshot.table.embeddings[rows[unknown]]
    clusters = group_alike(model, vectors)
    guesses = words_for_groups(model, vectors, clusters)
    return Sorted(basis, answers, dict(zip(ids[unknown].tolist(), clusters.tolist(), strict=True)), guesses)


def suggestions(snapshot: Snapshot, model: Model | None, spaces: tuple[int, ...]) -> dict[str, str]:
    """The reason to label each of the next images, by id, the best first."""
    if not snapshot.is_waiting.any():
        return {}
    rows = np.flatnonzero(snapshot.table.readable)
    seen = np.flatnonzero(~snapshot.is_waiting[rows]).tolist()
    vectors = snapshot.table.embeddings[rows]
    units = unit(vectors)

    @cache
    def nearest(index: int) -> set[int]:
        return set(np.argsort(-units @ units[index])[:MOST_COMPARED].tolist())

    def show_one_object(first: int, second: int) -> bool:
        if second not in nearest(first):
            return False
        one, other = snapshot.table[[rows[first]]], snapshot.table[[rows[second]]]
        matches = find_leaks(one.embeddings, signature_matrix(one), other.embeddings, signature_matrix(other))
        return bool(matches[0] >= 0)

    classifier = model if model and model.scorer.takes_vectors else None
    chosen = suggest(vectors, SUGGESTIONS, spaces, classifier, seen=seen, show_one_object=show_one_object)
    return {snapshot.images.ids[rows[one.index]]: str(one.reason) for one in chosen}


def look_alikes_of(snapshot: Snapshot, row: int, spaces: tuple[int, ...]) -> list[str]:
    """The ids of the unlabelled images to offer for the label of `row`."""
    table = snapshot.table
    if table.labels[row] == NO_LABEL or table.errors[row]:
        return []
    rivals = np.flatnonzero(snapshot.is_example & table.readable & (table.labels != table.labels[row]))
    found = look_alikes(table.embeddings, spaces, row, snapshot.is_waiting, LOOK_ALIKES, rivals)
    return [snapshot.images.ids[other] for other in found]


def outlook(history: History) -> str:
    """Whether more labels still help, from how often the model knew the latest names before it was told them."""
    recent = [step.foreseen for step in history.done if step.foreseen is not None][-RECENT_NAMES:]
    if len(recent) < FEWEST_NAMES:
        return "Most likely: it is too early to measure."
    verdict = "Little" if sum(recent) >= MOSTLY * len(recent) else "Yes"
    return f"{verdict}: the model already knew {sum(recent)} of the last {len(recent)} images that you named."
