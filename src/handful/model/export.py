"""One ONNX file, of standard operators, from pixels to the answer."""

import json
import os

import numpy as np
import onnx
from onnx import helper
from PIL import Image

from handful.errors import EncoderError
from handful.files import write_whole
from handful.graphs.batching import one_at_a_time
from handful.graphs.builder import GraphBuilder, tensor
from handful.graphs.runtime import open_session
from handful.graphs.tracing import Traced
from handful.model.model import Model
from handful.model.scorer import GraphScorer

CHECKED_SHAPES = ((300, 400), (520, 180), (64, 64))  # (height, width), beside the encoder's own square
TOLERANCE = 0.02


def export_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the file only if it answers as the model does."""
    graph = one_at_a_time(_joined(model)).SerializeToString()
    _check(model, graph)
    write_whole(path, graph)


def _joined(model: Model) -> onnx.ModelProto:
    """Its outputs are the probabilities, the unknown score, the rule's decisions, and the head's further outputs."""
    graph, scorer = GraphBuilder("export/"), GraphScorer(model.scorer.graph)
    given = model.featurizer.in_graph(graph, "image")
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


def _check(model: Model, graph: bytes) -> None:
    session, generator = open_session(graph), np.random.default_rng(0)
    names = [output.name for output in session.get_outputs()]
    for height, width in ((model.featurizer.network.spec.size,) * 2, *CHECKED_SHAPES):
        blobs = Image.fromarray(generator.integers(0, 256, (9, 9, 3), np.uint8))
        image = blobs.resize((width, height), Image.Resampling.BICUBIC)
        found = dict(zip(names, session.run(None, {"image": np.asarray(image)[None]}), strict=True))
        expected = model.predict(model.featurizer.features_of(image)).outputs
        agrees = bool(expected) and all(
            np.allclose(
                found[name][0], expected[name], atol=TOLERANCE, rtol=0 if name == "probabilities" else TOLERANCE
            )
            for name in ("probabilities", "unknown_score", *model.task.drawn)
        )
        decisions = model.rule.decide(found) | {"is_unknown": model.rule.is_unknown(float(found["unknown_score"][0]))}
        if not (agrees and all(found[name] == decision for name, decision in decisions.items())):
            raise EncoderError(
                f"The export does not answer as the model does on a {width}×{height} test image; nothing was written."
            )
