import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from handful.errors import InputError
from handful.images import decode
from handful.sources import find_examples
from tests.objects import exports

FRAMES = {
    "a.jpg": ((80, 60), [("cat & <dog>", [10, 5, 30.5, 25]), ("käfer", [40, 30, 80, 60])]),
    "b.jpg": ((80, 60), [("käfer", [0, 0, 20, 10])]),
    "empty.jpg": ((80, 60), []),
}
each_format = pytest.mark.parametrize("writer", exports.WRITERS)


def read(source, split="train"):
    return find_examples(source, split=split, with_boxes=True)


def boxes_of(source):
    boxes = {path.name: [] for path in source.paths}
    for path, label, box in zip(source.paths, source.labels, source.boxes, strict=True):
        boxes[path.name] += [(label, list(box))] if box else []
    return boxes


def write_images(folder, names=(*FRAMES, "unseen.jpg"), size=(80, 60)):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", size).save(folder / "images" / name)


@each_format
def test_each_format_gives_the_same_boxes_from_its_folder_and_from_its_file(tmp_path, writer):
    write_images(tmp_path)
    for source in map(read, (writer(tmp_path, FRAMES), tmp_path)):
        assert boxes_of(source) == {name: boxes for name, (_, boxes) in FRAMES.items()}
        assert [Path(name).name for name, _ in source.left_out] == ["unseen.jpg"]


def write_turned(folder, name, orientation):
    """A photo with a white patch, and the patch's box in the stored pixels and in the upright frame."""
    stored, exif = Image.new("L", (80, 48)), Image.Exif()
    stored.paste(255, (8, 16, 32, 24))
    exif[0x0112] = orientation
    (folder / "images").mkdir(exist_ok=True)
    stored.save(folder / "images" / name, exif=exif)
    upright = decode(folder / "images" / name).point(lambda level: 255 * (level > 128))
    return (stored.size, [("patch", [8, 16, 32, 24])]), (upright.size, [("patch", list(upright.getbbox()))])


@each_format
def test_boxes_that_were_drawn_on_upright_photos_stay_as_they_are(tmp_path, writer):
    upright = {f"{turn}.jpg": write_turned(tmp_path, f"{turn}.jpg", turn)[1] for turn in range(1, 9)}
    writer(tmp_path, upright)
    assert boxes_of(read(tmp_path)) == {name: boxes for name, (_, boxes) in upright.items()}


@pytest.mark.parametrize("writer", [w for w in exports.WRITERS if w not in (exports.yolo, exports.megadetector)])
def test_boxes_that_were_drawn_on_the_stored_pixels_turn_with_their_photos(tmp_path, writer):
    both = {f"{turn}.jpg": write_turned(tmp_path, f"{turn}.jpg", turn) for turn in range(1, 9)}
    writer(tmp_path, {name: stored for name, (stored, _) in both.items()})
    assert boxes_of(read(tmp_path)) == {name: upright[1] for name, (_, upright) in both.items()}


def test_a_format_without_sizes_says_what_it_assumed_of_turned_photos(tmp_path):
    exports.yolo(tmp_path, {"a.jpg": write_turned(tmp_path, "a.jpg", 6)[1]})
    assert any("drawn upright" in note and "a.jpg" in note for note in read(tmp_path).notes)


@each_format
def test_a_box_outside_its_image_names_its_file(tmp_path, writer):
    write_images(tmp_path)
    written = writer(tmp_path, FRAMES | {"b.jpg": ((80, 60), [("käfer", [75, 10, 110, 20])])})
    with pytest.raises(InputError, match="outside") as refusal:
        read(tmp_path)
    assert str(written if written.is_file() else written / "b.") in str(refusal.value)


@pytest.mark.parametrize(
    ("writer", "file", "old", "new", "cause"),
    [
        (exports.coco, "annotations/instances_default.json", "20.5", "NaN", "not 4 numbers"),
        (exports.coco, "annotations/instances_default.json", "20.5", "-3", "negative"),
        (exports.coco, "annotations/instances_default.json", '"category_id": 1', '"category_id": 9', "category 9"),
        (exports.coco, "annotations/instances_default.json", "}]}", "", "cut off"),
        (exports.coco, "annotations/instances_default.json", "file_name", "name", "lacks the field 'file_name'"),
        (exports.voc, "Annotations/a.xml", "<xmax>30.5</xmax>", "", "not 4 numbers"),
        (exports.voc, "Annotations/a.xml", "30.5", "3", "ends before it starts"),
        (exports.voc, "Annotations/a.xml", "</annotation>", "", "cut off"),
        (exports.voc, "Annotations/a.xml", "<width>80", "<width>200", "drawn on 200×60"),
        (exports.voc, "Annotations/a.xml", "<annotation>", '<!DOCTYPE a [<!ENTITY a "b">]><annotation>', "entities"),
        (exports.yolo, "labels/a.txt", "1 0.75", "2 0.75", "line 2"),
        (exports.yolo, "labels/a.txt", "0.750000", "60", "shares"),
        (exports.table, "boxes.csv", "30,5", "wide", "row 2"),
    ],
)
def test_a_malformed_file_is_named_with_the_cause(tmp_path, writer, file, old, new, cause):
    write_images(tmp_path)
    writer(tmp_path, FRAMES)
    exports.write(tmp_path / file, (tmp_path / file).read_text("utf-8").replace(old, new))
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path)
    assert str(tmp_path / file) in str(refusal.value)


