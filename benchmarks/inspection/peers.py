"""Inspection beside anomalib's PatchCore and AnomalyDINO: python -m benchmarks.inspection.peers IMAGES [--speed]

It needs an environment with both anomalib and Handful. The peers run at their defaults, and learn from the 20 good
images. Queries are those of 240 fixed images that share no part with the examples. `--speed` times files to scores
instead, with nothing cached, on an idle machine.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
import typer
from anomalib.models import AnomalyDINO, Patchcore
from PIL import Image
from sklearn.metrics import roc_auc_score
from torchvision.transforms.functional import to_tensor

from benchmarks.inspection.promises import fitted
from benchmarks.inspection.splits import GOOD, Split, draw_split
from benchmarks.output import interval, print_rows

QUERIES, TIMED, BATCH = 240, 64, 8
Scorer = Callable[[list[Path]], np.ndarray]


class Peer:
    """One of anomalib's models. Unless it is timed, it extracts each image's features only once for all draws."""

    def __init__(self, kind: type, timed: bool) -> None:
        self.model, self.prepare = kind().model.requires_grad_(False), kind.configure_pre_processor().transform
        self.batch, self.file = BATCH if timed else 1, Path()
        if not timed:
            extractor = self.model.feature_extractor if kind is Patchcore else self.model.feature_encoder
            extract = extractor.forward
            remembered = cache(lambda file: extract(self.pixels([file])))
            extractor.forward = lambda _: remembered(self.file)

    def pixels(self, files: list[Path]) -> torch.Tensor:
        return torch.stack([self.prepare(to_tensor(Image.open(file).convert("RGB"))) for file in files])

    def run(self, files: list[Path]) -> list:
        outputs = []
        for start in range(0, len(files), self.batch):
            self.file = files[start]
            outputs.append(self.model(self.pixels(files[start : start + self.batch])))
        return outputs

    def fitted(self, good: list[Path]) -> Scorer:
        self.model.eval().training = True  # which only makes it store the features
        self.run(good)
        self.model.fit() if hasattr(self.model, "fit") else self.model.subsample_embedding(0.1)
        self.model.eval()
        return lambda files: torch.cat([output.pred_score.flatten() for output in self.run(files)]).numpy()


def ours(good: list[Path], defective: list[Path]) -> Scorer:
    model = fitted(good, defective, stated_groups=False)
    return lambda files: np.array([answer.defect_score for answer in model.classify(files)])


def contestants(timed: bool) -> dict[str, Callable[[Split], Scorer]]:
    patchcore, dino = Peer(Patchcore, timed), Peer(AnomalyDINO, timed)
    return {
        "Handful, good only": lambda split: ours(split.good, []),
        "Handful, taught": lambda split: ours(split.good, split.defective),
        "PatchCore": lambda split: patchcore.fitted(split.good),
        "AnomalyDINO": lambda split: dino.fitted(split.good),
    }


def images_a_second(scorer: Scorer, files: list[Path]) -> str:
    scorer(files[TIMED : TIMED + BATCH])
    with tempfile.TemporaryDirectory() as empty:
        usual = os.environ.copy()
        os.environ["HANDFUL_CACHE"], started = empty, time.perf_counter()
        scorer(files[:TIMED])
        seconds = time.perf_counter() - started
        os.environ.pop("HANDFUL_CACHE")
        os.environ.update(usual)
    return f"{TIMED / seconds:.1f}"


def main(images: Path, draws: int = 10, speed: bool = False) -> None:
    files = np.random.default_rng(0).permutation(sorted((images / "tiles").glob("*/*"))).tolist()
    methods = contestants(timed=speed)
    if speed:
        split = draw_split(images / "tiles", 0)
        return print_rows(
            {"method": name, "images_a_second": images_a_second(fit(split), files)} for name, fit in methods.items()
        )
    aurocs: dict[str, list[float]] = {name: [] for name in methods}
    for seed in range(draws):
        split = draw_split(images / "tiles", seed)
        queries = sorted(set(split.queries) & set(files[:QUERIES]))
        for name, fit in methods.items():
            aurocs[name].append(roc_auc_score([file.parent.name != GOOD for file in queries], fit(split)(queries)))
    print_rows({"method": name, "auroc": np.mean(all_), "interval": interval(all_)} for name, all_ in aurocs.items())


if __name__ == "__main__":
    typer.run(main)
