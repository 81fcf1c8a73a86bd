"""Draws boxes over frames: for `predict --draw`, and in the reports of `fit` and `evaluate`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from handful.errors import UnreadableImageError
from handful.images import ImageInput, decode
from handful.images.thumbnails import as_jpeg, data_address
from handful.model.model import Model
from handful.model.rule import Outputs
from handful.report.page import Case, Picture, Section
from handful.report.words import counted, share_text
from handful.tasks.detection.evaluation import DetectionEvaluation, TestedFrame
from handful.tasks.detection.examples import CORNERS, NO_OBJECT
from handful.tasks.detection.rule import objects_in
from handful.tasks.detection.words import suspects

# Okabe and Ito's colours, which people with any kind of colour blindness can tell apart.
COLOURS = ("#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#e69f00", "#0072b2")
WRONG, MISSED, RIGHT, NEUTRAL = "#ff5c33", "#f0e442", "#56b4e9", "#ffffff"
FRAME_SIDE, CROP_SIDE = 640, 240
MOST_FRAMES, MOST_SUSPECTS = 40, 100
CAPTIONED_FROM = 14  # pixels along a box's side; on smaller ones a caption would hide the neighbours


class Mark(NamedTuple):
    box: Sequence[float]
    colour: str
    caption: str = ""


def marked(picture: Image.Image, marks: Iterable[Mark], view: Sequence[float]) -> Image.Image:
    """A copy of the picture, which shows the part `view` of a frame, with the marks. The first lies on top."""
    picture = picture.convert("RGB")
    pen, scale = ImageDraw.Draw(picture), picture.width / (view[2] - view[0])
    line = max(round(max(picture.size) / 400), 2)
    font = ImageFont.load_default(5 * line + 2)
    for box, colour, caption in reversed(list(marks)):
        x0, y0, x1, y1 = ((np.array(box) - np.tile(view[:2], 2)) * scale).tolist()
        pen.rectangle((x0 - 1, y0 - 1, x1 + 1, y1 + 1), outline="black", width=line + 2)
        pen.rectangle((x0, y0, x1, y1), outline=colour, width=line)
        if caption and min(x1 - x0, y1 - y0) >= CAPTIONED_FROM:
            text = " ".join(caption.encode(errors="replace").decode().split())[:40]
            pen.text((x0, max(y0 - 6 * line - 3, 0)), text, colour, font, stroke_width=2, stroke_fill="black")
    return picture


def _colour(model: Model, label: Any) -> str:
    classes = model.classes.tolist()
    return COLOURS[classes.index(label) % len(COLOURS)] if label in classes else NEUTRAL


def draw_objects(model: Model, outputs: Outputs, picture: Image.Image) -> Image.Image:
    marks = [
        Mark([getattr(found, corner) for corner in CORNERS], _colour(model, found.label), found.label or "unknown")
        for found in objects_in(model, None, outputs)
    ]
    return marked(picture, marks, (0, 0, *outputs["size"]))


def _shown(frame: Image.Image | None, marks: Sequence[Mark], close_up: bool = False) -> str:
    """A data address of the whole frame, or of the surroundings of the first mark."""
    if frame is None:
        return ""
    view, side = np.array([0, 0, *frame.size], float), CROP_SIDE if close_up else FRAME_SIDE
    if close_up:
        box = np.array(marks[0].box)
        margin = max(box[2:] - box[:2]) * np.array([-0.6, -0.6, 0.6, 0.6])
        view = (box + margin).clip(0, np.tile(frame.size, 2))
    size = np.maximum((view[2:] - view[:2]) * side / max(view[2:] - view[:2]), 1).round().astype(int)
    picture = frame.resize(tuple(size), box=tuple(view), reducing_gap=2)
    return data_address(as_jpeg(marked(picture, marks, view.tolist())))


def _decoded(model: Model, image: ImageInput | None) -> Image.Image | None:
    try:
        return None if image is None else decode(image, None, model.featurizer.reading)
    except UnreadableImageError:
        return None


def example_sections(model: Model) -> list[Section]:
    """The suspects from close by, and then the frames with their boxes as they were read."""
    examples, flagged = model.examples, suspects(model)
    paths = dict(zip(examples.names, examples.paths, strict=True))
    frame = lru_cache(4)(lambda name: _decoded(model, paths[name]))
    cases = []
    for row in flagged[:MOST_SUSPECTS]:
        marks = [Mark([row[corner] for corner in CORNERS], WRONG if row["label"] else MISSED)]
        address = "" if row["x0"] is None else _shown(frame(row["path"]), marks, close_up=True)
        cases.append(Case(Picture(address, row["path"], row["label"] or "", True), row["verdict"], row["why"]))
    pictures = []
    for name in list(paths)[:MOST_FRAMES]:
        rows = examples[examples.names == name]
        marks = [
            Mark(box, _colour(model, label), label)
            for box, label in zip(rows.boxes, rows.labels.tolist(), strict=True)
            if box
        ]
        caption = counted(int((rows.labels != NO_OBJECT).sum()), "box", "boxes")
        pictures.append(Picture(_shown(frame(name), marks), name, caption, large=True))
    return [
        Section("Boxes to look at", [] if cases else ["None."], cases=cases, omitted=len(flagged) - len(cases)),
        Section("The boxes as they were read", galleries=[("Images", pictures)], omitted=len(paths) - len(pictures)),
    ]


def _judged_marks(frame: TestedFrame) -> list[Mark]:
    marks, (rows, matched) = [], frame.judged
    for row, true in zip(rows, matched, strict=True):
        if true < 0:
            marks.append(Mark(frame.boxes.found[row], WRONG, "invented"))
        elif frame.closest[row] != frame.labels[true]:
            said = "unknown" if frame.unknown[row] else frame.closest[row]
            marks.append(Mark(frame.boxes.found[row], NEUTRAL, f"{frame.labels[true]}, called {said}"))
        else:
            marks.append(Mark(frame.boxes.found[row], RIGHT))
    missed = np.setdiff1d(np.arange(len(frame.labels)), matched)
    marks += [Mark(frame.boxes.truth[true], MISSED, "missed") for true in missed]
    return sorted(marks, key=lambda mark: mark.colour == RIGHT)


def evaluation_sections(evaluation: DetectionEvaluation) -> list[Section]:
    run, by_class = evaluation.run, evaluation.ap50_by_class
    table: list[tuple[object, ...]] = [("Class", "Objects", "Found", "AP50")]
    for label, share in evaluation.recall_by_class.items():
        table.append(
            (label, share.total, share_text(share), f"{100 * by_class[label]:.1f}" if label in by_class else "")
        )
    judged = [(frame.number, _judged_marks(frame)) for frame in run.frames]
    wrong = [(sum(mark.colour != RIGHT for mark in marks), number, marks) for number, marks in judged]
    wrong = sorted((entry for entry in wrong if entry[0]), key=lambda entry: -entry[0])
    pictures = []
    for errors, number, marks in wrong[:MOST_FRAMES]:
        address = _shown(_decoded(run.model, run.annotated.images[number]), marks)
        pictures.append(Picture(address, run.images.names[number], counted(errors, "mistake"), large=True))
    legend = "Red boxes are invented, yellow ones are missed, white ones have another class, and blue ones are right."
    galleries, omitted = [("The most mistakes first", pictures)] if pictures else [], len(wrong) - len(pictures)
    return [
        Section("Classes", table=table),
        Section("Mistakes", [legend if pictures else "None."], galleries=galleries, omitted=omitted),
    ]
