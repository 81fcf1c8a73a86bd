"""One ONNX file, of standard operators, from pixels to the answer."""

import json
import os

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, version_converter
from PIL import Image

from handful.encoders import EncoderSpec
from handful.encoders.graph_builder import IR_VERSION, OPSET, GraphBuilder
from handful.errors import EncoderError
from handful.files import write_whole
from handful.model.model import Model
from handful.runtime import open_session

CHECKED_SHAPES = ((300, 400), (520, 180), (64, 64))  # (height, width), beside the encoder's own square
TOLERANCE = 0.02


def export_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the file only if it answers as the model does."""
    graph = _joined(model).SerializeToString()
    _check(model, graph)
    write_whole(path, graph)


def _joined(model: Model) -> onnx.ModelProto:
    spec = model.image_encoder.spec
    parts = {"encoder/": model.image_encoder.graph(), "head/": model.scorer.graph}
    loaded = {prefix: onnx.load_from_string(graph) for prefix, graph in parts.items()}
    opset = max(OPSET, *map(_opset, loaded.values()))
    encoder, head = (
        compose.add_prefix(part if _opset(part) == opset else version_converter.convert_version(part, opset), prefix)
        for prefix, part in loaded.items()
    )
    before, between, after = GraphBuilder("resize/"), GraphBuilder("between/"), GraphBuilder("answer/")
    before.rename(_resized(before, spec), "encoder/pixels")
    between.rename("encoder/embeddings", "head/embeddings")
    after.rename("head/probabilities", "probabilities")
    after.rename("head/unknown_score", "unknown_score")
    after.rename(after("Greater", "unknown_score", _float32_at_most(model.threshold.value)), "is_unknown")
    graph = helper.make_graph(
        [*before.nodes, *encoder.graph.node, *between.nodes, *head.graph.node, *after.nodes],
        "handful",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, "height", "width", 3])],
        [
            helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [1, len(model.classes)]),
            helper.make_tensor_value_info("unknown_score", TensorProto.FLOAT, [1]),
            helper.make_tensor_value_info("is_unknown", TensorProto.BOOL, [1]),
        ],
        [*before.constants, *encoder.graph.initializer, *head.graph.initializer, *after.constants],
    )
    functions = [*encoder.functions, *head.functions]
    used = {node.domain for node in graph.node} - {""}
    others = {entry.domain: entry for part in (encoder, head) for entry in part.opset_import if entry.domain in used}
    imports = [helper.make_opsetid("", opset), *others.values()]
    joined = helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=IR_VERSION)
    joined.producer_name = "handful"
    properties = {"classes": json.dumps(model.classes.tolist()), "threshold": repr(model.threshold.value)}
    helper.set_model_props(joined, properties)
    return joined


def _opset(model: onnx.ModelProto) -> int:
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def _float32_at_most(value: float) -> np.float32:
    """A float32 score is above this exactly when it is above `value`."""
    nearest = np.float32(value)
    return nearest if float(nearest) <= value else np.nextafter(nearest, np.float32(-np.inf))


def _resized(graph: GraphBuilder, spec: EncoderSpec) -> str:
    """Pillow's bicubic scaling: the width, then the height, each rounded to bytes."""
    image = "image"
    if spec.crop:
        sides = graph("Shape", image, start=1, end=3)
        side = graph("ReduceMin", sides)
        corner = graph("Div", graph("Sub", sides, side), 2)
        image = graph("Slice", image, corner, graph("Add", corner, side), [1, 2])
    image = graph("Cast", graph("Transpose", image, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    for axis in (3, 2):
        sizes = [graph("Shape", image, end=axis), [spec.size], graph("Shape", image, start=axis + 1)]
        cubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
        image = graph("Resize", image, "", "", graph("Concat", *sizes, axis=0), **cubic)
        image = graph("Clip", graph("Floor", graph("Add", image, 0.5)), 0.0, 255.0)
    return graph("Transpose", graph("Cast", image, to=TensorProto.UINT8), perm=[0, 2, 3, 1])


def _check(model: Model, graph: bytes) -> None:
    encoder, session, generator = model.image_encoder, open_session(graph), np.random.default_rng(0)
    for height, width in ((encoder.spec.size,) * 2, *CHECKED_SHAPES):
        blobs = Image.fromarray(generator.integers(0, 256, (9, 9, 3), np.uint8))
        image = blobs.resize((width, height), Image.Resampling.BICUBIC)
        probabilities, score, unknown = session.run(None, {"image": np.asarray(image)[None]})
        expected, expected_score = model.scorer(encoder.embed(encoder.prepare(image)[None]))
        agrees = np.allclose(probabilities, expected, atol=TOLERANCE)
        agrees &= np.allclose(score, expected_score, atol=TOLERANCE, rtol=TOLERANCE)
        if not (agrees and unknown[0] == (float(score[0]) > model.threshold.value)):
            raise EncoderError(
                f"The export does not answer as the model does on a {width}×{height} test image; nothing was written."
            )
