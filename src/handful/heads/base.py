"""What every head takes, returns and must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from handful.heads.examples import Examples, held_out_folds, shares_of

Array = Any
"""An array of any library that follows the array API: NumPy, torch, or the tracer's."""

NO_CLASS = -1
FEWEST_TO_CHECK = 3  # examples in a class; of two that disagree, neither is the odd one out
FEWEST_FOLDS, MOST_FOLDS = 5, 64  # fewer would hold out too much at once, and more would change little
REFIT_BUDGET = 40_000  # examples, summed over the refits of one calibration


@dataclass(frozen=True)
class Fit:
    """A head's solution.

    Attributes:
        state: The arrays that `Head.score` needs.
        suspicion: (examples,) from 0 to 1, growing with doubt that the example shows its label.
        believed: (examples,) the class that the example is taken to show, or `NO_CLASS`. It differs from the
            label exactly where the example is flagged.
        checked: (examples,) False where there were too few classmates to tell.
        details: Further (examples,) findings by name, which become columns of the audit. NaN stands for none.
        held_out: The held-out scores, if the audit has already produced them. `Head.held_out` is then not called.
    """

    state: dict[str, np.ndarray]
    suspicion: np.ndarray
    believed: np.ndarray
    checked: np.ndarray
    _: KW_ONLY
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    held_out: HeldOut | None = None


@dataclass(frozen=True)
class HeldOut:
    """What a head made of trusted examples that it had not seen. The rule's limits follow from this. It may be empty.

    Attributes:
        scores: (tested,) unknown scores, or others that grow with doubt if the task's rule expects them.
        weights: (tested,) how much each counts. The shots of one object share a weight of 1.
        details: Further (tested,) arrays by name, for the task's rule. With each score's `group`, events get a
            limit of their own.
        rows: (tested,) the example to which each score belongs, if the head says so. A model file does not keep it.
    """

    scores: np.ndarray
    weights: np.ndarray
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    rows: np.ndarray | None = None


class Head(ABC):
    """`fit` does all the solving; `score` is plain tensor arithmetic that can be traced to ONNX.

    Args:
        spaces: The widths of the embedding spaces that lie side by side in a vector.
        assets: Files that this head needs in order to fit again. The model file carries them.
    """

    name: ClassVar[str]
    default_threshold: float
    """The unknown threshold when no example can be held out."""
    gives_chances: ClassVar[bool] = False
    """Whether the probabilities and the unknown score are calibrated chances, and so may be combined as log odds."""
    knows_groups: ClassVar[bool] = False
    """Whether `fit` and `held_out` heed `Examples.group` and `proposed`. If not, `with_groups` does that for them."""
    needs_patches: ClassVar[bool] = False
    """Whether it scores a frame's patches, as a `PatchHead` does, and not its vector."""

    def __init__(self, spaces: tuple[int, ...], assets: Mapping[str, bytes] | None = None) -> None:
        self.spaces = spaces
        self.assets = dict(assets or {})

    @abstractmethod
    def fit(self, examples: Examples) -> Fit:
        """Audit the examples and solve for the state."""

    @abstractmethod
    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, ...]:
        """Class probabilities (queries, classes) and unknown scores (queries,) for (queries, dimensions).

        No query affects another. The state's floating arrays have the queries' type, float32 or float64.
        """

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        """Score each trusted example with a head fitted without it; large sets are held out in folds."""
        return hold_out_in_folds(self, examples, fit, lambda rest: self.fit(examples.subset(rest)[0]).state)

    def graph(self, state: Mapping[str, np.ndarray]) -> bytes:
        """`score` with this state, as an ONNX model of standard operators.

        Input `embeddings`: (queries, dimensions) float32. Outputs: `probabilities` and `unknown_score`.
        A head that needs more of the array API than `tracing` covers overrides this, for instance with ndonnx.
        """
        from handful.graphs.tracing import trace  # onnx is slow to import

        return trace(lambda queries: self.score(state, queries), sum(self.spaces))


def hold_out_in_folds(
    head: Head,
    examples: Examples,
    fit: Fit,
    state_of: Callable[[np.ndarray], Mapping[str, np.ndarray]],
    budget: int = REFIT_BUDGET,
    enough: float = np.inf,
) -> HeldOut:
    """Score each fold's trusted examples. A group counts once, and a label that the model proposed does not count.

    Args:
        state_of: Fits the head to the examples of an (examples,) mask.
        budget: The examples to fit on, summed over the folds. It decides how many folds there are.
        enough: No further fold is scored once so many groups have been.
    """
    trusted = fit.believed == examples.labels
    count = int(np.clip(budget // len(examples), FEWEST_FOLDS, MOST_FOLDS))
    scores: list[float] = []
    rows: list[int] = []
    for rest, asked in held_out_folds(examples, count, trusted & ~examples.is_proposed, trusted):
        if len(np.unique(examples.group_ids[rows])) >= enough:
            break
        scores.extend(head.score(state_of(rest), examples.embeddings[asked])[1])
        rows.extend(np.flatnonzero(asked).tolist())
    weights = shares_of(examples.group_ids[rows]) if examples.has_groups else np.ones(len(scores))
    return HeldOut(np.array(scores, np.float64), weights, {"group": examples.group_ids[rows]}, np.array(rows, int))
