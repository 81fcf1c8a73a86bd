"""Whether weighing two spaces per task beats one, or both at equal weight.

python -m benchmarks.head.spaces WORK/validate
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.head.tasks import Task, draw_task
from benchmarks.output import interval, print_rows
from handful.heads import Examples
from handful.heads.calibrated import CalibratedHead
from tools.head_training.sources import read_spaces

PAIRS = {
    "DINOv2 CLS + mean patch": (("dinov2", 0), ("dinov2", 1)),
    "DINOv2 CLS + ResNet-18": (("dinov2", 0), ("resnet18", 0)),
    "DINOv2 CLS + noise": (("dinov2", 0), ("noise", 0)),
}
FIXED = {"first alone": (1.0, 0.0), "second alone": (0.0, 1.0), "equal": (0.5, 0.5)}


class FixedWeights(CalibratedHead):
    def __init__(self, spaces: tuple[int, ...], shares: tuple[float, ...]) -> None:
        super().__init__(spaces)
        self.shares = np.array(shares)

    def weigh_spaces(self, parts: list[np.ndarray], given: np.ndarray) -> np.ndarray:
        return self.shares


def read_space(folder: Path, images_set: str, encoder: str, number: int) -> np.ndarray:
    """(classes, images, dimensions). The encoder "noise" stands for one that is useless for the task."""
    if encoder == "noise":
        return np.random.default_rng(0).standard_normal((*read_space(folder, images_set, "dinov2", 0).shape[:2], 64))
    return read_spaces(folder / f"{images_set}-{encoder}.npz")[number]


def figures(head: CalibratedHead, task: Task) -> tuple[float, float]:
    chances, unknown = head.score(head.fit(Examples.plain(task.examples, task.labels)).state, task.queries)
    known = task.answers >= 0
    return np.mean(chances[known].argmax(1) == task.answers[known]), roc_auc_score(~known, unknown)


def measure(folder: Path, tasks: int) -> Iterator[dict[str, object]]:
    for images_set in ("cifar100", "grocery"):
        for pair, chosen in PAIRS.items():
            spaces = [read_space(folder, images_set, *choice) for choice in chosen]
            depth, widths = min(space.shape[1] for space in spaces), tuple(space.shape[2] for space in spaces)
            classes = list(np.concatenate([space[:, :depth] for space in spaces], axis=-1))
            random = np.random.default_rng(0)
            drawn = [draw_task(classes, None, ("clean", "wrong40")[n % 2], random) for n in range(tasks)]
            heads = {"learned": CalibratedHead(widths)} | {k: FixedWeights(widths, v) for k, v in FIXED.items()}
            seen = {name: np.array([figures(head, task) for task in drawn]) for name, head in heads.items()}
            for name, values in seen.items():
                row = {"set": images_set, "spaces": pair, "weights": name, "tasks": tasks}
                for column, figure in enumerate(("accuracy", "unknown_auroc")):
                    row[figure] = values[:, column].mean()
                    row[f"{figure}_interval"] = interval((values - seen["learned"])[:, column])
                yield row


def main(folder: Path, tasks: int = 150) -> None:
    print_rows(measure(folder, tasks))


if __name__ == "__main__":
    typer.run(main)
