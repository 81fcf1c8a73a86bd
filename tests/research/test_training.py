import json
import shutil
import subprocess
import sys
import time
from importlib.machinery import ModuleSpec

import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.strategies.launchers.subprocess_script import _basic_subprocess_cmd
from safetensors.torch import load_file

from handful.errors import InputError, ModelFileError
from handful.research.benchmark.planning import RunFolder
from handful.research.episodes import Task
from handful.research.features import embed
from handful.research.hardware import default_precision
from handful.research.methods import METHODS
from handful.research.runs import build_method, load_run
from handful.research.training.recipe_files import load_recipe, parse_overrides
from handful.research.training.state import TrainingState
from handful.research.training.trainer import Trainer, start_fabric

TINY = {"validation": {"episodes": 2, "images_per_class": 7}, "task.way": 2, "task.queries": 1}
needs_gpus = lambda count: pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} CUDA GPU(s)")  # noqa: E731


def weights(run):
    return load_file(run / "weights.safetensors")


def fresh(recipe):
    torch.manual_seed(recipe.seed)
    return dict(build_method(recipe, 8).named_parameters())


def train_command(method, runs, settings, *options):
    sets = [part for setting in settings for part in ("--set", setting)]
    call = ["train", method, "--recipe", "smoke", "--data", "toy", "--runs", str(runs), *sets, *options]
    return [sys.executable, "-m", "handful", *call]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpus(2))])
def test_two_processes_give_the_single_process_gradient(toy, tmp_path, device):
    """After one step of plain SGD at rate 1, the change in the weights is the gradient."""
    settings = ["stages.steps=1", "stages.batches_per_step=2", "stages.optimizer=sgd", "stages.momentum=0"]
    settings += ["stages.learning_rate=1"]
    options = "--device", device, "--processes", "2", "--precision", "32-true"
    subprocess.run(train_command("protonet", tmp_path / "two", settings, *options), check=True, timeout=600)
    recipe = load_recipe("protonet", "smoke", parse_overrides(settings), data="toy")
    Trainer(tmp_path / "one", start_fabric(device, precision="32-true")).train(recipe)
    one, two = weights(tmp_path / "one" / "protonet"), weights(tmp_path / "two" / "protonet")
    for name, start in fresh(recipe).items():
        gradient = start.detach() - one[name]
        assert gradient.abs().max() > 1e-3
        assert (start.detach() - two[name] - gradient).norm() < 1e-2 * gradient.norm()


def test_a_killed_run_resumes_to_the_same_weights(toy, trainer, tmp_path):
    settings = ["stages.steps=24", "stages.validate_every=4", "stages.schedule=one_cycle", "task.way=2"]
    recipe, state = load_recipe("protonet", "smoke", parse_overrides(settings), data="toy"), "resume.safetensors"
    killed, notes = tmp_path / "killed" / "protonet", []
    with subprocess.Popen(train_command("protonet", killed.parent, settings, "--device", "cpu")) as process:
        while process.poll() is None and not (killed / state).exists():
            time.sleep(0.02)
        process.kill()
    assert 0 < TrainingState.load(killed / state).step < 24
    trainer(killed.parent, note=notes.append).train(recipe)
    trainer(tmp_path).train(recipe)
    assert notes[0].startswith("Resuming") and not (killed / state).exists()
    torch.testing.assert_close(weights(killed), weights(tmp_path / "protonet"), atol=0, rtol=0)
    curves = [(run / "curves.csv").read_text().splitlines() for run in (killed, tmp_path / "protonet")]
    assert curves[0] == curves[1] and len(curves[0]) == 13


@pytest.mark.parametrize("stop", [("meta", 1), ("meta", 2), ("weights", 3), ("weights", 4)])
def test_an_interruption_in_or_between_stages_changes_nothing(toy, trainer, tmp_path, stop):
    recipe = load_recipe("ideal-t", "smoke", TINY, data="toy")
    stages = [stage.model_copy(update={"validate_every": 1}) for stage in load_recipe("ideal-b", "smoke").stages]
    recipe = recipe.model_copy(update={"start": {}, "stages": tuple(stages)})

    def interrupt(task, done, total):
        if (task.split()[-1], done) == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer(tmp_path / "broken", progress=interrupt).train(recipe)
    for runs in ("broken", "whole"):
        trainer(tmp_path / runs).train(recipe)
    torch.testing.assert_close(*(weights(tmp_path / runs / "ideal-t") for runs in ("broken", "whole")), atol=0, rtol=0)


