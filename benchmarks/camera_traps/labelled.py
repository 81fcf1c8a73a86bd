"""What `--empty` loses and saves on a camera that none of its constants was chosen on, with labels by people.

    python -m benchmarks.camera_traps.labelled IMAGES MLWIC

MLWIC is a copy of https://github.com/mikeyEcology/MLWIC_examples: 1,933 frames of one camera in California, at 256
pixels, from Tabak et al. 2019. They have no times, so an event is the first three frames of a run with one label. The
examples are drawn from the first half of the runs, and the events that are asked about from the second.
"""

import csv
import sys
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from benchmarks.camera_traps.empty import labels_of
from benchmarks.output import print_rows
from handful import ImageClassifier

EMPTY = "27"
EXAMPLES, ASKED = {"animal": 25, "empty": 20}, {"animal": 80, "empty": 50}

Events = dict[str, list[list[Path]]]


def draw_events(root: Path) -> Iterator[Events]:
    """The examples, and then the events to ask about. People and vehicles count as animals."""
    rows = sorted(csv.reader((root / "image_labels.csv").read_text().splitlines()))
    runs = [
        (label, [root / "images" / name for name, _ in run][:3]) for label, run in groupby(rows, lambda row: row[1])
    ]
    random = np.random.default_rng(0)
    for half, counts in ((runs[: len(runs) // 2], EXAMPLES), (runs[len(runs) // 2 :], ASKED)):
        kinds = {kind: [run for label, run in half if (label == EMPTY) == (kind == "empty")] for kind in counts}
        yield {kind: [own[one] for one in random.permutation(len(own))[: counts[kind]]] for kind, own in kinds.items()}


def timed(events: list[list[Path]]) -> Iterator[Image.Image]:
    for hours, event in enumerate(events):
        stamp = (datetime(2020, 1, 1, 0, 30) + timedelta(hours=hours)).strftime("%Y:%m:%d %H:%M:%S")
        for picture in map(Image.open, event):
            picture.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = stamp
            yield picture


def measure(images: Path, root: Path) -> Iterator[dict[str, object]]:
    examples, asked = draw_events(root)
    rows = [(file, kind, str(event[0])) for kind, own in examples.items() for event in own for file in event]
    files, labels, groups = zip(*rows, strict=True)
    elsewhere = labels_of(images / "camera_trap")
    models = {
        "the same camera": ImageClassifier(empty="empty").fit(files, labels, groups=groups),
        "camera_trap": ImageClassifier(empty="empty").fit(list(elsewhere), list(elsewhere.values())),
    }
    for name, model in models.items():
        print(*model.summary().splitlines()[-2:], sep="\n", file=sys.stderr)
        for kind, events in asked.items():
            empty = [event.label == "empty" for event in model.classify(list(timed(events)), per="event")]
            yield {"fitted_on": name, "asked": f"{kind} events", "total": len(empty), "called_empty": sum(empty)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_rows(measure(Path(sys.argv[1]), Path(sys.argv[2])))
