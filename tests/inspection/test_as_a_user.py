"""Inspection from end to end, with the real encoder on the demo's plates."""

import csv
import io
import json
import pickle

import numpy as np
import pytest
from PIL import ExifTags, Image
from sklearn.base import clone

import handful
from handful import ImageClassifier
from handful.errors import InputError
from handful.graphs.runtime import open_session

BELT = (48, 62, 56)


@pytest.fixture(scope="module")
def new(plates):
    return [part for part in plates[1] if part.label is None]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_good_parts_pass_and_defects_are_stopped_located_and_named(inspector, new):
    for part, answer in zip(new, inspector.classify([part.path for part in new]), strict=True):
        assert (answer.decision == "pass") == (part.shows == "good")
        assert answer.label == (None if part.shows == "stain" else part.shows)
        if part.spot:
            assert (answer.x, answer.y) == pytest.approx(part.spot, abs=0.08)


def test_the_audit_flags_the_defective_part_among_the_good_with_its_spot(inspector, plates):
    flagged = max(inspector.audit_.rows(), key=lambda row: row["suspicion"])
    assert (flagged["path"], flagged["verdict"]) == ("good/0.png", "outlier")
    assert (flagged["x"], flagged["y"]) == pytest.approx(plates[1][0].spot, abs=0.08)
    assert inspector.classify([plates[1][0].path])[0].decision == "fail"  # so it has not been learned as good


def test_nothing_blank_empty_or_unreadable_passes(inspector):
    empty_belt = np.random.default_rng(0).normal(BELT, 3, (320, 320, 3)).astype(np.uint8)
    blanks = [Image.new("RGB", size, colour) for size, colour in [((320, 320), BELT), ((1, 1), "white")]]
    *seen, unreadable = inspector.classify([*blanks, empty_belt, b"no image"])
    assert [(answer.decision, answer.label) for answer in seen] == [("fail", None)] * 3
    assert [(answer.reason, answer.x) for answer in seen[:2]] == [("blank", None)] * 2
    assert (unreadable.status, unreadable.decision, unreadable.defect_score) == ("error", "review", None)


def test_the_spot_and_the_map_are_in_the_upright_frame(inspector, new):
    part = next(part for part in new if part.shows == "scratch")
    upright, exif, turned = Image.open(part.path).crop((0, 0, 320, 300)), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(turned, "PNG", exif=exif)
    plain, with_turn = inspector.classify([upright, turned.getvalue()])
    assert with_turn == plain
    change = np.abs(np.asarray(inspector.heatmap(turned.getvalue()), int) - np.asarray(upright)).sum(2)
    assert change[round(part.spot[1] * 320), round(part.spot[0] * 320)] > 50
    assert (change > 0).mean() < 0.15


def test_a_loaded_or_shipped_model_answers_alike_and_needs_format_2(inspector, inspector_file, new):
    paths, loaded = [part.path for part in new], handful.load(inspector_file)
    assert loaded.classify(paths) == inspector.classify(paths)
    assert loaded.audit_.rows() == inspector.audit_.rows()
    assert loaded.predict(paths).tolist() == [answer.closest for answer in inspector.classify(paths)]
    assert (clone(loaded).good, clone(loaded).scale) == (["good"], 0.8)
    model = loaded._fitted
    shipped = pickle.loads(pickle.dumps(model.self_contained()))
    assert shipped.predict(shipped.featurizer.on("cpu").features_of(paths[4])) == inspector.classify(paths[4:5])[0]


def test_remove_and_add_fit_again_from_the_file_alone(inspector, inspector_file, plates, new):
    model, paths = handful.load(inspector_file), [part.path for part in new]
    model.remove(classes=["pit", "scratch"])
    assert model.estimate().escapes is None
    assert [(a.decision == "pass", a.label) for a in model.classify(paths)] == [
        (True, "good") if part.shows == "good" else (False, None) for part in new
    ]
    assert all((a.confidence < 0.5) == (a.decision != "pass") for a in model.classify(paths))
    defective = [part for part in plates[1] if part.label in ("pit", "scratch")]
    model.add([part.path for part in defective], [part.label for part in defective])
    assert model.classify(paths) == inspector.classify(paths)
    with pytest.raises(InputError, match="inspection needs good parts"):
        model.remove(classes=["good"])


def test_the_export_gives_the_decision_the_spot_and_the_map(inspector, new, tmp_path):
    inspector.export(tmp_path / "plates.onnx")
    session = open_session(tmp_path / "plates.onnx")
    names, metadata = [one.name for one in session.get_outputs()], session.get_modelmeta().custom_metadata_map
    pictures = [np.asarray(Image.open(part.path)) for part in new[2:5]]
    strip = np.hstack([pictures[2][150:180]] * 10)  # so thin that it takes several tiles
    for batch in (pictures, [strip], [np.zeros((50, 50, 3), np.uint8)]):
        found = dict(zip(names, session.run(None, {"image": np.stack(batch)}), strict=True))
        for row, answer in enumerate(inspector.classify(batch)):
            assert json.loads(metadata["decisions"])[found["decision"][row]] == answer.decision
            if answer.reason:
                assert json.loads(metadata["reasons"])[int(found["reason"][row])] == answer.reason
            if answer.reason != "blank":
                assert (found["x"][row], found["y"][row]) == pytest.approx((answer.x, answer.y))
            np.testing.assert_allclose(found["defect_map"][row], answer.defect_map, atol=0.01)