def test_the_best_weights_are_kept(toy, trainer, tmp_path, monkeypatch):
    scores, seen = iter([50, 70, 60]), []

    def validate(self, method, frozen):
        seen.append(method.encoder.blocks[0][0].weight.detach().clone())
        return {"accuracy": next(scores)}

    monkeypatch.setattr("handful.research.training.loop.Validator.__call__", validate)
    run = trainer(tmp_path).train(load_recipe("protonet", "smoke", TINY | {"stages.validate_every": 1}, data="toy"))
    assert [torch.equal(run.method.encoder.blocks[0][0].weight, each) for each in seen] == [False, True, False]


@pytest.fixture(scope="module")
def paper_runs(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


def in_order(names):
    """Each method after those that its paper recipe starts from."""
    for name in names:
        yield from in_order(source.partition(":")[0] for source in load_recipe(name, "paper").start.values())
        yield name


@pytest.mark.slow
@pytest.mark.parametrize("name", dict.fromkeys(in_order(METHODS.names())))
def test_each_paper_recipe_takes_real_steps(toy_folder, trainer, paper_runs, name):
    """With its own backbone, image size, optimiser and losses; only the batches are smaller."""
    for needed in dict.fromkeys(in_order([name])):
        published = load_recipe(needed, "paper")
        small = {"task.way": 2, "task.queries": 1} | ({} if "ideal" in needed else {"task.shot": 1})
        if published.stages:
            batch = 4 if published.stages[0].sampling == "images" else 1
            small |= {"stages.steps": 2, "stages.batch_size": batch, "stages.way": 2, "stages.queries": 1}
        recipe = load_recipe(needed, "paper", small, data=str(toy_folder / "train"))
        run = trainer(paper_runs).train(recipe)
    earlier = load_run(paper_runs / recipe.start["encoder"]).method.state_dict() if "encoder" in recipe.start else {}
    start, trained = fresh(recipe) | earlier, weights(paper_runs / name)
    assert all(tensor.isfinite().all() for tensor in trained.values())
    moved = {key for key, _ in run.method.named_parameters() if key in trained and not start[key].equal(trained[key])}
    backbone_learns = any(stage.rate_factors.get("encoder", 1) and not stage.cached for stage in recipe.stages)
    assert bool(moved) == bool(recipe.stages) and any(".blocks." in key for key in moved) == backbone_learns


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "backbone"), [("h100", "resnet12"), ("h100", "resnet18"), ("resnet12-64", None), ("resnet18-64", None)]
)
def test_every_step_of_the_resnets_recipes_runs_in_half_precision(toy, tmp_path, preset, backbone):
    """With its own optimisers and losses; the images and the batches are smaller."""
    trainer = Trainer(tmp_path, start_fabric("cpu", precision="bf16-mixed"), export=False)
    transforms = ("feat", "snatcher-t", "snatcher-l")
    others = ("snatcher-f", "protonet-pretrained", "peeler", "centroids", "handful", "ideal-b")
    for name in ("supervised", *transforms, *others):
        small = {"images.size": 16, "images.resize": 16, "task.way": 2, "task.queries": 1}
        small |= {"validation.episodes": 2, "validation.images_per_class": 6}
        small |= {"settings.images_per_class": 6} if name == "handful" else {}
        if load_recipe(name, preset).stages:
            stage = {"steps": 2, "batch_size": 2, "way": 2, "queries": 1, "unknown_way": 1, "images_per_class": 6}
            small |= {f"stages.{key}": value for key, value in stage.items()}
        run = trainer.train(load_recipe(name, preset, small, data="toy", backbone=backbone))
        assert all(tensor.isfinite().all() for tensor in run.method.state_dict().values())
    kernel = next(key for key, tensor in weights(tmp_path / "supervised").items() if tensor.ndim == 4)
    for name in transforms:
        assert not weights(tmp_path / name)[kernel].equal(weights(tmp_path / "supervised")[kernel])


