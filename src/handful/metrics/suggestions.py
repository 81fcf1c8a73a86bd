"""Which images of an unlabelled set are most worth labelling.

An image *covers* those that look like it. Each suggestion is the image that adds the most cover, with every image
counted by its need: the rarity of its kind or, given a model, that model's doubt. This is greedy facility location.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from handful.heads.copies import near_copy_limit
from handful.heads.examples import sort_key
from handful.heads.spaces import units_of
from handful.heads.unlabelled.metric import kind_vectors
from handful.model.audit import TRUSTED
from handful.model.model import Model

POOL = 3_000  # images that are weighed against each other at once
CHUNK = 4_000  # images at a time, which bounds memory
MOST_ASKED = 10  # a candidate's other shots are sought among this many of the nearest images that were taken
RARE_BELOW = 0.5  # of the median image's crowd of look-alikes
THIN_BELOW = 0.5  # of the mean class's examples
CLOSE_CALL = 0.5  # the lead of the best class's probability over the next
LEAST_DOUBT = 0.05  # even a sure model learns from a look that it has not seen


class Reason(StrEnum):
    TYPICAL = "typical of many images"
    RARE = "a rare kind"
    UNKNOWN = "like no known class"
    BOUNDARY = "between two classes"
    THIN = "its class has few examples"
    NEW_LOOK = "a new look for its class"


@dataclass(frozen=True)
class Suggestion:
    """An image to label: its row in the unlabelled set, why, and the model's closest class, or None with no model."""

    index: int
    reason: Reason
    closest: Any = None


