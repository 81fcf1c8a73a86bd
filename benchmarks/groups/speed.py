"""What finding groups costs, on an idle machine: python -m benchmarks.groups.speed MANY PHOTOS...

It times `handful fit` on 1,000 of the PHOTOS, which are sets of class folders, with and without groups. Then it times
the search alone on 1,000 and 10,000 images of MANY, whose thumbnails stand in for embeddings.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from handful.groups import SIGNATURE_BYTES, find_groups
from handful.groups.matching import match
from handful.groups.signatures import signature_of

FITTED, SEARCHED = 1_000, (1_000, 10_000)


def seconds_to_fit(table: Path, groups: str) -> float:
    command = [sys.executable, "-m", "handful", "fit", table, "--groups", groups, "-o", table.with_suffix(".handful")]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"HANDFUL_CACHE": str(table.parent)})
    return time.perf_counter() - started


def time_fits(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "examples.csv")
        for chosen, groups in ((files[-2:], "none"), (files[:FITTED], "none"), (files[:FITTED], "auto")):
            table.write_text("path,label\n" + "".join(f"{file.resolve()},{file.parent.name}\n" for file in chosen))
            Path(folder, "embeddings.sqlite").unlink(missing_ok=True)  # the first, small fit builds the graph
            print(f"First fit of {len(chosen):,}, --groups {groups}: {seconds_to_fit(table, groups):.1f} s")
        print(f"The last again, cached: {seconds_to_fit(table, 'auto'):.1f} s")


def time_searches(files: list[Path]) -> None:
    pictures = [Image.open(file).convert("RGB") for file in files[: SEARCHED[-1]]]
    vectors = np.array([np.asarray(picture.resize((12, 12))).ravel() / 255 - 0.5 for picture in pictures])
    content = b"".join(signature_of(picture, None).tobytes() for picture in pictures)
    signatures = np.frombuffer(content, np.uint8).reshape(-1, SIGNATURE_BYTES)
    labels = np.array([file.parent.name for file in files])
    for count in SEARCHED:
        match.cache_clear()
        started = time.perf_counter()
        find_groups(vectors[:count], labels[:count], signatures[:count])
        print(f"The search among {count:,}: {time.perf_counter() - started:.1f} s")


def main(many: Path, photos: list[Path]) -> None:
    random = np.random.default_rng(0)
    time_fits(random.permutation(sorted(file for folder in photos for file in folder.glob("*/*"))).tolist())
    time_searches(random.permutation(sorted(many.glob("*/*"))).tolist())


if __name__ == "__main__":
    typer.run(main)
