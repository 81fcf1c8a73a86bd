"""The options that a review's export carries, so that `fit` builds the reviewed model from it with no flag.

They stand as JSON in the column `fit_options` of the exported table. Every field of `FitOptions` is covered by its
declaration alone: a value that names a file or a folder becomes `{"file": PATH}`, and any other stands as it is.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection
from dataclasses import Field, asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from handful.encoders import BEST, ENCODERS, Encoder
from handful.errors import InputError
from handful.features.featurizer import Featurizer
from handful.model.options import NO_GROUPS, FitOptions, flag_of, given_options
from handful.model.pipeline import Pipeline
from handful.sources import Source

OPTIONS_COLUMN, SITE_COLUMN = "fit_options", "site"
SETTLED = "settled"  # what the source's images decided about the featurizer, which the exported ones might not
NOT_CARRIED = ("device", "false_reject_rate")  # one belongs to the machine, and the other has a column of its own


def options_record(pipeline: Pipeline, place_of: Callable[[str, Path], str]) -> dict[str, Any]:
    """Plain data, empty if all is at its default. `place_of(option, path)` says where the export has a file."""
    # The table states each example's group, and a rule that went by the old paths would not hold for the new.
    stated = () if pipeline.options.groups == NO_GROUPS else ("groups",)
    record = given_record(pipeline.options, place_of, (*NOT_CARRIED, *stated))
    settled = {name: value for name, value in _settled(pipeline.featurizer).items() if value}
    plain = {name: asdict(value) if is_dataclass(value) else value for name, value in settled.items()}  # type: ignore[arg-type]
    return record | ({SETTLED: plain} if plain else {})


def given_record(options: FitOptions, place_of: Callable[[str, Path], str], without: Collection[str]) -> dict[str, Any]:
    """The options that are not at their defaults, less those that are named in `without`."""
    record = {}
    for declared in given_options(options):
        name, value = declared.name, getattr(options, declared.name)
        if name in without:
            continue
        if callable(stored := declared.metadata["stored"]):
            value = stored(value)
        if name == "sites":  # The table states each example's site too.
            value = f"column:{SITE_COLUMN}"
        parts = [
            {"file": place_of(name, Path(part))} if _names_a_file(declared, part) else part for part in _each(value)
        ]
        record[name] = parts if isinstance(value, list | tuple) else parts[0]
    return record


def with_exported_options(pipeline: Pipeline, found: Source) -> tuple[Pipeline, bool]:
    """The pipeline with each option that the source carries and the user has not given, of which `found` gets a note.

    Returns:
        That pipeline, and whether its featurizer is fitted already. It is, unless the user has changed an option.
    """
    cells = {cell.strip() for cell in found.columns.get(OPTIONS_COLUMN, [])} - {""}
    if not cells or found.confirmed is None:
        return pipeline, False
    try:
        (record,) = map(json.loads, cells)
        settled, declarations = record.pop(SETTLED, {}), {declared.name: declared for declared in fields(FitOptions)}
        own = {declared.name for declared in given_options(pipeline.options)}
        taken = {name: _value(declarations[name], record[name], found) for name in record.keys() - own}
        if taken:
            pipeline = Pipeline.of(replace(pipeline.options, **taken))
            flags = ", ".join(flag_of(declared) for name, declared in declarations.items() if name in taken)
            found.notes.append(f"Took {flags} from the review that this was exported from.")
        is_unchanged = all(record.get(name) == getattr(pipeline.options, name) for name in own - {*NOT_CARRIED})
        if settled and is_unchanged:
            return replace(pipeline, featurizer=_with_settled(pipeline.featurizer, settled)), True
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The column {OPTIONS_COLUMN} differs between rows, is damaged or is from a newer Handful ({error}): "
            "export again, or delete the column and give the options yourself."
        ) from error
    return pipeline, False


def _each(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _names_a_file(declared: Field[Any], value: Any) -> bool:
    if declared.name == "encoder":
        return not _is_registered(value) and Path(value).exists()
    return declared.metadata["flag"] in (Path, list[Path]) and isinstance(value, str | os.PathLike)


def _is_registered(encoder: Any) -> bool:
    return bool(encoder == BEST or encoder in ENCODERS)


def _value(declared: Field[Any], stored: Any, found: Source) -> Any:
    if isinstance(stored, list):
        return [_value(declared, part, found) for part in stored]
    if isinstance(stored, dict) and stored.keys() == {"file"}:
        if not (path := found.root / stored["file"]).exists():
            raise InputError(f"The review used {flag_of(declared)} {stored['file']}, which is gone: give that flag.")
        return path
    if declared.name == "encoder" and not _is_registered(stored):  # only the user may ask for a stranger's download
        raise InputError(f"The review used --encoder {stored}: give that flag to fetch it, or name another encoder.")
    return stored


def _settled(featurizer: Featurizer) -> dict[str, Any]:
    values = {declared.name: getattr(featurizer, declared.name) for declared in fields(featurizer)}
    return {name: value for name, value in values.items() if name != "spaces" and not isinstance(value, Encoder)}


def _with_settled(featurizer: Featurizer, settled: dict[str, Any]) -> Featurizer:
    blank = _settled(featurizer)
    values: dict[str, Any] = {"reading": {}} | settled
    for name, value in values.items():
        if is_dataclass(blank[name]):
            value = replace(blank[name], **value)
        values[name] = tuple(value) if isinstance(value, list) else value
    return replace(featurizer, **values)
