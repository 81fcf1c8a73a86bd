"""Parse each tool's annotation file as it is written. Nothing here looks at an image."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from handful.errors import InputError
from handful.sources.source import listing, one_spelling

MEGADETECTOR_CONFIDENCE = 0.2  # the threshold that its authors suggest from version 5 on
MEGADETECTOR_CLASSES = {"1": "animal", "2": "person", "3": "vehicle"}
UNNAMED = "object"  # the class of boxes that were drawn without one
REGION = ""
"""The label of a box that holds an unknown number of objects, such as a crowd. It teaches and tests nothing."""


@dataclass
class Annotation:
    """What a file says about one image. Without boxes, it says that the image is empty.

    Attributes:
        image: The image's name or path, as written.
        size: The width and height that the tool saw, if it recorded them.
        relative: Whether coordinates are shares of the width and height, and not pixels.
        boxes: The label and the x0, y0, x1 and y1 of each box.
    """

    image: str
    size: tuple[float, float] | None = None
    relative: bool = False
    boxes: list[tuple[str, tuple[float, ...]]] = field(default_factory=list)

    def add(self, label: object, corners: Sequence[Any]) -> None:
        name = one_spelling(str(UNNAMED if label is None else label).strip()) or UNNAMED
        self.boxes.append((name, numbers(corners, 4)))

    def add_region(self, corners: Sequence[Any]) -> None:
        self.boxes.append((REGION, numbers(corners, 4)))


@dataclass(frozen=True)
class Parsed:
    """One annotation file.

    Attributes:
        beside: Whether the format has one file for each image, which is named like it.
        remarks: Sentences on what was passed over. Equal ones from several files are said once.
    """

    file: Path
    format: str
    annotations: list[Annotation]
    beside: bool = False
    remarks: Sequence[str] = ()


def numbers(values: Sequence[Any], count: int | None = None) -> tuple[float, ...]:
    """Finite numbers, which may be written as text with a decimal comma."""
    try:
        parsed = tuple(float(value.replace(",", ".") if isinstance(value, str) else value) for value in values)
    except (TypeError, ValueError, OverflowError):
        parsed = (math.nan,)
    if not all(map(math.isfinite, parsed)) or len(parsed) != (count or len(parsed)):
        raise InputError(f"{str(values)[:120]} is not {count or 'a list of'} numbers")
    return parsed


def from_corner(values: Sequence[Any]) -> tuple[float, ...]:
    """The corners of a box that is given as its top left corner, width and height."""
    x, y, width, height = numbers(values, 4)
    if width < 0 or height < 0:
        raise InputError(f"the box {list(values)} has a negative width or height")
    return x, y, x + width, y + height


def around(points: Sequence[Any]) -> tuple[float, ...]:
    """The upright box around x, y, x, y and so on."""
    flat = numbers(points)
    if len(flat) < 4 or len(flat) % 2:
        raise InputError(f"{str(points)[:120]} is no list of corners")
    return min(flat[::2]), min(flat[1::2]), max(flat[::2]), max(flat[1::2])


def _turned(corners: Sequence[float], degrees: float, pivot: Sequence[float]) -> tuple[float, ...]:
    """The upright box around one that is turned clockwise."""
    x0, y0, x1, y1 = corners
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(*pivot)
    points = [(complex(x, y) - centre) * turn + centre for x in (x0, x1) for y in (y0, y1)]
    return around([part for point in points for part in (point.real, point.imag)])


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    """Some tools write a size of 0 where they did not look."""
    size = numbers([width or 0, height or 0])
    return (size[0], size[1]) if min(size) > 0 else None


def _passed_over(kinds: set[str]) -> list[str]:
    return [f"Passed over shapes of the kind {kind!r}, which enclose nothing." for kind in sorted(kinds)]


# JSON


def parse_json(file: Path, content: bytes) -> Parsed | None:
    """None if it is JSON of some other kind."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if re.search(rb'"(bbox|shapes|rectanglelabels)"', content):
            raise InputError(f"it is cut off or is not valid JSON ({error})") from error
        return None
    parse: Callable[[Path, Any], Parsed]
    if isinstance(document, list) and re.search(rb'"(rectangle|polygon)(labels)?"', content):
        parse = _label_studio
    elif not isinstance(document, dict):
        return None
    elif "shapes" in document:
        parse = _labelme
    elif "images" in document and b'"detections"' in content:
        parse = _megadetector
    elif "images" in document and "annotations" in document and b'"bbox"' in content:
        parse = _coco
    else:
        return None
    try:
        return parse(file, document)
    except KeyError as error:
        raise InputError(f"an entry lacks the field {error}") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise InputError(f"an entry does not have the form that its format prescribes ({error})") from error


