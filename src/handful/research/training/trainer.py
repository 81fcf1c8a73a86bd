"""Trains a recipe into a run folder, after the runs that it starts from."""

import ctypes
import importlib.util
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.strategies import DDPStrategy
from torch import Tensor, nn

from handful.errors import InputError
from handful.files import write_whole
from handful.progress import Progress, silent
from handful.research.backbones import BACKBONES
from handful.research.data import Dataset, Split, open_dataset
from handful.research.episodes import Episodes, EpisodeSampler
from handful.research.features import embed
from handful.research.hardware import choose_device, default_precision, describe_hardware
from handful.research.methods import Method
from handful.research.modules import device_of, onnx_graph
from handful.research.recipe import Recipe
from handful.research.runs import RECORD_FILE, WEIGHTS_FILE, Run, build_method, folder_name, load_run
from handful.research.training.loop import CURVES_FILE, STATE_FILE, Loop
from handful.research.training.recipe_files import load_recipe
from handful.research.training.state import TrainingState

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """For the whole process: reuse blocks of any size, and hold up to 2 GiB of free ones. Only with glibc.

    By default glibc hands large freed blocks back to the system, and every step then pays for their pages again: a
    quarter of the time of a Conv-4 episode on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_MMAP_MAX, 0)
        library.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


ENCODER_FILE, HEAD_FOLDER = "encoder.onnx", "head"

Initialise = Callable[[Method], None]


def start_fabric(device: str = "auto", processes: int = 1, machines: int = 1, precision: str | None = None) -> Fabric:
    """Launch `processes` on each machine: on GPUs, in mixed precision, if there are any, and else on the CPU."""
    device = choose_device(device, processes)
    precision = precision or default_precision(device)
    strategy: Any = DDPStrategy(find_unused_parameters=True) if processes * machines > 1 else "auto"
    try:
        fabric = Fabric(
            accelerator=device,
            devices=processes,
            num_nodes=machines,
            strategy=strategy,
            precision=precision,  # type: ignore[arg-type]
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    with _relaunching_as_module():
        fabric.launch()
    if device == "cpu":
        keep_freed_memory()
    return fabric


@contextmanager
def _relaunching_as_module() -> Iterator[None]:
    """Has Fabric start the other processes of the `handful` command as `python -m handful`.

    It starts whatever `__main__.__spec__` names, and within Windows' handful.exe that is nothing that Python can find.
    """
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    if Path(sys.argv[0]).name.removesuffix(".exe") == "handful":
        main.__spec__ = importlib.util.find_spec("handful.__main__")
    try:
        yield
    finally:
        main.__spec__ = spec


class Trainer:
    """Trains into `runs`, one folder a method. A finished run is kept, and an interrupted one resumed.

    Args:
        export: Whether IDEAL and SnaTCHer also write the ONNX files for `handful fit --checkpoint`.
        note: Receives sentences for the user.
    """

    def __init__(
        self,
        runs: Path,
        fabric: Fabric | None = None,
        *,
        export: bool = True,
        progress: Progress = silent,
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.runs, self.fabric, self.export = runs, fabric or start_fabric(), export
        self.progress: Progress = progress if self.fabric.is_global_zero else silent
        self.note: Callable[[str], None] = note if self.fabric.is_global_zero else lambda _: None

    def train(self, recipe: Recipe, *, restart: bool = False, initialise: Initialise | None = None) -> Run:
        """Train the recipe, or return its finished run.

        Args:
            restart: Discard what this method's folder holds. The runs that it starts from are kept.
            initialise: Gives the fresh method weights from elsewhere.
        """
        with self.fabric.rank_zero_first(local=True):
            dataset = open_dataset(recipe.data, recipe.images.frame, self.progress, self.note)
        return self._train(recipe.model_copy(update={"data": dataset.name}), dataset, restart, (), initialise)

    def _train(
        self,
        recipe: Recipe,
        dataset: Dataset,
        restart: bool,
        waiting: tuple[str, ...],
        initialise: Initialise | None = None,
    ) -> Run:
        folder = self.runs / folder_name(recipe.method)
        base = dataset.split("train")
        torch.manual_seed(recipe.seed)
        method = build_method(recipe, len(base.classes))
        if initialise:
            initialise(method)
        loop = Loop(self.fabric, method, recipe, dataset, folder)  # checks the recipe before anything is lost
        if restart and self.fabric.is_global_zero:
            _discard(folder)
        self.fabric.barrier()
        if (folder / RECORD_FILE).exists():
            run = load_run(folder)
            _require_same(folder, (run.recipe, run.data_fingerprint), (recipe, dataset.fingerprint))
            self.note(f"{folder} is already trained.")
            return run

        state = TrainingState({"recipe": recipe.model_dump(mode="json"), "data_fingerprint": dataset.fingerprint})
        if (folder / STATE_FILE).exists():
            state = TrainingState.load(folder / STATE_FILE)
            stored = Recipe.checked(state.identity["recipe"], f"The recipe in {folder}")
            _require_same(folder, (stored, state.identity["data_fingerprint"]), (recipe, dataset.fingerprint))
            self.note(f"Resuming {folder} after step {state.step:,} of {recipe.stages[state.stage].name}.")
        classes = set(base.classes) if BACKBONES.get(recipe.backbone).trainable or recipe.stages else set()
        for part, source in recipe.start.items():
            name, _, their_part = source.partition(":")
            earlier = self._earlier_run(name, recipe, dataset, (*waiting, recipe.method))
            _take_over(method, part, _submodule(earlier.method, their_part or "encoder"), source)
            classes.update(earlier.training_classes)
        if not state.weights:
            with torch.no_grad():
                method.to(self.fabric.device).begin(lambda count: _training_features(method, base.limited(count)))
        loop.run(state, self.progress)

        if self.fabric.is_global_zero:
            with torch.no_grad():
                method.eval().finish(lambda count: _training_episodes(method, recipe, dataset, count))
            self._export(method.cpu(), recipe, folder)
            hardware = describe_hardware(self.fabric.device, self.fabric.world_size)
            origin = dataset.fingerprint, state.cpu_seconds, hardware
            Run(method.title, method, recipe, tuple(sorted(classes)), *origin).save(folder)
            (folder / STATE_FILE).unlink(missing_ok=True)
        self.fabric.barrier()
        return load_run(folder)

    def _earlier_run(self, name: str, recipe: Recipe, dataset: Dataset, waiting: tuple[str, ...]) -> Run:
        """The run of that method on the same data, backbone and images: as it was trained, or else by its preset."""
        if name in waiting:
            raise InputError(f"The recipes start from one another in a circle: {' → '.join((*waiting, name))}.")
        if "@" in name:
            return self._run_of_another_preset(name, dataset, tuple(each for each in waiting if "@" in each))
        folder, preset = self.runs / folder_name(name), recipe.name.rstrip("*")
        if (folder / RECORD_FILE).exists():
            run = load_run(folder)
            found, needed = (
                (other.name.rstrip("*"), other.backbone, other.images.size) for other in (run.recipe, recipe)
            )
            _require_same(folder, (found, run.data_fingerprint), (needed, dataset.fingerprint))
            return run
        self.note(f"{recipe.method} starts from {name}, which is trained first.")
        images = {"images": recipe.images.model_dump()}
        wanted = load_recipe(name, preset, data=recipe.data, backbone=recipe.backbone)
        inherited: dict[str, Any] = {} if wanted.images == recipe.images else images
        inherited |= {} if wanted.seed == recipe.seed else {"seed": recipe.seed}
        inherited |= {} if wanted.task == recipe.task else {"task": recipe.task.model_dump()}
        if any(stage.batches_per_step % self.fabric.world_size for stage in wanted.stages):
            inherited["stages.batches_per_step"] = self.fabric.world_size
        wanted = load_recipe(name, preset, inherited, data=recipe.data, backbone=recipe.backbone)
        return self._train(wanted, dataset, False, waiting)

    def _run_of_another_preset(self, source: str, dataset: Dataset, waiting: tuple[str, ...]) -> Run:
        """`METHOD@PRESET` lies, with whatever it starts from, in a subfolder of the preset's name."""
        name, _, preset = source.partition("@")
        other = Trainer(self.runs / preset, self.fabric, export=False, progress=self.progress, note=self.note)
        return other._train(load_recipe(name, preset, data=dataset.name), dataset, False, (*waiting, source))

    def _export(self, method: Method, recipe: Recipe, folder: Path) -> None:
        files = method.head_files() if self.export and BACKBONES.get(recipe.backbone).trainable else {}
        for name, content in files.items():
            write_whole(folder / HEAD_FOLDER / name, content)
        if files:
            write_whole(folder / ENCODER_FILE, encoder_graph(method))


