import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from handful import HandfulError
from handful.encoders import open_encoder
from tests.making import write_network

COLOUR = Image.new("RGB", (50, 30), (255, 0, 51))
IMAGENET = [(1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225]


def embed(path):
    encoder = open_encoder(path)
    return encoder.spec, encoder.embed(np.stack([encoder.prepare(COLOUR)] * 2))[1]


def test_a_feature_map_of_free_size_is_normalised_and_pooled(tmp_path):
    path = write_network(tmp_path / "n.onnx", [helper.make_node("Identity", ["in"], ["out"])], [1, 3, "h", "w"])
    spec, vector = embed(path)
    assert spec.size == 224
    np.testing.assert_allclose(vector, IMAGENET, rtol=1e-3)

    network = onnx.load(path)
    helper.set_model_props(network, {"mean": "[0.5, 0.5, 0.5]", "std": "[0.5, 0.5, 0.5]"})
    onnx.save(network, path)
    assert embed(path)[0].fingerprint != spec.fingerprint
    np.testing.assert_allclose(embed(path)[1], [1, -1, -0.6], rtol=1e-3)


def test_bytes_go_in_unchanged_and_each_vector_output_is_a_space(tmp_path):
    nodes = [
        helper.make_node("Cast", ["in"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["pixels"], axes=[1, 2], keepdims=0),
        helper.make_node("ReduceMax", ["pixels"], ["embeddings"], axes=[1]),
    ]
    path = write_network(tmp_path / "n.onnx", nodes, ["n", 8, 8, 3], ["pixels", "embeddings"], TensorProto.UINT8)
    spec, vector = embed(path)
    assert (spec.size, spec.spaces, vector.tolist()) == (8, (3, 1), [255, 0, 51, 255])


def test_tokens_give_the_first(tmp_path):
    shape = numpy_helper.from_array(np.array([0, -1, 3]), "shape")
    nodes = [helper.make_node("Reshape", ["in", "shape"], ["out"])]
    path = write_network(tmp_path / "n.onnx", nodes, ["n", 4, 4, 3], constants=[shape])
    np.testing.assert_allclose(embed(path)[1], IMAGENET, rtol=1e-3)


@pytest.mark.parametrize(("shape", "message"), [([1, 10], "must have one input"), ([1, 3, 8, 9], "square")])
def test_other_networks_are_refused(tmp_path, shape, message):
    with pytest.raises(HandfulError, match=message):
        open_encoder(write_network(tmp_path / "n.onnx", [helper.make_node("Identity", ["in"], ["out"])], shape))


def test_a_file_that_is_not_onnx(tmp_path):
    (tmp_path / "n.json").write_text("{not a network}")
    with pytest.raises(HandfulError, match="not a readable ONNX file"):
        open_encoder(tmp_path / "n.json")
