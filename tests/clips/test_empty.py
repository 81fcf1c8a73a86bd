"""Empty frames at a stated miss rate."""

import numpy as np
import pytest
from PIL import Image

import handful
from handful.errors import InputError
from handful.tasks.screening import trials
from handful.tasks.screening.novelty import Memory, limit_for, varied_spots
from tests.clips.filming import table


def test_the_limit_is_the_lowest_of_nineteen_scores_at_five_percent():
    assert limit_for(range(1, 20), 0.05).value == 1
    assert limit_for(range(1, 20), 0.2).value == 4
    assert limit_for([3, 2, 5], 0.05).rate == 0.25


def test_the_limit_loses_the_asked_share_of_new_scores():
    draws = np.random.default_rng(0).normal(size=(2000, 40))
    lost = np.mean([new < limit_for(scores, 0.05).value for new, *scores in draws])
    assert 0.035 < lost < 0.065


def test_novelty_is_the_mean_distance_of_the_oddest_block_and_survives_storing():
    ground, fur = np.array([[100, 0], [0, 100]], np.int8)
    scene = np.tile(ground, (12, 16, 1))
    memory, visited = Memory([varied_spots(scene)], [7], width=2), scene.copy()
    visited[3, 4:6] = visited[4, 4] = fur
    assert memory.of_frame(scene) == pytest.approx(0, abs=1e-5)
    assert memory.of_frame(visited) == pytest.approx(0.75, abs=1e-5)
    assert memory.of_spots(np.frombuffer(varied_spots(visited), np.int8).reshape(-1, 4, 2)) == pytest.approx(
        0.75, abs=1e-5
    )
    assert memory.distances(scene, without=7).min() == 2


def test_a_trials_animal_covers_one_to_three_percent():
    distances = np.zeros((24, 32))
    distances[4:16, 8:20] = 0.8
    for seed in range(5):
        white, black = (Image.new("RGB", (640, 480), colour) for colour in ("white", "black"))
        share = np.asarray(trials.pasted(white, distances, black, np.random.default_rng(seed))).mean() / 255
        assert 0.009 < share < 0.032


def test_options_that_cannot_work_are_refused(run, patterns, tmp_path):
    fit = "fit", patterns, "-o", tmp_path / "model"
    assert "--empty" in run(*fit, "--miss-rate", "0.1", status=2).err
    assert "ant, bee" in run(*fit, "--empty", "nothing", status=1).err


def test_a_small_animal_in_a_real_frame_goes_to_a_person(run, image_set, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "TRIALS", 6)
    photos = sorted(next(image_set("camera_trap").rglob("SDZG_1")).glob("*.JPG"))
    examples = {"empty": (18, 21, 24, 30, 39), "animal": (13, 55, 58)}
    rows = [f"{photos[number]},{label}" for label, numbers in examples.items() for number in numbers]
    (tmp_path / "examples.csv").write_text("\n".join(["path,label", *rows]))
    model = tmp_path / "model.handful"
    assert "will be called empty" in run("fit", tmp_path / "examples.csv", "--empty", "empty", "-o", model).out

    Image.new("RGB", (640, 480)).save(tmp_path / "black.png")
    rows = table(run("predict", model, photos[3], photos[42], tmp_path / "black.png", "--format", "csv"))
    deer_at_the_edge, empty, black = rows
    assert deer_at_the_edge["label"] != "empty"
    assert (empty["status"], empty["label"]) == ("known", "empty")
    assert float(deer_at_the_edge["novelty"]) > float(empty["novelty"])
    assert black["status"] != "error"

    loaded = handful.load(model)
    assert [event.label == "empty" for event in loaded.classify([*photos[3:5], photos[42]], per="event")] == [
        False,
        True,
    ]
    with pytest.raises(InputError, match="export"):
        loaded.export(tmp_path / "model.onnx")
    loaded.remove(classes=["empty"])
    assert loaded.classify([photos[42]])[0].label != "empty"
