"""Sums up audited examples as the arrays that a query is compared with. All of the solving happens here.

Shapes: E examples, C classes, R = min(E + 1, dimensions) coordinates. Any leading axes are separate tasks.
"""

import math
from collections.abc import Mapping

from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.calibrated.audit import LEAST_SPREAD
from handful.heads.calibrated.layers import total

RIDGES = {"fine": 0.4, "broad": 2.0}  # in units of the examples' variance
TINY = 1e-3


def frame(vectors: Array) -> dict[str, Array]:
    """An origin (1, dimensions) and orthonormal axes (dimensions, R) that span the examples (E, dimensions).

    The first coordinate is a vector's *level*, its cosine to (1, 1, ...). After a ReLU, that says how dense it is.
    """
    xp = array_namespace(vectors)
    origin = xp.mean(vectors, axis=-2, keepdims=True)
    origin = origin - xp.mean(origin, axis=-1, keepdims=True)
    axes = xp.linalg.qr(xp.concat([xp.ones_like(origin), vectors - origin], axis=-2).mT)[0]
    return {"origin": origin, "axes": axes * xp.sign(axes[..., :1, :1])}


def place(state: Mapping[str, Array], vectors: Array) -> tuple[Array, Array]:
    """The vectors' coordinates (rows, R) in the `frame`, and their squared distance (rows, 1) from its span."""
    shifted = vectors - state["origin"]
    coordinates = shifted @ state["axes"]
    rest = shifted - coordinates @ state["axes"].mT
    return coordinates, total(rest * rest)


def _mean(values: Array, weights: Array, prior: float = 0.0, strength: float = TINY) -> Array:
    """The weighted mean over the examples, drawn towards `prior` as if by `strength` more of them."""
    return (total(values * weights, -2) + prior * strength) / (total(weights, -2) + strength)


def _ridge(points: Array, belief: Array, weights: Array, ridge: float) -> tuple[dict[str, Array], Array, Array]:
    """Weighted ridge regression of the classes on the points.

    Returns:
        Its state, and each example's predictions (E, C) and log variance (E, 1) when it is left out.
    """
    xp = array_namespace(points)
    count = total(weights, -2) + TINY
    centre = weights.mT @ points / count
    centred = points - centre
    inverse = xp.linalg.inv(centred.mT @ (weights * centred) + ridge * xp.eye(points.shape[-1], dtype=points.dtype))
    sums, mass = centred.mT @ belief, total(belief, -2) + TINY
    slopes = inverse @ sums
    leverage = total((centred @ inverse) * centred) + 1 / count
    rest = xp.clip(1 - weights * leverage, 0.02, None)
    predicted = (centred @ slopes + mass / count - leverage * belief) / rest
    state = {"centre": centre, "inverse": inverse, "slopes": slopes, "intercept": mass / count, "least": 1 / count}
    return state | {"reach": total(sums * slopes, -2) / (mass * mass)}, predicted, xp.log(leverage / rest)


