"""What suggested labels are worth: python -m benchmarks.classify.suggest IMAGES [--draws 20] [--sets NAME ...]

`random` and `suggested` are the accuracy on other images with five labels a class, from a pile of up to 20 classes.
The suggestions come in two equal rounds, the second with the model of the first. `rare` is the number of suggestions up
to the first of a class that is 2% of the pile, as a percentage of the number that chance needs. `alike` is the share of
the look-alikes offered for a first-round suggestion that are of its class, and `offered` is their number.
With `--speed`, it times `suggest` on 10,000 and 100,000 synthetic vectors instead.
"""

import resource
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import interval, print_rows
from handful.encoders import DEFAULT_ENCODER
from handful.estimators.embedding_classifier import EmbeddingClassifier
from handful.metrics.likeness import look_alikes
from handful.metrics.suggestions import suggest
from handful.model.model import Model

LABELS, MOST_CLASSES, RARE_SHARE = 5, 20, 0.02


def fitted(vectors: np.ndarray, labels: np.ndarray) -> Model:
    return EmbeddingClassifier().fit(vectors, labels)._model


def suggested(vectors: np.ndarray, count: int, model: Model | None = None) -> list[int]:
    return [suggestion.index for suggestion in suggest(vectors, count, vectors.shape[1:], model)]


def run_task(classes: list[np.ndarray], seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    decks = [random.permutation(classes[number]) for number in random.permutation(len(classes))[:MOST_CLASSES]]
    queries, answers = stacked([deck[: len(deck) // 4] for deck in decks])
    pile, labels = stacked([deck[len(deck) // 4 :] for deck in decks])
    budget = LABELS * len(decks)

    def accuracy(rows: list[int]) -> float:
        model = fitted(pile[rows], labels[rows])
        return (model.classes[model.scorer(queries)[0].argmax(1)] == answers).mean()

    first = suggested(pile, budget // 2)
    second = suggested(pile, budget - len(first), fitted(pile[first], labels[first]))
    offers = {row: look_alikes(pile, pile.shape[1:], row, np.ones(len(pile), bool)) for row in first[:5]}

    common = np.concatenate(decks[1:])
    rare = round(len(common) * RARE_SHARE / (1 - RARE_SHARE))
    order = suggested(np.concatenate([decks[0][:rare], common]), rare + len(common))
    needed = next((place for place, row in enumerate(order, 1) if row < rare), len(order))
    return {
        "random": accuracy(random.permutation(len(pile))[:budget].tolist()),
        "suggested": accuracy(first + second),
        "rare": needed / ((rare + len(common) + 1) / (rare + 1)),
        "right": sum((labels[rows] == labels[row]).sum() for row, rows in offers.items()) / len(offers),
        "offered": np.mean([len(rows) for rows in offers.values()]),
    }


def summarise(name: str, tasks: list[dict[str, float]]) -> dict[str, object]:
    mean = {key: np.mean([task[key] for task in tasks]) for key in tasks[0]}
    gains = [task["suggested"] - task["random"] for task in tasks]
    row = {"set": name, "random": mean["random"], "suggested": mean["suggested"]}
    row |= {"gain": np.mean(gains), "interval": interval(gains)}
    row |= {"rare_mean": mean["rare"], "rare_median": np.median([task["rare"] for task in tasks])}
    return row | {"alike": mean["right"] / mean["offered"], "offered": f"{mean['offered']:.1f}"}


def time_suggestions() -> None:
    random = np.random.default_rng(0)
    centres = random.standard_normal((30, 384), np.float32)
    for size in (10_000, 100_000):
        labels = random.integers(0, len(centres), size)
        vectors = centres[labels] + random.standard_normal((size, centres.shape[1]), np.float32)
        for model in (None, fitted(vectors[:100], labels[:100])):
            started = time.perf_counter()
            suggested(vectors, 50, model)
            seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"50 of {size:,}, {'with a' if model else 'no'} model: {seconds:.1f} s, peak so far {peak:,} MB")


def main(
    images: Path, draws: int = 20, sets: Annotated[list[str] | None, typer.Option()] = None, speed: bool = False
) -> None:
    if speed:
        return time_suggestions()
    results = {}
    for name in sets or SETS:
        classes = list(embed_set(images, name, DEFAULT_ENCODER).values())
        results[name] = [run_task(classes, seed) for seed in range(draws)]
    results["mean"] = [task for tasks in results.values() for task in tasks]
    print_rows(summarise(name, tasks) for name, tasks in results.items())


if __name__ == "__main__":
    typer.run(main)
