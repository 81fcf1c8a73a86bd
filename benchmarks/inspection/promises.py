"""What does inspection stop? python -m benchmarks.inspection.promises PRODUCT... [--examples NAME]... [--draws 5]

Each PRODUCT is a folder as `splits` describes. A model has 16 good parts and the default settings. Its examples are:

- `good`: those alone.
- `planted`: the same, but two of them are defective. `flagged` is the share of those two that the audit flags.
- `taught`: with up to ten defective parts. `dim_escaped` is the share of defects that pass at half the brightness.
- `turned`: with `orientation="any"`. `quarter_failed` and `oblique_failed` are of good parts turned by quarters, and
  by any angle with the corners filled by a mirror image.

`located` is the share of defects whose worst spot lies within 6% of the frame from their mask. All are percentages.
"""

import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy.ndimage import rotate
from sklearn.metrics import roc_auc_score

from benchmarks.inspection.splits import GOOD, Split, draw_split
from benchmarks.output import print_rows
from handful import ImageClassifier
from handful.tasks.inspection.masks import located_share

ALTERED = 30  # queries that are dimmed or turned
FIGURES = ("auroc", "escaped", "good_passed", "good_failed", "located")
FIGURES += ("flagged", "dim_escaped", "quarter_failed", "oblique_failed")


def fitted(good: list[Path], defective: list[Path], **options: str) -> ImageClassifier:
    labels = [GOOD] * len(good) + [file.parent.name for file in defective]
    with warnings.catch_warnings(action="ignore"):
        return ImageClassifier(good=GOOD, **options).fit(good + defective, labels)


def share(model: ImageClassifier, pictures: list[Image.Image], decision: str) -> float:
    return np.mean([answer.decision == decision for answer in model.classify(pictures)])


def oblique(picture: Image.Image, degrees: float) -> Image.Image:
    return Image.fromarray(rotate(np.asarray(picture), degrees, reshape=False, order=1, mode="reflect"))


def measure(split: Split, examples: str) -> dict[str, float]:
    good = split.planted + split.good[len(split.planted) :] if examples == "planted" else split.good
    defective = split.defective if examples == "taught" else []
    model = fitted(good, defective, **({"orientation": "any"} if examples == "turned" else {}))
    queries = split.unseen(good + defective)
    answers, bad = model.classify(queries), np.array([file.parent.name != GOOD for file in queries])
    decisions = np.array([answer.decision for answer in answers])
    figures = {
        "auroc": roc_auc_score(bad, [answer.defect_score for answer in answers]),
        "escaped": np.mean(decisions[bad] == "pass"),
        "good_passed": np.mean(decisions[~bad] == "pass"),
        "good_failed": np.mean(decisions[~bad] == "fail"),
        "located": located_share([answer for answer, is_bad in zip(answers, bad, strict=True) if is_bad]),
    }

    def some(defective: bool) -> list[Image.Image]:
        files = [file for file in queries if (file.parent.name != GOOD) == defective]
        return [Image.open(file).convert("RGB") for file in files[:: -(-len(files) // ALTERED)]]

    if examples == "planted":
        figures["flagged"] = np.mean(model.audit_.suspect[: len(split.planted)])
    if examples == "taught":
        figures["dim_escaped"] = share(model, [one.point(lambda level: level // 2) for one in some(True)], "pass")
    if examples == "turned":
        numbered = list(enumerate(some(False)))
        quarters = [one.rotate(90 * (1 + number % 3), expand=True) for number, one in numbered]
        figures["quarter_failed"] = share(model, quarters, "fail")
        figures["oblique_failed"] = share(
            model, [oblique(one, 20 + 137.5 * number) for number, one in numbered], "fail"
        )
    return figures


def main(
    products: list[Path],
    examples: Annotated[list[str] | None, typer.Option()] = None,
    draws: int = 5,
    most_queries: int = 300,
) -> None:
    def row(product: Path, name: str) -> dict[str, object]:
        found = [measure(draw_split(product, seed, most_queries=most_queries), name) for seed in range(draws)]
        means = {key: np.mean([one[key] for one in found]) for key in found[0] if found[0][key] is not None}
        return {"product": product.name, "examples": name} | dict.fromkeys(FIGURES, "") | means

    print_rows(
        row(product, name) for name in examples or ["good", "planted", "taught", "turned"] for product in products
    )


if __name__ == "__main__":
    typer.run(main)
