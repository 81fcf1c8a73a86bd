"""A detector as one ONNX file, from an image to its objects."""

import json
from dataclasses import replace

import numpy as np
from onnx import helper
from PIL import Image

from handful.boxes import iou
from handful.errors import EncoderError, InputError
from handful.features.pyramid import Follows, Pyramid
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.runtime import open_session
from handful.graphs.selection import is_repeat
from handful.graphs.tracing import Namespace, Traced
from handful.heads.objects.head import OUTPUTS
from handful.model.export import as_portable, is_rounded, outputs_for
from handful.model.model import Model
from handful.tasks.detection.rule import rule_of

LIMITS = (0.02, 0.9)  # of the check: the difference of two scores, and the least IoU of their boxes
ROUNDED_LIMITS = (0.1, 0.7)  # the same, for 8-bit products in float32
MOST_PORTABLE_BOXES = 300  # candidates on each level, and in the result


def exported(model: Model, pyramid: Pyramid, portable_size: tuple[int, int] | None) -> bytes:
    """The graph, if it answers as the model does. It gives every candidate, and `is_object` says which count.

    Where Python would read a frame of another size in two ways, the graph takes only the examples' size.
    """
    usual_size = pyramid.width, pyramid.height
    if pyramid.follows == Follows.EITHER and portable_size not in (None, usual_size):
        raise InputError(
            f"All the examples are {pyramid.width}×{pyramid.height}, so the export cannot tell how large objects are "
            "in a frame of another size: leave the size out, or fit on such frames."
        )
    graph, rule = GraphBuilder("export/"), rule_of(model)
    xp, levels = Namespace(graph), model.featurizer.in_graph(graph, "image")
    values = graph.include(model.scorer.graph, "head/", *levels.values())
    found = {name: Traced(graph, value) for name, value in zip(OUTPUTS, values, strict=True)}
    if portable_size:  # Its rows have a fixed number, and the spare ones repeat the first.
        found["object_score"] = xp.where(is_repeat(found["boxes"]), 0, found["object_score"])
    found["boxes"] *= xp.take(xp.astype(Traced(graph, graph("Shape", "image")), np.float32), np.array([2, 1, 2, 1]), 0)
    found["is_object"] = xp.astype(found["object_score"], np.float64) >= rule.min_score
    found["is_unknown"] = rule.is_unknown(xp.astype(found["unknown_score"], np.float64))
    outputs = [
        tensor(graph.rename(value.name, name), value.dtype, OUTPUTS.get(name, ["objects"]))
        for name, value in found.items()
    ]
    size: list[int | str] = (
        [pyramid.height, pyramid.width] if pyramid.follows == Follows.EITHER else ["height", "width"]
    )
    joined = graph.model([tensor("image", np.uint8, [1, *size, 3])], outputs)
    joined.producer_name = "handful"
    properties = {"classes": json.dumps(model.classes.tolist())} | rule.metadata()
    if model.featurizer.reading:
        properties["reading"] = json.dumps(model.featurizer.reading)
    helper.set_model_props(joined, properties)
    content = (as_portable(joined, portable_size, MOST_PORTABLE_BOXES) if portable_size else joined).SerializeToString()
    is_inexact = portable_size and is_rounded(model)
    _check(model, content, portable_size or usual_size, *(ROUNDED_LIMITS if is_inexact else LIMITS))
    return bytes(content)


def _check(model: Model, graph: bytes, size: tuple[int, int], score_tolerance: float, least_overlap: float) -> None:
    """Rounding may change which of two similar boxes is suppressed, so only one of the best few must be the same."""
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    image = blobs.resize(size, Image.Resampling.BICUBIC)
    found = outputs_for(open_session(graph), image)
    boxes, scores = found["boxes"], found["object_score"].ravel()
    expected = model.predict(replace(model.featurizer, reading=None).features_of(image)).outputs
    alike = np.abs(expected["object_score"][:3, None] - scores) < score_tolerance
    if not (alike & (iou(expected["boxes"][:3], boxes) > least_overlap)).any():
        raise EncoderError("The export does not answer as the model does on a test image; nothing was written.")
