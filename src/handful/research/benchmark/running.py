"""Carries out a suite: trains what is missing, scores what is not yet scored, and gathers the rows and charts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from handful.progress import Progress, silent
from handful.research.benchmark.measuring import Benchmark, Measurement
from handful.research.benchmark.planning import Part
from handful.research.benchmark.results import Row, difference_rows, result_rows
from handful.research.benchmark.suites import Condition, Suite
from handful.research.benchmark.tables import render
from handful.research.hardware import choose_device
from handful.research.recipe import Recipe
from handful.research.runs import Run, load_run

Scored = tuple[Benchmark, list[Measurement]]


@dataclass(frozen=True)
class Runner:
    """A killed runner loses at most a minute of training, or one method's answers to one condition.

    Attributes:
        settings: Changes to every method's settings, at test time.
        rescore: Ignore the answers that are stored.
        precision: Of the training. Scoring is in single precision.
    """

    episodes: int = 600
    seed: int = 0
    device: str = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    rescore: bool = False
    progress: Progress = silent
    note: Callable[[str], None] = lambda _: None
    precision: str | None = None

    def load(self, location: Path) -> Run:
        run = load_run(location, self.settings)
        run.method.to(choose_device(self.device))
        return run

    def score(self, runs: Sequence[Run], conditions: Sequence[Condition], **options: Any) -> Scored:
        benchmark = Benchmark(
            runs, episodes=self.episodes, seed=self.seed, progress=self.progress, note=self.note, **options
        )
        return benchmark, benchmark.measure(conditions)

    def carry_out(self, suite: Suite, part: Part) -> list[Scored]:
        """One benchmark for each set of conditions that the same runs answer."""
        groups: dict[tuple[Path, ...], list[Condition]] = defaultdict(list)
        for condition in part.conditions:
            for name in part.methods:
                part.folder.train(name, condition.task, self._train)
            groups[tuple(part.folder.location(name, condition.task) for name in part.methods)].append(condition)
        options = {
            "calibrate": not suite.metrics or bool({"thresholded_accuracy", "f1"} & set(suite.metrics)),
            "stored": "write" if self.rescore else "use",
        }
        load, scored = cache(self.load), []
        for locations, conditions in groups.items():
            runs = [load(location) for location in locations]
            for name, run in zip(part.methods, runs, strict=True):
                self._note_if_outdated(run, part.folder.recipe_for(name, conditions[0].task))
            scored.append(self.score(runs, conditions, **options))
        return scored

    def _train(self, runs: Path, recipe: Recipe) -> None:
        from handful.research.training.trainer import Trainer, start_fabric  # Lightning is slow to load

        self.note(f"Training {recipe.method} in {runs}.")
        export = "/" not in recipe.method and recipe.name != "smoke"  # slow, and of no use for these
        fabric = start_fabric(self.device, precision=self.precision)
        Trainer(runs, fabric, export=export, progress=self.progress, note=self.note).train(recipe)

    def _note_if_outdated(self, run: Run, today: Recipe | None) -> None:
        """A starred recipe was changed on purpose."""
        if not today or today.name != run.recipe.name or today.name.endswith("*"):
            return
        if today.model_copy(update={"data": run.recipe.data}) != run.recipe:
            self.note(
                f"The recipe of {today.method} has changed since it was trained, and the old run is scored: "
                "train it again with --restart."
            )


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
            from handful.research.benchmark.plots import write_plots  # Matplotlib is slow to load

            self.charts += len(write_plots(scored[0][0], measurements, self.plots / subfolder))

    def text(self, style: str) -> str:
        return render(self.rows, style, list(dict.fromkeys(self.notes)), ranked=self.suite.ranked)
