"""Works out, before anything is trained, which runs a suite needs, which its folder has, and which data it lacks."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.progress import Progress
from handful.research.backbones import BACKBONES
from handful.research.benchmark.measuring import Sources, is_named, require_home
from handful.research.benchmark.suites import Condition, Setup, Suite
from handful.research.data.preparing import why_absent
from handful.research.episodes import Task
from handful.research.recipe import Recipe
from handful.research.runs import RECORD_FILE, default_runs, find_method, folder_name, is_method, stored_recipe
from handful.research.training.recipe_files import PRESETS, load_recipe

FROZEN_SIZE = 112

Train = Callable[[Path, Recipe], object]
"""Trains a recipe into a folder of runs."""


def is_path(name: str) -> bool:
    """Whether `RUN` or `RUN/VARIANT` is a run's own folder, and not a name to look up among the runs."""
    path = Path(name)
    return path.is_absolute() or any((each / RECORD_FILE).is_file() for each in (path, path.parent))


@dataclass(frozen=True)
class RunFolder:
    """A method whose published protocol trains a model for each noise or shot keeps those in subfolders.

    Attributes:
        recipe: A preset or a TOML file.
        frozen_size: The images' side, if the backbone is frozen and the recipe a preset.
        per_shot: Whether every shot has its own model.
        trained_variants: Variants that get a run of their own in any case.
        repeat: Added to the seed of every run but the pre-training, which the repeats share.
    """

    path: Path
    recipe: str
    data: str
    backbone: str
    frozen_size: int = FROZEN_SIZE
    per_shot: bool = False
    trained_variants: tuple[str, ...] = ()
    repeat: int = 0

    @property
    def frozen(self) -> bool:
        return not BACKBONES.get(self.backbone).trainable

    def location(self, name: str, task: Task) -> Path:
        """What `load_run` takes, for the run that is tested on this task."""
        method = self._method(name)
        return Path(name) if is_path(name) else self._folder(method, task) / name if method else self.path / name

    def missing(self, name: str, task: Task) -> Path | None:
        """The run that must first be trained, if there is one."""
        method = self._method(name)
        run = self._folder(method, task) / folder_name(method) if method else None
        return None if run is None or (run / RECORD_FILE).is_file() else run

    def recipe_for(self, name: str, task: Task) -> Recipe | None:
        """What the run would be trained by today; nothing for a run that does not go by a method's name."""
        method = self._method(name)
        return self._recipe(method, task) if method else None

    def recipes_to_train(self, name: str, task: Task) -> dict[Path, Recipe]:
        """The missing runs that `name` needs, with the missing ones that they start from."""
        run, recipe = self.missing(name, task), self.recipe_for(name, task)
        if run is None or recipe is None:
            return {}
        preset, found = replace(self, recipe=recipe.name.rstrip("*")), {run: recipe}
        for source in {source.partition(":")[0] for source in recipe.start.values()} - {recipe.method}:
            method, _, other = source.partition("@")
            found |= (self._of_preset(method, other) if other else preset).recipes_to_train(method, task)
        return found

    def train(self, name: str, task: Task, train: Train) -> None:
        """Runs that do not depend on the task are trained once, and copied to the subfolders that start from them."""
        method = self._method(name)
        if not (method and self.missing(name, task)):
            return
        folder, recipe = self._folder(method, task), self._recipe(method, task)
        sources = [] if folder == self.path else [source.partition(":")[0] for source in recipe.start.values()]
        preset = replace(self, recipe=recipe.name.rstrip("*"))
        for source in (source for source in sources if "@" not in source):  # the trainer sees to the others
            preset.train(source, task, train)
            trained, copy = (each / folder_name(source) for each in (preset._folder(source, task), folder))
            if not (copy / RECORD_FILE).is_file():  # the record goes last, as when a run is saved
                shutil.copytree(trained, copy, ignore=shutil.ignore_patterns(RECORD_FILE), dirs_exist_ok=True)
                shutil.copy(trained / RECORD_FILE, copy / "record.partial")
                (copy / "record.partial").replace(copy / RECORD_FILE)
        train(folder, recipe)

    def _of_preset(self, method: str, preset: str) -> RunFolder:
        """Where a run that starts from `METHOD@PRESET` looks for it."""
        return RunFolder(self.path / preset, preset, self.data, load_recipe(method, preset).backbone)

    def _method(self, name: str) -> str | None:
        """The method, or trained variant, whose run `name` needs."""
        base = name.partition("/")[0]
        if is_path(name) or (not is_method(base) and (self.path / base / RECORD_FILE).is_file()):
            return None
        trained_so = name in self.trained_variants or (self.path / folder_name(name) / RECORD_FILE).is_file()
        return name if trained_so or find_method(name)[1].needs_training else base

    def _load(self, method: str, changes: dict[str, Any]) -> Recipe:
        if self.frozen and self.recipe in PRESETS:
            changes = changes | {"images.size": self.frozen_size, "images.resize": self.frozen_size}
        return load_recipe(method, self.recipe, changes, data=self.data, backbone=self.backbone)

    def _recipe(self, method: str, task: Task) -> Recipe:
        """Following the published protocol, or another seed, is no change of recipe: the name gets no star for it."""
        changes = {key if key == "seed" else f"task.{key}": value for key, value in self._changes(method, task).items()}
        return self._load(method, changes).model_copy(update={"name": self._load(method, {}).name})

    def _changes(self, method: str, task: Task) -> dict[str, Any]:
        """How the training task and the seed must differ from the recipe's."""
        serves_every_task = self.recipe in PRESETS and self.recipe != "paper"
        if serves_every_task and not self.repeat:
            return {}
        recipe = self._load(method, {})
        if recipe.stages and all(stage.sampling == "images" for stage in recipe.stages):
            return {}
        changes = {} if serves_every_task else self._task_changes(recipe, task)
        return changes | ({"seed": recipe.seed + self.repeat} if self.repeat else {})

    def _task_changes(self, recipe: Recipe, task: Task) -> dict[str, Any]:
        """Out-of-domain noise is met by the out-of-task model."""
        changes: dict[str, Any] = {"shot": task.shot} if self.per_shot and task.shot != recipe.task.shot else {}
        noise = task.noise.replace("out_of_domain", "out_of_task"), task.rate
        if recipe.noise is None and recipe.task.rate and noise != (recipe.task.noise, recipe.task.rate):
            changes |= {"noise": noise[0], "rate": noise[1]}
        return changes

    def _folder(self, method: str, task: Task) -> Path:
        return self.path / ",".join(f"{key}={value}" for key, value in self._changes(method, task).items())


