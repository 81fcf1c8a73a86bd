"""How many images of each class a batch holds, corrected for the model's errors and for its unknowns.

Shapes: N images of the batch, C classes.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.heads.centroid_audit import class_sums
from handful.metrics.cross_validation import CrossValidation, cross_validation_of, held_out_answers
from handful.metrics.tally import Z95
from handful.model.model import Model
from handful.model.rule import Status
from handful.progress import Progress, silent

COLUMNS = ("label", "counted", "estimated", "low", "high")

ROUNDS = 40
TEMPERATURES = np.geomspace(1 / 8, 8, 43)
TEMPERATURE_DOUBT = 0.25  # the deviation of its logarithm, before any example is seen
SLIPS = 0.005  # the least likelihood of a label, so that one wrong one cannot set the temperature
BATCH_WORTH = 5  # held-out examples of a class; so much do the errors count that the batch's own probabilities imply
UNSEEN_ERRORS = 0.3  # in each class, of kinds that no held-out example made
LEAST_RECALL = 0.5  # below this, the doubt about a class is no longer magnified
FEWEST_CAUGHT = 0.35  # the share of unknowns that is called unknown, at a guess, if they resemble the classes
RATE_DEVIATIONS = 3  # the rejection rate has a long upper tail
TINY = 1e-9


def count_rows(model: Model, rows: Iterable[Mapping[str, Any]], progress: Progress = silent) -> list[dict[str, Any]]:
    """The task's counts for rows of `handful predict` that have their probabilities."""
    columns, probabilities, unknown = model.probability_columns, [], []
    for row in rows:
        if row["status"] != Status.ERROR:  # An image far outside an instrument's scale is unknown, and like no class.
            chances = [1 / len(columns) if row["error"] else row[column] for column in columns]
            probabilities.append(np.array(chances, np.float32))
            unknown.append(row["status"] == Status.UNKNOWN)
    if not unknown:
        raise InputError("There is no readable image to count: check the paths.")
    return model.task.count(model, np.array(probabilities), np.array(unknown), progress)


def count_classes(
    model: Model, probabilities: np.ndarray, unknown: np.ndarray, progress: Progress = silent
) -> list[dict[str, Any]]:
    """A row for each class, and a last one without a label for the images of no known class.

    Args:
        probabilities: (N, C) the model's answers.
        unknown: (N,) True where it called the image unknown.
    """
    classes = len(model.classes)
    counted = np.bincount(np.where(unknown, classes, probabilities.argmax(1)), minlength=classes + 1)
    rate = model.threshold.rate or model.false_reject_rate
    tested = cross_validation_of(model, held_out_answers(model, progress))
    estimated, low, high = estimate_counts(probabilities, unknown, tested, rate, float(model.held_out.weights.sum()))
    columns = (
        [*model.classes.tolist(), None],
        counted.tolist(),
        _whole(estimated).tolist(),
        low.tolist(),
        high.tolist(),
    )
    return [dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]


