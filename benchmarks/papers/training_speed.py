"""Trains ProtoNet with `handful train` and with easyfsl's episodic loop, each in a fresh process.

Both get Conv-4 at 32 px, the same 5-way 5-shot episodes of CIFAR-FS with 15 queries, the same kinds of augmentation
and Adam. easyfsl's images are already decoded. It needs an environment with easyfsl (docs/research-extending.md):

python -m benchmarks.papers.training_speed -o benchmarks/papers/results/tools/training_speed.csv

With --profile it lists instead where the time of one of Handful's episodes goes, and needs no easyfsl.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from handful.research.data import Split
    from handful.research.training.loop import Objective

WAY, SHOT, QUERIES = 5, 5, 15
PROFILED_EPISODES, PROFILED_OPERATORS = 20, 8
RECIPE = """extends = "paper"
images = {{ size = 32, resize = 32 }}
validation = {{ episodes = 1, images_per_class = 20 }}
stages = [{{ steps = {episodes}, validate_every = {episodes} }}]
"""


def train_easyfsl(file: Path, workers: int) -> None:
    """The loop of easyfsl's notebook on episodic training, with its own transform, collation and classifier."""
    sys.path.append(str(Path(__file__).parents[2] / "examples"))
    import easyfsl_compatibility  # noqa: F401
    import torch
    from easyfsl.datasets.default_configs import default_transform
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.samplers import TaskSampler
    from PIL import Image
    from torch import nn

    stored, transform = dict(np.load(file)), default_transform(32, training=True)

    class Images(torch.utils.data.Dataset):
        def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
            return transform(Image.fromarray(stored["pixels"][number])), int(stored["labels"][number])

        def get_labels(self) -> list[int]:
            return stored["labels"].tolist()

    collate = TaskSampler(Images(), WAY, SHOT, QUERIES, len(stored["episodes"])).episodic_collate_fn
    episodes = stored["episodes"].tolist()
    loader = torch.utils.data.DataLoader(Images(), batch_sampler=episodes, collate_fn=collate, num_workers=workers)
    blocks = (
        nn.Sequential(nn.Conv2d(inputs, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2))
        for inputs in (3, 64, 64, 64)
    )
    model = PrototypicalNetworks(nn.Sequential(*blocks, nn.Flatten())).train()
    optimizer = torch.optim.Adam(model.parameters())
    for support, support_labels, queries, query_labels, _ in loader:
        optimizer.zero_grad()
        model.process_support_set(support, support_labels)
        nn.functional.cross_entropy(model(queries), query_labels).backward()
        optimizer.step()


def our_objective(folder: Path, count: int) -> tuple["Objective", "Split"]:
    """Writes Handful's recipe, and returns what it trains and on which images."""
    from handful.research.data import open_dataset
    from handful.research.runs import build_method
    from handful.research.training.loop import Objective
    from handful.research.training.recipe_files import load_recipe

    (folder / "recipe.toml").write_text(RECIPE.format(episodes=count))
    recipe, base = load_recipe("protonet", folder / "recipe.toml"), open_dataset("cifar_fs").split("train")
    return Objective(build_method(recipe, len(base.classes)), recipe, 0, base), base


def write_inputs(folder: Path, count: int) -> None:
    """Handful's recipe, and for easyfsl the images and the episodes that this recipe draws."""
    objective, base = our_objective(folder, count)
    drawn = objective.sampler.sample(range(count))
    episodes = np.concatenate([drawn.support, drawn.queries.view(count, WAY, QUERIES)], 2).reshape(count, -1)
    np.savez(folder / "episodes.npz", pixels=base.pixels(slice(None)), labels=base.labels, episodes=episodes)


def profile(threads: int) -> list[dict[str, object]]:
    """Milliseconds an episode, from drawing it to the optimiser's step: in each precision, and by operator."""
    import torch

    from handful.research.hardware import describe_hardware
    from handful.research.methods import Step
    from handful.research.training.trainer import keep_freed_memory

    torch.set_num_threads(threads)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as name:
        objective, _ = our_objective(Path(name), PROFILED_EPISODES)
    optimizer, device = torch.optim.Adam(objective.parameters()), torch.device("cpu")

    def milliseconds(count: int, mixed: bool = False) -> float:
        start = time.perf_counter()
        for number in range(count):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                loss = objective(Step(number=number), 0, device)["queries"]
            loss.backward()
            optimizer.step()
        return 1000 * (time.perf_counter() - start) / count

    times = {}
    for precision, mixed in (("bf16-mixed", True), ("32-true", False)):
        milliseconds(3, mixed)  # the first episodes compile kernels
        times[f"the episode, {precision}"] = milliseconds(PROFILED_EPISODES, mixed)
    with torch.profiler.profile() as profiler:
        milliseconds(PROFILED_EPISODES)
    events = sorted(profiler.key_averages(), key=lambda event: -event.self_cpu_time_total)[:PROFILED_OPERATORS]
    times |= {event.key: event.self_cpu_time_total / 1000 / PROFILED_EPISODES for event in events}
    hardware = describe_hardware(device)
    return [{"part": part, "milliseconds": round(taken, 1), "hardware": hardware} for part, taken in times.items()]


def compare(episodes: int, threads: int) -> list[dict[str, object]]:
    import torch

    from handful.research.hardware import describe_hardware

    torch.set_num_threads(threads)
    seconds = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, episodes)
        ours = ["-m", "handful", "train", "protonet", "--recipe", folder / "recipe.toml", "--runs", folder]
        theirs = [__file__, "--easyfsl", folder / "episodes.npz", "--workers"]
        commands = {"Handful": [*ours, "--device", "cpu"], "easyfsl": [*theirs, "0"]}
        for system, command in (commands | {"easyfsl with 2 loader processes": [*theirs, "2"]}).items():
            start, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": str(threads)}
            subprocess.run([sys.executable, *command], check=True, env=environment, stdout=subprocess.DEVNULL)
            seconds[system] = time.perf_counter() - start
    return [
        {
            "system": system,
            "episodes": episodes,
            "seconds_with_start_up": round(taken, 1),
            "times_handful": round(taken / seconds["Handful"], 2),
            "hardware": describe_hardware(torch.device("cpu")),
        }
        for system, taken in seconds.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=150)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--easyfsl", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--workers", type=int, help=argparse.SUPPRESS)
    parser.add_argument("-o", "--output", type=Path)
    arguments = parser.parse_args()
    if arguments.easyfsl:
        train_easyfsl(arguments.easyfsl, arguments.workers)
        return
    from handful.cli.output import write_rows

    rows = profile(arguments.threads) if arguments.profile else compare(arguments.episodes, arguments.threads)
    write_rows(list(rows[0]), rows, output=arguments.output)


if __name__ == "__main__":
    main()
