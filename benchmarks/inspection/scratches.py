"""Are scratches of the stated size found? python -m benchmarks.inspection.scratches SURFACE... [--frames 20]

A SURFACE is `brushed`, `woven` or `stone`, which are drawn here at 1,600 by 1,200 pixels; a product's folder with
`train/good/`; or any other folder of photos, from which frames of 960 by 720 pixels are tiled. Each has 12 good
examples. One scratch of the size that `fit` states is drawn on each new frame, and with `--length` one of that length
instead. It is `found` if the frame does not pass and the worst spot lies within one and a half patches of it.
"""

import io
from collections.abc import Callable, Iterator
from itertools import count, islice
from math import ceil
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import gaussian_filter

from benchmarks.output import print_rows
from handful import ImageClassifier

WIDTH, HEIGHT = 1600, 1200
PHOTO, ACROSS, DOWN = 240, 4, 3  # pixels of a photo's side, and photos in a frame
EXAMPLES = 12
Random = np.random.Generator


def grain(random: Random, blur: float | tuple[float, float], levels: float) -> np.ndarray:
    noise = gaussian_filter(random.standard_normal((HEIGHT, WIDTH), np.float32), blur)
    return noise * levels / noise.std()


def woven(random: Random) -> np.ndarray:
    down, across = (np.sin(np.arange(side) / 2.3 + random.uniform(0, 7)) for side in (HEIGHT, WIDTH))
    return 120 + 25 * np.outer(down, across) + grain(random, 1, 6)


DRAWN: dict[str, Callable[[Random], np.ndarray]] = {
    "brushed": lambda random: 140 + grain(random, (0.7, 25), 10) + grain(random, 0.5, 3),
    "woven": woven,
    "stone": lambda random: 130 + grain(random, 12, 14) + grain(random, 1.5, 9),
}


def tiled(photos: list[Path], random: Random) -> np.ndarray:
    chosen = random.choice(photos, (DOWN, ACROSS), replace=False)
    rows = [[ImageOps.fit(Image.open(file).convert("RGB"), (PHOTO, PHOTO)) for file in row] for row in chosen]
    return np.vstack([np.hstack(row) for row in rows])


def frames_of(surface: str, random: Random) -> Iterator[np.ndarray]:
    if surface in DRAWN:
        return (DRAWN[surface](random)[..., None].repeat(3, 2) for _ in count())
    if good := sorted(Path(surface).glob("train/good/*")):
        return (np.asarray(Image.open(file).convert("RGB")) for file in random.permutation(good))
    photos = sorted(Path(surface).rglob("*.jpg"))
    return (tiled(photos, random) for _ in count())


def scratched(
    pixels: np.ndarray, length: float, width: float, contrast: int, random: Random
) -> tuple[bytes, np.ndarray]:
    """The file, and points along the scratch."""
    size, angle = np.array(pixels.shape[1::-1]), random.uniform(0, np.pi)
    half = length / 2 * np.array([np.cos(angle), np.sin(angle)])
    middle, line = random.uniform(abs(half), size - abs(half)), Image.new("L", tuple(size))
    ImageDraw.Draw(line).line([*(middle - half), *(middle + half)], 1, ceil(width))
    sign = 1 if pixels[np.asarray(line) > 0].mean() < 128 else -1
    return saved(pixels + np.asarray(line, float)[..., None] * sign * contrast), np.linspace(
        middle - half, middle + half
    )


def saved(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def measure(surface: str, frames: int, length: int | None) -> dict[str, str]:
    random = np.random.default_rng(0)
    good = frames_of(surface, random)
    model = ImageClassifier(good="good").fit(list(map(saved, islice(good, EXAMPLES))), ["good"] * EXAMPLES)
    stated = model.estimate().sensitivity
    row = {"surface": Path(surface).name, "scale": f"{stated.scale:.2g}", "stated": "none", "found": ""}
    if stated.length is None:
        return row
    drawn, found = length or stated.length, []
    for pixels in islice(good, frames):
        file, points = scratched(pixels, drawn, drawn * stated.width / stated.length, stated.contrast, random)
        (answer,) = model.classify([file])
        apart = np.linalg.norm(points - np.multiply((answer.x, answer.y), pixels.shape[1::-1]), axis=1).min()
        found.append(answer.decision != "pass" and apart <= 1.5 * 14 / stated.scale)
    return row | {"stated": f"{stated.length:.0f}", "found": f"{sum(found)}/{len(found)}"}


def main(surfaces: list[str], frames: int = 20, length: int | None = None) -> None:
    print_rows(measure(surface, frames, length) for surface in surfaces)


if __name__ == "__main__":
    typer.run(main)
