import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from handful import HandfulError, ImageClassifier
from handful.encoders import open_encoder
from tests.making import pattern

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}
MEAN, DEVIATION = [0.1, 0.2, 0.3], [0.5, 0.4, 0.3]
MODELS = {
    "a classifier without a pooler": (
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
        lambda model, pixels: model.vit(pixels).last_hidden_state[:, 0],
    ),
    "a convolutional network": (
        lambda: transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])),
        lambda model, pixels: model(pixels).last_hidden_state.mean((2, 3)),
    ),
    "two towers": (
        lambda: transformers.CLIPModel(
            transformers.CLIPConfig(text_config=TOWER, vision_config=VISION, projection_dim=12)
        ),
        lambda model, pixels: model.visual_projection(model.vision_model(pixels).pooler_output),
    ),
}


def write_model(kind, folder, seed=0):
    torch.manual_seed(seed)
    model = MODELS[kind][0]().eval()
    model.save_pretrained(folder)
    settings = {"size": {"height": 32, "width": 32}, "image_mean": MEAN, "image_std": DEVIATION}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return model


@pytest.mark.parametrize("kind", MODELS)
def test_it_embeds_as_pytorch_does(kind, tmp_path):
    model = write_model(kind, tmp_path)
    encoder = open_encoder(f"hf:{tmp_path}")
    pixels = encoder.prepare(pattern(0, 0))[None]
    with torch.no_grad():
        expected = MODELS[kind][1](model, torch.tensor((pixels / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2))
    np.testing.assert_allclose(encoder.embed(pixels), expected, atol=1e-4)


def test_the_model_file_needs_neither_pytorch_nor_the_folder(patterns, tmp_path):
    write_model("a convolutional network", folder := tmp_path / "network")
    model = ImageClassifier(encoder=f"hf:{folder}", head="ideal").fit(patterns)
    model.save(tmp_path / "m")
    assert str(tmp_path).encode() not in (tmp_path / "m").read_bytes()

    write_model("a convolutional network", folder, seed=1)
    assert open_encoder(f"hf:{folder}").spec.revision != model._model.featurizer.encoder.spec.revision

    pattern(1, 70).save(query := tmp_path / "query.png")
    script = "import sys; sys.modules['torch'] = None; import handful.cli; handful.cli.main()"
    printed = subprocess.check_output([sys.executable, "-c", script, "predict", tmp_path / "m", query, "--format=json"])
    assert json.loads(printed)[0]["unknown_score"] == pytest.approx(model.unknown_score([query])[0], abs=1e-4)


def rewrite_weights(folder, change):
    file = folder / "model.safetensors"
    save_file(change(load_file(file)), file, metadata={"format": "pt"})


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {f"module.{name}": array for name, array in weights.items()},
        lambda weights: {name: array for name, array in weights.items() if "running_var" not in name},
        lambda weights: dict(sorted(weights.items())[1:]),
    ],
    ids=["other names", "no statistics", "one array"],
)
def test_a_model_whose_weights_did_not_load_is_refused(change, tmp_path):
    write_model("a convolutional network", tmp_path)
    rewrite_weights(tmp_path, change)
    with pytest.raises(HandfulError, match=r"its files lack \d+ of the network's weights"):
        open_encoder(f"hf:{tmp_path}")


def test_an_unused_tower_may_be_missing_and_a_damaged_conversion_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE", str(tmp_path / "cache"))
    write_model("two towers", folder := tmp_path / "network")
    rewrite_weights(folder, lambda weights: {name: array for name, array in weights.items() if "text" not in name})
    revision = open_encoder(f"hf:{folder}").spec.revision
    (cached,) = (tmp_path / "cache" / "encoders").iterdir()
    content, row = cached.read_bytes(), load_file(folder / "model.safetensors")["visual_projection.weight"][0, :1]
    assert row.tobytes() in content
    cached.write_bytes(content.replace(row.tobytes(), bytes(4)))
    assert open_encoder(f"hf:{folder}").spec.revision == revision


def test_a_model_that_is_not_for_images_is_refused(tmp_path):
    transformers.BertModel(transformers.BertConfig(**TOWER, vocab_size=9)).save_pretrained(tmp_path)
    with pytest.raises(HandfulError, match="cannot be used as an encoder"):
        open_encoder(f"hf:{tmp_path}")


def write_processor(folder, family, **settings):
    """As on the Hub, the file leaves most to the defaults of the class."""
    settings["image_processor_type"] = f"{family}ImageProcessor"
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return transformers.AutoImageProcessor.from_pretrained(folder)


@pytest.mark.parametrize(
    ("family", "settings", "side"),
    [
        ("ViT", {}, 224),
        ("CLIP", {"size": 40, "crop_size": 36}, 36),
        ("Siglip", {"do_rescale": False}, 224),
        ("ConvNext", {"size": 64, "image_mean": MEAN}, 64),
        ("Bit", {"size": 256}, 224),
        ("DeiT", {"do_normalize": False}, 224),
        ("MobileNetV2", {}, 224),
        ("MobileViT", {}, 256),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "image_std": DEVIATION}, 346),
    ],
)
def test_the_preprocessing_is_the_processors(family, settings, side, tmp_path):
    from handful.encoders.transformers_model import preprocessing_of

    processor, found = write_processor(tmp_path, family, **settings), preprocessing_of(str(tmp_path), None)
    assert found.side == side
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    expected = processor(images=[pixels], do_resize=False, do_center_crop=False, return_tensors="pt").pixel_values
    ours = ((pixels / 255 - found.mean) / found.deviation)[..., found.order]
    np.testing.assert_allclose(ours, expected[0].permute(1, 2, 0), atol=1e-4)


def test_a_processors_order_of_channels_reaches_the_network(tmp_path):
    model = write_model("a convolutional network", tmp_path)
    processor = write_processor(tmp_path, "MobileViT", size=32, crop_size=32)
    encoder = open_encoder(f"hf:{tmp_path}")
    pixels = encoder.prepare(pattern(0, 0))
    with torch.no_grad():
        expected = model(**processor(images=[pixels], return_tensors="pt")).pooler_output.flatten(1)
    np.testing.assert_allclose(encoder.embed(pixels[None]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("ViT", {"size": {"height": 32, "width": 48}}), ("Siglip2", {})],
)
def test_a_processor_that_cannot_be_followed_is_refused(family, settings, tmp_path):
    write_model("a convolutional network", tmp_path)
    write_processor(tmp_path, family, **settings)
    with pytest.raises(HandfulError, match="its processor does"):
        open_encoder(f"hf:{tmp_path}")


def test_a_model_of_timm_is_refused_with_its_cure(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": {}}))
    with pytest.raises(HandfulError, match=r"a model of timm.*export it to ONNX"):
        open_encoder(f"hf:{tmp_path}")
