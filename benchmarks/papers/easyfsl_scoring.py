"""ProtoNet and SimpleShot here and in easyfsl, on the same cached features and episodes: agreement and speed.

It needs easyfsl (docs/research-extending.md) and the runs `protonet` and `simpleshot`.

python -m benchmarks.papers.easyfsl_scoring -o benchmarks/papers/results/tools/easyfsl_scoring.csv
python -m benchmarks.papers.easyfsl_scoring --fixture tests/fixtures/easyfsl.safetensors
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import DataLoader

import examples.easyfsl_compatibility  # noqa: F401
from handful.cli.output import write_rows
from handful.research.data import Split, open_dataset
from handful.research.episodes import Episodes, EpisodeSampler, Task
from handful.research.features import embed
from handful.research.hardware import describe_hardware
from handful.research.runs import Run, default_runs, load_run
from handful.research.scoring import answer

# isort: split
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import FewShotClassifier, PrototypicalNetworks, SimpleShot
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate

NAMES = ("protonet", "simpleshot")


def counterpart(run: Run) -> FewShotClassifier:
    if run.recipe.method == "simpleshot":
        return SimpleShot(feature_centering=run.method.get_buffer("centre"), feature_normalization=2)
    return PrototypicalNetworks()


@torch.no_grad()
def their_predictions(classifier: FewShotClassifier, episodes: Episodes, features: Tensor) -> Tensor:
    """(episodes, queries), from the classifier's two calls and without easyfsl's loader."""
    _, way, shot = episodes.support.shape
    labels, predictions = torch.arange(way).repeat_interleave(shot), []
    for support, queries in zip(episodes.support.flatten(1), episodes.queries, strict=True):
        classifier.process_support_set(features.index_select(0, support), labels)
        predictions.append(classifier(features.index_select(0, queries)).argmax(1))
    return torch.stack(predictions)


def their_loader(split: Split, task: Task, episodes: Episodes, features: Tensor) -> DataLoader:
    """The loader of easyfsl's own benchmark script, with our episodes in place of its sampler's draws."""
    dataset = FeaturesDataset(split.labels.tolist(), features, list(split.classes))
    collate = TaskSampler(dataset, task.way, task.shot, task.queries, len(episodes)).episodic_collate_fn
    by_class = torch.cat([episodes.support, episodes.queries.unflatten(1, (task.way, task.queries))], 2)
    return DataLoader(dataset, batch_sampler=by_class.flatten(1).tolist(), collate_fn=collate)


def median_seconds(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The jobs take turns, after one round to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in seconds.items()}


def compare(run: Run, split: Split, repeats: int) -> dict[str, object]:
    task, features, classifier = Task(), embed(run.method, split), counterpart(run)
    episodes = EpisodeSampler(task, split).sample(range(600))
    loader, ours = their_loader(split, task, episodes, features), answer(run.method, episodes, features)
    jobs: dict[str, Callable[[], object]] = {
        "ours": lambda: answer(run.method, episodes, features).accuracy(),
        "evaluate": lambda: evaluate(classifier, loader, "cpu", use_tqdm=False),
        "calls": lambda: their_predictions(classifier, episodes, features),
    }
    assert abs(evaluate(classifier, loader, "cpu", use_tqdm=False) - ours.accuracy().mean()) < 1e-3
    seconds = median_seconds(jobs, repeats)
    return {
        "method": run.title,
        "queries": ours.predicted.size,
        "same_prediction": int(np.sum(ours.predicted == their_predictions(classifier, episodes, features).numpy())),
        "seconds": round(seconds["ours"], 3),
        "easyfsl_seconds": round(seconds["evaluate"], 3),
        "ratio": round(seconds["evaluate"] / seconds["ours"], 1),
        "ratio_without_its_loader": round(seconds["calls"] / seconds["ours"], 1),
        "hardware": describe_hardware(torch.device("cpu")),
    }


def write_fixture(runs: list[Run], split: Split, file: Path) -> None:
    """SimpleShot's features of a few images, in half precision, and what easyfsl predicts from them."""
    split, stored = split.limited(10), {"centre": runs[-1].method.get_buffer("centre")}
    stored["features"] = embed(runs[-1].method, split).half()
    for shot in (1, 5):
        episodes = EpisodeSampler(Task(shot=shot, queries=5), split).sample(range(40))
        stored |= {f"support/{shot}": episodes.support.short(), f"queries/{shot}": episodes.queries.short()}
        for name, run in zip(NAMES, runs, strict=True):
            predictions = their_predictions(counterpart(run), episodes, stored["features"].float())
            stored[f"{name}/{shot}"] = predictions.to(torch.int8)
    save_file(stored, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=default_runs("cifar_fs", "conv4", "laptop"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--fixture", type=Path, help="Write the tests' fixture, and time nothing.")
    parser.add_argument("-o", "--output", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    runs = [load_run(arguments.runs / name) for name in NAMES]
    split = open_dataset(runs[0].recipe.data).split("test")
    if arguments.fixture:
        write_fixture(runs, split, arguments.fixture)
        return
    rows = [compare(run, split, arguments.repeats) for run in runs]
    write_rows(list(rows[0]), rows, output=arguments.output)


if __name__ == "__main__":
    main()
