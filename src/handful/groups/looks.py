"""Links between images that show one thing, judged by their looks alone. Labels play no part."""

from dataclasses import dataclass

import numpy as np

from handful.groups.matching import Match, match
from handful.groups.shortlist import by_embedding, by_keypoints
from handful.groups.signatures import records_of

ENOUGH_PLACES = 14  # different things that look alike reach 10 in about one pair of 100, and this in one of 1,000
PATIENCE = 2  # an image's search of a shortlist ends when this many candidates have brought nothing
SPARE_COMPARISONS = 600  # shared out as further patience, which a small set can afford


@dataclass(frozen=True)
class Link:
    """Two rows that were compared, and how well they match."""

    pair: tuple[int, int]
    match: Match


def shows_one_thing(found: Match) -> bool:
    return found.places >= ENOUGH_PLACES and found.subject


def patience_for(images: int) -> int:
    return PATIENCE + SPARE_COMPARISONS // max(images, 1)


def compare_candidates(embeddings: np.ndarray, signatures: np.ndarray) -> list[Link]:
    """Every comparison made, failed ones too. Each image tries its candidates in turn, until its patience ends.

    Pairs that are already joined beyond doubt are skipped, so a long video costs no more a frame than single photos.
    """
    from scipy.cluster.hierarchy import DisjointSet

    contents = [row.tobytes() for row in signatures]
    patience = patience_for(len(contents))
    joined = DisjointSet(range(len(contents)))
    compared: dict[tuple[int, int], Match] = {}
    for shortlist in (by_keypoints(records_of(signatures)), by_embedding(embeddings, embeddings)):
        failures = [0] * len(contents)
        for image, candidate in shortlist.tolist():
            if failures[image] >= patience or joined.connected(image, candidate):
                continue
            found = match(contents[image], contents[candidate])
            compared[min(image, candidate), max(image, candidate)] = found
            if shows_one_thing(found) and not (found.in_part or found.symmetric):
                joined.merge(image, candidate)
            else:
                failures[image] += 1
    return [Link(pair, found) for pair, found in compared.items()]
