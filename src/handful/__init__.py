"""An image classifier from a handful of imperfect examples: it audits them and can say unknown."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from handful.version import __version__ as __version__

if TYPE_CHECKING:
    from handful.errors import HandfulError
    from handful.estimators.embedding_classifier import EmbeddingClassifier
    from handful.estimators.functions import compare, suggest
    from handful.estimators.image_classifier import ImageClassifier
    from handful.estimators.loading import load
    from handful.estimators.object_detector import ObjectDetector
    from handful.model.audit import Audit
    from handful.model.editing import Changes
    from handful.model.rule import Prediction

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this when it loads, whoever imports it

__all__ = [
    "Audit",
    "Changes",
    "EmbeddingClassifier",
    "HandfulError",
    "ImageClassifier",
    "ObjectDetector",
    "Prediction",
    "compare",
    "load",
    "suggest",
]

_HOMES = {
    "Audit": "handful.model.audit",
    "Changes": "handful.model.editing",
    "EmbeddingClassifier": "handful.estimators.embedding_classifier",
    "HandfulError": "handful.errors",
    "ImageClassifier": "handful.estimators.image_classifier",
    "ObjectDetector": "handful.estimators.object_detector",
    "Prediction": "handful.model.rule",
    "compare": "handful.estimators.functions",
    "suggest": "handful.estimators.functions",
    "load": "handful.estimators.loading",
}


def __getattr__(name: str) -> Any:
    """Import on first use: scikit-learn alone takes longer than `handful --help` may."""
    if name not in _HOMES:
        raise AttributeError(f"module 'handful' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
