"""The public functions that work on several models, or on none."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from handful.errors import InputError
from handful.estimators.base import Classifier
from handful.estimators.image_classifier import ImageClassifier
from handful.estimators.inputs import images_of, warn
from handful.estimators.loading import load
from handful.metrics.comparison import Comparison, check_model_count, compare_runs
from handful.model.pipeline import Pipeline


def compare(models: Iterable[Any] | Mapping[str, Any], source: Any) -> Comparison:
    """Each later model against the first, on the same labelled images.

    Args:
        models: Fitted estimators or model files, or a mapping from names to those.
        source: A folder, a table or a DataFrame, or the pair `(X, y)`.
    """
    if not isinstance(models, Mapping):
        given = [models] if isinstance(models, str | os.PathLike | Classifier) else list(models)
        names = [os.fspath(model) if isinstance(model, str | os.PathLike) else "" for model in given]
        names = [name if name and names.count(name) == 1 else f"model {n}" for n, name in enumerate(names, 1)]
        models = dict(zip(names, given, strict=True))
    check_model_count(len(models))
    runs = {name: _estimator(model)._test(source) for name, model in models.items()}
    warn(f"For {name}: {line}" for name, run in runs.items() for line in run.leakage_warnings())
    return compare_runs(runs)


def suggest(images: Any, n: int, model: Any = None) -> list[dict[str, Any]]:
    """The `n` images most worth labelling, as rows of `path`, `reason` and `closest`.

    Args:
        images: A folder, or a list of images. The `path` of an image in memory is its index.
        model: A fitted `ImageClassifier` or its file. One that is not fitted only chooses the encoder.
    """
    from handful.metrics.labelling import suggest_images

    estimator = ImageClassifier() if model is None else _estimator(model)
    if not isinstance(estimator, ImageClassifier):
        raise InputError("This model was fitted on vectors, so it cannot look at images: give an ImageClassifier.")
    fitted = estimator._fitted if estimator.__sklearn_is_fitted__() else None
    featurizer = (fitted or Pipeline.of(estimator._options())).featurizer
    rows, notes = suggest_images(
        images if isinstance(images, str | os.PathLike) else images_of(images), n, featurizer, fitted
    )
    warn(notes)
    return rows


def _estimator(model: Any) -> Any:
    if not isinstance(model, str | os.PathLike | Classifier):
        raise InputError(f"{type(model).__name__} is no model of Handful: give an estimator or a model file.")
    if not isinstance(estimator := model if isinstance(model, Classifier) else load(model), Classifier):
        raise InputError(f"{model} is no classifier, and only classifiers can be compared or suggest images.")
    return estimator
