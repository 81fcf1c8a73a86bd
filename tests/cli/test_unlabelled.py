"""`--unlabelled` and `suggest`, from the files to the model file."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from handful import ImageClassifier, load, suggest
from tests.making import pattern, write_patterns


@pytest.fixture
def pile(tmp_path):
    """Twenty each of the three known kinds, and of two others."""
    root = write_patterns(tmp_path / "pile", {str(kind): kind for kind in (0, 1, 2, 7, 8)}, range(20, 40))
    (root / "broken.png").write_text("no image")
    return root


def test_what_a_pile_taught_is_kept_without_the_pile(run, patterns, pile, tiny_encoder, tmp_path):
    model, queries = tmp_path / "m", [pattern(kind, 70) for kind in (0, 1, 7)]
    printed = run("fit", patterns, "-o", model, "--encoder", tiny_encoder, "--unlabelled", pile)
    assert "It also learned from 100 unlabelled images" in printed.out
    assert f"match no class, in {pile / '7'}: " in printed.out
    assert "broken.png: not an image" in printed.err
    fresh = ImageClassifier(encoder=tiny_encoder).fit(patterns, unlabelled=pile)
    plain = ImageClassifier(encoder=tiny_encoder).fit(patterns)
    shutil.rmtree(pile)
    stored = load(model)
    assert str(tmp_path).encode() not in model.read_bytes()
    for estimator in (stored, fresh, plain):
        estimator.remove(classes=["cat"])
    np.testing.assert_allclose(stored.unknown_score(queries), fresh.unknown_score(queries), atol=1e-4)
    assert not np.allclose(stored.unknown_score(queries), plain.unknown_score(queries), atol=1e-4)
    run("export", model, "-o", tmp_path / "m.onnx")


def test_suggestions_cover_the_pile_and_their_table_can_be_fitted(run, pile, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("suggest", "pile", "-n", 10, "--encoder", tiny_encoder, "-o", "out/next.csv")
    with (tmp_path / "out" / "next.csv").open(encoding="utf-8-sig") as file:
        *rows, broken = csv.DictReader(file)
    assert (list(broken), broken["reason"][:14]) == (["path", "reason", "closest"], "cannot be read")
    kinds = [row["path"].replace("\\", "/").split("/")[-2] for row in rows]
    assert (len(rows), set(kinds)) == (10, set("01278"))
    with (tmp_path / "out" / "next.csv").open("w", newline="") as file:
        labelled = [[*row.values(), kind] for row, kind in zip(rows, kinds, strict=True)]
        csv.writer(file).writerows([[*broken, "label"], *labelled, [*broken.values(), ""]])
    assert "10 examples in 5 classes" in run("fit", "out/next.csv", "-o", "m", "--encoder", tiny_encoder).out
    assert len(load("m")._model.reference) == 90  # The estimate stands on the images that were not suggested.


def test_with_a_model_no_example_is_suggested_and_strangers_are(patterns, pile, tiny_encoder):
    model = ImageClassifier(encoder=tiny_encoder).fit(patterns)
    images = [*sorted(patterns.glob("*/*")), *sorted(pile.glob("*/*"))]
    rows = suggest(images, 8, model)
    assert len(rows) == 8
    assert all(row["path"].startswith(str(pile)) for row in rows)
    assert {row["path"].replace("\\", "/").split("/")[-2] for row in rows} >= {"7", "8"}


def test_others_are_kept_in_the_model_until_their_class_is_added(run, patterns, tiny_encoder, tmp_path):
    """The other kind is mostly an ant, and so often passes for one."""

    def near_ant(variant):
        return Image.blend(pattern(0, variant), pattern(9, variant), 0.2 + 0.15 * (variant % 2))

    (tmp_path / "others").mkdir()
    for variant in range(30, 36):
        near_ant(variant).save(tmp_path / "others" / f"{variant}.png")
    run("fit", patterns, "-o", tmp_path / "m", "--encoder", tiny_encoder, "--others", tmp_path / "others")
    shutil.rmtree(tmp_path / "others")
    model, plain = load(tmp_path / "m"), ImageClassifier(encoder=tiny_encoder).fit(patterns)
    queries = [near_ant(variant) for variant in range(60, 80)]
    assert model.is_unknown(queries).sum() > plain.is_unknown(queries).sum()
    assert model.classes_.tolist() == ["ant", "bee", "cat"]
    assert "images of other classes" in run("info", tmp_path / "m").out
    run("export", tmp_path / "m", "-o", tmp_path / "m.onnx")
    model.add([pattern(5, variant) for variant in range(5)], ["dog"] * 5)
    assert len(model._model.pipeline.head.others) == 6
    model.add([near_ant(variant) for variant in range(40, 48)], ["termite"] * 8)
    assert len(model._model.pipeline.head.others) < 3
