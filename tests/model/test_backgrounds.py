"""Classes that each stand on their own background, and sets that only seem to."""

import json
import shutil
import warnings
from contextlib import closing

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from handful import EmbeddingClassifier, ImageClassifier, load
from handful.encoders import Encoder
from handful.heads import HEADS, Examples
from handful.heads.backgrounds import BackgroundHead, background_directions, packed_shifts, without
from handful.images.foreground import in_place_of, on_rim_of, outline, stands_out
from handful.model import backgrounds
from handful.model.listing import StoredExamples
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import read_source
from handful.review.actions import Action
from handful.review.library import with_loose_images
from handful.review.session import Session
from tests.making import clusters

SETS = "neu_steel", "grocery", "clothing"
NAMES = ["ant", "bee", "cat"]
GROUNDS = [(200, 60, 60), (60, 200, 60), (60, 60, 200)]
OBJECTS = [(150, 130, 130), (130, 150, 130), (130, 130, 150)]  # They differ far less than the backgrounds do.


def scene(kind, ground, seed):
    generator = np.random.default_rng([kind, ground, seed])
    blocks = np.full((4, 4, 3), GROUNDS[ground], float)
    blocks[1:3, 1:3] = OBJECTS[kind]
    pixels = (blocks + generator.normal(0, 5, blocks.shape)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((64, 64), Image.Resampling.NEAREST)


def write_scenes(root, ground_of, seeds=range(10)):
    for kind, name in enumerate(NAMES):
        (root / name).mkdir(parents=True)
        for seed in seeds:
            scene(kind, ground_of(kind, seed), seed).save(root / name / f"{seed}.png")
    return root


SWAPPED = [scene(kind, (kind + 1 + seed % 2) % 3, 100 + seed) for kind in range(3) for seed in range(10)]
TRUTH = np.repeat(NAMES, 10)


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("confounded"), lambda kind, seed: kind)


@pytest.fixture(scope="module")
def model(confounded, tiny_encoder):
    return ImageClassifier(encoder=tiny_encoder, groups="none").fit(confounded)


def without_the_test(model, images, labels):
    return EmbeddingClassifier().fit(model.transform(images), labels)


def test_a_composite_has_the_middle_of_one_picture_and_only_the_rim_of_the_other():
    host = np.full((80, 80, 3), 200, np.uint8)
    host[10:70, 10:70] = 99  # its object, which reaches to the rim
    made = on_rim_of(np.full((80, 80, 3), 7, np.uint8), host, 0.5)
    expected = np.full((80, 80, 3), 200)
    expected[20:60, 20:60] = 7
    np.testing.assert_array_equal(made, expected)


def test_an_outlined_object_takes_the_place_of_another():
    picture, host = np.full((2, 80, 80, 3), [[[[20]]], [[[240]]]], np.uint8)
    picture[8:60, 20:72], host[24:56, 16:64] = (200, 0, 0), (0, 0, 200)
    np.testing.assert_allclose(outline(picture).box, np.array([20, 8, 72, 60]) / 80)
    assert outline(picture).clarity == pytest.approx(1)
    expected = np.full((80, 80, 3), 240)
    expected[24:56, 16:64] = (200, 0, 0)
    np.testing.assert_allclose(in_place_of(picture, outline(picture), host, outline(host)), expected, atol=3)


def test_the_middle_stands_out_of_a_background_but_not_of_a_texture():
    noises = np.random.default_rng(0).integers(0, 256, (20, 96, 96, 3), np.uint8)
    assert np.mean([stands_out(noise) for noise in noises]) == pytest.approx(0.5, abs=0.1)
    assert stands_out(np.asarray(scene(0, 0, 0))) > 0.9


def test_the_projection_takes_out_the_shifts_of_each_space_and_nothing_else():
    directions = background_directions(np.array([[3.0, 0, 0, 0, 1], [-1, 0, 0, 0, 2]]), (3, 2))
    kept = (2e-4 / (1 + 2e-4)) ** 0.5
    np.testing.assert_allclose(without(directions, np.ones((1, 5))), [[kept, 1, 1, 1, kept]], atol=1e-9)


