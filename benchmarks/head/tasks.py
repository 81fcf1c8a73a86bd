"""What the head's benchmarks share: tasks with bad examples and unknown queries, and rivals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from handful.heads.spaces import unit

CONDITIONS = ("clean", "wrong40", "paired40", "foreign40", "junk40", "messy")
QUERIES = 6  # a class


@dataclass(frozen=True)
class Task:
    """Examples with their labels and which of them are `bad`; queries whose `answers` are -1 if they are unknown."""

    examples: np.ndarray
    labels: np.ndarray
    bad: np.ndarray
    queries: np.ndarray
    answers: np.ndarray


def read_classes(file: Path) -> list[np.ndarray]:
    """The unit vectors of each class in a file of `X` and `y`. Of several `spaces`, only the first is read."""
    with np.load(file) as stored:
        vectors, names = stored["X"].astype(np.float32), stored["y"]
        vectors = unit(vectors[:, : stored.get("spaces", [None])[0]])
    return [vectors[names == name] for name in np.unique(names)]


def draw_clean(classes: list[np.ndarray], count: int, size: int, queries: int, random: np.random.Generator) -> Task:
    chosen = [random.permutation(classes[c])[: size + queries] for c in random.permutation(len(classes))[:count]]
    examples, asked = (np.concatenate(part) for part in zip(*(np.split(x, [size]) for x in chosen), strict=True))
    numbers = np.arange(count)
    return Task(examples, numbers.repeat(size), np.zeros(count * size, bool), asked, numbers.repeat(queries))


def draw_task(classes: list[np.ndarray], junk: np.ndarray | None, condition: str, random: np.random.Generator) -> Task:
    """Up to five known classes. Half of the others give unknown queries, and the rest foreign examples."""
    decks = [iter(random.permutation(classes[c])) for c in random.permutation(len(classes))]
    count = min(5, len(decks) - 2)
    strangers = min(5, (len(decks) - count) // 2)
    answers = np.arange(count).repeat(QUERIES)
    known = [next(decks[c]) for c in answers]
    unknown = [x for deck in decks[count : count + strangers] for x in list(deck)[: len(known) // strangers]]
    outside = junk if condition == "junk40" else np.array([x for deck in decks[count + strangers :] for x in deck])
    decks[count:] = [iter(random.permutation(outside))]

    sizes, wrong = np.full(count, 5), np.full(count, 0 if condition == "clean" else 2)
    if condition == "messy":
        sizes = random.integers(3, 11, count)
        wrong = np.minimum(random.binomial(sizes, 0.2), (sizes - 1) // 2)
    labels = np.arange(count).repeat(sizes)
    bad = np.concatenate([np.arange(size) < number for size, number in zip(sizes, wrong, strict=True)])
    steps = 1 if condition == "paired40" else random.integers(1, count, len(labels))
    inside = random.random(len(labels)) < {"wrong40": 1, "paired40": 1, "messy": 0.5}.get(condition, 0)
    shown = np.where(bad, np.where(inside, (labels + steps) % count, count), labels)
    examples = np.array([next(decks[c]) for c in shown])
    return Task(examples, labels, bad, np.array(known + unknown), np.r_[answers, np.full(len(unknown), -1)])


def centroid_scores(examples: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(queries, classes) cosines to the class means."""
    return queries @ unit(np.eye(labels.max() + 1)[labels].T @ examples).T


def logistic(strength: float = 10) -> LogisticRegression:
    return LogisticRegression(C=strength, class_weight="balanced", max_iter=500)
