"""Reads a data set from a folder or an archive, in any of the layouts in which researchers hold one.

Some layouts have one file an image, and others pack many into a file. Each reader yields nothing from a folder that is
not in its layout, so `read_layout` tries them in turn.
"""

import csv
import json
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handful.errors import HandfulError, InputError
from handful.images import ImageInput
from handful.research.data.catalogue import CLASS_LISTS, PARTS
from handful.research.data.pickles import as_text, load_arrays
from handful.sources import find_images
from handful.sources.walking import is_folder, visible_entries

SPLIT_NAMES = {
    "train": ("train", "base", "meta-train", "meta_train"),
    "val": ("val", "valid", "validation", "meta-val", "meta_val"),
    "test": ("test", "novel", "meta-test", "meta_test"),
}


class Item(NamedTuple):
    """One image of a layout.

    Attributes:
        split: None where the layout does not say.
        label: The class's name, or its number where the layout has no names.
        box: The object's left, top, right and bottom.
        splits_share_classes: Whether the layout divides each class's images among its splits, as ordinary
            classification does. Such splits say nothing of the few-shot split.
    """

    split: str | None
    label: str | int
    image: ImageInput
    box: tuple[float, float, float, float] | None = None
    splits_share_classes: bool = False


def _split_of(name: str) -> str | None:
    name = name.lower().removesuffix("_images")
    return next((split for split, names in SPLIT_NAMES.items() if name in names), None)


def _folders(root: Path) -> list[Path]:
    return [path for path in visible_entries(root) if is_folder(path)]


def _lists(root: Path, suffix: str) -> list[tuple[str, Path]]:
    """The files named after a split, from the first of the usual places that has any."""
    for place in (root, root / "split", root / "splits", root / "splits" / "bertinetto"):
        if found := [(split, file) for file in sorted(place.glob(f"*{suffix}")) if (split := _split_of(file.stem))]:
            return found
    return []


def class_folders(root: Path, split: str | None = None) -> Iterator[Item]:
    """`<class>/<image>`."""
    for folder in _folders(root):
        yield from (Item(split, folder.name, path) for path in find_images([folder]))


def split_folders(root: Path) -> Iterator[Item]:
    """`<split>/<class>/<image>`, or `<split>_images/<class>/<image>`. A class named "train" holds no folders."""
    folders = [folder for folder in _folders(root) if _split_of(folder.name)]
    class_sets = {frozenset(path.name for path in _folders(folder)) for folder in folders}
    shared = len(folders) > 1 and len(class_sets) == 1
    for folder in folders:
        for item in class_folders(folder, _split_of(folder.name)):
            yield item._replace(splits_share_classes=shared)


def json_lists(root: Path) -> Iterator[Item]:
    """`base.json`, `val.json` and `novel.json` of Chen et al. (2019)."""
    for split, file in _lists(root, ".json"):
        listed = json.loads(file.read_bytes())
        numbers, names = sorted(set(listed["image_labels"])), listed["label_names"]
        name_of = dict(enumerate(names) if numbers[-1] < len(names) else zip(numbers, names, strict=True))
        for path, number in zip(listed["image_names"], listed["image_labels"], strict=True):
            yield Item(split, name_of[number], root / path)


def csv_lists(root: Path) -> Iterator[Item]:
    """Flat `images/` with `<split>.csv`: a header, then a file name and a class on each row."""
    for split, file in _lists(root, ".csv") if (root / "images").is_dir() else []:
        for row in list(csv.reader(file.read_text(encoding="utf-8-sig").splitlines()))[1:]:
            if any(row):
                yield Item(split, row[1].strip(), root / "images" / row[0].strip())


def class_lists(root: Path) -> Iterator[Item]:
    """`data/<class>/<image>` with `<split>.txt`, one class a line."""
    for split, file in _lists(root, ".txt") if (root / "data").is_dir() else []:
        for name in filter(None, map(str.strip, file.read_text(encoding="utf-8-sig").splitlines())):
            yield from (Item(split, name, path) for path in find_images([root / "data" / name]))


def cub_archive(root: Path) -> Iterator[Item]:
    """`CUB_200_2011` as it is published."""
    if not ((root / "images.txt").is_file() and (root / "bounding_boxes.txt").is_file()):
        return
    paths, boxes = (
        dict(line.split(maxsplit=1) for line in (root / name).read_text().splitlines() if line.strip())
        for name in ("images.txt", "bounding_boxes.txt")
    )
    for number, path in paths.items():
        left, top, width, height = map(float, boxes[number].split())
        yield Item(None, Path(path).parent.name, root / "images" / path, (left, top, left + width, top + height))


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


LAYOUTS = (
    meta_dataset_records,
    cifar_python,
    cifar_binary,
    cifar_split_pickles,
    mini_imagenet_caches,
    mini_imagenet_phases,
    tiered_imagenet_arrays,
    cub_archive,
    json_lists,
    csv_lists,
    class_lists,
    split_folders,
)


def read_layout(source: Path) -> Iterator[Item]:
    """The images of a folder, of the one folder that it wraps, or of a tar or zip archive of either."""
    if not source.exists():
        raise InputError(f"{source} does not exist: give the folder or the archive that holds the data set.")
    try:
        if source.is_dir():
            yield from _read_folder(source)
            return
        with tempfile.TemporaryDirectory() as unpacked:
            _unpack(source, unpacked)
            yield from _read_folder(Path(unpacked))
    except HandfulError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source} is damaged, or not in the layout that it resembles ({type(error).__name__}: {error}): "
            "compare it with those in docs/research.md."
        ) from error


def _unpack(archive: Path, folder: str) -> None:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
    elif tarfile.is_tarfile(archive):
        _unpack_tar(archive, Path(folder).resolve())
    else:
        raise InputError(f"{archive} is neither a tar nor a zip archive: give the folder that holds it.")


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Only the files' contents, so no link, device or permission. Python 3.11.2 lacks `extractall`'s filter."""
    with tarfile.open(archive) as tarred:
        for member in tarred:
            file = (folder / member.name.lstrip("/")).resolve()
            if not file.is_relative_to(folder):
                raise InputError(f"{archive} would write {member.name} outside its folder: use another copy.")
            if content := tarred.extractfile(member):
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as stream:
                    shutil.copyfileobj(content, stream)


def _read_folder(root: Path) -> Iterator[Item]:
    for layout in LAYOUTS:
        items = layout(root)
        if first := next(items, None):
            yield first
            yield from items
            return
    folders = [path for path in visible_entries(root) if is_folder(path)]
    wrapped = _read_folder(folders[0]) if len(folders) == 1 else iter(())
    if first := next(wrapped, None):
        yield first
        yield from wrapped
    else:
        yield from class_folders(root)
