"""From a run folder to an ordinary model."""

import csv
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from handful import ImageClassifier, load
from handful.errors import ModelFileError
from handful.heads import HEADS, Examples
from handful.heads.ideal import intra_class_weights
from handful.heads.spaces import unit
from handful.research.benchmark import Benchmark, Condition
from handful.research.data import prepare_dataset
from handful.research.episodes import Task
from handful.research.runs import load_run

COMMITTED = ["ideal-b", "ideal-t", "snatcher-f", "snatcher-t", "snatcher-l"]
CIFAR_TEST = ["baby", "bed", "bicycle", "fox", "plain", "poppy", "rocket", "snail", "whale", "worm"]


def head_of(run, spaces):
    return HEADS.get("checkpoint")(spaces, {file.name: file.read_bytes() for file in (run / "head").iterdir()})


@pytest.fixture(scope="module")
def cifar_sample(real_data, tmp_path_factory):
    """30 images each of ten CIFAR-FS test classes."""
    root = tmp_path_factory.mktemp("cifar")
    for name in CIFAR_TEST:
        (root / name).mkdir()
        with Image.open(real_data / "cifar100" / f"{name}.webp") as sheet:
            for number in range(30):
                sheet.crop((32 * number, 0, 32 * number + 32, 32)).save(root / name / f"{number:03d}.png")
    return prepare_dataset("cifar_sample", root, size=32)


def compare_with_bench(folder, data, task, tmp_path, command):
    """Write the benchmark's first episode as folders, and run `handful fit` and `handful predict` on them."""
    (found,) = Benchmark([load_run(folder)], episodes=2).measure([Condition(task, data=data)])
    support, queries = found.episodes.support[0].tolist(), found.episodes.queries[0].tolist()
    files = {f"examples/{c}/{k}.png": number for c, numbers in enumerate(support) for k, number in enumerate(numbers)}
    for name, number in (files | {f"queries/{k:03d}.png": number for k, number in enumerate(queries)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(found.sampler.pixels(number)).save(tmp_path / name)
    assert command("fit", tmp_path / "examples", "--checkpoint", folder, "-o", tmp_path / "m.handful")[0] == 0
    rows = json.loads(command("predict", tmp_path / "m.handful", tmp_path / "queries", "--format", "json")[1])
    assert [int(row["closest"]) for row in rows] == found.answers.predicted[0].tolist()
    np.testing.assert_allclose([row["unknown_score"] for row in rows], found.answers.own_score[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", COMMITTED)
def test_a_committed_checkpoint_predicts_in_the_tool_as_in_the_benchmark(
    name, checkpoints, cifar_sample, tmp_path, command
):
    task = Task(noise="in_task", rate=0.2, unknown_way=5)
    compare_with_bench(checkpoints / name, cifar_sample.name, task, tmp_path, command)


@pytest.mark.parametrize("name", ["ideal-b", "snatcher-l"])
def test_so_does_a_fresh_run_with_any_number_of_classes(name, smoke_runs, tmp_path, command):
    compare_with_bench(smoke_runs / name, "toy", Task(way=7, queries=4, unknown_way=2), tmp_path, command)
    for file in (smoke_runs / name).rglob("*.onnx"):
        assert b".py" not in file.read_bytes()


def test_a_users_own_classes_train_a_checkpoint_that_fits_without_torch(toy_folder, tmp_path, command):
    call = "train", "snatcher-t", "--recipe", "smoke", "--data", toy_folder / "train", "--runs", tmp_path
    assert command(*call, "--set", "images.resize=40", "--set", "settings.distance=cosine")[0] == 0
    assert "name test images with --data" in command("bench", tmp_path / "snatcher-t")[2]
    script = "import sys; sys.modules['torch'] = None; from handful.cli import main; main()"
    call = "audit", toy_folder / "val", "--checkpoint", tmp_path / "snatcher-t", "--format", "csv"
    listed = subprocess.run([sys.executable, "-c", script, *call], capture_output=True, text=True, check=True).stdout
    assert len(list(csv.DictReader(listed.splitlines()))) == 6 * 28


@pytest.mark.parametrize("name", ["ideal-b", "snatcher-f"])
def test_classes_of_any_size_fit_and_the_saved_model_agrees(name, checkpoints, toy_folder, tmp_path):
    folders = sorted((toy_folder / "test").iterdir())
    files = [
        file for folder, size in zip(folders, (1, 2, 5, 23), strict=False) for file in sorted(folder.iterdir())[:size]
    ]
    queries = sorted(folders[3].iterdir())[-3:]
    for chosen in (files, files[-6:]):  # four classes, and one
        model = ImageClassifier(checkpoint=checkpoints / name).fit(chosen, [file.parent.name for file in chosen])
        model.save(tmp_path / "m.handful")
        for copy in (load(tmp_path / "m.handful"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_allclose(copy.unknown_score(queries), model.unknown_score(queries), rtol=1e-3, atol=1e-4)
            np.testing.assert_allclose(copy.predict_proba(queries), model.predict_proba(queries), atol=1e-4)


@pytest.mark.parametrize("size", [5, 12])
def test_ideals_own_weights_find_a_wrong_label_unless_it_is_confirmed(checkpoints, size):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(3), size)
    shown = np.r_[0, 2, labels[2:]]
    vectors = random.normal(size=(3, 512))[shown] + 0.8 * random.normal(size=(3 * size, 512))
    vectors = vectors.clip(min=0).astype(np.float32)  # cosines in the range of CIFAR's, which the network knows
    head, examples = head_of(checkpoints / "ideal-b", (256, 256)), Examples.plain(vectors, labels)
    fit = head.fit(examples)
    assert np.flatnonzero(fit.believed != labels).tolist() == [1] and fit.believed[1] == 2
    examples.confirmed[1] = True
    assert np.array_equal(head.fit(examples).believed, labels)


def test_ideals_weights_are_the_networks_averaged_over_subsets_or_else_the_ideal_heads(smoke_runs):
    method, trained = load_run(smoke_runs / "ideal-b").method, head_of(smoke_runs / "ideal-b", (256, 256))._method
    units = unit(np.random.default_rng(0).normal(size=(10, 256)) + 1)
    examples = Examples.plain(units, np.repeat([0, 1], [3, 7]))
    found, shares = trained._intra_class_weights(units, examples), [[] for _ in range(7)]
    for subset in trained._subsets(7):
        assert len(set(subset)) == 5
        vectors = torch.from_numpy(units[3 + subset]).float()
        for member, share in zip(subset, method.weight_network((vectors @ vectors.T)[None])[0].tolist(), strict=True):
            shares[member].append(share)
    means = np.array([np.mean(each) for each in shares])
    np.testing.assert_allclose(found, [*intra_class_weights(units, examples)[:3], *means / means.sum()], atol=1e-5)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("head.json", '{"format": 2}', "newer"), ("head.json", "{", "damaged"), ("network.onnx", "cut", "damaged")],
)
def test_a_damaged_or_newer_head_gets_its_cause(smoke_runs, tmp_path, file, content, message):
    shutil.copytree(smoke_runs / "snatcher-l" / "head", tmp_path / "head")
    (tmp_path / "head" / file).write_text(content)
    with pytest.raises(ModelFileError, match=message):
        head_of(tmp_path, (256,))
