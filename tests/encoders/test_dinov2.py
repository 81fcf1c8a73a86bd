import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from handful import HandfulError, ImageClassifier
from handful.encoders import ENCODERS, open_encoder
from handful.encoders.dinov2 import SMALL
from handful.images import decode


@pytest.fixture(scope="module")
def gear(demo_folder):
    return demo_folder / "new" / "gear" / "1.png"


@pytest.mark.parametrize("name", ENCODERS.names())
def test_a_registered_encoder_is_described_without_a_download(name, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("went online"))
    whole, cropped = open_encoder(name), open_encoder(name, crop=True)
    assert whole.spec.name == name
    assert whole.spec.fingerprint != cropped.spec.fingerprint
    wide = Image.new("RGB", (900, 100), "red")
    wide.paste("blue", (400, 0, 500, 100))
    assert whole.prepare(wide)[0, 0].tolist() == [255, 0, 0]
    assert cropped.prepare(wide)[0, 0].tolist() == [0, 0, 255]


def test_matches_transformers(gear):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    encoder = open_encoder()
    pixels = encoder.prepare(decode(gear))[None]
    normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    reference = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small", revision=SMALL.commit)
    with torch.no_grad():
        tokens = reference(torch.from_numpy(normalised).float().permute(0, 3, 1, 2)).last_hidden_state.numpy()
    np.testing.assert_allclose(encoder.embed(pixels), tokens[:, 0], atol=1e-3)
    both = open_encoder(patch_mean=True).embed(pixels)
    np.testing.assert_allclose(both, np.c_[tokens[:, 0], tokens[:, 1:].mean(1)], atol=1e-3)


def test_a_machine_that_was_never_online(gear, tmp_path):
    """No cached weights and no network: a clear message, and then the same answer from a folder."""
    model = ImageClassifier(head="ideal").fit([gear, gear.with_name("2.png")], ["a", "b"])
    model.save(tmp_path / "m")
    (tmp_path / "weights").mkdir()
    shutil.copy(SMALL.download(), tmp_path / "weights" / "model.safetensors")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub"), "HANDFUL_CACHE": str(tmp_path / "cache")}

    def predict(image, *options):
        command = [sys.executable, "-m", "handful", "predict", tmp_path / "m", image, "--format", "json", *options]
        return subprocess.run(command, env=os.environ | offline, capture_output=True, text=True, check=False)

    refused = predict(gear)
    assert refused.returncode == 1
    assert refused.stderr.removeprefix("Failed to create DXGI factory.\n").count("\n") == 1  # onnxruntime's, under Wine
    assert "--encoder FOLDER" in refused.stderr
    assert "offline mode" in refused.stderr
    for image, options in ((gear, ["--encoder", tmp_path / "weights"]), (gear.with_name("3.png"), [])):
        answer = json.loads(predict(image, *options).stdout)[0]
        assert answer["unknown_score"] == pytest.approx(model.unknown_score([image])[0], abs=1e-4)

    (tmp_path / "weights" / "model.safetensors").unlink()
    export = [sys.executable, "-m", "handful", "export", tmp_path / "m", "-o", tmp_path / "m.onnx"]
    subprocess.run(export, env=os.environ | offline, check=True)


def test_a_damaged_cached_graph_is_built_again_without_the_network(gear, monkeypatch):
    encoder = open_encoder()
    pixels = encoder.prepare(decode(gear))[None]
    expected = encoder.embed(pixels)
    encoder._kept_at.write_bytes(b"damaged")
    with encoder._kept_at.with_suffix(".plain").open("r+b") as plain:
        plain.seek(10**7)
        plain.write(bytes(10**5))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("went online"))
    np.testing.assert_array_equal(open_encoder().embed(pixels), expected)


@pytest.mark.parametrize("damage", [bytes(10**5), b"\x3f"], ids=["zeros", "one byte"])
def test_an_optimised_graph_with_damaged_weights_is_not_used(gear, damage):
    encoder = open_encoder()
    pixels = encoder.prepare(decode(gear))[None]
    expected, sound = encoder.embed(pixels), encoder._kept_at.read_bytes()
    with encoder._kept_at.open("r+b") as optimised:
        optimised.seek(10**7)
        optimised.write(damage)
    damaged = encoder._kept_at.read_bytes()
    assert damaged != sound
    np.testing.assert_array_equal(open_encoder().embed(pixels), expected)
    assert encoder._kept_at.read_bytes() != damaged
    written = encoder._kept_at.stat().st_mtime_ns
    open_encoder().start()
    assert encoder._kept_at.stat().st_mtime_ns == written


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(HandfulError, match=r"has no model\.safetensors"):
        open_encoder(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(HandfulError, match="neither dinov2-small nor"):
        open_encoder(tmp_path)
    with pytest.raises(HandfulError, match="There is no encoder 'dino'"):
        open_encoder("dino")
