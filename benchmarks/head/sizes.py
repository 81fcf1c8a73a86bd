"""The default head against logistic regression on clean tasks of many sizes.

python -m benchmarks.head.sizes SET.npz ...

Each size is measured on the first set that has enough classes and images.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import typer

from benchmarks.head.tasks import draw_clean, logistic, read_classes
from benchmarks.output import interval, print_rows
from handful.heads import Examples
from handful.heads.calibrated import CalibratedHead

SIZES = [*product((2, 5, 20, 40), (1, 2, 5, 20)), (10, 200)]
LEAST_QUERIES = 4  # a class
EXAMPLES = 5_000  # over all tasks of one size


def measure(files: list[Path], most_tasks: int) -> Iterator[dict[str, object]]:
    sets = {file.stem: read_classes(file) for file in files}
    for count, size in SIZES:
        depths = {name: min(map(len, classes)) for name, classes in sets.items() if len(classes) >= count}
        name = next((name for name, depth in depths.items() if depth >= size + LEAST_QUERIES), None)
        if name is None:
            continue
        queries = min(depths[name] - size, max(LEAST_QUERIES, 40 // count, size // 5))
        random, accuracies = np.random.default_rng([count, size]), []
        for _ in range(min(most_tasks, max(6, EXAMPLES // (count * size)))):
            task = draw_clean(sets[name], count, size, queries, random)
            head = CalibratedHead((task.examples.shape[1],))
            state = head.fit(Examples.plain(task.examples, task.labels)).state
            ours = head.score(state, task.queries.astype(float))[0].argmax(1)
            theirs = logistic().fit(task.examples, task.labels).predict(task.queries)
            accuracies.append([np.mean(answers == task.answers) for answers in (ours, theirs)])
        ours, theirs = np.transpose(accuracies)
        figures = {"accuracy": ours.mean(), "logistic_accuracy": theirs.mean(), "interval": interval(ours - theirs)}
        yield {"set": name, "classes": count, "examples": size, "tasks": len(ours)} | figures


def main(files: list[Path], tasks: int = 200) -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")  # one example a class is meant
    print_rows(measure(files, tasks))


if __name__ == "__main__":
    typer.run(main)
