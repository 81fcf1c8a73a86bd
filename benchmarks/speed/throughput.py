"""Files to answers, beside the usual pipeline. Start-up is included."""

import csv
import os
from itertools import islice
from pathlib import Path
from statistics import mean, median

from benchmarks.speed.page import Table
from benchmarks.speed.photos import Photos
from benchmarks.speed.processes import HANDFUL, fitted, predict, run
from handful.encoders.speeds import DEFAULT_SPEED, FIXED_SPEEDS
from handful.sources import find_images

PEER_NAME = "transformers + PyTorch"
REPEATS = 5


def small(photos: Photos) -> Table:
    return _side_by_side(photos, large=False)


def large(photos: Photos) -> Table:
    return _side_by_side(photos, large=True)


def _side_by_side(photos: Photos, large: bool) -> Table:
    queries, answers = photos.split(large) / "queries", photos.work / "answers.csv"
    models = {speed: fitted(photos, speed, large) for speed in (None, *FIXED_SPEEDS)}
    table, runs = [], {}
    for speed, model in models.items():
        runs[speed] = this = run(photos, *predict(model, queries, answers))
        with answers.open(newline="") as file:
            right = [row["closest"] == Path(row["path"]).parent.name for row in csv.DictReader(file)]
        table.append(
            {
                "Pipeline": f"`{speed}`" if speed else PEER_NAME,
                "Seconds": f"{this.seconds:.1f}",
                "Images a second": f"{len(right) / this.seconds:.1f}",
                "Times as fast": f"{runs[None].seconds / this.seconds:.2f}",
                "Accuracy": f"{100 * mean(right):.1f}",
                "Peak MB": f"{this.megabytes:.0f}",
            }
        )
    return table


def start(photos: Photos) -> Table:
    one = _linked(photos.split() / "queries", photos.work / "one", 1)
    commands = {
        f"First answer, {PEER_NAME}": predict(fitted(photos, None), one, photos.work / "answers.csv"),
        "First answer, `handful predict`": predict(fitted(photos, DEFAULT_SPEED), one, photos.work / "answers.csv"),
        "`handful --help`": (*HANDFUL, "--help"),
    }
    rounds = [{name: run(photos, *command).seconds for name, command in commands.items()} for _ in range(REPEATS)]
    seconds = {name: median(one_round[name] for one_round in rounds) for name in commands}
    return [{"A new process": name, "Seconds": f"{value:.2f}"} for name, value in seconds.items()]


def _linked(source: Path, target: Path, count: int) -> Path:
    for path in islice(find_images([source]), count):
        link = target / path.parent.name / path.name
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.fspath(path))
    return target
