"""The options that shape a model, each declared once.

The flags of `fit`, `audit` and `review`, the arguments of `ImageClassifier` and the model file's record of them all
follow from `FitOptions`. This module imports nothing heavy, because `handful --help` reads it.
"""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from enum import StrEnum
from numbers import Real
from pathlib import Path
from typing import Any

from handful.errors import InputError

Location = str | os.PathLike[str]
DEFAULT_TASK = "classification"
TASK_FOR_BOXES = "detection"  # what the commands fit on a source with boxes, unless an option chooses a task
DEFAULT_RATE = 0.05
DEFAULT_ESCAPE_RATE = 0.1  # nine defective parts can promise this
DEFAULT_MISS_RATE = 0.05
DEFAULT_REVIEW_RATE = 0.2
ORIENTATIONS = FIXED_ORIENTATION, ANY_ORIENTATION = "fixed", "any"
LARGEST_SCALE = 8
AUTO_GROUPS, NO_GROUPS = "auto", "none"


class DefaultRate(float):
    """The rate of a caller who gave none. It equals the default, but yields to a rate that was chosen in review."""


class Speed(StrEnum):
    EXACT = "exact"
    BALANCED = "balanced"
    FAST = "fast"
    ADAPTIVE = "adaptive"


def check_rate(rate: Any) -> None:
    if not (isinstance(rate, Real) and 0 <= float(rate) < 1):
        raise InputError(f"The rate is {rate!r}: give a share from 0 to below 1, such as 0.05.")


def check_groups(rule: Any) -> None:
    if not (isinstance(rule, str) and re.fullmatch("auto|none|folder|(column|name):.+", rule, re.DOTALL)):
        raise InputError(f"There is no rule {rule!r} for groups: give auto, none, folder, column:NAME or name:REGEX.")
    try:
        re.compile(rule.removeprefix("name:") if rule.startswith("name:") else "")
    except re.error as error:
        raise InputError(f"The pattern in {rule!r} is no regular expression ({error}): mend it.") from None


def check_sites(rule: Any) -> None:
    if not (isinstance(rule, str) and re.fullmatch("folder|camera|column:.+", rule, re.DOTALL)):
        raise InputError(f"There is no rule {rule!r} for sites: give column:NAME, folder or camera.")


def check_encoder(encoder: Any) -> None:
    parts = encoder if isinstance(encoder, list | tuple) else [encoder]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        raise InputError(
            f"The encoder {encoder!r} is no name or path: to use a function of your own, give its vectors to "
            "EmbeddingClassifier."
        )


def check_names(names: Any) -> None:
    if not (
        isinstance(names, bool) or (isinstance(names, Mapping) and all(isinstance(w, str) for w in names.values()))
    ):
        raise InputError(f"names={names!r} is not understood: give True, or a mapping from label to words.")


def check_boxes(boxes: Any) -> None:
    if boxes != "crop":
        raise InputError(f"There is no use {boxes!r} of boxes: give crop, or leave the option out to find objects.")


def check_scale(scale: Any) -> None:
    if not (isinstance(scale, Real) and 0 < float(scale) <= LARGEST_SCALE):
        raise InputError(f"The scale is {scale!r}: give a number above 0 and up to {LARGEST_SCALE}; 0.5 is half size.")


def check_orientation(orientation: Any) -> None:
    if orientation not in ORIENTATIONS:
        raise InputError(f"There is no orientation {orientation!r}: give {' or '.join(ORIENTATIONS)}.")


def label_texts(labels: Any) -> list[str]:
    """One label or several, as a list of texts with one spelling of each accent."""
    several = isinstance(labels, Iterable) and not isinstance(labels, str)
    return [unicodedata.normalize("NFC", str(label)) for label in (labels if several else [labels])]


def label_text(label: Any) -> str:
    return label_texts([label])[0]


def _plain_names(names: Any) -> Any:
    return {str(label): words for label, words in names.items()} if isinstance(names, Mapping) else names


def check_good(good: Any) -> None:
    if not label_texts(good):
        raise InputError("No class is named as good: give good= a label, or leave it out.")


def option(
    default: Any,
    flag: Any,
    metavar: str | None,
    help: str,
    check: Callable[[Any], None] | None = None,
    stored: bool | Callable[[Any], Any] = False,
    only_for: str | None = None,
    not_for: tuple[str, ...] = (),
    chooses_task: bool = False,
) -> Any:
    """A field that is also a flag.

    Args:
        flag: The type of its value on the command line.
        stored: Whether the model file records the value, or a function that turns it into plain JSON for that. Of a
            path, the file keeps only what was read from there.
        only_for: The name of the only task that can use it.
        not_for: The names of tasks that cannot use it.
        chooses_task: Whether giving it chooses the task that it is `only_for`.
    """
    metadata = {"flag": flag, "metavar": metavar, "help": help, "check": check, "stored": stored}
    metadata |= {"only_for": only_for, "not_for": not_for, "chooses_task": chooses_task}
    return field(default=default, metadata=metadata)


