"""Writes a detector's answers as a data set in COCO's or YOLO's format, which annotation tools and trainers read."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from handful.errors import InputError
from handful.files import check_folder_writable, check_writable, write_whole
from handful.report.listing import json_text
from handful.tasks.detection.examples import CORNERS, NO_OBJECT

Row = Mapping[str, Any]


def _categories(classes: list[str], frames: list[Row]) -> dict[str | None, str]:
    """The name for each label. Unknown objects get a class of their own, which comes last."""
    names: dict[str | None, str] = {label: label for label in classes}
    if any(found["label"] is None for frame in frames for found in frame["objects"]):
        names[None] = "unknown"
        while names[None] in classes:
            names[None] += " object"
    return names


def write_coco(classes: list[str], rows: Iterable[Row], output: Path | None) -> None:
    if output:
        check_writable(output)
    text = coco_text(classes, [row for row in rows if not row["error"]], "Model-labelled by Handful")
    if output:
        write_whole(output, text)
    else:
        sys.stdout.write(text)


def coco_text(classes: list[str], frames: list[Row], description: str) -> str:
    """A frame has a `path`, a `size` and `objects`. An object that has the label of no object is a crowd."""
    names, images, annotations = _categories(classes, frames), [], list[dict[str, Any]]()
    numbers = {label: number for number, label in enumerate(names, 1)}
    for number, frame in enumerate(frames, 1):
        images.append({"id": number, "file_name": frame["path"], "width": frame["size"][0], "height": frame["size"][1]})
        for found in frame["objects"]:
            x0, y0, x1, y1 = (found[corner] for corner in CORNERS)
            entry: dict[str, Any] = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": 1 if found["label"] == NO_OBJECT else numbers[found["label"]],
            }
            entry |= {"bbox": [x0, y0, round(x1 - x0, 1), round(y1 - y0, 1)], "area": round((x1 - x0) * (y1 - y0), 1)}
            entry["iscrowd"] = int(found["label"] == NO_OBJECT)
            annotations.append(entry | ({"score": round(found["object_score"], 6)} if "object_score" in found else {}))
    categories = [{"id": numbers[label], "name": name} for label, name in names.items()]
    info = {"description": description}
    return json_text({"info": info, "images": images, "categories": categories, "annotations": annotations}) + "\n"


def write_yolo(classes: list[str], rows: Iterable[Row], output: Path | None) -> None:
    """A text file for each image, in the images' own subfolders, and `classes.txt`. The folder appears when whole."""
    if output is None or (output.exists() and not (output.is_dir() and not any(output.iterdir()))):
        raise InputError("--format yolo writes a file for each image: give a new or empty folder as --output.")
    check_folder_writable(output.parent)
    files = yolo_files(classes, [row for row in rows if not row["error"]])
    with TemporaryDirectory(dir=output.parent, prefix=".") as scratch:
        for file, text in files.items():
            (target := Path(scratch, "labels", file)).parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, "utf-8", "surrogateescape")
        if output.exists():
            output.rmdir()
        Path(scratch, "labels").rename(output)


def yolo_files(classes: list[str], frames: list[Row]) -> dict[Path, str]:
    """The text of each file, by its place below the folder that the frames have in common."""
    names, paths = _categories(classes, frames), [Path(frame["path"]).absolute() for frame in frames]
    numbers = {label: number for number, label in enumerate(names)}
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    files = {Path("classes.txt"): "".join(" ".join(name.splitlines()) + "\n" for name in names.values())}
    for frame, path in zip(frames, paths, strict=True):
        if (file := Path(os.path.relpath(path, root)).with_suffix(".txt")) in files:
            raise InputError(
                f"The boxes of {path} would go into {file}, which is taken: rename it, or use --format coco."
            )
        files[file], (width, height) = "", frame["size"]
        for found in frame["objects"]:
            x0, y0, x1, y1 = (found[corner] for corner in CORNERS)
            shares = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            files[file] += " ".join([str(numbers[found["label"]]), *(f"{share:.6f}" for share in shares)]) + "\n"
    return files
