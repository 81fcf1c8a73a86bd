"""Clips as queries and as examples."""

import json
import sys

import numpy as np
import pytest

import handful
from handful.features.samples import OpenSample, Sample
from handful.jobs import rows as job_rows
from handful.model.clips import answer_file
from handful.model.model_file import load_model
from handful.tasks.detection.events import count_records, with_most_objects
from tests import making
from tests.clips.filming import film, photo, scene, table, visit

pytest.importorskip("av")

ROUNDS = 15


def answer(model_file, clip):
    (found,) = handful.load(model_file).classify([clip])
    return found


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".avi", ".mkv", ".webm"])
def test_a_clip_is_named_by_the_moment_that_shows_something(model_file, tmp_path, suffix):
    found = answer(model_file, film(tmp_path / f"a{suffix}", visit("bee")))
    assert (found.label, found.moment, found.warning) == ("bee", 2.0, None)


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_phones_turn_is_applied(model_file, tmp_path, turn):
    clip = film(tmp_path / "a.mp4", visit("ant"), turn=turn)
    assert np.abs(np.asarray(Sample(clip, time=2.2).picture(), int) - np.asarray(scene("ant"))).mean() < 8
    assert answer(model_file, clip).label == "ant"


def test_a_varying_frame_rate_goes_by_timestamps(model_file, tmp_path):
    clip = film(tmp_path / "a.mp4", ["empty"] * 3 + ["ant"] + ["empty"] * 2, moments=[0, 0.02, 7.1, 7.15, 7.7, 30])
    found = answer(model_file, clip)
    assert (found.label, found.moment, found.warning) == ("ant", 7.15, None)


def test_only_frames_that_changed_are_encoded_and_each_sampled_one_has_a_row(run, model_file, tmp_path):
    clip = film(tmp_path / "a.mp4", visit("ant"), second=0)
    assert len(answer_file(load_model(model_file), clip, with_frames=True).row["frames"]) == 3
    rows = table(run("predict", model_file, clip, "--per", "frame", "--show", "time", "--format", "csv"))
    assert [float(row["moment"]) for row in rows] == [*np.arange(0, 5, 0.5), 4.9]
    assert [(row["moment"], row["time"]) for row in rows if row["label"] == "ant"] == [("2.0", "2024-05-01 12:00:02")]


def test_a_key_covers_the_time(tmp_path):
    clip = film(tmp_path / "a.mp4", ["ant"] * 10)
    keys = [
        OpenSample(Sample(source, time=time), None, None).key
        for source in (clip, clip.read_bytes())
        for time in (0, 0.5)
    ]
    assert keys[0] != keys[1]
    assert keys[:2] == keys[2:]


@pytest.mark.parametrize(("suffix", "options"), [(".avi", {}), (".mkv", {}), (".mp4", {"movflags": "faststart"})])
def test_a_cut_off_clip_gives_what_it_has_and_says_so(run, model_file, tmp_path, suffix, options):
    pictures = [scene("ant")] * 10 + [making.pattern(2, number) for number in range(90)]
    clip = film(tmp_path / f"a{suffix}", pictures, options=options)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    printed = run("predict", model_file, clip, "--format", "csv")
    (row,) = table(printed)
    assert row["label"] == "ant"
    assert "of 10.0 seconds" in row["warning"]
    assert "cut off" in printed.err


def test_bad_clips_are_rows_in_their_place_and_a_playlist_is_not_followed(run, model_file, tmp_path):
    real = film(tmp_path / "b.mp4", visit("ant"))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile b.mp4\n")
    (tmp_path / "c.mov").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{real}\n#EXT-X-ENDLIST\n")
    photo(tmp_path / "d.jpg", "bee")
    (tmp_path / "e.mp4").write_bytes(real.read_bytes()[:300])
    (tmp_path / "f.avi").touch()
    rows = table(run("predict", model_file, tmp_path, "--format", "csv"))
    assert [row["label"] or row["status"] for row in rows] == ["error", "ant", "error", "bee", "error", "error"]
    assert all("playlist" in rows[index]["error"] for index in (0, 2))
    assert "cut off" in rows[4]["error"]


def test_without_the_extra_a_clip_is_a_row_that_names_it(run, model_file, tmp_path, monkeypatch):
    film(tmp_path / "a.mp4", ["ant"]), photo(tmp_path / "b.jpg", "bee")
    monkeypatch.setitem(sys.modules, "av", None)
    clip, image = table(run("predict", model_file, tmp_path, "--format", "csv"))
    assert "extra 'video'" in clip["error"]
    assert image["label"] == "bee"


def test_a_clip_joins_the_photos_of_its_camera(run, model_file, tmp_path):
    photo(tmp_path / "1.jpg", "empty", 0, camera="Trail"), photo(tmp_path / "3.jpg", "empty", 66, camera="Trail")
    film(tmp_path / "2.mp4", visit("ant"), second=2)
    (event,) = table(run("predict", model_file, tmp_path, "--per", "event", "--format", "csv"))
    assert (event["label"], event["files"], event["moment"], event["camera"]) == ("ant", "3", "2.0", "Trail")
    entry = json.loads(run("predict", model_file, tmp_path, "--format", "timelapse").out)["images"][1]
    assert (entry["frame_rate"], entry["detections"][0]["frame_number"]) == (10, 20)
    assert 20 in entry["frames_processed"]


