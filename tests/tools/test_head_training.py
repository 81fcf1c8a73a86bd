"""Training the default head: its tasks, its optimiser and its command."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load_file
from typer.testing import CliRunner

from handful.heads.calibrated.audit import audit
from handful.heads.calibrated.head import shipped_weights
from handful.heads.calibrated.layers import Layers
from handful.research.data.catalogue import CLASS_LISTS
from handful.research.head_learning import TrainableLayers
from tests.making import clusters, write_patterns
from tools.head_training import losses, training
from tools.head_training.__main__ import app
from tools.head_training.ablation import VARIANTS, replacement_score
from tools.head_training.embedding import Job, classes_by_role, embed_sets
from tools.head_training.sources import Source, read_spaces, synthetic
from tools.head_training.tasks import KNOWN_QUERIES, draw_sizes, draw_task

SOURCES = [Source("clusters", synthetic(np.random.default_rng(0), 130, 30, 16))]


def test_tasks_span_the_stated_sizes():
    generator = np.random.default_rng(0)
    drawn = [draw_sizes(generator) for _ in range(3000)]
    assert min(map(len, drawn)) == 1 and 90 < max(map(len, drawn)) <= 100
    assert np.concatenate(drawn).min() == 1 and np.concatenate(drawn).max() == 100


@given(seed=st.integers(0, 10_000))
def test_a_tasks_vectors_show_what_its_truth_says(seed):
    generator = np.random.default_rng(seed)
    one_axis_each = Source("axes", np.eye(60, dtype=np.float32)[:, None].repeat(40, 1))
    task = draw_task(generator, [one_axis_each], generator.integers(1, 8, 4), distort=False)
    shown, axes = np.r_[task.truth, task.answers], np.r_[task.examples, task.queries].argmax(1)
    for axis in np.unique(axes[shown < 4]):
        assert len(set(shown[(axes == axis) & (shown < 4)])) == 1
    assert (task.answers[:KNOWN_QUERIES] < 4).all() and (task.answers[KNOWN_QUERIES:] == 4).all()
    assert (task.given[task.confirmed, task.truth[task.confirmed]] == 1).all()
    np.testing.assert_allclose(task.given.sum(1), 1)


def test_no_test_class_trains_or_validates():
    roles = classes_by_role("cifar100", [])
    assert [len(roles["train"]), len(roles["validate"])] == [64, 16]
    assert not set(CLASS_LISTS["cifar_fs"]["test"]) & {*roles["train"], *roles["validate"]}


def test_torch_runs_the_same_network_as_numpy():
    vectors, labels = clusters([4, 5], noise=2)
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    inputs = [x[None].astype(float) for x in (vectors @ vectors.T, np.eye(2)[labels], np.zeros((9, 1)))]
    layers = TrainableLayers({name: torch.tensor(weight) for name, weight in shipped_weights().items()})
    with_torch = audit(layers, *map(torch.from_numpy, inputs))[-1].detach()
    np.testing.assert_allclose(with_torch, audit(Layers(shipped_weights()), *inputs)[-1], atol=1e-8)


def test_the_replacement_score_equals_replacing_and_transforming():
    centroids, queries = torch.randn(2, 6, 4, generator=torch.Generator().manual_seed(0))

    def transform(points):
        centred = points - points.mean(1, keepdim=True)
        return centred / centred.norm()

    replaced = centroids.clone()
    replaced[:, 2] = queries[:, 1]
    expected = (transform(replaced) - transform(centroids)).square().sum().item()
    assert replacement_score(centroids, queries.T, torch.zeros(4, 1))[1, 2] == pytest.approx(expected, abs=1e-5)


def regression(layers, generator):
    inputs = torch.from_numpy(generator.standard_normal((32, 4)).cumsum(1)).float()  # correlated
    return (layers.linear("fit", inputs, 2) - 0.2 * inputs[:, :2]).square().mean()[None]


def test_the_optimiser_converges_and_a_stopped_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "PEAK_RATE", 0.03)
    monkeypatch.setattr(training, "CHECKPOINT_EVERY", 70)
    whole = training.optimise(regression, 200, tmp_path / "whole.safetensors")
    np.testing.assert_allclose(whole["fit.weight"], 0.2 * np.eye(4, 2), atol=0.02)
    calls = iter(range(200))
    with pytest.raises(StopIteration):
        training.optimise(lambda *x: regression(*x) + 0 * next(calls), 200, tmp_path / "parts.safetensors")
    resumed = training.optimise(regression, 200, tmp_path / "parts.safetensors")
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_embedding_keeps_the_roles_apart(tmp_path):
    write_patterns(tmp_path / "images" / "grocery", {"a": 0, "b": 1, "c": 2}, range(4))
    embed_sets(tmp_path / "images", tmp_path, [Job("grocery", "pixels", 4, 3)])
    (train,), (validate,) = (read_spaces(tmp_path / role / "grocery-pixels.npz") for role in ("train", "validate"))
    assert (train.shape, validate.shape) == ((2, 3, 48), (1, 3, 48))
    pixels = Image.open(tmp_path / "images/grocery/b/0.png").resize((4, 4), Image.Resampling.BICUBIC)
    expected = np.ravel(pixels) / 255 - 0.5
    np.testing.assert_allclose(validate[0, 0], expected / np.linalg.norm(expected), atol=1e-3)


def test_the_command_writes_weights_of_the_shipped_shapes_and_ablates_them(tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "PAIRS", 500)
    vectors = SOURCES[0].vectors
    for role in ("train", "validate"):
        (tmp_path / role).mkdir()
        np.savez(tmp_path / role / "grocery-a.npz", X=vectors.reshape(-1, 16), y=np.arange(3900) // 30, spaces=[10, 6])
    assert CliRunner().invoke(app, ["train", str(tmp_path), "--steps", "2"], catch_exceptions=False).exit_code == 0
    shapes = {name: weight.shape for name, weight in load_file(tmp_path / "weights.safetensors").items()}
    assert shapes == {name: weight.shape for name, weight in shipped_weights().items()}
    table = CliRunner().invoke(app, ["ablation", str(tmp_path), "--steps", "4"], catch_exceptions=False).stdout
    assert [line.split(",")[0] for line in table.splitlines()] == ["variant", *VARIANTS]
