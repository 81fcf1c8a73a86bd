import numpy as np
import onnxruntime
import pytest

from handful import ImageClassifier, load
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


def test_the_vocabulary_names_no_kind_of_person():
    parts = {part for word in vocabulary().words for part in word.split()}
    assert {"bicycle", "blight", "camel", "granite"} <= parts
    assert not parts & {"man", "woman", "girl", "boy", "lady", "child", "female", "gypsy", "squaw", "negro", "kaffir"}


def test_the_graph_agrees_and_holds_the_vocabulary_as_bytes():
    head = ConceptsHead(HEADS.get("calibrated")((8, 768, WIDTH)), space=1)
    state, queries = head.fit(Examples.plain(*clusters([4, 4], 776))).state, clusters([2, 2, 2], 776, seed=1)[0]
    graph = head.graph(state)
    for found, expected in zip(GraphScorer(graph)(queries), head.score(state, queries), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert len(graph) < 6_000_000


def test_real_unknowns_get_fitting_words_and_concepts_survive_add_and_export(image_set, run, tmp_path):
    photos = {folder.name: sorted(folder.iterdir()) for folder in (image_set("office") / "amazon").iterdir()}
    model = ImageClassifier(encoder="siglip2-base", groups="none")
    model.fit(photos["mug"][:3] + photos["keyboard"][:3], ["mug"] * 3 + ["keyboard"] * 3)
    model.save(tmp_path / "m")
    rows = csv_rows(run("predict", tmp_path / "m", *photos["bike"][:3], "--group-unknown", "--format", "csv").out)
    assert all("bicycle" in row["may_be"].split("; ") for row in rows)

    grown = load(tmp_path / "m")
    grown.add(photos["bike"][:2], ["bike"] * 2)
    assert grown._model.pipeline.head.concept_space == 0
    grown.export(tmp_path / "m.onnx")
    image = decode(photos["bike"][2])
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": np.asarray(image)[None]})[0]
    np.testing.assert_allclose(exported, grown.predict_proba([image]), atol=0.02)