def summarise(coordinates: Array, belief: Array, present: Array) -> dict[str, Array]:
    """The state of the scorer.

    Args:
        coordinates: (E, R) of unit vectors.
        belief: (E, C) the chance that each example shows each class.
        present: (E, 1) 1, or 0 for an example that is held out and so must have no effect.
    """
    xp = array_namespace(coordinates)
    belief = belief * present
    weights, mass = total(belief), total(belief, -2) + TINY
    count, classes = total(weights, -2) + TINY, belief.shape[-1]
    centre = weights.mT @ coordinates / count
    centred = coordinates - centre
    lengths = total(centred * centred)
    freedom = count - total(weights * weights, -2) / count
    guess = xp.clip(0.5 - freedom, 0.0, None)  # a lone example has no spread of its own
    spread = (total(weights * lengths, -2) + guess) / xp.clip(freedom, 1.0, None) + LEAST_SPREAD
    points, lengths = centred / xp.sqrt(spread), lengths / spread

    centroids = points.mT @ belief / mass  # (R, C)
    reach = total(centroids * centroids, -2)
    scatter = xp.abs(lengths.mT @ belief - mass * reach)
    certainty = total(belief * belief, -2) / mass
    pooled = (total(scatter) + 0.2) / (total(mass - certainty) + 0.3) + TINY
    within = (scatter + pooled) / (mass - certainty + 1)
    expected = 1 + 1 / (mass + 0.1)  # a new member is further from the centroid than its members are
    state = {"centre": centre, "spread": spread, "points": points.mT, "lengths": lengths.mT, "centroids": centroids}
    state |= {"reach": reach, "mass": mass, "usual": xp.log(within * expected), "pooled": xp.log(pooled * expected)}
    state |= {"norm": xp.sqrt(xp.clip(1 - spread * scatter / mass, 0.01, None))}
    state |= {"belief": belief, "stray": xp.abs(present - weights), "absent": 50 * (1 - present.mT)}

    # What a member looks like to the rest of its class tells how to read a query's figures.
    company = xp.clip(mass - belief, 0.0, 1.0) * belief
    distances = xp.abs(lengths + reach - 2 * points @ centroids) * (mass / (mass - belief + 0.1)) ** 2
    excess = xp.log(distances + 0.02) - state["usual"]
    variation = xp.sqrt((total(total(company * excess * excess), -2) + 0.1) / (total(total(company), -2) + 1))
    apart = reach + reach.mT - 2 * centroids.mT @ centroids + 4 * xp.eye(classes, dtype=belief.dtype)
    crowding = xp.log(xp.abs(xp.min(apart, axis=-2, keepdims=True)) + 0.02)
    moments = points.mT @ (weights * points)
    overlap = xp.abs(total(total(moments * moments), -2) - total((weights * lengths) ** 2, -2)) / (count * count)
    size = xp.log(xp.clip(mass, 0.3, 120.0)) - 1.5
    of_class = [size, 1 / (mass + 0.5), 2 * xp.log(within / pooled), 2 * reach, crowding, 4 * (1 - certainty)]
    of_class += [xp.log(mass * classes / count + 0.02), 3 * _mean(excess, company, strength=0.5)]
    of_task = [xp.log(spread), 2 * xp.log(pooled) + 1, xp.log(variation) + 1, xp.log(overlap + TINY) / 2 + 1.5]
    of_task += [4 * xp.sqrt(_mean((lengths - 1) ** 2, weights)), total(crowding) / classes, total(size) / classes]
    of_task += [xp.log(xp.clip(count, 1.0, 800.0)) - 3.5, math.log(min(classes, 100)) - 1.5 + 0 * count]
    of_task += [4 * (1 - count / (total(present, -2) + TINY)), 1 / classes + 0 * count, 2 / (count + 1)]
    for name, counted in (("fine", weights), ("broad", present)):  # the broad one also learns what is no class
        solved, predicted, novelty = _ridge(points, belief, counted, RIDGES[name])
        usual = _mean(novelty, weights)
        state |= {f"{name}.{key}": value for key, value in solved.items()} | {f"{name}.usual": usual}
        fit = total(company * predicted) / (total(company) + TINY)
        margin = fit - xp.max(predicted - 2 * belief, axis=-1, keepdims=True)
        of_class += [3 * _mean(predicted, company, strength=0.3), 3 * _mean(novelty - usual, belief)]
        of_task += [usual, 4 * xp.sqrt(_mean((novelty - usual) ** 2, weights)), 3 * _mean(fit, total(company))]
        of_task += [2 * _mean(xp.tanh(8 * margin), total(company), strength=1.0)]
    of_task += [3 * centre[..., :1]]
    return state | {"of_class": xp.stack(of_class, axis=-1), "of_task": xp.stack(of_task, axis=-1)}
