"""What each speed and each encoder gives on the same few-example tasks."""

import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import paired_cosine_distances

from benchmarks.speed.page import Table
from benchmarks.speed.photos import Photos, classes_of
from handful import EmbeddingClassifier, ImageClassifier
from handful.encoders import DEFAULT_SPEED, open_encoder
from handful.encoders.lookup import BEST_PARTS, RELEASES
from handful.encoders.speeds import FIXED_SPEEDS
from handful.images import decode
from handful.sources import find_images

SETS = ("clothing", "cub20", "grocery", "leaves", "neu_steel")
EXAMPLES, MOST_KNOWN, MOST_UNKNOWN = 5, 10, 5
DRAWS = 100
ENCODERS = {"dinov2-small": ("dinov2-small",), "siglip2-base": ("siglip2-base",), "best": BEST_PARTS}
LICENCE = "Apache 2.0"  # of each of them


class Scores(NamedTuple):
    """In percent."""

    accuracy: float
    auroc: float
    unknowns_caught: float
    known_rejected: float


def encoders(photos: Photos) -> Table:
    table = []
    for name, parts in ENCODERS.items():
        mean = Scores(*np.mean([_scores(_photos(photos, one), parts) for one in SETS], axis=0))
        table.append(
            {
                "`--encoder`": f"`{name}`",
                "Accuracy": f"{mean.accuracy:.1f}",
                "Unknown AUROC": f"{mean.auroc:.1f}",
                "Unknowns caught": f"{mean.unknowns_caught:.0f}",
                "Images a second, each core": f"{1 / _seconds(name):.0f}",
                "Download, MB": f"{sum(release.megabytes for release in RELEASES if release.name in parts):,}",
                "Licence": LICENCE,
            }
        )
    return table


def sets(photos: Photos) -> Table:
    table = []
    for name in SETS:
        default, best = (_scores(_photos(photos, name), ENCODERS[encoder]) for encoder in ("dinov2-small", "best"))
        table.append(
            {
                "Set": name,
                "Accuracy": f"{default.accuracy:.1f} → {best.accuracy:.1f}",
                "Unknown AUROC": f"{default.auroc:.1f} → {best.auroc:.1f}",
                "Known images rejected": f"{default.known_rejected:.1f} → {best.known_rejected:.1f}",
            }
        )
    return table


def speeds(photos: Photos) -> Table:
    samples, table = [_sample(_photos(photos, name), classes=8, each=15) for name in SETS], []
    for name, parts in ENCODERS.items():
        exact, *others = (
            np.mean([_scores(paths, parts, speed) for paths in samples], axis=0) for speed in FIXED_SPEEDS
        )
        row = {"`--encoder`": f"`{name}`"}
        for speed, scores in zip(FIXED_SPEEDS[1:], others, strict=True):
            change = Scores(*(scores - exact))
            row |= {f"Accuracy, `{speed}`": f"{change.accuracy:+.1f}", f"AUROC, `{speed}`": f"{change.auroc:+.1f}"}
        table.append(row)
    return table


def resampling(photos: Photos) -> Table:
    """SigLIP 2's own processor scales bilinearly, and Handful bicubically."""
    encoder, table = open_encoder("siglip2-base", DEFAULT_SPEED), []
    square = (encoder.spec.size, encoder.spec.size)
    for name in SETS:
        paths = _sample(_photos(photos, name), classes=8, each=12)
        pictures = [decode(path, encoder.spec.least_jpeg_side) for one in paths for path in one]
        bicubic = encoder.embed(np.stack([encoder.prepare(picture) for picture in pictures]))
        bilinear = encoder.embed(np.stack([picture.resize(square, Image.Resampling.BILINEAR) for picture in pictures]))
        ours, theirs = (_scores_of(paths, [vectors]) for vectors in (bicubic, bilinear))
        table.append(
            {
                "Set": name,
                "Accuracy": f"{ours.accuracy:.1f} → {theirs.accuracy:.1f}",
                "Unknown AUROC": f"{ours.auroc:.1f} → {theirs.auroc:.1f}",
                "Mean cosine distance": f"{paired_cosine_distances(bicubic, bilinear).mean():.3f}",
            }
        )
    return table


def _photos(photos: Photos, name: str) -> list[list[Path]]:
    """Each class's photos, less the classes on which the default head was trained."""
    classes = classes_of(photos.sets / name)
    classes = classes[1::2] if name == "grocery" else [one for one in classes if not one.name.startswith("tomato")]
    return [list(find_images([folder])) for folder in classes]


def _sample(paths: list[list[Path]], classes: int, each: int) -> list[list[Path]]:
    random = np.random.default_rng(0)
    return [list(random.permutation(paths[number])[:each]) for number in random.permutation(len(paths))[:classes]]


def _scores(paths: list[list[Path]], parts: tuple[str, ...], speed: str = DEFAULT_SPEED) -> Scores:
    """Each part embeds by itself, so that the cache serves it again."""
    flat = [path for one in paths for path in one]
    return _scores_of(paths, [ImageClassifier(encoder=part, speed=speed).transform(flat) for part in parts])


def _scores_of(paths: list[list[Path]], spaces: list[np.ndarray]) -> Scores:
    """The draws depend on the labels alone."""
    labels = np.repeat(range(len(paths)), [len(one) for one in paths])
    random, vectors, scores = np.random.default_rng(0), np.hstack(spaces), []
    for _ in range(DRAWS):
        known, unknown = np.split(random.permutation(len(paths)), [min(MOST_KNOWN, 2 * len(paths) // 3)])
        examples = np.concatenate([random.permutation(np.flatnonzero(labels == c))[:EXAMPLES] for c in known])
        queries = np.setdiff1d(np.flatnonzero(np.isin(labels, [*known, *unknown[:MOST_UNKNOWN]])), examples)
        model = EmbeddingClassifier(spaces=tuple(space.shape[1] for space in spaces))
        answers = model.fit(vectors[examples], labels[examples]).classify(vectors[queries])
        is_unknown = np.isin(labels[queries], unknown)
        right = np.array([answer.closest for answer in answers]) == labels[queries]
        rejected = np.array([answer.status == "unknown" for answer in answers])
        auroc = roc_auc_score(is_unknown, [answer.unknown_score for answer in answers])
        scores.append((right[~is_unknown].mean(), auroc, rejected[is_unknown].mean(), rejected[~is_unknown].mean()))
    return Scores(*100 * np.mean(scores, axis=0))


def _seconds(name: str) -> float:
    """The processor time of one image."""
    encoder, times = open_encoder(name, DEFAULT_SPEED), []
    pixels = np.random.default_rng(0).integers(0, 256, (1, encoder.spec.size, encoder.spec.size, 3), np.uint8)
    for _ in range(9):
        start = time.thread_time()
        encoder.embed(pixels)
        times.append(time.thread_time() - start)
    return median(times)
