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
    notes, answered = list(run.notes), run.answered
    if not answered.all():
        notes.append(f"{counted(int((~answered).sum()), 'unreadable file')} left out.")
    if unscored := int((answered & ~run.images.readable).sum()):
        notes.append(f"{counted(unscored, 'image')} far outside the scale of the examples, counted as rejected.")
    if run.foreign.any():
        others = some_of(np.unique(run.labels[run.foreign]).tolist())
        notes.append(f"These are no classes of the model, so they count as {run.model.task.other_labels}: {others}.")
    if (groups := len(np.unique(run.groups[answered]))) < answered.sum():
        shown = counted(groups, "different object")
        notes.append(f"The {answered.sum():,} images show {shown}; the intervals allow for that.")
    return notes + run.leakage_warnings()


def answers_summary(evaluation: Evaluation) -> list[str]:
    wording = {
        "right_answers": "The answer is right for {} of all {}.",
        "accuracy": "The closest class is right for {} of {} of known classes.",
        "known_rejected": "{} of {} of known classes are called unknown.",
        "unknown_rejected": "{} of {} of other classes are called unknown.",
    }
    if len(evaluation.run.model.classes) == 1:  # Its closest class cannot be wrong.
        del wording["accuracy"]
        wording["known_rejected"] = "{} of {} of the model's one class are called unknown."
    shares = {name: share for name in wording if (share := getattr(evaluation, name)).total}
    lines = [wording[name].format(share_text(share), counted(share.total, "image")) for name, share in shares.items()]
    return lines + _accepted_summary(evaluation)


def _accepted_summary(evaluation: Evaluation) -> list[str]:
    accepted, known = evaluation.precision, evaluation.accepted_accuracy
    if not accepted.total:
        return ["No image is accepted."]
    causes = {"of other classes": accepted.total - known.total, "given the wrong class": known.total - known.count}
    wrong = [f"{count:,} {'is' if count == 1 else 'are'} {cause}" for cause, count in causes.items() if count]
    said = f"Of the {counted(accepted.total, 'accepted image')}, {share_text(accepted)} are right"
    return [f"{said}: {' and '.join(wrong)}." if wrong else f"{said}."]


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
