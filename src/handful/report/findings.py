"""What a fit found about its examples and what it expects of new images, in plain words."""

from collections import Counter
from math import ceil

from handful.metrics.estimate import Estimate, classes_wanting_examples, confused_pairs, things_by_class
from handful.metrics.suspects import is_identical, open_conflicts
from handful.metrics.tally import Share
from handful.model.audit import Verdict
from handful.model.model import Model
from handful.model.options import AUTO_GROUPS
from handful.model.table import LabelledBy
from handful.report.words import MOST_NAMED, counted, percent, some_of, with_interval

ROUNDING = 1e-9
LITTLE_TRUST = 0.1
MOST_CLUSTERS = 5


def reason(model: Model, index: int) -> str:
    """Why an example has its verdict."""
    audit = model.audit
    copy = audit.copy_of[index]
    conflict = audit.label[copy] != audit.label[index] and copy >= 0
    relation = "a copy of" if is_identical(model, index) else "almost identical to"
    copied = f"{relation} {audit.path[copy] or f'example {copy}'}"
    copied += f", which is labelled {audit.label[copy]}" if conflict else ""
    mates = int(((audit.group == audit.group[index]) & (audit.verdict == audit.verdict[index])).sum()) - 1
    beside = f"; {copied}" if conflict else f", like {counted(mates, 'other shot')} of the same thing" if mates else ""
    reasons = {
        Verdict.MISLABELLED: f"looks like {audit.suggested_label[index]}{beside}",
        Verdict.OUTLIER: f"{model.task.why_outlier(model, index)}{beside}",
        Verdict.DUPLICATE: copied if conflict else f"{copied}; they count once",
        Verdict.UNCHECKED: "too few classmates to tell",
        Verdict.UNREADABLE: model.examples.errors[index],
        Verdict.OK: "confirmed by you" if model.examples.confirmed[index] else "fits its class",
    }
    return str(reasons[audit.verdict[index]])


def decisions_summary(model: Model) -> list[str]:
    confirmed, excluded = counted(int(model.table.confirmed.sum()), "example"), model.table.excluded.sum()
    line = f"By your review decisions, {confirmed} confirmed and {excluded} excluded."
    return [line] if model.decisions["images"] else []


def audit_summary(model: Model) -> str:
    audit, conflicts = model.audit, open_conflicts(model)
    counts = Counter(audit.verdict.tolist())
    duplicates = ((audit.verdict == Verdict.DUPLICATE) & ~conflicts).nonzero()[0]
    copies = sum(is_identical(model, index) for index in duplicates)
    parts = [
        (counts[Verdict.MISLABELLED], "seems mislabelled", "seem mislabelled"),
        (counts[Verdict.OUTLIER], *model.task.outlier_words),
        (int(conflicts.sum()), "has a copy under another label", "have a copy under another label"),
        (copies, "is a copy", "are copies"),
        (len(duplicates) - copies, "is almost identical to another", "are almost identical to others"),
        (counts[Verdict.UNREADABLE], "is unreadable", "are unreadable"),
        (counts[Verdict.UNCHECKED], "has too few classmates to check", "have too few classmates to check"),
    ]
    found = ", ".join(counted(*part) for part in parts if part[0]) or "all look fine"
    return f"{counted(len(audit), 'example')} in {counted(len(model.classes), 'class', 'classes')}: {found}."


def groups_summary(model: Model) -> list[str]:
    """How many things the examples show, how that is known, and whether it is in doubt."""
    found, rule, lines = model.provenance, model.options.groups, []
    if found.has_groups:
        ways = {
            "the groups that you gave" if rule == AUTO_GROUPS else f"--groups {rule}": any(model.examples.groups),
            "capture time": found.grouped_by_time,
            "looks": found.grouped_by_looks,
        }
        photos, how = int(model.examples.readable.sum()), " and ".join(way for way, used in ways.items() if used)
        lines.append(
            f"{counted(photos, 'photo')} of {counted(found.groups, 'thing')}, going by {how}. "
            "Shots of one thing are held out together."
        )
        things = things_by_class(model, model.examples.readable)
        if alone := [label for label in model.classes.tolist() if things[label] == 1]:
            lines.append(f"Untestable, since all its photos show one thing: {some_of(alone)}. Photograph another.")
    if found.group_doubt:
        lines.append(f"{found.group_doubt.capitalize()}. If you know which photos show one object, use --groups.")
    return lines


