"""The manual's plug-in head and task, each one file, work through every interface without a change to the package."""

import os
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from handful import ImageClassifier, load
from tests.making import pattern, write_patterns
from tests.release.using import csv_rows, served

ROOT = Path(__file__).parents[2]
HEAD = ROOT / "examples" / "median_head"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Lay out what `pip install` would, for this process and for those that it starts."""
    heads = tomllib.loads((HEAD / "pyproject.toml").read_text())["project"]["entry-points"]["handful.heads"]
    metadata = tmp_path / "site" / "examples-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: examples\nVersion: 1.0\n")
    points = f"[handful.heads]\nmedian = {heads['median']}\n[handful.tasks]\ntriage = triage_task:Triage\n"
    (metadata / "entry_points.txt").write_text(points)
    for folder in (metadata.parent, HEAD, HEAD.parent):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    yield
    for module in ("median_head", "triage_task"):
        sys.modules.pop(module, None)


@pytest.fixture
def new(tmp_path):
    """An ant, a bee, an image of no known class, and a broken file."""
    root = write_patterns(tmp_path / "new", {"ant": 0, "bee": 1, "zebra": 30}, [70])
    (root / "zebra" / "broken.png").write_bytes(b"no image")
    return root


def test_the_manual_shows_the_head_as_it_is():
    shown = re.search(r"```py\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert shown == (HEAD / "median_head.py").read_text()


def test_a_head_is_audited_calibrated_saved_and_exported(patterns, tiny_encoder, tmp_path):
    model, queries = (
        ImageClassifier(encoder=tiny_encoder, head="median").fit(patterns),
        [pattern(k, 70) for k in (1, 30)],
    )
    assert model.audit_.path[model.audit_.suspect].tolist() == ["ant/wrong.png"]
    assert model.false_reject_rate_ == 0.05
    model.save(tmp_path / "m.handful")
    loaded = load(tmp_path / "m.handful")
    assert [answer.label for answer in loaded.classify(queries)] == ["bee", None]
    loaded.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [session.run(["is_unknown"], {"image": np.asarray(one)[None]})[0][0] for one in queries] == [False, True]


def test_a_task_goes_through_fit_save_load_predict_evaluate_serve_and_export(
    run, patterns, new, tiny_encoder, tmp_path
):
    file = tmp_path / "m.handful"
    run("fit", patterns, "--encoder", tiny_encoder, "--head", "median", "--task", "triage", "-o", file)
    predicted = run("predict", file, new, "--format", "csv")
    assert [row["route"] for row in csv_rows(predicted.out)] == ["accept", "accept", "check", "check"]
    assert "2 accepted, 2 to check" in predicted.err
    assert "Accepted 2, of which 0 wrongly." in run("evaluate", file, new).err

    model = load(file)
    model.add([pattern(5, variant) for variant in range(4)], ["dog"] * 4)
    (answer,) = model.classify([pattern(5, 70)])
    assert (model.task, answer.closest, type(answer).__name__) == ("triage", "dog", "Routed")
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [session.run(["route"], {"image": np.asarray(pattern(k, 70))[None]})[0][0] for k in (0, 30)] == [0, 1]

    with served(file) as client:
        files = [("files", (name, (new / name / "70.png").read_bytes())) for name in ("ant", "zebra")]
        assert [record["route"] for record in client.post("/predict", files=files).json()] == ["accept", "check"]
        assert "route" in client.get("/openapi.json").text
