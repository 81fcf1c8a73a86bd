"""Which pairs of images are worth comparing. Comparing all would take time that grows with the square of their number.

Embeddings find the same thing from another angle. They miss a shot that is much darker, grey or on its side, which
the keypoints' own descriptions find. Either gives (pairs, 2) rows, an image and its candidate, most promising first.
"""

import numpy as np

from handful.groups.keypoints import BITS, MOST_KEYPOINTS
from handful.heads.spaces import unit

NEIGHBOURS = 16  # an image's candidates by embedding
CHUNK = 512
NEARLY_EQUAL = 7  # differing bits
FEWEST_VOTES = 3
REACH = 3  # descriptions this near in a sorted list are compared


def by_embedding(embeddings: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Every row of `embeddings` with its nearest row of `among`, then every row with its second nearest, and so on."""
    units, among = unit(embeddings.astype(np.float32)), unit(among.astype(np.float32))
    count = min(NEIGHBOURS, len(among))
    nearest = np.zeros((len(units), count), int)
    for start in range(0, len(units) if count else 0, CHUNK):
        distances = -units[start : start + CHUNK] @ among.T
        rows = np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count])
        order = np.argsort(np.take_along_axis(distances, rows, 1), kind="stable")
        nearest[start : start + CHUNK] = np.take_along_axis(rows, order, 1)
    return np.column_stack([np.tile(np.arange(len(units)), count), nearest.T.ravel()])


def by_keypoints(records: np.ndarray) -> np.ndarray:
    """Pairs of images that have nearly equal descriptions, the lower row first and those with the most first.

    Sorting all descriptions by some of their bits puts nearly equal ones side by side, and each such pair is a vote.
    """
    in_use = np.arange(MOST_KEYPOINTS) < records["count"][:, None]
    image = np.nonzero(in_use)[0]
    even, odd = records["keypoints"]["even"][in_use], records["keypoints"]["odd"][in_use]
    odd = np.where(odd & 1, ~odd, odd)  # the same for a patch and its mirror image
    steadiest = 2 ** min(len(image).bit_length() + 2, BITS) - 1  # the slowest waves: enough bits that few tie by chance
    votes = []
    for key in (even, odd >> 1, _interleaved(even, odd >> 1)):
        order = np.argsort(key & steadiest, kind="stable")
        images, evens, odds = image[order], even[order], odd[order]
        for step in range(1, REACH + 1):
            differing = np.bitwise_count(evens[step:] ^ evens[:-step]) + np.bitwise_count(odds[step:] ^ odds[:-step])
            first, second = images[:-step][differing <= NEARLY_EQUAL], images[step:][differing <= NEARLY_EQUAL]
            votes.append((np.minimum(first, second) * len(records) + np.maximum(first, second))[first != second])
    pairs, counts = np.unique(np.concatenate(votes), return_counts=True)
    best = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_VOTES)]
    return np.column_stack(np.divmod(pairs[best], max(len(records), 1)))


def _interleaved(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    every_other_bit = np.uint32(0x55555555)
    return (even & every_other_bit) | (odd & every_other_bit) << 1
