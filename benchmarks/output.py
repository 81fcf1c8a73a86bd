"""How the benchmarks state their figures."""

import csv
import sys
from collections.abc import Iterable, Mapping

import numpy as np


def interval(differences: Iterable[float]) -> float:
    """Half the width of the 95% interval of a mean."""
    values = np.fromiter(differences, float)
    return 1.96 * values.std() / np.sqrt(len(values))


def print_rows(rows: Iterable[Mapping[str, object]]) -> None:
    """CSV on standard output, row by row. Floats are shares, and are printed as percentages."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(row)
        writer.writerow(f"{100 * x:.2f}" if isinstance(x, float | np.floating) else x for x in row.values())
        sys.stdout.flush()