def _coco(file: Path, document: dict[str, Any]) -> Parsed:
    """Also COCO Camera Traps, in which an entry without a box labels the whole image."""
    names = {str(category["id"]): category["name"] for category in document["categories"]}
    images = {
        str(image["id"]): Annotation(image["file_name"], _size(image.get("width"), image.get("height")))
        for image in document["images"]
    }
    if len(images) < len(document["images"]):
        raise InputError("two of its images have the same id")
    unboxed = set()
    for entry in document["annotations"]:
        image, category = str(entry["image_id"]), str(entry["category_id"])
        if image not in images or category not in names:
            raise InputError(f"a box names the image {image} and the category {category}, but only one is listed")
        if not entry.get("bbox"):
            unboxed |= {image} if names[category] != "empty" else set()
        elif entry.get("iscrowd"):
            images[image].add_region(from_corner(entry["bbox"]))
        else:
            images[image].add(names[category], from_corner(entry["bbox"]))
    left_out = [images.pop(image).image for image in sorted(unboxed) if not images[image].boxes]
    remarks = [f"Left out images that have a class but no box: {listing(left_out, 3)}."] if left_out else []
    return Parsed(file, "COCO", list(images.values()), remarks=remarks)


def _megadetector(file: Path, document: dict[str, Any]) -> Parsed:
    """The output of its batch runs. A box takes the best species that a classifier gave it, if there is one."""
    names = document.get("detection_categories") or MEGADETECTOR_CLASSES
    metadata = (document.get("info") or {}).get("detector_metadata") or {}
    (least,) = numbers([metadata.get("typical_detection_threshold", MEGADETECTOR_CONFIDENCE)])
    annotations = []
    for image in document["images"]:
        if image.get("detections") is None:  # The detector failed on this image.
            continue
        annotations.append(Annotation(image["file"], relative=True))
        for found in image["detections"]:
            if found["conf"] < least:
                continue
            label = names[str(found["category"])]
            if species := found.get("classifications"):
                label = document["classification_categories"][str(max(species, key=lambda pair: pair[1])[0])]
            annotations[-1].add(label, from_corner(found["bbox"]))
    return Parsed(file, "MegaDetector", annotations, remarks=[f"Took the boxes of a confidence from {least:g} up."])


def _labelme(file: Path, document: dict[str, Any]) -> Parsed:
    size = _size(document.get("imageWidth"), document.get("imageHeight"))
    annotation, others = Annotation(document.get("imagePath") or "", size), set()
    for shape in document["shapes"]:
        kind, points = shape.get("shape_type") or "polygon", [part for point in shape["points"] for part in point]
        if kind == "circle":
            x, y, edge_x, edge_y = numbers(points, 4)
            radius = math.hypot(edge_x - x, edge_y - y)
            annotation.add(shape["label"], (x - radius, y - radius, x + radius, y + radius))
        elif kind in ("point", "points", "line", "linestrip"):
            others.add(kind)
        else:
            annotation.add(shape["label"], around(points))
    annotations = [annotation] if annotation.boxes or not others else []
    return Parsed(file, "LabelMe", annotations, beside=True, remarks=_passed_over(others))


def _label_studio(file: Path, tasks: list[dict[str, Any]]) -> Parsed:
    """Its exports JSON and JSON-MIN. Of several answers to one task, the last one counts."""
    annotations = []
    for task in tasks:
        if "data" in task:
            answers = [answer for answer in task.get("annotations", []) if not answer.get("was_cancelled")]
            if not answers:
                continue
            fields, shapes = task["data"], [result | result.get("value", {}) for result in answers[-1]["result"]]
        else:
            fields, shapes = task, [shape for value in task.values() if isinstance(value, list) for shape in value]
        image = fields.get("image") or [value for value in fields.values() if isinstance(value, str)][0]  # noqa: RUF015
        annotations.append(Annotation(image, relative=True))
        _add_studio_shapes(annotations[-1], [shape for shape in shapes if isinstance(shape, dict)])
    return Parsed(file, "Label Studio", annotations)


