"""Instruments' images and the memory budget, through fit, the model file, predict and the cache."""

import json

import numpy as np
import pytest

from handful import ImageClassifier, load
from handful.encoders import Encoder
from handful.errors import UnreadableImageError
from handful.features import featurizer
from handful.images import memory, reading
from tests.images.test_instruments import pages, tiff
from tests.images.test_like_the_examples import thermal
from tests.images.test_memory import Crowd
from tests.making import pattern


def test_too_hot_is_unknown_and_other_channels_are_an_error(run, tiny_encoder, tmp_path):
    files = {
        f"fit/{name}/{n}": tiff(thermal(rise, seed=n)) for name, rise in (("idle", 700), ("on", 1500)) for n in range(6)
    }
    files |= {"new/1": tiff(thermal(1500, seed=0)), "new/2": tiff(thermal(7500)), "new/3": pages([thermal(700)] * 2)}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.tif").write_bytes(content)
    run("fit", tmp_path / "fit", "-o", tmp_path / "m", "--encoder", tiny_encoder, "--head", "ideal")
    for _ in ("decoded", "from the cache"):
        alike, hot, stack = json.loads(run("predict", tmp_path / "m", tmp_path / "new", "--format=json").out)
        assert (alike["closest"], hot["status"], stack["status"]) == ("on", "unknown", "error")
        assert "2 channels" in stack["error"]
    model, (alike, hot, stack) = load(tmp_path / "m"), sorted((tmp_path / "new").iterdir())
    assert model.unknown_score(iter([hot, alike, hot])).tolist() == [np.inf, model.unknown_score([alike])[0], np.inf]
    assert model.is_unknown([hot]).tolist() == [True]
    assert [row["counted"] for row in model.count([alike, hot, hot])][::2] == [0, 2]
    for method, image in ((model.predict, hot), (model.is_unknown, stack)):
        with pytest.raises(UnreadableImageError, match="the examples"):
            method([image])


@pytest.fixture
def model(patterns, tiny_encoder):
    return ImageClassifier(encoder=tiny_encoder, head="ideal").fit(patterns)


def test_a_stored_model_of_photos_refuses_a_stack_whose_first_page_is_cached(model, tiny_encoder, tmp_path):
    stack = pages(np.moveaxis(np.asarray(pattern(0, 0)), 2, 0).copy())
    ImageClassifier(encoder=tiny_encoder).transform([stack])
    model.save(tmp_path / "m")
    assert [answer.status for answer in load(tmp_path / "m").classify([stack])] == ["error"]


def test_vectors_from_another_way_of_decoding_are_not_served(model, patterns, monkeypatch):
    prepared, prepare = [], Encoder.prepare
    monkeypatch.setattr(Encoder, "prepare", lambda *given: prepared.append(1) or prepare(*given))
    model.transform([patterns / "ant" / "0.png"])
    assert not prepared
    monkeypatch.setattr(reading, "DECODING_VERSION", -1)
    model.transform([patterns / "ant" / "0.png"])
    assert prepared


def test_many_workers_hold_one_large_picture_at_a_time(model, monkeypatch):
    crowd, prepare = Crowd(), Encoder.prepare
    monkeypatch.setattr(featurizer, "available_cores", lambda: 8)
    monkeypatch.setattr(memory.PIXELS, "limit", 1000)
    monkeypatch.setattr(Encoder, "prepare", lambda *given: crowd.stay() or prepare(*given))
    model.classify([pattern(0, 7000 + n) for n in range(8)])
    assert crowd.most == 1
