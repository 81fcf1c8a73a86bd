"""Start-up time and peak memory of the commands. Run it on an idle Linux machine.

    python benchmarks/footprint.py MODEL PHOTOS [--few 20]

Every run starts a new process, with the encoder's graph cached and no cached embedding.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from handful.images import find_images


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    Path(os.environ["HANDFUL_CACHE"], "embeddings.sqlite").unlink(missing_ok=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "handful", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command[:6])}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--few", type=int, default=20)
    given = parser.parse_args()
    photos = list(islice(find_images([given.photos]), 10 * given.few))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HANDFUL_CACHE"] = cache
        measure("predict", given.model, photos[0])
        for name, call in {"--help": ["--help"], "one image": ["predict", given.model, photos[0]]}.items():
            print(f"{name:12}{statistics.median(measure(*call)[0] for _ in range(3)):6.2f} s (median of 3)")
        for chosen in (photos[: given.few], photos):
            seconds, megabytes = measure("predict", given.model, *chosen)
            print(f"{f'{len(chosen)} images':12}{seconds:6.2f} s, {megabytes:.0f} MB at the peak")
