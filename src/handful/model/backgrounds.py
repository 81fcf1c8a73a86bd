"""The test of whether the answers follow the background, which pastes examples onto each other's backgrounds.

1. In a scene or a texture the border is the class, and looks like the middle. Those are left alone.
2. Otherwise the middles of a few examples are put on the backgrounds of other classes. Wald's sequential test stops
   as soon as it is clear that the answers do not follow, which for most sets is after eight or twelve composites.
   An alarm costs accuracy, so it is raised only on the evidence of all composites.
3. Where they follow, more composites are made, and each example keeps how far they moved its vector.
   `heads/backgrounds.py` learns from those shifts. The composites themselves are never examples and never tests.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import log
from typing import NamedTuple

import numpy as np

from handful.errors import UnreadableImageError
from handful.features.cache import Cache
from handful.features.featurizer import Featurizer
from handful.features.samples import Sample
from handful.graphs.runtime import available_cores
from handful.heads.backgrounds import packed_shifts
from handful.heads.spaces import unit, unit_spaces
from handful.images import ImageInput, decoding_key, holding_memory
from handful.images.foreground import in_place_of, on_rim_of, outline, stands_out
from handful.model.decisions import NO_LABEL
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, counting, silent

VERSION = 6  # of the cached outcomes; raise it when the test changes

# Whether the middle stands out. The constants of this file were chosen on validation sets.
STANDS_OUT, CLEAR_MARGIN = 0.7, 0.1  # Scenes and textures lie near 0.5, and objects above 0.8.
FIRST_PICTURES, MOST_PICTURES = 12, 32

# The composites. Sizes are shares of the picture's side.
CLEAR_OUTLINE, SMALL_OBJECT = 0.65, 0.55  # Objects that are this clear or this small are swapped by their outlines.
PROBED_MIDDLE = 0.6
LEARNED_MIDDLES = (PROBED_MIDDLE, 0.5)
MOST_STUDIED = 64  # examples that get shifts

# The sequential test, between these shares of answers that the background sways
HARMLESS, HARMFUL = 0.25, 0.5  # Cutting and pasting alone sways up to a quarter on ordinary sets.
LEAST_SWAY = 0.5  # in cosines between centred vectors
MANY_FOLLOW = 12  # So many changed answers raise the alarm by themselves. Validation sets reach half of that.
CLEARED = -3.0  # a log likelihood ratio
BATCH, MOST_PROBES = 4, 48


@dataclass(frozen=True)
class BackgroundTest:
    """What the test found.

    Attributes:
        follows: The share of answers that followed a swapped background, or None if there was nothing to swap.
        shifts: Where the alarm was raised, the bytes for `ExampleTable.studies` by the example's hash.
    """

    follows: float | None
    shifts: dict[str, bytes]


class _Swap(NamedTuple):
    """What another background did to the nearest class mean of one example.

    Attributes:
        followed: Whether the answer became the background's class.
        swayed: Whether it did, or the right class at least lost most of its lead over that one.
    """

    followed: bool
    swayed: bool


def with_backgrounds_tested(
    table: ExampleTable,
    pipeline: Pipeline,
    images: Sequence[Sample | ImageInput] | None = None,
    progress: Progress = silent,
) -> tuple[ExampleTable, Pipeline]:
    """The table with each example's shifts, if the answers follow the background, and the pipeline that knows so.

    Args:
        images: Those of the table's rows, for the rows that have no file.
    """
    rows = np.flatnonzero(table.usable & (table.labels != NO_LABEL)).tolist()
    pictures = [images[row] if images is not None and table.paths[row] is None else table.paths[row] for row in rows]
    found = probe_backgrounds(table[rows], pictures, pipeline.featurizer, progress)
    head = replace(pipeline.head, follows_background=found.follows, against_backgrounds=bool(found.shifts))
    return replace(table, studies=objects(map(found.shifts.get, table.hashes))), replace(pipeline, head=head)


def probe_backgrounds(
    table: ExampleTable, images: Sequence[Sample | ImageInput], featurizer: Featurizer, progress: Progress = silent
) -> BackgroundTest:
    """`images` are those of the table's rows, which must all be usable. The outcome is cached."""
    order = _in_turns(table)
    table, samples = table[order], [Sample.of(images[row]) for row in order]
    if len(set(table.labels.tolist())) < 2:
        return BackgroundTest(None, {})
    key = hashlib.sha256(repr([column.tolist() for column in (table.hashes, table.labels, table.groups)]).encode())
    fingerprint = f"{VERSION}/{featurizer.network.cache_key}/{decoding_key(featurizer.reading)}"
    with closing(Cache("backgrounds", fingerprint)) as outcomes:
        if stored := outcomes.read(key.hexdigest()):
            follows, shifts = json.loads(stored)
            return BackgroundTest(follows, {name: bytes.fromhex(content) for name, content in shifts.items()})
        try:
            found = _Prober(table, samples, featurizer).run(progress)
        except UnreadableImageError:  # A file has gone since it was read.
            return BackgroundTest(None, {})
        shifts = {name: content.hex() for name, content in found.shifts.items()}
        outcomes.write(key.hexdigest(), json.dumps([found.follows, shifts]).encode())
    return found


