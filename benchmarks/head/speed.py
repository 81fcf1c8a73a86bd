"""Time and memory of fitting the default head, threshold included.

python -m benchmarks.head.speed [CLASSESxEXAMPLES ...]

The vectors are 384-dimensional clusters with a tenth of the labels wrong. Each size runs in a process of its own.
"""

import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.output import print_rows
from handful import EmbeddingClassifier, load

SIZES = ["5x5", "40x50", "40x500", "400x50", "1000x20"]
DIMENSIONS = 384


def measure(size: str) -> dict[str, object]:
    classes, examples = map(int, size.split("x"))
    random = np.random.default_rng(0)
    truth = np.r_[np.arange(classes).repeat(examples), random.integers(classes, size=200)]
    vectors = random.standard_normal((classes, DIMENSIONS), np.float32)[truth]
    vectors += 2 * random.standard_normal(vectors.shape, np.float32)
    (vectors, queries), (truth, answers) = np.split(vectors, [-200]), np.split(truth, [-200])
    labels = np.where(random.random(len(truth)) < 0.1, random.integers(classes, size=len(truth)), truth)
    seconds = []
    for _ in range(21 if len(labels) < 100 else 1):
        start = time.perf_counter()
        model = EmbeddingClassifier(head="calibrated").fit(vectors, labels)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder) / "model.handful")
        stored, loaded = file.stat().st_size, load(file)
    start = time.perf_counter()
    accuracy = np.mean(loaded.predict(queries) == answers)
    query_time = (time.perf_counter() - start) / len(queries)
    flagged = np.isin(model.audit_.verdict, ["mislabelled", "outlier"])
    return {
        "classes": classes,
        "examples": examples,
        "fit_seconds": f"{statistics.median(seconds):.3f}",
        "peak_megabytes": peak,
        "file_megabytes": f"{stored / 2**20:.1f}",
        "query_milliseconds": f"{1000 * query_time:.2f}",
        "accuracy": accuracy,
        "flags_right": np.mean(flagged == (labels != truth)),
        "known_rejected": loaded.is_unknown(queries).mean(),
    }


def main(sizes: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        print_rows(pool.map(measure, sizes or SIZES))


if __name__ == "__main__":
    typer.run(main)
