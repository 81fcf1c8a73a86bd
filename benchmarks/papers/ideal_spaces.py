"""How alike IDEAL's two spaces are, on test images: python -m benchmarks.papers.ideal_spaces RUN... > FILE.csv

The cosine compares an image's two vectors, and is high only if both backbones also order their channels alike. The
correlation compares what the spaces say of each pair of images, and so also shows a likeness in another order.
"""

import csv
import sys
from pathlib import Path

import torch
from torch.nn.functional import normalize

from handful.research.data import open_dataset
from handful.research.features import embed
from handful.research.runs import load_run

IMAGES_PER_CLASS = 50


def likeness(features: torch.Tensor) -> tuple[float, float]:
    """The mean cosine, and the correlation of the pairs' cosines, from (images, 2, width)."""
    first, second = normalize(features, dim=-1).unbind(1)
    rows, columns = torch.triu_indices(len(features), len(features), 1)
    pairs = torch.stack([(space @ space.T)[rows, columns] for space in (first, second)])
    return float((first * second).sum(1).mean()), float(torch.corrcoef(pairs)[0, 1])


if __name__ == "__main__":
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["data", "contrastive_space_from", "meta_space_from", "cosine", "correlation_over_pairs"])
    for run in (load_run(Path(folder)) for folder in sys.argv[1:]):
        dataset, start = open_dataset(run.recipe.data), run.recipe.start
        figures = likeness(embed(run.method, dataset.split("test").limited(IMAGES_PER_CLASS)))
        sources = start["encoder.contrastive"], start["encoder.meta"]
        writer.writerow([dataset.title, *sources, *(f"{figure:.2f}" for figure in figures)])
