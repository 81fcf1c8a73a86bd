"""Examples and queries of a product, drawn from a seed. No query shares a part with any example.

A product's folder is laid out as in MVTec AD, with `train/good/` and `test/<class>/`. The magnetic tiles of Huang
et al. have only `<class>/`, and their files are named `<part>_<shot>`.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

GOOD = "good"
DEFECTIVE_PARTS = 10  # in all, in equal shares of the kinds
PLANTED = 2


@dataclass(frozen=True)
class Split:
    """A product's files.

    Attributes:
        defective: Examples of defects.
        planted: Further defective images, to be passed off as good.
        queries: They include both of those; `unseen` leaves out the ones that a model was given.
    """

    good: list[Path]
    defective: list[Path]
    planted: list[Path]
    queries: list[Path]

    def unseen(self, examples: list[Path]) -> list[Path]:
        seen = set(map(part_of, examples))
        return [file for file in self.queries if part_of(file) not in seen]


def part_of(file: Path) -> str:
    return file.stem.split("_")[0] if file.stem.startswith("part") else str(file)


def shots_by_part(folder: Path, random: np.random.Generator) -> list[list[Path]]:
    """The parts and their shots, both in random order."""
    shots = defaultdict(list)
    for file in random.permutation(sorted(folder.iterdir())):
        shots[part_of(file)].append(file)
    return [shots[part] for part in random.permutation(sorted(shots))]


def draw_split(product: Path, seed: int, good_parts: int = 16, most_queries: int | None = None) -> Split:
    """The good examples show different parts. With `most_queries`, all draws share one sample of the test images."""
    random = np.random.default_rng(seed)
    train, test = (product / name if (product / name).is_dir() else product for name in ("train", "test"))
    good = [shots[0] for shots in shots_by_part(train / GOOD, random)][:good_parts]
    kinds = [shots_by_part(folder, random) for folder in sorted(test.iterdir()) if folder.name != GOOD]
    each = DEFECTIVE_PARTS // len(kinds)
    defective = [file for parts in kinds for shots in parts[:each] for file in shots]
    order = random.permutation(len(kinds))
    planted = [kinds[order[number % len(kinds)]][each + number][0] for number in range(PLANTED)]
    queries = sorted(np.random.default_rng(0).permutation(sorted(test.glob("*/*")))[:most_queries])
    seen = set(map(part_of, good))
    return Split(good, defective, planted, [file for file in queries if part_of(file) not in seen])
