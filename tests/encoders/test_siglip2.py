import subprocess
import sys

import numpy as np
import pytest

from handful import HandfulError
from handful.encoders import joined, open_encoder, restore_joined
from handful.encoders.dinov2 import SMALL
from handful.encoders.siglip2 import BASE
from handful.images import decode

TEXTS = ["A photo of a Gear.", "crème brûlée 猫", "", "very " * 100 + "long"]


def cosine(one, other):
    return np.vdot(one, other) / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.fixture(scope="module")
def files():
    try:
        return [BASE.download(), BASE.download_tokenizer()]
    except HandfulError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def gear(demo_folder):
    return decode(demo_folder / "new" / "gear" / "1.png")


@pytest.fixture(scope="module")
def exact(files, gear):
    encoder = open_encoder("siglip2-base")
    return encoder.embed(encoder.prepare(gear)[None])


def test_image_and_text_vectors_match_transformers(exact, gear):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    reference = transformers.AutoModel.from_pretrained(BASE.repository, revision=BASE.commit)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE.repository, revision=BASE.commit)
    lower = [text.lower() for text in TEXTS]
    numbers = tokenizer(lower, padding="max_length", max_length=64, truncation=True, return_tensors="pt").input_ids
    encoder = open_encoder("siglip2-base")
    pixels = torch.from_numpy(encoder.prepare(gear)[None] / 127.5 - 1).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        np.testing.assert_allclose(exact, reference.vision_model(pixels).pooler_output, atol=1e-3)
        expected = reference.text_model(numbers).pooler_output
    np.testing.assert_allclose(encoder.embed_texts(TEXTS).vectors, expected, atol=1e-3)


@pytest.mark.parametrize(("speed", "least"), [("balanced", 0.98), ("fast", 0.9)])
def test_best_is_both_encoders_and_each_speed_is_near_exact(speed, least, exact, gear):
    best = open_encoder("best", speed)
    assert [part.spec.name for part in best.parts] == ["dinov2-small", "siglip2-base"]
    dino, siglip = np.split(best.embed(best.prepare(gear)[None]), [384], axis=1)
    assert least < cosine(siglip, exact) < 1 - 1e-5
    assert cosine(dino, best.parts[0].embed(best.parts[0].prepare(gear)[None])) > 0.98


@pytest.mark.skipif(sys.platform == "win32", reason="it needs symbolic links")
def test_a_folder_of_both_serves_a_machine_without_the_hub_or_pytorch(files, tmp_path):
    for name, paths in (("z", [SMALL.download()]), ("a", files)):
        (tmp_path / name).mkdir()
        for path in paths:
            (tmp_path / name / path.name).symlink_to(path)
    best = open_encoder("best", "balanced")
    assert restore_joined([(part.spec, None) for part in best.parts], tmp_path).spec == best.spec
    assert open_encoder(tmp_path, "balanced").spec == best.spec

    script = (
        "import sys; sys.modules['torch'] = sys.modules['huggingface_hub'] = None;"
        "from handful.encoders import open_encoder;"
        "vectors, space = open_encoder(sys.argv[1]).embed_texts(['gear\\udcff']); print(vectors.shape, space)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "(1, 768) 1"


def test_an_encoder_without_a_text_tower_says_which_to_use(tiny_encoder):
    both = joined([open_encoder(), open_encoder(tiny_encoder)])
    assert (both.reads_text, open_encoder("best").reads_text) == (False, True)
    with pytest.raises(HandfulError, match="use --encoder siglip2-base or --encoder best"):
        both.embed_texts(["gear"])


def test_best_beside_another_encoder_is_recorded_as_its_parts(tiny_encoder):
    three = joined([open_encoder("best"), open_encoder(tiny_encoder)])
    assert [part.spec.name for part in three.parts] == ["dinov2-small", "siglip2-base", "tiny.onnx"]
