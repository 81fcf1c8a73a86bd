"""Groups from the source to the model file, and the commands that measure a model."""

import csv
import io
import json
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from handful import ImageClassifier, load
from tests.making import pattern, write_patterns

KINDS = {"ant": 0, "bee": 1, "cat": 2}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.fixture
def parts(tmp_path):
    """Three classes of four parts with two shots each, and a table of them."""
    lines = ["path,label,part"]
    for label, kind in KINDS.items():
        for variant in range(8):
            name = f"{label}/{variant // 2}/{label}{variant // 2}_{variant}.png"
            (tmp_path / "parts" / name).parent.mkdir(parents=True, exist_ok=True)
            pattern(kind, variant).save(tmp_path / "parts" / name)
            lines.append(f"parts/{name},{label},{label}{variant // 2}")
    (tmp_path / "parts.csv").write_text("\n".join(lines))
    (tmp_path / "groups.csv").write_text("\n".join(["path,label,Group", *lines[1:]]))
    return tmp_path


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        ("parts", "folder"),
        ("parts", r"name:[a-z]+\d"),
        ("parts.csv", "column:Part"),
        ("parts.csv", "folder"),
        ("groups.csv", "auto"),
    ],
)
def test_each_way_of_stating_groups_gives_the_same_model(run, parts, tiny_encoder, source, rule):
    said = run("fit", parts / source, "-o", parts / "m", "--encoder", tiny_encoder, "--groups", rule).out
    assert "24 photos show 12 different objects" in said
    assert "tests on 12 objects" in said
    assert "To promise 5%, add 7 more different objects" in said
    expected = ImageClassifier(encoder=tiny_encoder).fit(parts / "parts", groups=np.arange(24) // 2)
    assert load(parts / "m").audit_.group.tolist() == expected.audit_.group.tolist() == [n // 2 for n in range(24)]
    assert load(parts / "m").threshold_ == expected.threshold_


def test_groups_hold_through_add_and_remove(run, parts, tiny_encoder):
    model = parts / "m"
    run("fit", parts / "parts", "-o", model, "--encoder", tiny_encoder, "--groups", r"name:[a-z]+\d")
    (parts / "more").mkdir()
    for name, variant in (("ant0_late.png", 20), ("ant7_a.png", 21), ("ant7_b.png", 22)):
        pattern(0, variant).save(parts / "more" / name)
    assert "27 photos show 13 different objects" in run("add", model, parts / "more", "--label", "ant").out
    assert "19 photos show 9 different objects" in run("remove", model, "--class", "cat").out
    assert load(model).groups == r"name:[a-z]+\d"


def test_a_class_of_one_thing_is_untestable_and_a_rule_that_misses_is_told(run, parts, tiny_encoder):
    printed = run("fit", parts / "parts", "-o", parts / "m", "--encoder", tiny_encoder, "--groups", r"name:cat|ant\d")
    assert "All photos of cat show one object, which cannot be tested." in printed.out
    assert "gives no group to 8 of 24 examples" in printed.err


def test_the_rule_none_ignores_a_tables_groups(run, parts, tiny_encoder):
    said = run("fit", parts / "groups.csv", "-o", parts / "m", "--encoder", tiny_encoder, "--groups", "none").out
    assert "photos show" not in said and len(set(load(parts / "m").audit_.group)) == 24


def test_audit_shows_groups_in_a_last_column(run, parts, tiny_encoder):
    rows = rows_of(
        run("audit", parts / "groups.csv", "--encoder", tiny_encoder, "--show", "groups", "--format", "csv").out
    )
    assert list(rows[0])[-2:] == ["suspicion", "group"]
    assert [row["group"] for row in rows[:4]] == ["1", "1", "2", "2"]


def test_bursts_are_found_unasked_and_evaluate_knows_their_mates(run, image_set, tmp_path):
    def shot(photo, number):
        image = Image.open(photo).rotate(3 * number - 4, Image.Resampling.BICUBIC)
        image = image.crop((8 + 3 * number, 14 - 2 * number, image.width - 10, image.height - 8))
        return ImageEnhance.Brightness(image).enhance(0.85 + 0.1 * number)

    for label in ("dress", "shoes"):
        for index, photo in enumerate(sorted((image_set("clothing") / label).iterdir())[:3]):
            for number in range(4):
                folder = tmp_path / ("test" if number == 3 else "bursts") / label
                folder.mkdir(parents=True, exist_ok=True)
                shot(photo, number).save(folder / f"{3 * number + index}.jpg")
    said = run("fit", tmp_path / "bursts", "-o", tmp_path / "m", "--report", tmp_path / "r.html").out
    assert "18 photos show 6 different objects, going by looks" in said
    assert (tmp_path / "r.html").read_text().count("(3 photos)") == 6
    shutil.rmtree(tmp_path / "bursts")
    assert "6 of these images are other shots of objects" in run("evaluate", tmp_path / "m", tmp_path / "test").err
    assert "24 photos show 6 different objects" in run("add", tmp_path / "m", tmp_path / "test").out


@pytest.mark.parametrize(("source", "rule"), [("parts", "folder"), ("parts.csv", "column:part")])
def test_evaluate_takes_a_rule_for_its_own_images(run, model, parts, source, rule):
    assert "24 images show 12 " in run("evaluate", model, parts / source, "--groups", rule).err
    with warnings.catch_warnings(action="ignore"):
        assert (
            load(model).evaluate(parts / source, groups=rule).rows()
            == load(model).evaluate(parts / "groups.csv").rows()
        )
    assert "images show" not in run("evaluate", model, parts / "groups.csv", "--groups", "none").err
    assert "no rule 'bursts'" in run("evaluate", model, parts / source, "--groups", "bursts", status=1).err


@pytest.mark.parametrize("older", [False, True], ids=["exports", "older exports"])
def test_the_groups_of_two_exports_stay_apart(run, tiny_encoder, tmp_path, older):
    for name, variants in (("first", range(4)), ("second", range(10, 14))):
        folder, table = write_patterns(tmp_path / name, KINDS, variants), tmp_path / f"{name}.csv"
        run("review", folder, "--encoder", tiny_encoder, "--export", table)
        rows = rows_of(table.read_text(encoding="utf-8-sig"))
        if older:  # These are pairs, numbered alike in both tables.
            lines = [f"{row['path']},{row['label']},thing {place // 2 + 1},source" for place, row in enumerate(rows)]
            table.write_text("\n".join(["path,label,group,labelled_by", *lines]))
    model = tmp_path / "m"
    run("fit", tmp_path / "first.csv", "-o", model, "--encoder", tiny_encoder)
    first = set(load(model)._model.examples.groups)
    assert not older or len(first) == 6
    run("add", model, tmp_path / "second.csv")
    assert first.isdisjoint(load(model)._model.examples.groups[12:])
    assert set(load(model).audit_.group[:12]).isdisjoint(load(model).audit_.group[12:])


@pytest.fixture
def model(run, patterns, tiny_encoder, tmp_path):
    run("fit", patterns, "-o", tmp_path / "m", "--encoder", tiny_encoder, "--head", "ideal")
    return tmp_path / "m"


def test_probabilities_and_counts(run, model, tmp_path):
    pile = write_patterns(tmp_path / "pile", {"x": 0}, range(20, 40))
    (pile / "broken.png").touch()
    rows = json.loads(run("predict", model, pile, "--show", "probabilities", "--format", "json").out)
    assert list(rows[0])[-4:] == ["error", "probability_ant", "probability_bee", "probability_cat"]
    assert (rows[0]["probability_ant"], rows[1]["probability_ant"]) == (None, rows[1]["confidence"])
    counts = json.loads(run("predict", model, pile, "--counts", "--format", "json").out)
    assert [row["label"] for row in counts] == ["ant", "bee", "cat", None]
    assert counts[0]["low"] <= 20 == counts[0]["high"]
    with pytest.warns(UserWarning, match="1 of the images cannot be read"):
        assert load(model).count(pile) == counts


def test_compare_says_which_model_is_better(run, model, patterns, tiny_encoder, tmp_path):
    swapped = write_patterns(tmp_path / "swapped", {"ant": 1, "bee": 0, "cat": 2}, range(8))
    run("fit", swapped, "-o", tmp_path / "bad", "--encoder", tiny_encoder)
    test = write_patterns(tmp_path / "test", KINDS, range(20, 26))
    assert f"{model} is better than {tmp_path / 'bad'}" in run("compare", tmp_path / "bad", model, test).err
    assert "cannot be told from" in run("compare", model, model, test).err
    differing = rows_of(run("compare", tmp_path / "bad", model, test, "--show", "images", "--format", "csv").out)
    assert {row["label"] for row in differing if row["better"] == str(model)} >= {"ant", "bee"}
    run("compare", model, test, status=2)


def test_a_model_of_one_class_is_measured_by_its_rejections(run, tiny_encoder, tmp_path):
    run("fit", write_patterns(tmp_path / "one", {"ant": 0}, range(8)), "-o", tmp_path / "m", "--encoder", tiny_encoder)
    printed = run(
        "evaluate", tmp_path / "m", write_patterns(tmp_path / "test", KINDS, range(20, 24)), "--format", "csv"
    )
    assert rows_of(printed.out)[0]["measure"] == "known_rejected"
    assert "closest class is right" not in printed.err


def test_the_evaluation_report_has_the_warnings_and_the_directions(run, model, patterns, tmp_path):
    write_patterns(patterns, {"wasp": 1}, range(20, 24))
    run("evaluate", model, patterns, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "flatters the figures" in page
    assert "<th>were taken for</th><th>Times</th></tr>\n<tr><td>ant</td><td>bee</td><td>1</td>" in page
    assert "<th>were called</th><th>Times</th></tr>\n<tr><td>wasp</td><td>bee</td>" in page


def test_every_file_is_accounted_for(run, model, patterns, tiny_encoder, tmp_path):
    def described():
        return json.loads(run("info", model, "--format", "json").out)

    def fit(*options):
        run("fit", patterns, "-o", model, "--encoder", tiny_encoder, *options)

    before = described()["fingerprint"]
    (patterns / "ant" / "0.png").rename(patterns / "ant" / "renamed.png")
    fit()
    assert described()["fingerprint"] == before
    shutil.copy(patterns / "bee" / "0.png", patterns / "bee" / "twin.png")
    (patterns / "cat" / "broken.png").write_text("no image")
    (patterns / "cat" / "empty.png").touch()
    exclusion = {"name:cat/empty.png": {"label": None, "was": ["cat"]}}
    (patterns / "handful-decisions.json").write_text(json.dumps({"version": 1, "images": exclusion}))
    fit("--report", tmp_path / "r.html")
    assert described()["files"] == {"used": 24, "grouped": 2, "excluded": 1, "unreadable": 1}
    assert described()["fingerprint"] != before
    assert "cat/empty.png" in run("info", model, "--excluded").out
    page = (tmp_path / "r.html").read_text()
    assert "<td>cat/empty.png</td><td>cat</td><td>excluded in review</td>" in page
    assert described()["fingerprint"] in page