@dataclass(frozen=True)
class Request:
    """What the user chose. `recipe`, `data` and `backbone` default to those of the runs that are already in `runs`.

    Attributes:
        methods: In place of the suite's own.
        added: Beside them.
        data: What missing runs are trained on.
        stand_ins: A data set that a condition names to the one to draw from instead.
        seeds: How often each method is trained.
    """

    runs: Path | None = None
    recipe: str | None = None
    data: str | None = None
    backbone: str | None = None
    methods: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    seeds: int = 1


@dataclass(frozen=True)
class Part:
    """The share of a suite that one folder of runs answers. Its conditions are `resolved`."""

    folder: RunFolder
    methods: tuple[str, ...]
    conditions: tuple[Condition, ...]

    def untrained(self) -> list[Path]:
        """Without the runs that these start from."""
        found = (self.folder.missing(name, each.task) for name in self.methods for each in self.conditions)
        return list(dict.fromkeys(filter(None, found)))

    def recipes_to_train(self) -> dict[Path, Recipe]:
        """Every missing run, with those that it starts from."""
        needs = (self.folder.recipes_to_train(name, each.task) for name in self.methods for each in self.conditions)
        return {run: recipe for needed in needs for run, recipe in needed.items()}

    def lacking(self) -> list[str]:
        """A sentence, with the cure, for each data set that is needed and absent."""
        sentences = [sentence for condition in self.conditions for sentence in _lacking(condition)]
        return list(dict.fromkeys([*self._lacking_to_train(), *sentences]))

    def possible(self) -> Part:
        """Without the conditions, and the untrained methods, that lack their data."""
        conditions, methods = tuple(each for each in self.conditions if not _lacking(each)), self.methods
        if self._lacking_to_train():
            methods = tuple(name for name in methods if not replace(self, methods=(name,)).untrained())
        return Part(self.folder, methods, conditions if methods else ())

    def check(self, progress: Progress, note: Callable[[str], None]) -> None:
        """Refuse a faulty recipe or a condition that cannot be drawn now, and not after hours of training."""
        if not self.untrained():
            return
        recipes = [self.folder.recipe_for(name, each.task) for name in self.methods for each in self.conditions[:1]]
        sources = Sources(max(recipe.images.frame for recipe in recipes if recipe), progress, note)
        for condition in self.conditions:
            sources.sampler(condition, 0)

    def _lacking_to_train(self) -> list[str]:
        return [sentence] if (sentence := why_absent(self.folder.data)) and self.untrained() else []


