"""What a model answers for its own examples when it is fitted without their group, or without their whole class."""

from dataclasses import dataclass, replace

import numpy as np

from handful.heads.examples import held_out_folds, shares_of, sort_key
from handful.heads.parallel import one_thread_if_small
from handful.heads.threshold import threshold_for
from handful.model.groups import merge_copies
from handful.model.model import Model
from handful.model.scorer import HeadScorer
from handful.model.table import LabelledBy
from handful.progress import Progress, silent

FOLDS_BY_SIZE = ((200, 10), (500, 5), (np.inf, 3))  # up to so many examples, so many folds
CLASS_FOLDS_BY_SIZE = ((200, 10), (500, 4), (np.inf, 1))  # each leaves out a tenth of the classes, or one
INDEPENDENCE = 0.5  # of the classes that an unknown may resemble, from 0 to 1; chosen on validation classes


@dataclass(frozen=True)
class CrossValidation:
    """One row for each distinct example that could be tested.

    Attributes:
        probabilities: (tested, classes) from the fit that did not see it.
        labels: The class number that it was given.
        groups: Equal for shots of one object.
        trust: The audit's chance that its label is right; 0 for a suspect.
        from_source: False where the user gave the label in review, to an image that was shown for being doubtful.
    """

    probabilities: np.ndarray
    embeddings: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    trust: np.ndarray
    from_source: np.ndarray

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
    by_source = (model.examples.labelled_by == LabelledBy.SOURCE)[readable]
    from_source = np.bincount(merged.row[readable], by_source) > 0
    columns = (probabilities, examples.embeddings, examples.labels, examples.group_ids, trust, from_source)
    return CrossValidation(*(column[probabilities.any(1)] for column in columns))


def unknowns_caught(model: Model, progress: Progress = silent) -> float | None:
    """The share of a class that is called unknown when the model is fitted without it, on average over classes.

    The unlabelled images take no part, because they would show the class that is left out. None if there is only one.
    """
    if len(model.classes) < 2:
        return None
    merged = merge_copies(model.examples, model.audit.group, model.pipeline.head.name_vectors)
    examples, plain = merged.examples, replace(model.pipeline, head=replace(model.pipeline.head, unlabelled={}))
    head, trusted = model.task.head(plain, merged.classes), np.zeros(len(examples), bool)
    trusted[merged.row[model.examples.readable & ~model.audit.suspect]] = True
    threshold = model.rule.unknown_above
    if model.pipeline.head.unlabelled:  # The model's own threshold is on another scale.
        held_out = head.held_out(examples, head.fit(examples))
        threshold = threshold_for(held_out, model.false_reject_rate, head.default_threshold).value
    count = next(count for size, count in CLASS_FOLDS_BY_SIZE if len(examples) <= size)
    # The classes' order follows from their vectors, so that their names do not matter.
    order = np.argsort(np.bincount(examples.labels, sort_key(examples.embeddings)) / np.bincount(examples.labels))
    folds = [order[start :: min(len(order), 10)] for start in range(min(count, len(order)))]
    shares = []
    for done, left_out in enumerate(folds, 1):
        training = examples.subset(~np.isin(examples.labels, left_out))[0]
        with one_thread_if_small(len(training)):
            scorer = HeadScorer(head, head.fit(training).state)
        for label in np.intersect1d(left_out, examples.labels[trusted]):
            asked = trusted & (examples.labels == label)
            is_caught = scorer(examples.embeddings[asked])[1] > threshold
            shares.append(np.average(is_caught, weights=shares_of(examples.group_ids[asked])))
        progress("Trying unknown classes", done, len(folds))
    # The whole model has more classes for an unknown to resemble. If they were independent, the share that escapes all
    # of them would be a power of that which escapes the remaining ones.
    remaining = len(order) - len(folds[0])
    return float(np.mean(shares) ** (1 + INDEPENDENCE * len(folds[0]) / remaining)) if shares else None
