"""Keeps any head from answering by the background.

Each studied example knows how its vector shifts when it is pasted onto another class's background. The directions of
those shifts are taken out of every vector before the inner head sees it. This is nuisance attribute projection
(Solomonoff et al. 2005), made soft. A held-out example lends a fit nothing, neither its shifts nor its background.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from handful.heads.base import Array, Fit, Head, HeldOut, hold_out_in_folds
from handful.heads.examples import Examples
from handful.heads.grouped import with_groups
from handful.heads.spaces import split
from handful.heads.wrapping import WrappedFit, WrappingHead

LEAST_VARIANCE = 2e-4  # of all shifts; a direction with much less is left as it is. Chosen on validation sets.
FOLDS = 10


def _record(dimensions: int) -> np.dtype:
    return np.dtype([("example", "<i2"), ("host", "<i2"), ("shift", "<f2", (dimensions,))])


def packed_shifts(example: int, hosts: Sequence[int], shifts: np.ndarray) -> bytes:
    """One example's (hosts, dimensions) shifts, as `Examples.studies` holds them.

    Args:
        example: A number that stands for it among the studied examples.
        hosts: The numbers of those that lent their backgrounds.
    """
    records = [(example, host, shift) for host, shift in zip(hosts, shifts, strict=True)]
    return np.array(records, _record(shifts.shape[1])).tobytes()


def shifts_of(examples: Examples) -> np.ndarray:
    """(composites, dimensions) the shifts of the composites whose two sources are both among these examples."""
    studies = [] if examples.studies is None else sorted(filter(None, examples.studies))
    records = np.frombuffer(b"".join(studies), _record(examples.embeddings.shape[1]))
    return np.asarray(records["shift"][np.isin(records["host"], records["example"])], np.float64)


def background_directions(shifts: np.ndarray, spaces: tuple[int, ...]) -> np.ndarray:
    """(dimensions, R) orthogonal directions, each within one space, whose squared lengths say how much to take out."""
    from scipy.linalg import block_diag

    blocks = []
    for part in split(shifts, spaces):
        _, lengths, axes = np.linalg.svd(part, full_matrices=False)
        shares = lengths**2 / max((lengths**2).sum(), np.finfo(float).tiny)
        blocks.append(axes.T * np.sqrt(1 - np.sqrt(LEAST_VARIANCE / (shares + LEAST_VARIANCE))))
    return np.asarray(block_diag(*blocks))


def without(directions: Array, vectors: Array) -> Array:
    return vectors - (vectors @ directions) @ directions.T


class BackgroundHead(WrappingHead):
    """The audit sees the images whole, since an example that is hard without its background is not mislabelled."""

    prefix = "background."

    def __init__(self, head: Head) -> None:
        super().__init__(with_groups(head))

    def fit(self, examples: Examples) -> WrappedFit:
        audited = self.head.fit(examples)
        state = self._state(examples, audited.believed == examples.labels)
        return WrappedFit(state, audited.suspicion, audited.believed, audited.checked, audited)

    def _state(self, examples: Examples, trusted: np.ndarray) -> dict[str, np.ndarray]:
        if not len(shifts := shifts_of(examples)):
            return self.head.fit(examples).state
        directions = background_directions(shifts, self.spaces)
        embeddings = without(directions, examples.embeddings).astype(np.float32)
        inner = self.head.fit(replace(examples, embeddings=embeddings, confirmed=trusted))
        return self.state_of(inner, {"directions": directions})

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        trusted = fit.believed == examples.labels

        def state_of(rest: np.ndarray) -> dict[str, np.ndarray]:
            return self._state(examples.subset(rest)[0], trusted[rest])

        return hold_out_in_folds(self, examples, fit, state_of, FOLDS * min(len(examples), 200))

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        inner, own = self._split(state)
        probabilities, unknown = self.head.score(inner, without(own["directions"], queries) if own else queries)
        return probabilities, unknown

    def graph(self, state: Mapping[str, np.ndarray]) -> bytes:
        from handful.graphs.tracing import Traced, trace  # onnx is slow to import

        inner, own = self._split(state)
        graph = self.head.graph(inner)

        def score(queries: Traced) -> tuple[Traced, Traced]:
            outputs = queries.graph.include(graph, self.prefix, without(own["directions"], queries).name)
            return Traced(queries.graph, outputs[0]), Traced(queries.graph, outputs[1])

        return trace(score, sum(self.spaces)) if own else graph
