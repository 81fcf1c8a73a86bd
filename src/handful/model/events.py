"""Events: one camera's files that follow each other closely, with one answer from all their frames.

The answer of several frames is that of the frame that says most, which the task chooses. A classifier takes the best
view of a class. The best of several views scores lower than one image does, so its threshold comes from the best
view of each held-out group of examples. Further views can only lower the best score.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial, reduce
from math import isfinite
from numbers import Real
from pathlib import PurePath
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from handful.errors import InputError, UnreadableImageError
from handful.features.samples import Sample
from handful.heads import HeldOut
from handful.heads.threshold import threshold_for
from handful.image_files import read_bytes
from handful.images.capture import Capture, read_capture
from handful.images.clips import open_clip
from handful.model.model import Model
from handful.model.options import label_text
from handful.model.rule import Prediction, Status
from handful.sources import as_given
from handful.sources.source import header_key, loose_spelling

Row = dict[str, Any]

DEFAULT_GAP = 60.0  # seconds
COLUMNS = ("event", "folder", "camera", "start", "end", "files", "warning")
FOLDED = ("views", "scene")  # what a row keeps of all its frames, so that it can be folded with further ones
EMPTY_NAMES = frozenset({"empty", "blank", "nothing", "none", "background", "no animal", "false trigger"})
_EPOCH = datetime(1970, 1, 1)
_CARD_FOLDER = re.compile(r"DCIM|\d{3}[A-Z_][A-Z0-9_]{4}")  # A camera goes on in 101EK113 when 100EK113 is full.
_STATED_CAMERAS, _STATED_TIMES = ("deploymentid", "camera"), ("time", "timestamp", "datetime")


def empty_class(model: Model) -> Any:
    """The class that means that nothing is there: the one that was named so, or else one with such a name, or None."""
    labels, named = model.classes.tolist(), model.options.empty
    if named is not None:
        return next((label for label in labels if label_text(label) == label_text(named)), None)
    return next((label for label in labels if re.sub("[_-]", " ", loose_spelling(str(label))) in EMPTY_NAMES), None)


def checked_gap(gap: Any) -> float:
    """None stands for the default."""
    if gap is None:
        return DEFAULT_GAP
    if not (isinstance(gap, Real) and isfinite(gap) and float(gap) >= 0):
        raise InputError(f"The gap between events is {gap!r}: give a number of seconds from 0 up, such as 60.")
    return float(gap)


@dataclass(frozen=True)
class Taken:
    """When and where a file was taken.

    Attributes:
        time: Seconds since 1970 on the camera's own clock, or None.
        length: A clip's seconds.
        folder: That of the file, without the numbered folders that a camera makes on its card.
        camera: As the file or a table names it, or "".
        is_stated: Whether a table names the camera, so that the folder does not matter.
    """

    time: float | None = None
    length: float = 0.0
    folder: str = ""
    camera: str = ""
    is_stated: bool = False

    @property
    def camera_name(self) -> str | None:
        return self.camera or self.folder or None

    def clock(self, later: float = 0.0) -> str | None:
        """The time, or one so many seconds later, as R and spreadsheets read it."""
        if self.time is None:
            return None
        return (_EPOCH + timedelta(seconds=self.time + later)).isoformat(" ", "seconds")


def taken_of(sample: Sample, cells: Mapping[str, str] | None = None, label: str = "") -> Taken:
    """From the file's metadata. A camera or a time in the `cells` of its row in a table goes first."""
    capture, length, image = Capture(), 0.0, sample.image
    with suppress(UnreadableImageError):
        if sample.clip is not None:
            with open_clip(sample.clip) as clip:
                capture, length = clip.capture, clip.stated_length
        elif sample.path is not None:
            capture = read_capture(read_bytes(sample.path))
        elif isinstance(image, bytes | Image.Image):
            capture = read_capture(image)
    taken = Taken(
        capture.time, length, "" if sample.path is None else camera_folder(as_given(sample.path), label), capture.camera
    )
    stated = {header_key(name): cell for name, cell in (cells or {}).items() if cell}
    if camera := next(filter(None, map(stated.get, _STATED_CAMERAS)), None):
        taken = replace(taken, camera=camera, is_stated=True)
    for cell in filter(None, map(stated.get, _STATED_TIMES)):
        with suppress(ValueError):
            if ":" in cell:  # A date alone would put all of a day's files into one event.
                return replace(taken, time=(datetime.fromisoformat(cell).replace(tzinfo=None) - _EPOCH).total_seconds())
    return taken


