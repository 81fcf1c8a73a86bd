import json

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
    with pytest.warns(UserWarning, match="ImageNet's mean and deviation are used"):
        spec, vector = embed(path)
    assert spec.size == 224
    np.testing.assert_allclose(vector, IMAGENET, rtol=1e-3)

    network = onnx.load(path)
    helper.set_model_props(network, {"mean": "[0.5, 0.5, 0.5]", "std": "[0.5, 0.5, 0.5]"})
    onnx.save(network, path)
    assert embed(path)[0].fingerprint != spec.fingerprint
    np.testing.assert_allclose(embed(path)[1], [1, -1, -0.6], rtol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}, [1, -1, -0.6]),
        ({"do_normalize": False}, [1, 0, 0.2]),
        ({"do_rescale": False, "image_mean": [51] * 3, "image_std": [2] * 3}, [102, -25.5, 0]),
    ],
)
def test_the_processors_settings_beside_the_network_count(tmp_path, settings, expected):
    path = write_network(tmp_path / "n.onnx", [helper.make_node("Identity", ["in"], ["out"])], [1, 3, 4, 4])
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    np.testing.assert_allclose(embed(path)[1], expected, atol=1e-3)


def test_a_network_that_scales_its_input_is_not_normalised_twice(tmp_path):
    nodes = [
        helper.make_node("Transpose", ["in"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Div", ["planes", "white"], ["out"]),
    ]
    white = numpy_helper.from_array(np.array(255, np.float32), "white")
    network = onnx.load(path := write_network(tmp_path / "n.onnx", nodes, [1, 4, 4, 3], constants=[white]))
    with pytest.raises(HandfulError, match="scales its input itself"):
        open_encoder(path)
    helper.set_model_props(network, {"mean": "0", "std": "0.00392157"})
    onnx.save(network, path)
    np.testing.assert_allclose(embed(path)[1], [1, 0, 0.2], atol=1e-4)


@pytest.mark.parametrize(
    ("mean", "std"), [("[124, 116, 104]", "[58, 57, 57]"), ("0", "0"), ("[0, 0]", "1"), ("x", "1")]
)
def test_a_normalisation_that_cannot_be_meant_is_refused(tmp_path, mean, std):
    path = write_network(tmp_path / "n.onnx", [helper.make_node("Identity", ["in"], ["out"])], [1, 3, 4, 4])
    helper.set_model_props(network := onnx.load(path), {"mean": mean, "std": std})
    onnx.save(network, path)
    with pytest.raises(HandfulError, match="for pixels from 0 to 1"):
        open_encoder(path)


def test_bytes_go_in_unchanged_and_each_vector_output_is_a_space(tmp_path):
    nodes = [
        helper.make_node("Cast", ["in"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["pixels"], axes=[1, 2], keepdims=0),
        helper.make_node("ReduceMax", ["pixels"], ["embeddings"], axes=[1]),
    ]
    path = write_network(tmp_path / "n.onnx", nodes, ["n", 8, 8, 3], ["pixels", "embeddings"], TensorProto.UINT8)
    spec, vector = embed(path)
    assert (spec.size, spec.spaces, vector.tolist()) == (8, (3, 1), [255, 0, 51, 255])


@pytest.mark.filterwarnings("ignore:n.onnx does not say")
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
