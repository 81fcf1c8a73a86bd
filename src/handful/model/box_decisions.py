"""What the user decided about boxes in review, and the source with boxes that follows from it.

docs/file-formats.md describes how they are stored.
"""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from handful.boxes import Box
from handful.model.table import LabelledBy
from handful.sources import LeftOut, Source
from handful.sources.locating import relative_name

KEPT, REJECTED = "kept", "rejected"
REGION = ""  # the label of a box around a crowd, which is neither an object nor background


class MarkedBox(NamedTuple):
    """One box of a frame.

    Attributes:
        corners: x0, y0, x1 and y1 in pixels of the upright frame.
        by: A `LabelledBy`: whether it is the source's, the user's, or a proposal that was accepted as it was.
        mark: KEPT if the user vouches for it. REJECTED if it is no object, and is remembered only so that it is not
            proposed again. Otherwise "".
    """

    label: str
    corners: Box
    by: str = LabelledBy.SOURCE.value
    mark: str = ""

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> MarkedBox:
        """Raises KeyError, TypeError or ValueError if the record makes no sense."""
        x0, y0, x1, y1 = (round(float(corner), 1) for corner in record["corners"])
        if not (0 <= x0 < x1 < math.inf and 0 <= y0 < y1 < math.inf):
            raise ValueError(f"{record['corners']} is no box")
        if not isinstance(record["label"], str) or record["mark"] not in ("", KEPT, REJECTED):
            raise ValueError(f"a box's 'label' must be text, and its 'mark' empty, {KEPT!r} or {REJECTED!r}")
        return cls(record["label"], (x0, y0, x1, y1), LabelledBy(record["by"]).value, record["mark"])

    @property
    def is_object(self) -> bool:
        return self.mark != REJECTED and self.label != REGION


def from_the_top(boxes: Iterable[MarkedBox]) -> list[MarkedBox]:
    """In the order in which every source lists a frame's boxes."""
    return sorted(boxes, key=lambda box: (*(box.corners[corner] for corner in (1, 0, 3, 2)), box))


