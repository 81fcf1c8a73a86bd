"""Tests a classifier on its own examples, by fits without their group, their whole class, or their whole site."""

from dataclasses import dataclass, replace

import numpy as np

from handful.heads import Examples, Head, HeldOut
from handful.heads.examples import held_out_folds, shares_of, sort_key
from handful.heads.parallel import one_thread_if_small
from handful.heads.threshold import least_rejecting_rate
from handful.model.groups import Merged, merge_copies
from handful.model.held_out_answers import HeldOutAnswers
from handful.model.model import Model
from handful.model.scorer import HeadScorer
from handful.model.table import ExampleTable, LabelledBy
from handful.progress import Progress, silent

# Up to so many examples, so many folds.
FOLDS_BY_SIZE = ((200, 10), (500, 5), (np.inf, 3))
CLASS_FOLDS_BY_SIZE = ((200, 10), (500, 4), (np.inf, 1))
SITE_FOLDS_BY_SIZE = ((500, 10), (np.inf, 4))  # Further sites share a fold.
CLASS_STEP = 10  # A fold of classes leaves out every tenth class, or one.
INDEPENDENCE = 0.5  # of the classes that an unknown may resemble, from 0 to 1; chosen on validation classes
LEAST_PROBABILITY = 1e-30  # keeps a logarithm finite


