"""Embeds the test images that the head's benchmarks need: python -m benchmarks.head.embed IMAGES OUT

IMAGES holds `cifar100/<class>/`, `grocery/<class>/` and `cifar100n.csv` (`path,label`, with CIFAR-100N's labels).
"""

import csv
from pathlib import Path

import numpy as np
import typer

from handful.research.data.catalogue import CLASS_LISTS
from tools.head_training.embedding import Job, classes_by_role, embed_classes, embed_files

LABELLED = 30  # images that people gave each label
QUERIES = 10  # other images of each class


def embed_human_labels(images: Path, classes: list[str], target: Path) -> None:
    """`X`, the true class `y`, and the `label` that a person gave, which is empty for the queries."""
    with (images / "cifar100n.csv").open(newline="") as file:
        rows = np.random.default_rng(0).permutation([(row["path"], row["label"]) for row in csv.DictReader(file)])
    chosen = [(images / path, name) for name in classes for path in rows[rows[:, 1] == name, 0][:LABELLED]]
    chosen += [(path, "") for name in classes for path in sorted((images / "cifar100" / name).iterdir())[-QUERIES:]]
    paths, labels = zip(*chosen, strict=True)
    vectors = embed_files(paths, Job("cifar100", "dinov2", 112, LABELLED))[0]
    np.savez(target, X=vectors, y=[path.parent.name for path in paths], label=labels)


def main(images: Path, out: Path) -> None:
    cifar = CLASS_LISTS["cifar_fs"]["test"]
    grocery = classes_by_role("grocery", [path.name for path in (images / "grocery").iterdir()])["validate"]
    for prefix, job, classes in (
        ("", Job("cifar100", "resnet50", 64, 26), cifar),
        ("", Job("grocery", "resnet50", 64, 24), grocery),
        ("large-", Job("cifar100", "resnet50", 64, 220), cifar[::2]),
        ("large-", Job("cifar100", "dinov2", 70, 220), cifar[::2]),
    ):
        embed_classes(job, images / job.images_set, classes, out / f"{prefix}{job.name}.npz")
    embed_human_labels(images, cifar, out / "cifar100n.npz")


if __name__ == "__main__":
    typer.run(main)
