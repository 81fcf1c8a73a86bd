"""From a method's TOML file, a user's own and the overrides to one validated recipe."""

import inspect
import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from handful.errors import InputError
from handful.research.backbones import BACKBONES
from handful.research.recipe import Recipe
from handful.research.runs import build_method, find_method, method_settings

# The methods' temperatures, and the layer norm of FEAT's prototypes, suit features of about a trained Conv-4's size.
# DINOv2's are five times as large, and those of covariance pooling a twentieth.
USUAL_FEATURE_RMS = 0.5
COVARIANCE = {"backbone": "conv4-covariance", "feature_rms": USUAL_FEATURE_RMS}
FROM_LAPTOP: dict[str, dict[str, Any]] = {
    "laptop-84": {"data": "mini_imagenet", "images": {"size": 84, "resize": 96}},
    "laptop-resnet": {"backbone": "resnet12"},
    "resnet12-64": {"data": "mini_imagenet", "backbone": "resnet12", "images": {"size": 64, "resize": 72}},
    "resnet18-64": {"extends": "resnet12-64", "backbone": "resnet18"},
    "covariance": COVARIANCE | {"images": {"size": 48}},
    "covariance-84": COVARIANCE | {"data": "mini_imagenet", "images": {"size": 84, "resize": 96}},
    "h100": {"data": "mini_imagenet", "backbone": "resnet12", "images": {"size": 84, "resize": 92}},
}
"""Presets that are a method's `laptop`, or the one that they extend, with these changes and then its own table's."""
PRESETS = ("smoke", "laptop", *FROM_LAPTOP, "paper")
BUILT_IN = Path(__file__).parents[1] / "recipes"


def load_recipe(
    method: str,
    recipe: str | Path = "laptop",
    overrides: Mapping[str, Any] | None = None,
    *,
    data: str | None = None,
    backbone: str | None = None,
) -> Recipe:
    """One of a method's `PRESETS`, or a TOML file of changes to the preset that it `extends`.

    Args:
        method: A registered name, or `name/variant`.
        overrides: Dotted keys to values. `stages.KEY` is set in every stage, `stages.NAME.KEY` in one.
    """
    changes: dict[str, Any] = {}
    preset = str(recipe)
    if preset not in PRESETS:
        if not Path(recipe).is_file():
            raise InputError(f"There is no recipe {preset!r}: give {', '.join(PRESETS)} or a TOML file.")
        changes = _read(Path(recipe))
        preset = changes.pop("extends", "laptop")
    values = _preset(method, preset)
    chosen = {key: value for key, value in {"data": data, "backbone": backbone}.items() if value}
    values = _merged(values, changes)
    for key, value in (overrides or {}).items():
        values = _overridden(values, key, value)
    name = preset + "*" * bool(changes or overrides)
    checked = Recipe.checked(values | chosen | {"name": name, "method": method}, f"The recipe of {method}")
    method_settings(checked)
    return checked if BACKBONES.get(checked.backbone).trainable else _on_frozen_backbone(checked)


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, whose values are TOML or else plain words."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"{assignment!r} is not KEY=VALUE: write, for example, --set stages.steps=100.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def recipe_values(recipe: Recipe) -> dict[str, str]:
    """Every key that an override can set, with its value as text."""

    def flat(prefix: str, value: Any) -> dict[str, str]:
        if isinstance(value, dict) and value:
            return {key: text for name, part in value.items() for key, text in flat(f"{prefix}{name}.", part).items()}
        return {prefix[:-1]: "" if value is None else value if isinstance(value, str) else json.dumps(value)}

    values = recipe.model_dump(mode="json", exclude={"name", "method"})
    values["settings"] = method_settings(recipe).model_dump(mode="json")
    values["stages"] = {stage.pop("name"): stage for stage in values["stages"]}
    return flat("", values)


def _preset(method: str, preset: str) -> dict[str, Any]:
    """A method from another package keeps its recipes beside its module, in a TOML file of the same stem."""
    file = BUILT_IN / f"{method.partition('/')[0]}.toml"
    kind, _ = find_method(method)
    file = file if file.is_file() else Path(inspect.getfile(kind)).with_suffix(".toml")
    if not file.is_file():
        raise InputError(f"{method} has no recipes: write them in {file}.")
    tables = _read(file)
    if preset in FROM_LAPTOP and "laptop" in tables:
        tables[preset] = _from_laptop(tables, preset)
    if preset not in PRESETS or preset not in tables:
        raise InputError(f"{method} has no recipe {preset!r}: it has {', '.join(p for p in PRESETS if p in tables)}.")
    return _merged({key: value for key, value in tables.items() if key not in PRESETS}, tables[preset])


def _from_laptop(tables: dict[str, Any], preset: str) -> dict[str, Any]:
    changes = dict(FROM_LAPTOP[preset])
    if parent := changes.pop("extends", None):
        base = _from_laptop(tables, parent)
    else:
        note = f"Any steps and rates are those of the laptop recipe: few, and not tuned for {preset}."
        base = tables["laptop"] | {"note": note}
    return dict(_merged(_merged(base, changes), tables.get(preset, {})))


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}.") from None


def _merged(values: Any, changes: Any) -> Any:
    """Tables are merged at every depth; anything else, a list of stages included, is replaced."""
    if not (isinstance(values, dict) and isinstance(changes, dict)):
        return changes
    return values | {key: _merged(values.get(key), change) for key, change in changes.items()}


def _nested(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    if not rest:
        return {first: value}
    return {first: {rest: value} if first in ("start", "rate_factors") else _nested(rest, value)}  # module paths


def _overridden(values: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    if not key.startswith("stages."):
        return _merged(values, _nested(key, value))
    key, stages = key.removeprefix("stages."), values.get("stages")
    if not stages:
        raise InputError(f"This recipe has no stage to set {key} in: change the run that it starts from.")
    only, _, rest = key.partition(".")
    named = [bool(rest) and stage.get("name", "train") == only for stage in stages]
    change = _nested(rest if any(named) else key, value)
    if change.keys() & {"steps", "epochs"}:
        change = {"steps": None, "epochs": None} | change
    changed = [
        _merged(stage, change) if hit or not any(named) else stage for stage, hit in zip(stages, named, strict=True)
    ]
    return values | {"stages": changed}


def _on_frozen_backbone(recipe: Recipe) -> Recipe:
    """Without the pre-training, and with the episodic stages on cached features if anything is left to learn."""
    learns = any(True for _ in build_method(recipe, 1).parameters())
    episodic = [stage for stage in recipe.stages if stage.sampling == "episodes" and learns]
    stages = [stage.model_copy(update={"cached": True}) for stage in episodic]
    start = {part: source for part, source in recipe.start.items() if ":" in source}
    note = "Frozen pretrained encoder, which is not comparable with the papers' backbones."
    rms = recipe.feature_rms if "feature_rms" in recipe.model_fields_set else USUAL_FEATURE_RMS
    return recipe.model_copy(update={"stages": tuple(stages), "start": start, "note": note, "feature_rms": rms})
