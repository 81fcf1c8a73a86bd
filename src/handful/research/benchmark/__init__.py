"""Scores trained methods on identical episodes."""

from handful.research.benchmark.measuring import Benchmark, Measurement
from handful.research.benchmark.results import COLUMNS, difference_rows, read_results, result_rows
from handful.research.benchmark.suites import SUITES, Condition, Setup, Suite

__all__ = [
    "COLUMNS",
    "SUITES",
    "Benchmark",
    "Condition",
    "Measurement",
    "Setup",
    "Suite",
    "difference_rows",
    "read_results",
    "result_rows",
]