def evidence_summary(model: Model) -> list[str]:
    """What the class names and the unlabelled images did."""
    lines, trust, pile = [], model.provenance.name_trust, model.provenance.unlabelled
    if trust is not None:
        fit = "do not fit the examples, and barely count" if trust < LITTLE_TRUST else "fit the examples, and count"
        lines.append(f"The class names {fit} (trust {trust:.2f} of 1).")
    if pile:
        copies = f", without {counted(pile['copies'], 'copy', 'copies')} of examples" if pile["copies"] else ""
        images = counted(pile["images"], "unlabelled image") + copies
        lines.append(f"The pile of {images} has trust {pile['trust']:.2f} of 1: {pile['reason']}.")
        if pile["trust"]:
            lines[-1] += (
                f" It changed the closest class of {percent(pile['changed'])} of its images, "
                f"and at least {percent(pile['unknown_share'])} seem to be of no known class."
            )
    for cluster in model.unknown_clusters[:MOST_CLUSTERS]:
        lines.append(f"These {len(cluster):,} unlabelled images look alike and match no class: {some_of(cluster)}.")
    return lines


def threshold_summary(model: Model) -> str:
    rate, asked = model.threshold.rate, model.false_reject_rate
    if rate is None:
        return "The unknown threshold is uncalibrated: no example could be held out. Add a second one to each class."
    summary = f"About {100 * rate:.2g}% of good images will be called unknown"
    if rate <= asked + ROUNDING:
        return f"{summary}."
    kind = "different things" if model.provenance.has_groups else "trusted examples"
    needed = f", which takes {ceil(1 / asked - 1 - ROUNDING):,}" if asked else ""
    return f"{summary}: there are too few {kind} to promise {100 * asked:.2g}%{needed}."


def estimate_summary(model: Model, estimate: Estimate) -> list[str]:
    """The expected accuracy, the confusions, and where more examples would help."""
    if len(model.classes) == 1:
        return ["There is one class, so the model only tells known from unknown."]
    if not estimate.groups:
        return ["Accuracy cannot be estimated: no class has a second thing to test on."]
    confused = [f"{a} with {b} ({counted(count, 'time')})" for (a, b), count in confused_pairs(estimate)[:MOST_NAMED]]
    lines = [_accuracy_text(model, estimate)]
    lines.append(f"It confuses {', '.join(confused)}." if confused else "It confuses none of the trusted examples.")
    wanted = [
        f"{label} ({f'{why.count} of {why.total} right' if isinstance(why, Share) else _good_things(model, why)})"
        for label, why in classes_wanting_examples(model, estimate)[:MOST_NAMED]
    ]
    if wanted:
        lines.append(f"More examples would help most for {', '.join(wanted)}.")
    return lines


def _good_things(model: Model, count: int) -> str:
    return counted(count, "thing" if model.provenance.has_groups else "good example")


def _accuracy_text(model: Model, estimate: Estimate) -> str:
    figure = with_interval(estimate.accuracy or 0.0, estimate.low or 0.0, estimate.high or 0.0)
    agreement = percent(estimate.agreement or 0.0)
    tested = f"{counted(estimate.groups, 'thing' if model.provenance.has_groups else 'example')} held out in turn"
    if not estimate.is_accuracy:
        return (
            f"Its answers agree with {agreement} of your labels, on {tested}. These labels cannot be told from random "
            "ones, so nothing is promised: correct the suspects, or add examples."
        )
    text = f"Expected accuracy: {figure}, on {tested}."
    if suspects := estimate.tally.accuracy.total - estimate.trusted.accuracy.total:
        text += (
            f" That leaves out {counted(suspects, 'suspect')}; agreement with all the labels as given is {agreement}."
        )
    if proposed := int((model.examples.labelled_by == LabelledBy.MODEL).sum()):
        text += f" It is not tested on the {counted(proposed, 'label')} that it proposed itself."
        text += " The others tend to be the hard images, so this may be well below the truth."
    return text
