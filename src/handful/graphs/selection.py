"""Operators that select some rows, as graphs whose result has a fixed length.

The spare places repeat the first row that is selected. That suits a detector, whose later steps treat each box by
itself, and whose next suppression drops the repeats. `is_repeat` finds those that are left at the end.
"""

import numpy as np
import onnx

from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.tracing import Namespace, Traced

MOST_COMPARED = 2048  # boxes, the best by score, that take part in a suppression
ROUNDS = 12  # of suppression. The result is exact unless a longer chain of boxes each overlap the next.
NEVER = -1e30  # the score of a box that is out


def padded_nonzero(count: int) -> onnx.GraphProto:
    """`NonZero` for a `mask` of so many truth values, at least one of which is true."""
    graph = GraphBuilder()
    xp, mask = Namespace(graph), Traced(graph, "mask", bool)
    first = xp.argmax(xp.astype(mask, np.float32), axis=0)
    places = xp.where(mask, np.arange(count), first)[None]
    return graph.model([tensor("mask", bool, [count])], [tensor(places.name, np.int64, None)]).graph


def padded_suppression(count: int, overlap: float, most: int) -> onnx.GraphProto:
    """`NonMaxSuppression` of one list of `boxes` by their `scores`, which keeps the `most` best.

    This is Cluster-NMS (Zheng et al. 2021). In each round, a box is kept if none of the better ones that the last
    round kept overlaps it. The fixed point is the result of the greedy algorithm.
    """
    graph = GraphBuilder()
    xp, boxes, scores = Namespace(graph), Traced(graph, "boxes")[0], Traced(graph, "scores")[0, 0]
    compared = min(count, MOST_COMPARED)
    scores, order = _best(xp.where(is_repeat(boxes), NEVER, scores), compared)
    boxes = xp.take(boxes, order, axis=0)
    spans = [(boxes[:, axis], boxes[:, axis + 2]) for axis in range(2)]
    across, down = (
        xp.maximum(xp.minimum(end[:, None], end) - xp.maximum(start[:, None], start), 0) for start, end in spans
    )
    common, areas = across * down, (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    overlaps = common > overlap * (areas[:, None] + areas - common)
    rank = xp.cumulative_sum(xp.astype(scores <= np.inf, np.float32))  # Worked out, it needs no large constant.
    is_better = rank[:, None] < rank
    suppresses, kept = xp.astype(overlaps & is_better, np.float32), xp.ones_like(scores[None])
    for _ in range(ROUNDS):
        kept = xp.astype(kept @ suppresses < 0.5, np.float32)
    scores, places = _best(xp.where(kept[0] > 0.5, scores, NEVER), min(compared, most))
    chosen = xp.take(order, xp.where(scores > NEVER / 2, places, 0), axis=0)
    triples = chosen[:, None] * np.array([0, 0, 1])  # the numbers of the image, the class and the box
    inputs = [tensor("boxes", np.float32, [1, count, 4]), tensor("scores", np.float32, [1, 1, count])]
    return graph.model(inputs, [tensor(triples.name, np.int64, None)]).graph


def is_repeat(boxes: Traced) -> Traced:
    """(boxes,) whether each of the (boxes, 4) is a later copy of the first."""
    xp = Namespace(boxes.graph)
    is_later = xp.arange(0, boxes.node("Shape", dtype=np.int64)[0], 1) > 0
    found: Traced = (xp.sum(xp.abs(boxes - boxes[:1]), axis=1) <= 0) & is_later
    return found


def _best(scores: Traced, count: int) -> tuple[Traced, Traced]:
    """The highest scores in falling order, and their places."""
    values, places = scores.graph.several(2, "TopK", scores.name, [count])
    return Traced(scores.graph, values), Traced(scores.graph, places, np.int64)
