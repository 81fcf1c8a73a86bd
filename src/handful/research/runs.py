"""A finished training run: a folder with `run.json` and `weights.safetensors`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from handful.errors import InputError, ModelFileError
from handful.files import write_whole
from handful.research.method_files import LOADED
from handful.research.methods import METHODS, Context, Method, Variant
from handful.research.modules import snapshot
from handful.research.recipe import Recipe
from handful.research.settings import Settings

FORMAT_VERSION = 1
RECORD_FILE = "run.json"
WEIGHTS_FILE = "weights.safetensors"


def is_method(name: str) -> bool:
    return name in LOADED or name in METHODS


def find_method(name: str) -> tuple[type[Method], Variant]:
    """What `method` or `method/variant` stands for."""
    base, _, variant = name.partition("/")
    kind = LOADED.get(base) or METHODS.get(base)
    if variant and variant not in kind.variants:
        raise InputError(f"{base} has no variant {variant!r}: it has {', '.join(kind.variants) or 'none'}.")
    return kind, kind.variants[variant] if variant else Variant({})


def folder_name(method: str) -> str:
    """The name of a method's run among others; a trained variant lies beside its method's."""
    return method.replace("/", ".")


def default_runs(data: str, backbone: str, recipe: str) -> Path:
    """The folder of runs when the user names none."""
    return Path("runs") / f"{Path(data).resolve().name}-{backbone}-{recipe.rstrip('*')}"


def method_settings(recipe: Recipe, changes: Mapping[str, Any] | None = None) -> Settings:
    """The method's defaults, changed in turn by the recipe, its variant and `changes`."""
    kind, variant = find_method(recipe.method)
    values = {**recipe.settings, **variant.settings, **(changes or {})}
    return get_type_hints(kind)["settings"].checked(values, f"The settings of {recipe.method}")


def build_method(recipe: Recipe, base_classes: int, changes: Mapping[str, Any] | None = None) -> Method:
    """The recipe's method with fresh weights."""
    context = Context(recipe.backbone, recipe.images, recipe.task, base_classes, recipe.feature_rms)
    return find_method(recipe.method)[0](method_settings(recipe, changes), context)


@dataclass(frozen=True)
class Run:
    """A trained method and where it came from.

    Attributes:
        title: The method's name in tables, with its variant.
        training_classes: Every class that it, or a run that it started from, was trained on.
        cpu_seconds: The first process's, without the runs that it started from.
    """

    title: str
    method: Method
    recipe: Recipe
    training_classes: tuple[str, ...]
    data_fingerprint: str
    cpu_seconds: float
    hardware: str

    def save(self, folder: Path) -> None:
        """The record is written last: a folder that has one is complete."""
        left_out = tuple(f"{name}." for name in self.method.training_only)
        weights = {name: tensor for name, tensor in snapshot(self.method).items() if not name.startswith(left_out)}
        write_whole(folder / WEIGHTS_FILE, save(weights))
        record = {
            "format": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(mode="json"),
            "resolved_settings": self.method.settings.model_dump(mode="json"),
            "data_fingerprint": self.data_fingerprint,
            "cpu_seconds": round(self.cpu_seconds, 1),
            "hardware": self.hardware,
            "base_classes": self.method.context.base_classes,
            "training_classes": self.training_classes,
        }
        write_whole(folder / RECORD_FILE, json.dumps(record, indent=1) + "\n")


def load_run(location: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Run:
    """Load `RUN`, or `RUN/variant`, in evaluation mode.

    A variant that was trained is read from its own folder; any other changes the settings of `RUN`.

    Args:
        settings: Changes to the method's settings.
    """
    folder, variant = _locate(Path(location))
    with _reading(folder):
        record, recipe = _record(folder)
        if not is_method(base := recipe.method.partition("/")[0]):
            raise InputError(f"{folder} is a run of {base}, which is not installed: name {base}.py, or install it.")
        changes = record["resolved_settings"] | _test_time_settings(recipe, variant) | dict(settings or {})
        method = build_method(recipe, record["base_classes"], changes)
        fresh = {name: value for name, value in snapshot(method).items() if name.split(".")[0] in method.training_only}
        method.load_state_dict(fresh | load_file(folder / WEIGHTS_FILE))
        suffixes = [*recipe.method.split("/")[1:], variant, *(f"{k}={v}" for k, v in (settings or {}).items())]
        title = "/".join(filter(None, [method.title, *suffixes]))
        origin = record["data_fingerprint"], record["cpu_seconds"], record["hardware"]
        return Run(title, method.eval(), recipe, tuple(record["training_classes"]), *origin)


def stored_recipe(location: Path) -> Recipe:
    """The recipe of `RUN` or `RUN/variant`, without its weights."""
    folder, _ = _locate(location)
    with _reading(folder):
        return _record(folder)[1]


def _record(folder: Path) -> tuple[dict[str, Any], Recipe]:
    record = json.loads((folder / RECORD_FILE).read_bytes())
    if record["format"] > FORMAT_VERSION:
        raise ModelFileError(f"{folder} was trained by a newer Handful: upgrade to load it.")
    return record, Recipe.checked(record["recipe"], f"The recipe in {folder}")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise ModelFileError(f"The run {folder} is damaged ({error}): copy or train it again.") from None


def _locate(path: Path) -> tuple[Path, str]:
    """The run's folder, and the variant to apply to it."""
    trained = path.parent.parent / folder_name(f"{path.parent.name}/{path.name}")
    for folder, variant in ((path, ""), (trained, ""), (path.parent, path.name)):
        if (folder / RECORD_FILE).is_file():
            return folder, variant
    raise ModelFileError(f"There is no finished run in {path}: make or resume one with handful train.")


def _test_time_settings(recipe: Recipe, variant: str) -> dict[str, Any]:
    if not variant:
        return {}
    name = f"{recipe.method.partition('/')[0]}/{variant}"
    _, found = find_method(name)
    if found.needs_training:
        raise InputError(f"{name} differs only in how it is trained: run handful train {name} first.")
    return dict(found.settings)
