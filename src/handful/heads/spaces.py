"""Unit vectors, space by space, on any array library."""

from itertools import accumulate, pairwise

from array_api_compat import array_namespace

from handful.heads.base import Array

TINY = 1e-30  # keeps a zero vector from dividing by zero, and is still a float32


def unit(vectors: Array) -> Array:
    """Rows scaled to length 1, whatever their size. A zero row stays zero, and so resembles nothing."""
    xp = array_namespace(vectors)
    vectors = vectors / (xp.max(xp.abs(vectors), axis=-1, keepdims=True) + TINY)
    return vectors / xp.sqrt(xp.sum(vectors * vectors, axis=-1, keepdims=True) + TINY)


def split(vectors: Array, spaces: tuple[int, ...]) -> list[Array]:
    """(rows, dimensions) as one (rows, width) array a space."""
    return [vectors[:, start:stop] for start, stop in pairwise(accumulate(spaces, initial=0))]


def unit_spaces(vectors: Array, spaces: tuple[int, ...], centred: bool = False) -> Array:
    """Each space at length 1, so that a dot product is the sum of cosines, or of correlations if `centred`."""
    xp = array_namespace(vectors)
    parts = [unit(part) for part in split(vectors, spaces)]
    if centred:
        parts = [unit(part - xp.mean(part, axis=-1, keepdims=True)) for part in parts]
    return xp.concat(parts, axis=-1)


def units_of(vectors: Array, spaces: tuple[int, ...]) -> Array:
    """Unit vectors in which every space counts equally."""
    return unit(unit_spaces(vectors, spaces))


def softmax(logits: Array) -> Array:
    """Over the last axis."""
    xp = array_namespace(logits)
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)
