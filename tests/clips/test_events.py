"""Times, cameras, carried columns and events, with photos alone."""

import csv
import json
import pickle
from datetime import datetime
from functools import partial, reduce
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import handful
from handful.errors import InputError
from handful.heads import HeldOut
from handful.heads.threshold import threshold_for
from handful.model.events import Taken, event_threshold, find_events, is_rejected, joined
from tests import making
from tests.clips.filming import photo, table


@pytest.fixture
def card(tmp_path, monkeypatch):
    """At north, an ant in one photo of eleven, an empty burst and an unknown visitor. At south, a bee meanwhile."""
    monkeypatch.chdir(tmp_path)
    north = tmp_path / "card" / "north" / "DCIM"
    for second in range(11):
        photo(north / f"10{second // 6}EK113" / f"a{second:02}.jpg", "ant" if second == 7 else "empty", second)
    for second, name in {200: "empty", 260: "empty", 321: "empty", 322: "moth"}.items():
        photo(north / "101EK113" / f"b{second}.jpg", name, second)
    photo(tmp_path / "card" / "south" / "c.jpg", "bee", 5, camera="Trail 2")
    return "card"


def test_show_adds_time_and_camera_at_the_end(run, model_file, card):
    plain = table(run("predict", model_file, card, "--format", "csv"))
    rows = table(run("predict", model_file, card, "--show", "time,Camera", "--format", "csv"))
    assert list(rows[0]) == [*plain[0], "time", "camera"]
    assert [(row["time"], row["camera"]) for row in (rows[1], rows[-1])] == [
        ("2024-05-01 12:00:01", "card/north"),
        ("2024-05-01 12:00:05", "Trail 2"),
    ]
    assert "probabilities, time, camera" in run("predict", model_file, card, "--show", "date", status=2).err


def test_python_keeps_two_cameras_of_one_folder_apart(model_file, tmp_path):
    files = [photo(tmp_path / f"{number}.jpg", "ant", number, camera) for number, camera in enumerate("ABA")]
    events = handful.load(model_file).classify(files, per="event")
    assert [(event.camera, event.files) for event in events] == [("A", 2), ("B", 1)]


def test_a_tables_columns_go_along_and_none_replaces_an_answer(run, model_file, card, tmp_path):
    (tmp_path / "list.csv").write_text(
        'site,path,label,note\n007,card/south/c.jpg,wasp,"a, b"\n8,card/gone.jpg,,\n9,card/south/c.jpg,bee,é\n'
    )
    run("predict", model_file, "list.csv", "-o", "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert [(row["label"], row["site"], row["given_label"], row["note"]) for row in rows] == [
        ("bee", "007", "wasp", "a, b"),
        ("", "8", "", ""),
        ("bee", "9", "bee", "é"),
    ]


def test_one_good_view_decides_an_event(run, model_file, card):
    printed = run("predict", model_file, card, "--per", "event", "--format", "csv")
    assert [(r["label"], r["files"], r["start"][-8:], r["end"][-8:], r["folder"]) for r in table(printed)] == [
        ("ant", "11", "12:00:00", "12:00:10", "card/north"),
        ("empty", "2", "12:03:20", "12:04:20", "card/north"),
        (table(printed)[2]["label"], "2", "12:05:21", "12:05:22", "card/north"),
        ("bee", "1", "12:00:05", "12:00:05", "card/south"),
    ]
    assert table(printed)[0]["path"].endswith("a07.jpg")
    assert "4 events" in printed.err
    joined = table(run("predict", model_file, card, "--per", "event", "--event-gap", "61", "--format", "csv"))
    assert [row["files"] for row in joined] == ["11", "4", "1"]


def test_python_gives_the_same_events(model_file, card):
    events = handful.load(model_file).classify(card, per="event")
    assert [(event.label, event.files) for event in events[:2]] == [("ant", 11), ("empty", 2)]
    assert len(events[0].paths) == 11
    assert pickle.loads(pickle.dumps(events)) == events
    with pytest.raises(InputError, match="'file', 'frame' or 'event'"):
        handful.load(model_file).classify(card, per="visit")


def test_an_event_names_a_second_class_and_a_file_that_cannot_be_read(run, model_file, tmp_path):
    photo(tmp_path / "c" / "1.jpg", "ant", 0), photo(tmp_path / "c" / "2.jpg", "bee", 1)
    cut = photo(tmp_path / "c" / "3.jpg", "bee", 2)
    cut.write_bytes(cut.read_bytes()[:-300])
    photo(tmp_path / "c" / "4.jpg", "bee")
    printed = run("predict", model_file, tmp_path / "c", "--per", "event", "--format", "csv")
    both, untimed = table(printed)
    assert {both["label"], both["also_seen"]} == {"ant", "bee"}
    assert both["warning"].startswith("3.jpg: ")
    assert untimed["start"] == ""
    assert "without a time" in printed.err


