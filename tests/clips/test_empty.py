"""Empty frames at a stated miss rate."""

from dataclasses import replace
from functools import partial, reduce
from itertools import permutations

import numpy as np
import pytest
from PIL import Image

import handful
from handful.errors import InputError
from handful.model.clips import answer_files
from handful.model.events import joined
from handful.tasks.screening import trials
from handful.tasks.screening.motion import joined_scenes, scene_of
from handful.tasks.screening.novelty import (
    SAMPLE_SPOTS,
    Memory,
    even_sample,
    in_spots,
    novelties_of,
    spots_in,
    varied_spots,
)
from handful.tasks.screening.rule import limit_for
from tests.clips.filming import film, table
from tests.release import format_3


def test_the_limit_is_the_lowest_of_nineteen_scores_at_five_percent():
    assert limit_for(range(1, 20), 0.05).value == 1
    assert limit_for(range(1, 20), 0.2).value == 4
    assert limit_for([3, 2, 5], 0.05).rate == 0.25


def test_the_limit_loses_the_asked_share_of_new_scores():
    draws = np.random.default_rng(0).normal(size=(2000, 40))
    lost = np.mean([new < limit_for(scores, 0.05).value for new, *scores in draws])
    assert 0.035 < lost < 0.065


GROUND, FUR = np.array([[100, 0], [0, 100]], np.int8)


def test_novelty_is_the_mean_distance_of_the_oddest_block_and_survives_storing():
    scene = np.tile(GROUND, (12, 16, 1))
    memory, visited = Memory.of([varied_spots(scene)], [7], width=2), scene.copy()
    visited[3:5, 4:7] = FUR
    whole, kept = memory.distances(visited), memory.distances(spots_in(varied_spots(visited), 2))
    assert novelties_of(even_sample(whole), in_spots(whole)) == pytest.approx((6 / 9, 6 / 9), abs=1e-5)
    assert novelties_of(kept[:SAMPLE_SPOTS], kept[SAMPLE_SPOTS:]) == pytest.approx((6 / 9, 6 / 9), abs=1e-5)
    assert memory.distances(scene, without=7).min() == 2


def test_a_frame_that_is_all_animal_is_not_taken_for_a_new_scene():
    assert novelties_of(np.full((4, 9), 0.2), np.full((9, 9), 0.5)) == pytest.approx((0.45, 0.3))
    assert novelties_of(np.full((4, 9), 1.2), np.full((9, 9), 1.2)) == pytest.approx((0.9, 0.9))


def test_of_two_equally_new_patches_the_one_like_the_animals_is_odder():
    ground, fur, post = 100 * np.eye(3, dtype=np.int8)
    memory, patches = Memory(np.tile(ground, (9, 1))), np.array([ground, fur, post])
    oddness = memory.oddness(patches, memory.discriminants(fur / 100), memory.distances(patches))
    assert oddness == pytest.approx([0, 1 + 0.5, 1 + 0.25], abs=1e-4)


def test_a_scene_changes_by_what_comes_or_goes_and_not_by_light_or_a_post():
    first = np.zeros((6, 8))
    first[:2, :2] = 0.75
    later = first + 0.25
    scene, change = joined_scenes(scene_of(first), scene_of(later))
    assert change == 0
    later[4:, 6:] += 0.5
    scene, change = joined_scenes(scene, scene_of(later))
    assert (change, joined_scenes(scene, scene_of(first))[1]) == (0.5, 0.5)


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


@pytest.fixture(scope="module")
def stored():
    return handful.load(format_3.FOLDER / "screening.handful")._model


def test_a_loaded_model_takes_its_memory_and_limits_from_its_file(stored):
    """Without its examples' patches, nothing could be worked out again."""
    (features,) = stored.featurizer.features_of_all([format_3.QUERIES[0]])
    bare = replace(stored, table=replace(stored.table, studies=None, patches=None))
    assert bare.predict(features) == stored.predict(features)
    assert stored.with_rate(0.3).rule.empty_below == stored.rule.empty_below > 0


def test_frames_that_may_be_empty_are_so_together_only_if_nothing_moves(stored):
    (features,) = stored.featurizer.features_of_all([format_3.QUERIES[0]])
    novelty, empty = stored.predict(features).novelty, stored.options.empty

    def frame(empty_below, still_below):
        model = replace(stored, rule=replace(stored.rule, empty_below=empty_below, still_below=still_below))
        return model.row(model.predict(features)) | {"closest": empty}

    def labels_of(*frames):
        return {reduce(partial(joined, stored), order)["label"] for order in permutations(frames)}

    sure, doubtful, odd = frame(novelty + 0.01, -9), frame(-9, 9), frame(-9, -9) | {"status": "unknown", "label": None}
    moved = np.zeros(features.tokens.shape[:2])
    moved[:2, :2] = 1.5
    moving, wide = sure | {"scene": scene_of(moved)}, sure | {"scene": scene_of(np.zeros((4, 9)))}
    assert (sure["label"], doubtful["label"]) == (empty, None)
    assert labels_of(doubtful, doubtful, sure) == labels_of(sure, wide) == {empty}
    assert labels_of(sure, sure, moving) == labels_of(doubtful, doubtful, odd) == labels_of(doubtful, wide) == {None}


def test_a_clip_that_never_changes_is_a_burst_in_which_nothing_moves(stored, tmp_path):
    pytest.importorskip("av")
    model = replace(stored, rule=replace(stored.rule, empty_below=-9, still_below=9))
    clips = [film(tmp_path / f"{frames}.mp4", ["ant"] * frames) for frames in (1, 20)]
    assert [answer.prediction.label for answer in answer_files(model, clips)] == [None, stored.options.empty]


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