def estimate_counts(
    probabilities: np.ndarray, unknown: np.ndarray, tested: CrossValidation, rate: float, rate_trials: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(C + 1,) estimates and the whole ends of their 95% intervals; the last is of the unknowns.

    Args:
        rate: The share of known images that should be called unknown, as measured on `rate_trials` objects.
    """
    size, temperature = len(unknown), _temperature(tested)
    shows = posterior_in_batch(_tempered(probabilities, temperature))  # (N, C)
    counts = shows.sum(0)
    variance = _variance(counts, _confusion(shows, probabilities.argmax(1), tested, temperature))
    fewest, unknowns, most = _unknowns(unknown, rate, rate_trials)
    # Unknowns are taken out of the classes that the rejected images resemble.
    hosts = (shows[unknown].sum(0) + 2 * counts / size) / (unknown.sum() + 2)
    estimated = (counts - unknowns * hosts).clip(0)
    low = estimated - np.sqrt(Z95**2 * variance + ((most - unknowns) * hosts) ** 2)
    high = estimated + np.sqrt(Z95**2 * variance + ((unknowns - fewest) * hosts) ** 2)
    low, high = np.floor(np.append(low, fewest)), np.ceil(np.append(high, most))
    return np.append(estimated, max(size - estimated.sum(), 0)), low.clip(0).astype(int), high.clip(0, size).astype(int)


def posterior_in_batch(probabilities: np.ndarray) -> np.ndarray:
    """(N, C) chances under the batch's own class shares, which expectation-maximisation finds (Saerens et al. 2002)."""
    shares = np.ones(probabilities.shape[1])
    for _ in range(ROUNDS):
        posterior = probabilities * shares
        posterior /= posterior.sum(1, keepdims=True)
        shares = posterior.sum(0) + 0.5  # Jeffreys's prior keeps every class possible
    return posterior


def _tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    powers = np.exp(np.log((probabilities + TINY) / probabilities.max(1, keepdims=True)) / temperature)
    return np.asarray(powers / powers.sum(1, keepdims=True))


def _temperature(tested: CrossValidation) -> float:
    """The one that best fits the held-out answers. Not every head gives true chances."""
    own, weights = (np.arange(len(tested.labels)), tested.labels), tested.weights * tested.trust
    fits = [weights @ np.log(_tempered(tested.probabilities, tried)[own] + SLIPS) for tried in TEMPERATURES]
    return float(TEMPERATURES[np.argmax(fits - np.log(TEMPERATURES) ** 2 / (2 * TEMPERATURE_DOUBT**2))])


def _confusion(shows: np.ndarray, answers: np.ndarray, tested: CrossValidation, temperature: float) -> np.ndarray:
    """(C, C) Dirichlet counts of the answers that each true class gets."""
    classes, weights = shows.shape[1], tested.weights * tested.trust
    seen = np.zeros((classes, classes))
    np.add.at(seen, (tested.labels, tested.answers), weights)
    implied = class_sums(shows, answers, np.ones(len(answers)), classes).T / shows.sum(0)[:, None].clip(TINY)
    rivals = _tempered(tested.probabilities, 2 * temperature)
    rivals[np.arange(len(rivals)), tested.labels] = 0
    rivals = class_sums(rivals / rivals.sum(1, keepdims=True).clip(TINY), tested.labels, weights, classes)
    rivals += TINY * (1 - np.eye(classes))
    return seen + BATCH_WORTH * implied + UNSEEN_ERRORS * rivals / rivals.sum(1, keepdims=True).clip(TINY)


def _variance(counts: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """(C,) of the counts, from the doubt about the error rates and from the luck of this batch."""
    evidence = confusion.sum(1, keepdims=True).clip(TINY)
    rates = confusion / evidence
    flows = rates * (1 - rates) * (counts[:, None] ** 2 / (evidence + 1) + counts[:, None])
    return np.asarray(flows.sum(0) / np.diag(rates).clip(LEAST_RECALL) ** 2)


def _unknowns(unknown: np.ndarray, rate: float, rate_trials: float) -> np.ndarray:
    """The fewest, the likeliest and the most. The likeliest just explain the rejections beyond the expected ones."""
    excess = unknown.mean() - rate
    doubt = np.sqrt(rate * (1 - rate) * (1 / (rate_trials + 2) + 1 / len(unknown)))
    most = (excess + Z95 * doubt) / max(FEWEST_CAUGHT - rate, TINY)
    return len(unknown) * np.clip([excess - RATE_DEVIATIONS * doubt, excess / max(1 - rate, TINY), most], 0, 1)


def _whole(counts: np.ndarray) -> np.ndarray:
    """Whole numbers with the same sum: the largest remainders are rounded up."""
    whole = np.floor(counts).astype(int)
    whole[np.argsort(whole - counts, kind="stable")[: round(counts.sum()) - whole.sum()]] += 1
    return whole
