import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from PIL import Image

from handful import HandfulError, ImageClassifier, load
from handful.encoders import open_encoder, restore_encoder
from handful.encoders.dinov2 import BASE
from handful.encoders.speeds import SPEEDS
from handful.encoders.weights import WEIGHTS_FILE
from handful.heads.spaces import unit
from tests.making import pattern

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def parts(demo_folder):
    return sorted(demo_folder.glob("new/*/[12].png"))[:6]


@pytest.mark.parametrize("speed", SPEEDS)
def test_a_stored_model_still_embeds_as_it_did(speed):
    """Its examples are these patterns. Kinds of processor round integers apart, but far less than the speeds differ."""
    model = load(FIXTURES / f"dinov2-{speed}.handful")
    assert model.speed == speed
    now = model.transform([pattern(kind, variant) for kind in range(2) for variant in range(2)])
    distances = 1 - (unit(now) * unit(model._model.examples.embeddings)).sum(1)
    assert distances.mean() < (1e-5 if speed == "exact" else 0.005)


def test_the_coarse_looks_of_a_stored_model_are_as_they_were():
    model = load(FIXTURES / "dinov2-adaptive.handful")._model
    patterns = [pattern(kind, variant) for kind in range(2) for variant in range(2)]
    now = [features.coarse for features in model.pipeline.example_featurizer.features_of_all(patterns)]
    looks = (
        np.frombuffer(b"".join(rows), "<f2").reshape(8, 384).astype(float) for rows in (now, model.examples.coarse)
    )
    assert 1 - np.multiply(*map(unit, looks)).sum(1).mean() < 0.005


def test_a_model_from_before_there_were_speeds_is_exact():
    assert load(FIXTURES / "model-v1-calibrated.handful").speed == "exact"


@pytest.mark.parametrize(("speed", "least", "most"), [("balanced", 1e-5, 0.02), ("fast", 0.005, 0.1)])
def test_a_speed_is_near_exact(speed, least, most, parts):
    exact, quick = (unit(ImageClassifier(speed=name).transform(parts)) for name in ("exact", speed))
    assert least < 1 - (exact * quick).sum(1).mean() < most


@pytest.mark.parametrize("name", ["dinov2-small", "dinov2-base"])
def test_integers_keep_the_embeddings_of_real_photos(name, image_set):
    if name != "dinov2-small" and not try_to_load_from_cache(f"facebook/{name}", WEIGHTS_FILE, revision=BASE.commit):
        pytest.skip("these weights are large, and are tested where they have been downloaded")
    photos = sorted(image_set("clothing").glob("*/*"))[::150]
    exact, quick = (unit(ImageClassifier(encoder=name, speed=speed).transform(photos)) for speed in SPEEDS[:2])
    assert (exact * quick).sum(1).mean() > 0.98


@pytest.mark.parametrize("speed", ["balanced", "fast"])
def test_an_embedding_does_not_depend_on_its_batch(speed):
    encoder = open_encoder(speed=speed)
    images = [pattern(0, 0), Image.new("RGB", (9, 9), "white"), pattern(1, 0)]
    pixels = np.stack([encoder.prepare(image) for image in images])
    np.testing.assert_array_equal(encoder.embed(pixels)[:1], encoder.embed(pixels[:1]))


@pytest.mark.parametrize(("speed", "decoded"), [("exact", (1600, 1200)), ("balanced", (200, 150))])
def test_only_exact_decodes_a_large_jpeg_in_full(speed, decoded, tiny_encoder):
    pattern(0, 0, (1600, 1200)).save(file := io.BytesIO(), "JPEG")
    picture = Image.open(file)
    picture.draft(None, decoded)
    model = ImageClassifier(encoder=tiny_encoder, speed=speed)
    np.testing.assert_array_equal(model.transform([file.getvalue()]), model.transform([picture.convert("RGB")]))


def test_the_model_keeps_its_speed_for_queries_and_new_examples(run, parts, tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *((path, path.parent.name) for path in parts[:4])])
    run("fit", tmp_path / "t.csv", "-o", tmp_path / "m", "--speed", "FAST", "--head", "ideal")
    run("add", tmp_path / "m", *parts[4:], "--label", parts[4].parent.name)
    fresh = ImageClassifier(speed="fast", head="ideal").fit(parts, [path.parent.name for path in parts])
    np.testing.assert_array_equal(load(tmp_path / "m")._model.examples.embeddings, fresh.transform(parts))
    (answer,) = json.loads(run("predict", tmp_path / "m", parts[0], "--format", "json").out)
    assert answer["unknown_score"] == pytest.approx(fresh.unknown_score(parts[:1])[0], abs=1e-4)
    assert "fast" in run("info", tmp_path / "m").out


def test_a_recompressed_photo_is_still_a_copy(image_set):
    photos = [sorted(folder.iterdir())[:5] for folder in sorted(image_set("clothing").glob("*/"))[:2]]
    Image.open(photos[0][0]).save(again := io.BytesIO(), "JPEG", quality=90)
    audit = ImageClassifier().fit([*photos[0], *photos[1], again.getvalue()], [0] * 5 + [1] * 5 + [0]).audit_
    assert audit.copy_of.tolist() == [-1] * 10 + [0]


def test_unknown_speeds_are_refused():
    with pytest.raises(HandfulError, match="choose from exact, balanced, fast"):
        ImageClassifier(speed="quick").transform([pattern(0, 0)])
    with pytest.raises(HandfulError, match="upgrade Handful"):
        restore_encoder(open_encoder().changed(precision="fastest").spec, None)