def test_a_held_out_example_lends_the_fit_neither_its_shifts_nor_its_background():
    vectors, labels = clusters([4, 4], dimensions=8)
    studies = np.array([packed_shifts(row, [(row + 4) % 8], np.eye(8)[[row]]) for row in range(8)], object)
    examples = Examples(vectors, labels, np.zeros(8, bool), np.arange(8), studies=studies)
    state = BackgroundHead(HEADS.get("prototype")((8,))).fit(examples.subset(np.arange(8) != 2)[0]).state
    np.testing.assert_allclose(
        without(state["background.directions"], np.eye(8)).diagonal() > 0.5, np.isin(range(8), [2, 6])
    )


@pytest.mark.parametrize(
    ("share", "least", "most"), [(0.15, 0, 0.005), (0.25, 0, 0.05), (0.5, 0.95, 1), (0.6, 0.99, 1)]
)
def test_the_sequential_test_tells_harmless_shares_from_harmful_ones(share, least, most):
    generator, alarms = np.random.default_rng(0), []
    for _ in range(10_000):
        followed = []
        while not backgrounds._is_settled(followed):
            followed += (generator.random(backgrounds.BATCH) < share).tolist()
        alarms.append(backgrounds._evidence(followed) > 0)
    assert least <= np.mean(alarms) <= most


def test_the_fit_learns_against_backgrounds_lowers_its_promise_and_names_the_cause(model, confounded):
    plain = without_the_test(model, confounded, TRUTH)
    assert plain.score(model.transform(SWAPPED), TRUTH) < 0.1
    assert model.score(SWAPPED, TRUTH) > 0.9
    estimate = model.estimate()
    assert estimate.follows_background > 0.8
    assert estimate.low < estimate.accuracy < plain.estimate().accuracy - 0.3
    assert estimate.groups == len(model.audit_) == 30  # No composite is an example or a test.
    assert "followed the background" in model.summary()


def test_what_was_learned_holds_without_the_images(run, confounded, tiny_encoder, tmp_path):
    source, file = shutil.copytree(confounded, tmp_path / "source"), tmp_path / "m.handful"
    assert "followed the background" in run("fit", source, "-o", file, "--encoder", tiny_encoder, "--groups=none").out
    shutil.rmtree(source)
    run("add", file, write_scenes(tmp_path / "more", lambda kind, seed: kind, [50]))
    run("remove", file, "ant/0.png")
    loaded = load(file)
    assert loaded.score(SWAPPED, TRUTH) > 0.9
    assert loaded.estimate().follows_background > 0.8
    loaded.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (exported,) = session.run(["probabilities"], {session.get_inputs()[0].name: np.asarray(SWAPPED[0])[None]})
    np.testing.assert_allclose(exported, loaded.predict_proba(SWAPPED[:1]), atol=0.02)


def test_the_outcome_is_cached_and_does_not_depend_on_the_order(model, confounded, tiny_encoder, monkeypatch):
    files = sorted(confounded.glob("*/*.png"))[::-1]
    monkeypatch.setattr(backgrounds._Prober, "run", None)
    again = ImageClassifier(encoder=tiny_encoder, groups="none").fit(files, [file.parent.name for file in files])
    np.testing.assert_allclose(again.predict_proba(SWAPPED), model.predict_proba(SWAPPED), atol=1e-5)


def test_unlabelled_images_do_not_teach_the_backgrounds_again(confounded, tiny_encoder):
    unlabelled = [scene(kind, kind, seed) for kind in range(3) for seed in range(20, 50)]
    with pytest.warns(UserWarning, match="would teach the backgrounds"):
        fitted = ImageClassifier(encoder=tiny_encoder, groups="none", unlabelled=unlabelled).fit(confounded)
    assert fitted.score(SWAPPED, TRUTH) > 0.9