@dataclass(kw_only=True, eq=False, repr=False)
class FitOptions:
    """The values as the user gave them. `Pipeline` holds what they stand for."""

    encoder: Location | Sequence[Location] = option(
        "dinov2-small",
        list[str],
        "NAME|PATH",
        "dinov2-small (default), best, siglip2-base, dinov2-base, a folder of weights, hf:NAME or an ONNX file. "
        "May be repeated.",
        check_encoder,
    )
    head: str = option("calibrated", str, "NAME", "calibrated (default), ideal or prototype.", not_for=("inspection",))
    false_reject_rate: float | None = option(
        DefaultRate(DEFAULT_RATE),
        float,
        "SHARE",
        "The share of good images that may be called unknown. Default: as in review, or else 0.05.",
        check_rate,
    )
    crop: bool = option(
        False, bool, None, "Look at the centre square, in place of the whole frame.", not_for=("inspection",)
    )
    checkpoint: Location | None = option(
        None, Path, "RUN", "Use the encoder and the head of a run of handful train.", not_for=("inspection",)
    )
    speed: str = option(
        "balanced",
        Speed,
        None,
        "Trades accuracy for time; adaptive looks closely only where it must. Default: balanced.",
    )
    device: str = option("cpu", str, "NAME", "cpu, cuda, cuda:1, or another provider of onnxruntime.")
    groups: str = option(
        AUTO_GROUPS,
        str,
        "RULE",
        "Which examples show one object: auto (default), none, folder, column:NAME or name:REGEX.",
        check_groups,
        stored=True,
    )
    sites: str | None = option(
        None,
        str,
        "RULE",
        "Where each example was taken, for the figure at a new site: column:NAME, folder or camera.",
        check_sites,
        stored=True,
        not_for=("inspection",),
    )
    names: bool | Mapping[Any, str] = option(
        False,
        bool,
        None,
        "Count the class names as evidence. Needs --encoder best.",
        check_names,
        stored=_plain_names,
        not_for=("inspection",),
    )
    descriptions: Location | None = option(
        None, Path, "TABLE", "Words for each class, to use in place of its name.", not_for=("inspection",)
    )
    unlabelled: Any = option(
        None, Path, "FOLDER", "Images from the same place that have no labels, to learn from.", not_for=("inspection",)
    )
    others: Any = option(
        None,
        Path,
        "FOLDER",
        "Images that are of none of the classes. Images like them are then called unknown.",
        not_for=("inspection",),
    )
    good: Any = option(
        None,
        list[str],
        "NAME",
        "Inspect parts: this class is good, and any other is a defect. May be repeated.",
        check_good,
        stored=label_texts,
        only_for="inspection",
        chooses_task=True,
    )
    escape_rate: float | None = option(
        None,
        float,
        "SHARE",
        "With --good: the share of defective parts that may pass. Default: 0.1.",
        check_rate,
        stored=True,
        only_for="inspection",
    )
    review_rate: float | None = option(
        None,
        float,
        "SHARE",
        "With --good and few or no defective examples: the share of good parts that may be stopped. Default: 0.2.",
        check_rate,
        stored=True,
        only_for="inspection",
    )
    orientation: str | None = option(
        None,
        str,
        "fixed|any",
        "With --good: any, if a good part may arrive at any angle. Default: fixed, at the angles of the examples.",
        check_orientation,
        stored=True,
        only_for="inspection",
    )
    scale: float | None = option(
        None,
        float,
        "FACTOR",
        "With --good: what frames are scaled by; 1 finds smaller defects than 0.5. Default: from their size.",
        check_scale,
        stored=True,
        only_for="inspection",
    )
    boxes: str | None = option(
        None,
        str,
        "crop",
        "With a source of boxes: classify what lies in them, and not find objects.",
        check_boxes,
        stored=True,
        only_for="crops",
        chooses_task=True,
    )
    empty: Any = option(
        None,
        str,
        "CLASS",
        "For fixed cameras: this class means that nothing is there, and is given only to frames without an odd spot.",
        stored=label_text,
        only_for="screening",
        chooses_task=True,
    )
    miss_rate: float | None = option(
        None,
        float,
        "SHARE",
        "With --empty: the share of other events that may be called empty. Default: 0.05.",
        check_rate,
        stored=True,
        only_for="screening",
    )
    task: str | None = option(
        None, str, "NAME", "A task that another package adds. Default: what the other options imply.", stored=True
    )


def asked_rate(options: FitOptions) -> float:
    return DEFAULT_RATE if options.false_reject_rate is None else float(options.false_reject_rate)


def stored_options(options: FitOptions) -> dict[str, Any]:
    """The values that the model file records, of the options that are in use."""
    values = {}
    for declared in fields(options):
        value, stored = getattr(options, declared.name), declared.metadata["stored"]
        if stored and value is not None:
            values[declared.name] = stored(value) if callable(stored) else value
    return values


def task_name(options: FitOptions) -> str:
    chosen = (declared.metadata["only_for"] for declared in given_options(options) if declared.metadata["chooses_task"])
    return options.task or next(chosen, DEFAULT_TASK)


def check_options(options: FitOptions) -> None:
    """Refuse a bad value, or one that the task cannot use, before any work is done."""
    for declared in fields(options):
        value, check = getattr(options, declared.name), declared.metadata["check"]
        if check and value is not None:
            check(value)
    task, given = task_name(options), given_options(options)
    choosers = {one.metadata["only_for"]: one for one in fields(options) if one.metadata["chooses_task"]}
    if task in choosers and choosers[task] not in given:
        raise InputError(f"{task.capitalize()} needs {flag_of(choosers[task])}: give that too.")
    for declared in given:
        if task in declared.metadata["not_for"]:
            raise InputError(f"{task.capitalize()} cannot use {flag_of(declared)}: leave it out.")
        if (owner := declared.metadata["only_for"]) not in (None, task):
            cure = f"give {flag_of(choosers[owner])} too" if owner in choosers and not options.task else "leave it out"
            raise InputError(f"{flag_of(declared)} is for {owner}: {cure}.")


def given_options(options: FitOptions) -> list[Field[Any]]:
    """The options that are not at their defaults."""

    def is_given(value: Any, default: Any) -> bool:
        return value is not None if default is None else (value or default) != default

    return [declared for declared in fields(options) if is_given(getattr(options, declared.name), declared.default)]


def flag_of(declared: Field[Any]) -> str:
    return "--" + declared.name.replace("_", "-")
