"""What a model answers for each of its own examples when it is fitted without that example's group."""

from dataclasses import dataclass

import numpy as np

from handful.heads.examples import held_out_folds, shares_of
from handful.heads.parallel import one_thread_if_small
from handful.model.groups import merge_copies
from handful.model.model import Model
from handful.model.scorer import HeadScorer
from handful.progress import Progress, silent

FOLDS_BY_SIZE = ((200, 10), (500, 5), (np.inf, 3))  # up to so many examples, so many folds


@dataclass(frozen=True)
class CrossValidation:
    """One row for each distinct example that could be tested.

    Attributes:
        probabilities: (tested, classes) from the fit that did not see it.
        labels: The class number that it was given.
        groups: Equal for shots of one object.
        trust: The audit's chance that its label is right; 0 for a suspect.
    """

    probabilities: np.ndarray
    embeddings: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    trust: np.ndarray

    @property
    def answers(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def weights(self) -> np.ndarray:
        """Each group's rows share a weight of 1."""
        return shares_of(self.groups)


def cross_validate(model: Model, progress: Progress = silent) -> CrossValidation:
    """Fit afresh without each fold, so that cleaning sees no held-out example.

    An example is not tested if no classmate lies in another fold, or if the model itself proposed its label.
    """
    merged = merge_copies(model.examples, model.audit.group, model.pipeline.head.name_vectors)
    examples, head = merged.examples, model.task.head(model.pipeline, merged.classes)
    probabilities = np.zeros((len(examples), len(merged.classes)), np.float32)
    count = next(count for size, count in FOLDS_BY_SIZE if len(examples) <= size)
    folds = list(held_out_folds(examples, count, ~examples.is_proposed)) if len(merged.classes) > 1 else []
    for done, (rest, asked) in enumerate(folds, 1):
        training, classes = examples.subset(rest)
        with one_thread_if_small(len(training)):
            scorer = HeadScorer(head, head.fit(training).state)
            probabilities[np.ix_(asked, classes)] = scorer(examples.embeddings[asked])[0]
        progress("Estimating accuracy", done, len(folds))
    readable = model.examples.readable
    trust = np.zeros(len(examples))
    trust[merged.row[readable]] = np.where(model.audit.suspect, 0, 1 - model.audit.suspicion)[readable]
    columns = (probabilities, examples.embeddings, examples.labels, examples.things, trust)
    return CrossValidation(*(column[probabilities.any(1)] for column in columns))