def camera_folder(path: str, label: str = "") -> str:
    """The folder of the file's class does not tell cameras apart: one burst may lie in both `fox` and `empty`."""
    folder = PurePath(*(part for part in PurePath(path).parent.parts if part != label))
    while _CARD_FOLDER.fullmatch(folder.name):
        folder = folder.parent
    return folder.as_posix()


def find_events(files: Sequence[Taken], gap: float = DEFAULT_GAP) -> list[list[int]]:
    """The indices of each event's files, camera by camera and in order of time. A file without a time stands alone.

    A pause of more than `gap` seconds ends an event. Files in different folders are from different cameras, since
    cameras of one make often record no serial number.
    """
    named: dict[str, set[str]] = defaultdict(set)
    for file in files:
        named[file.folder].update([file.camera] if file.camera else [])
    cameras: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        # A camera that names itself in its photos often does not in its clips.
        name = file.camera if len(named[file.folder]) > 1 else ""
        cameras[("", file.camera) if file.is_stated else (file.folder, name)].append(index)
    events: list[list[int]] = []
    for indices in cameras.values():
        end = None
        for time, index in sorted((time, index) for index in indices if (time := files[index].time) is not None):
            if end is None or time - end > gap:
                events.append([])
                end = time
            events[-1].append(index)
            end = max(end, time + files[index].length)
        events += [[index] for index in indices if files[index].time is None]
    return events


def event_threshold(held_out: HeldOut, rate: float, default: float) -> float:
    """The conformal quantile of each held-out group's lowest score. Without groups, it is `default`."""
    if "group" not in held_out.details:
        return default
    groups, group = np.unique(held_out.details["group"], return_inverse=True)
    lowest = np.full(len(groups), np.inf)
    np.minimum.at(lowest, group, held_out.scores)
    return threshold_for(HeldOut(lowest, np.bincount(group, held_out.weights)), rate, default).value


def is_rejected(lowest: float, highest: float, of_images: float, of_events: float) -> bool:
    """For an event, from the lowest and the highest unknown score of its views, and the two thresholds.

    A single view, or a run of alike ones, has had no advantage from the choice of the best. So the stricter threshold
    holds only once some view is rejected as an image.
    """
    return highest > of_images and lowest > min(of_events, of_images)


