"""How accurate a model will be, from its own examples and from a sample of the images that it will meet.

Held-out examples measure that directly if they were drawn at random. Those that `suggest` or the review page chose are
the hard and the rare ones, and understate it. The model's mean confidence on the unlabelled images from which they were
chosen does not depend on that choice, so it leads wherever there are such images.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handful.heads.spaces import unit, unit_spaces
from handful.metrics.cross_validation import CrossValidation, cross_validation_of, held_out_answers, unknowns_caught
from handful.metrics.sites import SiteResult, mean_over_sites, results_by_site
from handful.metrics.tally import Share, Tally
from handful.model.audit import TRUSTED
from handful.model.held_out_answers import HeldOutAnswers
from handful.model.model import Model
from handful.progress import Progress, silent

TAIL = 0.025  # beyond each end of the interval
FORGIVEN_ERRORS = 1  # by the upper end, since the whole model has more examples than any fold's
FEWEST_GROUPS, MOST_SHORTFALL = 8, 1 / 3  # With fewer tests, or a lower end further down, no figure is worth stating.
FEWEST_FROM_SOURCE = 3  # in a class, for them to be tested without the doubtful images that review added
# The use of unlabelled images. These were chosen on validation classes.
FEWEST_UNLABELLED = 20
HELD_OUT_SHARE = 0.25  # the say of the held-out answers
CALIBRATION_WORTH = 40  # in examples: how firmly the confidence is taken to be right before they are seen
TRIALS_AN_EXAMPLE = 1.5  # what a held-out example is worth beside the unlabelled images
BACKGROUND_LOSS = 0.7  # The share of right answers lost on other backgrounds is this times the square of `follows`.
# The test of whether the labels follow the images at all
SHUFFLES = 499
SIGNIFICANT = 0.02
MOST_SHUFFLED, MOST_OF_A_CLASS = 200, 20
# When a class wants more examples
FEW_EXAMPLES = 5
WEAK_ACCURACY = 0.9


@dataclass(frozen=True)
class Estimate:
    """What to expect of new objects. The figures are None where nothing can be tested.

    The audit cannot tell a wrong label from a hard but correct example. So there are two readings of the suspects, and
    the interval covers both.

    Attributes:
        accuracy: How often the closest class will be right for images of the known classes, if the suspects' labels
            are right. This is the cautious reading.
        low: The lower end of the 95% interval.
        high: The upper end.
        groups: How many different objects were tested.
        agreement: The share of held-out answers that equal the given label, wrong labels included.
        is_accuracy: False if there are suspects and the labels cannot be told from random ones. The audit then has
            nothing to go by, and `accuracy` is only the agreement.
        tally: The held-out answers against the given labels.
        trusted: The same, without the suspects.
        without_suspects: The accuracy if the suspects' labels are wrong, as the audit thinks.
        unknowns_caught: The share of the images of another, similar class that will be called unknown.
        unlabelled: How many unlabelled images the figures rest on too.
        follows_background: The share of answers that followed the background when it was swapped, before the model
            learned against that. None if nothing was swapped, as for scenes and textures.
        on_same_backgrounds: Only where the answers followed the background: the accuracy while each class keeps its
            own. `accuracy` and `low` are then for backgrounds that change.
        new_site: With sites, how often the closest class will be right at one that gave no example.
        by_site: The result of each site, when it was left out.
    """

    accuracy: float | None
    low: float | None
    high: float | None
    groups: int
    agreement: float | None
    is_accuracy: bool
    tally: Tally = field(repr=False)
    trusted: Tally = field(repr=False)
    without_suspects: float | None = None
    unknowns_caught: float | None = None
    unlabelled: int = 0
    follows_background: float | None = None
    on_same_backgrounds: float | None = None
    new_site: float | None = None
    by_site: dict[str, SiteResult] = field(default_factory=dict, repr=False)

    @property
    def is_informative(self) -> bool:
        """Whether enough was tested for `accuracy` to mean something."""
        return self.groups >= FEWEST_GROUPS and (self.accuracy or 0.0) - (self.low or 0.0) <= MOST_SHORTFALL


def estimate_accuracy(model: Model, progress: Progress = silent) -> Estimate:
    """Each group counts once."""
    held_out, head = held_out_answers(model, progress), model.pipeline.head
    by_site = results_by_site(model, held_out)
    found = replace(_like_the_examples(model, held_out), new_site=mean_over_sites(by_site), by_site=by_site)
    found, follows = replace(found, follows_background=head.follows_background), head.follows_background or 0.0
    if not head.against_backgrounds or found.accuracy is None or found.low is None:
        return found
    # Held-out examples keep their backgrounds, so they cannot show the loss. At worst, learning has mended nothing.
    kept = 1 - BACKGROUND_LOSS * follows**2
    lowered = replace(found, accuracy=kept * found.accuracy, low=(1 - follows) * found.low)
    trusting = found.without_suspects and kept * found.without_suspects
    return replace(lowered, without_suspects=trusting, on_same_backgrounds=found.accuracy)


def _like_the_examples(model: Model, held_out: HeldOutAnswers) -> Estimate:
    tested, confidences = cross_validation_of(model, held_out), _confidences(model, held_out)
    labels, answers = model.classes[tested.labels], model.classes[tested.answers]
    kept = tested.trust > 0
    tallies = Tally.of(labels, answers, tested.groups), Tally.of(labels[kept], answers[kept], tested.groups[kept])
    caught = unknowns_caught(model, held_out)
    if not len(labels):
        return Estimate(None, None, None, 0, None, False, *tallies, unknowns_caught=caught)
    agreement = float(np.average(tested.labels == tested.answers, weights=tested.weights))
    follows = bool(kept.any()) and _labels_follow_images(tested, model.featurizer.spaces)
    confidences = confidences if follows or kept.all() else confidences[:0]
    counts = np.ones(len(labels), bool) if len(confidences) else _representative(tested)
    weights = np.where(counts, tested.weights, 0)
    cautious, low, high = expected_accuracy(tested, weights, confidences)
    trusting, _, highest = expected_accuracy(tested, weights * tested.trust, confidences)
    return Estimate(
        cautious,
        low,
        max(high, highest),
        len(np.unique(tested.groups[counts])),
        agreement,
        follows or bool(kept.all()),
        *tallies,
        without_suspects=max(trusting, cautious) if follows else None,
        unknowns_caught=caught,
        unlabelled=len(confidences),
    )


def expected_accuracy(
    tested: CrossValidation, weights: np.ndarray, confidences: np.ndarray
) -> tuple[float, float, float]:
    """The accuracy and the ends of its interval.

    Args:
        weights: (tested,) how much each held-out answer counts.
        confidences: Those of the answers for the unlabelled images. It may be empty.
    """
    right, trials = tested.labels == tested.answers, float(weights.sum())
    if not trials:
        return 0.0, 0.0, 1.0
    value = float(np.average(right, weights=weights))
    if len(confidences):
        # The held-out answers show whether the model is more often right than it thinks, or less.
        surplus = weights @ (right - tested.probabilities.max(1)) / (trials + CALIBRATION_WORTH)
        believed = float(np.clip(confidences.mean() + surplus, 0, 1))
        value, trials = HELD_OUT_SHARE * value + (1 - HELD_OUT_SHARE) * believed, TRIALS_AN_EXAMPLE * trials
    successes = value * trials
    return value, _lower_end(successes, trials), _upper_end(successes + FORGIVEN_ERRORS, trials)


def _confidences(model: Model, held_out: HeldOutAnswers) -> np.ndarray:
    """Of the reference images that the model accepts. Empty if they are few or unlike the examples."""
    if len(model.reference) < FEWEST_UNLABELLED or not held_out.are_chances:
        return np.zeros(0)
    probabilities, scores = model.scorer(model.reference)
    accepted = probabilities.max(1)[~model.rule.is_unknown(scores)]
    return accepted if len(accepted) >= max(FEWEST_UNLABELLED, len(scores) / 4) else accepted[:0]


def _representative(tested: CrossValidation) -> np.ndarray:
    """(tested,) False for the doubtful images that were labelled in review, where their class has enough others."""
    enough = np.bincount(tested.labels, tested.from_source * tested.weights) >= FEWEST_FROM_SOURCE
    return np.asarray(tested.from_source | ~enough[tested.labels])


def _lower_end(successes: float, trials: float) -> float:
    """Of Clopper and Pearson's interval."""
    from scipy.special import betaincinv

    return float(betaincinv(successes, trials - successes + 1, TAIL)) if successes > 0 else 0.0


