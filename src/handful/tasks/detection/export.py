"""A detector as one ONNX file, from an image to its objects."""

import json
from dataclasses import replace

import numpy as np
from onnx import helper
from PIL import Image

from handful.boxes import iou
from handful.errors import EncoderError
from handful.features.pyramid import Follows, Pyramid
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.runtime import open_session
from handful.graphs.tracing import Namespace, Traced
from handful.heads.objects.head import OUTPUTS
from handful.model.model import Model
from handful.tasks.detection.rule import rule_of

SCORE_TOLERANCE, LEAST_OVERLAP = 0.02, 0.9


def exported(model: Model, pyramid: Pyramid) -> bytes:
    """The graph, if it answers as the model does. It gives every candidate, and `is_object` says which count.

    Where Python would read a frame of another size in two ways, the graph takes only the examples' size.
    """
    graph, rule = GraphBuilder("export/"), rule_of(model)
    xp, levels = Namespace(graph), model.featurizer.in_graph(graph, "image")
    values = graph.include(model.scorer.graph, "head/", *levels.values())
    found = {name: Traced(graph, value) for name, value in zip(OUTPUTS, values, strict=True)}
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
    _check(model, content := joined.SerializeToString(), pyramid)
    return bytes(content)


def _check(model: Model, graph: bytes, pyramid: Pyramid) -> None:
    """Rounding may change which of two similar boxes is suppressed, so only one of the best few must be the same."""
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    image = blobs.resize((pyramid.width, pyramid.height), Image.Resampling.BICUBIC)
    boxes, scores = open_session(graph).run(["boxes", "object_score"], {"image": np.asarray(image)[None]})
    expected = model.predict(replace(model.featurizer, reading=None).features_of(image)).outputs
    alike = np.abs(expected["object_score"][:3, None] - scores) < SCORE_TOLERANCE
    if not (alike & (iou(expected["boxes"][:3], boxes) > LEAST_OVERLAP)).any():
        raise EncoderError("The export does not answer as the model does on a test image; nothing was written.")