class Views:
    """Folds the rows of a classifier's frames. The result's `views` has each class's lowest and highest score."""

    def __init__(self, model: Model) -> None:
        self._of_images, self._held_out = model.rule.unknown_above, model.held_out
        self.empty = empty_class(model)
        # Without an empty class, a frame without the animal cannot be told from a poor view of it.
        self._of_events = self._of_images
        if self.empty is not None:
            self._of_events = event_threshold(model.held_out, model.false_reject_rate, self._of_images)

    def is_named(self, row: Row) -> bool:
        """Whether a frame, taken as an image, shows a class that is not the empty one."""
        score = row["unknown_score"]
        return score is not None and score <= self._of_images and row["closest"] != self.empty

    def _weight(self, row: Row) -> tuple[int, float, float]:
        """How much a frame says about its event.

        A view of a class comes first, then an unknown one, and an empty one last. A frame that is rejected but is
        closest to the empty class says least, or else a long empty clip would always be unknown. Among equals, the
        frame wins that is both surely named and typical of the examples.
        """
        if (score := row["unknown_score"]) is None:  # It lies far outside an instrument's scale.
            return -1, 0.0, 0.0
        scores, weights, is_known = self._held_out.scores, self._held_out.weights, score <= self._of_images
        typicality = (weights[scores >= score].sum() + 1) / (weights.sum() + 1)  # a conformal p-value
        return 2 * (row["closest"] != self.empty) + is_known, float(row["confidence"] * typicality) * is_known, -score

    def best(self, first: Row, second: Row) -> Row:
        """The better view, with the status of both together."""
        row = max(first, second, key=self._weight) | {"views": self.ranges(first, second)}
        if not self.is_named(row):
            return row
        lowest, highest = row["views"][str(row["closest"])]
        if is_rejected(lowest, highest, self._of_images, self._of_events):
            return row | {"status": Status.UNKNOWN, "label": None}
        return row | {"status": Status.KNOWN, "label": row["closest"]}

    @staticmethod
    def ranges(*rows: Row) -> dict[str, list[float]]:
        scores: dict[str, list[float]] = defaultdict(list)
        for row in (row for row in rows if row["unknown_score"] is not None):
            for label, own in (row.get("views") or {str(row["closest"]): [row["unknown_score"]]}).items():
                scores[label] += own
        return {label: [min(own), max(own)] for label, own in scores.items()}


_views: WeakKeyDictionary[Model, Views] = WeakKeyDictionary()


def views_of(model: Model) -> Views:
    if model not in _views:
        _views[model] = Views(model)
    return _views[model]


def as_decided(prediction: Prediction, row: Row) -> Prediction:
    """The deciding frame's prediction, with the status of all the frames that are folded into its row."""
    folded = {name: row[name] for name in FOLDED if name in row}
    return replace(prediction, status=row["status"], label=row["label"]).keeping({**prediction.outputs, **folded})


def row_to_fold(model: Model, prediction: Prediction) -> Row:
    """The reverse of `as_decided`."""
    return model.row(prediction) | {name: prediction.outputs[name] for name in FOLDED if name in prediction.outputs}


def also_seen(model: Model, event: Row) -> str | None:
    """The classes that some frame of an event was given, apart from its answer."""
    others = [label for label in event.get("seen") or [] if label not in (event["label"], empty_class(model))]
    return "; ".join(map(str, others)) or None


def joined(model: Model, first: Row, second: Row) -> Row:
    """One row for two frames, clips or parts of an event. `seen` lists the classes that any frame was given."""
    labels = [label for row in (first, second) for label in row.get("seen") or [row["label"]] if label is not None]
    readable = [row for row in (first, second) if row["status"] != Status.ERROR]
    row = model.task.deciding(model, first, second) if len(readable) == 2 else (readable or [first])[0]
    return row | {"seen": list(dict.fromkeys(labels))}


def event_rows(model: Model, rows: Iterable[Row], gap: float = DEFAULT_GAP) -> Iterator[Row]:
    """From the rows of files, each with its `taken`, the rows of events. `members` holds the rows of each one's files.

    An event's `path` and `moment` say which frame decided it.
    """
    files = list(rows)
    for number, indices in enumerate(find_events([row["taken"] for row in files], gap), 1):
        members = [files[index] for index in indices]
        first: Taken = members[0]["taken"]
        length = max((row["taken"].time or 0) - (first.time or 0) + row["taken"].length for row in members)
        troubles = [row.get("warning") or row["error"] for row in members]
        warnings = [f"{PurePath(row['path'] or '').name}: {t}" for row, t in zip(members, troubles, strict=True) if t]
        yield reduce(partial(joined, model), members) | {
            "event": number,
            "folder": first.folder or None,
            "camera": next((row["taken"].camera for row in members if row["taken"].camera), first.camera_name),
            "start": first.clock(),
            "end": first.clock(length),
            "files": len(members),
            "warning": "; ".join(warnings[:3]) or None,
            "members": members,
        }
