"""Decisions about boxes: what is saved, what `fit` then reads, and what is exported. No model is fitted here."""

import hashlib
import json
import random
import zipfile

import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from handful.errors import InputError, ModelFileError
from handful.model.decisions import FILE_NAME
from handful.model.listing import StoredExamples
from handful.model.options import FitOptions
from handful.review.boxes import ledger as box_ledger
from handful.review.boxes.actions import BoxAction, perform
from tests.web.driving import contents
from tests.web.serving import box_ledger_of

AWKWARD = '<b>"no": é 🦠</b>'


def box(label, *corners, by="user", mark=""):
    return {"label": label, "corners": corners, "by": by, "mark": mark}


def act(ledger, kind, name=None, **more):
    names = [frame.name for frame in ledger.frames.listed]
    return perform(BoxAction(kind=kind, ids=[ledger.frames.ids[names.index(name)]] if name else [], **more), ledger)


def read(source, split="train"):
    return StoredExamples(source).find(FitOptions(), split, with_boxes=True)


def rows(source):
    found = read(source)
    return list(zip(found.names, found.labels, found.boxes, strict=True))


@pytest.fixture
def bare(tmp_path):
    """Four images of 100 by 80 pixels, of which the last is stored on its side."""
    (folder := tmp_path / "photos").mkdir()
    for number, name in enumerate("abc"):
        Image.new("RGB", (100, 80), (number, 0, 0)).save(folder / f"{name}.png")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (80, 100)).save(folder / "d.jpg", exif=exif)
    return folder


@pytest.fixture
def annotated(bare):
    """`a.png` has a cat and a crowd, `b.png` is empty, and nobody annotated the others."""
    images = [{"id": number, "file_name": name} for number, name in enumerate(["a.png", "b.png"])]
    cat = {"id": 1, "image_id": 0, "category_id": 1, "bbox": [10, 10, 20, 20]}
    boxes = [cat, cat | {"id": 2, "bbox": [50, 40, 30, 30], "iscrowd": 1}]
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    (bare / "coco.json").write_text(json.dumps(document))
    return bare


def test_only_finished_images_are_examples_and_a_note_names_the_others(bare):
    ledger, before = box_ledger_of(bare), contents(bare)
    assert act(ledger, "draw", "a.png", added=[box(" cat ", 1, 2, 30.04, 40)]) == "Drew a box of cat in a.png"
    with pytest.raises(InputError, match=r"No image .* is finished.* have not finished in review: 'a.png'"):
        read(bare)
    act(ledger, "reject", "a.png", added=[box("cat", 5, 5, 9, 9, by="model", mark="rejected")])
    assert act(ledger, "finish", "a.png", added=[box("dog", 50, 0, 100, 80, by="model")]).endswith("with 2 objects")
    act(ledger, "finish", "b.png")
    act(ledger, "draw", "c.png", added=[box("cat", 1, 2, 30, 40)])
    assert rows(bare) == [("a.png", "dog", (50, 0, 100, 80)), ("a.png", "cat", (1, 2, 30, 40)), ("b.png", "", None)]
    found = read(bare)
    assert found.labelled_by[:2] == ["model", "user"]
    assert dict(found.left_out) == {
        "c.png": "images that you have not finished in review",
        "d.jpg": "images that nobody annotated",
    }
    assert "1 began as the model's own proposals" in found.notes[-1]
    assert read(bare, "test").boxes == found.boxes
    assert contents(bare) == before | {FILE_NAME: (bare / FILE_NAME).read_bytes()}


def test_random_edits_undos_and_restarts_equal_a_plain_account(annotated):
    choices, ledger = random.Random(0), box_ledger_of(annotated)
    source = {"a.png": ({("cat", (10, 10, 30, 30)), ("", (50, 40, 80, 70))}, True, False)}
    source |= {"b.png": (set(), True, False), "c.png": (set(), False, False)}
    states, place = [source], 0
    for _ in range(300):
        kind = choices.choice(["draw", "draw", "adjust", "finish", "reopen", "exclude", "restore", "clear"])
        kind = choices.choice([kind, kind, kind, "undo", "undo", "redo"])
        if kind in ("undo", "redo"):
            if 0 <= (wanted := place + (1 if kind == "redo" else -1)) < len(states):
                place = wanted
                act(ledger, kind)
        else:
            boxes, finished, excluded = states[place][name := choices.choice(list(source))]
            held = ledger.snapshot.reviewed[list(source).index(name)].boxes
            gone = choices.sample(sorted(held), min(len(held), kind == "adjust"))
            added = [(choices.choice(["cat", "dog"]), (choices.randrange(9), 0, 50, 50))] * (kind in ("draw", "adjust"))
            act(ledger, kind, name, gone=[one._asdict() for one in gone], added=[box(a, *b) for a, b in added])
            finished = {"finish": True, "reopen": False}.get(kind, finished)
            excluded = {"exclude": True, "restore": False}.get(kind, excluded)
            state = (boxes - {one[:2] for one in gone} | set(added), finished, excluded)
            states[place + 1 :] = [states[place] | {name: source[name] if kind == "clear" else state}]
            place += 1
        if choices.random() < 0.1:
            ledger = box_ledger_of(annotated)
        made = [ledger.snapshot.reviewed[number] for number in range(3)]
        assert {one.name: ({b[:2] for b in one.boxes}, one.finished, one.excluded) for one in made} == states[place]
    for _ in range(place):
        act(ledger, "undo")
    assert ledger.decisions.frames == {}