class _FromPixels(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.encoder, self.images = method.encoder, method.context.images

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        features = self.encoder(self.images.evaluation_view(pixels))
        return (features,) if features.ndim == 2 else features.unbind(1)


def encoder_graph(method: Method) -> bytes:
    """From uint8 (batch, side, side, 3) to one (batch, width) output a space."""
    side = method.context.images.frame
    return onnx_graph(_FromPixels(method), torch.zeros(3, side, side, 3, dtype=torch.uint8), free_axes=1)


def _require_same(folder: Path, found: tuple[Any, str], wanted: tuple[Any, str]) -> None:
    if found != wanted:
        what = "another recipe" if found[1] == wanted[1] else "other data"
        raise InputError(
            f"{folder} holds a run with {what}: choose another folder with --runs, "
            "or replace that run by training it with --restart."
        )


def _submodule(method: Method, name: str) -> nn.Module:
    try:
        return method.get_submodule(name)
    except AttributeError:
        raise InputError(f"The recipe's start names {name!r}, which is no part of {method.title}.") from None


def _take_over(method: Method, part: str, theirs: nn.Module, source: str) -> None:
    """Copy the weights that `part` has, which may be only some blocks of the source's backbone."""
    ours, weights = _submodule(method, part), theirs.state_dict()
    if any(name not in weights or weights[name].shape != tensor.shape for name, tensor in ours.state_dict().items()):
        raise InputError(f"The recipe starts {part!r} from {source!r}, whose weights do not fit it.")
    ours.load_state_dict(weights, strict=False)


def _training_features(method: Method, base: Split) -> tuple[Tensor, Tensor]:
    return embed(method, base), torch.from_numpy(base.labels)


def _training_episodes(method: Method, recipe: Recipe, dataset: Dataset, count: int) -> Episodes:
    base = dataset.split("train")
    episodes = EpisodeSampler(recipe.tasks(), base, seed=recipe.seed).sample(range(count))
    return episodes.map(embed(method, base).__getitem__).to(device_of(method))


def _discard(folder: Path) -> None:
    """Only what training writes, and the record first, so that a half-emptied folder is no finished run."""
    for name in (RECORD_FILE, STATE_FILE, WEIGHTS_FILE, CURVES_FILE, ENCODER_FILE):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / HEAD_FOLDER, ignore_errors=True)
