"""Whether `predict --watch` gives every whole file exactly one row, while it is killed again and again.

python -m benchmarks.deploy.watch_kills MODEL PHOTOS [--files 300] [--kills 25] [--seed 0]

Four writers drop the photos: at once, slowly with pauses of up to 4 s, under a temporary name, at full size first as
a share does, to be renamed after their answer, or to be deleted half-way. The watch gets SIGKILL at random moments.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.output import print_rows
from handful.sources import find_images

WAYS = ["at-once", "slowly", "temporary", "full-size-first", "renamed", "deleted"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", type=Path)
parser.add_argument("photos", type=Path)
parser.add_argument("--files", type=int, default=300)
parser.add_argument("--kills", type=int, default=25)
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()


def drop(number: int, content: bytes, folder: Path) -> None:
    chance, way = random.Random(given.seed * 10**6 + number), WAYS[number % len(WAYS)]
    final = folder / f"{number}_{way}.jpg"
    path = final.with_suffix(".jpg.part") if way == "temporary" else final
    with path.open("wb", buffering=0) as file:
        if way == "full-size-first":
            file.truncate(len(content))
        cut = chance.choice([len(content) - 2, chance.randrange(len(content))])
        file.write(content[:cut])
        time.sleep(0 if way in ("at-once", "renamed") else chance.uniform(0, 4))
        if way != "deleted":
            file.write(content[cut:])
    if way in ("temporary", "renamed"):
        time.sleep(chance.uniform(0, 4))
        path.rename(final if way == "temporary" else final.with_name(f"{number}_moved.jpg"))
    elif way == "deleted":
        path.unlink()


def numbers_of(names: list[str]) -> Counter[int]:
    return Counter(int(Path(name).name.partition("_")[0]) for name in names)


def listed(output: Path) -> list[dict[str, str]]:
    with output.open(newline="") as file:
        return list(csv.DictReader(file))


with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(4) as writers:
    camera, output, copies = (Path(temporary, name) for name in ("camera", "answers.csv", "sorted"))
    camera.mkdir()
    photos, chance = list(find_images([given.photos])), random.Random(given.seed)
    drops = [writers.submit(drop, n, photos[n % len(photos)].read_bytes(), camera) for n in range(given.files)]
    command = [sys.executable, "-m", "handful", "predict", given.model, camera, "--watch", "-o", output]
    for run in range(given.kills + 1):
        with subprocess.Popen([*command, "--sort-into", copies], stderr=subprocess.PIPE) as watch:
            assert watch.stderr and b"Watching" in (said := watch.stderr.readline()), said
            if run < given.kills:
                time.sleep(chance.uniform(0.5, 5))
            else:
                [dropped.result() for dropped in drops]
                time.sleep(45)  # longer than the watch waits for a doubtful file
            watch.kill()
    whole = numbers_of([file.name for file in camera.iterdir()])
    rows = numbers_of([row["path"] for row in listed(output)])
    copied = numbers_of([file.name for file in copies.glob("*/[!.]*")])
    found = {
        "kills": given.kills,
        "whole_files": len(whole),
        "with_one_row": sum(rows[number] == 1 for number in whole),
        "other_rows": sum(count for number, count in rows.items() if number not in whole),
        "error_rows": sum(row["status"] == "error" for row in listed(output)),
        "with_one_copy": sum(copied[number] == 1 for number in whole),
        "partial_copies": len(list(copies.glob("*/.*"))),
    }
    print_rows([found])