def _add_studio_shapes(annotation: Annotation, shapes: list[dict[str, Any]]) -> None:
    """Coordinates are in percent. A region may be two results of one id: its shape, and its label."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for number, shape in enumerate(shapes):
        regions[shape.get("id", number)] |= shape
    for region in regions.values():
        annotation.size = _size(region.get("original_width"), region.get("original_height")) or annotation.size
        stretch = annotation.size[0] / annotation.size[1] if annotation.size else 1
        if "points" in region:
            corners = around([part for point in region["points"] for part in point])
        elif "height" in region:
            x0, y0, x1, y1 = from_corner([region[key] for key in ("x", "y", "width", "height")])
            square = x0 * stretch, y0, x1 * stretch, y1  # It turns about its first corner, in square pixels.
            x0, y0, x1, y1 = _turned(square, region.get("rotation") or 0, square[:2])
            corners = x0 / stretch, y0, x1 / stretch, y1
        else:
            continue
        labels = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels") or [UNNAMED]
        annotation.add(labels[0], [corner / 100 for corner in corners])


# XML


def parse_xml(file: Path, content: bytes) -> Parsed | None:
    """None if it is XML of some other kind."""
    if not re.search(rb"<annotations?[\s>]", content[:5000].replace(b"\0", b"")):
        return None
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise InputError("it defines XML entities, which no annotation tool does")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"it is cut off or is not valid XML ({error})") from error
    return _voc(file, root) if root.tag == "annotation" else _cvat(file, root)


def _voc(file: Path, root: ElementTree.Element) -> Parsed:
    """The format counts pixels from 1, but most tools write it from 0 and convert it unshifted. So does this."""
    size = _size(root.findtext("size/width"), root.findtext("size/height"))
    annotation = Annotation((root.findtext("filename") or "").strip(), size)
    for entry in root.findall("object"):
        corners = [entry.findtext(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")]
        annotation.add(entry.findtext("name"), corners)
    return Parsed(file, "Pascal VOC", [annotation], beside=True)


def _cvat(file: Path, root: ElementTree.Element) -> Parsed:
    if root.find("track") is not None:
        raise InputError("it holds tracks through a video. Export it as 'CVAT for images'")
    annotations, others = [], set[str]()
    for image in root.findall("image"):
        annotation = Annotation(image.get("name", ""), _size(image.get("width"), image.get("height")))
        kinds = set()
        for shape in image:
            if corners := _cvat_corners(shape):
                annotation.add(shape.get("label"), corners)
            elif shape.tag != "tag":
                kinds.add(shape.tag)
        annotations += [annotation] if annotation.boxes or not kinds else []
        others |= kinds
    return Parsed(file, "CVAT", annotations, remarks=_passed_over(others))


def _cvat_corners(shape: ElementTree.Element) -> tuple[float, ...] | None:
    def read(*names: str) -> tuple[float, ...]:
        return numbers([shape.get(name) for name in names])

    if shape.tag == "polygon":
        return around(re.split("[,;]", shape.get("points", "")))
    if shape.tag == "mask":
        return from_corner(read("left", "top", "width", "height"))
    if shape.tag == "ellipse":
        x, y, across, down = read("cx", "cy", "rx", "ry")
        x0, y0, x1, y1 = x - across, y - down, x + across, y + down
    elif shape.tag == "box":
        x0, y0, x1, y1 = read("xtl", "ytl", "xbr", "ybr")
    else:
        return None
    (degrees,) = numbers([shape.get("rotation", 0)])
    return _turned((x0, y0, x1, y1), degrees, ((x0 + x1) / 2, (y0 + y1) / 2)) if degrees else (x0, y0, x1, y1)


# YOLO


def parse_yolo(file: Path, content: bytes, names: dict[int, str]) -> Parsed:
    """A line is a class and a box's centre and size, with a score or key points after it, or a class and a polygon."""
    annotation = Annotation(file.stem, relative=True)
    for number, (first, *rest) in _words_by_line(content):
        try:
            (index,), values = numbers([first]), numbers(rest)
            if index != int(index) or index < 0 or (names and int(index) not in names):
                raise InputError(f"{first} is not the number of a class, counted from 0")
            if len(values) < 4 or max(values[:4]) > 1.5 or min(values[:4]) < -0.5:
                raise InputError("a class must be followed by x, y, width and height, as shares from 0 to 1")
            if len(values) >= 6 and len(values) % 2 == 0 and max(values) < 1.5:
                corners = around(values)
            else:
                x, y, width, height = values[:4]
                corners = from_corner([x - width / 2, y - height / 2, width, height])
        except InputError as error:
            raise InputError(f"in line {number}, {error}") from error
        annotation.add(names.get(int(index), int(index)), corners)
    remarks = [] if names else ["Found no data.yaml or classes.txt, so the classes are named by their numbers."]
    return Parsed(file, "YOLO", [annotation], beside=True, remarks=remarks)


def _words_by_line(content: bytes) -> Iterator[tuple[int, list[str]]]:
    lines = content.decode(json.detect_encoding(content), "replace").splitlines()
    return ((number, line.split()) for number, line in enumerate(lines, 1) if line.strip())
