"""One ONNX file, of standard operators, from pixels to the answer."""

import json
import os
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import onnx
from onnx import helper
from PIL import Image

from handful.errors import EncoderError, InputError
from handful.files import write_whole
from handful.graphs.batching import one_at_a_time
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.portable import portable_graph
from handful.graphs.runtime import open_session
from handful.graphs.tracing import Traced
from handful.model.model import Model
from handful.model.scorer import GraphScorer

CHECKED_SHAPES = ((300, 400), (520, 180), (64, 64))  # (height, width), beside the encoder's own square
TOLERANCE = 0.02
ROUNDED_TOLERANCE = 0.25  # for 8-bit products in float32: one value that rounds the other way moves all later ones
LONGEST_SIDE = 16_384


def export_model(
    model: Model, path: str | os.PathLike[str], portable: bool = False, size: tuple[int, int] | None = None
) -> None:
    """Write the file only if it answers as the model does.

    Args:
        portable: Write float32 arithmetic for one image of one size, without control flow.
        size: That width and height. By default it is the encoder's square, or else the size of the examples' frames.
    """
    if size and not portable:
        raise InputError("Only a portable export has one size: ask for that too, or leave the size out.")
    size = _checked_size(size or model.featurizer.input_size) if portable else None
    if size:  # Stages need control flow, so every image gets the full look.
        model = replace(model, stages=())
    if own := model.task.exported(model, size):
        graph = own
    elif size:
        graph = _portable(model, size).SerializeToString()
        _check(model, graph, [size[::-1]] * 2, ROUNDED_TOLERANCE if is_rounded(model) else TOLERANCE)
    else:
        graph = one_at_a_time(_joined(model)).SerializeToString()
        _check(model, graph, [(model.featurizer.network.spec.size,) * 2, *CHECKED_SHAPES], TOLERANCE)
    write_whole(path, graph)


def is_rounded(model: Model) -> bool:
    """Whether its encoder rounds to 8 bits, which turns the last bits of any other runtime into other scores."""
    return b"DynamicQuantizeLinear" in model.featurizer.network.graph()


def _checked_size(size: tuple[int, int] | None) -> tuple[int, int]:
    if size is None:
        raise InputError("This model does not record the size of its frames: give the size, as in --size 1280x960.")
    if not (len(size) == 2 and all(isinstance(side, Integral) and 1 <= side <= LONGEST_SIDE for side in size)):
        raise InputError(f"The size is {size!r}: give a width and a height, each from 1 to {LONGEST_SIDE:,} pixels.")
    return int(size[0]), int(size[1])


def as_portable(ordinary: onnx.ModelProto, size: tuple[int, int], most_boxes: int | None = None) -> onnx.ModelProto:
    """The graph for one image of this width and height, given as float planes, as OpenCV's `blobFromImage` does."""
    graph = GraphBuilder("planes/")
    pixels = graph("Cast", graph("Transpose", "image", perm=[0, 2, 3, 1]), to=onnx.TensorProto.UINT8)
    for node in map(deepcopy, ordinary.graph.node):
        node.input[:] = [pixels if name == "image" else name for name in node.input]
        graph.nodes.append(node)
    graph.constants += ordinary.graph.initializer
    planes = tensor("image", np.float32, [1, 3, *size[::-1]])
    try:
        rewritten = portable_graph(graph.model([planes], ordinary.graph.output), most_boxes)
    except EncoderError as error:
        raise EncoderError(f"This model has no portable export. {error} Use the ordinary export.") from error
    rewritten.metadata_props.extend(ordinary.metadata_props)
    rewritten.producer_name = ordinary.producer_name
    return rewritten


def outputs_for(session: Any, image: Image.Image) -> dict[str, np.ndarray]:
    """What an export of either kind gives for an RGB image of a size that it takes."""
    pixels = np.asarray(image)[None]
    if session.get_inputs()[0].type != "tensor(uint8)":
        pixels = pixels.transpose(0, 3, 1, 2).astype(np.float32)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"image": pixels}), strict=True))


def _portable(model: Model, size: tuple[int, int]) -> onnx.ModelProto:
    rewritten = as_portable(_joined(model), size)
    properties = {entry.key: entry.value for entry in rewritten.metadata_props}
    if size != model.featurizer.input_size:  # then the client must hand over every pixel
        properties.pop("least_jpeg_side", None)
    elif model.featurizer.network.spec.crop:
        properties["crop"] = "centre"
    helper.set_model_props(rewritten, properties)
    return rewritten


def _joined(model: Model) -> onnx.ModelProto:
    """Its outputs are the probabilities, the unknown score, the rule's decisions, and the head's further outputs."""
    graph, scorer = GraphBuilder("export/"), GraphScorer(model.scorer.graph)
    given = model.query_featurizer.in_graph(graph, "image")
    given |= {name: graph.constant(limit) for name, limit in model.rule.limits(scorer.inputs).items()}
    for value in graph.include(scorer.graph, "head/", *(given[name] for name in scorer.inputs)):
        graph.rename(value if scorer.takes_vectors else graph("Unsqueeze", value, [0]), value.removeprefix("head/"))
    # Python compares the unknown score with its limit in float64.
    score = Traced(graph, "unknown_score").node("Cast", to=onnx.TensorProto.DOUBLE, dtype=np.float64)
    outputs = [
        tensor("probabilities", np.float32, [1, len(model.classes)]),
        tensor("unknown_score", np.float32, [1]),
        tensor(graph.rename(model.rule.is_unknown(score).name, "is_unknown"), bool, [1]),
    ]
    for name, decision in model.rule.decide({name: Traced(graph, name) for name in scorer.shapes}).items():
        outputs.append(tensor(graph.rename(decision.name, name), np.int64, [1]))
    outputs += [tensor(name, np.float32, [1, *shape]) for name, shape in list(scorer.shapes.items())[2:]]
    joined = graph.model([tensor("image", np.uint8, [1, "height", "width", 3])], outputs)
    properties = {"classes": json.dumps(model.classes.tolist())} | model.rule.metadata()
    joined.producer_name = "handful"
    if model.featurizer.least_jpeg_side:
        properties["least_jpeg_side"] = str(model.featurizer.least_jpeg_side)
    if model.featurizer.reading:
        properties["reading"] = json.dumps(model.featurizer.reading)
    helper.set_model_props(joined, properties)
    return joined


def _check(model: Model, graph: bytes, shapes: Iterable[tuple[int, ...]], tolerance: float) -> None:
    session, generator = open_session(graph), np.random.default_rng(0)
    featurizer = replace(model.query_featurizer, reading=None)  # The export starts from pixels that have been read.
    for height, width in shapes:
        blobs = Image.fromarray(generator.integers(0, 256, (9, 9, 3), np.uint8))
        image = blobs.resize((width, height), Image.Resampling.BICUBIC)
        found = outputs_for(session, image)
        expected = model.predict(featurizer.features_of(image)).outputs
        agrees = bool(expected) and all(
            np.allclose(
                found[name][0], expected[name], atol=tolerance, rtol=0 if name == "probabilities" else tolerance
            )
            for name in ("probabilities", "unknown_score", *model.task.drawn)
        )
        decisions = model.rule.decide(found) | {"is_unknown": model.rule.is_unknown(found["unknown_score"].item())}
        if not (agrees and all(found[name] == decision for name, decision in decisions.items())):
            raise EncoderError(
                f"The export does not answer as the model does on a {width}×{height} test image; nothing was written."
            )
