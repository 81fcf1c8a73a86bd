"""A small fit beside busy processes, with BLAS's usual threads and with one: python -m benchmarks.head.busy

Each timing runs in a fresh process, because BLAS reads its number of threads when it is loaded. The two settings take
turns, and the median of each is printed with their ratio.
"""

import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import typer

from benchmarks.output import print_rows
from handful import EmbeddingClassifier

LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
SIZES = ((5, 5), (5, 20), (10, 40))  # classes, examples a class
DIMENSIONS = 384
SECONDS = 1.0  # of fits, for each size in each process


def time_fits() -> list[float]:
    """The mean seconds of a fit of each size."""
    random, means = np.random.default_rng(0), []
    for classes, size in SIZES:
        labels = np.arange(classes).repeat(size)
        vectors = random.standard_normal((classes, DIMENSIONS))[labels]
        vectors += 2 * random.standard_normal(vectors.shape)
        EmbeddingClassifier().fit(vectors, labels)
        start, fits = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < SECONDS:
            EmbeddingClassifier().fit(vectors, labels)
            fits += 1
        means.append(elapsed / fits)
    return means


def time_in_new_process(one_thread: bool) -> list[float]:
    for name in LIMITS:
        os.environ.pop(name, None)
    os.environ.update(dict.fromkeys(LIMITS if one_thread else (), "1"))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(time_fits).result()


def main(busy: int = 2, rounds: int = 3) -> None:
    neighbours = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
    try:
        seconds = np.array([[time_in_new_process(one) for one in (False, True)] for _ in range(rounds)])
    finally:
        for process in neighbours:
            process.kill()
            process.wait()
    rows = []
    for (classes, size), timings in zip(SIZES, seconds.T, strict=True):
        usual, single = map(statistics.median, timings)
        figures = {"usual_ms": 1000 * usual, "one_thread_ms": 1000 * single, "ratio": usual / single}
        rows.append({"examples": classes * size} | {name: f"{value:.2f}" for name, value in figures.items()})
    print_rows(rows)


if __name__ == "__main__":
    typer.run(main)
