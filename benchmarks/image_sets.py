"""The public image sets on which the benchmarks measure, as vectors by class."""

from pathlib import Path

import numpy as np

from handful import ImageClassifier

SETS = ("clothing", "cub20", "neu_steel", "coffee", "grocery")
STAGE_SETS = ("clothing", "cub20", "neu_steel", "tomato", "mini_imagenet_test")  # `adaptive` was tuned on none of them.


def class_folders(images: Path, name: str) -> list[Path]:
    """`coffee` is half of `leaves`, and `grocery` is every second class, from the second. Others are whole sets."""
    if name in ("coffee", "tomato"):
        return sorted((images / "leaves").glob(f"{name}_*"))
    folders = sorted(folder for folder in (images / name).iterdir() if folder.is_dir())
    return folders[1::2] if name == "grocery" else folders


def embed_set(images: Path, name: str, encoder: str) -> dict[str, np.ndarray]:
    """Each class's (images, dimensions) vectors, through the cache."""
    files = [file for folder in class_folders(images, name) for file in sorted(folder.iterdir())]
    vectors, labels = ImageClassifier(encoder=encoder).transform(files), np.array([file.parent.name for file in files])
    return {label: vectors[labels == label] for label in dict.fromkeys(labels.tolist())}


def stacked(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One array of vectors, and the number of the part that each came from."""
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
