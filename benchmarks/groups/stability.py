"""Do the groups hold still when a tenth of the photos are left out?

    python -m benchmarks.groups.stability SOURCE... [--draws 6]

A SOURCE is a folder of class folders, or of the images of one class. `changed` is the share of the remaining photos
whose group has gained or lost any other remaining photo, in percent: the mean of the draws, and the worst.
"""

import warnings
from pathlib import Path

import numpy as np
import typer

from benchmarks.output import print_rows
from handful import ImageClassifier
from handful.groups import find_groups
from handful.model.groups import signature_matrix
from handful.sources import find_images


def measure(source: Path, draws: int) -> dict[str, object]:
    files = list(find_images([source]))
    with warnings.catch_warnings(action="ignore"):
        table = ImageClassifier(head="prototype").fit(files, [file.parent.name for file in files])._model.examples
    evidence = table.embeddings, table.labels, signature_matrix(table)
    whole, changed = find_groups(*evidence).group, []
    for seed in range(draws):
        kept = np.sort(np.random.default_rng(seed).permutation(len(files))[round(len(files) / 10) :])
        before, after = whole[kept], find_groups(*(part[kept] for part in evidence)).group
        changed.append(((before[:, None] == before) != (after[:, None] == after)).any(1).mean())
    counts = {"photos": len(files), "groups": len(set(whole)), "largest": np.bincount(whole).max()}
    return {"set": "/".join(source.parts[-2:]), **counts, "changed": np.mean(changed), "worst": max(changed)}


def main(sources: list[Path], draws: int = 6) -> None:
    print_rows(measure(source, draws) for source in sources)


if __name__ == "__main__":
    typer.run(main)