def test_a_preset_that_extends_another_differs_only_by_its_own_changes():
    first, second = (load_recipe("snatcher-t", preset) for preset in ("resnet12-64", "resnet18-64"))
    assert second == first.model_copy(update={"name": "resnet18-64", "backbone": "resnet18"}) != first
    pre_training = load_recipe("supervised", "resnet18-64")
    assert (pre_training.images.size, [stage.steps for stage in pre_training.stages]) == (64, [700, 600])


def test_a_run_starts_from_one_of_another_preset_and_backbone(toy, trainer, smoke_runs, tmp_path):
    shutil.copytree(smoke_runs / "supervised", tmp_path / "smoke" / "supervised")
    changes = {"start.encoder": "supervised@smoke", "stages.rate_factors.encoder.blocks.0": 0, "images.size": 24}
    trainer(tmp_path).train(load_recipe("centroids", "smoke", changes, data="toy", backbone="conv4-covariance"))
    start, trained = weights(smoke_runs / "supervised"), weights(tmp_path / "centroids")
    kernels = [f"encoder.blocks.{block}.0.weight" for block in (0, 1)]
    assert [start[name].equal(trained[name]) for name in kernels] == [True, False]


def test_handful_resumes_with_its_optimiser_and_its_training_classes(toy, trainer, smoke_runs, tmp_path):
    def interrupt(what, done, total):
        if what.startswith("handful") and done == 3:
            raise KeyboardInterrupt

    shutil.copytree(smoke_runs / "centroids", tmp_path / "centroids")
    recipe = load_recipe("handful", "smoke", {"stages.validate_every": 3, "stages.keep": "last"}, data="toy")
    with pytest.raises(KeyboardInterrupt):
        trainer(tmp_path, progress=interrupt).train(recipe)
    assert TrainingState.load(tmp_path / "handful" / "resume.safetensors").step == 3
    trainer(tmp_path).train(recipe)
    resumed = {name: tensor.clone() for name, tensor in weights(tmp_path / "handful").items()}
    trainer(tmp_path).train(recipe, restart=True)
    torch.testing.assert_close(resumed, weights(tmp_path / "handful"), atol=0, rtol=0)


def test_the_plan_of_a_run_includes_those_of_another_preset(tmp_path):
    folder = RunFolder(tmp_path, "covariance", "cifar_fs", "conv4-covariance")
    recipes = folder.recipes_to_train("handful", Task())
    needed = {run.relative_to(tmp_path).as_posix(): recipe.backbone for run, recipe in recipes.items()}
    assert needed == {"handful": "conv4-covariance", "centroids": "conv4-covariance", "laptop/supervised": "conv4"}


@pytest.mark.parametrize("backbone", ["resnet12", "resnet18"])
def test_the_residual_networks_train(toy_folder, trainer, tmp_path, backbone):
    changes = {"stages.steps": 2, "stages.batch_size": 4}
    recipe = load_recipe("supervised", "smoke", changes, data=str(toy_folder / "train"), backbone=backbone)
    trained = dict(trainer(tmp_path).train(recipe).method.named_parameters())
    assert not any(torch.equal(trained[name], start) for name, start in fresh(recipe).items())


def test_a_frozen_pretrained_encoder_skips_pre_training_and_trains_on_cached_features(toy, trainer, tmp_path):
    changes = TINY | {"images.size": 28, "stages.images_per_class": 7}
    run = trainer(tmp_path).train(load_recipe("snatcher-t", "smoke", changes, data="toy", backbone="dinov2-small"))
    assert [folder.name for folder in tmp_path.iterdir()] == ["snatcher-t"]
    assert embed(run.method, toy.split("val").limited(1)).shape == (6, 384)
    assert run.method.transform.bias.abs().max() > 0
    assert not load_recipe("protonet", "smoke", changes, backbone="dinov2-small").stages


