"""The speed `adaptive`: coarse looks answer what they are sure of, and the full look answers the rest."""

import json
import pickle
from dataclasses import replace
from itertools import islice

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from sklearn.linear_model import Ridge

from handful import ImageClassifier, load
from handful.encoders import Encoder, open_encoder
from handful.features.stages import COARSE_TYPE, Stage
from handful.heads.spaces import unit
from handful.model import stages
from handful.model.editing import add_examples
from handful.model.fitting import fit_table
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, objects
from handful.web.service import ReadyModel
from tests.making import clusters


def simulated(sizes, seed, errors=(0.5, 0.25), noise=1.0):
    """A table whose coarse vectors are the full ones, with a bias and so much error for each look."""
    vectors, labels = clusters(sizes, 384, noise, seed)
    generator, bias = np.random.default_rng([seed, 1]), np.random.default_rng(7).normal(size=384)
    looks = np.stack([vectors + error * (bias + generator.normal(size=vectors.shape)) for error in errors], axis=1)
    return ExampleTable(vectors, labels, coarse=objects(row.astype(COARSE_TYPE).tobytes() for row in looks)), looks


def fitted(table, **options):
    return fit_table(table, Pipeline.of(FitOptions(speed="adaptive", groups="none", **options)))


def rejected(model, table, looks):
    unknown = model.rule.is_unknown(model.scorer(table.embeddings)[1])
    for stage in model.stages:
        probabilities, scores = model.scorer(stage.translate(looks[:, stage.look], (384,)))
        unknown &= ~stage.is_sure(probabilities.max(1), scores, model.rule.unknown_above)
    return unknown


def test_the_translation_is_a_ridge_regression_of_the_differences():
    coarse, full, new = unit(np.random.default_rng(0).normal(size=(3, 12, 20)))
    variance = ((coarse - coarse.mean(0)) ** 2).sum(1).mean()
    expected = new + Ridge(alpha=stages.PENALTY * variance).fit(coarse, full - coarse).predict(new)
    np.testing.assert_allclose(
        stages.translation(0, 5 * coarse, full, (20,)).translate(new, (20,)), expected, atol=1e-5
    )


def test_a_stage_is_sure_only_of_confident_answers_that_lie_its_margin_below_the_threshold():
    stage = Stage(0, np.log(3), 0.75, *np.zeros((4, 1)))  # The threshold's odds are 3, so the stage's are 1.
    confidence, scores = np.array([0.9, 0.9, 0.6]), np.array([0.49, 0.51, 0.1])
    assert stage.is_sure(confidence, scores, 0.75).tolist() == [True, False, False]


def test_the_cheapest_sequence_of_looks_is_chosen():
    def sure(count):
        return np.arange(10) < count

    # 0.2 + 0.4 * 0.5 + 0.1, against 0.2 + 0.4 and 0.5 + 0.1
    assert stages.cheapest([0.2, 0.5], [sure(6), sure(9)], np.ones(10)) == ((0, 1), pytest.approx(0.5))
    assert stages.cheapest([0.2, 0.5], [sure(1), sure(9)], np.ones(10)) == ((1,), pytest.approx(0.6))
    assert stages.cheapest([0.2, 0.5], [sure(1), sure(4)], np.ones(10)) == ((), pytest.approx(1))


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_the_stages_together_reject_as_many_as_was_asked(rate):
    models = (fitted(simulated([12] * 5, seed)[0], false_reject_rate=rate) for seed in range(60))
    staged, queries = list(islice((model for model in models if model.stages), 12)), simulated([60] * 5, 100)
    assert len(staged) == 12
    assert np.mean([rejected(model, *queries) for model in staged]) == pytest.approx(rate, rel=0.4)


def test_there_is_no_stage_where_coarse_looks_tell_nothing_or_too_few_can_be_tested():
    assert not fitted(simulated([10] * 4, 0, errors=(30, 30))[0]).stages
    assert not fitted(simulated([3] * 3, 0)[0]).stages
    assert not fitted(simulated([10] * 4, 0)[0], head="prototype").stages


def test_a_small_change_of_a_large_model_keeps_its_stages():
    model = fitted(simulated([130] * 4, 0)[0])
    changed, _ = add_examples(model, simulated([1], 1)[0])
    assert changed.stages == model.stages != ()


def test_the_looks_of_joined_encoders_are_joined_and_the_full_look_is_that_of_balanced():
    best = open_encoder("best", "adaptive")
    assert [[part.spec.size for part in look.parts] for look in best.coarse] == [[84, 80], [140, 144]]
    assert best.cache_key == open_encoder("best", "balanced").cache_key


@pytest.fixture(scope="module")
def model(demo_folder):
    return ImageClassifier(speed="adaptive", groups="none").fit(demo_folder / "examples")


@pytest.fixture(scope="module")
def queries(demo_folder):
    return sorted(file for file in (demo_folder / "new").rglob("*") if file.is_file())


def test_sure_images_never_get_the_full_look_and_unknown_ones_always_do(model, queries, monkeypatch):
    seen, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda encoder, pixels: seen.append(len(pixels[0])) or embed(encoder, pixels))
    served, full = ReadyModel(model._fitted), list(replace(model._fitted, stages=()).classify(queries))
    early = 0
    for file, answer, plain in zip(queries, model.classify(queries), full, strict=True):
        seen.clear()
        assert served.predict(file.read_bytes()) == replace(answer, path=None)  # alone, and without the cache
        assert answer.closest == plain.closest
        assert answer == plain if 224 in seen else answer.status == "known"
        early += 224 not in seen
    assert early >= 6
    assert any(answer.status == "unknown" for answer in full)
    assert "It looks first at" in model.summary()


def test_every_method_gives_the_staged_scores_but_transform_gives_the_full_vectors(model, queries):
    answers = model.classify(queries)
    np.testing.assert_allclose(model.predict_proba(queries).max(1), [one.confidence for one in answers], atol=1e-6)
    np.testing.assert_allclose(model.unknown_score(queries), [one.unknown_score for one in answers], atol=1e-6)
    np.testing.assert_array_equal(model.transform(queries), ImageClassifier().transform(queries))


def test_the_stages_hold_through_the_file_an_edit_and_a_journey_to_another_machine(model, queries, run, tmp_path):
    file = tmp_path / "m.handful"
    model.save(file)
    expected = model.unknown_score(queries)
    rows = json.loads(run("predict", file, *queries, "--format=json").out)
    np.testing.assert_allclose([row["unknown_score"] for row in rows], expected, atol=1e-3)
    shipped = pickle.loads(pickle.dumps(load(file)._fitted.self_contained()))
    assert not any(look.found_by_name for look in shipped.featurizer.network.coarse)
    np.testing.assert_allclose([one.unknown_score for one in shipped.classify(queries)], expected, atol=1e-3)

    edited, first = load(file), model._fitted.examples[[0]]
    edited.remove([first.names[0]])
    edited.add(first.paths.tolist(), first.labels)
    assert edited.get_params()["speed"] == "adaptive"
    np.testing.assert_allclose(edited.unknown_score(queries), expected, atol=1e-3)


def test_the_export_takes_the_same_stages(model, queries, tmp_path):
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    pictures = [np.asarray(Image.open(file).convert("RGB")) for file in queries]
    (scores,) = session.run(["unknown_score"], {"image": np.stack(pictures)})
    np.testing.assert_allclose(scores, model.unknown_score(pictures), atol=1e-3)
