"""Times 600 episodes on cached features: drawing them, answering them and computing the metrics.

python -m benchmarks.papers.episode_speed -o benchmarks/papers/results/tools/episode_speed.csv
"""

import argparse
import statistics
import time
from pathlib import Path

import torch

from handful.cli.output import write_rows
from handful.research.data import open_dataset
from handful.research.episodes import EpisodeSampler, Task
from handful.research.features import embed
from handful.research.hardware import describe_hardware
from handful.research.runs import load_run
from handful.research.scoring import answer

NOISY, OPEN = Task(noise="in_task", rate=0.4), Task(unknown_way=5)
TASKS = {"ideal-b": NOISY, "ideal-t": NOISY, "snatcher-f": OPEN, "snatcher-t": OPEN, "snatcher-l": OPEN}
EPISODES = 600


def measure(folder: Path, task: Task, repeats: int) -> dict[str, object]:
    run = load_run(folder)
    split = open_dataset(run.recipe.data).split("test")
    features, seconds = embed(run.method, split), []
    for _ in range(repeats):
        start = time.perf_counter()
        answers = answer(run.method, EpisodeSampler(task, split).sample(range(EPISODES)), features)
        answers.accuracy()
        if task.unknown_way:
            answers.auroc()
        seconds.append(time.perf_counter() - start)
    return {
        "method": run.title,
        "queries": answers.labels.size,
        "median_seconds": round(statistics.median(seconds), 2),
        "slowest_seconds": round(max(seconds), 2),
        "hardware": describe_hardware(torch.device("cpu")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path(__file__).parents[2] / "checkpoints")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("-o", "--output", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    rows = [measure(arguments.runs / name, task, arguments.repeats) for name, task in TASKS.items()]
    write_rows(list(rows[0]), rows, output=arguments.output)


if __name__ == "__main__":
    main()