def test_a_review_tests_the_backgrounds_of_the_labels_that_it_is_given(confounded, tiny_encoder, tmp_path):
    loose, output = tmp_path / "loose", tmp_path / "m.handful"
    loose.mkdir()
    for file in confounded.glob("*/*.png"):
        shutil.copy(file, loose / f"{file.parent.name}-{file.name}")
    options = FitOptions(encoder=tiny_encoder, groups="none")
    source = StoredExamples(loose, may_be_new=True, allow_unlabelled=True)
    with closing(Session(with_loose_images(read_source(source, Pipeline.of(options))), output)) as session:
        images = session.ledger.snapshot.images
        session.act(Action(kind="label", ids=images.ids, labels=[name[:3] for name in images.table.names]))
    reviewed, fitted = load(output), ImageClassifier(encoder=tiny_encoder, groups="none").fit(loose)
    assert reviewed.score(SWAPPED, TRUTH) > 0.9
    assert reviewed.estimate().follows_background == fitted.estimate().follows_background
    assert reviewed.threshold_ == pytest.approx(fitted.threshold_)


def test_without_an_alarm_few_composites_are_made_and_no_answer_changes(tiny_encoder, tmp_path, monkeypatch):
    source = write_scenes(tmp_path, lambda kind, seed: 0, range(200, 210))
    encoded, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *given: encoded.append(1) or embed(*given))
    fitted = ImageClassifier(encoder=tiny_encoder, groups="none").fit(source)
    assert len(encoded) <= 30 + 10
    assert fitted.estimate().follows_background < 0.2
    assert "background" not in fitted.summary()
    plain = without_the_test(fitted, source, TRUTH).predict_proba(fitted.transform(SWAPPED))
    np.testing.assert_array_equal(fitted.predict_proba(SWAPPED), plain)


def test_real_textures_raise_no_alarm_and_real_objects_on_their_own_backgrounds_do(image_set):
    steel, shelves, clothes = (
        [sorted(one.iterdir()) for one in sorted(image_set(name).iterdir())[::-2][:3]] for name in SETS
    )

    def pasted(kind, ground, number):
        picture = Image.open(shelves[ground][number]).resize((200, 200))
        picture.paste(Image.open(clothes[kind][number]).resize((100, 100)), (50, 50))
        return picture

    labels = np.repeat(range(3), 6)
    with warnings.catch_warnings(action="ignore"):
        textures = ImageClassifier(groups="none").fit([file for files in steel for file in files[:6]], labels)
    assert textures.estimate().follows_background is None
    examples = [pasted(kind, kind, number) for kind in range(3) for number in range(6)]
    tests = [pasted(kind, (kind + 1 + number % 2) % 3, number) for kind in range(3) for number in range(6, 12)]
    fitted = ImageClassifier(groups="none").fit(examples, labels)
    before = without_the_test(fitted, examples, labels).score(fitted.transform(tests), labels)
    assert fitted.score(tests, labels) > before + 0.3


def test_a_heat_map_is_bright_where_the_answer_comes_from(run, tiny_encoder, tmp_path, monkeypatch):
    def marked(kind, seed):
        """Only the top left corner tells the classes apart."""
        pixels = np.random.default_rng([kind, seed]).normal(180, 6, (4, 4, 3))
        pixels[0, 0] = GROUNDS[kind]
        return Image.fromarray(pixels.astype(np.uint8)).resize((120, 80), Image.Resampling.NEAREST)

    for kind, seed in np.ndindex(3, 6):
        (tmp_path / "set" / NAMES[kind]).mkdir(parents=True, exist_ok=True)
        marked(kind, seed).save(tmp_path / "set" / NAMES[kind] / f"{seed}.png")
    marked(1, 9).save(tmp_path / "new.png")
    (tmp_path / "broken.png").write_bytes(b"no image")
    file, report = tmp_path / "m.handful", tmp_path / "r.html"
    run("fit", tmp_path / "set", "-o", file, "--encoder", tiny_encoder, "--groups=none", "--report", report)
    assert "Where the model looks" in report.read_text()
    command = "predict", file, tmp_path / "new.png", tmp_path / "broken.png", "--format=json"
    row, broken = json.loads(run(*command, "--heatmaps", tmp_path / "maps").out)
    assert broken["heatmap"] is None
    drawn = np.asarray(Image.open(row["heatmap"]), float)[..., 1] / np.asarray(marked(1, 9))[..., 1]
    assert drawn[:12, :18].mean() > 0.8
    assert drawn[50:, 80:].max() < 0.4
    monkeypatch.setattr("handful.report.looking.occlusion_map", None)  # Unless it is asked for, it is not worked out.
    assert "heatmap" not in json.loads(run(*command).out)[0]
