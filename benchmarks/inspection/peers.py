"""Inspection beside anomalib's PatchCore and AnomalyDINO: python -m benchmarks.inspection.peers PRODUCT... [--draws 5]

It needs an environment with both anomalib and Handful. All run at their defaults, and learn from the same 16 good
parts. The speed is from files to scores, with nothing cached and torch on one thread, in images a second of CPU time.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import typer
from anomalib.models import AnomalyDINO, Patchcore
from PIL import Image
from sklearn.metrics import roc_auc_score
from torchvision.transforms.functional import to_tensor

from benchmarks.inspection.promises import fitted
from benchmarks.inspection.splits import GOOD, draw_split
from benchmarks.output import print_rows

TIMED, BATCH = 16, 8
Scorer = Callable[[list[Path]], np.ndarray]


class Peer:
    """One of anomalib's models. Unless it is being timed, it extracts each image's features once for all draws."""

    def __init__(self, kind: type) -> None:
        self.model, self.prepare = kind().model.requires_grad_(False), kind.configure_pre_processor().transform
        self.is_timed, self.file = False, Path()
        extractor = self.model.feature_extractor if kind is Patchcore else self.model.feature_encoder
        extract = extractor.forward
        self.remembered = cache(lambda file: extract(self.pixels([file])))
        extractor.forward = lambda pixels: extract(pixels) if self.is_timed else self.remembered(self.file)

    def pixels(self, files: list[Path]) -> torch.Tensor:
        return torch.stack([self.prepare(to_tensor(Image.open(file).convert("RGB"))) for file in files])

    def run(self, files: list[Path]) -> list:
        outputs, batch = [], BATCH if self.is_timed else 1
        for start in range(0, len(files), batch):
            self.file = files[start]
            outputs.append(self.model(self.pixels(files[start : start + batch])))
        return outputs

    def fitted(self, good: list[Path]) -> Scorer:
        self.model.eval().training = True  # which only makes it store the features
        self.run(good)
        self.model.fit() if hasattr(self.model, "fit") else self.model.subsample_embedding(0.1)
        self.model.eval()
        return lambda files: torch.cat([output.pred_score.flatten() for output in self.run(files)]).numpy()


def ours(good: list[Path]) -> Scorer:
    model = fitted(good, [])
    return lambda files: np.array([answer.defect_score for answer in model.classify(files)])


def images_a_second(scorer: Scorer, files: list[Path]) -> str:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, HANDFUL_CACHE=empty):
        started = time.process_time()
        scorer(files)
        return f"{len(files) / (time.process_time() - started):.1f}"


def compare(product: Path, peers: dict[str, Peer], draws: int, most_queries: int) -> Iterator[dict[str, object]]:
    splits = [draw_split(product, seed, most_queries=most_queries) for seed in range(draws)]
    for name, peer in ({"Handful": None} | peers).items():
        aurocs = []
        for split in splits:
            scorer = peer.fitted(split.good) if peer else ours(split.good)
            aurocs.append(roc_auc_score([file.parent.name != GOOD for file in split.queries], scorer(split.queries)))
        with mock.patch.object(peer, "is_timed", True) if peer else nullcontext():
            speed = images_a_second(scorer, split.queries[:TIMED])
        if peer:
            peer.remembered.cache_clear()
        yield {"product": product.name, "method": name, "auroc": np.mean(aurocs), "images_a_second": speed}


def main(products: list[Path], draws: int = 5, most_queries: int = 200) -> None:
    torch.set_num_threads(1)
    peers = {"AnomalyDINO": Peer(AnomalyDINO), "PatchCore": Peer(Patchcore)}
    print_rows(row for product in products for row in compare(product, peers, draws, most_queries))


if __name__ == "__main__":
    typer.run(main)