def test_a_frozen_encoders_features_are_scaled_unless_the_recipe_says_not_to(toy):
    def features(**changes):
        recipe = load_recipe("protonet", "smoke", {"images.size": 28} | changes, backbone="dinov2-small")
        return embed(build_method(recipe, 1), toy.split("val").limited(1))

    scaled, raw = features(), features(feature_rms=0)
    sizes = raw.square().mean(1, keepdim=True).sqrt()
    assert sizes.min() > 1
    torch.testing.assert_close(scaled, 0.5 * raw / sizes)


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_a_gpu_that_only_emulates_bfloat16_gets_float16(monkeypatch, native, precision):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    assert (default_precision("cuda"), default_precision("cpu")) == (precision, "32-true")


@pytest.mark.parametrize(
    ("program", "module"), [("bin/handful", "handful.__main__"), ("handful.exe", "handful.__main__"), ("own.py", "own")]
)
def test_further_processes_of_our_command_start_as_a_module(monkeypatch, program, module):
    spec, commands = ModuleSpec("own" if program == "own.py" else "__main__", None), []  # as in Windows' launcher
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", spec)
    monkeypatch.setattr(sys, "argv", [program, "train", "protonet"])
    monkeypatch.setattr(Fabric, "launch", lambda _: commands.append(_basic_subprocess_cmd()))
    start_fabric("cpu", processes=2)
    assert commands == [[sys.executable, "-m", module, "train", "protonet"]]
    assert sys.modules["__main__"].__spec__ is spec


@needs_gpus(1)
@pytest.mark.parametrize("precision", ["16-mixed", None])
@pytest.mark.parametrize("name", ["ideal-b", "snatcher-f"])
def test_mixed_precision_on_a_gpu(toy, tmp_path, command, name, precision):
    Trainer(tmp_path, start_fabric("cuda", precision=precision)).train(load_recipe(name, "smoke", data="toy"))
    on_cpu, on_gpu = (
        json.loads(command("bench", tmp_path / name, "--episodes", 50, "--device", device, "--format", "json")[1])
        for device in ("cpu", "cuda")
    )
    assert on_gpu[0]["value"] == pytest.approx(on_cpu[0]["value"], abs=1) and on_gpu[0]["value"] > 20


@pytest.mark.parametrize("name", ["ideal-b", "snatcher-f"])
def test_mixed_precision_on_the_cpu(toy, tmp_path, name):
    recipe = load_recipe(name, "smoke", TINY, data="toy")
    stages = load_recipe(name.replace("snatcher-f", "feat"), "smoke", {"stages.steps": 1}).stages
    recipe = recipe.model_copy(update={"start": {}, "stages": stages})
    run = Trainer(tmp_path, start_fabric("cpu", precision="bf16-mixed"), export=False).train(recipe)
    assert all(parameter.isfinite().all() and parameter.dtype == torch.float32 for parameter in run.method.parameters())


def test_frozen_parts_stay_as_they_were_and_training_only_parts_are_not_stored(smoke_runs):
    first, second = weights(smoke_runs / "ideal-b"), weights(smoke_runs / "ideal-t")
    assert all(torch.equal(tensor, second[name]) for name, tensor in first.items() if name.startswith("encoder."))
    assert {name.split(".")[0] for name in weights(smoke_runs / "conditional-simsiam")} == {"encoder"}


def test_a_run_is_never_silently_replaced_or_mixed_with_another_recipe(smoke_runs, tmp_path, command):
    shutil.copytree(smoke_runs / "supervised", tmp_path / "supervised")
    before = (tmp_path / "supervised" / "weights.safetensors").read_bytes()
    call = "train", "supervised", "--data", "toy", "--runs", tmp_path, "--device", "cpu", "--recipe", "smoke"
    assert "already trained" in command(*call)[2]
    assert "another recipe" in command(*call, "--set", "seed=1")[2]
    assert "another recipe" in command("train", "snatcher-t", *call[2:-2])[2]
    assert "batch_size" in command(*call, "--restart", "--set", "stages.batch_size=9999")[2]
    assert (tmp_path / "supervised" / "weights.safetensors").read_bytes() == before
    assert command(*call, "--restart", "--set", "seed=1")[:2] == (0, f"{tmp_path / 'supervised'}\n")
    assert load_run(tmp_path / "supervised").recipe.name == "smoke*"


