"""How accurate a model will be, from its own examples."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handful.heads.spaces import unit, unit_spaces
from handful.metrics.cross_validation import CrossValidation, cross_validate
from handful.metrics.tally import Share, Tally
from handful.model.audit import TRUSTED
from handful.model.model import Model
from handful.progress import Progress, silent

TAIL = 0.025  # beyond each end of the interval
FORGIVEN_ERRORS = 1  # by the upper end, since the whole model has more examples than any fold's
# The test of whether the labels follow the images at all
SHUFFLES = 499
SIGNIFICANT = 0.02
MOST_SHUFFLED, MOST_OF_A_CLASS = 200, 20
# When a class wants more examples
FEW_EXAMPLES = 5
WEAK_ACCURACY = 0.9


@dataclass(frozen=True)
class Estimate:
    """How often the closest class will be right, for new things of the known classes. None if nothing can be tested.

    Attributes:
        accuracy: The share of held-out answers that are right, among the labels that the audit trusts.
        low: The lower end of its 95% interval.
        high: The upper end.
        groups: How many different things were tested.
        agreement: The share of held-out answers that equal the given label, wrong labels included.
        is_accuracy: False if there are suspects and the labels cannot be told from random ones. The audit then has
            nothing to go by, and `accuracy` is only the agreement.
        tally: The held-out answers against the given labels.
        trusted: The same, without the suspects.
    """

    accuracy: float | None
    low: float | None
    high: float | None
    groups: int
    agreement: float | None
    is_accuracy: bool
    tally: Tally = field(repr=False)
    trusted: Tally = field(repr=False)


def estimate_accuracy(model: Model, progress: Progress = silent) -> Estimate:
    """Each group counts once. Each answer counts as far as the audit trusts the label that it is judged by."""
    tested = cross_validate(model, progress)
    labels, answers = model.classes[tested.labels], model.classes[tested.answers]
    kept = tested.trust > 0
    tallies = Tally.of(labels, answers, tested.groups), Tally.of(labels[kept], answers[kept], tested.groups[kept])
    if not len(labels):
        return Estimate(None, None, None, 0, None, False, *tallies)
    right, groups = tested.labels == tested.answers, len(np.unique(tested.groups))
    agreement = float(np.average(right, weights=tested.weights))
    weights = tested.weights * tested.trust
    trials = float(weights.sum())
    successes = max(trials - float(weights[~right].sum()), 0.0)  # so that no error gives exactly 1, however sums round
    high = _upper_end(successes + FORGIVEN_ERRORS, trials)
    if trials and _labels_follow_images(tested, model.featurizer.spaces):
        return Estimate(successes / trials, _lower_end(successes, trials), high, groups, agreement, True, *tallies)
    low, high = _lower_end(agreement * groups, groups), max(high, _upper_end(agreement * groups, groups))
    return Estimate(agreement, low, high, groups, agreement, bool(kept.all()), *tallies)


def _lower_end(successes: float, trials: float) -> float:
    """Of Clopper and Pearson's interval."""
    from scipy.special import betaincinv

    return float(betaincinv(successes, trials - successes + 1, TAIL)) if successes > 0 else 0.0


def _upper_end(successes: float, trials: float) -> float:
    return 1 - _lower_end(trials - successes, trials)


def _labels_follow_images(tested: CrossValidation, spaces: tuple[int, ...]) -> bool:
    """Whether classmates are more alike than under shuffled labels, by a permutation test on one shot of each thing.

    The audit finds a consistent part even among random labels, so its trust means something only if this holds.
    """
    firsts = np.unique(tested.groups, return_index=True)[1]
    by_class = [firsts[tested.labels[firsts] == label][:MOST_OF_A_CLASS] for label in np.unique(tested.labels)]
    rows = np.concatenate(by_class)[:MOST_SHUFFLED]
    vectors, labels = unit_spaces(tested.embeddings[rows], spaces), tested.labels[rows]
    centred = unit(vectors - vectors.mean(0))
    cosines, generator = centred @ centred.T, np.random.default_rng(0)

    def likeness(labels: np.ndarray) -> float:
        return round(float(cosines[labels[:, None] == labels].sum(dtype=np.float64)), 6)

    given = likeness(labels)
    as_alike = sum(likeness(generator.permutation(labels)) >= given for _ in range(SHUFFLES))
    return (as_alike + 1) / (SHUFFLES + 1) <= SIGNIFICANT


def confused_pairs(estimate: Estimate) -> list[tuple[tuple[str, ...], int]]:
    """Two classes and how often either was taken for the other, the most frequent first."""
    pairs: Counter[tuple[str, ...]] = Counter()
    for label, answer, count in estimate.trusted.confusions:
        pairs[tuple(sorted([str(label), str(answer)]))] += count
    return pairs.most_common()


def things_by_class(model: Model, among: np.ndarray) -> Counter[Any]:
    """How many different things each class has, among the examples where `among` is True."""
    pairs = zip(model.audit.label[among].tolist(), model.audit.group[among].tolist(), strict=True)
    return Counter(label for label, _ in set(pairs))


def classes_wanting_examples(model: Model, estimate: Estimate) -> list[tuple[Any, Share | int]]:
    """Weak classes with their accuracy, and small ones with their size. Those that could be worst come first."""
    sizes = things_by_class(model, np.isin(model.audit.verdict, TRUSTED))
    shares = {label: estimate.trusted.by_class.get(label, Share(0, 0)) for label in model.classes.tolist()}
    wanting: list[tuple[Any, Share | int]] = []
    for label, share in sorted(shares.items(), key=lambda item: item[1].low):
        if share.count < WEAK_ACCURACY * share.total:
            wanting.append((label, share))
        elif sizes[label] < FEW_EXAMPLES:
            wanting.append((label, sizes[label]))
    return wanting
