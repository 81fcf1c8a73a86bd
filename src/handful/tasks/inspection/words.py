"""What an inspection model promises and what it did, in plain words."""

from math import ceil

from handful.report.words import counted, share_text
from handful.tasks.inspection.metrics import InspectionEvaluation, Promise, Rate
from handful.tasks.inspection.sensitivity import Sensitivity
from handful.tasks.inspection.studying import STARK


def promise_summary(promise: Promise) -> list[str]:
    """What escapes, what is scrapped, what goes to a person, and how small a defect can be."""
    return [_escapes(promise), scrap_summary(promise), *_review(promise), _smallest(promise.sensitivity)]


def _escapes(promise: Promise) -> str:
    rate, asked, needed = promise.escapes, _percent(promise.asked_escape_rate), promise.more_defective
    if rate is None:
        line = "No rate of escapes is promised, because no defective example could be tested."
        return f"{line} It would take {_parts(needed, 'defective')} to promise {asked}." if needed else line
    line = _expected(rate, "defects like the examples will pass")
    if needed is None:
        return f"{line} No number of examples can promise 0%."
    if needed:
        return f"{line} It would take {_parts(needed, 'more defective')} to promise {asked}."
    if promise.more_to_be_sure:
        return (
            f"{line} It would take at least {_parts(promise.more_to_be_sure, 'more defective')} to be sure of {asked}."
        )
    return line


def scrap_summary(promise: Promise) -> str:
    if promise.false_rejects is None:
        return "The limits are guesses, because no good part could be held out. Add pictures of other good parts."
    line = _expected(promise.false_rejects, "good parts will fail")
    if promise.more_good:
        asked = _percent(promise.asked_false_reject_rate)
        return f"{line} It would take {_parts(promise.more_good, 'more good')} to promise {asked}."
    return line


def _review(promise: Promise) -> list[str]:
    stopped, failing, sent = promise.stopped, promise.false_rejects, promise.held_out.good_reviewed
    if stopped and failing and stopped.value > failing.value:
        return [_expected(stopped, "good parts will be stopped, for review or as failures")]
    return [f"Of the good examples, {share_text(sent)} would go to a person."] if sent.count else []


def _smallest(found: Sensitivity) -> str:
    scaled = f"Frames are scaled by {found.scale:.2g}."
    if not found.frames:
        return f"{scaled} The smallest defect that is found could not be measured on these examples."
    look = "in white or black" if found.contrast == STARK else f"{found.contrast} levels lighter or darker"
    drawn = f"drawn on {counted(found.frames, 'held-out good frame')}, {look}"
    cure = " For smaller ones, raise --scale." if round(found.scale, 1) < 1 else ""
    if found.length is None or found.width is None:
        return f"{scaled} Even scratches {found.longest:.0f} pixels long were often missed ({drawn}).{cure}"
    size = f"{ceil(found.length)} pixels long and {ceil(found.width)} wide"
    return f"{scaled} It finds defects from about {size} nine times in ten (scratches {drawn}).{cure}"


def evaluation_summary(evaluation: InspectionEvaluation) -> list[str]:
    """Escapes and false rejects first."""
    outcome = evaluation.inspection
    wording = [
        ("Escapes: {} of {:,} defective images passed: {}.", outcome.escapes),
        ("False rejects: {} of {:,} good images failed: {}.", outcome.false_rejects),
        ("Review: {} of {:,} good images went to a person: {}.", outcome.good_reviewed),
        ("Review: {} of {:,} defective images went to a person: {}.", outcome.defective_reviewed),
    ]
    lines = [text.format(f"{share.count:,}", share.total, share_text(share)) for text, share in wording if share.total]
    if outcome.auroc is not None:
        lines.append(f"A defective image scores above a good one {outcome.auroc:.1%} of the time (AUROC).")
    if (named := evaluation.kind_right).total:
        lines.append(
            f"The kind is right for {share_text(named)} of the {named.total:,} known defects that were stopped."
        )
    if (located := evaluation.located).total:
        lines.append(
            f"The worst spot lies at the mask for {share_text(located)} of {counted(located.total, 'defect')}."
        )
    return lines


def _percent(share: float) -> str:
    """With two digits, so that a rate that was asked for reads as it was given."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def _expected(rate: Rate, what: str) -> str:
    """The second figure is the upper end of the 95% interval."""
    return f"About {rate.value:.{int(rate.value < 0.01)}%} of {what}; it could be {_percent(rate.high)}."


def _parts(count: int, sort: str) -> str:
    return counted(count, f"{sort} part")