def _in_turns(table: ExampleTable) -> list[int]:
    """The distinct examples that have a classmate, one of each class in turn, in an order that only content decides."""
    by_class: dict[object, list[int]] = {}
    for row in np.unique(table.hashes, return_index=True)[1].tolist():
        by_class.setdefault(table.labels[row], []).append(row)
    classes = [rows for rows in by_class.values() if len(rows) > 1]
    return [
        row for *_, row in sorted((turn, at, row) for at, rows in enumerate(classes) for turn, row in enumerate(rows))
    ]


class _Prober:
    """Decodes only the pictures that it comes to need, at the size at which the encoder sees them."""

    def __init__(self, table: ExampleTable, samples: list[Sample], featurizer: Featurizer) -> None:
        self._table, self._samples, self._featurizer = table, samples, featurizer
        self._labels = np.unique(table.labels, return_inverse=True)[1]
        self._units = unit_spaces(table.embeddings.astype(np.float64), featurizer.spaces)
        self._centre = self._units.mean(0)
        self._centred = unit(self._units - self._centre)
        self._pictures: dict[int, np.ndarray] = {}
        self._outline = cache(lambda row: outline(*self._read([row])))

    def run(self, progress: Progress) -> BackgroundTest:
        if not self._has_backgrounds():
            return BackgroundTest(None, {})
        swaps: list[_Swap] = []
        most = min(MOST_PROBES, 2 * len(self._table))  # Further swaps of the same few examples would prove nothing.
        while not _is_settled(swayed := [swap.swayed for swap in swaps], most):
            swaps += self._probe(range(len(swaps), len(swaps) + BATCH))
        followed = sum(swap.followed for swap in swaps)
        is_raised = _evidence(swayed) > 0 or followed >= MANY_FOLLOW
        return BackgroundTest(followed / len(swaps), self._shifts(progress) if is_raised else {})

    def _has_backgrounds(self) -> bool:
        def standing_out(count: int) -> float:
            return float(np.mean([stands_out(one) for one in self._read(range(min(count, len(self._table))))]))

        share = standing_out(FIRST_PICTURES)
        return (share if abs(share - STANDS_OUT) > CLEAR_MARGIN else standing_out(MOST_PICTURES)) > STANDS_OUT

    def _probe(self, turns: Iterable[int]) -> list[_Swap]:
        pairs = [self._pair(turn) for turn in turns]
        swapped = self._embed([(row, host, PROBED_MIDDLE) for row, host in pairs])
        return [self._judge(vector, *pair) for vector, pair in zip(swapped, pairs, strict=True)]

    def _judge(self, swapped: np.ndarray, row: int, host: int) -> _Swap:
        """What the host's background did to the example.

        Cutting alone harms an answer too. So a composite that seems swayed is compared with the same middle on the
        example's own background, which must get the right answer.
        """
        means, own, other = self._class_means(row, host), self._labels[row], self._labels[host]

        def compared_with(unswapped: np.ndarray) -> _Swap:
            before, after = unit(np.array([unswapped, swapped]) - self._centre) @ means.T
            lead, lead_after = before[own] - before[other], after[own] - after[other]
            followed = before.argmax() == own and after.argmax() == other
            swayed = before.argmax() == own and lead - lead_after > max(LEAST_SWAY, lead / 2)
            return _Swap(bool(followed), bool(followed or swayed))

        found = compared_with(self._units[row])
        return compared_with(self._embed([(row, row, PROBED_MIDDLE)])[0]) if found.swayed else found

    def _pair(self, turn: int, variant: int = 0) -> tuple[int, int]:
        """An example, and one of another class that lends its background. Both come early, so that few are decoded."""
        row = turn % len(self._table)
        hosts = np.flatnonzero(self._labels[: max(row + 1, FIRST_PICTURES)] != self._labels[row])[-FIRST_PICTURES:]
        return row, int(np.random.default_rng([turn, variant]).choice(hosts))

    def _class_means(self, row: int, host: int) -> np.ndarray:
        """(classes, dimensions) unit vectors, leaving out a composite's two sources and their stated groups."""
        groups = self._table.groups
        kept = ~np.isin(groups, list({groups[row], groups[host]} - {""}))
        kept |= ~np.isin(self._labels, self._labels[kept])  # A class of one group is judged by its other shots.
        kept[[row, host]] = False
        sums = np.zeros((self._labels.max() + 1, len(self._centre)))
        np.add.at(sums, self._labels[kept], self._centred[kept])
        return np.asarray(unit(sums))

    def _shifts(self, progress: Progress) -> dict[str, bytes]:
        rows = range(min(len(self._table), MOST_STUDIED))
        self._read(rows)
        shifts = {}
        for row in counting(rows, "Swapping backgrounds", len(rows), progress):
            swaps = [(*self._pair(row, variant), middle) for variant, middle in enumerate(LEARNED_MIDDLES)]
            hosts = [host for _, host, _ in swaps]
            shifts[self._table.hashes[row]] = packed_shifts(row, hosts, self._embed(swaps) - self._units[row])
        return shifts

    def _embed(self, swaps: list[tuple[int, int, float]]) -> np.ndarray:
        """The unit vectors of composites, each given as the example, the host of its background and its size."""
        self._read(row for swap in swaps for row in swap[:2])
        composites = [self._composite(*swap) for swap in swaps]
        vectors = []
        for features in replace(self._featurizer, reading=None).features_of_all(composites):  # They are plain RGB.
            if features.vector is None:
                raise UnreadableImageError(features.error)
            vectors.append(features.vector)
        return unit_spaces(np.reshape(vectors, (-1, self._units.shape[1])).astype(np.float64), self._featurizer.spaces)

    def _composite(self, row: int, host: int, middle: float) -> np.ndarray:
        picture, ground = self._pictures[row], self._pictures[host]
        if self._has_outlines:
            return in_place_of(picture, self._outline(row), ground, self._outline(host))
        return on_rim_of(picture, ground, middle)

    @cached_property
    def _has_outlines(self) -> bool:
        """A fixed middle would carry some of a small object's background along, and so hide what that does."""
        found = [self._outline(row) for row in range(min(FIRST_PICTURES, len(self._table)))]
        clarity, size = np.median([(one.clarity, one.size) for one in found], axis=0)
        return bool(clarity > CLEAR_OUTLINE or size < SMALL_OBJECT)

    def _read(self, rows: Iterable[int]) -> list[np.ndarray]:
        wanted = list(rows)
        if lacking := sorted(set(wanted) - set(self._pictures)):
            with ThreadPoolExecutor(available_cores()) as pool:
                self._pictures.update(zip(lacking, pool.map(self._decoded, lacking), strict=True))
        return [self._pictures[row] for row in wanted]

    @holding_memory()
    def _decoded(self, row: int) -> np.ndarray:
        featurizer = self._featurizer
        return featurizer.network.prepare(self._samples[row].picture(featurizer.least_jpeg_side, featurizer.reading))


def _is_settled(swayed: list[bool], most: int = MOST_PROBES) -> bool:
    return len(swayed) >= most or _evidence(swayed) <= CLEARED


def _evidence(swayed: list[bool]) -> float:
    """The log likelihood ratio of the harmful share against the harmless one."""
    count = sum(swayed)
    return count * log(HARMFUL / HARMLESS) + (len(swayed) - count) * log((1 - HARMFUL) / (1 - HARMLESS))
