"""Draws training tasks: first what each example and query shows, then vectors for them."""

from dataclasses import dataclass

import numpy as np

from handful.heads.spaces import unit
from tools.head_training.sources import Source

KNOWN_QUERIES = 18
UNKNOWN_QUERIES = 14
JUNK = -1
WRONG, PAIRED, FOREIGN, STRANGE = range(4)
SHOTS_SHARE, MOST_WITH_SHOTS = 0.12, 50  # of the tasks of up to so many examples have several shots of them
NO_SHOTS = np.zeros(0, int)

Generator = np.random.Generator


@dataclass(frozen=True)
class Task:
    """E examples of C classes, and Q queries. A truth of C means "no class".

    Attributes:
        examples: (E, dimensions) unit vectors.
        given: (E, C) the labels, one-hot, or shared between the labels of copies that conflict.
        confirmed: (E,) True where the label is vouched for.
        truth: (E,) what each example shows.
        queries: (Q, dimensions) unit vectors, the known ones first.
        answers: (Q,) what each query shows.
        source: The name of the source.
        shots: (further shots, dimensions) unit vectors, each another shot of one of the examples.
    """

    examples: np.ndarray
    given: np.ndarray
    confirmed: np.ndarray
    truth: np.ndarray
    queries: np.ndarray
    answers: np.ndarray
    source: str
    shots: np.ndarray


def _between(generator: Generator, low: float, high: float, size: int | None = None) -> np.ndarray:
    """Uniform in the logarithm."""
    return np.exp(generator.uniform(np.log(low), np.log(high), size))


def draw_sizes(generator: Generator) -> np.ndarray:
    """(classes,) how many examples each class has: 1 to 100 classes of 1 to 100."""
    # share, classes, examples a class, most examples in all
    kinds = (
        (0.30, (4, 7), (4, 7), 60),
        (0.27, (3, 9), (3, 12), 90),
        (0.06, (1, 3), (1, 30), 60),
        (0.10, (2, 25), (1, 4), 80),
        (0.15, (2, 13), (6, 101), 420),
        (0.06, (8, 33), (2, 16), 260),
        (0.06, (20, 101), (1, 25), 700),
    )
    _, classes, examples, most = kinds[generator.choice(len(kinds), p=[kind[0] for kind in kinds])]
    count = int(_between(generator, *classes))
    style = generator.random()
    sizes = _between(generator, *examples, count if style < 0.4 else 1) * np.ones(count)
    if style < 0.1:
        sizes = np.minimum(_between(generator, 1, 2 * examples[1], count), 100)
    return np.maximum(sizes * min(1, most / sizes.sum()), 1).astype(int)


def draw_shots_of(generator: Generator, size: int) -> np.ndarray:
    """(further shots,) the example that each is a shot of. Most tasks have none."""
    if size > MOST_WITH_SHOTS or generator.random() > SHOTS_SHARE:
        return NO_SHOTS
    repeated = generator.random(size) < generator.uniform(0.2, 1.5)
    return np.repeat(np.arange(size), repeated * generator.integers(1, generator.integers(2, 6), size))


