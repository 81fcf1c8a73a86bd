"""What a detector costs: python -m benchmarks.objects.speed SOURCE. Run it on Linux.

It fits the source's first ten images by the command, with only the encoder cached. It then times ten other frames
through the model, and the share of that which the encoder takes. Last come mosaics of the demo's trays, with up to
about 2,000 parts. Times are of the processor, summed over the cores, so a busy machine changes them little.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import handful
from handful.demo.counting import KINDS, TRAY, Part, draw_tray, write_boxes, write_counting_demo
from handful.encoders import Encoder
from handful.model.model import Model
from handful.sources import find_examples


def fit(frames: dict[str, list[Part]], folder: Path) -> Path:
    write_boxes(folder, frames)
    started, command = time.perf_counter(), [sys.executable, "-m", "handful", "fit", folder / "boxes.csv", "-o"]
    subprocess.run([*command, folder / "model"], check=True, capture_output=True)
    usage, megabytes = resource.getrusage(resource.RUSAGE_CHILDREN), (folder / "model").stat().st_size / 1e6
    print(
        f"Fit: {time.perf_counter() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of the processor, "
        f"peak {usage.ru_maxrss // 1024:,} MB, model file {megabytes:.0f} MB"
    )
    return folder / "model"


def timed(model: Model, images: list) -> tuple[float, float, int]:
    """The seconds in all and in the encoder, and the objects that were found. Nothing is cached."""
    encode, spent = Encoder.embed_patches, []

    def timed_encode(encoder: Encoder, pixels: np.ndarray) -> tuple:
        started, result = time.process_time(), encode(encoder, pixels)
        spent.append(time.process_time() - started)
        return result

    model.featurizer.network.start()
    with patch.object(Encoder, "embed_patches", timed_encode):
        started = time.process_time()
        rows = [model.row(model.predict(model.featurizer.features_of(image))) for image in images]
    return time.process_time() - started, sum(spent), sum(len(row["objects"]) for row in rows)


def mosaic(side: int) -> tuple[Image.Image, int]:
    rng, picture, parts = np.random.default_rng(0), Image.new("RGB", (side * TRAY[0], side * TRAY[1])), 0
    for number in range(side**2):
        tray, placed = draw_tray(rng.choice(KINDS, 22).tolist(), rng)
        picture.paste(tray, (number % side * TRAY[0], number // side * TRAY[1]))
        parts += len(placed)
    return picture, parts


def main(source: str) -> None:
    found, frames = find_examples(source, split="train", with_boxes=True), {}
    for path, label, box in zip(found.paths, found.labels, found.boxes, strict=True):
        frames.setdefault(str(path.resolve()), []).append(Part(label, box))
    with tempfile.TemporaryDirectory() as folder:
        model = handful.load(fit(dict(list(frames.items())[:10]), Path(folder)))._fitted
        seconds, encoder, _ = timed(model, list(frames)[10:20])
        print(f"Predicting: {seconds / 10:.2f} s a frame, {seconds / encoder:.2f} times the encoder alone")
        write_counting_demo(Path(folder))
        model = handful.ObjectDetector().fit(Path(folder, "examples"))._fitted
    for picture, parts in map(mosaic, (2, 4, 10)):
        seconds, encoder, counted = timed(model, [picture])
        megapixels = picture.width * picture.height / 1e6
        print(
            f"{megapixels:.1f} megapixels, {parts:,} parts, {counted:,} counted: "
            f"{seconds / megapixels:.2f} s a megapixel, {seconds / encoder:.2f} times the encoder alone"
        )


if __name__ == "__main__":
    main(sys.argv[1])
