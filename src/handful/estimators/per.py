"""The records of `classify` for each file, frame or event."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, make_dataclass
from functools import cache
from itertools import tee
from typing import Any

from handful.errors import InputError
from handful.features.samples import Sample
from handful.images import ImageInput
from handful.model.clips import answer_files, frame_rows
from handful.model.events import checked_gap, event_rows, taken_of
from handful.model.model import Model
from handful.model.rule import Prediction

Row = dict[str, Any]


@dataclass(frozen=True)
class InClip:
    """What the record of a clip or of a frame has beyond that of an image.

    Attributes:
        moment: The seconds from the clip's start to the frame that the answer comes from.
        warning: What was wrong with a file that was answered all the same, such as that it is cut off.
    """

    moment: float | None = None
    warning: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Its class is made when it is first needed, so pickle cannot find that by name."""
        return _record, (*type(self).__bases__, {field.name: getattr(self, field.name) for field in fields(self)})


@dataclass(frozen=True)
class InEvent(InClip):
    """What an event's record has beyond that. Its `path` is the file that decided it.

    Attributes:
        event: Counted from 1.
        start: With `end`, the time on the camera's clock, as in "2014-07-01 15:22:09"; None if the file has none.
        files: How many it has; `paths` lists them.
        also_seen: The other classes that any of its frames was given.
    """

    event: int = 0
    folder: str | None = None
    camera: str | None = None
    start: str | None = None
    end: str | None = None
    files: int = 0
    also_seen: str | None = None
    paths: tuple[str | None, ...] = ()


@cache
def _record_type(further: type, prediction: type) -> Any:
    return make_dataclass(f"{prediction.__name__}{further.__name__}", [], bases=(further, prediction), frozen=True)


def _record(further: type, prediction: type, row: Row) -> Any:
    kind = _record_type(further, prediction)
    return kind(**{field.name: row.get(field.name) for field in fields(kind)})


def predictions_per(model: Model, images: Iterable[ImageInput], per: str, gap: float) -> Iterator[Prediction]:
    if per not in ("file", "frame", "event"):
        raise InputError(f"per={per!r} is not understood: give 'file', 'frame' or 'event'.")
    model.task.check_offers(f"--per {per}")
    gap, kind = checked_gap(gap), model.task.prediction
    if per == "event":
        asked, timed = tee(images)
        answers = zip(answer_files(model, asked), timed, strict=True)
        rows = (answer.row | {"taken": taken_of(Sample.of(image))} for answer, image in answers)
        for event in event_rows(model, rows, gap):
            paths = {"paths": tuple(row["path"] for row in event["members"])}
            yield from (_record(InEvent, kind, one | paths) for one in model.task.event_records(model, event))
        return
    for answer in answer_files(model, images, with_frames=per == "frame"):
        if per == "frame":
            yield from (_record(InClip, kind, row) for row in frame_rows(answer.row))
        elif "moment" in answer.row:
            yield _record(InClip, kind, answer.row).keeping(answer.prediction.outputs)
        else:
            yield answer.prediction