def test_a_recipe_file_and_overrides_change_a_preset(tmp_path, command):
    file = tmp_path / "mine.toml"
    file.write_bytes('\ufeffextends = "smoke"\r\n[settings]\r\ntemperature = 0.2\r\n'.encode())
    changes = parse_overrides(["stages.weights.steps=9", "stages.rate_factors.encoder.meta = 0.5", "task.noise=paired"])
    recipe = load_recipe("ideal-b", file, changes)
    assert (recipe.name, recipe.settings, recipe.task.noise) == ("smoke*", {"temperature": 0.2}, "paired")
    assert [(stage.steps, stage.rate_factors) for stage in recipe.stages] == [
        (n, {"encoder.meta": 0.5}) for n in (2, 9)
    ]
    shown = json.loads(command("methods", "ideal-b", "--recipe", file, "--format", "json")[1])
    shown = {row["key"]: row["value"] for row in shown}
    assert (shown["settings.temperature"], shown["settings.intra_share"], shown["stages.meta.steps"]) == (
        "0.2",
        "0.9",
        "2",
    )
    assert all(name in command("methods")[1] for name in METHODS.names())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["protonet", "--set", "stages.stepz=3"], "stages.0.stepz: Extra inputs"),
        (["protonet", "--set", "settings.temperature=-1"], "temperature: Input should be greater than 0"),
        (["protonet", "--set", "steps"], "not KEY=VALUE"),
        (["protonet", "--set", "stages.rate_factors.head=0"], "which the method lacks"),
        (["protonet", "--set", "stages.cached=true"], "nothing to train"),
        (["protonet", "--set", "start.encoder=protonet"], "in a circle"),
        (["protonet", "--set", "start.encoder=supervised:classifier"], "do not fit"),
        (["protonet", "--set", "stages.sampling=images"], "trains on episodes"),
        (["protonet", "--recipe", "big"], "no recipe 'big'"),
        (["protonet", "--data", "cub"], "run handful data cub FOLDER"),
        (["protonet", "--backbone", "vgg"], "no backbone named"),
        (["protonet/fast"], "no variant 'fast'"),
        (["prototype"], "no method named"),
    ],
)
def test_a_wrong_recipe_gets_its_cause(toy, tmp_path, command, arguments, message):
    status, _, notes = command("train", "--recipe", "smoke", "--data", "toy", "--runs", tmp_path, *arguments)
    assert status == 1 and message in notes


def test_a_missing_damaged_or_newer_run_gets_its_cause(smoke_runs, tmp_path):
    run = shutil.copytree(smoke_runs / "ideal-b", tmp_path / "ideal-b")
    with pytest.raises(InputError, match="handful train ideal-b/no-intra-loss"):
        load_run(run / "no-intra-loss")
    with pytest.raises(ModelFileError, match="no finished run"):
        load_run(tmp_path / "ideal-t")
    (run / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelFileError, match="damaged"):
        load_run(run)
    (run / "run.json").write_text('{"format": 2}')
    with pytest.raises(ModelFileError, match="newer"):
        load_run(run)


def test_a_method_from_another_package_trains_and_is_scored(toy, tmp_path, monkeypatch, command):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text("[handful.methods]\nnearest = my_method:Nearest\n")
    (tmp_path / "my_method.toml").write_text("[smoke]\nstages = [{ steps = 1, queries = 1 }]\n")
    (tmp_path / "my_method.py").write_text(
        "from handful.research.methods import Method, Prediction\n"
        "class Nearest(Method):\n"
        "    title = 'Nearest'\n"
        "    def predict(self, support, queries):\n"
        "        return Prediction(-(queries[:, :, None, None] - support[:, None]).square().sum(-1).amin(-1))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert command("train", "nearest", "--recipe", "smoke", "--data", "toy", "--runs", tmp_path)[0] == 0
    row = json.loads(command("bench", tmp_path / "nearest", "--episodes", 5, "--format", "json")[1])[0]
    assert row["method"] == "Nearest" and row["value"] > 30
