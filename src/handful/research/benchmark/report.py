"""What one suite, or one plain call, has measured: rows, the notes under its tables, and charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handful.research.benchmark.results import Row, difference_rows, result_rows
from handful.research.benchmark.running import Scored
from handful.research.benchmark.suites import Suite
from handful.research.benchmark.tables import render


@dataclass
class Report:
    """`against` has names of runs, or `/score`, from which every method gets paired differences."""

    suite: Suite
    against: Sequence[str] = ()
    plots: Path | None = None
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    charts: int = 0

    def add(self, names: Sequence[str], scored: Sequence[Scored], subfolder: str = "") -> None:
        """The measurements of the runs of these names, on one data set and backbone. Charts go in `subfolder`."""
        measurements = [each for _, found in scored for each in found]
        titles = {name: run.title for name, run in zip(names, scored[0][0].runs, strict=True)}
        paired = [titles.get(name, name) for name in dict.fromkeys(self.against)]
        rows = result_rows(measurements) + difference_rows(measurements, paired)
        self.rows += [row for row in rows if not self.suite.metrics or row["metric"] in self.suite.metrics]
        self.notes += [note for benchmark, found in scored for note in benchmark.notes(found)]
        if self.plots:
            from handful.research.benchmark.plots import write_plots

            self.charts += len(write_plots(scored[0][0], measurements, self.plots / subfolder))

    def text(self, style: str) -> str:
        return render(self.rows, style, list(dict.fromkeys(self.notes)), ranked=self.suite.ranked)
