"""What an inspection model promises and what it did, in plain words."""

from handful.features.tiling import Tiling
from handful.metrics.tally import Share
from handful.metrics.testing import TestRun
from handful.report.words import counted, share_text
from handful.tasks.inspection.metrics import Outcome, Promise, Rate, decisions_in, defective_in
from handful.tasks.inspection.rule import Decision


def promise_summary(promise: Promise, tiling: Tiling) -> list[str]:
    """What escapes, what is scrapped, what goes to a person, and how small a defect can be."""
    smallest = (
        f"Frames are scaled by {tiling.usual_scale:.2g}. Expect to see defects from about "
        f"{tiling.smallest_defect:.0f} pixels long; for smaller ones, raise --scale."
    )
    return [_escapes(promise), scrap_summary(promise), *_review(promise.held_out), smallest]


def _escapes(promise: Promise) -> str:
    rate, asked = promise.escapes, promise.asked_escape_rate
    if rate is None:
        line = "Escapes: no rate is promised, because no defective example could be tested."
        needed = promise.more_defective
        return f"{line} It would take {_parts(needed, 'defective')} to promise {_percent(asked)}." if needed else line
    line = f"Escapes: expect at most {_rate(rate, 'defective')} of defects like the examples to pass."
    if promise.more_defective is None:
        return f"{line} No number of examples can promise 0%."
    if promise.more_defective:
        return f"{line} It would take {_parts(promise.more_defective, 'more defective')} to promise {_percent(asked)}."
    if promise.more_to_be_sure:
        return (
            f"{line} It would take at least {_parts(promise.more_to_be_sure, 'more defective')} to be 95% sure of that."
        )
    return line


def scrap_summary(promise: Promise) -> str:
    if promise.false_rejects is None:
        return (
            "Scrap: the limits are guesses, because no good part could be held out. Add pictures of other good parts."
        )
    line = f"Scrap: expect at most {_rate(promise.false_rejects, 'good')} of good parts to fail."
    if promise.more_good:
        asked = _percent(promise.asked_false_reject_rate)
        return f"{line} It would take {_parts(promise.more_good, 'more good')} to promise {asked}."
    return line


def _review(outcome: Outcome) -> list[str]:
    sides = {"good": outcome.good_reviewed, "defective": outcome.defective_reviewed}
    sent = [f"{share_text(share)} of the {name}" for name, share in sides.items() if share.total]
    return [f"Review: {' and '.join(sent)} examples would go to a person when held out."] if sent else []


def outcome_summary(outcome: Outcome) -> list[str]:
    """Escapes and false rejects first."""
    wording = [
        ("Escapes: {} of {:,} defective images passed: {}.", outcome.escapes),
        ("False rejects: {} of {:,} good images failed: {}.", outcome.false_rejects),
        ("Review: {} of {:,} good images went to a person: {}.", outcome.good_reviewed),
        ("Review: {} of {:,} defective images went to a person: {}.", outcome.defective_reviewed),
    ]
    lines = [text.format(f"{share.count:,}", share.total, share_text(share)) for text, share in wording if share.total]
    if outcome.auroc is not None:
        lines.append(f"A defective image scores above a good one {outcome.auroc:.1%} of the time (AUROC).")
    return lines


def kinds_named(run: TestRun) -> list[str]:
    stopped = defective_in(run) & run.known & (decisions_in(run) != Decision.PASS)
    named = Share.of(run.right[stopped], run.groups[stopped])
    return [
        f"The kind is right for {share_text(named)} of the {named.total:,} known defects that were stopped."
    ] * bool(named.total)


def _percent(share: float) -> str:
    """With two digits, so that a rate that was asked for reads as it was given."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def _rate(rate: Rate, sort: str) -> str:
    interval = f"95% interval {_percent(rate.low)} to {_percent(rate.high)}"
    return f"{_percent(rate.value)} ({interval}, from {_parts(rate.parts, sort)})"


def _parts(count: int, sort: str) -> str:
    return counted(count, f"{sort} part")
