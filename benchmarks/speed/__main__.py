"""Measures speed, accuracy and scale, and writes the tables into the docs. Run it on an idle Linux machine.

    python -m benchmarks.speed SETS [PART...]

SETS holds photo sets as SET/CLASS/IMAGE. The timed parts use the one named by --photos, of at least 600 JPEGs.
The parts `peers` and `adaptive` need OpenVINO, which is no dependency: `pip install --target FOLDER openvino nncf`,
and put FOLDER on PYTHONPATH.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from benchmarks.speed import accuracy, adaptive, peers, scale, throughput
from benchmarks.speed.page import publish
from benchmarks.speed.photos import Photos

PARTS = {
    "peers": ("encoder-measurements.md", peers.peers),
    "adaptive": ("encoder-measurements.md", adaptive.adaptive),
    "small": ("encoder-measurements.md", throughput.small),
    "large": ("encoder-measurements.md", throughput.large),
    "start": ("encoder-measurements.md", throughput.start),
    "accuracy": ("encoder-measurements.md", accuracy.speeds),
    "encoders": ("encoder-measurements.md", accuracy.encoders),
    "sets": ("encoder-measurements.md", accuracy.sets),
    "resampling": ("encoder-measurements.md", accuracy.resampling),
    "stream": ("measurements.md", scale.stream),
    "ray": ("measurements.md", scale.ray),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("sets", type=Path)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
parser.add_argument("--photos", default="clothing")
parser.add_argument("--work", type=Path, help="keeps the made photos and models for another run")
given = parser.parse_args()
if unknown := set(given.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")


def measure_and_publish(part: str, photos: Photos) -> None:
    document, measure = PARTS[part]
    publish(document, part, measure(photos))


with tempfile.TemporaryDirectory() as temporary:
    photos = Photos(given.sets.resolve(), given.photos, (given.work or Path(temporary)).resolve())
    for part in given.parts or PARTS:
        # A command's peak memory starts at its parent's, so what one part loads must not stay for the next.
        process = multiprocessing.get_context("fork").Process(target=measure_and_publish, args=(part, photos))
        process.start()
        process.join()
        if process.exitcode:
            parser.exit(1, f"The part {part} failed.\n")