def _lacking(condition: Condition) -> list[str]:
    names = filter(None, [condition.data, condition.unknown_source()[0], condition.foreign])
    return list(filter(None, map(why_absent, names)))


def plan(suite: Suite, request: Request) -> list[Part]:
    """One part; or, under the `paper` recipe, one for each data set and backbone of the published table.

    Each further seed has parts of its own.
    """
    first = (request.methods or suite.methods or request.added)[0]
    found = _recipe_in_use(request, first)
    recipe = request.recipe or (found.name.rstrip("*") if found else "laptop")
    usual = found or load_recipe(first.partition("/")[0], recipe)
    preset = usual.name.rstrip("*")
    grid = preset == "paper" and bool(suite.published) and not found
    setups = _narrowed(suite.published if grid else [Setup(usual.data, usual.backbone)], request)

    parts = []
    for setup in setups:
        path = default_runs(setup.data, setup.backbone, preset)
        path = path if request.runs is None else request.runs / path.name if grid else request.runs
        size = found.images.size if found and found.backbone == setup.backbone else FROZEN_SIZE
        per_shot = suite.per_shot and preset == "paper"
        folder = RunFolder(path, recipe, setup.data, setup.backbone, size, per_shot, suite.trained_variants)
        methods = request.methods or (folder.frozen and suite.frozen_methods) or setup.methods or suite.methods
        for condition in suite.conditions if found and not request.data else ():
            require_home(condition, first, setup.data)
        conditions = dict.fromkeys(each.resolved(setup.data, request.stand_ins) for each in suite.conditions)
        parts.append(Part(folder, tuple(dict.fromkeys([*methods, *request.added])), tuple(conditions)))
        if found and not (request.data or is_named(setup.data)) and (untrained := parts[-1].untrained()):
            raise InputError(f"{untrained[0]} must be trained: name the folder {setup.data} with --train-on.")
    repeats = range(request.seeds)
    return [replace(part, folder=replace(part.folder, repeat=repeat)) for part in parts for repeat in repeats]


def _recipe_in_use(request: Request, first: str) -> Recipe | None:
    """That of the first method's run, or else of any finished run in the folder."""
    if is_path(first):
        return stored_recipe(Path(first))
    records = sorted(request.runs.glob(f"*/{RECORD_FILE}")) if request.runs else []
    records.sort(key=lambda record: record.parent.name != first.partition("/")[0])
    if not records:
        return None
    found = stored_recipe(records[0].parent)
    preset = found.name.rstrip("*")
    asked = request.recipe and load_recipe(first.partition("/")[0], request.recipe).name.rstrip("*")
    data = request.data and Path(request.data).resolve().name
    for given, there in ((asked, preset), (data, found.data), (request.backbone, found.backbone)):
        if given and given != there:
            raise InputError(f"{request.runs} holds runs of {there}, not of {given}: choose another --runs.")
    return found


def _narrowed(setups: Sequence[Setup], request: Request) -> list[Setup]:
    """The setups with the data and backbone that were asked for; if there are none, the first is changed."""
    for key, value in (("data", request.data), ("backbone", request.backbone)):
        if value:
            alike = [each for each in setups if getattr(each, key) == getattr(setups[0], key)]
            matching = [each for each in setups if getattr(each, key) == value]
            setups = matching or [replace(each, **{key: value}) for each in alike]  # type: ignore[arg-type]
    return list(setups)