@pytest.mark.parametrize("per", ["file", "frame", "event"])
def test_a_resumed_job_gives_the_same_rows(run, model_file, tmp_path, monkeypatch, per):
    for number, name in enumerate(["ant", "bee", "ant"]):
        film(tmp_path / "card" / f"{number}.mp4", visit(name, 5, 5, 5), second=40 * number**2)
    call, whole = ["predict", model_file, tmp_path / "card", "--per", per, "-o"], job_rows.answer_rows

    def interrupted(*arguments):
        rows = whole(*arguments)
        yield from (next(rows), next(rows))
        raise KeyboardInterrupt

    run(*call, tmp_path / "whole.csv")
    with monkeypatch.context() as patch:
        patch.setattr(job_rows, "answer_rows", interrupted)
        run(*call, tmp_path / "resumed.csv", status=130)
    assert "Resuming" in run(*call, tmp_path / "resumed.csv", "--resume").err
    assert (tmp_path / "resumed.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_a_clips_frames_are_one_group_of_examples(run, tiny_encoder, tmp_path):
    root = making.write_patterns(tmp_path / "examples", {"ant": 0}, range(4))
    for take in range(3):
        film(root / "bee" / f"{take}.mp4", [making.pattern(1, 20 * take + number) for number in range(20)], rate=2)
    film(root / "ant" / "0.mov", ["bee"])  # as a phone stores beside a Live Photo
    model, report = tmp_path / "m.handful", tmp_path / "report.html"
    assert "0.mov" in run("fit", root, "--encoder", tiny_encoder, "-o", model, "--report", report).err
    examples = load_model(model).examples
    bees = examples[examples.labels == "bee"]
    assert (len(examples), len(set(bees.groups)), len(set(bees.hashes))) == (28, 3, 24)
    assert bees.names[0].startswith("bee/0.mp4#t=")

    test = film(tmp_path / "test" / "bee" / "new.mp4", ["bee"] * 3)
    rows = table(run("evaluate", model, tmp_path / "test", "--format", "csv"))
    assert next(float(row["value"]) for row in rows if row["measure"] == "accuracy") == 1
    run("add", model, test, "--label", "bee")
    assert len(load_model(model).examples) == 29


def test_the_server_answers_a_clip(model_file, tmp_path):
    pytest.importorskip("fastapi")
    from handful.web.service import ReadyModel, Service

    service = Service(ReadyModel(load_model(model_file)))
    (record,) = service.answer(
        service.current, ["picture"], "a.mp4", film(tmp_path / "a.mp4", visit("bee")).read_bytes()
    )
    assert (record["label"], record["moment"], record["path"]) == ("bee", 2.0, "a.mp4")
    assert record["picture"].startswith("data:image/jpeg")


def test_a_detectors_event_counts_the_most_of_each_class_in_one_frame():
    def frame(moment, *labels):
        objects = [{"label": label, "object_score": 0.5} for label in labels]
        return {"moment": moment, "objects": objects, "error": None}

    event = with_most_objects(with_most_objects(frame(0, "deer", "deer"), frame(1, "deer", "fox")), frame(2))
    assert [(one["label"], one["count"], one["moment"]) for one in count_records(event)] == [
        ("deer", 2, 0),
        ("fox", 1, 1),
    ]
    assert count_records(frame(0))[0]["count"] == 0


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_a_damaged_clip_is_answered_or_is_an_error_row(model_file, tmp_path, suffix):
    clip = film(tmp_path / f"a{suffix}", visit("ant", 3, 5, 3), second=0)
    content, random, damaged = np.frombuffer(clip.read_bytes(), np.uint8), np.random.default_rng(0), []
    for _ in range(ROUNDS):
        changed = content.copy()
        changed[random.integers(len(content), size=12)] = random.integers(256, size=12)
        damaged.append(changed.tobytes())
    events = handful.load(model_file).classify(damaged, per="event")
    assert sum(event.files for event in events) == ROUNDS
    assert any(event.label == "ant" for event in events)


def test_a_header_that_points_far_past_the_end_prints_no_traceback(model_file, tmp_path, capfd):
    content, files = film(tmp_path / "a.wmv", visit("ant", 1, 1, 1)).read_bytes(), []
    for at in range(30, 400, 37):
        files.append(tmp_path / f"{at}.wmv")
        files[-1].write_bytes(content[:at] + b"\x11" * 7 + content[at:])
    errors = {answer.error for answer in handful.load(model_file).classify(files)}
    assert (errors - {None}, capfd.readouterr().err) == (
        {"the clip is cut off or damaged, and no frame can be read"},
        "",
    )
