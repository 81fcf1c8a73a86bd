"""How often the drift check raises an alarm, on batches of 50 and on a server's stream.

python -m benchmarks.deploy.drift IMAGES [SET ...]

results/drift.csv has the default sets, and then clothing, cub20 and neu_steel.

A task is 2 to 10 classes of a set, with 4 to 20 examples of each. Its queries are the classes' other images: as they
are, from one class only ("one class"), four fifths from one class ("lopsided"), changed as in CHANGES, or from another
of office's four cameras. A change is "harmful" to a task if over all its queries the accuracy falls by 15 points, or
the rejections triple. Batches are drawn without replacement where there are enough images.

A stream is 5,000 ordinary images, drawn with replacement, and then 100 of each harmful change. "mended" is the share
of another camera's images that are rejected after one of its rejected images of each class is added.
The default sets are those on which the constants were chosen.
"""

import io
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.image_sets import class_folders
from benchmarks.output import print_rows
from handful import EmbeddingClassifier, ImageClassifier
from handful.metrics.drift import RecentDrift, check_drift
from handful.model.model import Model

CAMERAS = ("amazon", "caltech10", "dslr", "webcam")
TASKS, BATCHES, BATCH, STREAM, CHANGED = 30, 10, 50, 5000, 72
ByClass = dict[str, np.ndarray]


def exposed(image: Image.Image, brightness: float) -> Image.Image:
    content = io.BytesIO()
    ImageEnhance.Brightness(image).enhance(brightness).save(content, "JPEG", quality=70)
    return Image.open(content).convert("RGB")


CHANGES = {
    "harmless": lambda image: exposed(ImageOps.mirror(image), 0.8),
    "dark": lambda image: exposed(image, 0.1),
    "very dark": lambda image: exposed(image, 0.03),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(max(image.size) / 100)),
    "very blurred": lambda image: image.filter(ImageFilter.GaussianBlur(max(image.size) / 40)),
}


def embed(images: Path, name: str) -> dict[str, ByClass]:
    """The vectors of the set as it is, and of each change. Only the first of its odd-numbered images are changed."""
    folders = class_folders(images / "office" if name in CAMERAS else images, name)
    folders = folders[::3][:12] if name == "grocery" else folders[:10]
    files, transform = {one.name: sorted(one.iterdir()) for one in folders}, ImageClassifier().transform
    vectors = {"ordinary": {label: transform(paths) for label, paths in files.items()}}
    for change, apply in CHANGES.items() if name not in CAMERAS[1:] else ():
        chosen = {label: paths[1::2][: CHANGED // len(files)] for label, paths in files.items()}
        vectors[change] = {
            label: transform([apply(Image.open(path).convert("RGB")) for path in paths])
            for label, paths in chosen.items()
        }
    return vectors


def fitted(examples: ByClass) -> Model:
    labels = [label for label, vectors in examples.items() for _ in vectors]
    return EmbeddingClassifier().fit(np.concatenate(list(examples.values())), labels)._fitted


def answered(model: Model, queries: ByClass) -> list[dict[str, Any]]:
    return [
        model.row(one) | {"truth": label} for label in model.classes for one in model.classify_vectors(queries[label])
    ]


def shares(rows: list[dict[str, Any]]) -> np.ndarray:
    """Right, and rejected."""
    return np.mean([(row["closest"] == row["truth"], row["status"] == "unknown") for row in rows], axis=0)


def drawn(rows: list[Any], count: int, random: np.random.Generator) -> list[Any]:
    """Every row is used before any is used again."""
    order = np.concatenate([random.permutation(len(rows)) for _ in range(count // len(rows) + 1)])
    return [rows[index] for index in order[:count]]


def alarms(check: RecentDrift, rows: list[dict[str, Any]]) -> int:
    raised = 0
    for row in rows:
        before = check.drifted
        check.add(row)
        raised += check.drifted and not before
    return raised


def trial(pools: dict[str, ByClass], random: np.random.Generator) -> Iterator[tuple[str, float]]:
    ordinary, examples, queries = pools["ordinary"], {}, {}
    classes = random.permutation(list(ordinary))[: random.choice([2, 3, 5, 10])].tolist()
    shots = random.choice([n for n in (4, 5, 10, 20) if 2 * n <= min(map(len, ordinary.values()))])
    for label in classes:
        changed = np.arange(len(ordinary[label]))[1::2][: len(pools.get("dark", {}).get(label, ()))]
        chosen = random.choice(np.setdiff1d(np.arange(len(ordinary[label])), changed), shots, replace=False)
        examples[label], queries[label] = ordinary[label][chosen], np.delete(ordinary[label], chosen, axis=0)
    model = fitted(examples)
    usual = answered(model, queries)
    right, rejected = shares(usual)
    for label in random.choice(classes, BATCHES):
        own, rest = ([row for row in usual if (row["truth"] == label) == same] for same in (True, False))
        yield "ordinary", check_drift(model, drawn(usual, BATCH, random)).drifted
        yield "lopsided", check_drift(model, drawn(own, 40, random) + drawn(rest, 10, random)).drifted
        yield "one class", check_drift(model, drawn(own, BATCH, random)).drifted
    stream = [usual[index] for index in random.integers(len(usual), size=STREAM)]
    raised = alarms(RecentDrift(model), stream)
    yield from {"stream: an alarm": raised > 0, "stream: several": raised > 1}.items()
    for change in sorted(pools.keys() - {"ordinary"}):
        rows = answered(model, pools[change])
        now_right, now_rejected = shares(rows)
        harms = now_right <= right - 0.15 or now_rejected >= 3 * max(rejected, model.rule.false_reject_rate)
        for _ in range(BATCHES if harms or change == "harmless" else 0):
            yield "harmful" if harms else "harmless", check_drift(model, drawn(rows, BATCH, random)).drifted
        if harms:
            kind = "stream: wrong answers seen" if now_right <= right - 0.15 else "stream: only rejections seen"
            yield kind, alarms(RecentDrift(model), stream[:100] + drawn(rows, 100, random)) > 0
        if harms and change in CAMERAS:
            yield from {"rejected": now_rejected, "mended": mended(model, examples, pools[change], random)}.items()


def mended(model: Model, examples: ByClass, camera: ByClass, random: np.random.Generator) -> float:
    more, queries = {}, {}
    for label in examples:
        rejected = np.array([one.status == "unknown" for one in model.classify_vectors(camera[label])])
        chosen = random.choice(np.flatnonzero(rejected) if rejected.any() else len(rejected))
        more[label], queries[label] = (
            np.vstack([examples[label], camera[label][chosen]]),
            np.delete(camera[label], chosen, 0),
        )
    return shares(answered(fitted(more), queries))[1]


def main(images: Path, names: list[str]) -> Iterator[dict[str, Any]]:
    sets = {name: embed(images, name) for name in names}
    for name, pools in sets.items():
        others = [camera for camera in CAMERAS if name in CAMERAS and camera in sets and camera != name]
        pools, found = pools | {camera: sets[camera]["ordinary"] for camera in others}, defaultdict(list)
        for seed in range(TASKS):
            for kind, value in trial(pools, np.random.default_rng([seed, 1])):
                found[kind].append(value)
        for kind, values in sorted(found.items()):
            yield {"set": name, "kind": kind, "trials": len(values), "percent": float(np.mean(values))}


if __name__ == "__main__":
    print_rows(main(Path(sys.argv[1]), sys.argv[2:] or ["coffee", "grocery", *CAMERAS]))
