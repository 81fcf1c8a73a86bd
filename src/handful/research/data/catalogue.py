"""The benchmarks' data sets: what a copy must hold to count as one of them, and where one can be downloaded."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from handful.errors import InputError
from handful.files import cache_folder, replacing
from handful.progress import Progress, silent
from handful.registry import Registry
from handful.research.data.prepared import Counts


@dataclass(frozen=True)
class Download:
    address: str
    sha256: str

    def fetch(self, progress: Progress = silent) -> Path:
        file = cache_folder() / "downloads" / self.address.rsplit("/", 1)[-1]
        if file.is_file() and self._is_whole(file):
            return file
        cure = "try again, or download it yourself and give its path"
        with replacing(file) as partial:
            try:
                with urlopen(self.address, timeout=60) as response, partial.open("wb") as stream:
                    total = response.length
                    while chunk := response.read(2**20):
                        stream.write(chunk)
                        progress(f"Downloading {file.name}", stream.tell(), total)
            except (OSError, HTTPException) as error:
                raise InputError(f"{self.address} could not be downloaded ({error}): {cure}.") from None
            if not self._is_whole(partial):
                raise InputError(f"What came from {self.address} has the wrong checksum: {cure}.")
        return file

    def _is_whole(self, file: Path) -> bool:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == self.sha256


CIFAR_100 = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
    "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
)


PARTS = ("train", "val", "test")
DEFAULT_SIZE = 96
CLASS_LISTS = json.loads(Path(__file__).with_name("class_lists.json").read_bytes())


@dataclass(frozen=True)
class DatasetSpec:
    """Other packages add theirs through the entry-point group `handful.datasets`.

    Attributes:
        title: The name in the papers' tables.
        classes: The official classes of each split; or, in `class_counts`, only how many there are.
        size: The largest side at which it is stored by default.
        boxes: Whether CUB's images are cropped to their bounding boxes.
        foreign: The data set whose test classes are its out-of-domain noise.
    """

    title: str
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    class_counts: tuple[int, int, int] | None = None
    images_per_class: int | None = None
    images: int | None = None
    size: int = DEFAULT_SIZE
    boxes: bool = False
    foreign: str | None = None
    download: Download | None = None

    def shortfall(self, counts: Counts) -> str | None:
        """The first way in which a copy differs from the official set, if it does."""
        expected = self.class_counts or [len(self.classes[part]) for part in self.classes]
        for part, number in zip(PARTS, expected, strict=False):
            found = counts.get(part, {})
            if len(found) != number:
                missing = [name for name in self.classes.get(part, []) if name not in found]
                return f"{len(found)} {part} classes, not {number}" + (f" ({missing[0]} is missing)" if missing else "")
        sizes = {name: count for part in PARTS for name, count in counts.get(part, {}).items()}
        for name, count in sizes.items():
            if self.images_per_class not in (None, count):
                return f"{count} images of {name}, not {self.images_per_class}"
        if self.images not in (None, sum(sizes.values())):
            return f"{sum(sizes.values()):,} images, not {self.images:,}"
        return None


def _lists(name: str) -> dict[str, list[str]]:
    return {part: CLASS_LISTS[name][part] for part in PARTS}


CIFAR_FS, FC100 = (
    DatasetSpec(title, _lists(name), images_per_class=600, size=32, foreign="mini_imagenet", download=CIFAR_100)
    for name, title in (("cifar_fs", "CIFAR-FS"), ("fc100", "FC100"))
)
MINI_IMAGENET = DatasetSpec("miniImageNet", _lists("mini_imagenet"), images_per_class=600, foreign="cifar_fs")
TIERED_IMAGENET = DatasetSpec("tieredImageNet", _lists("tiered_imagenet"), images=779_165, foreign="cifar_fs")
CUB = DatasetSpec("CUB", _lists("cub"), images=11_788)
CUB_FEAT = DatasetSpec("CUB-FEAT", _lists("cub_feat"), images=11_788, boxes=True)
MD_CUB = DatasetSpec("MD-CUB", _lists("cub_meta_dataset"))
MD_IMAGENET = DatasetSpec("MD-ImageNet", class_counts=(712, 158, 130))

DATASETS: Registry[DatasetSpec] = Registry(
    "data set",
    "handful.datasets",
    {
        name: f"{__name__}:{name.upper()}"
        for name in (
            "cifar_fs",
            "fc100",
            "mini_imagenet",
            "tiered_imagenet",
            "cub",
            "cub_feat",
            "md_cub",
            "md_imagenet",
        )
    },
)