def test_predict_adds_its_columns_and_overwrites_no_heat_map(run, inspector_file, plates, tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    given = plates[0] / "new", tmp_path / "broken.png"
    out, err = run("predict", inspector_file, *given, "--format", "csv", "--heatmaps", tmp_path / "maps")
    *rows, broken = rows_of(out)
    assert list(broken)[-7:] == ["error", "decision", "defect_score", "x", "y", "reason", "heatmap"]
    assert (broken["decision"], broken["heatmap"]) == ("review", "")
    assert sorted(row["heatmap"] for row in rows) == sorted(map(str, (tmp_path / "maps").iterdir()))
    assert "3 pass, 6 fail, 0 for review, 1 unreadable" in err


def test_evaluate_leads_with_escapes_and_shows_the_escaped_part(run, inspector_file, new, tmp_path):
    labels = ["dent"] + [part.shows for part in new[1:]]  # a good part under a defect's label will escape
    table = tmp_path / "test.csv"
    table.write_text("path,label\n" + "".join(f"{p.path},{label}\n" for p, label in zip(new, labels, strict=True)))
    out, err = run("evaluate", inspector_file, table, "--format", "csv", "--report", tmp_path / "report.html")
    leading = [(row["measure"], row["count"], row["total"]) for row in rows_of(out)[:2]]
    assert leading == [("escapes", "1", "7"), ("false_rejects", "0", "2")]
    assert not any("accuracy" in row["measure"] for row in rows_of(out))
    assert "Escapes: 1 of 7 defective images passed" in err
    page = (tmp_path / "report.html").read_text()
    escaped = page[page.index("Defective parts that escaped") : page.index("Good parts that failed")]
    assert "<svg" in page and "good/1.png" in escaped and escaped.count("data:image/jpeg") == 2
    assert "Good parts that went to review" in page


def test_fit_states_the_promise_and_shows_the_spot(run, plates, inspector, tmp_path):
    flags = "--good", "good", "--scale", 0.6, "--escape-rate", 0.05, "--report", tmp_path / "report.html"
    out, _ = run("fit", plates[0] / "examples", "-o", tmp_path / "model.handful", *flags)
    said = " ".join(out.split())
    assert "About 14% of defects like the examples will pass" in said
    assert "13 more defective parts to promise 5%" in said
    assert "looks defective, most at x 0.6" in said and "scratches drawn on 12 held-out good frames" in said
    assert "Its worst spot" in (tmp_path / "report.html").read_text()
    described = json.loads(run("info", tmp_path / "model.handful", "--format", "json").out)["inspection"]
    assert (described["escape_rate"], described["expected_escape_rate"]) == (0.05, pytest.approx(1 / 7))


def test_models_are_compared_by_their_decisions(inspector, inspector_file, plates):
    differences = handful.compare([inspector, inspector_file], plates[0] / "new").differences
    found = [(one.measure, one.total, one.value) for one in differences[:3]]
    assert found == [("right_decisions", 9, 1), ("escapes", 6, 0), ("false_rejects", 3, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"good": "god"}, "no example of the good class 'god': the classes are good, pit, scratch"),
        ({"good": []}, "No class is named as good"),
        ({"escape_rate": 0.1}, "--escape-rate is for inspection"),
        ({"good": "good", "crop": True}, "cannot use --crop"),
        ({"good": "good", "unlabelled": "pile"}, "cannot use --unlabelled"),
        ({"good": "good", "scale": 0}, "The scale is 0"),
        ({"good": "good", "escape_rate": 10}, "The rate is 10"),
        ({"good": "good", "review_rate": 20}, "The rate is 20"),
        ({"good": "good", "orientation": "free"}, "give fixed or any"),
        ({"orientation": "any"}, "--orientation is for inspection"),
    ],
)
def test_options_that_cannot_work_are_refused(plates, options, message):
    with pytest.raises(InputError, match=message):
        ImageClassifier(**options).fit(plates[0] / "examples")


def test_what_suits_only_one_sort_of_model_is_refused(inspector, new, patterns, tiny_encoder):
    plain, path = ImageClassifier(encoder=tiny_encoder).fit(patterns), new[0].path
    for message, call in {
        "count the column 'decision'": lambda: inspector.count([path]),
        "suggests no images": lambda: handful.suggest([path], 1, inspector),
        "compare models of one sort": lambda: handful.compare([plain, inspector], ([path], ["good"])),
        "follow from its rates": lambda: setattr(inspector, "threshold_", 2.0),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