def test_a_step_stores_only_the_boxes_that_it_changed(bare):
    ledger = box_ledger_of(bare)
    act(ledger, "accept", "a.png", added=[box("cat", x, y, x + 5, y + 5) for x in range(20) for y in range(20)])
    size = ledger.file.stat().st_size
    act(ledger, "draw", "a.png", added=[box("dog", 0, 0, 50, 50)])
    assert ledger.file.stat().st_size < size + 1_000


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"added": [box("cat", 0, 0, 101, 50)]}, "within its image"),
        ({"added": [box("cat", 5, 5, 6, 50)]}, "over 1 pixel"),
        ({"added": [box("cat", 9, 0, 5, 50)]}, "is no box"),
        ({"added": [box("cat", 0, 0, float("nan"), 50)]}, "is no box"),
        ({"added": [box("cat", 0, 0, 50)]}, "makes no sense"),
        ({"added": [box("cat", 0, 0, 50, 50, by="nobody")]}, "makes no sense"),
        ({"added": [box("", 0, 0, 50, 50)]}, "Give the class a name"),
        ({"added": [box("a\nb", 0, 0, 50, 50)]}, "Give the class a name"),
        ({"gone": [box("cat", 10, 10, 30, 31, by="source")]}, "have changed by now"),
        ({"seen": {"boxes": 1, "finished": True, "excluded": False}}, "have changed by now"),
    ],
)
def test_a_bad_or_stale_action_is_refused_and_saves_nothing(annotated, more, cause):
    ledger = box_ledger_of(annotated)
    with pytest.raises(InputError, match=cause):
        act(ledger, "draw", "a.png", **more)
    assert not ledger.file.exists()


def test_two_reviews_build_on_each_other_and_a_repeated_request_counts_once(bare):
    first, second = box_ledger_of(bare), box_ledger_of(bare)
    act(first, "draw", "a.png", added=[box("cat", 0, 0, 9, 9)])
    with pytest.raises(InputError, match="have changed by now"):
        act(second, "finish", "a.png", seen={"boxes": 0, "finished": False, "excluded": False})
    for _ in range(2):
        act(second, "finish", "a.png", added=[box("dog", 9, 9, 20, 20)], request="once")
    assert ([label for _, label, _ in rows(bare)], len(second.history.done)) == (["cat", "dog"], 2)


def test_a_decision_follows_a_renamed_image_and_lapses_when_its_image_or_its_annotations_change(annotated):
    ledger = box_ledger_of(annotated)
    for name in ("a.png", "c.png", "d.jpg"):
        act(ledger, "finish", name, added=[box("dog", 0, 0, 9, 9)])
    (annotated / "c.png").rename(annotated / "renamed.png")
    Image.new("RGB", (100, 80), "red").save(annotated / "d.jpg")
    (annotated / "coco.json").write_text((annotated / "coco.json").read_text().replace('"cat"', '"lynx"'))
    assert [row[:2] for row in rows(annotated) if row[1]] == [("a.png", "lynx"), ("renamed.png", "dog")]
    notes = " ".join(read(annotated).notes)
    assert "gone or have changed: 'd.jpg'" in notes and "annotations have changed since: 'a.png'" in notes
    ledger = box_ledger_of(annotated)
    act(ledger, "exclude", "renamed.png")
    assert [row[:2] for row in rows(annotated) if row[1]] == [("a.png", "lynx")]


