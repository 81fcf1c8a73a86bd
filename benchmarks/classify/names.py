"""What class names gain and cost: python -m benchmarks.classify.names IMAGES [--draws 40] [--sets NAME ...]

A task has up to 20 classes. The names are the folders' own, those shuffled among the classes, or `class_00` and so on.
Gains are against the same head without names. `caught` is how often an example is flagged after it has been replaced
by an image of another class, where its class has one or two. All figures are percentages.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import interval, print_rows
from handful.encoders import BEST, open_encoder
from handful.heads import DEFAULT_HEAD, HEADS, Examples, Head
from handful.heads.base import FEWEST_TO_CHECK
from handful.heads.names import NamesHead, texts_for
from handful.heads.spaces import unit

MOST_CLASSES, QUERIES, SIZES = 20, 10, (1, 2, 5)
CODES = [f"class_{number:02}" for number in range(MOST_CLASSES)]


def measure(head: Head, examples: Examples, queries: np.ndarray, answers: np.ndarray) -> dict[str, float]:
    fit = head.fit(examples)
    probabilities = head.score(fit.state, queries)[0]
    right, caught = (probabilities.argmax(1) == answers).mean(), np.nan
    if len(examples) < FEWEST_TO_CHECK * examples.n_classes:
        spoiled = replace(examples, embeddings=np.concatenate([queries[-1:], examples.embeddings[1:]]))
        caught = float(head.fit(spoiled).believed[0] != 0)
    return {
        "accuracy": right,
        "overconfidence": probabilities.max(1).mean() - right,
        "trust": getattr(fit, "name_trust", 0.0),
        "good_flagged": (fit.believed != examples.labels).mean(),
        "caught": caught,
    }


def run_task(
    head: NamesHead, classes: dict[str, np.ndarray], texts: dict[str, np.ndarray], size: int, seed: int
) -> dict[str, dict[str, float]]:
    random = np.random.default_rng(seed)
    labels = random.permutation(list(classes))[:MOST_CLASSES]
    decks = [random.permutation(classes[label]) for label in labels]
    examples = Examples.plain(*stacked([deck[:size] for deck in decks]))
    asked = stacked([deck[size : size + QUERIES] for deck in decks])
    figures = {"none": measure(head.head, examples, *asked)}
    for kind, names in {"own": labels, "shuffled": random.permutation(labels), "codes": CODES[: len(labels)]}.items():
        figures[kind] = measure(head, replace(examples, name_vectors=np.array([texts[name] for name in names])), *asked)
    return figures


def report(head: NamesHead, sets: dict[str, dict[str, np.ndarray]], texts: dict[str, np.ndarray], draws: int) -> None:
    rows = []
    for size in SIZES:
        results = {name: [run_task(head, sets[name], texts, size, seed) for seed in range(draws)] for name in sets}
        results["mean"] = [task for tasks in results.values() for task in tasks]
        for name, tasks in results.items():
            for kind, figures in tasks[0].items():
                gains = [task[kind]["accuracy"] - task["none"]["accuracy"] for task in tasks]
                row = {
                    "examples": size,
                    "set": name,
                    "names": kind,
                    "gain": np.mean(gains),
                    "interval": interval(gains),
                }
                rows.append(row | {key: np.mean([task[kind][key] for task in tasks]) for key in figures})
    print_rows(rows)


def main(
    images: Path, draws: int = 40, sets: Annotated[list[str] | None, typer.Option()] = None, encoder: str = BEST
) -> None:
    vectors = {name: embed_set(images, name, encoder) for name in sets or SETS}
    names, opened = [*CODES, *(label for classes in vectors.values() for label in classes)], open_encoder(encoder)
    encoded, space = opened.embed_texts([text for name in names for text in texts_for(name)])
    texts = dict(zip(names, unit(encoded).reshape(len(names), -1, encoded.shape[1]).mean(1), strict=True))
    report(NamesHead(HEADS.get(DEFAULT_HEAD)(opened.spec.spaces), space), vectors, texts, draws)


if __name__ == "__main__":
    typer.run(main)