def suggest(
    vectors: np.ndarray,
    count: int,
    spaces: tuple[int, ...],
    model: Model | None = None,
    *,
    seen: Sequence[int] | np.ndarray = (),
    show_one_object: Callable[[int, int], bool] | None = None,
) -> list[Suggestion]:
    """Up to `count` suggestions, the best first. There are fewer if the unlabelled set runs out of different images.

    None is a near-copy of another, of an image that was seen, or of one of the model's examples.

    Args:
        vectors: (images, dimensions) of the unlabelled set. A row of zeros, as for an unreadable image, is passed over.
        count: How many to suggest.
        spaces: The widths of the embedding spaces in a vector.
        model: The model so far, of the same encoder.
        seen: Rows that the user has already labelled or skipped. What they cover counts as covered.
        show_one_object: Whether two rows are shots of one object. It is asked of a candidate and its nearest.
    """
    taken = [int(index) for index in seen]
    waiting = np.argsort(sort_key(vectors), kind="stable")  # so that the unlabelled set's order does not matter
    readable = np.count_nonzero(vectors, axis=1) > 0
    waiting = np.random.default_rng(0).permutation(waiting[readable[waiting] & ~np.isin(waiting, taken)])
    examples = model.examples.embeddings[model.examples.readable] if model else vectors[:0]
    taken_units = units_of(vectors[taken], spaces)
    suggestions: list[Suggestion] = []
    while len(suggestions) < count and len(waiting):
        rows = _pool(vectors, spaces, waiting)
        waiting = waiting[~np.isin(waiting, rows)]
        # Far down a pool's list, a fresh pool has better images to offer.
        wanted = min(count, len(suggestions) + POOL // 10) if len(waiting) else count
        for suggestion in _best_first(vectors, spaces, rows, np.concatenate([examples, vectors[taken]]), model):
            units = units_of(vectors[[suggestion.index]], spaces)
            nearest = np.argsort(taken_units @ -units[0], kind="stable")[:MOST_ASKED]
            if not (show_one_object and any(show_one_object(suggestion.index, taken[other]) for other in nearest)):
                suggestions.append(suggestion)
                taken.append(suggestion.index)
                taken_units = np.concatenate([taken_units, units])
            if len(suggestions) == wanted:
                break
    return suggestions


def _nearest_cosines(vectors: np.ndarray, rows: np.ndarray, spaces: tuple[int, ...], units: np.ndarray) -> np.ndarray:
    """(rows,) the cosine from each of these rows to the nearest of the `units`."""
    chunks = np.array_split(rows, len(rows) // CHUNK + 1)
    return np.concatenate([(units_of(vectors[chunk], spaces) @ units.T).max(1, initial=-1) for chunk in chunks])


def _pool(vectors: np.ndarray, spaces: tuple[int, ...], shuffled: np.ndarray) -> np.ndarray:
    """At most `POOL` rows: a random sample, and the rows least like it, among which are the kinds that it missed."""
    if len(shuffled) <= POOL:
        return shuffled
    sample, rest = np.split(shuffled, [POOL * 2 // 3])
    nearest = _nearest_cosines(vectors, rest, spaces, units_of(vectors[sample], spaces))
    return np.r_[sample, rest[np.argsort(nearest, kind="stable")[: POOL - len(sample)]]]


def _distinct(units: np.ndarray, to_labelled: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """(rows,) True for the first of each set of near-copies, unless it is a near-copy of a labelled image."""
    every = np.concatenate([units, labelled])
    near = 1 - near_copy_limit(every, np.zeros(len(every), int))
    copies, kept = units @ units.T > near, to_labelled <= near
    for row in range(len(units)):
        if kept[row]:
            kept[row + 1 :] &= ~copies[row, row + 1 :]
    return kept


def _best_first(
    vectors: np.ndarray, spaces: tuple[int, ...], rows: np.ndarray, labelled: np.ndarray, model: Model | None
) -> Iterator[Suggestion]:
    """Every different image of one pool. `labelled` holds the vectors of the images that need no label."""
    units, labelled = units_of(vectors[rows], spaces), units_of(labelled, spaces)
    cosines = units @ labelled.T
    kept = _distinct(units, cosines.max(1, initial=-1), labelled)
    if not kept.any():
        return
    if len(labelled) > POOL:
        labelled = labelled[np.unique(cosines.argmax(1))]
    rows, units = rows[kept], np.concatenate([units[kept], labelled]).astype(np.float32)
    kinds = kind_vectors(units, units)
    cover = (kinds @ kinds[: len(rows)].T).clip(0)  # (rows + labelled, rows)
    need, reasons, closest = _doubts(model, vectors[rows]) if model else _rarities(cover)
    for row in _most_cover_first(cover[: len(rows)], cover[len(rows) :].max(0, initial=0), need):
        yield Suggestion(int(rows[row]), Reason(reasons[row]), closest[row])


def _rarities(cover: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Each image's need, reason and closest class with no model. A small kind needs as much as a large one."""
    crowds = (cover**2).sum(0).clip(1)
    reasons = np.where(crowds < RARE_BELOW * np.median(crowds), Reason.RARE, Reason.TYPICAL)
    return 1 / crowds, reasons, [None] * len(crowds)


def _doubts(model: Model, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Each image's need, reason and closest class. The doubt's square root did best on validation classes."""
    probabilities, scores = model.scorer(vectors)
    unknown = model.rule.is_unknown(scores)
    ranked = np.sort(np.c_[np.zeros(len(vectors)), probabilities], axis=1)
    lead = ranked[:, -1] - ranked[:, -2]
    trusted = model.audit.label[np.isin(model.audit.verdict, TRUSTED)]
    sizes = np.array([(trusted == label).sum() for label in model.classes]).clip(1)
    thinness = probabilities @ (sizes.mean() / sizes)
    need = np.where(unknown, 1, thinness * np.sqrt((1 - lead).clip(LEAST_DOUBT)))
    best = probabilities.argmax(1)
    cases = [unknown, lead < CLOSE_CALL, sizes[best] < THIN_BELOW * sizes.mean()]
    reasons = np.select(cases, [Reason.UNKNOWN, Reason.BOUNDARY, Reason.THIN], Reason.NEW_LOOK)
    return need, reasons, model.classes[best].tolist()


def _most_cover_first(cover: np.ndarray, covered: np.ndarray, need: np.ndarray) -> Iterator[int]:
    """All rows of `cover` (images, images), greedily.

    A gain only ever falls, so a row whose fresh gain is above all the others' old ones is the best (Minoux 1978).
    """
    gains = (cover - covered).clip(0) @ need
    for _ in range(len(cover)):
        row = -1
        while row != gains.argmax():
            row = int(gains.argmax())
            gains[row] = (cover[row] - covered).clip(0) @ need
        yield row
        gains[row], covered = -np.inf, np.maximum(covered, cover[row])
