"""The two ways to run a fitted head: its own code just after fitting, and the stored graph after loading."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from handful.errors import InputError, ModelFileError
from handful.features.samples import Features
from handful.graphs.runtime import open_session
from handful.heads import Head
from handful.heads.parallel import one_thread_if_small
from handful.model.rule import Outputs, Rule

CHUNK = 128  # queries at a time, which bounds memory
VECTORS = "embeddings"  # the one input of a graph that scores vectors

Scores = tuple[np.ndarray, np.ndarray]
"""Probabilities (queries, classes) and unknown scores (queries,), in float64."""


class Scorer(ABC):
    """Gives a head's outputs for new samples.

    Attributes:
        graph: The ONNX model that the model file stores and the export includes.
    """

    graph: bytes
    takes_vectors = True

    @abstractmethod
    def _score(self, queries: np.ndarray) -> Any:
        """The probabilities and the unknown scores of a few vectors."""

    def __call__(self, queries: np.ndarray) -> Scores:
        """Score (queries, dimensions) vectors."""
        if not self.takes_vectors:
            raise InputError("This model needs the patches of an image, which its vector lacks: give the image.")
        parts = [self._score(queries[start : start + CHUNK]) for start in range(0, len(queries), CHUNK)]
        probabilities, unknown_score = (np.concatenate(part, dtype=np.float64) for part in zip(*parts, strict=True))
        return probabilities, unknown_score

    def outputs(self, features: Features, rule: Rule) -> Outputs:
        """Score one readable sample alone, so that its answer is the same to the last bit in any job."""
        if features.outputs:
            return features.outputs
        probabilities, unknown_score = self(np.array([features.vector]))
        return {"probabilities": probabilities[0], "unknown_score": unknown_score[0]}


def scorer_of(head: Head, state: dict[str, np.ndarray]) -> Scorer:
    return GraphScorer(head.graph(state)) if head.needs_patches else HeadScorer(head, state)


class HeadScorer(Scorer):
    """Runs the head in NumPy, in float64. It is traced only when the model is saved."""

    def __init__(self, head: Head, state: dict[str, np.ndarray]) -> None:
        self._head = head
        self._state = state
        self._wide = {
            key: value.astype(np.float64) if value.dtype.kind == "f" else value for key, value in state.items()
        }

    def _score(self, queries: np.ndarray) -> Any:
        # Lone queries come while others are being encoded, and BLAS's idle threads would spin on those cores.
        with one_thread_if_small(1) if len(queries) == 1 else nullcontext():
            return self._head.score(self._wide, queries.astype(np.float64))

    @cached_property
    def graph(self) -> bytes:  # type: ignore[override]
        return self._head.graph(self._state)


class GraphScorer(Scorer):
    """Runs a graph of a batch of vectors, or one of a single frame's `vector` and `tokens` and the rule's limits."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph
        try:
            self._session = open_session(graph)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise ModelFileError(f"The model's scoring graph cannot be run ({error}): fit the model again.") from error
        self.inputs: list[str] = [value.name for value in self._session.get_inputs()]
        self.shapes: dict[str, list[Any]] = {value.name: value.shape for value in self._session.get_outputs()}
        self.takes_vectors = VECTORS in self.inputs

    def __reduce__(self) -> tuple[type[GraphScorer], tuple[bytes]]:
        return GraphScorer, (self.graph,)

    def _score(self, queries: np.ndarray) -> Any:
        return self._session.run(["probabilities", "unknown_score"], {VECTORS: queries.astype(np.float32)})

    def outputs(self, features: Features, rule: Rule) -> Outputs:
        if self.takes_vectors:
            return super().outputs(features, rule)
        return self.run({"vector": features.vector, "tokens": features.tokens} | rule.limits(self.inputs))

    def run(self, given: dict[str, Any]) -> Outputs:
        return dict(zip(self.shapes, self._session.run(None, given), strict=True))
