"""Sums up audited examples as the arrays that a query is compared with. All of the solving happens here.

Shapes: E examples, C classes, R = min(E + 1, dimensions) coordinates. Any leading axes are separate tasks.
A *point* is an example's coordinates about the examples' mean, in units of their deviation. Lengths and distances are
squared. A class's *mass* is the sum of the beliefs in it: the number of members that it is expected to have.
"""

import math
from collections.abc import Mapping

from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.calibrated.inputs import Features, scaled
from handful.heads.calibrated.layers import LEAST_VARIANCE, floored_log, stacked, total

PENALTIES = {"fine": 0.4, "broad": 2.0}  # of the two ridge regressions, in units of the examples' variance
TINY = 1e-3  # added to counts that may be 0
FLOOR = 0.02  # under logarithms and in divisors, in units of the examples' variance
LEAST_NORM = 0.01  # a centroid's squared length, where its members point every way
FAR = 50  # added to the log distance of an example that is held out
OWN_CENTROID, OWN_CLASS = 4, 2  # handicaps that keep a class from being its own nearest rival
MARGIN_SHARPNESS = 8  # a lead of an eighth in the ridge's prediction is nearly a sure win
SIZES, MEMBERS, MOST_CLASSES = (0.3, 120.0), (1.0, 800.0), 100  # counts are clipped to those of training
# A few examples say little, so each statistic starts from a small imaginary sample.
LONE_VARIANCE = 0.5  # of unit vectors, where a lone example has none of its own
PRIOR_SCATTER, PRIOR_FREEDOM = 0.2, 0.3
PRIOR_MASS = 0.1
PRIOR_SQUARES = 0.1
PRIOR_SIZE, PRIOR_EXCESS, PRIOR_FIT = 0.5, 0.5, 0.3  # in members

State = dict[str, Array]


def subspace(vectors: Array) -> State:
    """An origin (1, dimensions) and orthonormal axes (dimensions, R) that span the examples (E, dimensions).

    The first coordinate is a vector's *level*, its cosine to (1, 1, ...). After a ReLU, that says how dense it is.
    """
    xp = array_namespace(vectors)
    origin = xp.mean(vectors, axis=-2, keepdims=True)
    origin = origin - xp.mean(origin, axis=-1, keepdims=True)
    directions = xp.concat([xp.ones_like(origin), vectors - origin], axis=-2)
    axes = xp.linalg.qr(directions.mT)[0]
    return {"origin": origin, "axes": axes * xp.sign(axes[..., :1, :1])}


def project(state: Mapping[str, Array], vectors: Array) -> tuple[Array, Array]:
    """The vectors' coordinates (rows, R) in the `subspace`, and their squared distance (rows, 1) from it."""
    shifted = vectors - state["origin"]
    coordinates = shifted @ state["axes"]
    rest = shifted - coordinates @ state["axes"].mT
    return coordinates, total(rest * rest)


def summarise(coordinates: Array, belief: Array, present: Array) -> State:
    """The state of the scorer.

    Args:
        coordinates: (E, R) of unit vectors.
        belief: (E, C) the chance that each example shows each class.
        present: (E, 1) 1, or 0 for an example that is held out and so must have no effect.
    """
    xp = array_namespace(coordinates)
    belief = belief * present
    weights = total(belief)
    state = _geometry(coordinates, belief)
    state["junk"], state["absent"] = xp.abs(present - weights), FAR * (1 - present.mT)

    # What a member looks like to the rest of its class tells how to read a query's figures.
    accompanied = xp.clip(state["mass"] - belief, 0.0, 1.0) * belief
    of_class, of_task = _centroid_features(state, accompanied, present)
    for name, counted in (("fine", weights), ("broad", present)):  # the broad one also learns what is no class
        solved, predicted, novelty = _ridge(state["points"].mT, belief, counted, PENALTIES[name])
        solved["usual"] = usual = _mean(novelty, weights)
        state |= {f"{name}.{key}": value for key, value in solved.items()}
        fit = total(accompanied * predicted) / (total(accompanied) + TINY)
        margin = fit - xp.max(predicted - OWN_CLASS * belief, axis=-1, keepdims=True)
        of_class[f"{name}.fit"] = _mean(predicted, accompanied, PRIOR_FIT)
        of_class[f"{name}.novelty"] = _mean(novelty - usual, belief)
        of_task[f"{name}.novelty"] = usual
        of_task[f"{name}.novelty.deviation"] = xp.sqrt(_mean((novelty - usual) ** 2, weights))
        of_task[f"{name}.fit"] = _mean(fit, total(accompanied))
        of_task[f"{name}.margin"] = _mean(xp.tanh(MARGIN_SHARPNESS * margin), total(accompanied), 1.0)
    state["of_class"] = stacked(scaled("scorer.class", of_class))
    state["of_task"] = stacked(scaled("scorer.task", of_task))
    return state