@pytest.mark.parametrize("target", ["coco.zip", "yolo.zip", "yolo"])
def test_an_export_reads_back_with_the_same_boxes_marks_and_options(annotated, run, tmp_path, target):
    ledger, format = box_ledger_of(annotated), target.partition(".")[0]
    cat = box("cat", 10, 10, 30, 30, by="source")
    act(ledger, "keep", "a.png", gone=[cat], added=[cat | {"mark": "kept"}])
    act(ledger, "finish", "d.jpg", added=[box(AWKWARD, 60.1, 0.3, 99.9, 33.3), box("no", 1, 1, 5, 5, by="model")])
    act(ledger, "draw", "c.png", added=[box("unfinished", 0, 0, 9, 9)])
    flags = ["--speed", "fast", "--groups", "none", "--false-reject-rate", 0.2]
    run("review", annotated, "--export", tmp_path / target, "--format", format, *flags)
    reviewed, exported = read(annotated), read(tmp_path / target)
    assert len(exported.labels) == 5 and exported.layout.lower().startswith(f"boxes in {format}")
    for column in ("labels", "boxes", "confirmed", "labelled_by"):
        assert getattr(exported, column) == getattr(reviewed, column)
    assert [path.read_bytes() for path in exported.paths] == [path.read_bytes() for path in reviewed.paths]
    options = box_ledger_of(tmp_path / target).pipeline.options
    assert (options.speed, options.groups, options.false_reject_rate) == ("fast", "none", 0.2)

    # The annotations alone, as another tool reads them.
    if target.endswith(".zip"):
        zipfile.ZipFile(tmp_path / target).extractall(tmp_path / format)
    (tmp_path / format / FILE_NAME).unlink()
    wanted = [row[1:] for row in rows(annotated) if row[1] or not row[2] or format == "coco"]
    assert [row[1:] for row in rows(tmp_path / format)] == wanted
    if format == "coco":
        coco = COCO(tmp_path / "coco" / "annotations.json")
        assert [one["bbox"] for one in coco.loadAnns(coco.getAnnIds(iscrowd=True))] == [[50, 40, 30, 30]]
    else:
        assert (tmp_path / "yolo" / "labels" / "a.txt").read_text() == "1 0.200000 0.250000 0.200000 0.250000\n"


def test_a_file_of_version_3_with_boxes_opens_with_its_history(bare):
    key = hashlib.sha256((bare / "a.png").read_bytes()).hexdigest() + ":a.png"
    cat = '{"label": "cat", "corners": [1.0, 2.0, 30.0, 40.0], "by": "user", "mark": "kept"}'
    state = '"name": "a.png", "finished": true, "excluded": false, "was": ""'
    change = f'{{"key": "{key}", "gone": [{cat}], "result": {{{state}, "boxes": []}}}}'
    step = f'{{"text": "Drew", "time": 1, "subject": null, "images": {{}}, "rate": null, "frame": {change}}}'
    (bare / FILE_NAME).write_text(
        f'{{"version": 3, "false_reject_rate": null, "images": {{}}, "source": ".", "landmarks": [], '
        f'"frames": {{"{key}": {{{state}, "boxes": [{cat}]}}}}, '
        f'"history": {{"done": [{step}], "undone": [], "request": null}}}}'
    )
    assert (rows(bare), read(bare).confirmed) == ([("a.png", "cat", (1, 2, 30, 40))], [True])
    assert act(box_ledger_of(bare), "undo") == "Undone: Drew"
    assert rows(bare) == [("a.png", "", None)]
    (bare / FILE_NAME).write_text((bare / FILE_NAME).read_text().replace('"finished": true', '"finished": 1'))
    with pytest.raises(ModelFileError, match="is damaged"):
        read(bare)


def test_the_page_holds_a_sample_of_a_large_folder_with_every_image_that_has_a_decision(bare, monkeypatch):
    (bare / "e.png").write_text("no image")
    ledger = box_ledger_of(bare)
    assert "cannot be read" in ledger.notes[0] and len(ledger.frames.ids) == 4
    act(ledger, "finish", "c.png")
    monkeypatch.setattr(box_ledger, "MOST_UNANNOTATED", 0)
    monkeypatch.setattr(box_ledger, "MAX_FRAMES", 1)
    assert [frame.name for frame in box_ledger_of(bare).frames.listed] == ["c.png"]
    with pytest.raises(InputError, match="takes up to 1 images"):
        act(ledger, "finish", "a.png")


@pytest.mark.parametrize("place", ["{}", "ant/{}", "{}/a/b/{}"])
def test_the_commands_find_the_boxes_whatever_the_folders_look_like(bare, run, place):
    for file in sorted(bare.iterdir()):
        (moved := bare / place.replace("{}/", f"{file.stem}/").format(file.name)).parent.mkdir(
            parents=True, exist_ok=True
        )
        file.rename(moved)
    ledger = box_ledger_of(bare)
    act(ledger, "finish", ledger.frames.listed[0].name, added=[box("cat", 0, 0, 9, 9)])
    listed = [row for row in run("files", bare, "--format", "csv").out.splitlines() if ",example," in row]
    assert listed == [f"{ledger.frames.listed[0].path},example,cat,"]


def test_what_a_review_of_boxes_cannot_do_is_refused(run, annotated, patterns, review, tiny_encoder, tmp_path):
    review(patterns).act("exclude", "ant/0.png")
    (empty := tmp_path / "empty").mkdir()
    refused = {
        ("review", patterns, "--objects"): "holds a review of whole images",
        ("review", patterns, "--encoder", tiny_encoder, "--export", empty / "x", "--format", "yolo"): "is for boxes",
        ("review", empty, "--objects"): "holds no boxes",
        ("review", annotated, "--new", patterns): "takes no --new",
        ("review", annotated, "--crop"): "cannot use --crop",
        ("review", annotated, "--good", "cat"): "holds boxes",
        ("review", annotated, "--export", tmp_path / "x.csv"): "ends in .zip",
    }
    for command, cause in refused.items():
        assert cause in run(*command, "--port", 0, status=1).err
