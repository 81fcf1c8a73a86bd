"""The estimator on vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from handful.errors import InputError
from handful.estimators.base import Classifier
from handful.estimators.inputs import check_labels
from handful.heads import DEFAULT_HEAD
from handful.metrics.evaluation import Evaluation, evaluate
from handful.metrics.testing import TestRun
from handful.model.editing import Changes, add_examples
from handful.model.fitting import fit_table
from handful.model.groups import group_texts
from handful.model.options import AUTO_GROUPS, DEFAULT_RATE, NO_GROUPS, FitOptions, check_rate
from handful.model.pipeline import Pipeline
from handful.model.reading import UnlabelledSet
from handful.model.rule import Prediction
from handful.model.scorer import Scores
from handful.model.table import ExampleTable


class EmbeddingClassifier(Classifier):
    """Classifies vectors from any encoder, of images, text or sound.

    Args:
        head: "calibrated", "ideal", "prototype", or one that another package registers.
        false_reject_rate: The share of good inputs that may be called unknown.
        spaces: The widths of the embedding spaces, if the columns are several side by side.
    """

    def __init__(
        self, *, head: str = DEFAULT_HEAD, false_reject_rate: float = DEFAULT_RATE, spaces: Sequence[int] | None = None
    ) -> None:
        self.head = head
        self.false_reject_rate = false_reject_rate
        self.spaces = spaces

    def fit(self, X: Any, y: Any, *, groups: Any = None, unlabelled: Any = None, others: Any = None) -> Self:
        """Fit on `X`, (samples, dimensions), and labels `y`, (samples,).

        Args:
            groups: (samples,) equal for shots of one object. Vectors alone show no groups but near-copies.
            unlabelled: (more samples, dimensions) from the same place, without labels.
            others: (more samples, dimensions) that are of none of the classes. Inputs like them are called unknown.
        """
        examples = self._examples(X, y, groups, reset=True)
        width = examples.embeddings.shape[1]
        spaces = (width,) if self.spaces is None else tuple(np.atleast_1d(self.spaces).tolist())
        if not all(isinstance(space, int) and space > 0 for space in spaces) or sum(spaces) != width:
            raise InputError(f"spaces={self.spaces!r} must be positive whole widths that add up to {width} columns.")
        check_rate(self.false_reject_rate)
        options, unlabelled_set = FitOptions(head=self.head, false_reject_rate=self.false_reject_rate), None
        if unlabelled is not None:
            vectors = self._vectors(unlabelled).astype(np.float32)
            unlabelled_set = UnlabelledSet(vectors, range(len(vectors)))
        pipeline = Pipeline.for_vectors(options, spaces)
        if others is not None:
            pipeline = replace(pipeline, head=replace(pipeline.head, others=self._vectors(others).astype(np.float32)))
        model = fit_table(examples, pipeline, unlabelled_set)
        model = model.with_reference(unlabelled_set.vectors) if unlabelled_set else model
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        self._adopt(replace(model, provenance=replace(model.provenance, feature_names=names)))
        self._loaded = None
        return self

    def add(self, X: Any, y: Any, *, groups: Any = None) -> Changes:
        """Take in more examples, of known or new classes; then fit again, in place."""
        model, changes = add_examples(self._fitted, self._examples(X, y, groups, reset=False))
        self._adopt(model)
        return changes

    def classify(self, X: Any) -> list[Prediction]:
        """One record a row, whose `label` is None if the row is unknown."""
        return self._fitted.classify_vectors(self._vectors(X))

    def evaluate(self, X: Any, y: Any, *, groups: Any = None) -> Evaluation:
        """Measure the model on labelled vectors that it has not seen. A class that it lacks counts as unknown."""
        return evaluate(self._test((X, y), groups))

    def _test(self, source: Any, groups: Any = None) -> TestRun:
        if not (isinstance(source, tuple) and len(source) == 2):
            raise InputError("A model of vectors is tested on vectors: give the pair (X, y).")
        table = self._examples(*source, groups, reset=False)
        return TestRun(self._fitted, table, self._fitted.classify_vectors(table.embeddings), [])

    def _examples(self, X: Any, y: Any, groups: Any, reset: bool) -> ExampleTable:
        _check_lengths(X)
        if isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object):
            check_labels(y)
        vectors, labels = validate_data(self, X, y, reset=reset, ensure_all_finite=False, dtype=[np.float32, float])
        if labels.dtype.kind not in "biuU":  # its warning about many classes with few examples does not apply here
            check_classification_targets(np.repeat(labels, 2))
        table = ExampleTable(_finite(vectors).astype(np.float32), labels.copy())
        return _grouped(table, groups)

    def _predictions(self, X: Any) -> list[Prediction]:
        return self.classify(X)

    def _scores(self, X: Any) -> Scores:
        return self._fitted.scorer(self._vectors(X))

    def _vectors(self, X: Any) -> np.ndarray:
        _check_lengths(X)
        return _finite(validate_data(self, X, reset=False, ensure_all_finite=False, dtype=[np.float32, float]))


def _grouped(table: ExampleTable, groups: Any) -> ExampleTable:
    if isinstance(groups, str) and groups not in (AUTO_GROUPS, NO_GROUPS):
        raise InputError(f"groups={groups!r} needs files: for vectors, give an array with one group for each.")
    return (
        table if groups is None or isinstance(groups, str) else replace(table, groups=group_texts(groups, len(table)))
    )


def _check_lengths(X: Any) -> None:
    if isinstance(X, list | tuple):
        for index, row in enumerate(X):
            if np.size(row) != np.size(X[0]):
                raise InputError(
                    f"Row {index} has {np.size(row)} values and row 0 has {np.size(X[0])}: make them equal."
                )


def _finite(vectors: np.ndarray) -> np.ndarray:
    usable = (np.abs(vectors) <= np.finfo(np.float32).max).all(1)
    if not usable.all():
        raise InputError(
            f"Row {usable.argmin()} holds NaN, infinity or a value too large for float32: mend or drop it."
        )
    return vectors