def fingerprint(boxes: Iterable[MarkedBox]) -> str:
    """Equal for the same labels in the same places, whoever drew them."""
    drawn = sorted({(box.label, box.corners) for box in boxes if box.mark != REJECTED})
    return hashlib.sha256(ascii(drawn).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class FrameDecision:
    """All the boxes of one image.

    Attributes:
        name: Where the image was.
        finished: Whether every object has its box. Only then is the image an example, since the rest is background.
        excluded: Whether the image is left out, finished or not.
        was: The `fingerprint` of the boxes that the source gave it then, or "" if nobody had annotated it.
    """

    name: str
    boxes: frozenset[MarkedBox] = frozenset()
    finished: bool = False
    excluded: bool = False
    was: str = ""

    @property
    def is_example(self) -> bool:
        return self.finished and not self.excluded

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> FrameDecision:
        """Raises KeyError, TypeError or ValueError if the record makes no sense."""
        boxes = frozenset(map(MarkedBox.of, record["boxes"]))
        made = cls(record["name"], boxes, record["finished"], record["excluded"], record["was"])
        if [type(value) for value in (made.name, made.was, made.finished, made.excluded)] != [str, str, bool, bool]:
            raise ValueError("'name' and 'was' must be text, and 'finished' and 'excluded' true or false")
        return made

    def record(self) -> dict[str, Any]:
        return vars(self) | {"boxes": [box._asdict() for box in from_the_top(self.boxes)]}


class SourceFrame(NamedTuple):
    """An image as the source has it. `undecided` is the decision that changes nothing about it."""

    path: Path
    undecided: FrameDecision

    @property
    def name(self) -> str:
        return self.undecided.name


def source_frames(found: Source) -> list[SourceFrame]:
    """The annotated images and the others, in the order of their paths."""
    annotated: dict[Path, set[MarkedBox]] = defaultdict(set)
    for path, label, corners in zip(found.paths, found.labels, found.boxes or [], strict=True):
        annotated[path] |= {MarkedBox(label, corners)} if corners else set()
    frames = [SourceFrame(path, FrameDecision(relative_name(path, found.root))) for path in found.unlabelled]
    for path, boxes in annotated.items():
        name = relative_name(path, found.root)
        frames.append(SourceFrame(path, FrameDecision(name, frozenset(boxes), True, was=fingerprint(boxes))))
    return sorted(frames, key=lambda frame: frame.path.parts)


def frame_key(content_hash: str, name: str) -> str:
    return f"{content_hash}:{name}"


@dataclass(frozen=True)
class ReviewedFrames:
    """A source's frames with the decisions that hold for them.

    Attributes:
        keys: By its place in `frames`, the key of the decision about a frame. The decision may have lapsed.
        decided: By the same places, the decisions that hold.
    """

    found: Source
    frames: list[SourceFrame]
    keys: dict[int, str]
    decided: dict[int, FrameDecision]
    lapsed: LeftOut

    @classmethod
    def of(
        cls,
        found: Source,
        frames: list[SourceFrame],
        decisions: Mapping[str, FrameDecision],
        hash_of: Callable[[Path], str],
    ) -> ReviewedFrames:
        """A decision follows its image to a new name. It lapses if the image, or the source's boxes for it, change."""
        place_of = {frame.name: place for place, frame in enumerate(frames)}
        keys, elsewhere, lapsed = {}, {}, LeftOut()
        for key, made in sorted(decisions.items()):
            if made.name in place_of and key == frame_key(hash_of(frames[place_of[made.name]].path), made.name):
                keys[place_of[made.name]] = key
            elif made.name in place_of or not (found.root / made.name).exists():  # Otherwise it is in another split.
                elsewhere[key] = made
        free: dict[str, list[int]] = defaultdict(list)
        for place, frame in enumerate(frames if elsewhere else []):
            free[hash_of(frame.path)] += [place] * (place not in keys)
        for key, made in elsewhere.items():
            if copies := free[key.partition(":")[0]]:
                base_name = PurePosixPath(made.name).name
                copies.sort(key=lambda place: frames[place].path.name != base_name)
                keys[copies.pop(0)] = key
            else:
                lapsed.add("your boxes for images that are gone or have changed", made.name)
        decided = {}
        for place, key in keys.items():
            made, source = decisions[key], frames[place].undecided
            if source.was in (made.was, fingerprint(made.boxes)):
                decided[place] = replace(made, name=source.name, was=source.was)
            else:
                lapsed.add("your boxes for images whose annotations have changed since", source.name)
        return cls(found, frames, keys, decided, lapsed)

    def __getitem__(self, place: int) -> FrameDecision:
        return self.decided.get(place, self.frames[place].undecided)

    def examples(self) -> list[int]:
        """The places of the frames that a model learns from."""
        return [place for place in range(len(self.frames)) if self[place].is_example]

    def source(self) -> Source:
        """As if an annotation file held the boxes of the finished frames. The other images are left out."""
        rows: list[tuple[SourceFrame, MarkedBox | None]] = []
        for place in self.examples():
            frame, boxes = self.frames[place], from_the_top(box for box in self[place].boxes if box.mark != REJECTED)
            rows += [(frame, box) for box in boxes] or [(frame, None)]
        left_out, earlier_notes = self._left_out(), set(self.found.left_out.notes())
        notes = [note for note in self.found.notes if note not in earlier_notes] + left_out.notes()
        if proposed := sum(box is not None and box.by == LabelledBy.MODEL for _, box in rows):
            notes.append(
                f"Of the boxes, {proposed:,} began as the model's own proposals, so the figures are too good if "
                "those were not checked closely. To be sure, evaluate it on images that you boxed unaided."
            )
        reviewed = f"{self.found.layout}, with your review" if self.found.paths else "boxes drawn in review"
        return replace(
            self.found,
            paths=[frame.path for frame, _ in rows],
            names=[frame.name for frame, _ in rows],
            labels=[box.label if box else REGION for _, box in rows],
            boxes=[box.corners if box else None for _, box in rows],
            confirmed=[box is not None and box.mark == KEPT for _, box in rows],
            labelled_by=[box.by if box else LabelledBy.SOURCE.value for _, box in rows],
            unlabelled=[],
            layout=reviewed if self.decided else self.found.layout,
            left_out=left_out,
            notes=notes,
        )

    def _left_out(self) -> LeftOut:
        left_out, names = LeftOut(), {made.name for made in self.decided.values()}
        for name, reason in [*(entry for entry in self.found.left_out if entry[0] not in names), *self.lapsed]:
            left_out.add(reason, name)
        for _, made in sorted(self.decided.items()):
            if not made.is_example:
                cause = "excluded" if made.excluded else "have not finished"
                left_out.add(f"images that you {cause} in review", made.name)
        return left_out
