"""Which new images are further shots of things already seen."""

from collections import defaultdict

import numpy as np

from handful.groups.looks import patience_for, shows_one_thing
from handful.groups.matching import match
from handful.groups.shortlist import by_embedding, by_keypoints
from handful.groups.signatures import records_of
from handful.groups.timing import LONGEST_SLOW_RUN, QUICK, runs

RIVALS = 2  # the next candidates from other groups, with which a match is compared
RIVAL_SHARE = 0.5  # of a mate's matching places; a rival with as many shows that they are the setting's


def find_mates(
    embeddings: np.ndarray,
    signatures: np.ndarray,
    known_embeddings: np.ndarray,
    known_signatures: np.ndarray,
    known_group: np.ndarray | None = None,
) -> np.ndarray:
    """For each new image, the row of a known image that is a shot of the same thing, or -1.

    Args:
        embeddings: (new images, dimensions).
        signatures: uint8 (new images, SIGNATURE_BYTES).
        known_embeddings: (known images, dimensions).
        known_signatures: uint8 (known images, SIGNATURE_BYTES).
        known_group: (known images,) if they have been grouped. An image that matches two of their groups about as
            well is then no mate of either: it only shares their setting.
    """
    count = len(signatures)
    records = records_of(np.concatenate([signatures, known_signatures]))
    mates = _by_time(records, count)
    voted = by_keypoints(records)
    voted = voted[(voted[:, 0] < count) & (voted[:, 1] >= count)] - [0, count]
    shortlists = _by_image(voted), _by_image(by_embedding(embeddings, known_embeddings))
    known = [row.tobytes() for row in known_signatures]
    for image in np.flatnonzero(mates < 0).tolist():
        signature = signatures[image].tobytes()
        candidates = [row for shortlist in shortlists for row in shortlist[image][: patience_for(count)]]
        mate = next((row for row in candidates if shows_one_thing(match(signature, known[row]))), None)
        if mate is None:
            continue
        rivals = [
            row for row in shortlists[1][image] if known_group is not None and known_group[row] != known_group[mate]
        ]
        limit = RIVAL_SHARE * match(signature, known[mate]).places
        if signature == known[mate] or all(match(signature, known[row]).places < limit for row in rivals[:RIVALS]):
            mates[image] = mate
    return mates


def _by_image(pairs: np.ndarray) -> dict[int, list[int]]:
    candidates = defaultdict(list)
    for image, candidate in pairs.tolist():
        candidates[image].append(candidate)
    return candidates


def _by_time(records: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` records, a later one's number from the same short, quick run, or -1.

    Without labels, only its length tells a burst from a sitting.
    """
    mates = np.full(count, -1)
    for run, longest_gap in runs(records):
        is_new = run < count
        if longest_gap <= QUICK and len(run) <= LONGEST_SLOW_RUN and not is_new.all():
            mates[run[is_new]] = run[~is_new][0] - count
    return mates
