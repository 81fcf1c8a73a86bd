"""Is a 40-pixel scratch found in a 1,600-pixel frame? python -m benchmarks.inspection.scratches [--frames 10]

The surfaces are drawn here. Each has 10 good examples. Every second scratched frame is saved with an EXIF turn.
A scratch is `found` if its frame does not pass and the worst spot is within 40 pixels of its middle.
"""

import io
from collections.abc import Callable

import numpy as np
import typer
from PIL import ExifTags, Image, ImageDraw
from scipy.ndimage import gaussian_filter

from benchmarks.output import print_rows
from handful import ImageClassifier

WIDTH, HEIGHT = 1600, 1200
LENGTH, THICKNESS, CONTRAST = 40, 3, 60  # of the scratch: pixels, pixels and levels of 255
EXAMPLES = 10
Surface = Callable[[np.random.Generator], np.ndarray]


def grain(random: np.random.Generator, blur: float | tuple[float, float], levels: float) -> np.ndarray:
    noise = gaussian_filter(random.standard_normal((HEIGHT, WIDTH), np.float32), blur)
    return noise * levels / noise.std()


def woven(random: np.random.Generator) -> np.ndarray:
    down, across = (np.sin(np.arange(side) / 2.3 + random.uniform(0, 7)) for side in (HEIGHT, WIDTH))
    return 120 + 25 * np.outer(down, across) + grain(random, 1, 6)


SURFACES: dict[str, Surface] = {
    "brushed": lambda random: 140 + grain(random, (0.7, 25), 10) + grain(random, 0.5, 3),
    "woven": woven,
    "stone": lambda random: 130 + grain(random, 12, 14) + grain(random, 1.5, 9),
}


def scratched(pixels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    middle, angle = random.uniform(0.05, 0.95, 2) * (WIDTH, HEIGHT), random.uniform(0, np.pi)
    half, line = LENGTH / 2 * np.array([np.cos(angle), np.sin(angle)]), Image.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(line).line([*(middle - half), *(middle + half)], 1, THICKNESS)
    return pixels + np.asarray(line) * CONTRAST * random.choice([-1.0, 1.0]), middle


def saved(pixels: np.ndarray, turned: bool = False) -> bytes:
    picture, exif, file = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), Image.Exif(), io.BytesIO()
    if turned:
        picture, exif[ExifTags.Base.Orientation] = picture.transpose(Image.Transpose.ROTATE_90), 6
    picture.save(file, "JPEG", quality=92, exif=exif)
    return file.getvalue()


def measure(surface: Surface, frames: int) -> dict[str, str]:
    random = np.random.default_rng(0)
    model = ImageClassifier(good="good").fit([saved(surface(random)) for _ in range(EXAMPLES)], ["good"] * EXAMPLES)
    good = model.classify([saved(surface(random)) for _ in range(frames)])
    drawn = [scratched(surface(random), random) for _ in range(frames)]
    answers = model.classify([saved(pixels, turned=number % 2 == 1) for number, (pixels, _) in enumerate(drawn)])
    found = sum(
        answer.decision != "pass" and np.hypot(*((answer.x * WIDTH, answer.y * HEIGHT) - middle)) <= LENGTH
        for answer, (_, middle) in zip(answers, drawn, strict=True)
    )
    return {"found": f"{found}/{frames}", "good_passed": f"{sum(a.decision == 'pass' for a in good)}/{frames}"}


def main(frames: int = 10) -> None:
    print_rows({"surface": name} | measure(surface, frames) for name, surface in SURFACES.items())


if __name__ == "__main__":
    typer.run(main)
