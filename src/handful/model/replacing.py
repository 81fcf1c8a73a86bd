"""Keeps a model file from being replaced by a model that lacks what only that file holds."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from handful.errors import DamagedModelError, HandfulError, InputError
from handful.files import locked
from handful.model.editing import add_examples
from handful.model.model import Model
from handful.model.model_file import load_model, save_model
from handful.model.table import ExampleTable, is_grave_loss
from handful.sources.source import listing


def model_at(path: Path) -> Model | None:
    """The model that would be replaced. A damaged file holds nothing that could be saved."""
    try:
        return load_model(path) if path.is_file() else None
    except DamagedModelError:
        return None
    except HandfulError as error:
        cause = str(error).removesuffix(".")
        raise InputError(
            f"{path} was left as it is, because it cannot be opened here ({cause}): give another file, or delete it."
        ) from error


def only_in(old: Model, new: Model) -> ExampleTable:
    """The examples that `add` gave the old model, and that the new one lacks under any label."""
    added = old.examples[old.examples.added & old.examples.readable]
    if new.featurizer.encoder is None:  # vectors have no hash
        present = {vector.tobytes() for vector in new.table.embeddings}
        return added[np.array([vector.tobytes() not in present for vector in added.embeddings], bool)]
    present = set(new.table.hashes[new.table.readable | new.table.excluded])
    return added[np.array([key not in present for key in added.hashes], bool)]


def check_nothing_added_is_lost(old: Model, new: Model, path: Path, cure: str) -> None:
    if len(lost := only_in(old, new)):
        classes = listing(list(map(str, dict.fromkeys(lost.labels.tolist()))))
        raise InputError(
            f"{path} was left as it is, because it holds added examples that the new model lacks "
            f"({len(lost):,} of {classes}): give another file, or {cure}."
        )


def save_edited(edited: Model, original: Model, path: Path, cure: str) -> None:
    """Save a changed copy of `original`, unless the file has added examples that `original` never had."""
    with locked(path):
        if old := model_at(path):
            unseen = only_in(old, original)
            check_nothing_added_is_lost(replace(old, table=unseen), edited, path, cure)
        save_model(edited, path)


def check_not_ruined(old: Model, new: Model, path: Path) -> None:
    """Refuse a model for which many of the old one's files are listed still, but could not be read."""
    good = old.examples[old.examples.readable]
    errors = {name: error for name, error in zip(new.examples.names, new.examples.errors, strict=True) if error}
    lost = np.array([name in errors for name in good.names], bool)
    if is_grave_loss(good.labels, lost):
        first = good.names[lost][0]
        raise InputError(
            f"{path} was left as it is, because {lost.sum():,} of its {len(good):,} examples cannot be read now "
            f"({first}: {errors[first]}): restore them, or add --overwrite."
        )


def removed_but_back(old: Model, new: Model) -> list[str]:
    """The names of the new model's examples that `remove` had taken out of the old one."""
    removed = set(old.provenance.removed) - set(old.examples.hashes)
    return [name for name, key in zip(new.examples.names, new.examples.hashes, strict=True) if key in removed]


def with_added_of(old: Model, new: Model, path: Path) -> Model:
    """The new model, fitted again with the examples that only the old one has."""
    if not len(kept := only_in(old, new)):
        return new
    if _as_stored(old) != _as_stored(new):
        raise InputError(
            f"The examples that were added to {path} cannot be kept, because it holds only their embeddings, and "
            "this fit has another encoder, speed or scale: add their images to the source, or use the old options."
        )
    return add_examples(new, kept)[0]


def _as_stored(model: Model) -> str:
    return json.dumps([model.task.name, model.featurizer.stored()[0] | {"frame_size": None}], sort_keys=True)