def with_all_shots(state: State, coordinates: Array, belief: Array, shares: Array) -> State:
    """A summary of one shot of each object, with its centroids, members and regressions redone from all shots.

    What it says of the classes and of a new member is kept, since no shot had a sibling to vouch for it there.

    Args:
        state: That summary.
        coordinates: (shots, R).
        belief: (shots, C).
        shares: (shots, 1) the weight of each shot, which is 0 if it is held out.
    """
    xp = array_namespace(coordinates)
    belief = belief * shares
    weights = total(belief)
    geometry = _geometry(coordinates, belief, state["variance"])
    state = state | geometry | {key: state[key] for key in ("usual", "usual_pooled")}
    state["junk"], state["absent"] = xp.abs(shares - weights), FAR * xp.astype(shares.mT == 0, shares.dtype)
    for name, counted in (("fine", weights), ("broad", shares)):
        solved, _, _ = _ridge(state["points"].mT, belief, counted, PENALTIES[name])
        state |= {f"{name}.{key}": value for key, value in solved.items()}
    return state


def _mean(values: Array, weights: Array, zeros: float = TINY) -> Array:
    """The weighted mean over the examples, as if there were so many more `zeros`."""
    return total(values * weights, -2) / (total(weights, -2) + zeros)


def _geometry(coordinates: Array, belief: Array, variance: Array | None = None) -> State:
    """The points (R, E), the centroids (R, C), and how far from its centroid a new member is expected to lie."""
    xp = array_namespace(coordinates)
    weights, mass = total(belief), total(belief, -2) + TINY
    count = total(weights, -2) + TINY
    centre = weights.mT @ coordinates / count
    centred = coordinates - centre
    lengths = total(centred * centred)
    if variance is None:
        freedom = count - total(weights * weights, -2) / count
        guess = xp.clip(LONE_VARIANCE - freedom, 0.0, None)
        variance = (total(weights * lengths, -2) + guess) / xp.clip(freedom, 1.0, None) + LEAST_VARIANCE
    points, lengths = centred / xp.sqrt(variance), lengths / variance

    centroids = points.mT @ belief / mass
    centroid_lengths = total(centroids * centroids, -2)
    scatter = xp.abs(lengths.mT @ belief - mass * centroid_lengths)
    certainty = total(belief * belief, -2) / mass
    pooled = (total(scatter) + PRIOR_SCATTER) / (total(mass - certainty) + PRIOR_FREEDOM) + TINY
    within = (scatter + pooled) / (mass - certainty + 1)
    newcomer = 1 + 1 / (mass + PRIOR_MASS)  # a new member is further from the centroid than its members are
    state = {"centre": centre, "variance": variance, "points": points.mT, "lengths": lengths.mT, "belief": belief}
    state |= {"centroids": centroids, "centroid_lengths": centroid_lengths, "mass": mass, "certainty": certainty}
    state |= {"within": within, "usual": xp.log(within * newcomer)}
    state |= {"pooled": pooled, "usual_pooled": xp.log(pooled * newcomer)}
    state["centroid_norms"] = xp.sqrt(xp.clip(1 - variance * scatter / mass, LEAST_NORM, None))  # about the origin
    return state


