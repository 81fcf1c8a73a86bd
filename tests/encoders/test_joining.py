import json

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from handful import HandfulError, ImageClassifier, load
from handful.encoders import joined, open_encoder
from tests.making import pattern, write_network


@pytest.fixture
def coarse_encoder(tmp_path):
    """Each of 2 × 2 pixels: 12 dimensions."""
    return write_network(tmp_path / "coarse.onnx", [helper.make_node("Flatten", ["in"], ["out"])], ["n", 3, 2, 2])


def test_each_encoder_is_a_space_and_sees_its_own_size(tiny_encoder, coarse_encoder):
    parts = [open_encoder(coarse_encoder), open_encoder(tiny_encoder)]
    both = joined(parts)
    assert (both.spec.size, both.spec.spaces) == (32, (12, 48))
    square = both.prepare(pattern(0, 0))
    alone = [part.embed(part.prepare(Image.fromarray(square))[None]) for part in parts]
    np.testing.assert_allclose(both.embed(square[None]), np.hstack(alone), atol=1e-5)


def test_the_model_file_carries_only_what_has_no_name(run, patterns, coarse_encoder, tmp_path):
    for path in patterns.glob("*/[2-7].png"):
        path.unlink()
    encoders = ["--encoder", "dinov2-small", "--encoder", coarse_encoder]
    run("fit", patterns, "-o", tmp_path / "m", *encoders, "--head", "ideal")
    expected = ImageClassifier(encoder=["dinov2-small", coarse_encoder], head="ideal").fit(patterns)
    coarse_encoder.unlink()
    assert (tmp_path / "m").stat().st_size < 10**6
    pattern(1, 70).save(query := tmp_path / "query.png")
    (answer,) = json.loads(run("predict", tmp_path / "m", query, "--format", "json").out)
    assert answer["closest"] == "bee"
    assert answer["unknown_score"] == pytest.approx(expected.unknown_score([query])[0], abs=1e-4)
    assert load(tmp_path / "m").transform([query]).shape == (1, 384 + 12)


def test_none_or_the_same_twice_is_refused(tiny_encoder, patterns):
    for encoders, message in (([], "at least one"), ([tiny_encoder] * 2, "twice")):
        with pytest.raises(HandfulError, match=message):
            ImageClassifier(encoder=encoders).fit(patterns)
