"""Do the estimate, the counts and `compare` hold on new images?

python -m benchmarks.classify.promises IMAGES [--only PART ...]

A task has up to 8 classes of one set, and the images that are no examples are the truth. Figures are percentages.

estimate: 5 objects a class, with shuffled labels, or as bursts of four that `auto` must find; verdict.py has the other
    cases. `held` is the share of 95% intervals that hold the true accuracy, and `accuracy_said` the share
    of tasks whose figure is called accuracy. `off_by` and `far_off` (over 10 points) are of those figures.
counts: piles in which each class is half as common as the one before. An error is the share of a pile that is in the
    wrong row. `weak` are the tasks whose model is right for under 75%.
compare: two models from different examples, on a fresh sample of images, where both are equally accurate on all.
"""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import handful
from benchmarks.groups import promises as groups
from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import print_rows
from handful import EmbeddingClassifier, ImageClassifier
from handful.encoders import DEFAULT_ENCODER
from handful.metrics.estimate import Estimate

TASKS, MOST_CLASSES, EXAMPLES = 100, 8, 5
WEAK, FAR = 0.75, 0.1
PILE, COMPARED, SAMPLES = 200, 100, 10  # images; images; samples for each pair of models
Rows = Iterator[dict[str, object]]
Sets = list[list[np.ndarray]]


def tasks(sets: Sets, count: int = TASKS) -> Iterator[tuple[list[np.ndarray], np.random.Generator]]:
    """Each class's vectors in random order, from each set in turn."""
    for seed in range(count):
        random, classes = np.random.default_rng(seed), sets[seed % len(sets)]
        yield [random.permutation(classes[n]) for n in random.permutation(len(classes))[:MOST_CLASSES]], random


def estimated_on_shuffled(decks: list[np.ndarray], random: np.random.Generator) -> tuple[Estimate, float]:
    vectors, labels = stacked([deck[:EXAMPLES] for deck in decks])
    return EmbeddingClassifier().fit(vectors, random.permutation(labels)).estimate(), 1 / len(decks)


def estimated_on_bursts(images: Path, seed: int, folder: Path) -> tuple[Estimate, float]:
    draw, names, _ = groups.KINDS["bursts"]
    examples, queries = draw(images / names[seed % len(names)], np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        model = ImageClassifier().fit(groups.written(examples, folder), [photo.label for photo in examples])
    return model.estimate(), model.score(groups.written(queries, folder), [photo.label for photo in queries])


def estimate_row(name: str, results: list[tuple[Estimate, float]]) -> dict[str, object]:
    errors = np.array([abs(estimate.accuracy - truth) for estimate, truth in results if estimate.is_accuracy])
    return {
        "labels": name,
        "truth": np.mean([truth for _, truth in results]),
        "estimate": np.mean([estimate.accuracy for estimate, _ in results]),
        "agreement": np.mean([estimate.agreement for estimate, _ in results]),
        "held": np.mean([estimate.low <= truth <= estimate.high for estimate, truth in results]),
        "accuracy_said": len(errors) / len(results),
        "off_by": errors.mean() if len(errors) else np.nan,
        "far_off": np.mean(errors > FAR) if len(errors) else np.nan,
    }


def estimate(images: Path, sets: Sets) -> Rows:
    yield estimate_row("shuffled", [estimated_on_shuffled(decks, random) for decks, random in tasks(sets)])
    with tempfile.TemporaryDirectory() as folder:
        yield estimate_row("bursts", [estimated_on_bursts(images, seed, Path(folder)) for seed in range(TASKS)])


def counted(decks: list[np.ndarray], examples: int, random: np.random.Generator) -> dict[str, float]:
    model = EmbeddingClassifier().fit(*stacked([deck[:examples] for deck in decks]))
    shares = 0.5 ** np.arange(len(decks))
    sizes = random.multinomial(PILE, shares / shares.sum())
    pile = np.concatenate([random.choice(deck[examples:], size) for deck, size in zip(decks, sizes, strict=True)])
    rows, truth = model.count(pile), np.append(sizes, 0)
    plain, corrected, low, high = (
        np.array([row[key] for row in rows]) for key in ("counted", "estimated", "low", "high")
    )
    return {
        "accuracy": model.score(*stacked([deck[examples:] for deck in decks])),
        "plain_error": np.abs(plain - truth).sum() / (2 * PILE),
        "corrected_error": np.abs(corrected - truth).sum() / (2 * PILE),
        "held": np.mean((low <= truth) & (truth <= high)),
    }


def counts(images: Path, sets: Sets) -> Rows:
    results = {size: [counted(decks, size, random) for decks, random in tasks(sets)] for size in (10, 5, 2)}
    named = {f"{size} a class": found for size, found in results.items()}
    named["weak"] = [result for found in results.values() for result in found if result["accuracy"] < WEAK]
    for name, found in named.items():
        yield {"examples": name, "tasks": len(found)} | {key: np.mean([one[key] for one in found]) for key in found[0]}


def called_different(decks: list[np.ndarray], random: np.random.Generator) -> list[bool]:
    """Images on which only the better model is right are dropped until the two are level."""
    models = [EmbeddingClassifier().fit(*stacked([deck[n : n + EXAMPLES] for deck in decks])) for n in (0, EXAMPLES)]
    vectors, labels = stacked([deck[2 * EXAMPLES :] for deck in decks])
    first, second = (model.predict(vectors) == labels for model in models)
    ahead, behind = (random.permutation(np.flatnonzero(only)) for only in (first & ~second, second & ~first))
    level = min(len(ahead), len(behind))
    population = np.concatenate([np.flatnonzero(first == second), ahead[:level], behind[:level]])
    samples = [random.choice(population, COMPARED) for _ in range(SAMPLES)]
    found = [handful.compare(models, (vectors[rows], labels[rows])).deciding[0] for rows in samples]
    return [not difference.low <= 0 <= difference.high for difference in found]


def compare(images: Path, sets: Sets) -> Rows:
    trials = [trial for decks, random in tasks(sets) for trial in called_different(decks, random)]
    yield {"trials": len(trials), "called_different": np.mean(trials)}


PARTS = {part.__name__: part for part in (estimate, counts, compare)}


def main(images: Path, only: Annotated[list[str] | None, typer.Option()] = None) -> None:
    sets = [list(embed_set(images, name, DEFAULT_ENCODER).values()) for name in SETS]
    for name in only or PARTS:
        print_rows(PARTS[name](images, sets))


if __name__ == "__main__":
    typer.run(main)
