"""The network that decides, from the examples' similarities and labels, what each example shows.

Shapes: T tasks, E examples, C classes. A belief has C + 1 columns, the last for "no class".
"""

import math
from dataclasses import dataclass

from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.calibrated.layers import Features, Layers, below_best, total
from handful.heads.spaces import softmax

RIDGES = (1.0, 0.3, 1.0, 0.5)  # one round each, in units of the examples' variance
SHARPNESS = (1.5, 4.0)  # of the soft maxima, per deviation of the similarities
WIDTH = 32
HIDDEN = 48
LEAST_SPREAD = 1e-4


@dataclass(frozen=True)
class Similarities:
    """What all rounds share.

    Attributes:
        centred: (T, E, E) inner products about the examples' mean, in units of their variance.
        length: (T, E, 1) its diagonal.
        kernels: (T, 4 E, E) the standardised similarity, its square and two exponentials of it, with zero diagonals.
        nearest: (T, E, 1) each example's highest standardised similarity.
        attention: (T, E, E) each example's neighbours, as weights that sum to 1.
        context: (T, E, 1) features that do not depend on the labels.
    """

    centred: Array
    length: Array
    kernels: Array
    nearest: Array
    attention: Array
    context: list[Array]


def compare(gram: Array) -> Similarities:
    """From the cosines (T, E, E) of at least two examples."""
    xp = array_namespace(gram)
    size = gram.shape[-1]
    own = xp.eye(size, dtype=gram.dtype)
    others, pairs = 1 - own, size * (size - 1)
    distance = (1 - gram) * others
    spread = total(total(distance), -2) / pairs + LEAST_SPREAD
    near = (1 - distance / spread) * others
    deviation = xp.sqrt((total(total(near * near), -2) + 0.1) / (pairs + 2))
    standard = near / deviation
    nearest = xp.max(standard - 1e4 * own, axis=-1, keepdims=True)
    sharp = [xp.exp(xp.clip(factor * (standard - nearest), -25.0, 0.0)) * others for factor in SHARPNESS]
    remoteness = total(distance) / size
    centred = (remoteness + remoteness.mT - total(remoteness, -2) / size - distance) / spread
    typical = total(standard) / (size - 1)
    ones = xp.ones_like(typical)
    context = [2 * typical, nearest / 2, xp.log(spread) * ones, (xp.log(deviation) + 1.5) * ones]
    context += [3 * xp.sqrt(total(typical * typical, -2) / size) * ones, total(nearest, -2) / (2 * size) * ones]
    kernels = xp.concat([standard, standard * standard, *sharp], axis=-2)
    return Similarities(centred, total(centred * own), kernels, nearest, sharp[0] / total(sharp[0]), context)


def ridge_without_self(centred: Array, targets: Array, penalty: Array) -> tuple[Array, Array]:
    """Kernel ridge regression, each example being left out in turn (Allen's closed form).

    Args:
        centred: (T, E, E) the kernel, to which a constant is added as an intercept.
        targets: (T, E, C).
        penalty: (T, E, 1) each example's noise variance.

    Returns:
        The predictions (T, E, C) and their variances (T, E, 1).
    """
    xp = array_namespace(centred)
    own = xp.eye(centred.shape[-1], dtype=centred.dtype)
    inverse = xp.linalg.inv(centred + 2.0 + own * penalty)
    precision = xp.linalg.diagonal(inverse)[..., None]
    return targets - inverse @ targets / precision, 1 / precision - penalty


def _standing(fit: Array, doubt: Array) -> list[Array]:
    """How many deviations each example's `fit` (T, E, 1) lies from the other trusted examples', and that deviation."""
    xp = array_namespace(fit)
    trust = 1.001 - doubt
    count, first, second = (total(x, -2) - x for x in (trust, trust * fit, trust * fit * fit))
    mean = first / (count + 1e-3)
    deviation = xp.sqrt((xp.abs(second - first * mean) + 0.3) / (count + 1))
    return [(fit - mean) / deviation / 2, xp.log(deviation) + 0.5]


