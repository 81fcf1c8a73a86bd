"""Examples and queries from the magnetic tiles (Huang et al.), split by part. Files are named `<part>_<shot>`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

GOOD = "good"
GOOD_EXAMPLES = 20
DEFECTIVE_PARTS = 2  # of each kind


@dataclass(frozen=True)
class Split:
    """`planted` are two further defective images, to be passed off as good. No query shares a part with any."""

    good: list[Path]
    defective: list[Path]
    planted: list[Path]
    queries: list[Path]


def part_of(file: Path) -> str:
    return file.stem.split("_")[0]


def shots_by_part(folder: Path, random: np.random.Generator) -> list[list[Path]]:
    """The parts and their shots, both in random order."""
    shots = defaultdict(list)
    for file in random.permutation(sorted(folder.iterdir())):
        shots[part_of(file)].append(file)
    return [shots[part] for part in random.permutation(sorted(shots))]


def draw_split(tiles: Path, seed: int, all_shots: bool = False) -> Split:
    """The good examples show 20 parts once each or, with `all_shots`, about four parts from every side."""
    random = np.random.default_rng(seed)
    classes = {folder.name: shots_by_part(folder, random) for folder in sorted(tiles.iterdir())}
    kinds = [parts for name, parts in classes.items() if name != GOOD]
    good = [file for shots in classes[GOOD] for file in (shots if all_shots else shots[:1])][:GOOD_EXAMPLES]
    defective = [file for parts in kinds for shots in parts[:DEFECTIVE_PARTS] for file in shots]
    planted = [kinds[kind][DEFECTIVE_PARTS][0] for kind in random.permutation(len(kinds))[:2]]
    seen = set(map(part_of, good + defective + planted))
    return Split(good, defective, planted, [file for file in sorted(tiles.glob("*/*")) if part_of(file) not in seen])
