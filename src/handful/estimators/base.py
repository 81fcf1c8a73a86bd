"""What the estimators share."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from handful.errors import InputError
from handful.metrics.drift import Drift, check_drift
from handful.model.editing import Changes, remove_examples
from handful.model.model import Model
from handful.model.model_file import save_model
from handful.model.replacing import save_edited
from handful.model.rule import Prediction
from handful.model.scorer import Scores
from handful.report.summary import model_summary


class Estimator(BaseEstimator):
    """Holds a fitted model, of any task."""

    _model: Model
    _loaded: Model | None = None  # as it was last loaded or saved, unless it has been fitted afresh since

    def _adopt(self, model: Model) -> None:
        self._model, self.classes_, self.audit_ = model, model.classes, model.audit

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _tested(self) -> Model:
        """The model, which from now on keeps what its estimate rests on."""
        self._model = self._fitted.task.tested(self._fitted)
        return self._model

    def remove(self, examples: Iterable[str | int] = (), *, classes: Iterable[Any] = ()) -> Changes:
        """Take out examples, by index or by their `audit_.path`, and whole classes; then fit again, in place."""
        examples, classes = ([given] if isinstance(given, str | int) else given for given in (examples, classes))
        model, changes = remove_examples(self._fitted, examples, classes)
        self._adopt(model)
        return changes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, whole or not at all.

        A fresh fit replaces whatever is there. A loaded model does not replace a file to which another program has
        added examples meanwhile.
        """
        if self._loaded is None:
            save_model(self._tested(), path)
            return
        is_refitted = self._fitted.scorer is not self._loaded.scorer  # Otherwise its head may not even be installed.
        model = self._tested() if is_refitted else self._fitted
        save_edited(model, self._loaded, Path(path), "load it again and repeat your changes")
        self._loaded = model


class Classifier(ClassifierMixin, Estimator, ABC):
    """A classifier that audits its examples and can say "unknown".

    Attributes:
        classes_: The labels, sorted.
        audit_: The verdict on every example.
        false_reject_rate_: The share of good inputs that `threshold_` is expected to reject. It is above
            `false_reject_rate` if there are too few examples to support that, and None if it is uncalibrated.
    """

    # With metadata routing on, a search passes the groups to every fit without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @abstractmethod
    def _scores(self, X: Any) -> Scores:
        """Of the inputs, which are checked first."""

    @abstractmethod
    def _predictions(self, X: Any) -> Iterable[Prediction]:
        """Of any number of inputs, which need not be held at once."""

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.false_reject_rate_ = model.threshold.rate

    @property
    def threshold_(self) -> float:
        """An input whose unknown score is above this is unknown. A value that you set is saved and exported too."""
        return self._fitted.threshold.value

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        if not (isinstance(value, Real) and not np.isnan(float(value))):
            raise InputError(f"The threshold is {value!r}: give a number.")
        self._adopt(self._fitted.with_threshold(float(value)))

    def predict(self, X: Any) -> np.ndarray:
        """The best known class of each input, even of one that is unknown."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, classes) chances, given that the input is of a known class."""
        return self._scores(X)[0]

    def unknown_score(self, X: Any) -> np.ndarray:
        """(samples,) scores that grow with doubt that the input is of any known class."""
        return self._scores(X)[1]

    def is_unknown(self, X: Any) -> np.ndarray:
        """(samples,) True where the unknown score is above `threshold_`."""
        return self._fitted.rule.is_unknown(self.unknown_score(X))

    def estimate(self) -> Any:
        """How accurate the model will be on new objects, from folds of its own examples that keep each group whole.

        For an inspection model, this is what will escape and what will be scrapped.
        """
        return self._fitted.task.estimate(self._tested())

    def summary(self) -> str:
        """What `handful fit` prints: how good the model is, on which images, what is wrong, and what to do next."""
        return "\n".join(model_summary(self._fitted, self.estimate()))

    def count(self, X: Any) -> list[dict[str, Any]]:
        """How many of the inputs are of each class, corrected for the model's errors, as `predict --counts` lists."""
        probabilities, scores = self._scores(X)
        return self._fitted.task.count(self._tested(), probabilities, self._fitted.rule.is_unknown(scores))

    def check(self, X: Any) -> Drift:
        """Whether the inputs are still like the examples, so that the model's figures hold for them.

        Example:
            >>> if (found := model.check("todays-photos")).drifted:
            ...     print(found.reason)
        """
        return check_drift(self._fitted, map(self._fitted.row, self._predictions(X)))

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        """For a notebook: scikit-learn's picture of the estimator, and then the audit."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        if self.__sklearn_is_fitted__():
            bundle["text/html"] = bundle.get("text/html", "") + self.audit_._repr_html_()
        return bundle
