"""The benchmarks' data sets, and what a copy must hold to count as one of them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handful.registry import Registry
from handful.research.data.download import CIFAR_100, Download
from handful.research.data.prepared import Counts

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
