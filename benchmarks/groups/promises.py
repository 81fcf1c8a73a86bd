"""Does a model keep its promises when its examples hold several shots of each thing?

    python -m benchmarks.groups.promises IMAGES [--only NAME ...] [--draws 10]

IMAGES holds the sets as `<set>/<class>/<image>`. Each draw fits a model that is asked to reject 5% of known images,
and asks it about other things. Every file is given under a meaningless name, and none has metadata. A row is the mean
of the draws, in percent. `found` is the share of pairs of shots of one thing that were grouped, and `apart` the
number of groups as a share of the number of things.
"""

import argparse
import hashlib
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.groups.bursts import SHAKES, augmented, shot, turned
from handful import ImageClassifier

CLASSES, THINGS, SHOTS = 8, 5, 4  # in a draw; a class; a burst
POOL, QUERIES = 8, 12  # photos of a class from which the things are drawn, and others that are asked about
PHOTOS = 10  # a class, where nothing is simulated
WRONG = 0.1  # of the labels, in the sets without bursts, so that the audit has something to find


@dataclass(frozen=True)
class Photo:
    content: bytes
    label: str
    thing: str  # "" if it is not known


Draw = tuple[list[Photo], list[Photo]]
Copier = Callable[[Image.Image, np.random.Generator], list[Image.Image]]


def classes_of(folder: Path, random: np.random.Generator) -> list[list[Path]]:
    chosen = random.permutation(sorted(path for path in folder.iterdir() if path.is_dir()))[:CLASSES]
    return [sorted(path.iterdir()) for path in chosen]


def read(file: Path, thing: str) -> Photo:
    return Photo(file.read_bytes(), file.parent.name, thing)


def tiles(folder: Path, random: np.random.Generator) -> Draw:
    """Five parts a class with all their shots. Files are named `<part>_<shot>`."""
    examples, others = [], []
    for files in classes_of(folder, random):
        photos = [read(file, file.stem.split("_")[0]) for file in files]
        parts = random.permutation(sorted({photo.thing for photo in photos})).tolist()
        examples += [photo for photo in photos if photo.thing in parts[:THINGS]]
        others += [photo for photo in photos if photo.thing in parts[THINGS : 2 * THINGS]]
    seen = {photo.thing for photo in examples}
    return examples, [photo for photo in others if photo.thing not in seen]


def grocery(folder: Path, random: np.random.Generator) -> Draw:
    """Real repeated shots. Its authors' `train_` and `test_` files come from different visits."""
    examples, queries = [], []
    for files in classes_of(folder, random):
        if train := [file for file in files if file.name.startswith("train_")]:
            examples += [read(file, "") for file in random.permutation(train)[:PHOTOS]]
            queries += [read(file, "") for file in files if file not in train]
    return examples, queries


def distinct(folder: Path, random: np.random.Generator) -> Draw:
    examples, queries = [], []
    for files in classes_of(folder, random):
        photos = [read(file, str(file)) for file in random.permutation(files[: 3 * PHOTOS])]
        examples += photos[:PHOTOS]
        queries += photos[PHOTOS:]
    labels = [photo.label for photo in examples]
    for row in random.permutation(len(examples))[: int(WRONG * len(examples))]:
        label = random.choice([label for label in labels if label != labels[row]])
        examples[row] = Photo(examples[row].content, str(label), examples[row].thing)
    return examples, queries


@cache
def copies(file: Path, copier: Copier) -> list[Photo]:
    photos = []
    for image in copier(Image.open(file).convert("RGB"), np.random.default_rng(list(file.read_bytes()[-64:]))):
        image.save(saved := io.BytesIO(), "JPEG", quality=90)
        photos.append(Photo(saved.getvalue(), file.parent.name, str(file)))
    return photos


def simulated(copier: Copier, query_copier: Copier | None, folder: Path, random: np.random.Generator) -> Draw:
    examples, queries = [], []
    for files in classes_of(folder, random):
        examples += [photo for file in random.permutation(files[:POOL])[:THINGS] for photo in copies(file, copier)]
        for file in files[POOL : POOL + QUERIES]:
            queries += copies(file, query_copier) if query_copier else [read(file, str(file))]
    return examples, queries


def burst(shake: str, count: int) -> Copier:
    return lambda photo, random: [shot(photo, SHAKES[shake], random) for _ in range(count)]


PHOTO_SETS = ("leaves", "clothing", "cub20")
KINDS = {
    "shots": (tiles, ["tiles"], ["none", "true", "auto"]),
    "visits": (grocery, ["grocery"], ["none", "auto"]),
    "bursts": (partial(simulated, burst("usual", SHOTS), burst("usual", 1)), PHOTO_SETS, ["none", "auto"]),
    "harsh": (partial(simulated, burst("harsh", SHOTS), burst("harsh", 1)), ["clothing"], ["none", "auto"]),
    "augmented": (partial(simulated, lambda photo, _: augmented(photo), None), ["clothing"], ["none", "auto"]),
    "turned": (partial(simulated, turned, None), ["clothing"], ["none", "auto"]),
    "distinct": (distinct, [*PHOTO_SETS, "neu_steel"], ["none", "auto"]),
}


def written(photos: list[Photo], folder: Path) -> list[Path]:
    files = [folder / f"{hashlib.sha256(photo.content).hexdigest()[:16]}.jpg" for photo in photos]
    for file, photo in zip(files, photos, strict=True):
        file.write_bytes(photo.content)
    return files


def measure(examples: list[Photo], queries: list[Photo], groups: str, folder: Path) -> dict[str, float]:
    things = np.array([photo.thing for photo in examples])
    model = ImageClassifier(false_reject_rate=0.05)
    labels = [photo.label for photo in examples]
    with warnings.catch_warnings(action="ignore"):
        model.fit(written(examples, folder), labels, groups=things if groups == "true" else groups)
    files = written(queries, folder)
    answers = model.classes_[model.predict_proba(files).argmax(1)]
    accuracy, estimate = np.mean(answers == [photo.label for photo in queries]), model.estimate().accuracy
    group = model.audit_.group
    mates = np.triu(things[:, None] == things, 1) & (things != "")
    return {
        "rejected": model.is_unknown(files).mean(),
        "accuracy": accuracy,
        "estimate": estimate,
        "off by": abs(estimate - accuracy),
        "flagged": model.audit_.suspect.mean(),
        "found": (group[:, None] == group)[mates].mean() if mates.any() else np.nan,
        "apart": len(set(group)) / len(set(things)) if things[0] else np.nan,
        "unsure": bool(model._model.provenance.group_doubt),
    }


def rows(images: Path, kinds: list[str], draws: int, folder: Path) -> Iterator[dict[str, str]]:
    for kind in kinds:
        draw, names, choices = KINDS[kind]
        for name in names:
            tasks = [draw(images / name, np.random.default_rng(seed)) for seed in range(draws)]
            for groups in choices:
                results = [measure(*task, groups, folder) for task in tasks]
                means = {key: f"{100 * np.mean([result[key] for result in results]):.1f}" for key in results[0]}
                yield {"kind": kind, "set": name, "groups": groups} | means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for number, row in enumerate(rows(arguments.images, arguments.only, arguments.draws, Path(folder))):
            if not number:
                print(*row, sep=",")
            print(*row.values(), sep=",", flush=True)


if __name__ == "__main__":
    main()