def _upper_end(successes: float, trials: float) -> float:
    return 1 - _lower_end(trials - successes, trials)


def _labels_follow_images(tested: CrossValidation, spaces: tuple[int, ...]) -> bool:
    """Whether classmates are more alike than under shuffled labels, by a permutation test on one shot of each object.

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


def groups_by_class(model: Model, among: np.ndarray) -> Counter[Any]:
    """How many different objects each class has, among the examples where `among` is True."""
    pairs = zip(model.audit.label[among].tolist(), model.audit.group[among].tolist(), strict=True)
    return Counter(label for label, _ in set(pairs))


def classes_wanting_examples(model: Model, estimate: Estimate) -> list[tuple[Any, Share | int]]:
    """Weak classes with their accuracy, and small ones with their size. Those that could be worst come first."""
    sizes = groups_by_class(model, np.isin(model.audit.verdict, TRUSTED))
    shares = {label: estimate.trusted.by_class.get(label, Share(0, 0)) for label in model.classes.tolist()}
    wanting: list[tuple[Any, Share | int]] = []
    for label, share in sorted(shares.items(), key=lambda item: item[1].low):
        if share.count < WEAK_ACCURACY * share.total:
            wanting.append((label, share))
        elif sizes[label] < FEW_EXAMPLES:
            wanting.append((label, sizes[label]))
    return wanting
