import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tifffile
from PIL import Image

from handful import HandfulError, ImageClassifier, load
from handful.features.featurizer import Featurizer
from handful.images import decode
from handful.sources import find_images
from tests.making import pattern

EXAMPLE = Path(__file__).parents[2] / "examples" / "run_export.py"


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


@pytest.fixture(scope="module")
def client():
    """The functions of the example script."""
    return runpy.run_path(str(EXAMPLE))


def assert_client_agrees(client, model, files, path, tolerance=1e-3, **options):
    model.export(path, **options)
    session = onnxruntime.InferenceSession(path)
    for file, expected in zip(files, model.classify(files), strict=True):
        found = client["answer"](session, file)
        assert (found.get("closest"), found["unknown"]) == (expected.closest, expected.status == "unknown")
        assert found.get("decision") == getattr(expected, "decision", None)
        assert found.get("score") == pytest.approx(
            expected.unknown_score, abs=tolerance * max(expected.unknown_score or 0, 1)
        )
    return session


@pytest.mark.parametrize(("crop", "size"), [(False, None), (True, None), (True, (90, 50))])
def test_a_portable_export_takes_one_size(client, tiny_encoder, patterns, tmp_path, crop, size):
    model = ImageClassifier(encoder=tiny_encoder, crop=crop).fit(patterns)
    files = [tmp_path / f"{kind}.png" for kind in range(5)]
    for kind, file in enumerate(files):
        pattern(kind, 70, (90, 50)).save(file)
    session = assert_client_agrees(client, model, files, tmp_path / "m.onnx", portable=True, size=size)
    assert session.get_inputs()[0].shape == ([1, 3, 50, 90] if size else [1, 3, 32, 32])
    assert {value.type for value in (*session.get_inputs(), *session.get_outputs())} == {"tensor(float)"}
    assert not {"Scan", "Loop", "If", "Shape"} & {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}


def test_a_portable_inspector_gives_the_decision(run, client, tmp_path):
    stored = Path(__file__).parents[1] / "release" / "stored_2" / "inspection.handful"
    assert "--size" in run("export", stored, "-o", tmp_path / "m.onnx", "--portable", status=1).err
    run("export", stored, "-o", tmp_path / "m.onnx", "--size", "96x64", status=2)
    pattern(0, 0, (96, 64)).save(file := tmp_path / "part.png")
    assert_client_agrees(client, load(stored), [file], tmp_path / "m.onnx", 0.05, portable=True, size=(96, 64))


@pytest.mark.filterwarnings("ignore:All images of over 8 bits")
def test_the_client_reads_measurements_on_the_models_scale(client, tiny_encoder, tmp_path):
    def thermal(name, kind, variant, offset=7000):
        levels = np.asarray(pattern(kind, variant).convert("L"), np.uint16)
        Image.fromarray(levels * 3 + offset).save(tmp_path / name)
        return tmp_path / name

    examples = [thermal(f"{kind}-{variant}.png", kind, variant) for kind in range(2) for variant in range(6)]
    model = ImageClassifier(encoder=tiny_encoder, head="prototype").fit(examples, np.repeat(["a", "b"], 6))
    files = [thermal("a.png", 0, 70), thermal("b.tif", 1, 70), thermal("too-hot.png", 0, 70, offset=30_000)]
    session = assert_client_agrees(client, model, files, tmp_path / "m.onnx")
    tifffile.imwrite(tmp_path / "deep.tif", np.asarray(pattern(0, 70), np.uint16) * 16, photometric="rgb")
    assert "need handful predict" in client["answer"](session, tmp_path / "deep.tif")["error"]


def test_the_client_reads_real_files_as_the_model_does_or_refuses(client, image_set):
    compared = 0
    for file in find_images([image_set("formats")]):
        try:
            found = np.asarray(client["read"](file, {}), int)
        except (OSError, ValueError):
            continue
        assert np.abs(found - np.asarray(decode(file))).max() <= 1, file.name
        compared += 1
    assert compared > 150


def test_the_example_script(tiny_encoder, patterns, tmp_path):
    ImageClassifier(encoder=tiny_encoder).fit(patterns).export(tmp_path / "m.onnx")
    command = [sys.executable, EXAMPLE, tmp_path / "m.onnx", tmp_path / "absent.png", patterns / "cat" / "0.png"]
    absent, cat = map(json.loads, subprocess.check_output(command).splitlines())
    assert ("error" in absent, cat["closest"], cat["unknown"]) == (True, "cat", False)
