"""Keeps what comparing two signatures found, so that a later search among nearly the same images repeats nothing.

A match follows from its two signatures alone, so a search finds the same groups with or without what was kept.
"""

import hashlib
import struct
from collections.abc import Sequence

from handful.groups.matching import MATCH_VERSION, Match, match

RECORD = struct.Struct("<8sHd5?")  # the other signature's key, and the fields of a `Match`
MOST_CACHED = 256  # records of one signature


def key_of(signature: bytes) -> bytes:
    """What another version of `match` has found is filed under other keys, and so is never used."""
    return hashlib.sha256(bytes([MATCH_VERSION]) + signature).digest()[:8]


def together(new: bytes, old: bytes) -> bytes:
    """The `old` records with the `new` ones, for a cache that serves every set in which an image appears."""
    records = [RECORD.pack(*record) for record in dict.fromkeys(RECORD.iter_unpack(old + new))]
    return b"".join(records[-MOST_CACHED:])


class Comparisons:
    """The matches among some signatures. Each pair is filed with the one that has the lower key.

    Args:
        kept: For each signature, what `to_keep` gave for it in an earlier search, or None.
    """

    def __init__(self, signatures: Sequence[bytes], kept: Sequence[bytes | None]) -> None:
        self._signatures, self._keys = signatures, list(map(key_of, signatures))
        self._kept = [{record[0]: record[1:] for record in RECORD.iter_unpack(records or b"")} for records in kept]
        self._used: list[dict[bytes, Match]] = [{} for _ in signatures]

    def match(self, first: int, second: int) -> Match:
        if self._keys[first] > self._keys[second]:
            first, second = second, first
        key, used = self._keys[second], self._used[first]
        if key not in used:
            kept = self._kept[first].get(key)
            used[key] = Match(*kept) if kept else match(self._signatures[first], self._signatures[second])
        return used[key]

    def to_keep(self) -> list[bytes]:
        """For each signature, the matches that this search has asked for."""
        return [b"".join(RECORD.pack(key, *vars(used[key]).values()) for key in sorted(used)) for used in self._used]
