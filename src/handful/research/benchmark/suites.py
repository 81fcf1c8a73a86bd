"""Test conditions, and named lists of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from handful.errors import InputError
from handful.registry import Registry
from handful.research.episodes import Task


@dataclass(frozen=True)
class Condition:
    """A task, and the data that it is drawn from: prepared names or folders.

    Attributes:
        data: By default, what the first method was trained on.
        classes: `novel`, `base+novel` (with the training images), `held_out_base+novel`, or splits such as `val+test`.
        unknown_data: The source of the unknown classes, if not `data`: its test classes, or those of `DATA:SPLIT`.
        foreign: Where out-of-domain noise comes from, if not from the data set's usual partner.
    """

    task: Task = field(default_factory=Task)
    data: str | None = None
    classes: str = "novel"
    unknown_data: str | None = None
    foreign: str | None = None


@dataclass(frozen=True)
class Suite:
    """Conditions, and the methods to score on them when the user names none.

    Other packages add suites through the entry-point group `handful.suites`.
    """

    description: str
    methods: tuple[str, ...]
    conditions: tuple[Condition, ...]


def varied(tasks: Sequence[Task], choices: Mapping[str, Sequence[Any]], noises: Sequence[str] = ()) -> list[Task]:
    """Each task with every combination of the values in `choices` and of the `KIND:RATE` texts in `noises`."""
    options = [[{key: value} for value in values] for key, values in choices.items() if values]
    if noises:
        options.append([_noise(text) for text in noises])
    combined = (
        Task.checked(task.model_dump() | {key: value for part in parts for key, value in part.items()}, "The task")
        for task in tasks
        for parts in product(*options)
    )
    return list(dict.fromkeys(combined))


def _noise(text: str) -> dict[str, str]:
    kind, _, rate = text.replace("-", "_").partition(":")
    if not rate and kind != "none":
        raise InputError(f"The noise {text!r} needs a rate: write, for example, in_task:0.2.")
    return {"noise": kind, "rate": rate or "0"}


SEVEN = ["none", *(f"{kind}:{rate}" for kind in ("in_task", "out_of_task", "out_of_domain") for rate in (0.2, 0.4))]
NOISE = Suite(
    "The seven settings of IDEAL's Tables 1 to 4",
    ("ideal-b", "ideal-t", "ideal-b/uniform-weights", "protonet-pretrained", "protonet"),
    tuple(map(Condition, varied([Task()], {}, SEVEN))),
)
OPEN_SET = Suite(
    "SnaTCHer's test: five known and five unknown classes, at 1 and 5 shots",
    ("snatcher-f", "snatcher-t", "snatcher-l", "feat", "protonet-pretrained", "protonet"),
    tuple(Condition(Task(shot=shot, unknown_way=5)) for shot in (1, 5)),
)

SUITES: Registry[Suite] = Registry(
    "suite", "handful.suites", {"noise": f"{__name__}:NOISE", "open-set": f"{__name__}:OPEN_SET"}
)
