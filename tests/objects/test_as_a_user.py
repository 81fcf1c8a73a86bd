import csv
import io
import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from handful import ImageClassifier, ObjectDetector, load
from handful.boxes import iou
from handful.demo.counting import Part, write_boxes
from handful.errors import InputError
from handful.sources import find_examples


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def corners(found):
    return np.array([[one.x0, one.y0, one.x1, one.y1] for one in found])


def test_it_finds_and_names_the_parts_in_new_trays(detector, trays):
    result = detector.evaluate(trays[0] / "new")
    assert result.ap50 > 0.9 and result.ap_any_class > 0.5 and result.class_accuracy.value > 0.95
    assert result.objects == sum(map(len, trays[1].values())) == pytest.approx(result.counted, rel=0.1)


def test_the_audit_finds_the_wrong_label_and_the_missing_box(detector):
    audit = detector.audit_
    assert (audit.path[audit.suspect].tolist(), audit.verdict[audit.suspect].tolist()) == (["1.png"], ["mislabelled"])
    assert [row["path"] for row in detector.unboxed_ if row["verdict"] == "unboxed"] == ["2.png"]


def test_fit_on_a_folder_with_boxes_gives_the_detector_and_draws_them(run, trays, detector, tmp_path):
    said = run("fit", trays[0] / "examples", "-o", tmp_path / "m", "--report", tmp_path / "r.html").out
    assert "1 seems mislabelled" in said and "Read as boxes in a table" in said and "Expect it to miss" in said
    assert (tmp_path / "r.html").read_text("utf-8").count("data:image/jpeg") > 6
    image = trays[0] / "new" / "1.png"
    assert load(tmp_path / "m").detect(image) == detector.detect(image)


def test_predict_gives_a_row_an_object_and_one_for_any_other_file(run, detector, detector_file, trays, tmp_path):
    Image.new("RGB", (480, 360), (210, 210, 210)).save(tmp_path / "empty.png")
    (tmp_path / "broken.png").write_text("no image")
    tray = trays[0] / "new" / "1.png"
    given = [tray, tmp_path / "empty.png", tmp_path / "broken.png"]
    said = run("predict", detector_file, *given, "--format", "csv", "--show", "probabilities", "--draw", tmp_path / "d")
    *objects, empty, broken = rows_of(said.out)
    assert [float(row["x0"]) for row in objects] == [found.x0 for found in detector.detect(tray)]
    assert all(row["confidence"] == row[f"probability_{row['closest']}"] for row in objects)
    assert (empty["status"], empty["x0"], broken["status"]) == ("empty", "", "error")
    assert "1 with objects, 1 empty, 1 unreadable" in said.err
    drawn, (x0, y0, x1, y1) = (
        np.asarray(Image.open(objects[0]["drawing"])),
        corners(detector.detect(tray))[0].astype(int),
    )
    assert (drawn != np.asarray(Image.open(tray)))[y1, x0:x1].any(axis=1).all() and y0 < y1
    assert len(rows_of(run("predict", detector_file, tray, "--min-score", 0, "--format", "csv").out)) > len(objects)


def test_counts_are_by_image_and_in_all(run, detector_file, trays):
    rows = rows_of(run("predict", detector_file, trays[0] / "new", "--counts", "--format", "csv").out)
    *images, total = [row for row in rows if not row["label"]]
    assert len(images) == 4 and sum(int(row["counted"]) for row in images) == int(total["counted"])
    assert not total["path"] and int(total["low"]) <= sum(map(len, trays[1].values())) <= int(total["high"])


@pytest.mark.parametrize(("format", "name"), [("coco", "boxes.json"), ("yolo", "labels")])
def test_its_boxes_can_be_read_back_as_a_source(run, detector, detector_file, trays, tmp_path, format, name):
    images = shutil.copytree(trays[0] / "new", tmp_path / "images", ignore=shutil.ignore_patterns("*.csv", "[34].png"))
    run("predict", detector_file, images, "--format", format, "-o", tmp_path / name)
    source = find_examples(tmp_path / name, split="train", with_boxes=True)
    found = [(one.label or "unknown", (one.x0, one.y0, one.x1, one.y1)) for one in detector.detect(images)]
    assert sorted(zip(source.labels, source.boxes, strict=True)) == sorted(found)


def test_a_resumed_job_has_every_object_and_heeds_a_new_least_score(run, detector_file, trays, tmp_path, monkeypatch):
    command = "predict", detector_file, trays[0] / "new", "-o", tmp_path / "out.csv"
    whole = run(*command[:3], "--format", "csv", "--min-score", 0.1).out

    def failing(columns, rows, *_):
        next(iter(rows))
        raise InputError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("handful.cli.predict.write_rows", failing)
        run(*command, status=1)
    assert "Resuming" in run(*command, "--resume", "--min-score", 0.1).err
    assert rows_of((tmp_path / "out.csv").read_text("utf-8-sig")) == rows_of(whole)


