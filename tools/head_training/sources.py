"""The pools of vectors that tasks are drawn from: embedded image sets, and synthetic clusters."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from handful.errors import InputError
from handful.heads.spaces import unit

SET_SHARES = {"cifar100": 5.0, "mini_imagenet": 1.5, "grocery": 2.0, "leaves": 1.5, "omniglot": 0.6}
ENCODER_SHARES = {"dinov2": 5.0, "siglip2": 3.0, "both": 2.0, "conv4": 4.5, "resnet18": 1.8, "pixels": 0.5}
SPACE_SHARES = (0.8, 0.2)
SYNTHETIC_SHARE = 0.13


@dataclass
class Source:
    """Unit vectors (classes, images, dimensions), how often to use them, and the sources that are junk to them."""

    name: str
    vectors: np.ndarray
    share: float = 1.0
    strangers: list[Source] = field(default_factory=list, repr=False)

    @cached_property
    def means(self) -> np.ndarray:
        return self.vectors.mean(1)

    @cached_property
    def kinship(self) -> np.ndarray:
        """(classes, classes) how alike two classes are, in standard deviations."""
        directions = unit(self.means - self.means.mean(0))
        cosines = directions @ directions.T
        return cosines / cosines.std()


def read_spaces(file: Path) -> list[np.ndarray]:
    """A file of `X`, `y` and optionally `spaces`, as unit vectors (classes, images, dimensions) for each space."""
    with np.load(file) as stored:
        vectors, names = stored["X"].astype(np.float32), stored["y"]
        widths = stored.get("spaces", [vectors.shape[1]])
    classes, counts = np.unique(names, return_counts=True)
    grouped = np.stack([vectors[names == name][: counts.min()] for name in classes])
    return [unit(space) for space in np.split(grouped, np.cumsum(widths)[:-1], axis=-1)]


def synthetic(generator: np.random.Generator, classes: int, images: int, width: int) -> np.ndarray:
    """Clusters in families, with uneven spectra, heavy tails and directions of their own."""
    normal = generator.standard_normal
    spectrum = np.arange(1, width + 1) ** -max(0, generator.uniform(-0.3, 0.7))
    families = normal((classes // 4, width))[generator.integers(classes // 4, size=classes)]
    means = (normal((classes, width)) + generator.uniform(0, 1) * families) * spectrum
    noise = normal((classes, images, width)) * generator.permutation(spectrum) ** generator.uniform(0, 0.5) * spectrum
    own = normal((classes, images, 3)) @ (normal((classes, 3, width)) * spectrum)
    noise = noise / noise.std() + max(0, generator.uniform(-0.4, 0.8)) * own / own.std()
    noise *= np.exp(max(0, generator.uniform(-0.15, 0.25)) * (normal((classes, images, 1)) + normal((classes, 1, 1))))
    vectors = means[:, None] / means.std() + noise * 0.25 * 5 ** -generator.random() * np.sqrt(width)
    vectors += generator.choice([0, 0, 1, 3]) * vectors.std() * normal(width)
    if width >= 16 and generator.random() < 0.3:
        vectors = np.maximum(vectors, 0) + 1e-3
    return unit(vectors).astype(np.float32)


def _read_all(folder: Path) -> dict[tuple[str, str], list[np.ndarray]]:
    """The spaces of each set and encoder. The encoder `both` is DINOv2 and SigLIP 2 side by side, at equal weight."""
    found = {}
    for file in sorted(folder.glob("*-*.npz")):
        images_set, encoder = file.stem.rsplit("-", 1)
        found[images_set, encoder] = read_spaces(file)
    for images_set in SET_SHARES:
        if (images_set, "dinov2") in found and (images_set, "siglip2") in found:
            spaces = [found[images_set, encoder][0] for encoder in ("dinov2", "siglip2")]
            found[images_set, "both"] = [unit(side_by_side(spaces))]
    return found


def side_by_side(spaces: list[np.ndarray]) -> np.ndarray:
    """(classes, images, all dimensions) for the images that every space has."""
    images = min(space.shape[1] for space in spaces)
    return np.concatenate([space[:, :images] for space in spaces], axis=-1)


def read_sources(folder: Path, synthetic_seed: int | None = None) -> list[Source]:
    """Every space of every `<set>-<encoder>.npz` in the folder, and synthetic sources if there is a seed."""
    kinds: dict[object, list[Source]] = {}
    for (images_set, encoder), spaces in _read_all(folder).items():
        for number, vectors in enumerate(spaces):
            share = SET_SHARES.get(images_set, 1.0) * ENCODER_SHARES.get(encoder, 1.0) * SPACE_SHARES[number]
            kinds.setdefault((encoder, number, vectors.shape[-1]), []).append(
                Source(f"{images_set}-{encoder}.{number}", vectors, share)
            )
    if not kinds:
        raise InputError(f"{folder} holds no embeddings: pass --images to make them.")
    if synthetic_seed is not None:
        generator = np.random.default_rng(synthetic_seed)
        widths, shapes = (2, 3, 6, 12, 24, 48, 96, 192, 384), ((120, 45), (40, 130), (24, 260))
        share = SYNTHETIC_SHARE * sum(x.share for kind in kinds.values() for x in kind) / (len(widths) * len(shapes))
        for width in widths:
            kinds[width] = [Source("synthetic", synthetic(generator, *shape, width), share) for shape in shapes]
    for kind in kinds.values():
        for source in kind:
            source.strangers = [other for other in kind if other is not source]
    return [source for kind in kinds.values() for source in kind]
