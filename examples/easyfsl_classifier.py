"""Scores a classifier of easyfsl, BD-CSPN, beside Handful's methods. Any other of its classifiers fits the same lines.

docs/research-extending.md says how to install easyfsl. Then:
handful bench examples/easyfsl_classifier.py simpleshot oslo --suite open-world
"""

import easyfsl_compatibility  # noqa: F401
import torch
from easyfsl.methods import BDCSPN

from handful.research.methods import Method, Prediction


class EasyFsl(Method):
    title = "BD-CSPN (easyfsl)"
    transductive = BDCSPN.is_transductive()

    def predict(self, support: torch.Tensor, queries: torch.Tensor) -> Prediction:
        """easyfsl takes one episode at a time. Its default backbone passes features through unchanged."""
        _, way, shot, _ = support.shape
        classifier, labels, logits = BDCSPN(), torch.arange(way, device=support.device).repeat_interleave(shot), []
        for examples, asked in zip(support.flatten(1, 2), queries, strict=True):
            classifier.process_support_set(examples, labels)
            logits.append(classifier(asked))
        return Prediction(torch.stack(logits))
