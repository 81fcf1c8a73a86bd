"""What unlabelled images gain and cost.

python -m benchmarks.classify.unlabelled IMAGES [--draws 20] [--sets NAME ...]

A task has up to 20 classes, of which three in five are known and have 5 examples. The pile has up to 25 other images
a class, and the queries are yet others. Gains are against the same head without a pile; all figures are percentages.
With `--speed`, it times a fit with a pile of 10,000 and of 100,000 synthetic vectors instead.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import interval, print_rows
from handful.encoders import DEFAULT_ENCODER, open_encoder
from handful.heads import DEFAULT_HEAD, HEADS, Examples, Head
from handful.heads.threshold import threshold_for
from handful.heads.unlabelled import UnlabelledHead, learn_unlabelled

EXAMPLES, PILE, MOST_CLASSES, RATE = 5, 25, 20, 0.05
PILES = ("with unknowns", "no unknowns", "lopsided", "40 images", "another set")
Labelled = tuple[np.ndarray, np.ndarray]


def draw_piles(spare: list[np.ndarray], known: int, other: np.ndarray, random: np.random.Generator) -> list[Labelled]:
    """The `PILES`. In the lopsided one, a known class makes up four images in five."""
    vectors, labels = stacked([images[:PILE] for images in spare])
    few = random.permutation(len(labels))[:40]
    rest = random.permutation(np.flatnonzero(labels > 0))[: len(spare[0]) // 4]
    lopsided = np.r_[spare[0], vectors[rest]], np.r_[np.zeros(len(spare[0]), int), labels[rest]]
    other = random.permutation(other)[: len(labels)]
    piles = [(vectors, labels), (vectors[labels < known], labels[labels < known]), lopsided]
    return [*piles, (vectors[few], labels[few]), (other, np.full(len(other), known))]


def measure(head: Head, examples: Examples, queries: Labelled, own: np.ndarray) -> dict[str, float]:
    """`own` holds the pile's images of the known classes."""
    fit = head.fit(examples)
    threshold = threshold_for(head.held_out(examples, fit), RATE, head.default_threshold).value
    probabilities, scores = head.score(fit.state, queries[0])
    known = queries[1] < examples.n_classes
    return {
        "accuracy": (probabilities.argmax(1) == queries[1])[known].mean(),
        "auroc": roc_auc_score(~known, scores),
        "known_rejected": (scores[known] > threshold).mean(),
        "own_rejected": (head.score(fit.state, own)[1] > threshold).mean() if len(own) else np.nan,
        "unknown_rejected": (scores[~known] > threshold).mean(),
        "good_flagged": (fit.believed != examples.labels).mean(),
    }


def run_task(head: Head, classes: list[np.ndarray], other: np.ndarray, seed: int) -> list[dict[str, float]]:
    """The figures with no pile, and with each of the `PILES`."""
    random = np.random.default_rng(seed)
    decks = [random.permutation(classes[number]) for number in random.permutation(len(classes))[:MOST_CLASSES]]
    known = round(0.6 * len(decks))
    end = EXAMPLES + int(np.clip(len(decks[0]) - EXAMPLES - PILE, 5, 20))
    examples = Examples.plain(*stacked([deck[:EXAMPLES] for deck in decks[:known]]))
    queries = stacked([deck[EXAMPLES:end] for deck in decks])
    figures = [measure(head, examples, queries, other[:0])]
    for vectors, labels in draw_piles([deck[end:] for deck in decks], known, other, random):
        wrapped = UnlabelledHead(head, learn_unlabelled(head, examples, vectors)[0])
        figures.append(measure(wrapped, examples, queries, vectors[labels < known]))
    return figures


def summarise(name: str, tasks: list[list[dict[str, float]]]) -> Iterator[dict[str, object]]:
    for number, pile in enumerate(("none", *PILES)):
        row: dict[str, object] = {"set": name, "pile": pile}
        row |= {key: np.mean([task[number][key] for task in tasks]) for key in tasks[0][0]}
        for key in ("accuracy", "auroc"):
            gains = [task[number][key] - task[0][key] for task in tasks]
            row |= {f"{key}_gain": np.mean(gains), f"{key}_interval": interval(gains)}
        yield row


def time_fits(head: Head) -> None:
    random = np.random.default_rng(0)
    centres = random.standard_normal((30, sum(head.spaces)), np.float32)
    for size in (0, 10_000, 100_000):
        labels = np.r_[np.arange(20).repeat(EXAMPLES), random.integers(0, 30, size)]
        vectors = centres[labels] + random.standard_normal((len(labels), centres.shape[1]), np.float32)
        examples, started = Examples.plain(vectors[:100], labels[:100]), time.perf_counter()
        fitting = UnlabelledHead(head, learn_unlabelled(head, examples, vectors[100:])[0]) if size else head
        fitting.held_out(examples, fitting.fit(examples))
        print(f"20 classes of {EXAMPLES} and a pile of {size:,}: {time.perf_counter() - started:.1f} s")


def main(
    images: Path,
    draws: int = 20,
    sets: Annotated[list[str] | None, typer.Option()] = None,
    encoder: str = DEFAULT_ENCODER,
    head: str = DEFAULT_HEAD,
    speed: bool = False,
) -> None:
    built = HEADS.get(head)(open_encoder(encoder).spec.spaces)
    if speed:
        return time_fits(built)
    vectors = {name: list(embed_set(images, name, encoder).values()) for name in sets or SETS}
    results = {}
    for name, other in zip(vectors, np.roll(list(vectors), 1), strict=True):
        results[name] = [run_task(built, vectors[name], np.concatenate(vectors[other]), seed) for seed in range(draws)]
    results["mean"] = [task for tasks in results.values() for task in tasks]
    print_rows(row for name, tasks in results.items() for row in summarise(name, tasks))


if __name__ == "__main__":
    typer.run(main)