def evidence(seen: Similarities, given: Array, belief: Array, ridge: float) -> tuple[Features, list[Array]]:
    """How each example compares with the *other* believed members of each class: (T, E, C) and (T, E, 1) features."""
    xp = array_namespace(belief)
    size = belief.shape[-2]
    member = belief + 0.05 / size  # an empty class looks like the whole task
    mass = total(member, -2) - member
    sums = seen.kernels @ member
    first, second, *sharp = (sums[..., part * size : (part + 1) * size, :] for part in range(4))
    mean = first / mass
    deviation = xp.sqrt(xp.abs(second / mass - mean * mean) + 0.01)
    soft, hard = (seen.nearest + xp.log(x / mass) / factor for x, factor in zip(sharp, SHARPNESS, strict=True))
    pairs = mass * mass - total(member * member, -2) + member * member
    tightness = (total(member * first, -2) - 2 * member * first) / (pairs + 0.1)
    along = seen.centred @ member
    reach = total(member * along, -2) - 2 * member * along + member * member * seen.length
    cosine = (along - member * seen.length) / xp.sqrt((seen.length + 0.01) * (xp.abs(reach) + 0.05))
    vote = sharp[1] / total(sharp[1])
    labelmates = total(given @ given.mT)
    share = (given @ (given.mT @ belief) - belief * total(given * given)) / labelmates
    columns = {"mean": mean, "soft": soft, "hard": hard, "deviation": deviation, "tightness": tightness}
    columns |= {"cosine": 3 * cosine, "vote": 2 * vote, "share": 3 * share, "belief": 2 * belief}
    columns |= {"mass": xp.log(mass + 0.3)}

    classes, stray = belief[..., :-1], belief[..., -1:]
    predicted, variance = ridge_without_self(seen.centred, classes, ridge / (1 - 0.7 * stray))
    pair = {name: column[..., :-1] for name, column in columns.items()}
    pair |= {"ridge": 4 * predicted, "ridge.gap": 4 * below_best(predicted)}
    pair |= {"centroid.gap": below_best(pair["mean"] - pair["tightness"] / 2), "hard.gap": below_best(pair["hard"])}
    pair |= {"given": 2 * given, "size": xp.broadcast_to(xp.log(total(given, -2)) - 1.5, given.shape)}
    novelty = xp.log(xp.abs(variance) + 0.01)
    doubt = 1 - total(given * classes)
    ones = xp.ones_like(doubt)
    row = [x for fit in (pair["mean"] - pair["tightness"], pair["ridge"]) for x in _standing(total(given * fit), doubt)]
    row += [column[..., -1:] for column in columns.values()] + seen.context
    row += [3 * (novelty - total(novelty, -2) / size), novelty, 2 * doubt, 5 * total(doubt, -2) / size * ones]
    row += [xp.log(labelmates) - 1.5, (math.log(given.shape[-1]) - 1.5) * ones, (math.log(size) - 3.5) * ones]
    return pair, row


def audit(layers: Layers, gram: Array, given: Array, confirmed: Array) -> list[Array]:
    """Each round's logits (T, E, C + 1) of what the examples show.

    Args:
        layers: The weights.
        gram: (T, E, E) cosines.
        given: (T, E, C) the labels, one-hot. An image that bears several labels shares its 1 among them.
        confirmed: (T, E, 1) 1 where the label is certain, else 0.
    """
    xp = array_namespace(gram)
    seen = compare(gram)
    size = gram.shape[-1]
    labelled = belief = xp.concat([given, xp.zeros_like(confirmed)], axis=-1)
    by_label = (given / total(given, -2)).mT
    pair_state = xp.zeros((*given.shape, WIDTH), dtype=gram.dtype)
    row_state = xp.zeros((*given.shape[:-1], WIDTH), dtype=gram.dtype)
    rounds = []
    for number, ridge in enumerate(RIDGES):
        name = f"audit.{number}"
        pair, row = evidence(seen, given, belief, ridge)
        row_inputs = xp.concat([layers.inputs([*row, confirmed])[..., 0, :], row_state], axis=-1)
        hidden = layers.linear(
            f"{name}.pair", xp.concat([layers.inputs(list(pair.values())), pair_state], axis=-1), HIDDEN
        )
        hidden = layers.rectify(hidden + layers.linear(f"{name}.row", row_inputs, HIDDEN)[..., None, :])
        pair_state = pair_state + layers.linear(f"{name}.look", hidden, WIDTH, 0.5)

        # Each example sums up its own label, its believed class and its best rival, and hears from the others.
        rival = softmax(pair["ridge"] - 20 * given)
        views = xp.stack([given, belief[..., :-1], rival], axis=-2) @ pair_state  # (T, E, 3, WIDTH)
        views = xp.reshape(views, (*given.shape[:-1], 3 * WIDTH))
        row_state = row_state + layers.perceptron(
            f"{name}.own", xp.concat([views, row_inputs], axis=-1), HIDDEN, WIDTH, 0.5
        )
        class_state = by_label @ row_state  # (T, C, WIDTH)
        everyone = xp.broadcast_to(total(row_state, -2) / size, row_state.shape)
        heard = xp.concat([row_state, given @ class_state, seen.attention @ row_state, everyone], axis=-1)
        row_state = row_state + layers.perceptron(f"{name}.heard", heard, HIDDEN, WIDTH, 0.5)

        hidden = layers.linear(f"{name}.again", pair_state, WIDTH)
        hidden = hidden + layers.linear(f"{name}.example", row_state, WIDTH)[..., None, :]
        hidden = layers.rectify(hidden + layers.linear(f"{name}.class", class_state, WIDTH)[..., None, :, :])
        pair_state = pair_state + layers.linear(f"{name}.weigh", hidden, WIDTH, 0.5)
        logits = layers.linear(f"{name}.shows", pair_state, 1, 0.1)[..., 0] + 4 * given + pair["ridge"] / 2
        rounds.append(xp.concat([logits, layers.linear(f"{name}.none", row_state, 1, 0.1) + 2], axis=-1))
        belief = confirmed * labelled + (1 - confirmed) * softmax(rounds[-1])
    return rounds
