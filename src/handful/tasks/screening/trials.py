"""Trials with small animals. People choose clear examples, so a limit from those alone would lose the distant ones.

A trial is an example's animal, shrunk and pasted into an empty example that was taken in the same kind of light.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image, ImageFilter

from handful.errors import UnreadableImageError
from handful.features.featurizer import Featurizer
from handful.features.samples import Sample
from handful.heads.spaces import unit
from handful.model.table import ExampleTable
from handful.tasks.screening.novelty import SAMPLE_SPOTS, SPOT, Memory, even_sample, in_spots

TRIALS = 40  # enough for a miss rate of 2.5%
SHARES = (0.01, 0.03)  # of the frame, that a pasted animal covers
HOSTS = 6  # the most alike empty examples, of which one is chosen
SIDE = 896  # pixels; the encoder sees fewer
KEPT_SPOTS = 4
HASH_BYTES = 64


def add_trials(
    table: ExampleTable,
    samples: Mapping[int, Sample],
    tokens: Mapping[int, np.ndarray],
    empty: np.ndarray,
    featurizer: Featurizer,
) -> None:
    """Fill `patches` of the rows that have `tokens` with their trials: for each, its host's hash and its oddest spots.

    Args:
        samples: Of each readable row.
        empty: The rows of the empty examples.
    """
    if not (len(empty) and tokens):
        return
    memory = Memory.of(table.studies[empty].tolist(), empty.tolist(), table.embeddings.shape[1])
    maps = {row: memory.distances(grid) for row, grid in tokens.items()}
    # A frame of a burst may have the label and not show the animal, so only the clearer half is used.
    clearest = sorted(maps, key=lambda row: -in_spots(maps[row]).mean(1).max())[: (len(maps) + 1) // 2]
    random, made = np.random.default_rng(0), []

    def pictures() -> Iterator[Image.Image]:
        for row in np.resize(clearest, TRIALS).tolist():
            alike = empty[np.argsort(-unit(table.embeddings[empty]) @ table.embeddings[row])[:HOSTS]]
            host = int(random.choice(alike))
            try:
                animal, scene = (_picture(samples[one], featurizer) for one in (row, host))
            except UnreadableImageError:  # It has gone since it was read.
                continue
            made.append((row, host))
            yield pasted(animal, maps[row], scene, random)

    for number, features in enumerate(featurizer.features_of_all(pictures())):
        if features.tokens is not None:
            row, host = made[number]
            oddest = np.argsort(-in_spots(memory.distances(features.tokens)).mean(1))[:KEPT_SPOTS]
            spots = np.concatenate([even_sample(features.tokens), in_spots(features.tokens)[oddest]])
            trial = table.hashes[host].encode() + spots.tobytes()
            table.patches[row] = (table.patches[row] or b"") + trial


def trials_in(kept: bytes, width: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each trial's host and spots."""
    for record in np.frombuffer(kept, np.int8).reshape(-1, HASH_BYTES + (SAMPLE_SPOTS + KEPT_SPOTS) * SPOT * width):
        yield record[:HASH_BYTES].tobytes().decode(), record[HASH_BYTES:].reshape(-1, SPOT, width)


def _picture(sample: Sample, featurizer: Featurizer) -> Image.Image:
    picture = sample.picture(SIDE, featurizer.reading)
    picture.thumbnail((SIDE, SIDE))
    return picture


def pasted(picture: Image.Image, distances: np.ndarray, scene: Image.Image, random: np.random.Generator) -> Image.Image:
    """The scene with the part of the picture where the patches' `distances` are high, at a small size."""
    is_animal = distances >= (np.median(distances) + distances.max()) / 2
    mask = Image.fromarray(is_animal.astype(np.uint8) * 255).resize(picture.size, Image.Resampling.BILINEAR)
    box = mask.getbbox() or (0, 0, *picture.size)
    share = min(random.uniform(*SHARES), is_animal.mean())
    scale = np.sqrt(share * scene.width * scene.height / (is_animal.mean() * picture.width * picture.height))
    size = [min(max(round((box[axis + 2] - box[axis]) * scale), 1), scene.size[axis]) for axis in (0, 1)]
    left, top = (int(random.integers(scene.size[axis] - size[axis] + 1)) for axis in (0, 1))
    outline = mask.resize((size[0], size[1]), box=box).filter(ImageFilter.GaussianBlur(1))
    scene.paste(picture.resize((size[0], size[1]), box=box), (left, top), outline)
    return scene
