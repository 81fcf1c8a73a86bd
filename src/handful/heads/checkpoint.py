"""The head of a trained IDEAL or SnaTCHer, from the files that `handful train` wrote for it."""

import json
from collections.abc import Mapping
from typing import Any

from handful.errors import ModelFileError
from handful.heads.base import Array, Examples, Fit, Head
from handful.heads.checkpoint_ideal import TrainedIdeal
from handful.heads.checkpoint_network import Network
from handful.heads.checkpoint_snatcher import TrainedSnatcher

FORMAT_VERSION = 1
DESCRIPTION_FILE, NETWORK_FILE = "head.json", "network.onnx"
KINDS = {"ideal": TrainedIdeal, "snatcher": TrainedSnatcher}


def describe_head(kind: str, network: bytes, **settings: Any) -> dict[str, bytes]:
    """The assets of a `CheckpointHead` of one of the `KINDS`."""
    description = {"format": FORMAT_VERSION, "kind": kind, "settings": settings}
    return {DESCRIPTION_FILE: json.dumps(description, indent=1).encode() + b"\n", NETWORK_FILE: network}


class CheckpointHead(Head):
    """Hands the work to the method that its assets describe."""

    name = "checkpoint"

    def __init__(self, spaces: tuple[int, ...], assets: Mapping[str, bytes] | None = None) -> None:
        super().__init__(spaces, assets)
        if not {DESCRIPTION_FILE, NETWORK_FILE} <= set(self.assets):
            raise ModelFileError("This head comes from a run of IDEAL or SnaTCHer: name a whole one with --checkpoint.")
        try:
            description = json.loads(self.assets[DESCRIPTION_FILE])
            if description["format"] > FORMAT_VERSION:
                raise ModelFileError("This checkpoint was written by a newer Handful: upgrade to use it.")
            network = Network(self.assets[NETWORK_FILE])
            self._method = KINDS[description["kind"]](spaces, network, **description["settings"])
        except (ValueError, KeyError, TypeError) as error:
            raise ModelFileError(f"The checkpoint's head is damaged ({error}): copy or train it again.") from None
        self.default_threshold = self._method.default_threshold

    def fit(self, examples: Examples) -> Fit:
        return self._method.fit(examples)

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        return self._method.score(state, queries)
