"""Whether two pictures show one thing: do many keypoints match under a single movement of the camera?

Things that only look alike have similar keypoints too, but not in the same arrangement. Places are complex numbers,
measured from the middle of a frame of area 1, so a turn with a zoom is one multiplication.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from handful.groups.keypoints import BITS, LEVEL_STEP, RADIUS, SIDE, STEPS_A_TURN
from handful.groups.signatures import SIGNATURE

MOST_DIFFERING_BITS = 18  # of 64; unrelated descriptions differ in 32, give or take 4
PROPOSALS = 24  # the best matches each propose a movement
TOLERANCE = 0.025  # how far a keypoint may lie from where the movement puts it
DRIFT = 0.25  # one match gives the turn and zoom only roughly, so its error grows by this share of the distance
TURN_TOLERANCE = 0.55  # between a match's own turn and zoom and the movement's: about 30 degrees
PARALLAX = 0.1  # how far a near thing may move against its background
FEWEST_PLACES = 9  # fewer agree by chance all the time
PLACES_ACROSS = 20  # matches in one cell of this grid are one spot seen at several levels, and count once
REGION = 20  # keypoints
FAILING_SHARE = 0.2  # a part of the frame disagrees if it matches less than this share as often as the rest
SAME_SCALE = 0.015
SYMMETRIC = 0.35  # of the votes; the wrong side of an ordinary photo gets about 0.05
PULL = np.diag([0.01, 0.01, 1e-6])  # on the turn, the stretch and the shift


@dataclass(frozen=True)
class Match:
    """How well two pictures agree.

    Attributes:
        places: How many distinct places match under one movement.
        subject: Whether the middle of the frame agrees too, and not just what surrounds it.
        in_part: Whether some region that both pictures show does not agree.
        same_scale: Whether a fixed camera could have taken both: there is no zoom, tilt or mirror.
        symmetric: Whether the mirror image matches nearly as well, as it does for any two gears or washers.
    """

    places: int = 0
    subject: bool = False
    in_part: bool = False
    same_scale: bool = False
    symmetric: bool = False


@dataclass(frozen=True)
class _Spots:
    """Keypoints, unpacked. `pose` is each one's size and direction, and `corner` is the frame's."""

    place: np.ndarray
    pose: np.ndarray
    even: np.ndarray
    odd: np.ndarray
    corner: complex
    mirrored: bool = False


@dataclass(frozen=True)
class _Proposal:
    """The keypoints of one picture that have a match in the other, and a rough movement that some agree on."""

    spots: _Spots
    matched: np.ndarray  # (matches,) rows of `spots`, best first
    end: np.ndarray  # (matches,) their places in the other picture
    turns: np.ndarray  # (matches,) the turn and zoom that each implies
    turn: complex
    agreeing: np.ndarray  # (matches,)

    @property
    def votes(self) -> int:
        return int(np.count_nonzero(self.agreeing))


@lru_cache(maxsize=2**16)  # so that grouping again, after a label has changed, compares nothing
def match(first: bytes, second: bytes) -> Match:
    """Compare two signatures, as they are and with one mirrored."""
    one, other = _unpacked(min(first, second)), _unpacked(max(first, second))
    if min(len(one.place), len(other.place)) < FEWEST_PLACES:
        return Match()
    even = np.bitwise_count(one.even[:, None] ^ other.even)  # (one's keypoints, other's keypoints)
    odd = np.bitwise_count(one.odd[:, None] ^ other.odd)
    mirrored = replace(one, place=one.place.conj(), pose=one.pose.conj(), mirrored=True)
    proposals = _propose(one, other, even + odd), _propose(mirrored, other, even + (BITS - odd))
    best, rival = sorted(proposals, key=lambda proposal: -proposal.votes)
    if best.votes < FEWEST_PLACES:
        return Match()
    symmetric = rival.votes > SYMMETRIC * best.votes
    return replace(_refined(best, other.corner), symmetric=symmetric)


@lru_cache(maxsize=2**11)
def _unpacked(signature: bytes) -> _Spots:
    record = np.frombuffer(signature, SIGNATURE)[0]
    keypoints = record["keypoints"][: record["count"]]
    width = float(np.sqrt(record["aspect"])) or 1.0
    x, y = ((keypoints[axis] + 0.5) / 256 - 0.5 for axis in "xy")
    pose = LEVEL_STEP ** keypoints["level"] * np.exp(2j * np.pi / STEPS_A_TURN * keypoints["angle"])
    place = x * width + 1j * y / width
    even, odd = keypoints["even"].copy(), keypoints["odd"].copy()
    return _Spots(place.astype(np.complex64), pose.astype(np.complex64), even, odd, complex(width, 1 / width) / 2)


def _propose(one: _Spots, other: _Spots, differing_bits: np.ndarray) -> _Proposal:
    """Match each keypoint with its likest. Of the best matches, take the one that most others agree with."""
    likest = differing_bits.argmin(1)
    distance = differing_bits[np.arange(len(likest)), likest]
    count = max(np.count_nonzero(distance <= MOST_DIFFERING_BITS), 1)
    matched = np.argsort(distance, kind="stable")[:count]
    start, end = one.place[matched], other.place[likest[matched]]
    turns = other.pose[likest[matched]] / one.pose[matched]

    proposed = turns[:PROPOSALS, None]
    reach = proposed * (start - start[:PROPOSALS, None])  # (proposals, matches)
    agreeing = abs(end - end[:PROPOSALS, None] - reach) < TOLERANCE + DRIFT * abs(reach)
    agreeing &= abs(turns - proposed) < TURN_TOLERANCE * abs(proposed)
    best = agreeing.sum(1).argmax()
    return _Proposal(one, matched, end, turns, turns[best], agreeing[best])


def _refined(proposal: _Proposal, other_corner: complex) -> Match:
    """Fit the movement to the matches that agree, ever more strictly, and see what it explains."""
    spots, end, turn, agreeing = proposal.spots, proposal.end, proposal.turn, proposal.agreeing
    start = spots.place[proposal.matched]
    turned_alike = abs(proposal.turns - turn) < TURN_TOLERANCE * abs(turn)
    for slack in (2, 1.3, 1):
        turn, stretch, shift = _affine(start[agreeing], end[agreeing], turn)
        expected = turn * spots.place + stretch * spots.place.conj() + shift
        error = abs(expected[proposal.matched] - end)
        agreeing = turned_alike & (error < slack * TOLERANCE)
        if np.count_nonzero(agreeing) < FEWEST_PLACES:
            return Match()

    places = min(_count_places(start[agreeing]), _count_places(end[agreeing]))
    found_again = np.zeros(len(expected), bool)
    found_again[proposal.matched] = turned_alike & (error < PARALLAX)
    shared = _findable(expected, abs(spots.pose * turn), other_corner)
    same_scale = not spots.mirrored and abs(abs(turn) - 1) + abs(stretch) < SAME_SCALE
    return Match(places, *_regions_agree(spots.place[shared], found_again[shared]), bool(same_scale))


def _affine(start: np.ndarray, end: np.ndarray, turn: complex) -> tuple[complex, complex, complex]:
    """Least squares for `end = turn * start + stretch * conj(start) + shift`.

    A slight pull towards the given turn and no stretch settles what few or collinear points leave open.
    """
    terms = np.array([start, start.conj(), np.ones(len(start))])  # (3, matches)
    change, stretch, shift = np.linalg.solve(terms.conj() @ terms.T + PULL, terms.conj() @ (end - turn * start))
    return turn + change, stretch, shift


def _count_places(places: np.ndarray) -> int:
    return len(set((places * PLACES_ACROSS).round().tolist()))


def _findable(places: np.ndarray, sizes: np.ndarray, corner: complex) -> np.ndarray:
    """Which spots would lie in a frame with their whole patch, and not be too small for its finest level."""
    margin = sizes * RADIUS / SIDE
    inside = (abs(places.real) + margin < corner.real) & (abs(places.imag) + margin < corner.imag)
    return inside & (sizes > 1 / LEVEL_STEP)


def _regions_agree(places: np.ndarray, found_again: np.ndarray) -> tuple[bool, bool]:
    """Whether the middle of the frame matches nearly as often as the whole, and whether some region fails to."""
    if len(places) <= REGION:
        return True, True
    centres = np.append(0, places[::4])
    regions = np.argpartition(abs(places - centres[:, None]), REGION, axis=1)[:, :REGION]
    agrees = found_again[regions].mean(1) > FAILING_SHARE * found_again.mean()
    return bool(agrees[0]), not agrees.all()
