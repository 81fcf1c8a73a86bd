import csv
import io

import pytest
from PIL import Image

from handful import ImageClassifier, load
from tests import making
from tests.objects import exports

CLASSES = ("ant", "bee", "cat")


def write_strips(folder, seeds):
    """Frames with a pattern of each class side by side, in changing order, and an empty one."""
    (folder / "images").mkdir(parents=True)
    side = making.pattern(0, 0).width
    frames = {"empty.png": ((side, side), [])}
    Image.new("RGB", (side, side)).save(folder / "images" / "empty.png")
    for seed in seeds:
        strip, boxes = Image.new("RGB", (3 * side, side)), []
        for place in range(3):
            strip.paste(making.pattern((place + seed) % 3, seed), (place * side, 0))
            boxes.append((CLASSES[(place + seed) % 3], [place * side, 0, (place + 1) * side, side]))
        strip.save(folder / "images" / f"{seed}.png")
        frames[f"{seed}.png"] = strip.size, boxes
    return frames


@pytest.fixture
def fitted(run, tmp_path, tiny_encoder):
    frames = write_strips(tmp_path / "old", range(8))
    frames["0.png"][1][0] = ("bee", frames["0.png"][1][0][1])
    exports.coco(tmp_path / "old", frames)
    options = "--boxes", "crop", "--encoder", tiny_encoder, "--report", tmp_path / "r.html"
    return tmp_path / "m", run("fit", tmp_path / "old", *options, "-o", tmp_path / "m").out


def test_the_audit_says_which_box_is_mislabelled(fitted):
    assert "24 examples in 3 classes: 1 seems mislabelled" in fitted[1] and "the box at 0, 0, " in fitted[1]


def test_predict_names_the_boxes_of_another_detector(run, fitted, tmp_path):
    frames = write_strips(tmp_path / "new", (20, 21))
    unnamed = {name: (size, [("animal", box) for _, box in boxes]) for name, (size, boxes) in frames.items()}
    found = exports.megadetector(tmp_path / "new", unnamed)
    said = run("predict", fitted[0], found, "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    wanted = [(label, box[0]) for _, boxes in frames.values() for label, box in boxes]
    assert [(row["closest"], float(row["x0"])) for row in rows] == wanted and "empty.png" in said.err
    with pytest.warns(match="without a box"):
        assert load(fitted[0]).predict(found).tolist() == [label for label, _ in wanted]
    assert load(fitted[0]).classify(making.pattern(2, 30))[0].closest == "cat"


def test_the_option_holds_through_add_and_evaluate(run, fitted, tmp_path):
    exports.yolo(tmp_path / "new", write_strips(tmp_path / "new", (20, 21)))
    model = load(fitted[0])
    assert isinstance(model, ImageClassifier) and model.boxes == "crop"
    assert (
        "accuracy,,,6,6,"
        in run("evaluate", fitted[0], tmp_path / "new", "--format", "csv", "--report", tmp_path / "e.html").out
    )
    assert (model.add(tmp_path / "new").added, model.add(tmp_path / "new").skipped) == (6, 6)
