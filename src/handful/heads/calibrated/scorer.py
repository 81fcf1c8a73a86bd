"""The network that classifies a query and says how likely it is to be of no known class.

Shapes: Q queries, C classes, E examples, R coordinates. Any leading axes are separate tasks. All of this can be traced
to ONNX, and no query affects another.
"""

from collections.abc import Mapping

from array_api_compat import array_namespace

from handful.heads.base import Array
from handful.heads.calibrated.layers import Features, Layers, below_best, total
from handful.heads.calibrated.summary import RIDGES
from handful.heads.spaces import softmax

POWERS = {"soft": 6.0, "hard": 24.0}  # of the soft minima of the distance to a class's members
WIDTH = 40
HIDDEN = 64
BLOCKS = 2


def _sum_by_class(state: Mapping[str, Array], kernel: Array) -> Array:
    """(Q, E) to (Q, C), weighted by belief. A large state lists each class's `members` in place of all pairs."""
    if "members" not in state:
        return kernel @ state["belief"]
    xp = array_namespace(kernel)
    listed = xp.take(kernel, state["members"], axis=-1)
    return xp.sum(xp.reshape(listed, (-1, *state["belief"].shape)) * state["belief"], axis=-2)


def evidence(state: Mapping[str, Array], coordinates: Array, outside: Array) -> tuple[Features, Features]:
    """Features (Q, C) and (Q, 1) of queries that were `place`d at `coordinates` (Q, R) and `outside` (Q, 1)."""
    xp = array_namespace(coordinates)
    points, outside = (coordinates - state["centre"]) / xp.sqrt(state["spread"]), outside / state["spread"]
    length = total(points * points) + outside
    along = points @ state["centroids"]
    distance = xp.abs(length + state["reach"] - 2 * along)
    far = xp.log(distance + 0.02)
    angle = (distance - (1 - state["norm"]) ** 2 / state["spread"]) / state["norm"]  # 2 (1 - cosine) / spread
    pair = {
        "centroid.own": 3 * (state["usual"] - far),
        "centroid.pooled": 3 * (state["pooled"] - far),
        "centroid.angle": -3 * xp.log(xp.abs(angle) + 0.02),
        "centroid.centred": 4 * along / xp.sqrt((length + 0.02) * (state["reach"] + 0.02)),
        "centroid.along": 3 * along,
    }
    leverages = {}
    for name, ridge in RIDGES.items():
        centred = points - state[f"{name}.centre"]
        leverages[name] = xp.abs(total((centred @ state[f"{name}.inverse"]) * centred)) + outside / ridge
    unexplained = RIDGES["fine"] * leverages["fine"] / (length + 0.02)
    row = {"centroid.length": 3 * xp.log(length + 0.02), "ridge.unexplained": 3 * unexplained - 1.5}

    apart = xp.log(xp.abs(length + state["lengths"] - 2 * points @ state["points"]) / 2 + 0.02) + state["absent"]
    nearest = xp.min(apart, axis=-1, keepdims=True)
    for name, power in POWERS.items():
        kernel = xp.exp(xp.clip(power * (nearest - apart), -25.0, 0.0))
        closeness = xp.log(_sum_by_class(state, kernel) / state["mass"] + 1e-11) / power - nearest
        pair[f"neighbours.{name}"] = 3 * closeness
        row[f"neighbours.{name}"] = 3 * (kernel @ state["stray"]) / total(kernel)
    row["neighbours.nearest"] = 3 * nearest

    for name, leverage in leverages.items():
        slope = (points - state[f"{name}.centre"]) @ state[f"{name}.slopes"]
        variance = leverage + state[f"{name}.least"]
        whitened, reach = slope / state["mass"], state[f"{name}.reach"] + state[f"{name}.least"] / 10
        pair[f"ridge.{name}"] = 4 * (slope + state[f"{name}.intercept"])
        pair[f"ridge.{name}.balanced"] = 4 * whitened * total(state["mass"]) / state["mass"].shape[-1]
        pair[f"ridge.{name}.cosine"] = 5 * whitened / xp.sqrt(variance * reach)
        pair[f"ridge.{name}.distance"] = 3 * (state[f"{name}.usual"] - xp.log(xp.abs(variance + reach - 2 * whitened)))
        row[f"ridge.{name}.novelty"] = 3 * (xp.log(variance) - state[f"{name}.usual"])
        row[f"ridge.{name}.energy"] = 4 * xp.sqrt(total(slope * slope) + 0.01) - 2
    for name in ("centroid.angle", "centroid.centred", "neighbours.hard", "ridge.fine.balanced", "ridge.broad.cosine"):
        pair[f"{name}.gap"] = below_best(pair[name])

    # How the angle changes if each vector's level is taken out, which turns cosines into correlations.
    level, step = state["centre"][..., :1], state["centroids"][..., :1, :]
    levels = (coordinates[..., :1], level + xp.sqrt(state["spread"]) * step, level)
    of_query, of_class, of_task = (xp.log(xp.abs(1 - x * x) + 0.05) for x in levels)
    rise = points[..., :1] - step
    narrowing = xp.log((xp.abs(angle - rise * rise) + 0.05) / (xp.abs(angle) + 0.05))
    pair["level"] = 10 * ((of_query + of_class) / 2 - of_task - narrowing)
    row["level"] = 15 * points[..., :1] * level
    return pair, row