def test_a_frame_of_another_size_is_counted_whether_it_is_wider_or_sharper(detector, trays):
    pictures = [Image.open(trays[0] / "new" / name) for name in trays[1]]
    mosaic = Image.new("RGB", (960, 720))
    for number, picture in enumerate(pictures):
        mosaic.paste(picture, (number % 2 * 480, number // 2 * 360))
    assert len(detector.detect(mosaic)) == pytest.approx(sum(map(len, trays[1].values())), rel=0.15)
    sharper, plain = (corners(detector.detect(one)) for one in (pictures[0].resize((1440, 1080)), pictures[0]))
    assert len(sharper) == len(plain) and iou(sharper / 3, plain).max(1).min() > 0.8


def test_adding_corrects_a_frame_and_removing_needs_no_images(detector_file, trays, tmp_path):
    model, examples = load(detector_file), trays[0] / "examples"
    audit = model.audit_
    rows = np.flatnonzero(audit.path == "1.png")
    boxes = np.column_stack([audit.details[corner] for corner in ("x0", "y0", "x1", "y1")])
    shutil.copy(examples / "1.png", tmp_path / "renamed.png")
    write_boxes(tmp_path, {"renamed.png": [Part(audit.suggested_label[r] or audit.label[r], boxes[r]) for r in rows]})
    changes = model.add(tmp_path)
    assert (changes.added, changes.removed, changes.skipped) == (1, 1, len(rows) - 1)
    assert not model.audit_.suspect.any() and set(model.audit_.path) == set(audit.path)
    assert model.remove("3.png", classes="screw").lost_classes == ["screw"]
    found = model.detect(trays[0] / "new")
    wanted = sum(part.label != "screw" for parts in trays[1].values() for part in parts)
    assert sum(one.status == "known" for one in found) == pytest.approx(wanted, abs=4)


def test_the_export_gives_the_same_objects(detector, trays, tmp_path):
    detector.export(tmp_path / "m.onnx")
    session, picture = onnxruntime.InferenceSession(tmp_path / "m.onnx"), Image.open(trays[0] / "new" / "2.png")
    boxes, chances, is_object = session.run(
        ["boxes", "probabilities", "is_object"], {"image": np.asarray(picture)[None]}
    )
    found, classes = detector.detect(picture), json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    nearest = iou(corners(found), boxes[is_object]).argmax(1)
    np.testing.assert_allclose(boxes[is_object][nearest], corners(found), atol=2)
    assert [classes[best] for best in chances[nearest].argmax(1)] == [one.closest for one in found]
    assert is_object.sum() == len(found) and (tmp_path / "m.onnx").stat().st_size < 40e6  # The weights stand once.


def test_the_portable_export_gives_the_example_client_the_same_objects(detector, trays, tmp_path):
    detector.export(tmp_path / "m.onnx", portable=True)
    client, file = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "run_export.py")), trays[0] / "new/2.png"
    theirs, ours = (
        client["answer"](onnxruntime.InferenceSession(tmp_path / "m.onnx"), file)["objects"],
        detector.detect(file),
    )
    overlaps = iou(corners(ours), np.array([one["box"] for one in theirs]))
    assert len(theirs) == len(ours) and overlaps.max(1).min() > 0.8
    assert [theirs[nearest]["closest"] for nearest in overlaps.argmax(1)] == [one.closest for one in ours]


def test_evaluate_lists_its_figures_and_draws_the_mistakes(run, detector_file, trays, tmp_path):
    shutil.copy(trays[0] / "new" / "1.png", tmp_path)
    write_boxes(tmp_path, {"1.png": [Part("<b>bolt", trays[1]["1.png"][0].box), *trays[1]["1.png"][2:]]})
    said = run("evaluate", detector_file, tmp_path, "--format", "csv", "--report", tmp_path / "r.html")
    figures = {row["measure"]: row for row in rows_of(said.out)}
    assert int(figures["precision"]["total"]) > int(figures["precision"]["count"]) and "lacks <b>bolt" in said.err
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "data:image/jpeg" in page and "<b>bolt" not in page


def test_what_a_detector_cannot_do_is_refused(run, detector_file, trays, tmp_path):
    examples, new, out = trays[0] / "examples", trays[0] / "new", tmp_path / "out"
    refused = {
        ("fit", examples, "--crop", "-o", out): "cannot use --crop",
        ("fit", examples, "--good", "gear", "-o", out): "holds boxes",
        ("predict", detector_file, new, "--sort-into", out): "does not work with --sort-into",
        ("predict", detector_file, new, "--format", "yolo", "-o", new): "new or empty folder",
        ("predict", detector_file, new, "--min-score", 2): "from 0 to 1",
        ("add", detector_file, new / "1.png", "--label", "gear"): "these images have none",
        ("compare", detector_file, shutil.copy(detector_file, tmp_path), new): "does not work with compare",
    }
    for command, cause in refused.items():
        assert cause in run(*command, status=1).err
    with pytest.raises(InputError, match="ObjectDetector"):
        ImageClassifier().fit(examples)
    with pytest.raises(InputError, match="at least two different images"):
        ObjectDetector().fit([new / "1.png"], [[("gear", 1, 1, 40, 40)]])
    with pytest.raises(InputError, match="Image 0 has the box"):
        ObjectDetector().fit([new / "1.png"], [[("gear", 40, 1, 1, 40)]])
    assert not out.exists()


def test_a_frame_past_the_limit_is_an_error_row(detector):
    model = detector._fitted
    pyramid = replace(model.featurizer.pyramid, follows="pixels")
    features = replace(model.featurizer, pyramid=pyramid).features_of(Image.new("L", (6000, 4000)))
    assert "limit of" in model.predict(features).error
