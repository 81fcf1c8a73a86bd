import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from handful import HandfulError, ImageClassifier, load
from handful.features.featurizer import Featurizer
from handful.images import decode
from tests.making import pattern


def assert_export_agrees(model, images, path, tolerance):
    model.export(path)
    onnx.checker.check_model(path)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for image, answer in zip(images, model.classify(images), strict=True):
        outputs = ["probabilities", "unknown_score", "is_unknown"]
        probabilities, score, unknown = session.run(outputs, {"image": np.asarray(image)[None]})
        assert (classes[probabilities.argmax()], unknown[0]) == (answer.closest, answer.status == "unknown")
        assert score[0] == pytest.approx(answer.unknown_score, abs=tolerance)


@pytest.mark.parametrize("crop", [False, True])
def test_any_size_and_any_class_name(tiny_encoder, tmp_path, crop):
    names = ["<b>猫</b>", '=a,"b"']
    examples = [pattern(kind, variant, (48, 48)) for kind in range(2) for variant in range(8)]
    model = ImageClassifier(encoder=tiny_encoder, crop=crop).fit(examples, np.repeat(names, 8))
    images = [pattern(kind, 70, size) for kind in range(3) for size in [(32, 32), (9, 5), (301, 77), (50, 900)]]
    assert_export_agrees(model, images, tmp_path / "m.onnx", 1e-2)


@pytest.mark.parametrize("speed", ["exact", "balanced"])
def test_with_dinov2(demo_folder, tmp_path, speed):
    paths = sorted(demo_folder.glob("new/[gn]*/*"))
    model = ImageClassifier(head="ideal", speed=speed).fit(paths, [path.parent.name for path in paths])
    images = [decode(demo_folder / "new" / kind / "1.png").resize((400, 300)) for kind in ("gear", "spring")]
    assert_export_agrees(model, images, tmp_path / "m.onnx", 1e-2)


def test_both_quantised_encoders_round_as_they_do_alone(demo_folder, tmp_path):
    model = load(Path(__file__).parents[1] / "release" / "stored_2" / "names.handful")
    assert_export_agrees(model, [decode(demo_folder / "new" / "gear" / "1.png")], tmp_path / "m.onnx", 1e-4)


def test_an_export_that_disagrees_is_not_written(tiny_encoder, patterns, tmp_path, monkeypatch):
    in_graph = Featurizer.in_graph
    monkeypatch.setattr(
        Featurizer, "in_graph", lambda self, graph, image: in_graph(self, graph, graph("BitwiseNot", image))
    )
    with pytest.raises(HandfulError, match="nothing was written"):
        ImageClassifier(encoder=tiny_encoder, head="ideal").fit(patterns).export(tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_the_example_script(tiny_encoder, patterns, tmp_path):
    ImageClassifier(encoder=tiny_encoder).fit(patterns).export(tmp_path / "m.onnx")
    script = Path(__file__).parents[2] / "examples" / "run_export.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path / "m.onnx", patterns / "cat" / "0.png"])
    assert (json.loads(printed)["closest"], json.loads(printed)["unknown"]) == ("cat", False)
