"""Leaked duplicates: new images that are further shots of objects which a model has already seen."""

from collections import defaultdict

import numpy as np

from handful.groups.grouping import patience_for
from handful.groups.matching import by_embedding, by_keypoints, match
from handful.groups.signatures import records_of
from handful.groups.timing import LONGEST_SHORT_RUN, QUICK, periods_of, runs, too_far_apart

RIVALS = 2  # the next candidates from other groups, with which a match is compared
RIVAL_SHARE = 0.5  # of a match's inliers; a rival with as many shows that they belong to the setting


def find_leaks(
    embeddings: np.ndarray,
    signatures: np.ndarray,
    known_embeddings: np.ndarray,
    known_signatures: np.ndarray,
    known_group: np.ndarray | None = None,
) -> np.ndarray:
    """For each new image, the row of a known image that is a shot of the same object, or -1.

    Args:
        embeddings: (new images, dimensions).
        signatures: uint8 (new images, SIGNATURE_BYTES).
        known_embeddings: (known images, dimensions).
        known_signatures: uint8 (known images, SIGNATURE_BYTES).
        known_group: (known images,) if they have been grouped. An image that matches two of their groups about as
            well then belongs to neither: it only shares their setting.
    """
    count = len(signatures)
    records = records_of(np.concatenate([signatures, known_signatures]))
    periods, leaked_from = periods_of(records), _by_time(records, count)
    voted = by_keypoints(records)
    voted = voted[(voted[:, 0] < count) & (voted[:, 1] >= count)] - [0, count]
    shortlists = _by_image(voted), _by_image(by_embedding(embeddings, known_embeddings))
    new, known = ([row.tobytes() for row in rows] for rows in (signatures, known_signatures))

    def shows_same_object(image: int, row: int) -> bool:
        found = match(new[image], known[row])
        return found.shows_one_object and not too_far_apart(periods[image], periods[count + row], found.still)

    for image in np.flatnonzero(leaked_from < 0).tolist():
        candidates = [row for shortlist in shortlists for row in shortlist[image][: patience_for(count)]]
        best = next((row for row in candidates if shows_same_object(image, row)), None)
        if best is None:
            continue
        rivals = [
            row for row in shortlists[1][image] if known_group is not None and known_group[row] != known_group[best]
        ]
        limit = RIVAL_SHARE * match(new[image], known[best]).inliers
        if new[image] == known[best] or all(match(new[image], known[row]).inliers < limit for row in rivals[:RIVALS]):
            leaked_from[image] = best
    return leaked_from


def _by_image(pairs: np.ndarray) -> dict[int, list[int]]:
    candidates = defaultdict(list)
    for image, candidate in pairs.tolist():
        candidates[image].append(candidate)
    return candidates


def _by_time(records: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` records, a known image's row from the same short, quick run, or -1.

    Without labels, only its length tells a burst from a session.
    """
    leaked_from = np.full(count, -1)
    for run, longest_gap in runs(records):
        is_new = run < count
        if longest_gap <= QUICK and len(run) <= LONGEST_SHORT_RUN and not is_new.all():
            leaked_from[run[is_new]] = run[~is_new][0] - count
    return leaked_from
