"""No command destroys what only a model file holds, unless it is told to."""

import shutil
from pathlib import Path

import pytest

from handful import HandfulError, ImageClassifier, load
from handful.model import reading
from tests.making import pattern, write_patterns

TESTS = Path(__file__).parents[1]


@pytest.fixture
def fit(run, patterns, tiny_encoder, tmp_path):
    def call(*options, source=patterns, status=0):
        options = "--encoder", tiny_encoder, "--head", "prototype", *options
        return run("fit", source, "-o", tmp_path / "m.handful", *options, status=status).err

    return call


@pytest.fixture
def model(fit, tmp_path):
    fit()
    return tmp_path / "m.handful"


@pytest.fixture
def dogs(tmp_path):
    return write_patterns(tmp_path / "new", {"dog": 3}, range(4))


def before_reading(monkeypatch, mishap):
    embed_examples = reading.embed_examples
    monkeypatch.setattr(reading, "embed_examples", lambda *given: [mishap(), embed_examples(*given)][1])


@pytest.mark.parametrize("pattern_of_files", ["*/[1-7].png", "cat/*"])
def test_files_that_vanish_during_a_fit_are_an_error(fit, model, patterns, monkeypatch, pattern_of_files):
    before = model.read_bytes()
    before_reading(monkeypatch, lambda: [file.unlink() for file in patterns.glob(pattern_of_files)])
    assert "vanished while they were being read" in fit(status=1)
    assert model.read_bytes() == before


def test_one_file_that_vanishes_is_only_a_row(fit, model, patterns, monkeypatch):
    before_reading(monkeypatch, (patterns / "cat" / "0.png").unlink)
    fit()
    assert load(model).audit_.verdict.tolist().count("unreadable") == 1


def test_a_table_whose_images_have_gone_does_not_ruin_its_model(fit, patterns, tmp_path):
    rows = [f"{file.parent.name}/{file.name},{file.parent.name}\n" for file in sorted(patterns.glob("*/*"))]
    (table := patterns / "labels.csv").write_text("path,label\n" + "".join(rows))
    fit(source=table)
    before = (tmp_path / "m.handful").read_bytes()
    for file in patterns.glob("*/[3-7].png"):
        file.unlink() if file.parent.name == "ant" else file.write_bytes(b"")
    assert "15 of its 25 examples cannot be read now" in fit(source=table, status=1)
    assert (tmp_path / "m.handful").read_bytes() == before
    fit("--overwrite", source=table)


def test_a_corrected_folder_is_simply_fitted_again(fit, model, patterns):
    (patterns / "ant" / "wrong.png").rename(patterns / "bee" / "right.png")
    (patterns / "bee" / "0.png").unlink()
    shutil.rmtree(patterns / "cat")
    fit()
    assert (load(model).classes_.tolist(), len(load(model).audit_)) == (["ant", "bee"], 16)


@pytest.mark.parametrize("label", ["dog", "ant"])
def test_added_examples_are_kept_or_given_up_only_when_asked(run, fit, model, patterns, dogs, label):
    run("add", model, dogs, "--label", label)
    shutil.rmtree(dogs)
    before = model.read_bytes()
    (patterns / "ant" / "wrong.png").unlink()
    assert f"(4 of {label!r})" in fit(status=1)
    assert "cannot be kept" in fit("--keep-added", "--crop", status=1)
    assert model.read_bytes() == before
    fit("--keep-added")
    assert len(load(model).audit_) == 24 + 4
    fit(status=1)
    fit("--overwrite")
    assert len(load(model).audit_) == 24


def test_added_images_that_joined_the_source_are_no_loss(run, fit, model, patterns, dogs):
    run("add", model, dogs)
    (dogs / "dog").rename(patterns / "hound")
    fit()
    assert "hound" in load(model).classes_


def test_a_file_that_does_not_say_what_was_added_is_treated_cautiously(fit, patterns, tmp_path):
    shutil.copy(TESTS / "fixtures" / "model-v1-ideal.handful", tmp_path / "m.handful")
    (patterns / "cat" / "0.png").unlink()  # the old file has it, and perhaps from add
    assert "holds added examples" in fit(status=1)
    shutil.copy(TESTS / "release" / "stored" / "third-party.handful", tmp_path / "m.handful")
    assert "cannot be opened here" in fit(status=1)
    (tmp_path / "m.handful").write_bytes(b"damaged")
    fit()


def test_an_edit_is_not_written_over_another_models_added_examples(run, model, dogs, tmp_path):
    run("add", model, dogs, "-o", other := tmp_path / "other.handful")
    run("add", model, dogs, "-o", other)
    assert "4 of 'dog'" in run("remove", model, "--class", "cat", "-o", other, status=1).err
    run("remove", other, "--class", "dog", "-o", other)
    assert load(other).classes_.tolist() == ["ant", "bee", "cat"]


def test_a_loaded_model_does_not_undo_an_add_but_a_fresh_fit_overwrites(run, model, patterns, dogs, tiny_encoder):
    loaded = load(model)
    loaded.add([pattern(0, 60)], ["ant"])
    loaded.save(model)
    loaded.remove(25)
    loaded.save(model)
    run("add", model, dogs)
    with pytest.raises(HandfulError, match="4 of 'dog'"):
        loaded.save(model)
    ImageClassifier(encoder=tiny_encoder, head="prototype").fit(patterns).save(model)
    assert "dog" not in load(model).classes_


def test_a_model_is_not_written_over_a_photo_or_a_table(run, model, patterns, tmp_path):
    (table := tmp_path / "labels.csv").write_text("path,label\n")
    for target in (patterns / "ant" / "0.png", table):
        before = target.read_bytes()
        assert "is not a model" in run("fit", patterns, "-o", target, status=1).err
        assert "is not a model" in run("remove", model, "--class", "cat", "-o", target, status=1).err
        assert target.read_bytes() == before
    for _ in range(2):
        run("remove", model, "--class", "cat", "-o", tmp_path / "a-model-by-another-name.pkl")


def test_a_removed_example_that_comes_back_is_named(run, fit, model):
    run("remove", model, "ant/wrong.png")
    assert "are back, since the source has them: 'ant/wrong.png'" in fit()
    assert "are back" not in fit()
