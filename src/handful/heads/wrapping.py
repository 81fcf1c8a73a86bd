"""The one way to build a head around another: groups, class names and unlabelled images all use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from handful.heads.base import Array, Fit, Head

LEAST_CHANCE = 1e-6  # keeps logarithms finite in float32


@dataclass(frozen=True)
class WrappedFit(Fit):
    """A `Fit` that keeps the inner head's own."""

    inner: Fit


class WrappingHead(Head):
    """Its state is the inner head's, and beside it its own arrays, whose names begin with `prefix`.

    With no arrays of its own, it answers exactly as the inner head does.
    """

    prefix: ClassVar[str] = "wrapper."
    knows_groups = True

    def __init__(self, head: Head) -> None:
        super().__init__(head.spaces, head.assets)
        self.head = head
        self.default_threshold = head.default_threshold
        self.name, self.gives_chances = head.name, head.gives_chances  # type: ignore[misc]

    def prepare(self, queries: Array) -> Array:
        """What the inner head is given, in its own spaces."""
        return queries

    def adjust(
        self, own: Mapping[str, Array], queries: Array, probabilities: Array, unknown: Array
    ) -> tuple[Array, Array]:
        """The inner head's probabilities (queries, classes) and unknown scores (queries,), adjusted."""
        return probabilities, unknown

    def state_of(self, inner: Fit, own: Mapping[str, np.ndarray | float]) -> dict[str, np.ndarray]:
        return inner.state | {self.prefix + name: np.asarray(array, np.float64) for name, array in own.items()}

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        inner, own = self._split(state)
        answers = self.head.score(inner, self.prepare(queries))
        return self.adjust(own, queries, *answers) if own else answers

    def graph(self, state: Mapping[str, np.ndarray]) -> bytes:
        """The inner head's graph is taken whole, since that head may have its own means of making it."""
        from handful.graphs.tracing import Traced, trace  # onnx is slow to import

        inner, own = self._split(state)
        graph = self.head.graph(inner)

        def score(queries: Traced) -> tuple[Traced, Traced]:
            queries.graph.include(graph, self.prefix, self.prepare(queries).name)
            answers = (Traced(queries.graph, self.prefix + name) for name in ("probabilities", "unknown_score"))
            return self.adjust(own, queries, *answers)

        return trace(score, sum(self.spaces)) if own or self.spaces != self.head.spaces else graph

    def _split(self, state: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
        inner = {name: array for name, array in state.items() if not name.startswith(self.prefix)}
        return inner, {name.removeprefix(self.prefix): array for name, array in state.items() if name not in inner}
