"""The test of backgrounds: what it mends where each class has its own, and what it costs on ordinary sets.

    python -m benchmarks.classify.backgrounds swapped IMAGES [--draws 4]
    python -m benchmarks.classify.backgrounds ordinary IMAGES [--draws 4] [--sets clothing,cub20]
    python -m benchmarks.classify.backgrounds time IMAGES [--draws 1] [--shots 3]

Each task has five classes of eight examples. The comparison without the test fits the same vectors with
`EmbeddingClassifier`, which has no images to swap.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.image_sets import SETS, class_folders
from benchmarks.output import print_rows
from handful import EmbeddingClassifier, ImageClassifier
from handful.files import cache_folder
from handful.model import backgrounds

CLASSES, SHOTS, TESTS, SIDE = 5, 8, 8, 224
LABELS = np.repeat(np.arange(CLASSES), SHOTS)
# The objects, the backgrounds, and the least and greatest size of the object as a share of the side
PASTED = [
    ("clothing", "neu_steel", (0.55, 0.7)),
    ("clothing", "grocery", (0.5, 0.65)),
    ("cub20", "grocery", (0.45, 0.6)),
    ("neu_steel", "mini_imagenet_test", (0.5, 0.65)),
    ("clothing", "mini_imagenet_test", (0.4, 0.55)),
]


def drawn_classes(images: Path, name: str, generator: np.random.Generator) -> list[np.ndarray]:
    """The shuffled files of five random classes."""
    folders = generator.permutation(np.array(class_folders(images, name)))[:CLASSES]
    return [generator.permutation(np.array(sorted(folder.iterdir()))) for folder in folders]


def pasted(item: Path, background: Path, sizes: tuple[float, float], generator: np.random.Generator) -> Image.Image:
    picture = Image.open(background).convert("RGB").resize((SIDE, SIDE))
    side = int(SIDE * generator.uniform(*sizes))
    x, y = ((SIDE - side) // 2 + generator.integers(-12, 13, 2)).tolist()
    picture.paste(Image.open(item).convert("RGB").resize((side, side)), (x, y))
    return picture


def swapped_task(images: Path, kinds: tuple[str, str, tuple[float, float]], seed: int) -> dict[str, object]:
    generator = np.random.default_rng(seed)
    items, grounds = (drawn_classes(images, name, generator) for name in kinds[:2])

    def pictures(start: int, hosts: np.ndarray) -> list[Image.Image]:
        places = start + np.arange(len(LABELS)) % SHOTS
        chosen = zip(LABELS, hosts, places, strict=True)
        return [pasted(items[label][at], grounds[host][at], kinds[2], generator) for label, host, at in chosen]

    examples, mixed = pictures(0, LABELS), pictures(0, generator.permutation(LABELS))
    tests = pictures(SHOTS, (LABELS + 1 + np.arange(len(LABELS)) % (CLASSES - 1)) % CLASSES)
    own = pictures(SHOTS, LABELS)[::2]  # new objects on their classes' own backgrounds
    model = ImageClassifier(groups="none").fit(examples, LABELS)
    estimate, vectors = model.estimate(), model.transform(tests)
    before, target = (EmbeddingClassifier().fit(model.transform(given), LABELS) for given in (examples, mixed))
    return {
        "objects": kinds[0],
        "backgrounds": kinds[1],
        "alarm": estimate.on_same_backgrounds is not None,
        "follows": estimate.follows_background,
        "without": before.score(vectors, LABELS),
        "with": model.score(tests, LABELS),
        "random_backgrounds": target.score(vectors, LABELS),
        "own_rejected_without": before.is_unknown(model.transform(own)).mean(),
        "own_rejected_with": model.is_unknown(own).mean(),
        "own_without": before.score(model.transform(own), LABELS[::2]),
        "own_with": model.score(own, LABELS[::2]),
        "promised": estimate.accuracy,
        "low": estimate.low,
        "high": estimate.high,
    }


def ordinary_task(images: Path, name: str, seed: int) -> dict[str, object]:
    """Without an alarm the model is the same as without the test, so only alarms are tested."""
    classes = drawn_classes(images, name, np.random.default_rng(seed))
    examples, tests = ([file for files in classes for file in files[at : at + SHOTS]] for at in (0, SHOTS))
    model = ImageClassifier(groups="none").fit(examples, LABELS)
    found, change = model._fitted.pipeline.head, 0.0
    if found.against_backgrounds:
        plain = EmbeddingClassifier().fit(model.transform(examples), LABELS)
        change = model.score(tests, LABELS) - plain.score(model.transform(tests), LABELS)
    return {"set": name, "alarm": found.against_backgrounds, "follows": found.follows_background, "change": change}


def timed_task(images: Path, name: str, seed: int, shots: int) -> dict[str, object]:
    """The CPU seconds of a fit with an empty cache, without the start of the program, which would flatter the ratio."""
    examples = [file for files in drawn_classes(images, name, np.random.default_rng(seed)) for file in files[:shots]]
    encoders = cache_folder() / "encoders"

    def seconds() -> float:
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, HANDFUL_CACHE=empty):
            Path(empty, "encoders").symlink_to(encoders)
            start = time.process_time()
            ImageClassifier().fit(examples, np.repeat(np.arange(CLASSES), shots))
            return time.process_time() - start

    with mock.patch.object(backgrounds._Prober, "run", return_value=backgrounds.BackgroundTest(None, {})):
        without = seconds()
    return {"set": name, "shots": shots, "time_against_none": seconds() / without}


def rows(arguments: argparse.Namespace) -> Iterator[dict[str, object]]:
    names = arguments.sets.split(",")
    if arguments.part == "time":  # The first fit of a process pays for imports.
        timed_task(arguments.images, SETS[0], 0, 2)
    for draw in range(arguments.draws):
        if arguments.part == "swapped":
            yield from (swapped_task(arguments.images, kinds, 10 * draw + at) for at, kinds in enumerate(PASTED))
        elif arguments.part == "ordinary":
            yield from (ordinary_task(arguments.images, name, draw) for name in names)
        else:
            yield from (timed_task(arguments.images, name, draw, arguments.shots) for name in names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["swapped", "ordinary", "time"])
    parser.add_argument("images", type=Path)
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--sets", default=",".join(SETS))
    parser.add_argument("--shots", type=int, default=SHOTS, help="examples a class, for the timing")
    print_rows(rows(parser.parse_args()))