def test_a_training_set_gives_its_parts_and_its_background_images(tmp_path):
    for part, names in (("train", ["a.jpg"]), ("valid", ["b.jpg"])):
        write_images(tmp_path / part, ["a.jpg", "b.jpg"])
        exports.yolo(tmp_path / part, {name: FRAMES[name] for name in names})
        (tmp_path / part / "classes.txt").unlink()
    exports.write(tmp_path / "data.yaml", "train: ../train/images\nnames:\n  0: no\n  1: 007\n")
    exports.write(tmp_path / "README.roboflow.txt", "Exported on 1 2 2024")
    for source in (tmp_path, tmp_path / "data.yaml", tmp_path / "train"):
        assert {path.parent for path in read(source).paths} == {tmp_path / "train" / "images"}
        assert read(source).labels == ["no", "007", ""]
    assert {path.parent for path in read(tmp_path, "test").paths} == {tmp_path / "valid" / "images"}


def test_a_table_gives_the_rows_of_one_split(tmp_path):
    write_images(tmp_path)
    table = exports.write(tmp_path / "t.csv", "file,x,y,w,h,split\na.jpg,1,2,9,9,train\nb.jpg,.5,0,9,9,test")
    assert boxes_of(read(table)) == {"a.jpg": [("object", [1, 2, 10, 11])]}
    assert boxes_of(read(table, "test")) == {"b.jpg": [("object", [0.5, 0, 9.5, 9])]}


def test_boxes_follow_images_that_were_scaled_since(tmp_path):
    write_images(tmp_path, size=(40, 30))
    assert boxes_of(read(exports.coco(tmp_path, FRAMES)))["b.jpg"] == [("käfer", [0, 0, 10, 5])]


def test_a_crowd_is_a_region_without_a_class(tmp_path):
    write_images(tmp_path)
    file = exports.coco(tmp_path, FRAMES)
    file.write_text(file.read_text().replace('"iscrowd": 0', '"iscrowd": 1', 1))
    assert read(file).labels[:2] == ["", "käfer"]


def test_turned_boxes_and_polygons_become_the_upright_box_around_them(tmp_path):
    write_images(tmp_path)
    studio = exports.label_studio(tmp_path, {"a.jpg": ((80, 60), [("x", [40, 10, 60, 20])])})
    tasks = json.loads(studio.read_text())
    tasks[1]["annotations"][0]["result"][0]["value"]["rotation"] = 90
    np.testing.assert_allclose(read(exports.write(studio, tasks)).boxes, [[30, 10, 40, 30]])
    cvat = exports.cvat(tmp_path, {"a.jpg": ((80, 60), [("x", [40, 10, 60, 20])])})
    cvat.write_text(cvat.read_text().replace("<box ", '<box rotation="90" '))
    np.testing.assert_allclose(read(cvat).boxes, [[45, 5, 55, 25]])
    polygon = exports.write(tmp_path / "labels" / "a.txt", "0 0.5 0.1 0.75 0.5 0.25 0.5")
    np.testing.assert_allclose(read(polygon.parent).boxes, [[20, 6, 60, 30]])


def test_too_many_images_are_refused_before_any_is_opened(tmp_path):
    (tmp_path / "images").mkdir()
    frames = {f"{number}.jpg": FRAMES["a.jpg"] for number in range(501)}
    for name in frames:
        (tmp_path / "images" / name).write_text("not an image")
    with pytest.raises(InputError, match="up to 500"):
        read(exports.coco(tmp_path, frames))


@pytest.mark.parametrize(("name", "frames"), [("blood_cells", 120), ("raccoons", 80), ("circuit_boards", 80)])
def test_real_sets_are_read_whole(image_set, name, frames):
    source = read(image_set(name))
    assert (len(set(source.paths)), len(source.left_out)) == (frames, 0)
