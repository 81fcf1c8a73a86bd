import json
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from handful import EmbeddingClassifier, HandfulError, ImageClassifier, load
from handful.model.scorer import GraphScorer
from tests.making import clusters, pattern

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.handful"
    EmbeddingClassifier(head="ideal").fit(*clusters([4, 4])).save(path)
    return path


@pytest.mark.parametrize("names", [[7, -3], [1.0, 2.0], [True, False], ['=a,"b"\n', "猫\udcff"]])
def test_labels_and_answers_survive(names, tmp_path):
    vectors, numbers = clusters([5, 5])
    model = EmbeddingClassifier(head="ideal").fit(np.asfortranarray(vectors), np.array(names)[numbers])
    model.save(tmp_path / "m")
    loaded = pickle.loads(pickle.dumps(load(tmp_path / "m")))
    assert loaded.predict(vectors).tolist() == [names[number] for number in numbers]
    assert loaded.classes_.dtype == model.classes_.dtype
    assert loaded.audit_.rows() == model.audit_.rows()
    assert loaded.get_params() == model.get_params()
    np.testing.assert_allclose(loaded.unknown_score(vectors), model.unknown_score(vectors), atol=1e-4)
    loaded.remove([0])
    assert loaded.predict(vectors).tolist() == model.predict(vectors).tolist()


def test_a_moved_model_needs_neither_its_images_nor_its_encoder_file(patterns, tiny_encoder, tmp_path):
    encoder, queries = shutil.copy(tiny_encoder, tmp_path), [pattern(kind, 70) for kind in range(4)]
    paths = sorted(patterns.glob("*/*"))
    model = ImageClassifier(encoder=encoder).fit(paths, [path.parent.name for path in paths])
    model.save(tmp_path / "m")
    shutil.rmtree(patterns)
    Path(encoder).unlink()
    moved = (tmp_path / "m").rename(tmp_path / "moved")
    assert str(tmp_path).encode() not in moved.read_bytes()
    np.testing.assert_allclose(load(moved).unknown_score(queries), model.unknown_score(queries), atol=1e-4)


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("model-*.handful")))
def test_stored_models_give_the_answers_that_they_gave(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    model = load(FIXTURES / f"{name}.handful")
    answers = model.classify([pattern(kind, 70) for kind in range(4)])
    assert [answer.label for answer in answers] == expected["labels"]
    assert [answer.unknown_score for answer in answers] == pytest.approx(expected["unknown_scores"], abs=1e-4)
    assert model.audit_.rows() == expected["audit"]
    assert model.add([pattern(3, variant) for variant in range(4)], ["dog"] * 4).new_classes == ["dog"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b"ideal", b"idael"),
        lambda content: pickle.dumps({"a": 1}),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, tmp_path):
    (tmp_path / "m").write_bytes(damage(saved.read_bytes()))
    with pytest.raises(HandfulError, match="damaged"):
        load(tmp_path / "m")


def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path):
    with safe_open(saved, "numpy") as file:
        save_file(load_file(saved), tmp_path / "m", file.metadata() | {"version": "99"})
    with pytest.raises(HandfulError, match=r"newer Handful.*upgrade"):
        load(tmp_path / "m")


def test_a_graph_that_points_to_another_file_is_refused(saved, tmp_path):
    model = load(saved)
    scorer = model._model.scorer
    graph = onnx.load_from_string(scorer.graph)
    tensor = onnx.numpy_helper.from_array(np.zeros(4, np.float32), "outside")
    onnx.external_data_helper.set_external_data(tensor, "other.bin")
    graph.graph.node.append(onnx.helper.make_node("Constant", [], ["outside"], value=tensor))
    assert isinstance(scorer, GraphScorer)
    scorer.graph = graph.SerializeToString()
    model.save(tmp_path / "m")
    with pytest.raises(HandfulError, match="other files"):
        load(tmp_path / "m")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killing_fit_while_it_writes_leaves_the_earlier_model(saved, patterns, tiny_encoder, tmp_path):
    target = Path(shutil.copy(saved, tmp_path))
    script = "import os, handful.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); handful.cli.main()"
    arguments = ["fit", patterns, "-o", target, "--encoder", tiny_encoder, "--head", "ideal"]
    assert subprocess.run([sys.executable, "-c", script, *arguments], check=False).returncode == -signal.SIGKILL
    assert target.read_bytes() == saved.read_bytes()
