"""Layouts with many images a file. Each reader yields nothing from a folder that is not in its layout."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handful.research.data.catalogue import CLASS_LISTS, PARTS
from handful.research.data.file_layouts import Item
from handful.research.data.pickles import as_text, load_arrays

CIFAR_NAMES = sorted(name for part in PARTS for name in CLASS_LISTS["cifar_fs"][part])
MINI_PHASES = {"train_phase_train": "train", "val": "val", "test": "test", "train_phase_test": "held_out"}


def _planar(rows: np.ndarray, labels: Iterable[int]) -> Iterator[Item]:
    for planes, label in zip(rows.reshape(-1, 3, 32, 32), labels, strict=True):
        yield Item(None, CIFAR_NAMES[label], planes.transpose(1, 2, 0))


def cifar_python(root: Path) -> Iterator[Item]:
    """`cifar-100-python`: the pickles `train` and `test`, which are merged."""
    if all((root / name).is_file() for name in ("train", "test", "meta")):
        for content in map(load_arrays, (root / "train", root / "test")):
            yield from _planar(content["data"], content["fine_labels"])


def cifar_binary(root: Path) -> Iterator[Item]:
    """`cifar-100-binary`: for each image a coarse label, a fine label and three planes."""
    if all((root / name).is_file() for name in ("train.bin", "test.bin")):
        for name in ("train.bin", "test.bin"):
            rows = np.fromfile(root / name, np.uint8).reshape(-1, 3074)
            yield from _planar(rows[:, 2:], rows[:, 1])


def cifar_split_pickles(root: Path) -> Iterator[Item]:
    """`CIFAR_FS_<split>.pickle` or `FC100_<split>.pickle`. Labels get names if they are that split's CIFAR-100 ids."""
    for prefix in ("CIFAR_FS", "FC100"):
        for split in PARTS:
            if (file := root / f"{prefix}_{split}.pickle").is_file():
                content = load_arrays(file)
                official = {CIFAR_NAMES.index(name): name for name in CLASS_LISTS[prefix.lower()][split]}
                names = official if set(content["labels"]) == set(official) else {}
                yield from _labelled(split, content["data"], content["labels"], names)


def mini_imagenet_caches(root: Path) -> Iterator[Item]:
    """`mini-imagenet-cache-<split>.pkl`."""
    for split, name in (("train", "train"), ("val", "val"), ("val", "validation"), ("test", "test")):
        if (file := root / f"mini-imagenet-cache-{name}.pkl").is_file():
            content = load_arrays(file)
            for label, rows in content["class_dict"].items():
                yield from (Item(split, as_text(label), content["image_data"][row]) for row in rows)


def mini_imagenet_phases(root: Path) -> Iterator[Item]:
    """`miniImageNet_category_split_<phase>.pickle`; `train_phase_test` gives the held-out base images."""
    for phase, split in MINI_PHASES.items():
        if (file := root / f"miniImageNet_category_split_{phase}.pickle").is_file():
            content = load_arrays(file)
            names = {number: as_text(name) for name, number in content.get("catname2label", {}).items()}
            yield from _labelled(split, content["data"], content["labels"], names)


def tiered_imagenet_arrays(root: Path) -> Iterator[Item]:
    """`<split>_labels.pkl` with `<split>_images.npz` or `<split>_images_png.pkl`."""
    for split in PARTS:
        if (file := root / f"{split}_labels.pkl").is_file():
            content = load_arrays(file)
            if (arrays := root / f"{split}_images.npz").is_file():
                images = np.load(arrays)["images"]
            else:
                images = map(bytes, load_arrays(root / f"{split}_images_png.pkl"))
            yield from _labelled(split, images, content["labels" if "labels" in content else "label_specific"], {})


def meta_dataset_records(root: Path) -> Iterator[Item]:
    """One source of Meta-Dataset: `dataset_spec.json` and `<class id>.tfrecords`; ids run through the splits."""
    if not (root / "dataset_spec.json").is_file():
        return
    from tfrecord.reader import tfrecord_loader

    spec = json.loads((root / "dataset_spec.json").read_bytes())
    sizes = spec.get("classes_per_split") or {  # ImageNet's splits are graphs, whose leaves are the classes
        name: sum(not node["children_ids"] for node in graph) for name, graph in spec["split_subgraphs"].items()
    }
    splits = [split for split, name in zip(PARTS, ("TRAIN", "VALID", "TEST"), strict=True) for _ in range(sizes[name])]
    for number, split in enumerate(splits):
        for record in tfrecord_loader(str(root / f"{number}.tfrecords"), None, {"image": "byte"}):
            yield Item(split, spec["class_names"][str(number)], bytes(record["image"]))


def _labelled(split: str, images: Iterable[Any], labels: Iterable[int], names: dict[int, str]) -> Iterator[Item]:
    for image, label in zip(images, labels, strict=True):
        yield Item(split, names.get(int(label), int(label)), image)
