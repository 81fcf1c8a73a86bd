"""What `evaluate` and `compare` measured, in plain words."""

import numpy as np

from handful.metrics.comparison import Comparison, Difference
from handful.metrics.evaluation import Evaluation
from handful.metrics.testing import TestRun
from handful.report.words import counted, percent, share_text, some_of

MEASURE_WORDS = {"right_decisions": "share of good parts passed and defective ones stopped"}
MEASURE_WORDS |= {"accuracy": "accuracy", "right_answers": "share of right answers"}


def run_notes(run: TestRun) -> list[str]:
    """What a reader must know before trusting the figures."""
    notes, readable = list(run.notes), run.images.readable
    if not readable.all():
        notes.append(f"{counted(int((~readable).sum()), 'unreadable file')} left out.")
    if run.strange.any():
        others = some_of(np.unique(run.labels[run.strange]).tolist())
        notes.append(f"These are no classes of the model, so they count as {run.model.task.other_labels}: {others}.")
    if (things := len(np.unique(run.groups[readable]))) < readable.sum():
        notes.append(f"The {readable.sum():,} images show {counted(things, 'thing')}; the intervals allow for that.")
    return notes + run.flattery()


def answers_summary(evaluation: Evaluation) -> list[str]:
    wording = {
        "accuracy": "The closest class is right for {} of {:,} images of known classes.",
        "known_rejected": "{} of those {:,} are called unknown.",
        "accepted_accuracy": "The answer is right for {} of the {:,} that are accepted.",
        "unknown_rejected": "{} of {:,} images of other classes are called unknown.",
    }
    if len(evaluation.run.model.classes) == 1:  # its closest class cannot be wrong
        known = "{} of {:,} images of the model's one class are called unknown."
        wording = {"known_rejected": known, "unknown_rejected": wording["unknown_rejected"]}
    shares = {name: getattr(evaluation, name) for name in wording}
    return [wording[name].format(share_text(share), share.total) for name, share in shares.items() if share.total]


def comparison_summary(comparison: Comparison) -> list[str]:
    return list(map(_judgement, comparison.deciding))


def _judgement(found: Difference) -> str:
    verdict = "is better than" if found.low > 0 else "is worse than" if found.high < 0 else "cannot be told from"
    points = [f"{100 * value:+.1f}" for value in (found.difference, found.low, found.high)]
    return (
        f"{found.model} {verdict} {found.against}: its {MEASURE_WORDS[found.measure]} is {percent(found.value)} "
        f"against {percent(found.against_value)} on {counted(found.total, 'image')}, a difference of "
        f"{points[0]} points (interval {points[1]} to {points[2]})."
    )
