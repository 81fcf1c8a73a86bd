"""Geometric verification: do many keypoints of two pictures match under a single transform?

Objects that only look alike have similar keypoints too, but not in the same arrangement. The transform is found by
RANSAC with local optimisation (Chum et al. 2003). A keypoint has a size and a direction, so one correspondence is
enough for a hypothesis, and the best ones are tried in place of random ones. The hypothesis with the most inliers
is then refined to an affine transform by least squares.

Positions are complex numbers, measured from the middle of a frame of area 1, so a turn with a zoom is one
multiplication.

Comparing all pairs would take time that grows with the square of their number, so two shortlists choose the pairs.
Embeddings find the same object from another angle. They miss a shot that is much darker, grey or on its side, which
the keypoints' own descriptors find.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from handful.groups.signatures import BITS, LEVEL_STEP, MOST_KEYPOINTS, RADIUS, SIDE, SIGNATURE, STEPS_A_TURN
from handful.heads.spaces import unit

MATCH_VERSION = 1  # Matches are cached and stored in model files, so raise this when `match` changes.

MOST_DIFFERING_BITS = 18  # of 64; unrelated descriptors differ in 32, give or take 4
HYPOTHESES = 24  # so many of the best correspondences each give a hypothesis
TOLERANCE = 0.025  # how far a keypoint may lie from where the transform puts it
DRIFT = 0.25  # one match gives the turn and zoom only roughly, so its error grows by this share of the distance
TURN_TOLERANCE = 0.55  # between a match's own turn and zoom and the transform's: about 30 degrees
PARALLAX = 0.1  # how far a near object may move against its background
FEWEST_INLIERS = 9  # fewer agree by chance all the time
CELLS_ACROSS = 20  # matches in one cell of this grid are one keypoint seen at several levels, and count once
REGION = 20  # keypoints
FAILING_SHARE = 0.2  # a part of the frame disagrees if it matches less than this share as often as the rest
SAME_SCALE = 0.015  # the most zoom and stretch that is taken for none
STILL = 0.04  # the most turn, zoom, stretch and shift, added up, that is taken for none
ENOUGH_INLIERS = 14  # different objects that look alike reach 10 in about one pair of 100, and this in one of 1,000
LEAST_REPEATED_IF_STILL = 0.5
SYMMETRIC = 0.35  # of the votes; the wrong side of an ordinary photo gets about 0.05
PULL = np.diag([0.01, 0.01, 1e-6])  # on the turn, the stretch and the shift

NEIGHBOURS = 16  # an image's candidates by embedding
CHUNK = 512
NEARLY_EQUAL = 7  # differing bits
FEWEST_VOTES = 3
REACH = 3  # descriptors this near in a sorted list are compared


@dataclass(frozen=True)
class Match:
    """How well two pictures agree.

    Attributes:
        inliers: How many keypoints at distinct positions match under one transform.
        repeatability: The share of the keypoints in view of both pictures that are found again.
        centre_agrees: Whether the middle of the frame agrees too, and not just what surrounds it.
        partial: Whether some region that both pictures show does not agree.
        same_scale: Whether there is no zoom, tilt or mirror, as when objects pass under a fixed camera.
        still: Whether nothing has moved at all, as for the background of a fixed camera.
        symmetric: Whether the mirror image matches nearly as well, as it does for any two gears or washers.
    """

    inliers: int = 0
    repeatability: float = 0.0
    centre_agrees: bool = False
    partial: bool = False
    same_scale: bool = False
    still: bool = False
    symmetric: bool = False

    @property
    def shows_one_object(self) -> bool:
        """Whether the pair, taken alone, seems to be two shots of one object.

        From an unchanged viewpoint a second shot repeats most keypoints. If it does not, only the background is shared.
        """
        enough_repeated = not self.still or self.repeatability >= LEAST_REPEATED_IF_STILL
        return self.inliers >= ENOUGH_INLIERS and self.centre_agrees and enough_repeated

    @property
    def may_be_a_setting(self) -> bool:
        """Whether the pair matches as different objects can: in part, by their shape, or under a fixed camera."""
        return self.inliers >= ENOUGH_INLIERS and (self.partial or self.symmetric or self.same_scale or self.still)


@dataclass(frozen=True)
class _Keypoints:
    """Keypoints, unpacked. `pose` is each one's size and direction, and `corner` is the frame's."""

    position: np.ndarray
    pose: np.ndarray
    even: np.ndarray
    odd: np.ndarray
    corner: complex
    mirrored: bool = False


@dataclass(frozen=True)
class _Hypothesis:
    """The keypoints of one picture that have a match in the other, and a rough transform that some agree on."""

    keypoints: _Keypoints
    matched: np.ndarray  # (matches,) rows of `keypoints`, best first
    end: np.ndarray  # (matches,) their positions in the other picture
    turns: np.ndarray  # (matches,) the turn and zoom that each implies
    turn: complex
    is_inlier: np.ndarray  # (matches,)

    @property
    def votes(self) -> int:
        return int(np.count_nonzero(self.is_inlier))


@lru_cache(maxsize=2**16)  # so that grouping again, after a label has changed, compares nothing
def match(first: bytes, second: bytes) -> Match:
    """Compare two signatures, as they are and with one mirrored."""
    one, other = _unpacked(min(first, second)), _unpacked(max(first, second))
    if min(len(one.position), len(other.position)) < FEWEST_INLIERS:
        return Match()
    even = np.bitwise_count(one.even[:, None] ^ other.even)  # (one's keypoints, other's keypoints)
    odd = np.bitwise_count(one.odd[:, None] ^ other.odd)
    mirrored = replace(one, position=one.position.conj(), pose=one.pose.conj(), mirrored=True)
    hypotheses = _best_hypothesis(one, other, even + odd), _best_hypothesis(mirrored, other, even + (BITS - odd))
    best, rival = sorted(hypotheses, key=lambda hypothesis: -hypothesis.votes)
    if best.votes < FEWEST_INLIERS:
        return Match()
    symmetric = rival.votes > SYMMETRIC * best.votes
    return replace(_refined(best, other.corner), symmetric=symmetric)


@lru_cache(maxsize=2**11)
def _unpacked(signature: bytes) -> _Keypoints:
    record = np.frombuffer(signature, SIGNATURE)[0]
    keypoints = record["keypoints"][: record["count"]]
    width = float(np.sqrt(record["aspect"])) or 1.0
    x, y = ((keypoints[axis] + 0.5) / 256 - 0.5 for axis in "xy")
    pose = LEVEL_STEP ** keypoints["level"] * np.exp(2j * np.pi / STEPS_A_TURN * keypoints["angle"])
    position = x * width + 1j * y / width
    even, odd = keypoints["even"].copy(), keypoints["odd"].copy()
    return _Keypoints(
        position.astype(np.complex64), pose.astype(np.complex64), even, odd, complex(width, 1 / width) / 2
    )


def _best_hypothesis(one: _Keypoints, other: _Keypoints, differing_bits: np.ndarray) -> _Hypothesis:
    """Pair each keypoint with its nearest descriptor. Of the best pairs, take the one that most others agree with."""
    nearest = differing_bits.argmin(1)
    distance = differing_bits[np.arange(len(nearest)), nearest]
    count = max(np.count_nonzero(distance <= MOST_DIFFERING_BITS), 1)
    matched = np.argsort(distance, kind="stable")[:count]
    start, end = one.position[matched], other.position[nearest[matched]]
    turns = other.pose[nearest[matched]] / one.pose[matched]

    proposed = turns[:HYPOTHESES, None]
    reach = proposed * (start - start[:HYPOTHESES, None])  # (hypotheses, matches)
    is_inlier = abs(end - end[:HYPOTHESES, None] - reach) < TOLERANCE + DRIFT * abs(reach)
    is_inlier &= abs(turns - proposed) < TURN_TOLERANCE * abs(proposed)
    best = is_inlier.sum(1).argmax()
    return _Hypothesis(one, matched, end, turns, turns[best], is_inlier[best])


def _refined(hypothesis: _Hypothesis, other_corner: complex) -> Match:
    """Fit the transform to the matches that agree, ever more strictly, and see what it explains."""
    keypoints, end, turn, is_inlier = hypothesis.keypoints, hypothesis.end, hypothesis.turn, hypothesis.is_inlier
    start = keypoints.position[hypothesis.matched]
    turned_alike = abs(hypothesis.turns - turn) < TURN_TOLERANCE * abs(turn)
    for slack in (2, 1.3, 1):
        turn, stretch, shift = _affine(start[is_inlier], end[is_inlier], turn)
        expected = turn * keypoints.position + stretch * keypoints.position.conj() + shift
        error = abs(expected[hypothesis.matched] - end)
        is_inlier = turned_alike & (error < slack * TOLERANCE)
        if np.count_nonzero(is_inlier) < FEWEST_INLIERS:
            return Match()

    inliers = min(_count_distinct(start[is_inlier]), _count_distinct(end[is_inlier]))
    found_again = np.zeros(len(expected), bool)
    found_again[hypothesis.matched] = turned_alike & (error < PARALLAX)
    shared = _findable(expected, abs(keypoints.pose * turn), other_corner)
    same_scale = not keypoints.mirrored and abs(abs(turn) - 1) + abs(stretch) < SAME_SCALE
    still = not keypoints.mirrored and abs(turn - 1) + abs(stretch) + abs(shift) < STILL
    repeatability = float(found_again[shared].mean()) if shared.any() else 0.0
    centre_agrees, partial = _regions_agree(keypoints.position[shared], found_again[shared])
    return Match(inliers, repeatability, centre_agrees, partial, bool(same_scale), bool(still))


def _affine(start: np.ndarray, end: np.ndarray, turn: complex) -> tuple[complex, complex, complex]:
    """Least squares for `end = turn * start + stretch * conj(start) + shift`.

    A slight pull towards the given turn and no stretch settles what few or collinear points leave open.
    """
    terms = np.array([start, start.conj(), np.ones(len(start))])  # (3, matches)
    change, stretch, shift = np.linalg.solve(terms.conj() @ terms.T + PULL, terms.conj() @ (end - turn * start))
    return turn + change, stretch, shift


def _count_distinct(positions: np.ndarray) -> int:
    return len(set((positions * CELLS_ACROSS).round().tolist()))


def _findable(positions: np.ndarray, sizes: np.ndarray, corner: complex) -> np.ndarray:
    """Which keypoints would lie in a frame with their whole patch, and not be too small for its finest level."""
    margin = sizes * RADIUS / SIDE
    inside = (abs(positions.real) + margin < corner.real) & (abs(positions.imag) + margin < corner.imag)
    return inside & (sizes > 1 / LEVEL_STEP)


def _regions_agree(positions: np.ndarray, found_again: np.ndarray) -> tuple[bool, bool]:
    """Whether the middle of the frame matches nearly as often as the whole, and whether some region fails to."""
    if len(positions) <= REGION:
        return True, True
    centres = np.append(0, positions[::4])
    regions = np.argpartition(abs(positions - centres[:, None]), REGION, axis=1)[:, :REGION]
    agrees = found_again[regions].mean(1) > FAILING_SHARE * found_again.mean()
    return bool(agrees[0]), not agrees.all()


def by_embedding(embeddings: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(pairs, 2) rows: each of `embeddings` with its nearest of `among`, then each with its second nearest, etc."""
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
    """(pairs, 2) images that have nearly equal descriptors, the lower row first and those with the most first.

    Sorting all descriptors by some of their bits puts nearly equal ones side by side, and each such pair is a vote.
    """
    in_use = np.arange(MOST_KEYPOINTS) < records["count"][:, None]
    image = np.nonzero(in_use)[0]
    even, odd = records["keypoints"]["even"][in_use], records["keypoints"]["odd"][in_use]
    odd = np.where(odd & 1, ~odd, odd)  # the same for a patch and its mirror image
    steadiest = 2 ** min(len(image).bit_length() + 2, BITS) - 1  # the slowest waves: enough bits that few tie by chance
    votes = []
    for key in (even, odd >> 1, _interleaved(even, odd >> 1)):
        order = _stable_order(key & steadiest)
        images, evens, odds = image[order], even[order], odd[order]
        for step in range(1, REACH + 1):
            differing = np.bitwise_count(evens[step:] ^ evens[:-step]) + np.bitwise_count(odds[step:] ^ odds[:-step])
            near = np.flatnonzero(differing <= NEARLY_EQUAL)
            first, second = images[near], images[near + step]
            votes.append((np.minimum(first, second) * len(records) + np.maximum(first, second))[first != second])
    pairs, counts = np.unique(np.concatenate(votes), return_counts=True)
    best = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_VOTES)]
    return np.column_stack(np.divmod(pairs[best], max(len(records), 1)))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of uint32. Sorting each key with its place in the lower half of a uint64 is far quicker."""
    numbered = keys.astype(np.uint64) << np.uint64(32) | np.arange(len(keys), dtype=np.uint64)
    return np.sort(numbered).astype(np.uint32).astype(np.intp)


def _interleaved(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    every_other_bit = np.uint32(0x55555555)
    return (even & every_other_bit) | (odd & every_other_bit) << 1