def judge(layers: Layers, state: Mapping[str, Array], pair: Features, row: Features) -> tuple[list[Array], Array]:
    """Each block's class logits (Q, C), the last being the answer, and the logit (Q,) of "unknown"."""
    xp = array_namespace(*pair.values())
    task = layers.perceptron("scorer.task", layers.bound(state["of_task"]), HIDDEN, WIDTH)  # (1, 1, WIDTH)
    classes = layers.linear("scorer.class", layers.bound(state["of_class"]), HIDDEN)
    classes = layers.rectify(classes + layers.linear("scorer.class.task", task, HIDDEN))  # (1, C, HIDDEN)

    # The task decides the scale on which each feature is read.
    pair_inputs = layers.inputs(list(pair.values())) * (1 + layers.linear("scorer.pair.scale", classes, len(pair), 0.1))
    row_inputs = layers.inputs(list(row.values())) * (1 + layers.linear("scorer.row.scale", task, len(row), 0.1))
    row_state = layers.linear("scorer.row", row_inputs, WIDTH) + task  # (Q, 1, WIDTH)
    hidden = layers.linear("scorer.pair", pair_inputs, HIDDEN) + layers.linear("scorer.pair.class", classes, HIDDEN)
    hidden = layers.rectify(hidden + layers.linear("scorer.pair.row", row_state, HIDDEN))
    pair_state = layers.linear("scorer.look", hidden, WIDTH)  # (Q, C, WIDTH)

    gaps = layers.inputs([value for name, value in pair.items() if name.endswith(".gap")])
    blocks = []
    for block in range(BLOCKS + 1):
        name = f"scorer.{block}"
        if block:
            hidden = layers.linear(f"{name}.pair", pair_state, HIDDEN) + layers.linear(f"{name}.row", row_state, HIDDEN)
            pair_state = pair_state + layers.linear(f"{name}.weigh", layers.rectify(hidden), WIDTH, 0.5)
        gates = layers.linear(f"{name}.gates", pair_state, 1 + sum(key.endswith(".gap") for key in pair), 0.1)
        blocks.append(gates[..., 0] + xp.sum((gates[..., 1:] + 0.4) * gaps, axis=-1))
        chances = softmax(blocks[-1])
        rivals = chances * (1 - chances) + 1e-3 * softmax(blocks[-1] / 4)
        views = [weights[..., None, :] @ pair_state for weights in (chances, rivals / total(rivals))]
        agreement = 3 * total(chances * chances)[..., None] - 2
        heard = xp.concat([row_state, *views, agreement], axis=-1)
        row_state = row_state + layers.perceptron(f"{name}.heard", heard, HIDDEN, WIDTH, 0.5)
    return blocks, layers.linear("scorer.unknown", row_state, 1, 0.1)[..., 0, 0]
