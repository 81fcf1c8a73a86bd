"""Answers for other camera-trap tools: Camtrap DP's table of observations, and the JSON that Timelapse imports.

The formats are specified at https://camtrap-dp.tdwg.org/data/ and https://lila.science/megadetector-output-format.
"""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any, TextIO

from handful.errors import InputError
from handful.image_files import is_clip
from handful.model.events import empty_class
from handful.model.model import Model
from handful.model.rule import Status
from handful.report.listing import json_text
from handful.sources.source import loose_spelling
from handful.version import __version__

Row = dict[str, Any]

# The standard asks for every column, in this order, even if it is empty.
OBSERVATION_COLUMNS = (
    *("observationID", "deploymentID", "mediaID", "eventID", "eventStart", "eventEnd", "observationLevel"),
    *("observationType", "cameraSetupType", "scientificName", "count", "lifeStage", "sex", "behavior", "individualID"),
    *("individualPositionRadius", "individualPositionAngle", "individualSpeed", "bboxX", "bboxY", "bboxWidth"),
    *("bboxHeight", "classificationMethod", "classifiedBy", "classificationTimestamp", "classificationProbability"),
    *("observationTags", "observationComments"),
)
_TYPES = dict.fromkeys(["human", "humans", "person", "people", "homo sapiens"], "human")
_TYPES |= dict.fromkeys(["vehicle", "vehicles", "car", "truck", "bicycle", "motorcycle"], "vehicle")
_CATEGORIES = {"animal": "1", "human": "2", "vehicle": "3"}


def check_utc_offset(offset: str | None) -> None:
    if offset is None:
        raise InputError(
            "Camtrap DP needs a time zone, which cameras do not record: say how their clocks were set, as in "
            "--utc-offset +02:00."
        )
    if not re.fullmatch(r"Z|[+-](0\d|1[0-4]):[0-5]\d", offset):
        raise InputError(f"--utc-offset takes a value such as +02:00, -05:00 or Z, not {offset!r}.")


def _type_of(record: Row, empty: Any) -> str:
    """Camtrap DP's `observationType`. A class is an animal unless its name says otherwise."""
    if record["status"] == Status.KNOWN:
        return "blank" if record["label"] == empty else _TYPES.get(loose_spelling(str(record["label"])), "animal")
    return {"error": "unclassified", "empty": "blank"}.get(record["status"], "unknown")


def observations(model: Model, events: Iterable[Row], utc_offset: str) -> Iterator[Row]:
    """One observation an event, or from a detector, one for each class in it. Each event must have a time."""
    empty, now = empty_class(model), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    for event in events:
        taken = event["taken"]
        deployment = taken.camera if taken.is_stated else _deployment(event)
        start, end = (event[name].replace(" ", "T") + utc_offset for name in ("start", "end"))
        event_id = f"{deployment}_{event['start'].replace(' ', 'T')}_{event['event']}"
        for number, record in enumerate(model.task.event_records(model, event), 1):
            kind = _type_of(record, empty)
            yield dict.fromkeys(OBSERVATION_COLUMNS) | {
                "observationID": f"{event_id}_{number}",
                "deploymentID": deployment,
                "eventID": event_id,
                "eventStart": start,
                "eventEnd": end,
                "observationLevel": "event",
                "observationType": kind,
                "scientificName": {"animal": record["label"], "human": "Homo sapiens"}.get(kind),
                "count": record.get("count") or None,
                "classificationMethod": "machine",
                "classifiedBy": f"Handful {__version__}",
                "classificationTimestamp": now,
                "classificationProbability": record["confidence"] if record["status"] == Status.KNOWN else None,
                "observationComments": event["warning"],
            }


def _deployment(event: Row) -> str:
    """The camera's folder, and its name too if it has one."""
    folder = Path.cwd().name if event["folder"] == "." else event["folder"]
    return str(folder if event["camera"] == event["folder"] else f"{folder} {event['camera']}")


def write_timelapse(stream: TextIO, model: Model, rows: Iterable[Row], root: Path) -> None:
    """One entry a file, named from `root`. An answer without a box is a detection of the whole frame."""
    names = [*map(str, model.classes.tolist()), "unknown"]
    head = {
        "info": {"format_version": "1.6", "detector": f"Handful {__version__}", "classifier": f"Handful {__version__}"},
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
        "classification_categories": {str(number): name for number, name in enumerate(names)},
    }
    stream.write(json_text(head).removesuffix("}") + ', "images": [')
    empty = empty_class(model)
    for index, row in enumerate(rows):
        entry: Row = {"file": PurePath(os.path.relpath(row["path"], root)).as_posix()}
        if row["status"] == Status.ERROR:
            entry |= {"failure": row["error"], "detections": None}
        else:
            records = [one for one in model.task.records(row) if _type_of(one, empty) != "blank"]
            entry["detections"] = [_detection(record, _type_of(record, empty), names) for record in records]
        if clip := row.get("clip"):
            numbers = sorted({round(moment * clip["frame_rate"]) for moment in clip["moments"]})
            entry |= {"frame_rate": round(clip["frame_rate"], 3), "frames_processed": numbers}
        elif is_clip(row["path"]):  # The format asks these of an unreadable clip too.
            entry |= {"frame_rate": 0, "frames_processed": []}
        stream.write((",\n " if index else "\n ") + json_text(entry))
    stream.write("\n]}\n")


def _detection(record: Row, kind: str, names: list[str]) -> Row:
    box = [0.0, 0.0, 1.0, 1.0]
    if record.get("x0") is not None:
        sides = zip(("x0", "y0", "x1", "y1"), record["size"] * 2, strict=True)
        x0, y0, x1, y1 = (min(max(record[name] / side, 0), 1) for name, side in sides)
        box = [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)]
    is_known = record["status"] == Status.KNOWN
    number, confidence = (names.index(str(record["label"])), record["confidence"]) if is_known else (len(names) - 1, 1)
    detection = {
        "category": _CATEGORIES.get(kind, "1"),
        "conf": round(record.get("object_score", 1.0), 3),
        "bbox": box,
        "classifications": [[str(number), round(float(confidence), 3)]],
    }
    if record.get("clip"):
        detection["frame_number"] = round(record["moment"] * record["clip"]["frame_rate"])
    return detection
