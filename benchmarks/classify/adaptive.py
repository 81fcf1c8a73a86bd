"""What `--speed adaptive` loses beside `balanced`, and how much of the encoder's work it saves.

    python -m benchmarks.classify.adaptive IMAGES [--encoder best] [--tasks 10] [--sets clothing,cub20]

A task has up to eight classes of 5 or 10 examples, in turn. It is asked about the other images of those classes, and
about up to four further classes. `python -m benchmarks.speed IMAGES adaptive` times the two speeds.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.image_sets import STAGE_SETS, class_folders
from benchmarks.output import print_rows
from handful import ImageClassifier

MOST_KNOWN, MOST_UNKNOWN = 8, 4


def task(classes: list[list[Path]], encoder: str, seed: int) -> dict[str, float]:
    generator, shots = np.random.default_rng(seed), (5, 10)[seed % 2]
    drawn = [generator.permutation(np.array(classes[at])).tolist() for at in generator.permutation(len(classes))]
    count = min(MOST_KNOWN, len(drawn) - max(1, len(drawn) // 5))
    known = [file for files in drawn[:count] for file in files[shots:]]
    truth = np.array([label for label, files in enumerate(drawn[:count]) for _ in files[shots:]])
    unknown = [file for files in drawn[count : count + MOST_UNKNOWN] for file in files]
    figures = {}
    for speed in ("balanced", "adaptive"):
        model = ImageClassifier(encoder=encoder, speed=speed)
        model.fit([file for files in drawn[:count] for file in files[:shots]], np.repeat(range(count), shots))
        answers = model.classify(known)
        figures |= {
            f"{speed}_accuracy": np.mean(truth == [answer.closest for answer in answers]),
            f"{speed}_confidence": np.mean([answer.confidence for answer in answers]),
            f"{speed}_rejected": np.mean([answer.status == "unknown" for answer in answers]),
            f"{speed}_caught": model.is_unknown(unknown).mean(),
        }
    early = [features.outputs is not None for features in model._fitted.query_featurizer.features_of_all(known)]
    said = {"said_accuracy": model.estimate().accuracy, "said_work": model._fitted.provenance.staged_cost}
    return figures | said | {"left_early": np.mean(early), "drifted": float(model.check(known).drifted)}


def rows(arguments: argparse.Namespace) -> Iterator[dict[str, object]]:
    means = []
    for name in arguments.sets.split(","):
        folders = class_folders(arguments.images, name)[: MOST_KNOWN + MOST_UNKNOWN]
        classes = [sorted(folder.iterdir())[: arguments.images_a_class] for folder in folders]
        tasks = [task(classes, arguments.encoder, seed) for seed in range(arguments.tasks)]
        means.append({figure: np.mean([one[figure] for one in tasks]) for figure in tasks[0]})
        yield {"set": name} | means[-1]
    yield {"set": "mean"} | {figure: np.mean([one[figure] for one in means]) for figure in means[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--encoder", default="dinov2-small")
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--images-a-class", type=int, default=30)
    parser.add_argument("--sets", default=",".join(STAGE_SETS))
    warnings.simplefilter("ignore")
    print_rows(rows(parser.parse_args()))
