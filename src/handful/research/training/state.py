"""All that an interrupted run needs in order to end as an unbroken one would, in one file."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from handful.errors import ModelFileError
from handful.files import write_whole

FORMAT_VERSION = 1
TENSORS = ("weights", "best_weights", "optimizer")


@dataclass
class TrainingState:
    """Random numbers follow from the step's number, so no generator is stored.

    Attributes:
        identity: The recipe and the data's fingerprint; only the same may resume.
        step: How many steps of `stage` are done.
        optimizer: "parameter number.name" to that part of the optimiser's state.
        scaler: The loss scaler's state, under mixed precision.
    """

    identity: dict[str, Any]
    stage: int = 0
    step: int = 0
    best_score: float | None = None
    cpu_seconds: float = 0.0
    curves: list[dict[str, Any]] = field(default_factory=list)
    scaler: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)

    def next_stage(self) -> None:
        self.stage, self.step, self.best_score = self.stage + 1, 0, None
        self.best_weights, self.optimizer = {}, {}

    def remember(self, optimizer: Any) -> None:
        self.optimizer = {
            f"{number}.{name}": tensor.cpu().contiguous()
            for number, values in optimizer.state_dict()["state"].items()
            for name, tensor in values.items()
            if tensor is not None
        }

    def restore(self, optimizer: Any) -> None:
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in self.optimizer.items():
            number, name = key.split(".")
            state[int(number)][name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def save(self, file: Path) -> None:
        tensors = {f"{group}/{name}": tensor for group in TENSORS for name, tensor in getattr(self, group).items()}
        plain = {name: value for name, value in vars(self).items() if name not in TENSORS}
        write_whole(file, save(tensors, {"format": str(FORMAT_VERSION), "state": json.dumps(plain)}))

    @classmethod
    def load(cls, file: Path) -> TrainingState:
        try:
            with safe_open(file, "pt") as stored:
                if int(stored.metadata()["format"]) > FORMAT_VERSION:
                    raise ModelFileError(f"{file} is from a newer Handful: upgrade, or train with --restart.")
                state = cls(**json.loads(stored.metadata()["state"]))
                for key in stored.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    getattr(state, group)[name] = stored.get_tensor(key).clone()
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelFileError(f"{file} is damaged ({error}): train with --restart.") from None
        return state
