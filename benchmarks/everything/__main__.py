"""Times each command and Python method of each task, at a usual size and at ten times that, and prints a table.

python -m benchmarks.everything IMAGES                             all of it, on an idle Linux machine
python -m benchmarks.everything IMAGES --task inspect --only add   only the jobs that match
python -m benchmarks.everything IMAGES --write docs/measurements.md

Each job runs once, with the default options. A command is a new process, so its time includes Python's start. A Python
method runs on a model that is loaded already. Images are in the cache unless the row calls them new. "Encoder" is the
time that reading and encoding those new images takes alone, from the rate at the usual size.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.everything.jobs import time_clips, time_commands, time_methods, time_servers
from benchmarks.everything.stopwatch import Stopwatch, use_private_cache
from benchmarks.everything.workloads import SIZES, TASKS, clips
from benchmarks.speed.page import machine

MARKS = re.compile(r"(?<=<!-- everything -->\n).*(?=<!-- /everything -->)", re.DOTALL)


def table(task: str, sizes: list[str], watch: Stopwatch) -> str:
    def cell(seconds: float) -> str:
        return "under 0.01" if seconds < 0.01 else f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}"

    lines = [f"**{task.capitalize()}:** {'; then '.join(sizes)}.", ""]
    lines += ["| Job | Usual | Encoder | Ten times | Encoder | Growth |", "|---|--:|--:|--:|--:|--:|"]
    for job, timings in watch.rows.items():
        cells = [job]
        for one in timings:
            cells += [cell(one.seconds), cell(one.new_images * watch.encoding) if one.new_images else ""]
        usual, *larger = (one.seconds for one in timings)
        cells.append(f"{larger[0] / usual:.1f}" if larger and min(usual, larger[0]) >= 0.01 else "")
        lines.append(f"| {' | '.join(cells + [''] * (6 - len(cells)))} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path, help="holds the sets grocery, cub20, tiles, circuit_boards and videos")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression that a job must match")
    parser.add_argument("--task", choices=TASKS, action="append", help="leave out the others; may be repeated")
    parser.add_argument("--usual", action="store_true", help="leave out the larger size")
    parser.add_argument("--cpu", action="store_true", help="give processor time, summed over the cores")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables between this page's marks")
    options = parser.parse_args()
    parts = [f"Seconds{' of processor time' * options.cpu}, on {machine()}.\n"]
    with tempfile.TemporaryDirectory() as scratch:
        use_private_cache(Path(scratch, "cache"))
        for task in options.task or TASKS:
            watch, sizes = Stopwatch(task, options.only, options.cpu), []
            for size in SIZES[: 1 if options.usual else None]:
                load = TASKS[task](options.images.resolve(), Path(scratch, f"{task}-{size}"), size)
                for jobs in [time_clips] if TASKS[task] is clips else [time_commands, time_servers, time_methods]:
                    jobs(load, watch)
                sizes.append(load.description)
            parts += [table(task, sizes, watch)] * bool(watch.rows)
    sys.stdout.write(text := "\n".join(parts) + "\n")
    if options.write:
        options.write.write_text(MARKS.sub(lambda _: text, options.write.read_text()))


if __name__ == "__main__":
    main()