def draw_noise(generator: Generator, sizes: np.ndarray, foreign: np.ndarray) -> np.ndarray:
    """(examples,) what each example shows: one of the classes, one of `foreign`, or `JUNK`."""
    classes = len(sizes)
    labels = np.repeat(np.arange(classes), sizes)
    if generator.random() < 0.3:
        return labels
    rate = generator.uniform(0.03, 0.3) if generator.random() < 0.4 else generator.uniform(0.3, 0.48)
    bad = np.round(rate * sizes) if generator.random() < 0.6 else generator.binomial(sizes, rate)
    if generator.random() < 0.3:  # a few slips in a good set, which is what most users have
        slips = generator.integers(1, 3 + len(labels) // 30)
        bad = np.bincount(generator.choice(labels, slips), minlength=classes)
    bad = np.minimum(bad, (sizes - 1) // 2 if generator.random() < 0.8 else sizes - 1)
    mixed = generator.dirichlet([1.5, 0.4, 1.5, 0.5])
    shares = mixed if generator.random() < 0.35 else np.eye(4)[generator.choice(4, p=[0.25, 0.27, 0.33, 0.15])]
    kinds = generator.choice(4, len(labels), p=shares)
    if classes == 1:
        kinds = np.maximum(kinds, FOREIGN)
    partner = (np.arange(classes) + 1) % classes if generator.random() < 0.8 else np.arange(classes)[::-1]
    wrong = (labels + generator.integers(1, max(classes, 2), len(labels))) % classes
    shown = np.choose(kinds, [wrong, partner[labels], generator.choice(foreign, len(labels)), JUNK])
    rank = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels]
    return np.where(rank < bad[labels], shown, labels)


def _occurrence(values: np.ndarray) -> np.ndarray:
    """How many equal values come before each one."""
    order = np.argsort(values, kind="stable")
    rank = np.empty(len(values), int)
    rank[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return rank


def _draw_vectors(generator: Generator, source: Source, shown: np.ndarray) -> np.ndarray:
    """Distinct images of the numbered classes, which are often look-alikes, made easier or harder."""
    classes, images, _ = source.vectors.shape
    pull = generator.choice([0.0, float(_between(generator, 0.5, 6))])
    chosen = np.argsort(-pull * source.kinship[generator.integers(classes)] - generator.gumbel(size=classes))
    chosen = generator.permutation(chosen[: shown.max() + 1])
    order = generator.random((len(chosen), images)).argsort(1)
    vectors = source.vectors[chosen[shown], order[shown, _occurrence(shown) % images]]
    if generator.random() < 0.4:
        means = source.means[chosen]
        scale = _between(generator, 0.4, 1.5) * np.exp(generator.uniform(0, 0.2) * generator.normal(size=len(chosen)))
        vectors += (scale[shown, None] - 1).astype(np.float32) * (vectors - means[shown])
    junk = shown == JUNK
    if junk.any() and source.strangers:
        stranger = source.strangers[generator.integers(len(source.strangers))].vectors
        kinds = generator.integers(len(stranger), size=int(_between(generator, 2, 60)))
        vectors[junk] = stranger[
            generator.choice(kinds, junk.sum()), generator.integers(stranger.shape[1], size=junk.sum())
        ]
    elif junk.any():
        vectors[junk] = generator.permuted(vectors[junk], axis=1)
    return vectors


def _shake(generator: Generator, source: Source, vectors: np.ndarray) -> np.ndarray:
    """Other shots of these vectors: each moves by a part of how some image differs from its class's mean."""
    classes, images = (generator.integers(count, size=len(vectors)) for count in source.vectors.shape[:2])
    return vectors + np.float32(generator.uniform(0.2, 0.8)) * (source.vectors[classes, images] - source.means[classes])


def _distort(generator: Generator, vectors: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Imitate other encoders, narrower domains and near-duplicates that nobody has grouped."""
    rows, width = len(shown), vectors.shape[1]
    if generator.random() < 0.1:
        first, second = generator.integers(rows, size=(2, 3 * rows))
        alike = np.flatnonzero(shown[first] == shown[second])[: generator.integers(1, rows // 3 + 2)]
        vectors[first[alike]] += generator.uniform(0.5, 0.95) * (vectors[second[alike]] - vectors[first[alike]])
    if width > 100 and generator.random() < 0.12:
        vectors = vectors[:, generator.permutation(width)[: int(_between(generator, 24, width))]]
        if generator.random() < 0.4:
            vectors = np.maximum(vectors, 0) + 1e-3
    if generator.random() < 0.25:
        vectors = vectors + generator.choice(
            [generator.uniform(-0.9, 0), float(_between(generator, 0.2, 4))]
        ) * vectors.mean(0)
    return unit(vectors).astype(np.float32)


def draw_task(
    generator: Generator,
    sources: list[Source],
    sizes: np.ndarray,
    distort: bool = True,
    shots_of: np.ndarray = NO_SHOTS,
) -> Task:
    """A task with these class sizes, from a source that is large enough for it."""
    classes, size = len(sizes), sizes.sum()
    labels = np.repeat(np.arange(classes), sizes)
    unknown = classes + np.arange(generator.integers(1, 7))
    foreign = unknown[-1] + 1 + np.arange(generator.integers(1, 11))
    if generator.random() < 0.25:  # bad examples and unknown queries may be of the same kind
        foreign = unknown
    truth = draw_noise(generator, sizes, foreign)
    known = np.resize(generator.permutation(classes), KNOWN_QUERIES)
    strangers = np.resize(unknown, UNKNOWN_QUERIES)
    if generator.random() < 0.15:
        strangers[: generator.integers(1, 6)] = JUNK
    shown = np.concatenate([truth, known, strangers])
    looks = shown.copy()
    if generator.random() < 0.25:  # some classes with enough good examples have a second look
        large = np.flatnonzero(np.bincount(labels, truth == labels) >= 7)
        looks[np.isin(shown, generator.permutation(large)[:3]) & (_occurrence(shown) % 5 < 2)] += shown.max() + 1
    real = looks != JUNK
    _, looks[real], counts = np.unique(looks[real], return_inverse=True, return_counts=True)
    shapes = np.array([source.vectors.shape[:2] for source in sources])
    shares = np.array([source.share for source in sources]) * (shapes[:, 0] >= len(counts))
    shares *= np.where(shapes[:, 1] >= counts.max(), 1, 1e-9)  # images repeat only if no source has enough
    source = sources[generator.choice(len(sources), p=shares / shares.sum())]
    vectors = _draw_vectors(generator, source, looks)
    vectors = np.concatenate([vectors, _shake(generator, source, vectors[shots_of])])
    if distort:
        vectors = _distort(generator, vectors, looks)
    examples, queries, shots = np.split(vectors, [size, len(shown)])

    shown = np.where((shown == JUNK) | (shown >= classes), classes, shown)
    given = np.eye(classes, dtype=np.float32)[labels]
    vouched = generator.random(size) < generator.random() * (generator.random() < 0.12)
    confirmed = (vouched | (sizes[labels] == 1)) & (truth == labels)
    if generator.random() < 0.08:  # an image was also filed under a second label
        copied = generator.integers(size, size=2)
        given[copied, generator.integers(classes, size=2)] += ~confirmed[copied]
    given /= given.sum(1, keepdims=True)
    return Task(examples, given, confirmed, shown[:size], queries, shown[size:], source.name, shots)
