"""The files of each task, at a size of 1 or 10."""

import csv
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import handful

SIZES = (1, 10)


@dataclass(frozen=True)
class Workload:
    """A source of examples, labelled tests, and a source of one more example.

    Attributes:
        options: For the estimator, and as flags for the commands that fit.
        flags: Those of `predict` that suit the task. `DIR` stands for a new folder.
    """

    folder: Path
    size: int
    description: str
    estimator: Callable[..., Any]
    options: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    table: str = ""

    def source(self, part: str) -> Path:
        """`examples`, `tests` or `more`."""
        return self.folder / part / self.table

    def files(self, part: str) -> list[Path]:
        return sorted(file for file in (self.folder / part).glob("*/*") if not file.parent.name.startswith("."))


def _copy(files: Iterable[Path], folder: Path) -> None:
    """Each into a folder named like its own."""
    for file in files:
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.parent.name)


def _shuffled(files: Iterable[Path]) -> list[Path]:
    return list(np.random.default_rng(0).permutation(sorted(files)))


def classify(images: Path, folder: Path, size: int) -> Workload:
    classes = _shuffled([*(images / "grocery").iterdir(), *(images / "cub20").iterdir()])[: 10 * size]
    for number, kind in enumerate(classes):
        files = _shuffled(kind.iterdir())
        _copy(files[:10], folder / "examples")
        _copy(files[10:20], folder / "tests")
        _copy(files[20:21] if number == 0 else [], folder / "more")
    flags = "--counts", "--show probabilities", "--sort-into DIR", "--group-unknown"
    description = f"{10 * size} classes of 10 photos, and {100 * size:,} test photos"
    return Workload(folder, size, description, handful.ImageClassifier, flags=flags)


def inspect(images: Path, folder: Path, size: int) -> Workload:
    good = _shuffled((images / "tiles" / "good").iterdir())
    examples, more = good[: 20 * size], good[-1]
    _copy(examples, folder / "examples")
    _copy([more], folder / "more")
    _copy(_shuffled(set((images / "tiles").glob("*/*")) - {*examples, more})[: 20 * size], folder / "tests")
    description = f"{20 * size} good tiles, and {20 * size} to judge"
    flags = "--show probabilities", "--sort-into DIR", "--heatmaps DIR"
    return Workload(folder, size, description, handful.ImageClassifier, {"good": "good"}, flags)


def detect(images: Path, folder: Path, size: int) -> Workload:
    boards = images / "circuit_boards"
    header, *rows = csv.reader((boards / "boxes.csv").read_text().splitlines())
    frames, count = _shuffled((boards / "images").iterdir()), 3 * size  # A review excludes one, and a model needs two.
    for part, files in {
        "examples": frames[:count],
        "tests": frames[count : count + 2 * size],
        "more": frames[-1:],
    }.items():
        _copy(files, folder / part)
        names = {file.relative_to(boards).as_posix() for file in files}
        with (folder / part / "boxes.csv").open("w", newline="") as table:
            csv.writer(table).writerows([header, *(row for row in rows if row[0] in names)])
    description, flags = (
        f"{count} circuit boards, and {2 * size} to search",
        ("--counts", "--draw DIR", "--format coco"),
    )
    return Workload(folder, size, description, handful.ObjectDetector, flags=flags, table="boxes.csv")


def clips(images: Path, folder: Path, size: int) -> Workload:
    """A classifier of two classes of photos, and copies of one clip that the cache cannot tell to be copies."""
    for kind in sorted((images / "cub20").iterdir())[:2]:
        _copy(sorted(kind.iterdir())[:10], folder / "examples")
    (folder / "tests" / "car").mkdir(parents=True)
    for number in range(size):
        padding = (8 + number).to_bytes(4) + b"free" + bytes(number)  # an MP4 box that players skip
        content = (images / "videos" / "car-detection.mp4").read_bytes() + padding
        (folder / "tests" / "car" / f"{number}.mp4").write_bytes(content)
    description = f"{size} {'clips' if size > 1 else 'clip'} of 30 seconds"
    return Workload(folder, size, description, handful.ImageClassifier, flags=("--per frame", "--per event"))


TASKS = {task.__name__: task for task in (classify, inspect, detect, clips)}
