"""A model file to an estimator."""

import os
from typing import Any

import numpy as np

from handful.estimators.embedding_classifier import EmbeddingClassifier
from handful.estimators.image_classifier import ImageClassifier
from handful.estimators.object_detector import ObjectDetector
from handful.graphs.runtime import CPU
from handful.model.model_file import load_model

ESTIMATORS: dict[str, Any] = {ObjectDetector.task.name: ObjectDetector}  # for the tasks that have their own


def load(
    path: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | None = None, device: str = CPU
) -> ImageClassifier | EmbeddingClassifier | ObjectDetector:
    """Read a model that `save` or `handful fit` wrote. No code in the file is run.

    Args:
        encoder: A folder with the weights of the model's encoder, for a machine that cannot download them.
        device: Where the encoder runs.
    """
    model = load_model(path, encoder, device)
    options, spaces = model.options, model.featurizer.spaces
    kind = ESTIMATORS.get(model.task.name, ImageClassifier)
    estimator = kind(**{name: getattr(options, name) for name in kind().get_params()})
    if model.featurizer.encoder is None:
        estimator = EmbeddingClassifier(spaces=spaces if len(spaces) > 1 else None)
        estimator.set_params(head=options.head, false_reject_rate=options.false_reject_rate)
        estimator.n_features_in_ = sum(spaces)
        if model.provenance.feature_names:
            estimator.feature_names_in_ = np.array(model.provenance.feature_names, object)
    estimator._adopt(model)
    estimator._loaded = model
    return estimator