def test_a_table_may_give_the_cameras_and_the_times(run, model_file, tmp_path):
    for number in range(3):
        photo(tmp_path / f"{number}.jpg", "ant")
    rows = [
        "path,camera,time",
        "0.jpg,A,2020-01-01 08:00:00",
        "1.jpg,B,2020-01-01 08:00:01",
        "2.jpg,A,2020-01-01T08:00:30",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    events = table(run("predict", model_file, tmp_path / "t.csv", "--per", "event", "--format", "csv"))
    assert [(row["camera"], row["files"]) for row in events] == [("A", "2"), ("B", "1")]


def test_counting_sorting_and_evaluating_go_by_event(run, model_file, card, tmp_path):
    counts = table(
        run("predict", model_file, card, "--per", "event", "--counts", "--sort-into", "out", "--format", "csv")
    )
    assert sum(int(row["counted"]) for row in counts) == 4
    assert len(list((tmp_path / "out" / "ant").iterdir())) == 11

    photo(tmp_path / "test" / "empty" / "1.jpg", "empty", 0), photo(tmp_path / "test" / "ant" / "2.jpg", "empty", 1)
    photo(tmp_path / "test" / "ant" / "3.jpg", "ant", 2), photo(tmp_path / "test" / "empty" / "4.jpg", "empty", 500)
    accuracy = {}
    for per in ("file", "event"):
        rows = table(run("evaluate", model_file, "test", "--per", per, "--format", "csv"))
        accuracy[per] = next((float(row["value"]), row["total"]) for row in rows if row["measure"] == "accuracy")
    assert accuracy == {"file": (0.75, "4"), "event": (1, "2")}


def test_the_share_of_rejected_events_does_not_grow_with_their_length(model_file):
    model = handful.load(model_file)
    views = [making.pattern(0, 1000 + number) for number in range(120)]
    empties = [making.pattern(2, 2000 + number) for number in range(240)]

    def rejected(events):
        for number, pictures in enumerate(events):
            for picture in pictures:
                stamp = f"2024:05:01 {1 + number // 12:02}:{number % 12 * 5:02}:00"
                picture.getexif()[ExifTags.Base.DateTimeDigitized] = stamp
        answers = model.classify([picture for pictures in events for picture in pictures], per="event")
        assert len(answers) == len(events)
        return np.mean([answer.status == "unknown" for answer in answers])

    alone = rejected([[view] for view in views])
    assert rejected([[view, *empties[2 * n : 2 * n + 2]] for n, view in enumerate(views)]) <= alone <= 0.12
    assert rejected([empties[start : start + 40] for start in range(0, 240, 40)]) == 0


def test_the_threshold_for_events_is_the_quantile_of_each_groups_best_view():
    held_out = HeldOut(
        np.array([9.0, 1, 2, 8, 3]), np.array([0.5, 0.5, 0.5, 0.5, 1]), {"group": np.array([7, 7, 4, 4, 0])}
    )
    assert [event_threshold(held_out, rate, 99) for rate in (0.25, 0.5)] == [3, 2]
    assert event_threshold(HeldOut(held_out.scores, held_out.weights), 0.25, 99) == 99


@pytest.mark.parametrize("variation", [0.3, 1.0])
def test_simulated_events_are_rejected_at_the_asked_rate_and_longer_ones_no_more(variation):
    random, rejected = np.random.default_rng(0), {name: [] for name in ("one", "alike", "burst", "long", "as photos")}
    for _ in range(150):
        scores = random.normal(size=(200, 1)) + variation * random.normal(size=(200, 100))
        held_out = HeldOut(scores[:99, :4].ravel(), np.full(396, 0.25), {"group": np.arange(396) // 4})
        limits, new = (threshold_for(held_out, 0.1, 0).value, event_threshold(held_out, 0.1, 0)), scores[99:]
        for name, views in {"one": new[:, :1], "alike": new[:, [0] * 50], "burst": new[:, :4], "long": new}.items():
            rejected[name] += [is_rejected(*both, *limits) for both in zip(views.min(1), views.max(1), strict=True)]
        rejected["as photos"] += (new[:, :4].min(1) > limits[0]).tolist()
    share = {name: np.mean(outcomes) for name, outcomes in rejected.items()}
    assert 0.085 < share["one"] == share["alike"] < 0.105
    assert share["as photos"] < 0.06
    assert 0.08 < share["burst"] < 0.105
    assert share["long"] < share["burst"]


def test_a_stored_model_holds_several_views_to_the_threshold_of_its_bursts(tmp_path):
    random, labels = np.random.default_rng(0), np.repeat(["ant", "bee", "empty"], 60)
    vectors = random.normal(size=(3, 32)).repeat(60, 0) + 0.7 * random.normal(size=(180, 32))
    fitted = handful.EmbeddingClassifier(false_reject_rate=0.2).fit(vectors, labels, groups=np.arange(180) // 4)
    fitted.save(tmp_path / "model.handful")
    model = handful.load(tmp_path / "model.handful")._model
    of_images, of_events = model.rule.unknown_above, event_threshold(model.held_out, 0.2, np.inf)
    assert of_events < of_images

    def view(score, label="ant"):
        status, named = ("known", label) if score <= of_images else ("unknown", None)
        return {"status": status, "label": named, "closest": label, "confidence": 0.9, "unknown_score": score}

    def labels_of(*views):
        return {reduce(partial(joined, model), order)["label"] for order in permutations(views)}

    good, borderline, poor = of_events - 0.001, (of_events + of_images) / 2, of_images + 0.001
    assert labels_of(view(borderline), view(borderline), view(poor, "empty")) == {"ant"}
    assert labels_of(view(borderline), view(poor), view(good, "empty")) == {None}
    assert labels_of(view(borderline), view(poor), view(good)) == {"ant"}


@given(st.lists(st.tuples(st.sampled_from("ab"), st.none() | st.integers(0, 500)), max_size=30), st.integers(0, 90))
def test_events_part_the_files_exactly_at_the_long_pauses(stamps, gap):
    events = find_events([Taken(time, folder=folder) for folder, time in stamps], gap)
    assert sorted(index for event in events for index in event) == list(range(len(stamps)))
    expected = sum(time is None for _, time in stamps)
    for camera in "ab":
        times = sorted(time for folder, time in stamps if folder == camera and time is not None)
        expected += bool(times) + sum(later - earlier > gap for earlier, later in pairwise(times))
    assert len(events) == expected


def test_real_events_are_those_of_the_exif_times(run, model_file, image_set):
    root = image_set("camera_trap")
    events = table(run("predict", model_file, root, "--per", "event", "--format", "csv"))
    expected = []
    for folder in sorted({file.parent for file in root.rglob("*.JPG")}):
        stamps = (Image.open(file).getexif().get_ifd(ExifTags.IFD.Exif)[36867] for file in folder.glob("*.JPG"))
        times = sorted(datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S") for stamp in stamps)
        expected += [times[0], *(after for before, after in pairwise(times) if (after - before).total_seconds() > 60)]
    assert [row["start"] for row in events] == list(map(str, expected))
    assert sum(row["folder"].endswith("SDZG_1") for row in events) == 20


def test_camtrap_dp_has_a_blank_or_an_animal_for_each_event(run, model_file, card):
    call = "predict", model_file, card, "--format", "camtrap-dp"
    assert "--utc-offset" in run(*call, status=1).err
    rows = table(run(*call, "--utc-offset", "-05:00"))
    assert len(rows[0]) == 28
    assert len({row["observationID"] for row in rows}) == len(rows) == 4
    assert [(row["observationType"], row["scientificName"]) for row in rows[:2]] == [("animal", "ant"), ("blank", "")]
    assert (rows[0]["eventStart"], rows[0]["deploymentID"]) == ("2024-05-01T12:00:00-05:00", "card/north")


def test_camtrap_dp_refuses_a_file_without_a_time(run, model_file, tmp_path):
    call = "predict", model_file, photo(tmp_path / "a.jpg", "ant"), "--format", "camtrap-dp", "--utc-offset", "Z"
    assert "a.jpg" in run(*call, "-o", tmp_path / "o.csv", status=1).err
    assert not (tmp_path / "o.csv").exists()


def test_timelapse_gets_every_file_by_its_relative_name(run, model_file, card, tmp_path):
    (tmp_path / "card" / "broken.jpg").write_text("x")
    run("predict", model_file, card, "--format", "timelapse", "-o", "out.json")
    written = json.loads((tmp_path / "out.json").read_text())
    files = {entry["file"]: entry for entry in written["images"]}
    assert len(files) == 17
    assert files["broken.jpg"]["detections"] is None
    assert files["north/DCIM/100EK113/a00.jpg"]["detections"] == []
    (bee,) = files["south/c.jpg"]["detections"]
    assert written["classification_categories"][bee["classifications"][0][0]] == "bee"


@pytest.mark.parametrize(
    "flags",
    [
        ["--event-gap", "5"],
        ["--per", "event", "--watch"],
        ["--per", "frame", "--group-unknown"],
        ["--per", "event", "--format", "timelapse"],
    ],
)
def test_options_that_do_not_go_together_are_refused(run, model_file, card, flags):
    assert flags[0] in run("predict", model_file, card, *flags, status=2).err
