"""Joins several embedding spaces into one, each weighted by how well it serves the examples at hand."""

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.calibrated.audit import LEAST_SPREAD
from handful.heads.calibrated.layers import Layers, total
from handful.heads.spaces import softmax, unit


def join(parts: list[Array], scales: Array) -> Array:
    """Unit vectors whose cosines are the spaces' cosines weighted by the squares of `scales` (spaces,).

    One more dimension holds the zero vectors, so that they resemble nothing else.
    """
    xp = array_namespace(*parts)
    joined = unit(xp.concat([unit(part) * scales[number] for number, part in enumerate(parts)], axis=-1))
    return xp.concat([joined, xp.astype(total(joined * joined) < 0.5, joined.dtype)], axis=-1)


def describe(vectors: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(features,) how well one space's vectors (E, dimensions) keep the labels (E, C) apart.

    The first is the logarithm of their variance.
    """
    size, classes = given.shape
    vectors = unit(vectors)
    centred = vectors - vectors.mean(0)
    spread = (centred**2).sum() / max(size - 1, 1) + LEAST_SPREAD
    centred = centred / np.sqrt(spread)
    lengths = total(centred**2)
    others = given.sum(0) - given
    likeness = (centred @ (centred.T @ given) - given * lengths) / (others + 0.1)
    company = given * np.minimum(others, 1)
    count = company.sum() + 0.5
    own = total(company * likeness)
    rival = (likeness - 9 * given).max(1, keepdims=True) if classes > 1 else 0
    margin = total(company) * (own - rival)
    moments = centred @ centred.T if size < centred.shape[1] else centred.T @ centred
    overlap = np.sqrt(abs((moments**2).sum() - (lengths**2).sum()) / size**2 + 1e-4)
    figures = [np.log(spread), np.log(overlap) + 1.5, 4 * lengths.std(), 4 * own.sum() / count]
    figures += [
        own.sum() / count / overlap,
        margin.sum() / count / overlap,
        2 * np.tanh(margin / overlap).sum() / count,
    ]
    figures += [
        np.maximum(margin, 0).sum() / count / overlap,
        np.log(min(size / classes, 50)),
        np.log(min(classes, 30)),
    ]
    return np.array(figures)


def weigh(layers: Layers, described: Array) -> Array:
    """(spaces,) the weight of each space's cosine, from its `describe`d features (spaces, features). They sum to 1."""
    xp = array_namespace(described)
    features = xp.concat([described, 3 * (described - xp.mean(described, axis=-2, keepdims=True))], axis=-1)
    return softmax(layers.perceptron("spaces", layers.bound(features), 32, 1, 0.1)[..., 0] - described[..., 0])
