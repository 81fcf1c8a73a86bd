import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from handful import ImageClassifier, load
from handful.encoders import open_encoder
from handful.heads import HEADS, Examples, concepts
from handful.heads.concepts import WIDTH, ConceptsHead, Vocabulary, vocabulary
from handful.heads.spaces import unit
from handful.images import decode
from handful.model.scorer import GraphScorer
from tests.making import clusters
from tests.release.using import csv_rows


def test_the_chances_of_two_words_on_a_worked_case(monkeypatch):
    """The image's cosines to the words are 0.6 and 0.8, so a sharpness of 10 gives odds of e² to 1."""
    monkeypatch.setattr(concepts, "SHARPNESS", 10.0)
    words = Vocabulary(["left", "up"], np.eye(2, dtype=np.float32) / 100, 100 * np.eye(2, dtype=np.int8))
    assert words.chances(np.array([[3.0, 4.0]]))[0] == pytest.approx([0.1192, 0.8808], abs=1e-4)
    assert words.words_for(np.array([[3.0, 4.0]]), 1) == ["up"]


def test_folded_concepts_keep_the_bhattacharyya_coefficients():
    words = vocabulary()
    texts = unit((words.axes @ words.codes[:, :60]).T)
    images = 0.1 * texts + unit(np.random.default_rng(0).standard_normal(texts.shape))
    roots, folded = np.sqrt(words.chances(images)), unit(words.concepts(images))
    assert np.abs(folded @ folded.T - roots @ roots.T).mean() < 1 / np.sqrt(WIDTH)


def test_a_familiar_word_is_offered_before_a_rare_one_that_fits_a_little_better(monkeypatch):
    """The last of 3,001 words needs twice the chance of the first, since sqrt(4,000 / 1,000) is 2."""
    monkeypatch.setattr(concepts, "SHARPNESS", 10.0)
    codes = np.zeros((2, 3001), np.int8)
    codes[0, 0] = codes[1, -1] = 100
    words = Vocabulary(["familiar", *["other"] * 2999, "rare"], np.eye(2, dtype=np.float32) / 100, codes)
    assert words.words_for(unit(np.array([[0.68, 0.733]])), 2) == ["familiar", "rare"]  # odds of 1.7
    assert words.words_for(unit(np.array([[0.66, 0.751]])), 2) == ["rare", "familiar"]  # odds of 2.5


def test_people_get_only_the_word_for_them(real_data):
    sheet, encoder = (
        Image.open(real_data / "cifar100" / "girl.webp").convert("RGB"),
        open_encoder("siglip2-base", "balanced"),
    )
    faces = np.array([encoder.prepare(sheet.crop((left, 0, left + 32, 32))) for left in range(0, 160, 32)])
    assert vocabulary().words_for(encoder.embed(faces)) == ["person"]


def test_the_vocabulary_has_familiar_words_whose_first_sense_in_wordnet_is_another():
    """There a raccoon is first a fur, a tiger and a printer are people, and a screw has an obscene sense."""
    assert {"raccoon", "otter", "tiger", "printer", "screw", "dent", "washing machine"} <= set(vocabulary().words)
    assert len(set(vocabulary().words)) == vocabulary().codes.shape[1]


def test_concepts_get_a_fifth_of_the_odds_that_an_encoders_space_would():
    examples, head = Examples.plain(*clusters([4, 4], 768)), ConceptsHead((768,), space=0)
    described = Examples.plain(head.prepare(examples.embeddings), examples.labels)
    plain = HEADS.get("calibrated")((768, WIDTH)).fit(described).state["scales"] ** 2
    weights = head.fit(examples).state["scales"] ** 2
    assert (weights.sum(), weights[1] / weights[0]) == pytest.approx((1, plain[1] / plain[0] / 5))


def test_an_image_has_the_same_concepts_in_any_chunk(monkeypatch):
    head, images = ConceptsHead((768,), space=0), clusters([4, 3], 768)[0]
    whole = head.prepare(images)
    monkeypatch.setattr(concepts, "CHUNK", 2)
    np.testing.assert_allclose(head.prepare(images), whole, atol=1e-4)


def test_the_vocabulary_names_no_kind_of_person():
    parts = {part for word in vocabulary().words for part in word.split()}
    assert {"bicycle", "blight", "camel", "granite"} <= parts
    assert not parts & {"man", "woman", "girl", "boy", "lady", "child", "female", "gypsy", "squaw", "negro", "kaffir"}
    assert not set(vocabulary().words) & {"nanny", "builder", "pirate", "granny", "blackface", "dildo"}


def test_the_graph_agrees_and_holds_the_vocabulary_as_bytes():
    head = ConceptsHead((8, 768), space=1)
    state, queries = head.fit(Examples.plain(*clusters([4, 4], 776))).state, clusters([2, 2, 2], 776, seed=1)[0]
    graph = head.graph(state)
    for found, expected in zip(GraphScorer(graph)(queries), head.score(state, queries), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert len(graph) < 7_500_000  # As floats, the words alone would take 19 MB.


@pytest.fixture(scope="module")
def photos(image_set):
    return {folder.name: sorted(folder.iterdir()) for folder in (image_set("office") / "amazon").iterdir()}


@pytest.fixture(scope="module")
def model_file(photos, tmp_path_factory):
    """Mugs and keyboards, through the real encoder."""
    model, file = ImageClassifier(encoder="siglip2-base", groups="none"), tmp_path_factory.mktemp("concepts") / "m"
    model.fit(photos["mug"][:3] + photos["keyboard"][:3], ["mug"] * 3 + ["keyboard"] * 3).save(file)
    return file


def test_real_unknowns_get_fitting_words(photos, model_file, run):
    rows = csv_rows(run("predict", model_file, *photos["bike"][:3], "--group-unknown", "--format", "csv").out)
    assert len(rows) == 3
    assert all("bicycle" in row["may_be"].split("; ") for row in rows)


def test_concepts_survive_add_and_export(photos, model_file, tmp_path):
    grown = load(model_file)
    grown.add(photos["bike"][:2], ["bike"] * 2)
    assert grown._model.pipeline.head.concept_space == 0
    grown.export(tmp_path / "m.onnx")
    image = decode(photos["bike"][2])
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": np.asarray(image)[None]})[0]
    np.testing.assert_allclose(exported, grown.predict_proba([image]), atol=0.02)


@pytest.mark.slow
def test_ray_gives_the_local_rows(photos, model_file, run):
    arguments = ["predict", model_file, photos["mug"][3], photos["bike"][0], "--format", "jsonl"]
    job = subprocess.run([sys.executable, "-m", "handful", *arguments, "--ray"], capture_output=True, text=True)
    assert (job.returncode, job.stdout) == (0, run(*arguments).out)
