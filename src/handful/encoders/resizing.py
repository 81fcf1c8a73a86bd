"""Pillow's bicubic scaling as ONNX operators, to the last bit.

ONNX's own `Resize` is one level off here and there, which a quantised encoder turns into a visibly different score.
"""

import numpy as np

from handful.graphs.builder import GraphBuilder
from handful.graphs.tracing import Namespace, Traced

UNIT = 2**22  # Pillow's weights are whole multiples of 1 / UNIT
BANDS = 16  # of the new pixels. Each reads only the old ones near it, which divides the work by about as much.
REACH = 2  # of the cubic, in pixels of the coarser image


def squared(graph: GraphBuilder, image: str, size: int, crop: bool = False) -> str:
    """`Encoder.prepare`: uint8 (batch, height, width, 3) to (batch, size, size, 3)."""
    if crop:
        sides = graph("Shape", image, start=1, end=3)
        side = graph("ReduceMin", sides)
        corner = graph("Div", graph("Sub", sides, side), 2)
        image = graph("Slice", image, corner, graph("Add", corner, side), [1, 2])
    return scaled(graph, image, size, size)


def scaled(graph: GraphBuilder, image: str, height: int | str, width: int | str) -> str:
    """`encoder.resized`, for a uint8 batch: the width and then the height, each cut to bytes.

    The new height and width are numbers, or int64 scalars of the graph.
    """
    xp = Namespace(graph)
    planes = xp.permute_dims(Traced(graph, image, np.uint8), [0, 3, 1, 2])
    return xp.permute_dims(_scaled_along(_scaled_along(planes, width, axis=3), height, axis=2), [0, 2, 3, 1]).name


def _scaled_along(planes: Traced, side: int | str, axis: int) -> Traced:
    """uint8 (batch, 3, height, width), with `side` pixels along the last axis or the one before it."""
    xp = Namespace(planes.graph)
    old = xp.astype(planes.node("Shape")[axis], np.float64)
    new = xp.astype(Traced(xp.graph, side) if isinstance(side, str) else side, np.float64)
    scale = old / new
    widening = xp.maximum(scale, 1)
    count = BANDS if isinstance(side, str) else min(BANDS, side)
    edges = xp.floor(new * np.arange(count + 1) / count)
    starts = xp.maximum(xp.floor(edges[:-1] * scale - REACH * widening), 0)
    ends = xp.minimum(xp.floor(edges[1:] * scale + REACH * widening) + 1, old)
    bands = []
    for band in range(count):
        bounds = [xp.astype(bound[band : band + 1], np.int64) for bound in (starts, ends)]
        levels = xp.astype(planes.node("Slice", *bounds, [axis]), np.float64)
        sources = xp.arange(starts[band], ends[band], 1) + 0.5
        centres = (xp.arange(edges[band], edges[band + 1], 1) + 0.5) * scale
        # Nothing is transposed or scaled beside a product: runtimes before 1.26 fuse that, but not for float64.
        if axis == 3:
            bands.append(levels @ _weights((sources[:, None] - centres) / widening, old_axis=0))
        else:
            bands.append(_weights((sources - centres[:, None]) / widening, old_axis=1) @ levels)
    return xp.astype(xp.clip(xp.floor((xp.concat(bands, axis) + UNIT / 2) / UNIT), 0, 255), np.uint8)


def _weights(offsets: Traced, old_axis: int) -> Traced:
    """The cubic of Keys (1981) with a = -0.5, in whole numbers of 1 / UNIT, normalised along `old_axis`."""
    xp = Namespace(offsets.graph)
    gap = xp.minimum(xp.abs(offsets), REACH)
    weights = xp.where(gap < 1, (1.5 * gap - 2.5) * gap * gap + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2)
    weights = weights / xp.sum(weights, axis=old_axis, keepdims=True)
    return xp.sign(weights) * xp.floor(xp.abs(weights) * UNIT + 0.5)
