"""How well a detector finds, names and counts, whether its promises hold, and what bad boxes do to it.

    python -m benchmarks.objects.quality clean|by-name|noisy|left-out EXAMPLES SOURCE...

Each of five draws takes so many example images from a pool of 30, and is tested on 25 others. The pool comes from
every second image of a source by name, and the test images from those between. Each row is the mean over the draws.

`clean` compares the stated recall, precision and counts with what happens. Counts are checked on all test images and on
each five of them. `by-name` does the same with the pool from the first half of the names, and tests from the second.

`noisy` gives a fifth of the boxes another class, leaves a fifth out, and adds a tenth as many stray
ones. An AUROC tells one kind of fault from the good boxes or, for missing boxes, from the other candidates that the
audit lists; one that it does not list has a suspicion of 0. `left-out` fits without each draw's class in turn, whose
boxes become regions that are ignored.
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.output import print_rows
from handful import ObjectDetector
from handful.boxes import iou
from handful.features.samples import Sample
from handful.model.fitting import fit
from handful.model.listing import ListedExamples
from handful.model.options import FitOptions
from handful.sources import find_examples
from handful.tasks.detection.examples import CORNERS

DRAWS, POOL, TESTED, BATCH = 5, 30, 25, 5
Frames = dict[Path, list[tuple]]
Figures = dict[str, float]


def pool_and_tests(source: str, by_name: bool = False) -> tuple[Frames, Frames]:
    found, frames = find_examples(source, split="train", limited=False, with_boxes=True), defaultdict(list)
    for path, label, box in zip(found.paths, found.labels, found.boxes, strict=True):
        frames[path] += [(label, *box)] if label else []
    rng, paths = np.random.default_rng(0), list(frames)
    halves = (paths[: len(paths) // 2], paths[len(paths) // 2 :]) if by_name else (paths[::2], paths[1::2])
    pool, tests = (rng.permutation(half)[:most] for half, most in zip(halves, (POOL, TESTED), strict=True))
    return {path: frames[path] for path in pool}, {path: frames[path] for path in tests}


def drawn(pool: Frames, count: int, draw: int) -> Frames:
    return {path: pool[path] for path in np.random.default_rng(draw).permutation(list(pool))[:count]}


def clean(examples: Frames, tests: Frames, draw: int) -> Figures:
    detector = ObjectDetector().fit(list(examples), examples.values())
    found, stated = detector.evaluate(list(tests), tests.values()), detector.estimate()
    model, truth, held = detector._fitted, np.array(list(map(len, tests.values()))), []
    rows = [model.row(answer) for answer in found.run.answers]
    for part in [*(slice(start, start + BATCH) for start in range(0, len(rows), BATCH)), slice(None)]:
        *_, total = model.task.count_listing(model, rows[part])[1]
        held.append(total["low"] <= truth[part].sum() <= total["high"])
    return {
        **{name: getattr(found, name) or 0.0 for name in ("ap50_any_class", "ap50", "ap_any_class")},
        "recall": found.recall.value,
        "recall_off": abs(stated.recall.value - found.recall.value),
        "precision": found.precision.value,
        "precision_off": abs(stated.precision.value - found.precision.value),
        "total_off": abs(total["estimated"] / truth.sum() - 1),
        "interval_holds": np.mean(held),
        "known_rejected": found.known_rejected.value,
        "boxes_flagged": detector.audit_.suspect.mean(),
    }


def spoiled(examples: Frames, rng: np.random.Generator) -> tuple[Frames, list[str], Frames]:
    """The spoiled boxes, the kind of each row of the audit, and the boxes that were left out."""
    everything = [found for objects in examples.values() for found in objects]
    classes, frames, kinds, missing = sorted({found[0] for found in everything}), {}, [], {}
    for path, objects in examples.items():
        frames[path], missing[path], size = [], [], np.array(Image.open(path).size)
        for label, *box in objects:
            fate = rng.choice(["missing", "label", "good"], p=[0.2, 0.2, 0.6] if classes[1:] else [0.2, 0, 0.8])
            label = rng.choice([other for other in classes if other != label]) if fate == "label" else label
            (missing if fate == "missing" else frames)[path].append((label, *box))
            kinds += [fate] * bool(fate != "missing")
        for number in rng.integers(len(everything), size=rng.binomial(len(objects), 0.1)):
            sides = np.minimum(np.subtract(everything[number][3:], everything[number][1:3]), size)
            places = np.tile(rng.random((50, 2)) * (size - sides), 2) + [0, 0, *sides]  # noqa: RUF005
            free = places[iou(places, np.array([found[1:] for found in objects])).max(1) < 0.15][:1]
            frames[path] += [(rng.choice(classes), *box) for box in free]
            kinds += ["stray"] * len(free)
        kinds += ["empty"] * (not frames[path])
    return frames, kinds, missing


def auroc(faulty: list[float] | np.ndarray, good: list[float] | np.ndarray) -> float:
    return roc_auc_score([1] * len(faulty) + [0] * len(good), [*faulty, *good]) if len(faulty) and len(good) else np.nan


def noisy(examples: Frames, tests: Frames, draw: int) -> Figures:
    frames, kinds, missing = spoiled(examples, np.random.default_rng(draw))
    detector, kinds = ObjectDetector().fit(list(frames), frames.values()), np.array(kinds)
    found, suspicion, real, others = detector.evaluate(list(tests), tests.values()), detector.audit_.suspicion, [], []
    for path, objects in missing.items():
        rows = [row for row in detector.unboxed_ if Path(row["path"]).name == path.name]
        listed = np.array([[row[name] for name in (*CORNERS, "suspicion")] for row in rows]).reshape(-1, 5)
        same = iou(np.array([box for _, *box in objects]).reshape(-1, 4), listed[:, :4]) > 0.3
        real += list((same * listed[:, 4]).max(1, initial=0))
        others += list(listed[~same.any(0), 4])
    return {
        "ap50_any_class": found.ap50_any_class,
        "ap50": found.ap50,
        **{f"{kind}_auroc": auroc(suspicion[kinds == kind], suspicion[kinds == "good"]) for kind in ("label", "stray")},
        "missing_auroc": auroc(real, others),
    }


def left_out(examples: Frames, tests: Frames, draw: int) -> Figures:
    classes = sorted({found[0] for objects in tests.values() for found in objects})
    hidden, rows = classes[draw % len(classes)], [(path, *found) for path in examples for found in examples[path]]
    labels = np.array(["" if label == hidden else label for _, label, *_ in rows])
    listed = ListedExamples([Sample(path, tuple(box)) for path, _, *box in rows], labels)
    detector, scores = ObjectDetector(), defaultdict(list)
    detector._adopt(fit(listed, FitOptions(task=detector.task.name))[0])
    found = detector.evaluate(list(tests), tests.values())
    for frame in found.run.frames:
        for row, true in zip(*frame.judged, strict=True):
            if true >= 0:
                scores[frame.labels[true] == hidden].append(
                    found.run.answers[frame.number].outputs["unknown_score"][row]
                )
    return {"found": found.recall_by_class[hidden].value, "unknown_auroc": auroc(scores[True], scores[False])}


def measured(trial: str, count: int, source: str) -> dict[str, object]:
    pool, tests = pool_and_tests(source, by_name=trial == "by-name")
    measure = {"clean": clean, "by-name": clean, "noisy": noisy, "left-out": left_out}[trial]
    draws = [measure(drawn(pool, count, draw), tests, draw) for draw in range(DRAWS)]
    means = {name: np.nanmean([figures[name] for figures in draws]) for name in draws[0]}
    return {"set": Path(source).name, "examples": count} | means


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_rows(measured(sys.argv[1], int(sys.argv[2]), source) for source in sys.argv[3:])