def _centroid_features(state: State, accompanied: Array, present: Array) -> tuple[Features, Features]:
    """The features of each class (1, C) and of the task (1, 1) that need no regression."""
    xp = array_namespace(present)
    points, lengths, belief, mass = state["points"].mT, state["lengths"].mT, state["belief"], state["mass"]
    centroids, centroid_lengths = state["centroids"], state["centroid_lengths"]
    weights, classes = total(belief), belief.shape[-1]
    count = total(weights, -2) + TINY

    distances = xp.abs(lengths + centroid_lengths - 2 * points @ centroids)
    left_out = distances * (mass / (mass - belief + PRIOR_MASS)) ** 2
    excess = xp.log(left_out + FLOOR) - state["usual"]
    excess_squares = total(total(accompanied * excess * excess), -2) + PRIOR_SQUARES
    apart = centroid_lengths + centroid_lengths.mT - 2 * centroids.mT @ centroids
    apart = apart + OWN_CENTROID * xp.eye(classes, dtype=belief.dtype)
    moments = points.mT @ (weights * points)
    squared_products = xp.abs(total(total(moments * moments), -2) - total((weights * lengths) ** 2, -2))
    of_class = {
        "size": xp.log(xp.clip(mass, *SIZES)),
        "size.inverse": 1 / (mass + PRIOR_SIZE),
        "variance": xp.log(state["within"] / state["pooled"]),
        "centroid.length": centroid_lengths,
        "crowding": floored_log(xp.min(apart, axis=-2, keepdims=True), FLOOR),
        "doubt": 1 - state["certainty"],
        "share": xp.log(mass * classes / count + FLOOR),
        "excess": _mean(excess, accompanied, PRIOR_EXCESS),
    }
    of_task = {
        "variance": xp.log(state["variance"]),
        "pooled": xp.log(state["pooled"]),
        "excess": xp.log(excess_squares / (total(total(accompanied), -2) + 1)) / 2,
        "overlap": xp.log(squared_products / (count * count) + TINY),
        "length.deviation": xp.sqrt(_mean((lengths - 1) ** 2, weights)),
        "crowding": total(of_class["crowding"]) / classes,
        "size": total(of_class["size"]) / classes,
        "members": xp.log(xp.clip(count, *MEMBERS)),
        "members.inverse": 1 / (count + 1),
        "classes": xp.full_like(count, math.log(min(classes, MOST_CLASSES))),
        "classes.inverse": xp.full_like(count, 1 / classes),
        "junk": 1 - count / (total(present, -2) + TINY),
        "level": state["centre"][..., :1],
    }
    return of_class, of_task


def _ridge(points: Array, belief: Array, weights: Array, penalty: float) -> tuple[State, Array, Array]:
    """Weighted ridge regression of the classes on the points.

    Returns:
        Its state, and each example's predictions (E, C) and log variance (E, 1) when it is left out.
    """
    xp = array_namespace(points)
    count, mass = total(weights, -2) + TINY, total(belief, -2) + TINY
    centre = weights.mT @ points / count
    centred = points - centre
    scatter = centred.mT @ (weights * centred)
    inverse = xp.linalg.inv(scatter + penalty * xp.eye(points.shape[-1], dtype=points.dtype))
    sums = centred.mT @ belief
    slopes, intercept = inverse @ sums, mass / count
    leverage = total((centred @ inverse) * centred) + 1 / count
    rest = xp.clip(1 - weights * leverage, FLOOR, None)
    predicted = (centred @ slopes + intercept - leverage * belief) / rest
    state = {"centre": centre, "inverse": inverse, "slopes": slopes, "intercept": intercept}
    state |= {"least_variance": 1 / count, "centroid_lengths": total(sums * slopes, -2) / (mass * mass)}
    return state, predicted, xp.log(leverage / rest)
