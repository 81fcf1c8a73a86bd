"""The demo's trays to count: small hardware that lies scattered, with a box around each part, drawn from a seed."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from handful.boxes import Box, iou
from handful.demo.drawing import KNOWN, METALS, SIDE, UNKNOWN
from handful.files import replacing

TRAY = (480, 360)
KINDS = ("gear", "screw", "washer")
EXAMPLES, QUERIES = 6, 4  # trays
PARTS = (5, 11)  # in a tray
TRIES = 50  # to find a free place for a part


class Part(NamedTuple):
    label: str
    box: Box


def _shades(kind: str, random: np.random.Generator) -> Image.Image:
    """A part at some angle and size, cut out. Black stands for no part."""
    shades = Image.new("L", (SIDE, SIDE))
    (KNOWN | UNKNOWN)[kind](ImageDraw.Draw(shades), random)
    shades = shades.rotate(random.uniform(0, 360)).reduce(int(random.integers(4, 7)))
    return shades.crop(shades.getbbox())


def draw_tray(kinds: list[str], random: np.random.Generator) -> tuple[Image.Image, list[Part]]:
    """A tray with those of these parts for which there is room. They may touch."""
    ground = random.uniform(200, 225) + random.uniform(-10, 10, 3) + random.normal(0, 3, (*TRAY[::-1], 1))
    tray, parts = Image.fromarray(ground.clip(0, 255).astype(np.uint8)), list[Part]()
    for kind in kinds:
        shades = _shades(kind, random)
        corners = random.integers(0, np.subtract(TRAY, shades.size), (TRIES, 2))
        places = np.hstack([corners, corners + shades.size]).astype(float)
        free = iou(places, np.array([part.box for part in parts]).reshape(-1, 4)).max(1, initial=0) < 0.03
        if free.any():
            x, y = corners[free.argmax()].tolist()
            shape = shades.point(lambda shade: min(2 * shade, 255))
            metal = np.asarray(shades)[..., None] / 255 * METALS[random.integers(len(METALS))]
            tray.paste((120, 120, 120), (x + 2, y + 3), shape.filter(ImageFilter.BoxBlur(2)))
            tray.paste(Image.fromarray(metal.astype(np.uint8)), (x, y), shape)
            parts.append(Part(kind, (x, y, x + shades.width, y + shades.height)))
    return tray, parts


def write_trays(folder: Path, count: int, random: np.random.Generator) -> dict[str, list[Part]]:
    """Write so many trays, and return each file's parts."""
    drawn = {}
    for name in (f"{number + 1}.png" for number in range(count)):
        tray, drawn[name] = draw_tray(random.choice(KINDS, random.integers(*PARTS)).tolist(), random)
        with replacing(folder / name) as partial:
            tray.save(partial, "PNG", compress_level=1)
    return drawn


def write_boxes(folder: Path, trays: dict[str, list[Part]]) -> None:
    with replacing(folder / "boxes.csv") as partial, partial.open("w", newline="") as file:
        rows = [(name, label, *box) for name, parts in trays.items() for label, box in parts]
        csv.writer(file).writerows([("path", "label", "x0", "y0", "x1", "y1"), *rows])


def write_counting_demo(root: Path, seed: int = 0) -> dict[str, list[Part]]:
    """Write `root/examples/` and `root/new/`, each with its `boxes.csv`, and return the parts in the new trays.

    In the examples, the first tray has a wrong label and the second lacks a box.
    """
    random = np.random.default_rng(seed)
    examples, new = write_trays(root / "examples", EXAMPLES, random), write_trays(root / "new", QUERIES, random)
    label, box = examples["1.png"][0]
    examples["1.png"][0] = Part(KINDS[KINDS.index(label) - 1], box)
    del examples["2.png"][0]
    write_boxes(root / "examples", examples)
    write_boxes(root / "new", new)
    return new
