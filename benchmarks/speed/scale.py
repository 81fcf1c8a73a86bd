"""Large jobs: memory, resuming, and Ray."""

import filecmp
import subprocess
import time
from pathlib import Path

from benchmarks.speed.page import Table
from benchmarks.speed.photos import QUERIES, Photos
from benchmarks.speed.processes import environment, fitted, predict, run
from handful.encoders.speeds import DEFAULT_SPEED
from handful.jobs.journal import journal_path
from handful.sources import find_images

FOLDER = 1000  # links in each


def stream(photos: Photos) -> Table:
    model, whole, resumed = fitted(photos, DEFAULT_SPEED), photos.work / "whole.csv", photos.work / "resumed.csv"
    run(photos, *predict(model, photos.split() / "queries", whole))  # fills the cache
    runs = {
        f"{count:,} files": run(photos, *predict(model, _links(photos, count), whole), cached=True)
        for count in (10_000, 100_000)
    }
    command = list(map(str, predict(model, _links(photos, 100_000), resumed)))
    with subprocess.Popen(command, env=environment(photos), stderr=subprocess.DEVNULL) as job:
        time.sleep(runs["100,000 files"].seconds / 2)
        job.kill()
    done = journal_path(resumed).read_bytes().count(b"\n") - 1
    rest = run(photos, *command, "--resume", cached=True)
    runs[f"Killed after {done:,} rows and resumed: {_compared(whole, resumed)}"] = rest
    return [
        {"Job": name, "Seconds": f"{this.seconds:.1f}", "Peak MB": f"{this.megabytes:.0f}"}
        for name, this in runs.items()
    ]


def ray(photos: Photos) -> Table:
    model, few, table = fitted(photos, DEFAULT_SPEED), 20, []
    for name, options in (("local", []), ("ray", ["--ray"])):
        answers = photos.work / f"{name}.csv"
        short, long = (
            run(photos, *predict(model, queries, answers), *options).seconds
            for queries in (_links(photos, few), photos.split() / "queries")
        )
        rate = (QUERIES - few) / (long - short)
        table.append(
            {
                "Job": f"`--ray`: {_compared(photos.work / 'local.csv', answers)}" if options else "One process",
                "Start-up, seconds": f"{short - few / rate:.1f}",
                "Then, images a second": f"{rate:.1f}",
            }
        )
    return table


def _compared(one: Path, other: Path) -> str:
    return "the same file" if filecmp.cmp(one, other, shallow=False) else "ANOTHER FILE"


def _links(photos: Photos, count: int) -> Path:
    root, targets = photos.work / f"links-{count}", list(find_images([photos.split() / "queries"]))
    if not root.exists():
        for number in range(count):
            (folder := root / str(number // FOLDER)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").symlink_to(targets[number % len(targets)])
    return root
