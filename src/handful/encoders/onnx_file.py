"""Turns a user's own ONNX image network into an encoder."""

import hashlib
import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, compose, helper

from handful.encoders.encoder import Encoder, EncoderSpec
from handful.encoders.signature import embeddings_output, pixels_input
from handful.encoders.transformer import IMAGENET_DEVIATION, IMAGENET_MEAN
from handful.errors import EncoderError
from handful.graphs.builder import GraphBuilder, with_named_nodes
from handful.graphs.runtime import open_session

DEFAULT_SIZE = 224
PROCESSOR_FILE = "preprocessor_config.json"  # which exports from transformers put beside the network
HOW_TO_STATE = "give the file the metadata 'mean' and 'std', JSON lists for pixels from 0 to 1, such as [0.5, 0.5, 0.5]"


def onnx_encoder(path: Path, *, crop: bool = False) -> Encoder:
    """Wrap the network in `path`. docs/encoders.md says what its input and outputs may be."""
    try:
        network = onnx.load(path, format="protobuf")
    except (DecodeError, OSError, onnx.checker.ValidationError) as error:
        raise EncoderError(f"{path} is not a readable ONNX file ({error}): export it again.") from error
    stated = {entry.key: entry.value for entry in network.metadata_props}
    if not stated.keys() & {"mean", "std"}:
        stated |= _normalisation_beside(path)
        helper.set_model_props(network, stated)
    encoder = network_encoder(network, path.name, crop)
    (given,) = _inputs(network)
    if given.type.tensor_type.elem_type != TensorProto.UINT8 and not stated.keys() >= {"mean", "std"}:
        if _scales_its_input(network, given.name):
            raise EncoderError(
                f"{path.name} scales its input itself, and does not say what it expects: {HOW_TO_STATE}. "
                "With 0 and 1 it gets pixels from 0 to 1, and with 0 and 0.00392157 from 0 to 255."
            )
        warnings.warn(
            f"{path.name} does not say how its pixels are normalised, so ImageNet's mean and deviation are used. "
            f"If it was trained otherwise, {HOW_TO_STATE}.",
            stacklevel=1,
        )
    return encoder


def _normalisation_beside(path: Path) -> dict[str, str]:
    """The metadata `mean` and `std` from the settings of the network's image processor, if those lie beside it."""
    try:
        settings = json.loads(path.with_name(PROCESSOR_FILE).read_bytes())
        mean, deviation = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", 1) else (0, 1)
        gain = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
        return {key: json.dumps(np.divide(value, gain).tolist()) for key, value in (("mean", mean), ("std", deviation))}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _scales_its_input(network: onnx.ModelProto, value: str) -> bool:
    """Whether its first step shifts or scales the colours by constants, as the rescaling layer of Keras does."""
    small = {tensor.name for tensor in network.graph.initializer if math.prod(tensor.dims) <= 3}
    small |= {node.output[0] for node in network.graph.node if node.op_type == "Constant"}
    for node in network.graph.node:  # ONNX lists a node after those that feed it
        if value in node.input:
            if node.op_type not in ("Cast", "Identity", "Transpose"):
                return node.op_type in ("Sub", "Mul", "Div") and not small.isdisjoint(node.input)
            value = node.output[0]
    return False


def _inputs(network: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in network.graph.initializer}
    return [value for value in network.graph.input if value.name not in constants]


def network_encoder(network: onnx.ModelProto, name: str, crop: bool) -> Encoder:
    network = compose.add_prefix(network, "network/")
    inputs = _inputs(network)
    shape = [side.dim_value for side in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise EncoderError(f"{name} must have one input, (batch, 3, height, width) or (batch, height, width, 3).")
    channels_first = shape[1] == 3
    height, width = shape[2:] if channels_first else shape[1:3]
    if height != width:
        raise EncoderError(f"{name} takes {width}×{height} pixels: export it with a square or a free size.")
    size = height or DEFAULT_SIZE
    feed = _feed(network, inputs[0], channels_first)

    def wrapped(after: GraphBuilder, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """The network keeps its own operator set, which not every one can be converted from."""
        nodes = [*feed.nodes, *network.graph.node, *after.nodes]
        weights = [*feed.constants, *network.graph.initializer, *after.constants]
        graph = helper.make_graph(nodes, "handful", [pixels_input(size)], outputs, weights)
        opsets, version = network.opset_import, max(network.ir_version, 4)  # before 4, constants had to be inputs
        return helper.make_model(graph, opset_imports=opsets, functions=network.functions, ir_version=version)

    try:
        probe = with_named_nodes(wrapped(GraphBuilder(), list(network.graph.output))).SerializeToString()
        outputs = open_session(probe).run(None, {"pixels": np.zeros((1, size, size, 3), np.uint8)})
    except Exception as error:  # onnxruntime's errors have no common base
        raise EncoderError(f"onnxruntime cannot run {name} on a {size}×{size} image: {error}") from error
    after = GraphBuilder("after/")
    vectors, spaces = _pool(after, network, [output.shape for output in outputs], name)
    model = wrapped(after, [embeddings_output(after, vectors, spaces)])
    spec = EncoderSpec(name, hashlib.sha256(model.SerializeToString()).hexdigest(), size, tuple(spaces), crop)
    return Encoder.carrying(spec, with_named_nodes(model).SerializeToString())


def _feed(network: onnx.ModelProto, given: onnx.ValueInfoProto, channels_first: bool) -> GraphBuilder:
    graph, pixels = GraphBuilder("before/"), "pixels"
    kind = given.type.tensor_type.elem_type
    if kind != TensorProto.UINT8:
        stated = {entry.key: entry.value for entry in network.metadata_props}
        try:
            mean = np.array(json.loads(stated["mean"]), float) if "mean" in stated else IMAGENET_MEAN
            deviation = np.array(json.loads(stated["std"]), float) if "std" in stated else IMAGENET_DEVIATION
            if not {mean.size, deviation.size} <= {1, 3} or not (np.abs(mean) <= 1).all() or not (deviation > 0).all():
                raise ValueError("they are out of range")
        except (TypeError, ValueError) as error:
            raise EncoderError(f"The network's normalisation cannot be used: {HOW_TO_STATE}.") from error
        pixels = graph("Div", graph("Sub", graph("Cast", pixels, to=TensorProto.FLOAT), 255 * mean), 255 * deviation)
        pixels = graph("Cast", pixels, to=kind)
    graph.rename(graph("Transpose", pixels, perm=[0, 3, 1, 2]) if channels_first else pixels, given.name)
    return graph


def _pool(graph: GraphBuilder, network: onnx.ModelProto, shapes: list[Any], name: str) -> tuple[list[str], list[int]]:
    """Every vector output is a space. Without one, the first output is pooled."""
    outputs = [(output.name, shape) for output, shape in zip(network.graph.output, shapes, strict=True)]
    spaces = [(value, shape[1]) for value, shape in outputs if len(shape) == 2]
    if not spaces:
        value, shape = outputs[0]
        if len(shape) == 3:  # tokens: take the first
            spaces = [(graph("Gather", value, 0, axis=1), shape[2])]
        elif len(shape) == 4:  # a feature map: take its mean
            spaces = [(graph("Flatten", graph("GlobalAveragePool", value)), shape[1])]
        else:
            raise EncoderError(f"{name} gives an output of shape {shape}: it must give (batch, dimensions).")
    return [graph("Cast", value, to=TensorProto.FLOAT) for value, _ in spaces], [width for _, width in spaces]
