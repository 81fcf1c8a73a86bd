"""How well the audit of `handful fit --checkpoint` finds the noisy supports of CIFAR-FS episodes.

python -m benchmarks.papers.checkpoint_audit -o benchmarks/papers/results/tools/checkpoint_audit.csv
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from handful.cli.output import write_rows
from handful.heads import Examples
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.research.data import open_dataset
from handful.research.episodes import EpisodeSampler, Task
from handful.research.features import embed
from handful.research.runs import load_run

NOISES = (("none", 0), ("in_task", 0.2), ("out_of_task", 0.2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default=Path(__file__).parents[2] / "checkpoints" / "ideal-b")
    parser.add_argument("--classes", default="test")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("-o", "--output", type=Path)
    arguments = parser.parse_args()
    pipeline = Pipeline.of(FitOptions(checkpoint=arguments.run))
    run, head = load_run(arguments.run), pipeline.head.build(pipeline.featurizer.spaces)
    split = open_dataset(run.recipe.data).split(arguments.classes)
    features, rows = embed(run.method, split).flatten(1).numpy(), []
    for shot in (5, 10):
        labels = np.repeat(np.arange(5), shot)
        for noise, rate in NOISES:
            episodes = EpisodeSampler(Task(shot=shot, noise=noise, rate=rate), split).sample(range(arguments.episodes))
            fits = [
                head.fit(Examples.plain(features[numbers], labels)) for numbers in episodes.support.flatten(1).numpy()
            ]
            flagged, noisy = np.concatenate([fit.believed != labels for fit in fits]), episodes.noisy.flatten().numpy()
            suspicion = np.concatenate([fit.suspicion for fit in fits])
            shares = {
                "auroc": roc_auc_score(noisy, suspicion) if rate else None,
                "bad_flagged": flagged[noisy].mean() if rate else None,
                "good_flagged": flagged[~noisy].mean(),
            }
            percent = {name: share and round(100 * float(share), 1) for name, share in shares.items()}
            rows.append({"examples_per_class": shot, "noise": noise, "rate": rate, **percent})
    write_rows(list(rows[0]), rows, output=arguments.output)


if __name__ == "__main__":
    main()