@dataclass(frozen=True)
class CrossValidation:
    """One row for each distinct example that could be tested without its group.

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


def held_out_answers(model: Model, progress: Progress = silent) -> HeldOutAnswers:
    """Those that the model keeps. If it has none, it is fitted afresh for each fold, so that cleaning sees no test."""
    if model.held_out_answers:
        return model.held_out_answers
    pipeline = model.pipeline
    merged = merge_copies(model.examples, model.audit.group, pipeline.head.name_vectors)
    examples, head = merged.examples, model.task.head(pipeline, merged.classes)
    plain, nothing = head, np.full(len(examples), np.nan)
    if pipeline.head.unlabelled:  # Those images would show the class or the site that is left out.
        plain = model.task.head(replace(pipeline, head=replace(pipeline.head, unlabelled={})), merged.classes)
    log_probabilities = _without_groups(head, examples, progress)
    scores = _without_classes(plain, examples, progress)
    rates = nothing
    if plain is not head and examples.n_classes > 1:
        rates = least_rejecting_rate(_calibrated(plain, examples)[1], scores, plain.default_threshold)
    elsewhere = _without_sites(plain, merged, model.examples, progress)
    columns = np.arange(len(examples)), log_probabilities, scores, rates, *elsewhere
    of_distinct = HeldOutAnswers(np.array(head.gives_chances), *columns)
    return of_distinct.rearranged(merged.row, merged.row)


# The fits. Each function's results have a row for each distinct example, which is NaN if it was not tested.


def _without_groups(head: Head, examples: Examples, progress: Progress) -> np.ndarray:
    """Log probabilities. An example is not tested if no classmate lies in another fold, or its label was proposed."""
    found = np.full((len(examples), examples.n_classes), np.nan, np.float16)
    count = _fold_count(FOLDS_BY_SIZE, examples)
    folds = list(held_out_folds(examples, count, ~examples.is_proposed)) if examples.n_classes > 1 else []
    for done, (rest, asked) in enumerate(folds, 1):
        training, classes = examples.subset(rest)
        probabilities = np.zeros((asked.sum(), examples.n_classes))
        with one_thread_if_small(len(training)):
            probabilities[:, classes] = HeadScorer(head, head.fit(training).state)(examples.embeddings[asked])[0]
        found[asked] = np.log(probabilities.clip(LEAST_PROBABILITY))
        progress("Estimating accuracy", done, len(folds))
    return found


def _without_classes(head: Head, examples: Examples, progress: Progress) -> np.ndarray:
    """Unknown scores."""
    scores, step = np.full(len(examples), np.nan), min(examples.n_classes, CLASS_STEP)
    # The classes' order follows from their vectors, so that their names do not matter.
    order = np.argsort(np.bincount(examples.labels, sort_key(examples.embeddings)) / np.bincount(examples.labels))
    count = min(_fold_count(CLASS_FOLDS_BY_SIZE, examples), step) if step > 1 else 0
    for fold in range(count):
        left_out = np.isin(examples.labels, order[fold::step])
        training = examples.subset(~left_out)[0]
        with one_thread_if_small(len(training)):
            scores[left_out] = HeadScorer(head, head.fit(training).state)(examples.embeddings[left_out])[1]
        progress("Trying unknown classes", fold + 1, count)
    return scores


def _without_sites(head: Head, merged: Merged, given: ExampleTable, progress: Progress) -> np.ndarray:
    """(2, examples) whether the answer was right, and from which rate it is rejected.

    An example is tested only if its class occurs at another site. Examples without a site take no part, because they
    may be from the site that is left out.
    """
    examples, located = merged.examples, given.readable & (given.sites != "")
    found, names = np.full((2, len(examples)), np.nan), np.unique(given.sites[located]).tolist()
    count = min(len(names), _fold_count(SITE_FOLDS_BY_SIZE, examples)) if len(names) > 1 else 0

    def taken_at(sites: list[str]) -> np.ndarray:
        return np.isin(np.arange(len(examples)), merged.row[located & np.isin(given.sites, sites)])

    for fold in range(count):
        left_out = taken_at(names[fold::count])
        rest = taken_at(names) & ~np.isin(examples.group_ids, examples.group_ids[left_out])
        asked = left_out & np.isin(examples.labels, examples.labels[rest]) & ~examples.is_proposed
        if len(np.unique(examples.labels[rest])) > 1 and asked.any():
            training, classes = examples.subset(rest)
            scorer, held_out = _calibrated(head, training)
            probabilities, scores = scorer(examples.embeddings[asked])
            found[0, asked] = classes[probabilities.argmax(1)] == examples.labels[asked]
            found[1, asked] = least_rejecting_rate(held_out, scores, head.default_threshold)
        progress("Trying new sites", fold + 1, count)
    return found


def _calibrated(head: Head, examples: Examples) -> tuple[HeadScorer, HeldOut]:
    with one_thread_if_small(len(examples)):
        fit = head.fit(examples)
        return HeadScorer(head, fit.state), fit.held_out or head.held_out(examples, fit)


def _fold_count(by_size: tuple[tuple[float, int], ...], examples: Examples) -> int:
    return next(count for size, count in by_size if len(examples) <= size)


# What follows from the answers


def cross_validation_of(model: Model, answers: HeldOutAnswers) -> CrossValidation:
    examples, audit, distinct = model.examples, model.audit, answers.distinct

    def any_copy(marked: np.ndarray) -> np.ndarray:
        return np.isin(distinct, distinct[marked])

    is_tested = ~np.isnan(answers.log_probabilities[:, 0]) & any_copy(examples.labelled_by != LabelledBy.MODEL)
    rows = answers.once_each(is_tested)
    return CrossValidation(
        probabilities=np.exp(answers.log_probabilities[rows].astype(np.float32)),
        embeddings=examples.embeddings[rows],
        labels=np.searchsorted(model.classes, examples.labels[rows]),
        groups=audit.group[rows],
        trust=np.where(audit.suspect, 0, 1 - audit.suspicion)[rows],
        from_source=any_copy(examples.labelled_by == LabelledBy.SOURCE)[rows],
    )


def unknowns_caught(model: Model, answers: HeldOutAnswers) -> float | None:
    """The share of a class that is called unknown when the model is fitted without it, on average over classes.

    None if there is only one class.
    """
    rows = answers.once_each(~np.isnan(answers.unknown_score) & ~model.audit.suspect)
    if not len(rows):
        return None
    if model.pipeline.head.unlabelled:
        is_caught = answers.unknown_from_rate[rows] <= model.false_reject_rate
    else:
        is_caught = answers.unknown_score[rows] > model.rule.unknown_above
    labels, groups = model.examples.labels[rows], model.audit.group[rows]
    of_classes = (labels == label for label in np.unique(labels))
    share = np.mean([np.average(is_caught[own], weights=shares_of(groups[own])) for own in of_classes])
    # The whole model has more classes for an unknown to resemble. If they were independent, the share that escapes all
    # of them would be a power of that which escapes the remaining ones.
    left_out = -(-len(model.classes) // CLASS_STEP)
    return float(share ** (1 + INDEPENDENCE * left_out / (len(model.classes) - left_out)))
