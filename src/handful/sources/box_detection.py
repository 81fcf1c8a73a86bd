"""Notice that a source marks objects with boxes or outlines, so that it is never misread as one of whole images."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from handful.errors import InputError
from handful.image_files import open_file
from handful.sources.source import header_key
from handful.sources.walking import is_folder, walk

MOST_SEARCHED = 100_000  # files
MOST_OPENED = 30  # of each ending
PEEKED_BYTES = 200_000  # at each end of a file

# By file ending, the formats and what marks each.
_MARKS = {
    ".txt": {"YOLO": rb"\A\s*\d+([ \t]+-?(\d+\.\d*|\.\d+|[01])([eE]-?\d+)?){4,}\s*?(\n|\Z)"},
    ".xml": {"Pascal VOC": rb"<bndbox>", "CVAT": rb"<(box|polygon) [^>]*label="},
    ".json": {
        "MegaDetector": rb'"detection_categories"\s*:|"detections"\s*:\s*\[\s*\{',
        "COCO": rb'"bbox"\s*:\s*\[',
        "Label Studio": rb'"(rectangle|polygon)labels"',
        "LabelMe": rb'"shape_type"\s*:',
        "Create ML": rb'"coordinates"\s*:\s*\{',
        "drawn in review": rb'\n "frames": \{\n',
        "VIA": rb'"shape_attributes"\s*:',
    },
}
_COORDINATES = (
    *("xmin ymin xmax ymax", "x0 y0 x1 y1", "x1 y1 x2 y2", "x y w h", "x y width height", "left top right bottom"),
    *("left top width height", "xmin ymin width height", "xcenter ycenter", "centerx centery", "cx cy w h"),
)
_BOX_CELL = re.compile(r'"(bbox|bboxes|boxes|rectanglelabels|polygonlabels|coordinates)"\s*:')
_NUMBER = re.compile(r"-?\d+([.,]\d*)?")


class BoxesFound(InputError):
    """A source has boxes.

    Attributes:
        format: What its format is called, such as "YOLO" or "table".
        path: A file that holds boxes.
    """

    def __init__(self, format: str, path: Path = Path()) -> None:
        super().__init__(
            f"{path} holds boxes ({format}), and this takes whole images only. To find objects, give it to handful fit "
            "or to ObjectDetector. To classify whole images, give class folders or a table of paths and labels alone."
        )
        self.format, self.path = format, path


class NoBoxes(InputError):
    """A source was to be read for its boxes, and has none."""


def boxes_in(path: Path) -> BoxesFound | None:
    """The first annotation file with boxes: the file itself, or one under the folder."""
    opened: Counter[str] = Counter()
    for file in islice(walk(path), MOST_SEARCHED) if is_folder(path) else [path]:
        ending = file.suffix.lower()
        opened[ending] += 1
        if ending in _MARKS and opened[ending] <= MOST_OPENED:
            content = _both_ends(file)
            if formats := [name for name, mark in _MARKS[ending].items() if re.search(mark, content)]:
                return BoxesFound(formats[0], file)
    return None


def has_box_columns(headers: list[str], columns: list[list[str]]) -> bool:
    """Whether a table gives coordinates. Columns of 0 and 1 that are called `left` and `right` are classes."""
    are_numbers = [
        any(cells) and all(_NUMBER.fullmatch(cell) for cell in cells if cell) and bool(set(cells) - {"0", "1", ""})
        for cells in columns
    ]
    if not headers:
        return any(all(are_numbers[start : start + 4]) for start in range(len(columns) - 3))
    keys = [header_key(header) for header in headers]
    whole = [cells for key, cells in zip(keys, columns, strict=False) if re.fullmatch("b?box(es)?", key)]
    if any(len(_NUMBER.findall(cell.replace(",", " "))) >= 4 for cells in whole for cell in cells):
        return True
    keys = [re.sub("^(bbox|box|bb)", "", key) for key in keys]
    measures = {key for key, is_number in zip(keys, are_numbers, strict=False) if is_number}
    return any(set(names) <= set(keys) and measures.intersection(names) for names in map(str.split, _COORDINATES))


def has_box_cells(cells: Iterable[str]) -> bool:
    """Whether a cell holds boxes as JSON, as in the tables of Label Studio and the Hub."""
    return any(map(_BOX_CELL.search, cells))


def _both_ends(file: Path) -> bytes:
    """COCO lists all images before its first box."""
    with suppress(InputError), open_file(file) as stream:
        start = stream.read(PEEKED_BYTES).removeprefix(b"\xef\xbb\xbf")
        stream.seek(max(stream.tell(), file.stat().st_size - PEEKED_BYTES))
        return start + stream.read(PEEKED_BYTES)
    return b""
