"""The finished frames as a data set in COCO's or YOLO's format, from which `fit` builds the reviewed model."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from handful.errors import InputError
from handful.model.box_decisions import KEPT, REGION, REJECTED, FrameDecision, fingerprint, frame_key, from_the_top
from handful.model.decisions import FILE_NAME, FOLDER, Decisions
from handful.model.exported_options import given_record
from handful.model.options import FitOptions
from handful.model.table import LabelledBy
from handful.review.boxes.ledger import BoxSnapshot
from handful.review.exporting import OptionFiles
from handful.review.library import unchanged_content
from handful.tasks.detection.examples import CORNERS
from handful.tasks.detection.writing import Row, coco_text, yolo_files

BoxFormat = Literal["coco", "yolo"]
IMAGES = "images"


def data_set(snapshot: BoxSnapshot, options: FitOptions, format: BoxFormat) -> Iterator[tuple[str, bytes]]:
    """Each file's place and content. What the format has no room for goes into a decisions file beside it."""
    frames = snapshot.frames
    examples = {place: _as_exported(snapshot.reviewed[place], format) for place in snapshot.reviewed.examples()}
    classes = sorted({box.label for made in examples.values() for box in made.boxes} - {REGION})
    if not classes:
        raise InputError("No finished image has a box yet, so there is nothing to export.")
    root = os.path.commonpath([os.path.normpath(frames.listed[place].path.absolute().parent) for place in examples])
    names = {place: Path(IMAGES, os.path.relpath(frames.listed[place].path, root)).as_posix() for place in examples}
    rows: list[Row] = []
    for place, made in examples.items():
        boxes = from_the_top(box for box in made.boxes if box.is_object or format == "coco")
        objects = [dict(zip(CORNERS, box.corners, strict=True), label=box.label) for box in boxes]
        rows.append({"path": names[place], "size": frames.sizes[place], "objects": objects})
    texts = _yolo(classes, rows) if format == "yolo" else {"annotations.json": coco_text(classes, rows, "From Handful")}
    yield from ((place, text.encode("utf-8", "surrogateescape")) for place, text in texts.items())
    for place, name in names.items():
        yield name, unchanged_content(frames.listed[place].name, frames.listed[place].path, frames.hashes[place])

    marked = {
        frame_key(frames.hashes[place], names[place]): replace(made, name=names[place])
        for place, made in examples.items()
        if any(box.mark == KEPT or box.by == LabelledBy.MODEL or box.label == REGION for box in made.boxes)
    }
    option_files = OptionFiles()
    given = given_record(options, option_files.place_of, without=("device", "task"))
    if marked or given:
        yield FILE_NAME, Decisions(source=FOLDER, frames=marked, fit_options=json.dumps(given) * bool(given)).content()
    yield from option_files.copies()


def _as_exported(made: FrameDecision, format: BoxFormat) -> FrameDecision:
    """The decision that holds for the exported frame. YOLO cannot mark a crowd, so there it brings that back."""
    boxes = frozenset(box for box in made.boxes if box.mark != REJECTED)
    return replace(made, boxes=boxes, was=fingerprint(box for box in boxes if format == "coco" or box.is_object))


def _yolo(classes: list[str], rows: list[Row]) -> dict[str, str]:
    import yaml  # It is slow to import.

    files = {Path("labels", file).as_posix(): text for file, text in yolo_files(classes, rows).items()}
    del files["labels/classes.txt"]
    settings = {"train": IMAGES, "val": IMAGES, "names": dict(enumerate(classes))}
    return files | {"data.yaml": yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)}
