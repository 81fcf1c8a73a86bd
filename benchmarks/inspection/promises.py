"""Does inspection keep its promises? python -m benchmarks.inspection.promises IMAGES [--draws 10] [--all-shots]

IMAGES holds `tiles/<class>/` and `tile_masks/<class>/`. A model is asked for 5% false rejects and 10% escapes. Its
examples are 20 good images (`good only`), with two defective parts of each kind (`taught`), with all kinds but one
(`kind left out`), or with two of the 20 defective (`two planted`). `kind_auroc` is of that one kind, which changes with
the draw. `located` is the share of worst spots within 6% of the frame from the mask, and `planted_first` the share of
draws in which both planted images are among the audit's first four. All figures are percentages.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import typer
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.inspection.splits import GOOD, Split, draw_split, part_of
from benchmarks.output import print_rows
from handful import ImageClassifier

NEAR = 0.06  # of the frame's width and height
AUDITED = 4


@cache
def mask_places(file: Path) -> np.ndarray:
    """(pixels, 2) x and y of a defect, as shares of the frame."""
    mask = np.asarray(Image.open(file.parents[2] / "tile_masks" / file.parent.name / f"{file.stem}.png").convert("L"))
    return (np.argwhere(mask > 127)[:, ::-1] + 0.5) / mask.shape[::-1]


def is_located(file: Path, x: float, y: float) -> bool:
    return bool(np.linalg.norm(mask_places(file) - (x, y), axis=1).min() <= NEAR)


def fitted(good: list[Path], defective: list[Path], stated_groups: bool) -> ImageClassifier:
    files, labels = good + defective, [GOOD] * len(good) + [file.parent.name for file in defective]
    with warnings.catch_warnings(action="ignore"):
        groups = list(map(part_of, files)) if stated_groups else None
        return ImageClassifier(good=GOOD, false_reject_rate=0.05, escape_rate=0.1).fit(files, labels, groups=groups)


def measure(model: ImageClassifier, queries: list[Path], kind: str) -> dict[str, float]:
    answers, labels = model.classify(queries), np.array([file.parent.name for file in queries])
    scores, decisions = np.array([a.defect_score for a in answers]), np.array([a.decision for a in answers])
    bad, one_kind = labels != GOOD, np.isin(labels, [GOOD, kind])
    defects = [(file, answer) for file, answer, is_bad in zip(queries, answers, bad, strict=True) if is_bad]
    kinds, named = model.classes_ != GOOD, np.nan
    if kinds.any():
        chances = model.predict_proba([file for file, _ in defects])[:, kinds]
        named = np.mean(model.classes_[kinds][chances.argmax(1)] == labels[bad])
    return {
        "auroc": roc_auc_score(bad, scores),
        "kind_auroc": roc_auc_score(bad[one_kind], scores[one_kind]),
        "escaped": np.mean(decisions[bad] == "pass"),
        "good_passed": np.mean(decisions[~bad] == "pass"),
        "good_failed": np.mean(decisions[~bad] == "fail"),
        "located": np.mean([is_located(file, a.x, a.y) for file, a in defects if len(mask_places(file))]),
        "kind_right": named,
    }


def run_draw(split: Split, seed: int, stated_groups: bool) -> Iterator[tuple[str, dict[str, float]]]:
    kinds = sorted({file.parent.name for file in split.defective})
    kind = kinds[seed % len(kinds)]
    examples = {
        "good only": (split.good, []),
        "taught": (split.good, split.defective),
        "kind left out": (split.good, [file for file in split.defective if file.parent.name != kind]),
        "two planted": (split.planted + split.good[len(split.planted) :], []),
    }
    for name, (good, defective) in examples.items():
        model = fitted(good, defective, stated_groups)
        first = set(np.argsort(-model.audit_.suspicion)[:AUDITED].tolist())
        planted_first = float(first >= {0, 1}) if name == "two planted" else np.nan
        yield name, measure(model, split.queries, kind) | {"planted_first": planted_first}


def main(images: Path, draws: int = 10, all_shots: bool = False, stated_groups: bool = False) -> None:
    """Groups are found by `auto`, unless `--stated-groups` gives the parts."""
    splits = [draw_split(images / "tiles", seed, all_shots) for seed in range(draws)]
    results = [dict(run_draw(split, seed, stated_groups)) for seed, split in enumerate(splits)]
    print_rows(
        {"examples": name} | {key: np.mean([result[name][key] for result in results]) for key in figures}
        for name, figures in results[0].items()
    )


if __name__ == "__main__":
    typer.run(main)
