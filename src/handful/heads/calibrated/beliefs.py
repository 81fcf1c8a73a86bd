"""Beliefs (E, C), the chance that each of E examples shows each of C classes, and the verdicts that follow."""

import numpy as np

from handful.heads.base import FEWEST_TO_CHECK, NO_CLASS, Examples
from handful.heads.calibrated.canonical import CanonicalExamples
from handful.heads.calibrated.layers import Layers
from handful.heads.calibrated.scorer import answer
from handful.heads.calibrated.subtasks import MOST_CLASSES, audit_in_parts
from handful.heads.calibrated.summary import summarise
from handful.heads.memo import Memo

FLAG_ABOVE = 0.45  # of suspicion; on validation classes, this finds more bad examples than 0.5 at a better F1
LEAST_MASS = 0.6  # examples that a class keeps, even if the audit doubts them all
MOST_DENSE = 1_000_000  # beliefs in a state; beyond that, it lists each class's members
MOST_LISTED = 100_000  # members of all classes, which bounds a query's time
LEAST_LISTED = 0.01  # a smaller belief hardly moves a class's soft minimum


def believe(
    layers: Layers,
    vectors: np.ndarray,
    coordinates: np.ndarray,
    given: np.ndarray,
    confirmed: np.ndarray,
    memo: Memo | None = None,
) -> np.ndarray:
    """The audit's beliefs. A confirmed example, and a class's only example, are never doubted."""
    lone_classes = np.count_nonzero(given, axis=0) == 1
    alone = ~given[:, ~lone_classes].any(1)
    belief = audit_in_parts(layers, vectors, given, confirmed | alone, memo)
    return _reconsider(layers, coordinates, belief, given) if given.shape[1] > MOST_CLASSES else belief


def _reconsider(layers: Layers, coordinates: np.ndarray, belief: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The beliefs after the scorer has compared each doubted example with all classes, not only its subtask's."""
    upheld = belief * (given > 0)
    doubt = 1 - upheld.sum(1, keepdims=True)
    asked = doubt[:, 0] > FLAG_ABOVE
    if not asked.any():
        return belief
    kept = keep_classes(belief * ~asked[:, None], given)
    present = kept.any(1, keepdims=True).astype(float)
    state = summarise(coordinates, kept, present) | list_members(kept)
    chances, unknown = answer(layers, state, coordinates[asked], np.zeros((asked.sum(), 1)))
    of_other_classes = (1 - unknown[:, None]) * chances * (given[asked] == 0)
    belief = belief.copy()
    belief[asked] = upheld[asked] + doubt[asked] * of_other_classes
    return belief


def keep_classes(belief: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The beliefs, with each class that has lost its examples given back the likeliest of them."""
    lacking = np.maximum(LEAST_MASS - belief.sum(0), 0)
    likeliest = np.where(given > 0, belief, -1).argmax(0)
    kept = belief.copy()
    kept[likeliest, np.arange(len(lacking))] += lacking
    return kept / kept.sum(1, keepdims=True).clip(1)


def list_members(belief: np.ndarray) -> dict[str, np.ndarray]:
    """Large beliefs (E, C) as the M likeliest `members` (M C,) of each class and their weights (M, C)."""
    if belief.size <= MOST_DENSE:
        return {"belief": belief}
    count = min((belief > LEAST_LISTED).sum(0).max(), MOST_LISTED // belief.shape[1])
    members = np.argsort(-belief, axis=0, kind="stable")[:count]
    listed = np.take_along_axis(belief, members, axis=0)
    return {"members": members.ravel(), "belief": listed * belief.sum(0) / listed.sum(0)}


def verdicts(
    examples: Examples, canonical: CanonicalExamples, belief: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `suspicion`, `believed` and `checked` of a `Fit`, in the examples' own order."""
    shows = belief[canonical.rows][:, canonical.columns]
    own = np.arange(len(examples)), examples.labels
    suspicion = np.where(examples.confirmed, 0.0, np.clip(1 - shows[own], 0, 1))
    no_class = 1 - shows.sum(1)
    shows[own] = -1
    instead = np.where(shows.max(1) > no_class, shows.argmax(1), NO_CLASS)

    # Of copies with different labels, one is not corrected to another that is doubted too.
    is_a_copys_label = canonical.given[canonical.rows, canonical.columns[instead]] > 0
    unsettled = (instead != NO_CLASS) & is_a_copys_label & (1 - shows.max(1) > FLAG_ABOVE)
    flagged = (suspicion > FLAG_ABOVE) & ~unsettled
    checked = flagged | (examples.groups_a_class()[examples.labels] >= FEWEST_TO_CHECK)
    return suspicion, np.where(flagged, instead, examples.labels), checked
