"""What a fit found about its examples and what it expects of new images, in plain words."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handful.heads.unlabelled import Finding
from handful.metrics.estimate import Estimate, classes_wanting_examples, groups_by_class
from handful.metrics.suspects import is_identical, open_conflicts
from handful.model.audit import Verdict
from handful.model.model import Model
from handful.model.options import AUTO_GROUPS, Speed
from handful.report.words import counted, roughly, some_of

ROUNDING = 1e-9
LITTLE_TRUST = 0.1
MOST_CLUSTERS = 5
NEARLY_ALL = 0.95
NOTICEABLE = 0.02  # of accuracy; a smaller difference between two readings is not mentioned
FEW_UNKNOWNS = 0.02  # A smaller share of the unlabelled images is not mentioned.


def reason(model: Model, index: int) -> str:
    """Why an example has its verdict."""
    audit = model.audit
    copy = audit.copy_of[index]
    conflict = audit.label[copy] != audit.label[index] and copy >= 0
    relation = "a copy of" if is_identical(model, index) else "almost identical to"
    copied = f"{relation} {audit.path[copy] or f'example {copy}'}"
    copied += f", which is labelled {audit.label[copy]}" if conflict else ""
    other_shots = int(((audit.group == audit.group[index]) & (audit.verdict == audit.verdict[index])).sum()) - 1
    beside = (
        f"; {copied}"
        if conflict
        else f", like {counted(other_shots, 'other shot')} of the same object"
        if other_shots
        else ""
    )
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
    """How many objects the examples show, how that is known, and whether it is in doubt."""
    found, rule, lines = model.provenance, model.options.groups, []
    if found.has_groups:
        ways = {
            "the groups that you gave" if rule == AUTO_GROUPS else f"--groups {rule}": any(model.examples.groups),
            "capture time": found.grouped_by_time,
            "looks": found.grouped_by_looks,
        }
        photos, how = int(model.examples.readable.sum()), " and ".join(way for way, used in ways.items() if used)
        objects = counted(found.groups, "object", "different objects")
        lines.append(f"The {photos:,} photos show {objects}, going by {how}. Shots of one object count once.")
        if found.grouped_by_time or found.grouped_by_looks:
            lines[-1] += " --report shows them; if they are wrong, use --groups."
        sizes = groups_by_class(model, model.examples.readable)
        if alone := [label for label in model.classes.tolist() if sizes[label] == 1]:
            lines.append(f"All photos of {some_of(alone)} show one object, which cannot be tested. Photograph another.")
    if found.group_doubt:
        lines.append(f"{found.group_doubt.capitalize()}. If you know which photos show one object, use --groups.")
    return lines


def evidence_summary(model: Model) -> list[str]:
    """What the class names, the unlabelled images and the speed `adaptive` did."""
    lines, trust, found = [], model.provenance.name_trust, model.provenance.unlabelled
    if trust is not None:
        fit = "were not used: they do not fit the examples" if trust < LITTLE_TRUST else "fit the examples, and help"
        lines.append(f"The class names {fit}.")
    if found:
        lines.append(_unlabelled_text(found))
    for cluster in model.unknown_clusters[:MOST_CLUSTERS]:
        lines.append(f"These {len(cluster):,} unlabelled images look alike and match no class{_where(cluster)}.")
    return lines + ([_stages_text(model)] if model.options.speed == Speed.ADAPTIVE else [])


def _stages_text(model: Model) -> str:
    if not model.stages:
        return "Every image gets the full look, as at --speed balanced: a smaller picture would not save time here."
    sizes = " and then at ".join(
        f"{model.featurizer.network.coarse[stage.look].spec.size} px" for stage in model.stages
    )
    return (
        f"It looks first at {sizes}, and at the full picture only if it is unsure. On images like the examples, that "
        f"saves {roughly(1 - model.provenance.staged_cost)} of the work."
    )


def _unlabelled_text(found: dict[str, Any]) -> str:
    images = counted(found["images"], "unlabelled image")
    if found["trust"]:
        share = found["unknown_share"]
        unknown = f" At least {roughly(share)} of them seem to be of no known class." * (share >= FEW_UNKNOWNS)
        return f"It also learned from {images}.{unknown}"
    causes = {
        Finding.TOO_FEW: "too few of them differ from each other and from the examples.",
        Finding.NOT_NEEDED: "there are so many examples that they would add nothing.",
    }
    cause = causes.get(found["reason"], "they differ from your examples. Label a few, and run handful add.")
    return f"The unlabelled images were not used: {cause}"


def _where(images: Sequence[Path | int]) -> str:
    """The first few images, with their common folder named once."""
    paths = [image for image in images if isinstance(image, Path)]
    if len(paths) < len(images) or len({path.anchor for path in paths}) > 1:
        return f": {some_of(images)}"
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    return f"{f', in {folder}' * (folder != Path())}: {some_of([path.relative_to(folder) for path in paths])}"


def threshold_summary(model: Model, caught: float | None = None) -> str:
    """What "unknown" costs and, if the share of other classes that is `caught` is known, what it yields."""
    rate, asked = model.threshold.rate, model.false_reject_rate
    if rate is None:
        return "The limit for unknown is a guess, since no example could be tested. Add a second one to each class."
    summary = f"About {100 * rate:.2g}% of images of your classes will be called unknown"
    if caught is not None:
        share = "nearly all" if caught > NEARLY_ALL else f"about {roughly(caught)} of"
        summary += f", and {share} images of other, similar classes"
    summary += "."
    if rate <= asked + ROUNDING:
        return summary
    if not asked:
        return f"{summary} No number of examples can promise 0%."
    kind = "different objects" if model.provenance.has_groups else "good examples"
    if f"{100 * rate:.2g}" == f"{100 * asked:.2g}":
        return summary
    more = max(round(1 / asked - 1 / rate), 1)  # n held-out objects can promise 1 / (n + 1).
    return f"{summary} To promise {100 * asked:.2g}%, add {more:,} more {kind if more > 1 else kind.removesuffix('s')}."


def estimate_summary(model: Model, estimate: Estimate) -> list[str]:
    """How good the model is and on which images, and then what it gets wrong."""
    if len(model.classes) == 1:
        return ["There is one class, so the model only tells known from unknown."]
    if not estimate.groups:
        return ["Accuracy cannot be estimated: no class has a second object to test on."]
    mistakes = [
        f"{count:,} {'of class ' * str(label)[:1].isdigit()}{label} {'was' if count == 1 else 'were'} called {answer}"
        for label, answer, count in estimate.trusted.confusions
    ]
    return [_accuracy_text(model, estimate), *[f"In those tests, {some_of(mistakes)}."] * bool(mistakes)]


def advice(model: Model, estimate: Estimate) -> list[str]:
    """What to do next, the most useful first."""
    steps = []
    if suspects := int(model.audit.suspect.sum()):
        steps.append(
            f"check the {counted(suspects, 'suspect') if suspects > 1 else 'suspect'} with --report or handful review"
        )
    if len(model.classes) > 1 and (wanting := classes_wanting_examples(model, estimate)):
        steps.append(
            f"add examples to the classes that are weakest or smallest: {some_of([label for label, _ in wanting])}"
        )
    return [f"Next, {', and '.join(steps)}."] if steps else []


def _accuracy_text(model: Model, estimate: Estimate) -> str:
    accuracy, low, high = estimate.accuracy or 0.0, roughly(estimate.low or 0.0), roughly(estimate.high or 0.0)
    tested = counted(estimate.groups, "object" if model.provenance.has_groups else "example")
    if not estimate.is_accuracy:
        return (
            f"Nothing can be promised: tested on {tested}, the model agrees with only {roughly(accuracy)} of your "
            "labels. Either many are wrong, or these classes look alike to it."
        )
    if estimate.on_same_backgrounds is not None:
        return (
            f"Expect about {roughly(accuracy)} right where the backgrounds change; it could be {low}. On the same "
            f"backgrounds, expect {roughly(estimate.on_same_backgrounds)}, going by tests on {tested}."
        )
    if not estimate.is_informative:
        return f"It is too early to say how often it is right: tests on {tested} allow anything from {low} to {high}."
    like = "your unlabelled ones" if estimate.unlabelled else "your examples"
    text = (
        f"Expect about {roughly(accuracy)} right on new images like {like}. "
        f"It could be from {low} to {high}, going by tests on {tested}."
    )
    trusting = estimate.without_suspects or 0.0
    if model.audit.suspect.any() and trusting - accuracy >= NOTICEABLE:
        text += f" That counts the suspects as mistakes; if their labels are indeed wrong, expect {roughly(trusting)}."
    return text
