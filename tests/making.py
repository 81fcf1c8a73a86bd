"""Makes small inputs whose right answers are known."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image


def clusters(sizes, dimensions=32, noise=0.5, seed=0):
    """Vectors around fixed random centres; `seed` changes only the noise."""
    centres = np.random.default_rng(99).standard_normal((len(sizes), dimensions))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    vectors = centres[labels] + noise * np.random.default_rng(seed).standard_normal((len(labels), dimensions))
    return vectors.astype(np.float32), labels


def pattern(kind, variant, size=(64, 48)):
    """An image of 4 × 4 coloured blocks: the same `kind` looks alike to the tiny encoder."""
    blocks = np.random.default_rng(kind).uniform(40, 215, (4, 4, 3))
    blocks += np.random.default_rng([kind, variant, 1]).normal(0, 20, blocks.shape)
    return Image.fromarray(blocks.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def write_patterns(root, kinds, variants):
    """Class folders from a dictionary of label to kind."""
    for label, kind in kinds.items():
        (root / label).mkdir(parents=True, exist_ok=True)
        for variant in variants:
            pattern(kind, variant).save(root / label / f"{variant}.png")
    return root


def write_network(path, nodes, input_shape, outputs=("out",), input_type=TensorProto.FLOAT, constants=(), opset=17):
    given = helper.make_tensor_value_info("in", input_type, input_shape)
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "network", [given], results, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


def write_tiny_encoder(path):
    """The mean colours of 4 × 4 blocks: 48 dimensions."""
    pool = helper.make_node("AveragePool", ["in"], ["pooled"], kernel_shape=[8, 8], strides=[8, 8])
    network = onnx.load(write_network(path, [pool, helper.make_node("Flatten", ["pooled"], ["out"])], ["n", 3, 32, 32]))
    helper.set_model_props(network, {"mean": "[0.485, 0.456, 0.406]", "std": "[0.229, 0.224, 0.225]"})
    onnx.save(network, path)
    return path
